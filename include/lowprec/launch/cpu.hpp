/// \file
/// The CPU launcher: vector instructions chosen at run time, and OpenMP threads if they are there.
/// `pass.hpp` says what a launcher is.
#pragma once

#include <lowprec/diagnostics.hpp>
#include <lowprec/launch/cpu/float_environment.hpp>
#include <lowprec/launch/cpu/matrix.hpp>

#if LOWPREC_DETAIL_OPENMP
#include <omp.h>
#include <unistd.h>
#endif

namespace lowprec {
namespace detail {

#if LOWPREC_DETAIL_OPENMP
inline const pid_t first_process = getpid();

/// After a fork, GCC's OpenMP waits for ever for the team that the forking thread had, and starting
/// a team from a new thread can hang too.
inline bool is_forked() { return first_process != 0 && getpid() != first_process; }
#endif

template <int Build>
struct merge_on_cpu {
  template <class Total>
  void operator()(Total& into, const Total& part) const {
#if LOWPREC_DETAIL_OPENMP
#pragma omp critical(lowprec_merge)
#endif
    into.merge(part);
  }
};

template <class Pass>
using cpu_call = call_of<Pass, cpu_tile, false, chunk_columns>;

/// Runs the chunks numbered `first` to `last` of a pass.
template <int Build, class Pass>
[[gnu::noinline]] void run_chunks(instruction_set set, Pass pass, uint64_t first, uint64_t last) {
  if (!pass.template prepare<on_cpu<Build>>()) return;
  typename Pass::totals totals{};
  const uint64_t stride = Pass::reduces ? 1 : last - first;
  for (uint64_t chunk = first; chunk < last; chunk += stride) {
    const uint64_t begin = (pass.first_chunk() + chunk) * chunk_size;
    const uint64_t end = begin + stride * chunk_size;
    auto accumulators = start_accumulators<chunk_columns>(totals);
    run_range<Build>(set, pass, begin < pass.range.offset ? pass.range.offset : begin,
                     end < pass.end() ? end : pass.end(), accumulators);
    flush_accumulators(accumulators);
  }
  merge_totals(merge_on_cpu<Build>{}, pass.operands, totals);
}

}  // namespace detail

/// Runs passes on this thread, and OpenMP's, and returns when they are done. Use it as #cpu.
template <int Build>
struct basic_cpu {
  static constexpr bool runs_on_host = true;
  instruction_set instructions = instruction_set::best;  ///< Set it to force a path.
  /// At most this many; 0 for OpenMP's default. One without OpenMP, and in a child of `fork`.
  int threads = 0;

  template <class Pass>
  auto run(const Pass& pass) const {
    detail::cpu_call<Pass>::name_on_host();
    if constexpr (detail::is_matrix_pass<Pass>) {
      return run_matrix(pass);
    } else {
      return detail::without_position(run_list<Pass>([&](const auto& add) { add(pass); }));
    }
  }

  /// `generate` is called several times, and from several threads.
  template <class Pass, class Generate>
  status run_list(const Generate& generate) const {
    static_assert(!detail::is_matrix_pass<Pass>, "lowprec: run matrix passes one at a time");
    using call = detail::cpu_call<Pass>;
    status result = check();
    if constexpr (call::compiles) {
      call::name_on_host();
      call::require_references();
      uint64_t chunks = 0;
      if (result.ok())
        result = detail::check_list<Pass>(generate, chunks, [](const Pass& /*pass*/) {});
      if (!result.ok()) return result;
      share_out(chunks,
                [&](uint64_t begin, uint64_t end) { run_part<Pass>(generate, begin, end); });
    }
    return result;
  }

  template <class Task>
  status run_once(const Task& task) const {
    if (const status refused = check(); !refused.ok()) return refused;
    detail::in_default_float_environment(task);
    return {};
  }

  /// For work that is not a pass, and is worth `chunks` of 2,048 elements. Calls
  /// `work(instruction_set, first, last)` on each thread, for its part of them.
  template <class Work>
  status run_parts(uint64_t chunks, const Work& work) const {
    if (const status refused = check(); !refused.ok()) return refused;
    share_out(chunks,
              [&](uint64_t first, uint64_t last) { work(resolve(instructions), first, last); });
    return {};
  }

 private:
  [[gnu::noinline]] status check() const {
    if (!supported(instructions)) return status("instructions: this processor lacks that set");
    return threads < 0 ? status("threads must not be negative") : status();
  }

  [[nodiscard]] int thread_count([[maybe_unused]] uint64_t chunks) const {
#if LOWPREC_DETAIL_OPENMP
    constexpr uint64_t chunks_worth_a_thread = 4;
    const auto wanted = static_cast<uint64_t>(threads > 0 ? threads : omp_get_max_threads());
    const uint64_t useful = chunks / chunks_worth_a_thread;
    if (useful > 1 && !detail::is_forked())
      return static_cast<int>(useful < wanted ? useful : wanted);
#endif
    return 1;
  }

  template <class Pass>
  status run_matrix(const Pass& pass) const {
    status result = check();
    if constexpr (detail::cpu_call<Pass>::compiles) {
      detail::cpu_call<Pass>::require_references();
      if (result.ok()) result = pass.check();
      if (!result.ok()) return result;
      share_out(detail::cpu_panels<Pass>(pass).count, [&](uint64_t begin, uint64_t end) {
        detail::run_panels<Build>(resolve(instructions), pass, begin, end);
      });
    }
    return result;
  }

  template <class Share>
  void share_out(uint64_t chunks, const Share& run_share) const {
    share_out(chunks, &run_share, [](const void* share, uint64_t begin, uint64_t end) {
      (*static_cast<const Share*>(share))(begin, end);
    });
  }

  /// No template, so that a program compiles its threads' start once and not for every pass.
  [[gnu::noinline]] void share_out(uint64_t chunks, const void* share,
                                   void (*call)(const void*, uint64_t, uint64_t)) const {
    const int parts = thread_count(chunks);
    const auto run_share = [&](int part) {
      detail::in_default_float_environment([&] {
        call(share, chunks * static_cast<uint64_t>(part) / static_cast<uint64_t>(parts),
             chunks * static_cast<uint64_t>(part + 1) / static_cast<uint64_t>(parts));
      });
    };
    if (parts == 1) return run_share(0);  // OpenMP takes time to start even a team of one.
#if LOWPREC_DETAIL_OPENMP
#pragma omp parallel for schedule(static) num_threads(parts)
#endif
    for (int part = 0; part < parts; ++part) run_share(part);
  }

  /// Runs the chunks numbered `begin` to `end`, counting through the whole list.
  template <class Pass, class Generate>
  void run_part(const Generate& generate, uint64_t begin, uint64_t end) const {
    const instruction_set set = resolve(instructions);
    uint64_t before = 0;
    generate([&](const Pass& pass) {
      const uint64_t after = before + pass.chunk_count();
      const uint64_t first = begin > before ? begin : before;
      const uint64_t last = end < after ? end : after;
      if (first < last) detail::run_chunks<Build>(set, pass, first - before, last - before);
      before = after;
    });
  }
};

/// The CPU launcher. Its type records the build's flags, so that a linker never swaps one library's
/// loops for those of another that was compiled for a different processor.
using cpu = basic_cpu<4 * LOWPREC_DETAIL_AVX + 2 * LOWPREC_DETAIL_X86_FMA + LOWPREC_DETAIL_OPENMP>;

}  // namespace lowprec
