/// \file
/// How Adam's two moments are held: in a storage each, or together in one word.
#pragma once

#include <lowprec_optim/declaration.hpp>

namespace lowprec::optim {

/// Adam's averages of the gradient and of its square.
template <class Floats>
struct moment_values {
  Floats first;   ///< m.
  Floats second;  ///< v.
  Floats root;    ///< `sqrt(v)`, which the rule and a codec both need: set it with set_second().

  /// Sets v and its root.
  LOWPREC_INLINE void set_second(const Floats& value) {
    second = value;
    root = sqrt(value);
  }
};

namespace detail {

template <class Storage, class Values>
inline constexpr bool loads_as =
    std::is_same_v<decltype(std::declval<Storage>().load(tile<32, false>{})), Values>;

template <class State>
inline constexpr bool has_two_moments = loads_as<State, moment_values<vec<float, 32>>>;

}  // namespace detail

/// What the two storages hold.
template <class Floats>
struct held_moments {
  Floats first;   ///< For m.
  Floats second;  ///< For v.
};

/// Holds the moments as they are.
struct direct_codec {
  /// From the moments to what is held.
  template <class Floats>
  LOWPREC_INLINE static held_moments<Floats> encode(const moment_values<Floats>& moments) {
    return {moments.first, moments.second};
  }

  /// The way back.
  template <class Floats>
  LOWPREC_INLINE static moment_values<Floats> decode(const held_moments<Floats>& held) {
    return {held.first, held.second, sqrt(held.second)};
  }
};

/// Holds `sqrt(v)`, which needs half the exponent range, for a storage that never rounds it to
/// zero. With `Relative`, also holds `m / sqrt(v)`: in 4 bits, a small `m` that rounds up beside a
/// large neighbour would otherwise be a huge step.
template <bool Relative>
struct root_codec {
  /// From the moments to what is held.
  template <class Floats>
  LOWPREC_INLINE static held_moments<Floats> encode(const moment_values<Floats>& moments) {
    held_moments<Floats> held{moments.first, moments.root};
    if constexpr (Relative) held.first = held.first / (held.second + Floats(floor));
    // Infinity would make the whole block NaN. Held as 2^64, the square overflows again, and as in
    // fp32 the gradient never moves that weight.
    if (any(held.second > 0x1p64F)) {
      const auto overflowed = held.second > 0x1p64F;
      if constexpr (!Relative) held.first = select(overflowed, 0.0F, held.first);
      held.second = select(overflowed, 0x1p64F, held.second);
    }
    return held;
  }

  /// The way back.
  template <class Floats>
  LOWPREC_INLINE static moment_values<Floats> decode(const held_moments<Floats>& held) {
    if constexpr (Relative) {
      return {held.first * (held.second + Floats(floor)), held.second * held.second, held.second};
    } else {
      return {held.first, held.second * held.second, held.second};
    }
  }

 private:
  /// Above every gradient whose square underflows, so that the ratio stays bounded.
  static constexpr float floor = 0x1p-60F;
};

/// The storages of the two moments, and the codec that maps the moments to what they hold.
template <class First, class Second, class Codec = direct_codec>
struct moments {
  /// The larger of the two.
  static constexpr int granule =
      First::granule > Second::granule ? First::granule : Second::granule;
  /// What both round with.
  static constexpr noise_usage noise_bits = noise_of<First> + noise_of<Second>;
  First first;    ///< For m.
  Second second;  ///< For v.

  /// Visits the arrays of both.
  template <class Visit>
  constexpr void planes(Visit&& visit) {
    visit_part(visit, "first", first);
    constexpr bool is_root =
        std::is_same_v<Codec, root_codec<false>> || std::is_same_v<Codec, root_codec<true>>;
    visit_part(visit, is_root ? "second_root" : "second", second);
  }

  /// The tile's moments.
  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    return Codec::decode(held_moments<typename Tile::floats>{first.load(tile), second.load(tile)});
  }

  /// Writes them; returns them as stored.
  template <class Tile, class Floats>
  LOWPREC_INLINE auto store(const Tile& tile, const moment_values<Floats>& values) const {
    const held_moments<Floats> held = Codec::encode(values);
    return Codec::decode(
        held_moments<Floats>{first.store(tile, held.first), second.store(tile, held.second)});
  }
};

/// A square without a first moment. `AsRoot` holds it as root_codec does.
template <class Storage, bool AsRoot>
struct square_alone {
  static constexpr int granule = Storage::granule;              ///< The storage's.
  static constexpr noise_usage noise_bits = noise_of<Storage>;  ///< What it rounds with.
  Storage held;                                                 ///< For the square or its root.

  /// Visits the storage's arrays.
  template <class Visit>
  constexpr void planes(Visit&& visit) {
    visit_part(visit, AsRoot ? "root" : "", held);
  }

  /// The tile's squares.
  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    return decode(held.load(tile));
  }

  /// Writes them; returns them as stored.
  template <class Tile, class Floats>
  LOWPREC_INLINE auto store(const Tile& tile, const square_value<Floats>& x) const {
    return decode(held.store(tile, AsRoot ? select(x.root > 0x1p64F, 0x1p64F, x.root) : x.value));
  }

 private:
  template <class Floats>
  LOWPREC_INLINE static square_value<Floats> decode(const Floats& x) {
    if constexpr (AsRoot) {
      return {x * x, x};
    } else {
      return {x, sqrt(x)};
    }
  }
};

/// Both moments in one 16-bit word: m, and `sqrt(v)`.
template <class FirstMode, class SecondMode>
struct packed_moments {
  using words_type = mean_and_rms<FirstMode, SecondMode>;  ///< Has the layout and its limits.
  using first_alone = plain<bf16, FirstMode>;              ///< What SGD and Lion hold instead.
  /// What an optimizer with no first moment holds instead.
  using second_alone = square_alone<plain<bf16, SecondMode>, false>;
  static constexpr int granule = 1;                                ///< Elements are independent.
  static constexpr noise_usage noise_bits = noise_of<words_type>;  ///< What it rounds with.
  words_type words;                                                ///< The one array.

  /// Visits the array.
  template <class Visit>
  constexpr void planes(Visit&& visit) {
    visit_part(visit, "moments", words);
  }

  /// The gradients that a rule may average into these moments.
  template <class Floats>
  LOWPREC_INLINE static Floats limited(const Floats& gradient) {
    return words_type::limited(gradient);
  }

  /// The tile's moments.
  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    return decode(words.load(tile));
  }

  /// Writes them; returns them as stored.
  template <class Tile, class Floats>
  LOWPREC_INLINE auto store(const Tile& tile, const moment_values<Floats>& values) const {
    return decode(words.store(tile, mean_and_rms_values<Floats>{values.first, values.root}));
  }

 private:
  template <class Floats>
  LOWPREC_INLINE static moment_values<Floats> decode(const mean_and_rms_values<Floats>& held) {
    return {held.mean, held.rms * held.rms, held.rms};
  }
};

}  // namespace lowprec::optim

namespace lowprec {

template <class First, class Second>
inline constexpr bool ignores_lane_order<optim::moments<First, Second>> =
    ignores_lane_order<First>&& ignores_lane_order<Second>;
template <class Storage, bool AsRoot>
inline constexpr bool ignores_lane_order<optim::square_alone<Storage, AsRoot>> =
    ignores_lane_order<Storage>;
template <class FirstMode, class SecondMode>
inline constexpr bool ignores_lane_order<optim::packed_moments<FirstMode, SecondMode>> = true;

}  // namespace lowprec
