/// \file
/// How Adam's two moments are held: in a storage each, or together in one word or byte.
#pragma once

#include <lowprec_optim/declaration.hpp>

namespace lowprec::optim {

/// Adam's averages of the gradient and of its square.
template <class Floats>
struct moment_values {
  Floats first;   ///< m.
  Floats second;  ///< v.
  Floats root;    ///< `sqrt(v)`, which the rule and a codec both need: set it with set_second().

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

template <class Floats>
struct held_moments {
  Floats first;
  Floats second;
};

struct direct_codec {
  template <class Floats>
  LOWPREC_INLINE static held_moments<Floats> encode(const moment_values<Floats>& moments) {
    return {moments.first, moments.second};
  }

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
  static constexpr int granule =
      First::granule > Second::granule ? First::granule : Second::granule;
  static constexpr noise_usage noise_bits = noise_of<First> + noise_of<Second>;
  First first;
  Second second;

  template <class Visit>
  constexpr void planes(Visit&& visit) {
    visit_part(visit, "first", first);
    constexpr bool is_root =
        std::is_same_v<Codec, root_codec<false>> || std::is_same_v<Codec, root_codec<true>>;
    visit_part(visit, is_root ? "second_root" : "second", second);
  }

  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    return Codec::decode(held_moments<typename Tile::floats>{first.load(tile), second.load(tile)});
  }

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
  static constexpr int granule = Storage::granule;
  static constexpr noise_usage noise_bits = noise_of<Storage>;
  Storage held;

  template <class Visit>
  constexpr void planes(Visit&& visit) {
    visit_part(visit, AsRoot ? "root" : "", held);
  }

  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    return decode(held.load(tile));
  }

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
  static constexpr int granule = 1;
  static constexpr noise_usage noise_bits = noise_of<words_type>;
  words_type words;

  template <class Visit>
  constexpr void planes(Visit&& visit) {
    visit_part(visit, "moments", words);
  }

  /// The gradients that a rule may average into these moments.
  template <class Floats>
  LOWPREC_INLINE static Floats limited(const Floats& gradient) {
    return words_type::limited(gradient);
  }

  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    return decode(words.load(tile));
  }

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

/// What rounding took from the first moment.
template <class Floats>
struct lost_momentum {
  Floats first;  ///< m as it was worked out, less m as it is held.
  Floats root;   ///< About that of v as it is held, which later steps will divide by.
  Floats most;   ///< The largest magnitude that `first` could have had.
};

/// Both moments in one byte. It holds m so coarsely that a rule should make up for the rounding, as
/// `adamw::rule::repayment` does; under a rule without that function the errors stay.
template <class FirstMode, class SecondMode>
struct byte_moments {
  using bytes_type = mean_and_square<FirstMode, SecondMode>;  ///< Has the layout and its limits.
  using first_alone = mx<fp8_e4m3, FirstMode>;                ///< What SGD and Lion hold instead.
  /// What an optimizer with no first moment holds instead.
  using second_alone = square_alone<mx<fp8_e4m3, SecondMode, scale_rule::round_up, true>, true>;
  static constexpr int granule = bytes_type::granule;
  static constexpr noise_usage noise_bits = noise_of<bytes_type>;
  bytes_type bytes;

  template <class Visit>
  constexpr void planes(Visit&& visit) {
    visit_part(visit, "moments", bytes);
  }

  /// A slower momentum gains rounding noise faster than it forgets it, in a block that has few
  /// counts, and more than a step may repay.
  static status check_beta1(double beta1) {
    if (exact::less_equal(beta1, 0.95)) return {};
    return status("beta1 must be at most 0.95 with both moments in a byte; use a packed recipe");
  }

  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    return decode(bytes.load(tile));
  }

  template <class Tile, class Floats>
  LOWPREC_INLINE auto store(const Tile& tile, const moment_values<Floats>& values) const {
    return decode(bytes.store(tile, mean_and_square_values<Floats>{values.first, values.second}));
  }

  template <class Tile, class Floats>
  LOWPREC_INLINE lost_momentum<Floats> store_with_loss(const Tile& tile,
                                                       const moment_values<Floats>& values) const {
    const auto held =
        bytes.store(tile, mean_and_square_values<Floats>{values.first, values.second});
    // Where v has overflowed the byte drops m, and as in fp32 the weight must stay.
    return {select(values.second <= 0x1p126F, values.first - held.mean, 0),
            bytes_type::rough_root(held.square), held.spacing};
  }

 private:
  template <class Floats>
  LOWPREC_INLINE static moment_values<Floats> decode(const mean_and_square_values<Floats>& held) {
    return {held.mean, held.square, sqrt(held.square)};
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
template <class FirstMode, class SecondMode>
inline constexpr bool ignores_lane_order<optim::byte_moments<FirstMode, SecondMode>> = true;

}  // namespace lowprec
