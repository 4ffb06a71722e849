/// \file
/// One thread's loop over part of a pass, compiled once for each instruction set.
#pragma once

#include <lowprec/launch/checks.hpp>
#include <lowprec/launch/cpu/instruction_set.hpp>

namespace lowprec::detail {

/// The largest granule, and the widest tile of any rule that does not ask for two at once.
inline constexpr int cpu_tile = 32;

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

template <int Build, class Backend, class Pass, class Accumulators>
inline LOWPREC_DETAIL_FLATTEN_AGAIN void vector_loop(const Pass& shared, uint64_t begin,
                                                     uint64_t end, Accumulators& accumulators) {
  constexpr int least = Pass::granule > Backend::tile ? Pass::granule : Backend::tile;
  // Only AVX-512 has the registers to overlap two tiles.
  constexpr int lanes = Pass::wants_two_tiles && Backend::width == 16 ? 2 * cpu_tile : least;
  const Pass pass = shared;  // No store can alias a local, so its fields stay in registers.
  run_tiles<Build, lanes, true, Backend>(pass, begin, end, accumulators);
}

/// NEON widens and narrows in one instruction, so only x86 gains from parting its lanes.
template <class Backend, class Pass>
using parted_if_allowed = stdx::conditional_t<Pass::any_lane_order, parted<Backend>, Backend>;

#if LOWPREC_DETAIL_X86
template <int Build, class Pass, class Accumulators>
LOWPREC_DETAIL_AVX2 __attribute__((flatten, noinline)) void avx2_loop(const Pass& pass,
                                                                      uint64_t begin, uint64_t end,
                                                                      Accumulators& accumulators) {
  vector_loop<Build, parted_if_allowed<backends::avx2, Pass>>(pass, begin, end, accumulators);
}

template <int Build, class Pass, class Accumulators>
LOWPREC_DETAIL_AVX512 __attribute__((flatten, noinline)) void avx512_loop(
    const Pass& pass, uint64_t begin, uint64_t end, Accumulators& accumulators) {
  vector_loop<Build, parted_if_allowed<backends::avx512, Pass>>(pass, begin, end, accumulators);
}
#elif LOWPREC_DETAIL_ARM
template <int Build, class Pass, class Accumulators>
__attribute__((flatten, noinline)) void neon_loop(const Pass& pass, uint64_t begin, uint64_t end,
                                                  Accumulators& accumulators) {
  vector_loop<Build, backends::neon>(pass, begin, end, accumulators);
}
#endif

/// Runs the global indices from `begin` to `end`, in order.
template <int Build, class Pass, class Accumulators>
void run_range([[maybe_unused]] instruction_set set, const Pass& pass, uint64_t begin, uint64_t end,
               Accumulators& accumulators) {
  auto* loop = &portable_loop<Build, Pass, Accumulators>;
#if LOWPREC_DETAIL_X86
  if (set != instruction_set::portable) loop = &avx2_loop<Build, Pass, Accumulators>;
  if constexpr (Pass::kind != pass_kind::occasional) {
    if (set == instruction_set::avx512) loop = &avx512_loop<Build, Pass, Accumulators>;
  }
#elif LOWPREC_DETAIL_ARM
  if (set == instruction_set::neon) loop = &neon_loop<Build, Pass, Accumulators>;
#endif
  constexpr uint64_t stride = Pass::wants_two_tiles ? 2 * cpu_tile : cpu_tile;
  const uint64_t whole_begin = (begin + stride - 1) / stride * stride;
  const uint64_t whole_end = end / stride * stride;
  if (whole_begin >= whole_end) return portable_loop<Build>(pass, begin, end, accumulators);
  if (begin < whole_begin) portable_loop<Build>(pass, begin, whole_begin, accumulators);
  loop(pass, whole_begin, whole_end, accumulators);
  if (whole_end < end) portable_loop<Build>(pass, whole_end, end, accumulators);
}

}  // namespace lowprec::detail
