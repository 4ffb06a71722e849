/// \file
/// The kernel that runs every matrix pass. A block takes a panel of 128 by 128 elements.
///
/// For the rule a thread takes 8 adjacent elements, as in a flat pass. What goes to to_lines()
/// waits in shared memory, from where a thread takes 16 elements of a row or of a column. So global
/// memory is read and written 16 bytes at a time in both directions.
#pragma once

#include <lowprec/launch/gpu/kernel.cuh>
#include <lowprec/launch/matrix_pass.hpp>

namespace lowprec::detail {

inline constexpr unsigned threads_per_panel = 256;

template <class Pass>
inline constexpr size_t stage_bytes =
    Pass::lines::exists ? sizeof(typename Pass::lines::staged_type) * panel_size* panel_size : 0;

template <class T>
struct gpu_stage {
  T* values;

  /// Runs of 8 change places by row, so that threads that read a column meet different banks.
  [[nodiscard]] __device__ __forceinline__ T* at(uint32_t row, uint32_t column) const {
    return values + row % panel_size * panel_size +
           (column % panel_size ^ row % panel_size / 16 * 8);
  }
};

struct gpu_run {
  static constexpr int lanes = 16;
  static constexpr int count = 1;
  static constexpr int workers = panel_size / lanes;
  vec<float, lanes> values;
  uint32_t line;
  uint32_t column;
  uint32_t* cells;
  uint32_t strip;

  [[nodiscard]] LOWPREC_INLINE uint32_t column_of(int /*at*/) const { return column; }
  [[nodiscard]] LOWPREC_INLINE vec<float, lanes> get(int /*at*/) const { return values; }
  LOWPREC_INLINE void set(int /*at*/, const vec<float, lanes>& x) { values = x; }
};

template <bool ByColumns, class T>
__device__ __forceinline__ vec<float, gpu_run::lanes> read_run(const gpu_stage<T>& stage,
                                                               uint32_t line, uint32_t first) {
  vec<float, gpu_run::lanes> x;
  if constexpr (ByColumns) {
    const T* top = stage.at(first, line);
#pragma unroll
    for (int lane = 0; lane < x.size; ++lane) x[lane] = cast<float>(top[lane * int{panel_size}]);
  } else {
    const auto low = cast<float>(load_aligned<8>(stage.at(line, first)));
    const auto high = cast<float>(load_aligned<8>(stage.at(line, first + 8)));
#pragma unroll
    for (int lane = 0; lane < x.size; ++lane) x[lane] = lane < 8 ? low[lane % 8] : high[lane % 8];
  }
  return x;
}

template <bool ByColumns, int Sweep = 0, class Consumer, class T>
__device__ __forceinline__ void sweep_panel(const Consumer& consumer, const gpu_stage<T>& stage,
                                            uint32_t first_line, uint32_t first_column,
                                            uint32_t* cells) {
  if constexpr (Sweep < Consumer::sweeps) {
    if constexpr (Consumer::sweeps > 1) __syncthreads();
    const uint32_t first = threadIdx.x % gpu_run::workers * gpu_run::lanes;
#pragma unroll 1
    for (uint32_t above = 0; above < panel_size; above += threads_per_panel / gpu_run::workers) {
      const uint32_t line = above + threadIdx.x / gpu_run::workers;
      gpu_run run{read_run<ByColumns>(stage, line, first), first_line + line, first_column + first,
                  cells, line / 16};
      consumer.template take<Sweep>(run);
    }
    sweep_panel<ByColumns, Sweep + 1>(consumer, stage, first_line, first_column, cells);
  }
}

template <class Outputs, class T>
__device__ __forceinline__ void hand_out(const Outputs& outputs, const gpu_stage<T>& stage,
                                         uint32_t top, uint32_t left) {
  if constexpr (!same<Outputs, list<>>) {
    using output = decltype(outputs.first);
    if (outputs.first.is_wanted) {
      uint32_t* cells = nullptr;
      if constexpr (output::consumer_type::sweeps > 1) {
        __shared__ uint32_t own[panel_cells];
        if (threadIdx.x < panel_cells) own[threadIdx.x] = 0;
        cells = own;
      }
      sweep_panel<output::by_columns>(outputs.first.consumer, stage,
                                      output::by_columns ? left : top,
                                      output::by_columns ? top : left, cells);
    }
    hand_out(outputs.rest, stage, top, left);
  }
}

template <bool Whole, int InFlight, class Pass, class T>
__device__ __forceinline__ void run_rule(const Pass& pass, const gpu_stage<T>& stage, uint32_t top,
                                         uint32_t left) {
  constexpr uint32_t across = panel_size / gpu_tile;
  constexpr uint32_t step = threads_per_panel / across;
#pragma unroll 1
  for (uint32_t above = 0; above < panel_size; above += InFlight * step) {
    pass.template run_at<on_gpu, gpu_tile, Whole, lanewise, InFlight, step>(
        top + above + threadIdx.x / across, left + threadIdx.x % across * gpu_tile, stage);
  }
}

template <class Pass>
struct gpu_panels {
  Pass pass;
  uint32_t across;
  bool is_aligned;  // Whether every array and the noise suit whole tiles in every row.
};

template <class Tuning, class Pass>
__host__ __device__ constexpr int panels_per_multiprocessor() {
  constexpr int blocks = blocks_per_multiprocessor<Tuning, Pass>();
  return blocks < 2 ? 1 : blocks * threads_per_block / threads_per_panel;
}

template <class Launcher, class Pass>
__global__ void __launch_bounds__(threads_per_panel,
                                  (panels_per_multiprocessor<typename Launcher::tuning, Pass>()))
    matrix_kernel(const __grid_constant__ gpu_panels<Pass> panels) {
  constexpr int in_flight = Launcher::tuning::shape(gpu_arch, Pass::kind).tiles_in_flight;
  extern __shared__ uint4 lowprec_stage[];
  using staged = typename Pass::lines::staged_type;
  const gpu_stage<staged> stage{reinterpret_cast<staged*>(lowprec_stage)};
  Pass pass = panels.pass;
  if (!prepare_in_block(pass)) return;
  const uint32_t top = blockIdx.x / panels.across * panel_size;
  const uint32_t left = blockIdx.x % panels.across * panel_size;
  if (Pass::kind != pass_kind::occasional && panels.is_aligned && top + panel_size <= pass.rows &&
      left + panel_size <= pass.columns) {
    run_rule<true, in_flight>(pass, stage, top, left);
  } else {
    run_rule<false, 1>(pass, stage, top, left);
  }
  if constexpr (Pass::lines::exists) {
    __syncthreads();
    hand_out(lines_in(panels.pass.operands).outputs, stage, top, left);
  }
}

}  // namespace lowprec::detail
