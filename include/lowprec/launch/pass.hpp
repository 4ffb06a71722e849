/// \file
/// A fused pass: one rule over the elements of several storages, for any launcher to run. fuse()
/// says what a rule is.
///
/// A launcher, such as `cpu` or `gpu`, decides where passes run. Every array that it is given must
/// be in memory that it can reach, which is called the launcher's memory. It has three functions,
/// each of which returns a `status`:
/// - `run(pass)` runs a pass that fuse() or fuse_matrix() made;
/// - `run_list<Pass>(generate)` runs many flat passes of one type, or none if any is refused.
///   `generate(add)` calls `add(pass)` for each, and must give the same passes whenever it is
///   called;
/// - `run_once(task)` calls `task()` once, on one thread, where the passes run and in order with
///   them. It is for work on a few scalars between passes.
///
/// With `static constexpr bool runs_on_host = true`, it says that the caller can read its memory.
/// Scales and controls that are given by pointer are then checked before anything runs.
#pragma once

#include <lowprec/launch/operands.hpp>
#include <lowprec/launch/rule_traits.hpp>
#include <lowprec/status.hpp>
#include <utility>

namespace lowprec {

namespace detail {

/// The address of an extent that was given none. Zeros would not do, as they are a usual first one.
inline constexpr noise_address no_address{0, 0xFFFFFFFF, 0};

LOWPREC_DETAIL_HOST constexpr bool is_same_address(const noise_address& a, const noise_address& b) {
  return a.seed == b.seed && a.step == b.step && a.stream == b.stream;
}

template <class Launcher, class = void>
inline constexpr bool runs_on_host = false;
template <class Launcher>
inline constexpr bool runs_on_host<Launcher, stdx::enable_if_t<Launcher::runs_on_host>> = true;

}  // namespace detail

/// Which elements a pass covers.
struct extent {
  uint64_t size = 0;
  uint64_t offset = 0;  ///< The global index of the first, if they are a shard of a tensor.
  noise_address noise = detail::no_address;  ///< Needed if anything rounds stochastically.
  bool ends_arrays = false;                  ///< See to_the_end().

  /// The same, where the arrays end with these elements. Only then may a pass end inside a block or
  /// a packed byte that it stores, since that changes the rest of it.
  [[nodiscard]] constexpr extent to_the_end() const { return {size, offset, noise, true}; }
};

/// Launchers deal out work in chunks of this many global indices, and reductions round by them.
inline constexpr uint64_t chunk_size = lattice::size;

/// Within a chunk, element `i` goes to column `i % chunk_columns` of a reduction.
inline constexpr int chunk_columns = 256;

namespace detail {

/// A list that device code can use; `std::tuple` is for the host only.
template <class... T>
struct list {};
template <class First, class... Rest>
struct list<First, Rest...> {
  First first;
  list<Rest...> rest;
};

template <int Columns>
LOWPREC_INLINE list<> start_accumulators(list<>& /*totals*/) {
  return {};
}

template <int Columns, class First, class... Rest>
LOWPREC_INLINE list<typename First::template accumulator<Columns>,
                    typename Rest::template accumulator<Columns>...>
start_accumulators(list<First, Rest...>& totals) {
  return {typename First::template accumulator<Columns>(totals.first),
          start_accumulators<Columns>(totals.rest)};
}

template <class... Accumulators>
LOWPREC_INLINE void flush_accumulators([[maybe_unused]] list<Accumulators...>& accumulators) {
  if constexpr (sizeof...(Accumulators) > 0) {
    accumulators.first.flush();
    flush_accumulators(accumulators.rest);
  }
}

/// Calls `merge(the caller's total, a worker's total)` for each side output.
LOWPREC_DETAIL_ANY_CALLEE
template <class Merge, class Operands, class... Totals>
LOWPREC_INLINE void merge_totals([[maybe_unused]] const Merge& merge,
                                 [[maybe_unused]] const Operands& operands,
                                 [[maybe_unused]] const list<Totals...>& totals) {
  if constexpr (sizeof...(Totals) > 0) {
    if constexpr (!same<decltype(totals.first), no_total>)
      merge(*operands.first.total, totals.first);
    merge_totals(merge, operands.rest, totals.rest);
  }
}

/// What is only read is const, so that a rule cannot make a change that no one would store.
template <class Operand, class Opened>
using argument_of = stdx::conditional_t<Operand::how == use::read, const Opened, Opened>;

/// Opens each operand, runs `before`, calls the rule, and closes them: every load comes before any
/// store.
///
/// `Side` makes the call from a function that is only for the host or only for the device. So nvcc
/// refuses a rule that is for the other side, which from here it would drop in silence.
LOWPREC_DETAIL_ANY_CALLEE
template <class Side, class Before, class Rule, class Tile, class Operands, class Accumulators,
          class... Opened>
LOWPREC_INLINE void apply_rule([[maybe_unused]] const Before& before, const Rule& rule,
                               [[maybe_unused]] const Tile& tile,
                               [[maybe_unused]] const Operands& operands,
                               [[maybe_unused]] Accumulators& accumulators, Opened&... opened) {
  if constexpr (same<Operands, list<>>) {
    before();
    Side::apply(rule, opened...);
  } else {
    argument_of<decltype(operands.first), decltype(operands.first.open(tile, accumulators.first))>
        argument = operands.first.open(tile, accumulators.first);
    apply_rule<Side>(before, rule, tile, operands.rest, accumulators.rest, opened..., argument);
    operands.first.close(tile, argument);
  }
}

template <class Visit, class... Operands>
void visit_arrays([[maybe_unused]] list<Operands...>& operands,
                  [[maybe_unused]] const Visit& visit) {
  if constexpr (sizeof...(Operands) > 0) {
    operands.first.arrays(visit);
    visit_arrays(operands.rest, visit);
  }
}

constexpr list<> make_list() { return {}; }

template <class First, class... Rest>
constexpr list<First, Rest...> make_list(First first, Rest... rest) {
  return {first, make_list(rest...)};
}

namespace sealed {

template <class Rule, class... Operands>
struct pass {
  using totals = list<typename Operands::total_type...>;
  static constexpr bool reduces = (!same<typename Operands::total_type, no_total> || ...);
  // Granules are powers of two, so the largest serves all.
  static constexpr int granule = 1 + ((Operands::granule - 1) | ... | 0);
  static constexpr int stored_granule =
      1 + (((Operands::stores ? Operands::granule : 1) - 1) | ... | 0);
  static_assert(granule <= 32 && (granule & (granule - 1)) == 0,
                "lowprec: a granule is a power of two up to 32");
  static constexpr bool any_lane_order =
      (ignores_lane_order<Rule> && ... && Operands::any_lane_order);
  static constexpr bool is_step =
      kind_of<Rule> == pass_kind::step || kind_of<Rule> == pass_kind::lean_step ||
      kind_of<Rule> == pass_kind::block_step || kind_of<Rule> == pass_kind::long_step;
  static constexpr pass_kind kind = is_step && reduces ? pass_kind::occasional : kind_of<Rule>;
  static constexpr bool has_long_chains = !reduces && (is_step || is_bound_by_latency<Rule>);
  static constexpr bool stores = (Operands::stores || ...);
  static constexpr noise_usage noise_bits = (noise_of<Rule> + ... + Operands::noise_bits);

  extent range;
  Rule rule;
  list<Operands...> operands;

  [[nodiscard]] LOWPREC_INLINE uint64_t end() const { return range.offset + range.size; }
  [[nodiscard]] LOWPREC_INLINE uint64_t first_chunk() const { return range.offset / chunk_size; }
  [[nodiscard]] LOWPREC_INLINE uint64_t chunk_count() const {
    return range.size == 0 ? 0 : (end() - 1) / chunk_size + 1 - first_chunk();
  }

  /// Run by each worker on its own copy, before any tile. False skips the pass.
  LOWPREC_DETAIL_ANY_CALLEE
  template <class Side>
  LOWPREC_INLINE bool prepare() {
    if constexpr (has_prepare<Rule>) {
      return Side::prepare(rule, range.noise);
    } else {
      return true;
    }
  }

  /// Runs the tile at the global index `start + ahead`, and then those in the same columns of the
  /// next `Rows - 1` rows of its chunk. All are loaded before the first is computed. Given in two
  /// parts, the work on the index's first stays outside a GPU's loop.
  template <class Side, bool Whole, int Rows = 1, int N, class Backend, class Accumulators>
  LOWPREC_INLINE void run_tile(uint64_t start, uint32_t ahead,
                               const lattice_tiles<N, Backend>& noise,
                               Accumulators& accumulators) const {
    constexpr uint64_t last_row = (Rows - 1) * chunk_columns;
    const uint64_t global = start + ahead + last_row;
    tile<N, Whole, Backend> place{static_cast<int64_t>(start - range.offset + ahead + last_row),
                                  global, range.noise};
    place.shared_lattice = &noise;
    if constexpr (!Whole) {
      const auto lanes_before = [&](uint64_t bound) {
        return bound <= global ? 0 : (bound - global < N ? static_cast<int>(bound - global) : N);
      };
      place.first = lanes_before(range.offset);
      place.last = lanes_before(end());
    }
    const auto earlier_rows = [&] {
      if constexpr (Rows > 1) run_tile<Side, Whole, Rows - 1>(start, ahead, noise, accumulators);
    };
    apply_rule<Side>(earlier_rows, rule, place, operands, accumulators);
  }

  /// Calls `visit(array, elements_per_item, is_written)` on each array of each operand.
  template <class Visit>
  void arrays(const Visit& visit) const {
    list<Operands...> copy = operands;
    visit_arrays(copy, visit);
  }

  status check() const {
    if (range.size == 0) return {};
    constexpr uint64_t last_end = ~uint64_t{0} - 8 * chunk_size;
    if (range.offset > last_end || range.size > last_end - range.offset) {
      return status("offset + size does not fit in 64 bits");
    }
    if (range.offset % granule != 0) {
      return status("offset: a shard must not start inside a block or a packed byte");
    }
    if (!range.ends_arrays && range.size % stored_granule != 0) {
      return status(
          "size: the pass ends inside a block or a packed byte, and would change the rest of it; "
          "if "
          "the arrays end there too, give the extent's to_the_end()");
    }
    if (noise_bits.is_shared) {
      return status(
          "two storages share bits of noise, and would round alike; give each its own draw, as in "
          "addressed_noise<0> and addressed_noise<1>");
    }
    if (noise_bits.any() && is_same_address(range.noise, no_address)) {
      return status(
          "stochastic rounding needs an address with a new step each time, as in "
          "fuse({size, 0, {seed, step, stream}}, ...)");
    }
    bool null = false;
    arrays([&](const auto* pointer, int /*per_item*/, bool /*is_written*/) {
      null = null || pointer == nullptr;
    });
    return null ? status("an array is a null pointer") : status();
  }
};

}  // namespace sealed

using sealed::pass;

}  // namespace detail

/// Binds a rule to its operands. The rule is a trivially copyable functor whose call operator is a
/// `LOWPREC_INLINE` const template, with one argument for each operand.
///
/// It may also have `bool prepare(noise_address&)`, which each worker calls on its own copy first.
/// That is the place to read scalars from device memory; returning false skips the pass. With
/// `static constexpr bool prepares_once = true`, one thread of each GPU block calls it for all.
/// With `static constexpr bool bound_by_latency = true` it may get 64 lanes at once on a CPU, which
/// suits a long chain of work that depends on a block's reductions.
///
/// A launcher refuses an array that is written and overlaps another, unless it is the very array
/// that another operand reads.
///
///     const auto axpy = [a](const auto& x, auto& y) LOWPREC_INLINE_LAMBDA { y = fma(a, x, y); };
///     const status result = cpu{}.run(fuse({size}, axpy, reading(xs), updating(ys)));
template <class Rule, class... Operands>
constexpr detail::pass<Rule, Operands...> fuse(const extent& range, const Rule& rule,
                                               const Operands&... operands) {
  static_assert(stdx::is_trivially_copy_constructible_v<Rule>,
                "lowprec: a rule is copied to each worker, so it must be trivially copyable");
  return {range, rule, detail::make_list(operands...)};
}

}  // namespace lowprec
