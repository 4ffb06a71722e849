/// \file
/// The kernel that runs every pass. A thread takes 8 adjacent elements, so that a 16-bit array
/// moves 16 bytes an access, and a warp takes one chunk.
#pragma once

#include <lowprec/launch/checks.hpp>

namespace lowprec::detail {

inline constexpr int gpu_tile = 8;
inline constexpr unsigned warp_size = 32;
inline constexpr unsigned chunks_per_block = 4;
inline constexpr unsigned threads_per_block = warp_size * chunks_per_block;
static_assert(gpu_tile * warp_size == chunk_columns);

/// Passes travel as kernel arguments, so a launch needs no memory and a graph can capture it.
template <class Pass, int Capacity>
struct batch {
  struct entry {
    entry() {}  // NOLINT(modernize-use-equals-default): the union would delete a defaulted one.
    union {
      Pass pass;  // In a union, so that a rule needs no default constructor.
    };
    uint64_t first_chunk = 0;  // The chunks to run, counted in the whole tensor.
    uint32_t chunk_count = 0;
    uint32_t first_block = 0;
  };
  entry entries[Capacity];
  int count = 0;

  [[nodiscard]] __device__ const entry& find(uint32_t block) const {
    int low = 0;
    for (int high = Capacity == 1 ? 1 : count; high - low > 1;) {
      const int middle = (low + high) / 2;
      (entries[middle].first_block <= block ? low : high) = middle;
    }
    return entries[low];
  }
};

/// If nvcc stops in here, mark the rule and its `prepare` LOWPREC_INLINE.
struct on_gpu {
  template <class Rule, class... Arguments>
  __device__ __forceinline__ static void apply(const Rule& rule, Arguments&... arguments) {
    rule(arguments...);
  }

  template <class Rule>
  __device__ __forceinline__ static bool prepare(Rule& rule, noise_address& noise) {
    return rule.prepare(noise);
  }
};

struct merge_on_gpu {
  template <class Total>
  __device__ void operator()(Total& into, const Total& part) const {
    into.merge(part, static_cast<int>(threadIdx.x), static_cast<int>(threads_per_block));
  }
};

/// Hides that an index steps evenly. The compiler would keep a pointer for each array in registers,
/// which cost more than working the addresses out again.
__device__ __forceinline__ uint32_t opaque(uint32_t index) {
  asm("mov.b32 %0, %0;" : "+r"(index));
  return index;
}

/// Every lane of a warp runs every tile of its chunk, even an empty one: storages and reductions
/// exchange values across the warp.
template <bool Whole, class Pass>
__device__ __forceinline__ void run_warp(const Pass& pass, uint64_t first_chunk,
                                         typename Pass::totals& totals) {
  // The block's start is the same for all its threads, and so costs them no registers.
  const uint64_t start = first_chunk * chunk_size;
  const uint32_t chunk = threadIdx.x / warp_size * uint32_t{chunk_size};
  const uint32_t column = threadIdx.x % warp_size * gpu_tile;
  auto accumulators = start_accumulators<gpu_tile>(totals);
  const lattice_tiles<gpu_tile> noise(pass.range.noise, start + chunk);
  uint32_t at = chunk + column;
#pragma unroll 1
  do {
    pass.template run_tile<on_gpu, Whole>(start, opaque(at), noise, accumulators);
    at += chunk_columns;
  } while (at % chunk_size >= chunk_columns && (Whole || start + (at - column) < pass.end()));
  flush_accumulators(accumulators);
}

template <class Rule, class = void>
inline constexpr int hopper_registers = 128;
template <class Rule>
inline constexpr int hopper_registers<Rule, stdx::void_t<decltype(Rule::hopper_registers)>> =
    Rule::hopper_registers;

/// Left to choose, the assembler sometimes spills a few registers to fit one more block.
template <class Pass, bool Whole>
inline constexpr int blocks_per_multiprocessor =
    Pass::reduces || !Whole
        ? 1
        : 512 / (gpu_arch == 900 ? hopper_registers<decltype(Pass::rule)> : 128);

/// `Whole` chunks are full and aligned. The others have a kernel of their own, since it needs more
/// registers. `Launcher` only keeps apart the symbols of code compiled for different GPUs.
template <class Launcher, class Pass, int Capacity, bool Whole>
__global__ void __launch_bounds__(threads_per_block, (blocks_per_multiprocessor<Pass, Whole>))
    pass_kernel(const __grid_constant__ batch<Pass, Capacity> passes) {
  const auto& entry = passes.find(blockIdx.x);
  Pass pass = entry.pass;
  if (!pass.template prepare<on_gpu>()) return;
  const uint32_t chunk = (blockIdx.x - entry.first_block) * chunks_per_block;
  const bool busy = chunk + threadIdx.x / warp_size < entry.chunk_count;
  using totals = typename Pass::totals;
  if constexpr (Pass::reduces) {
    constexpr unsigned word_count = sizeof(totals) / 8;
    __shared__ uint64_t words[word_count];
    for (unsigned at = threadIdx.x; at < word_count; at += threads_per_block) words[at] = 0;
    __syncthreads();
    if (busy) run_warp<Whole>(pass, entry.first_chunk + chunk, *reinterpret_cast<totals*>(words));
    __syncthreads();
    merge_totals(merge_on_gpu{}, pass.operands, *reinterpret_cast<totals*>(words));
  } else {
    totals none;
    if (busy) run_warp<Whole>(pass, entry.first_chunk + chunk, none);
  }
}

template <class Launcher, class Task>
__global__ void task_kernel(const Task task) {
  task();
}

}  // namespace lowprec::detail
