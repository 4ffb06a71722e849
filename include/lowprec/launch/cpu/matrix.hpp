/// \file
/// One thread's loops over the panels of a matrix pass.
///
/// Three loops take turns on a panel: the rule's, one that widens 16 runs to floats, and each
/// consumer's. They are compiled apart, so a format's code serves every rule, type and direction.
#pragma once

#include <lowprec/launch/cpu/loops.hpp>
#include <lowprec/launch/cpu/transpose.hpp>
#include <lowprec/launch/matrix_pass.hpp>

namespace lowprec::detail {

template <int Build, class Job>
__attribute__((noinline)) void portable_job(const Job& job) {
  job.template run<Build, lanewise>();
}

#if LOWPREC_DETAIL_X86
template <int Build, class Job>
LOWPREC_DETAIL_AVX2 __attribute__((flatten, noinline)) void avx2_job(const Job& job) {
  job.template run<Build, backends::avx2>();
}

template <int Build, class Job>
LOWPREC_DETAIL_AVX512 __attribute__((flatten, noinline)) void avx512_job(const Job& job) {
  job.template run<Build, backends::avx512>();
}
#elif LOWPREC_DETAIL_ARM
template <int Build, class Job>
__attribute__((flatten, noinline)) void neon_job(const Job& job) {
  job.template run<Build, backends::neon>();
}
#endif

/// Calls `job.run<Build, Backend>()` in a function that is compiled for that back end.
template <int Build, class Job>
void run_job([[maybe_unused]] instruction_set set, const Job& job) {
#if LOWPREC_DETAIL_X86
  if (set == instruction_set::avx2) return avx2_job<Build>(job);
  if (set == instruction_set::avx512) return avx512_job<Build>(job);
#elif LOWPREC_DETAIL_ARM
  if (set == instruction_set::neon) return neon_job<Build>(job);
#endif
  portable_job<Build>(job);
}

/// Consumers get this many runs at a time.
inline constexpr uint32_t strip_runs = 16;
inline constexpr uint32_t strip_size = strip_runs * panel_size;

/// Long runs of memory are faster, so a panel is only as tall as its consumers need. One of a
/// single row is short too, so that the next is fetched while they work.
template <class Pass>
struct cpu_panels {
  static constexpr uint32_t least_height = Pass::lines::height;
  static constexpr uint32_t capacity = least_height == 1 ? 1024 : panel_size * panel_size;
  uint32_t height = least_height;
  uint32_t width = capacity / least_height;
  uint64_t across;
  uint64_t count;

  explicit cpu_panels(const Pass& pass) {
    for (; width > panel_size && width / 2 >= pass.columns; width /= 2) height *= 2;
    across = divided_up(pass.columns, width);
    count = across * (rounded_up(pass.rows, Pass::lines::exists ? panel_size : height) / height);
  }
};

/// A panel's values for to_lines().
template <class T>
struct cpu_stage {
  T* values;
  uint32_t first_row;
  uint32_t first_column;
  uint32_t height;
  uint32_t width;

  [[nodiscard]] LOWPREC_INLINE void* at(uint32_t row, uint32_t column) const {
    return values + (row - first_row) * width + (column - first_column);
  }

  template <int Build>
  void turn() {
    transpose<Build, panel_size>(values);
    std::swap(first_row, first_column);
  }
};

/// The rule on some columns of a panel. The portable loop takes any, and the others whole tiles.
template <class Pass>
struct rule_job {
  const Pass& shared;
  cpu_stage<typename Pass::lines::staged_type> stage;
  uint32_t last_row;
  uint32_t first_column;
  uint32_t last_column;

  template <int Build, class Plain>
  inline LOWPREC_DETAIL_FLATTEN_AGAIN void run() const {
    constexpr bool whole = is_simd<Plain>;
    using backend = stdx::conditional_t<whole && LOWPREC_DETAIL_X86 == 1,
                                        parted_if_allowed<Plain, Pass>, Plain>;
    const Pass pass = shared;  // No store can alias a local, so its fields stay in registers.
    const rule_job job = *this;
    for (uint32_t row = job.stage.first_row; row < job.last_row; ++row) {
      for (uint32_t column = job.first_column; column < job.last_column;) {
        const uint64_t global = pass.range.offset + row * pass.stride + column;
        const lattice_tiles<cpu_tile, backend> noise(pass.range.noise, global);
        const auto next_chunk = static_cast<uint32_t>(column + chunk_size - global % chunk_size);
        for (; column < smaller(next_chunk, job.last_column); column += cpu_tile) {
          pass.template run_at<on_cpu<Build>, cpu_tile, whole, backend>(row, column, job.stage,
                                                                        whole ? &noise : nullptr);
        }
      }
    }
  }
};

template <class T>
struct widen_job {
  float* strip;
  const T* from;
  uint32_t runs;

  template <int Build, class Backend>
  inline LOWPREC_DETAIL_FLATTEN_AGAIN void run() const {
    const widen_job job = *this;
    for (uint32_t at = 0; at < job.runs * panel_size; at += cpu_tile) {
      store_whole<access::aligned>(
          job.strip, at, cast<float>(load_whole<access::aligned, cpu_tile, Backend>(job.from, at)));
    }
  }
};

template <class Backend>
struct cpu_run {
  static constexpr int lanes = cpu_tile;
  static constexpr int count = panel_size / lanes;
  static constexpr int workers = 1;
  float* values;
  uint32_t line;
  uint32_t column;
  uint32_t* cells;
  uint32_t strip;

  [[nodiscard]] LOWPREC_INLINE uint32_t column_of(int at) const {
    return column + static_cast<uint32_t>(at * lanes);
  }
  [[nodiscard]] LOWPREC_INLINE vec<float, lanes, Backend> get(int at) const {
    return load_whole<access::aligned, lanes, Backend>(values, int64_t{at} * lanes);
  }
  LOWPREC_INLINE void set(int at, const vec<float, lanes, Backend>& x) const {
    store_whole<access::aligned>(values, int64_t{at} * lanes, x);
  }
};

template <class Consumer, int Sweep>
struct consumer_job {
  const Consumer& shared;
  float* strip;
  uint32_t* cells;
  uint32_t first_line;  // Of the panel, as are the next two.
  uint32_t first_column;
  uint32_t runs_across;
  uint32_t first_run;
  uint32_t runs;

  template <int Build, class Backend>
  inline LOWPREC_DETAIL_FLATTEN_AGAIN void run() const {
    const Consumer consumer = shared;
    const consumer_job job = *this;
    uint32_t down = job.first_run / job.runs_across;
    uint32_t along = job.first_run % job.runs_across;
    for (uint32_t at = 0; at < job.runs; ++at) {
      cpu_run<Backend> one{job.strip + size_t{at} * panel_size, job.first_line + down,
                           job.first_column + along * panel_size, job.cells,
                           down / 16 * job.runs_across + along};
      consumer.template take<Sweep>(one);
      if (++along == job.runs_across) along = 0, ++down;
    }
  }
};

template <int Build, int Sweep = 0, class Consumer, class T>
void sweep_panel([[maybe_unused]] instruction_set set, [[maybe_unused]] const Consumer& consumer,
                 [[maybe_unused]] const cpu_stage<T>& stage, [[maybe_unused]] uint32_t lines,
                 [[maybe_unused]] uint32_t* cells) {
  if constexpr (Sweep < Consumer::sweeps) {
    alignas(64) float strip[strip_size];
    const uint32_t present = lines > stage.first_row ? lines - stage.first_row : 0;
    const uint32_t across = stage.width / panel_size;
    const uint32_t all = across * (Consumer::pads ? stage.height : smaller(present, stage.height));
    for (uint32_t first = 0; first < all; first += strip_runs) {
      const uint32_t runs = smaller(all - first, strip_runs);
      run_job<Build>(set, widen_job<T>{strip, stage.values + first * panel_size, runs});
      run_job<Build>(set, consumer_job<Consumer, Sweep>{consumer, strip, cells, stage.first_row,
                                                        stage.first_column, across, first, runs});
    }
    sweep_panel<Build, Sweep + 1>(set, consumer, stage, lines, cells);
  }
}

template <int Build, class Outputs, class T>
void hand_out([[maybe_unused]] instruction_set set, [[maybe_unused]] const Outputs& outputs,
              [[maybe_unused]] cpu_stage<T>& stage, [[maybe_unused]] const matrix_extent& shape,
              [[maybe_unused]] bool is_transposed = false) {
  if constexpr (!same<Outputs, list<>>) {
    constexpr bool by_columns = decltype(outputs.first)::by_columns;
    if (outputs.first.is_wanted) {
      if (std::exchange(is_transposed, by_columns) != by_columns) stage.template turn<Build>();
      uint32_t cells[decltype(outputs.first.consumer)::sweeps > 1 ? panel_cells : 1] = {};
      sweep_panel<Build>(set, outputs.first.consumer, stage,
                         static_cast<uint32_t>(by_columns ? shape.columns : shape.rows), cells);
    }
    hand_out<Build>(set, outputs.rest, stage, shape, is_transposed);
  }
}

/// Runs the panels numbered `first` to `last`, which go along the rows.
template <int Build, class Pass>
[[gnu::noinline]] void run_panels(instruction_set set, Pass pass, uint64_t first, uint64_t last) {
  using staged = typename Pass::lines::staged_type;
  if (!pass.template prepare<on_cpu<Build>>()) return;
  const cpu_panels<Pass> panels(pass);
  const auto lines = lines_in(pass.operands);
  const auto rows = static_cast<uint32_t>(pass.rows);
  const auto columns = static_cast<uint32_t>(pass.columns);
  alignas(64) staged values[cpu_panels<Pass>::capacity];
  for (uint64_t number = first; number < last; ++number) {
    const auto top = static_cast<uint32_t>(number / panels.across * panels.height);
    const auto left = static_cast<uint32_t>(number % panels.across * panels.width);
    const uint32_t bottom = smaller(top + panels.height, rows);
    const uint32_t right = left + smaller(columns - left, panels.width);
    cpu_stage<staged> stage{values, top, left, panels.height, rounded_up(right - left, panel_size)};
    if (lines.exists && (bottom < top + panels.height || right % panel_size != 0))
      __builtin_memset(static_cast<void*>(values), 0, sizeof(staged) * stage.height * stage.width);
    const uint32_t ragged = pass.has_aligned_noise(cpu_tile) ? right - right % cpu_tile : left;
    run_job<Build>(set, rule_job<Pass>{pass, stage, bottom, left, ragged});
    if (ragged < right) portable_job<Build>(rule_job<Pass>{pass, stage, bottom, ragged, right});
    hand_out<Build>(set, lines.outputs, stage, {rows, columns});
  }
}

}  // namespace lowprec::detail
