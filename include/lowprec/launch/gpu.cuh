/// \file
/// The CUDA launcher. It only enqueues kernels: it never allocates, copies or synchronises.
#pragma once

#include <cuda_runtime.h>

#include <lowprec/diagnostics.hpp>
#include <lowprec/launch/gpu_kernel.cuh>

namespace lowprec {
namespace detail {

template <class Pass>
using gpu_call = rule_call<Pass, tile<gpu_tile, true>, gpu_tile>;

/// Only the compiler's pass for the device sees `__device__` code as it was written.
template <class Pass>
constexpr bool compiles_for_gpu() {
  if constexpr (gpu_arch > 0) {
    return gpu_call<Pass>::compiles;
  } else {
    return true;
  }
}

/// Whether every array can be read in whole vectors at the pass's tiles.
template <class Pass>
bool suits_whole_tiles(const Pass& pass) {
  bool aligned = true;
  pass.arrays([&](const auto* pointer, int per_item, bool /*is_written*/) {
    if (per_item == 0 || per_item > gpu_tile) return;
    const size_t tile_bytes = sizeof(*pointer) * gpu_tile / static_cast<size_t>(per_item);
    const size_t skipped = pass.range.offset % gpu_tile * tile_bytes / gpu_tile;
    aligned =
        aligned && (reinterpret_cast<size_t>(pointer) - skipped) % access_width(tile_bytes) == 0;
  });
  return aligned;
}

}  // namespace detail

/// Enqueues passes on a stream of the current device. Use it as #gpu.
template <int... Targets>
struct basic_gpu {
  cudaStream_t stream = nullptr;  ///< Where the kernels go.

  /// Enqueues a pass that `fuse` made.
  template <class Pass>
  status run(const Pass& pass) const {
    return detail::without_position(run_batches<Pass, 1>([&](const auto& add) { add(pass); }));
  }

  /// Enqueues many passes of one type, a hundred or more to a kernel, or none if any is refused.
  /// `generate(add)` calls `add(pass)` for each, and must give the same each time it is called.
  template <class Pass, class Generate>
  status run_list(const Generate& generate) const {
    constexpr size_t argument_bytes = 32000;  // CUDA 12.1 and later allow 32,764.
    return run_batches<Pass, argument_bytes / sizeof(typename detail::batch<Pass, 1>::entry)>(
        generate);
  }

  /// Enqueues one call of `task()` on one thread: for work on a few scalars between passes.
  template <class Task>
  status run_once(Task task) const {
    return launch(detail::task_kernel<basic_gpu, Task>, 1, 1, task);
  }

 private:
  template <class Kernel, class Argument>
  status launch(Kernel* kernel, uint64_t blocks, unsigned threads, Argument& argument) const {
    void* arguments[] = {&argument};
    const cudaError_t error =
        cudaLaunchKernel(reinterpret_cast<const void*>(kernel), dim3(static_cast<unsigned>(blocks)),
                         dim3(threads), arguments, 0, stream);
    return error == cudaSuccess ? status() : status(cudaGetErrorString(error), error);
  }

  template <class Pass, int Capacity, class Generate>
  status run_batches(const Generate& generate) const {
    status result;
    if constexpr (detail::compiles_for_gpu<Pass>()) {
      if constexpr (detail::gpu_arch > 0) detail::gpu_call<Pass>::warn_of_lost_writes();
      uint64_t chunks = 0;
      result = detail::admit_list<Pass>(generate, chunks);
      if (result.ok()) result = run_chunks<Pass, Capacity, true>(generate);
      if (result.ok()) result = run_chunks<Pass, Capacity, false>(generate);
    }
    return result;
  }

  /// Runs the chunks of each pass that are full and aligned, or else all the others.
  template <class Pass, int Capacity, bool Whole, class Generate>
  status run_chunks(const Generate& generate) const {
    constexpr uint64_t most_chunks = 0x7FFFFFFF;  // In one launch: 2^42 elements.
    detail::batch<Pass, Capacity> passes;
    uint64_t blocks = 0;
    status result;
    const auto flush = [&] {
      if (result.ok() && blocks > most_chunks / detail::chunks_per_block)
        result = status("size: too many elements for a grid");
      if (result.ok() && blocks > 0) {
        result = launch(detail::pass_kernel<basic_gpu, Pass, Capacity, Whole>, blocks,
                        detail::threads_per_block, passes);
      }
      passes.count = 0;
      blocks = 0;
    };
    const auto add = [&](const Pass& pass, uint64_t first, uint64_t last) {
      if (first >= last) return;
      auto& entry = passes.entries[passes.count++];
      __builtin_memcpy(static_cast<void*>(&entry.pass), &pass, sizeof pass);
      entry.first_chunk = first;
      entry.chunk_count = static_cast<uint32_t>(last - first);
      entry.first_block = static_cast<uint32_t>(blocks);
      blocks += (last - first + detail::chunks_per_block - 1) / detail::chunks_per_block;
      if (passes.count == Capacity) flush();
    };
    generate([&](const Pass& pass) {
      const uint64_t last = pass.first_chunk() + pass.chunk_count();
      uint64_t whole_first = (pass.range.offset + chunk_size - 1) / chunk_size;
      uint64_t whole_last = pass.end() / chunk_size;
      if (whole_first >= whole_last || !detail::suits_whole_tiles(pass))
        whole_first = whole_last = last;
      if constexpr (Whole) {
        add(pass, whole_first, whole_last);
      } else {
        add(pass, pass.first_chunk(), whole_first);
        add(pass, whole_last, last);
      }
    });
    flush();
    return result;
  }
};

/// The CUDA launcher. Its type records the GPUs compiled for, so that a linker never swaps one
/// library's kernels for those of another with different targets.
using gpu = basic_gpu<LOWPREC_DETAIL_GPU_LIST>;

}  // namespace lowprec
