/// \file
/// State of any shape, as a list of parts. A part is a storage that holds one entry, or Adam's two.
#pragma once

#include <lowprec_optim/moments.hpp>
#include <utility>

namespace lowprec::optim::detail {

/// Whether a storage can hold the averages only of gradients that it has `limited`.
template <class State, class = void>
inline constexpr bool limits_gradients = false;
template <class State>
inline constexpr bool limits_gradients<State, decltype(void(State::limited(vec<float, 2>{})))> =
    true;

template <class State, class Floats>
LOWPREC_INLINE Floats limited_for(const Floats& gradient) {
  if constexpr (limits_gradients<State>) {
    return State::limited(gradient);
  } else {
    return gradient;
  }
}

template <class Storage, class = void>
inline constexpr bool reports_loss = false;
template <class Storage>
inline constexpr bool reports_loss<Storage, decltype(void(&Storage::check_beta1))> = true;

template <class Floats>
struct value_and_square {
  Floats value;
  square_value<Floats> square;

  [[nodiscard]] LOWPREC_INLINE moment_values<Floats> as_moments() const {
    return {value, square.value, square.root};
  }
};

/// With a `Square`, `Storage` holds that entry and the signed `Entry` as moment_values.
template <class Storage, int Entry, state_kind Kind, state_start Start = state_start::zero,
          int Square = -1>
struct part {
  using storage_type = Storage;
  static constexpr int entry = Entry;
  static constexpr int square = Square;
  static constexpr bool is_pair = Square >= 0;
  static constexpr bool starts_as_weights = Start == state_start::weights;
  Storage storage;

  static constexpr bool holds(int at, const state_entry& declared) {
    return (at == Entry && declared.kind == Kind && declared.start == Start) ||
           (at == Square && declared.kind == state_kind::square);
  }

  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    if constexpr (is_pair) {
      const auto held = storage.load(tile);
      return value_and_square<typename Tile::floats>{held.first, {held.second, held.root}};
    } else {
      return storage.load(tile);
    }
  }

  template <class Tile, class Values>
  LOWPREC_INLINE void store(const Tile& tile, const Values& x) const {
    if constexpr (is_pair) {
      storage.store(tile, x.as_moments());
    } else {
      storage.store(tile, x);
    }
  }
};

// An entry that starts as the weights reads as its weight wherever it is zero, so that zero bytes
// are a fresh state. One that has become zero is therefore held as the least normal float.

template <class Floats>
LOWPREC_INLINE Floats or_weight(const Floats& held, const Floats& weight) {
  return select(held == 0, weight, held);
}

template <class Floats>
LOWPREC_INLINE Floats marked_as_set(const Floats& value, const Floats& weight) {
  return select((value == 0) & (weight != 0), 0x1p-126F, value);
}

struct no_values {};

template <class First, class Rest>
struct part_values {
  First first;
  Rest rest;
};

/// A storage. Its `store` returns nothing, since no step looks at what the state kept.
template <class... Parts>
struct parts {
  static constexpr int granule = 1;
  using lossy_storage = void;
  static constexpr int entries = 0;
  static constexpr noise_usage noise_bits{};

  static constexpr bool holds(int /*at*/, const state_entry& /*declared*/) { return false; }
  template <class Visit>
  constexpr void planes(Visit&& /*visit*/) {}
  template <class Visit>
  void each(const Visit& /*visit*/) const {}
  template <class Tile>
  LOWPREC_INLINE no_values load(const Tile& /*tile*/) const {
    return {};
  }
  template <class Tile>
  LOWPREC_INLINE void store(const Tile& /*tile*/, const no_values& /*x*/) const {}
  template <class Floats>
  LOWPREC_INLINE static Floats limited(const Floats& gradient) {
    return gradient;
  }
  template <bool After, class Floats>
  LOWPREC_INLINE static void follow(no_values& /*x*/, const Floats& /*weight*/) {}
};

template <class First, class... Rest>
struct parts<First, Rest...> {
  using others = parts<Rest...>;
  using first_storage = typename First::storage_type;
  using lossy_storage = std::conditional_t<reports_loss<first_storage>, first_storage,
                                           typename others::lossy_storage>;
  static constexpr int granule =
      first_storage::granule > others::granule ? first_storage::granule : others::granule;
  static constexpr int entries = (First::is_pair ? 2 : 1) + others::entries;
  static constexpr noise_usage noise_bits = noise_of<first_storage> + others::noise_bits;
  First head;
  others rest;

  static constexpr bool holds(int at, const state_entry& declared) {
    return First::holds(at, declared) || others::holds(at, declared);
  }

  template <class Visit>
  constexpr void planes(Visit&& visit) {
    head.storage.planes(visit);
    rest.planes(visit);
  }

  template <class Visit>
  void each(const Visit& visit) const {
    visit(head);
    rest.each(visit);
  }

  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    return part_values<decltype(head.load(tile)), decltype(rest.load(tile))>{head.load(tile),
                                                                             rest.load(tile)};
  }

  template <class Tile, class Values>
  LOWPREC_INLINE void store(const Tile& tile, const Values& x) const {
    head.store(tile, x.first);
    rest.store(tile, x.rest);
  }

  template <class Tile, class Values>
  LOWPREC_INLINE auto store_with_loss(const Tile& tile, const Values& x) const {
    if constexpr (reports_loss<first_storage>) {
      rest.store(tile, x.rest);
      return head.storage.store_with_loss(tile, x.first.as_moments());
    } else {
      head.store(tile, x.first);
      return rest.store_with_loss(tile, x.rest);
    }
  }

  template <class Floats>
  LOWPREC_INLINE static Floats limited(const Floats& gradient) {
    return others::limited(limited_for<first_storage>(gradient));
  }

  /// Keeps the entries that start as the weights apart from unset ones, before or after a rule.
  template <bool After, class Values, class Floats>
  LOWPREC_INLINE static void follow(Values& x, const Floats& weight) {
    if constexpr (First::starts_as_weights)
      x.first = After ? marked_as_set(x.first, weight) : or_weight(x.first, weight);
    others::template follow<After>(x.rest, weight);
  }

  template <int At, class Values>
  LOWPREC_INLINE static auto& entry(Values& x) {
    if constexpr (At == First::square) {
      return x.first.square;
    } else if constexpr (At != First::entry) {
      return others::template entry<At>(x.rest);
    } else if constexpr (First::is_pair) {
      return x.first.value;
    } else {
      return x.first;
    }
  }
};

template <class State>
inline constexpr bool is_parts = false;
template <class... Parts>
inline constexpr bool is_parts<parts<Parts...>> = true;

/// Any recipe's state as parts: `moments` are one that holds two entries.
template <class State>
using parts_of =
    std::conditional_t<is_parts<State>, State,
                       parts<part<State, 0, state_kind::signed_value, state_start::zero,
                                  has_two_moments<State> ? 1 : -1>>>;

template <class State>
parts_of<State> as_parts(const State& state) {
  if constexpr (is_parts<State>) {
    return state;
  } else {
    return {{state}, {}};
  }
}

/// Calls `function(leading..., each entry...)`.
template <class State, class Function, class Values, int... At, class... Leading>
LOWPREC_INLINE auto with_entries(const Function& function, [[maybe_unused]] Values& x,
                                 std::integer_sequence<int, At...> /*positions*/,
                                 Leading&... leading) {
  return function(leading..., State::template entry<At>(x)...);
}

template <class State>
using entry_positions = std::make_integer_sequence<int, State::entries>;

}  // namespace lowprec::optim::detail

template <class... Parts>
inline constexpr bool lowprec::ignores_lane_order<lowprec::optim::detail::parts<Parts...>> =
    (lowprec::ignores_lane_order<typename Parts::storage_type> && ...);
