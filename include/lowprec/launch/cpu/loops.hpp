/// \file
/// One thread's loop over part of a pass, compiled once for each instruction set.
#pragma once

#include <lowprec/launch/checks.hpp>
#include <lowprec/launch/cpu/instruction_set.hpp>

namespace lowprec::detail {

/// The largest granule, and the widest tile of any rule that does not ask for several at once.
inline constexpr int cpu_tile = 32;

/// A long step waits for each block's reductions, so x86 gives it another block to work on.
template <class Pass>
inline constexpr int avx2_lanes =
    LOWPREC_DETAIL_X86 == 1 && Pass::kind == pass_kind::long_step ? 2 * cpu_tile : cpu_tile;

/// AVX-512 has the registers to overlap twice as many roots and quotients.
template <class Pass>
inline constexpr int avx512_lanes = Pass::has_long_chains ? 2 * avx2_lanes<Pass> : cpu_tile;

// `Build` only keeps apart the symbols of code compiled with different flags.

template <int Build>
struct on_cpu {
  template <class Rule, class... Arguments>
  LOWPREC_DETAIL_HOST_INLINE static void apply(const Rule& rule, Arguments&... arguments) {
    rule(arguments...);
  }

  template <class Rule>
  static bool prepare(Rule& rule, noise_address& noise) {
    return rule.prepare(noise);
  }
};

/// Runs the tiles from `begin`, which starts one, up to `end`.
template <int Build, int Lanes, bool Whole, class Backend, class Pass, class Accumulators>
inline LOWPREC_DETAIL_FLATTEN_AGAIN void run_tiles(const Pass& pass, uint64_t begin, uint64_t end,
                                                   Accumulators& accumulators) {
  for (uint64_t global = begin; global < end;) {
    const lattice_tiles<Lanes, Backend> noise(pass.range.noise, global);
    const uint64_t next_chunk = global - global % chunk_size + chunk_size;
    for (const uint64_t last = next_chunk < end ? next_chunk : end; global < last;
         global += Lanes) {
      pass.template run_tile<on_cpu<Build>, Whole>(global, 0, noise, accumulators);
    }
  }
}

/// Handles any range, and so the ragged ends that the vector loops leave.
template <int Build, class Pass, class Accumulators>
__attribute__((noinline)) void portable_loop(const Pass& pass, uint64_t begin, uint64_t end,
                                             Accumulators& accumulators) {
  run_tiles<Build, cpu_tile, false, lanewise>(pass, begin - begin % cpu_tile, end, accumulators);
}

template <int Build, int Lanes, class Backend, class Pass, class Accumulators>
inline LOWPREC_DETAIL_FLATTEN_AGAIN void vector_loop(const Pass& shared, uint64_t begin,
                                                     uint64_t end, Accumulators& accumulators) {
  const Pass pass = shared;  // No store can alias a local, so its fields stay in registers.
  run_tiles<Build, Lanes, true, Backend>(pass, begin, end, accumulators);
}

/// NEON widens and narrows in one instruction, so only x86 gains from parting its lanes.
template <class Backend, class Pass>
using parted_if_allowed = stdx::conditional_t<Pass::any_lane_order, parted<Backend>, Backend>;

#if LOWPREC_DETAIL_X86
template <int Build, class Pass, class Accumulators>
LOWPREC_DETAIL_AVX2 __attribute__((flatten, noinline)) void avx2_loop(const Pass& pass,
                                                                      uint64_t begin, uint64_t end,
                                                                      Accumulators& accumulators) {
  vector_loop<Build, avx2_lanes<Pass>, parted_if_allowed<backends::avx2, Pass>>(pass, begin, end,
                                                                                accumulators);
}

template <int Build, class Pass, class Accumulators>
LOWPREC_DETAIL_AVX512 __attribute__((flatten, noinline)) void avx512_loop(
    const Pass& pass, uint64_t begin, uint64_t end, Accumulators& accumulators) {
  vector_loop<Build, avx512_lanes<Pass>, parted_if_allowed<backends::avx512, Pass>>(
      pass, begin, end, accumulators);
}
#elif LOWPREC_DETAIL_ARM
template <int Build, class Pass, class Accumulators>
__attribute__((flatten, noinline)) void neon_loop(const Pass& pass, uint64_t begin, uint64_t end,
                                                  Accumulators& accumulators) {
  constexpr int lanes = Pass::granule > backends::neon::tile ? Pass::granule : backends::neon::tile;
  vector_loop<Build, lanes, backends::neon>(pass, begin, end, accumulators);
}
#endif

template <int Build, class Pass, class Accumulators>
void run_whole_tiles([[maybe_unused]] instruction_set set, const Pass& pass, uint64_t begin,
                     uint64_t end, Accumulators& accumulators) {
  [[maybe_unused]] constexpr uint64_t stride = avx512_lanes<Pass>;
#if LOWPREC_DETAIL_X86
  if constexpr (Pass::kind != pass_kind::occasional) {
    const uint64_t first = (begin + stride - 1) / stride * stride;
    const uint64_t last = end / stride * stride;
    if (set == instruction_set::avx512 && first < last) {
      if (begin < first) avx2_loop<Build>(pass, begin, first, accumulators);
      avx512_loop<Build>(pass, first, last, accumulators);
      begin = last;
    }
  }
  if (begin < end) avx2_loop<Build>(pass, begin, end, accumulators);
#elif LOWPREC_DETAIL_ARM
  neon_loop<Build>(pass, begin, end, accumulators);
#else
  portable_loop<Build>(pass, begin, end, accumulators);
#endif
}

/// Runs the global indices from `begin` to `end`, in order.
template <int Build, class Pass, class Accumulators>
void run_range(instruction_set set, const Pass& pass, uint64_t begin, uint64_t end,
               Accumulators& accumulators) {
  constexpr uint64_t stride = avx2_lanes<Pass>;
  const uint64_t whole_begin = (begin + stride - 1) / stride * stride;
  const uint64_t whole_end = end / stride * stride;
  if (set == instruction_set::portable || whole_begin >= whole_end)
    return portable_loop<Build>(pass, begin, end, accumulators);
  if (begin < whole_begin) portable_loop<Build>(pass, begin, whole_begin, accumulators);
  run_whole_tiles<Build>(set, pass, whole_begin, whole_end, accumulators);
  if (whole_end < end) portable_loop<Build>(pass, whole_end, end, accumulators);
}

}  // namespace lowprec::detail
