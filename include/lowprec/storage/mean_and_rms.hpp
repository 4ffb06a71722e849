/// \file
/// The running mean of a signal and its running root mean square, together in one 16-bit word.
///
/// | Bits | Hold |
/// |---|---|
/// | 15 | The sign of the mean |
/// | 14-6 | The root: 6 bits of exponent from 2^-50, and 3 of mantissa |
/// | 5-0 | `|mean| / 2^floor(log2 root) + 1/16`: 3 bits of exponent from 2^-4, and 3 of mantissa |
///
/// Both fields are slices of a float's bits, so rounding is an integer addition. The 1/16 does the
/// work of subnormals. This layout is a stored format and never changes.
#pragma once

#include <lowprec/storage/plain.hpp>

namespace lowprec {

/// What a mean_and_rms loads and stores.
template <class Floats>
struct mean_and_rms_values {
  Floats mean;  ///< Held up to 14.9 times the power of two at or below `rms`.
  Floats rms;   ///< Held from 2^-50 to 13,312.
};

/// Holds both in one word for each element, so that no element disturbs another.
///
/// A root below its range is raised to 2^-50. One above is lowered to 13,312, and the mean in
/// proportion. A mean below 2^-57, the least that any word holds, is dropped and never rounded up.
/// A word has no NaN: if either value is one, it stores all zero bits, which are a mean of 0 under
/// the least root.
template <class MeanMode = nearest_even_t, class RmsMode = nearest_even_t>
struct mean_and_rms {
  static constexpr int granule = 1;
  static constexpr noise_usage noise_bits = noise_of<MeanMode> + noise_of<RmsMode>;
  uint16_t* values;  ///< Each has the bits of a finite bf16, and can travel as one.

  template <class Visit>
  LOWPREC_DETAIL_HOST constexpr void planes(Visit&& visit) {
    visit_array(visit, "values", values, 1);
  }

  /// Samples of the signal, with finite ones cut to 8,192 in magnitude. Averages of these fit the
  /// word. A root that was held too low would make the mean look larger beside it than it is.
  template <class Floats>
  LOWPREC_INLINE static Floats limited(const Floats& samples) {
    using namespace detail;
    using words = decltype(word_of(samples));
    constexpr uint32_t limit = word_of(8192.0F);
    Floats result = samples;
    if (any_may_reach(float_of(limit), samples)) {
      const words magnitude = float_magnitudes(samples);
      const words cut =
          (word_of(samples) & words(sign_bit<float>)) | smaller(magnitude, words(limit));
      result = float_of(if_less(magnitude, words(infinity_bits<float>), cut, word_of(samples)));
    }
    return result;
  }

  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    return decode(tile.load(values));
  }

  template <class Tile, class Floats>
  LOWPREC_INLINE auto store(const Tile& tile, mean_and_rms_values<Floats> x) const {
    using namespace detail;
    using words = typename Tile::words;
    const Floats magnitude = bring_into_range(x);
    const words root = larger(carried(word_of(x.rms), word_of(x.rms), tile.rounding(RmsMode{})),
                              words(least_root));
    // A complemented exponent gives 2 / binade, so this is twice the field's value.
    const auto factor = float_of(each_lane<op::word_and_not>(words(exponent_field), root));
    const words size =
        carried(smaller(word_of(fma(magnitude, factor, 0.125F)), words(word_of(30.0F))),
                word_of(x.mean), tile.rounding(MeanMode{}));
    const auto stored = encode(root, size, word_of(x.mean));
    tile.store(values, stored);
    return decode(stored);
  }

 private:
  // Above 2^-51 a root's square is one whose root a GPU takes on its short path.
  static constexpr uint32_t least_root = detail::word_of(0x1p-50F);
  static constexpr uint32_t least_mean = detail::word_of(0x1p-57F);
  static constexpr uint32_t largest_root = detail::word_of(13312.0F);
  static constexpr uint32_t exponent_field = detail::infinity_bits<float>;

  template <class Words, class Mode>
  LOWPREC_INLINE static Words carried(const Words& magnitude, const Words& sign, const Mode& mode) {
    return detail::with_carry<uint32_t, 20>(magnitude, sign, mode);
  }

  /// Joins the top halves of three floats into each word, two words at a time.
  template <int N, class Backend>
  LOWPREC_INLINE static auto encode(const detail::words<N, Backend>& root,
                                    const detail::words<N, Backend>& size,
                                    const detail::words<N, Backend>& sign) {
    using namespace detail;
    using pairs = words<(N + 1) / 2, Backend>;
    constexpr uint32_t origins = (twice(least_root) << 2) + (twice(word_of(0.125F)) >> 4);
    constexpr uint32_t kept = 0xFFF0FFF0U;
    const pairs roots = masked_first(regrouped<pairs>(from_fields<uint16_t>(root)), kept);
    const pairs sizes = masked_first(regrouped<pairs>(from_fields<uint16_t>(size)), kept);
    const pairs signs =
        regrouped<pairs>(from_fields<uint16_t>(sign)) & pairs(twice(sign_bit<float>));
    return regrouped<vec<uint16_t, N, Backend>>(((roots << 2) - pairs(origins) + (sizes >> 4)) |
                                                signs);
  }

  /// Makes three bf16 values of each word, two words at a time. The mean is the difference of two.
  template <int N, class Backend>
  LOWPREC_INLINE static auto decode(const vec<uint16_t, N, Backend>& held) {
    using namespace detail;
    using pairs = words<(N + 1) / 2, Backend>;
    const auto both = regrouped<pairs>(held);
    const pairs root = (masked_first(both, 0x7FC07FC0U) >> 2) + pairs(twice(least_root));
    const pairs offset = ((root & pairs(twice(exponent_field))) - pairs(twice(4U << 23))) |
                         (both & pairs(twice(sign_bit<float>)));
    const pairs with_size = (masked_first(both, 0x003F003FU) << 4) + offset;
    using halves = vec<bf16, N, Backend>;
    return mean_and_rms_values<vec<float, N, Backend>>{
        to_floats(regrouped<halves>(with_size)) - to_floats(regrouped<halves>(offset)),
        to_floats(regrouped<halves>(root))};
  }

  /// The top half of a float's bits, in both halves of a word.
  LOWPREC_INLINE static constexpr uint32_t twice(uint32_t bits) { return bits | bits >> 16; }

  /// Returns the magnitude of the mean to hold.
  template <int N, class Backend>
  LOWPREC_INLINE static vec<float, N, Backend> bring_into_range(
      mean_and_rms_values<vec<float, N, Backend>>& x) {
    using namespace detail;
    if constexpr (is_simd<Backend>) {
      if (any_may_reach(float_of(largest_root), x.mean, x.rms)) x = below_the_top(x);
      return unless_tiny(abs(x.mean));
    } else {
      // If the rule divided the mean by anything, a GPU has done the work of any_tiny() already.
      if (__builtin_expect(int{any_nan(x.mean)} | any_tiny(x.mean, least_mean) |
                               (largest_bits(x.rms) > largest_root),
                           false)) {
        x = below_the_top(x);
        x.mean = float_of(word_of(unless_tiny(abs(x.mean))) |
                          (word_of(x.mean) & words<N, Backend>(sign_bit<float>)));
      }
      return vec<float, N>::generate([&](int lane) { return magnitude_operand(x.mean[lane]); });
    }
  }

  template <class Floats>
  LOWPREC_INLINE static Floats unless_tiny(const Floats& magnitude) {
    return detail::float_of(detail::word_of(magnitude) &
                            (magnitude >= detail::float_of(least_mean)).words);
  }

  template <class Floats>
  LOWPREC_INLINE static mean_and_rms_values<Floats> below_the_top(
      const mean_and_rms_values<Floats>& x) {
    using namespace detail;
    using words = decltype(word_of(x.rms));
    const words root = smaller(word_of(x.rms), words(largest_root));
    // A difference of bits is a quotient to within an eighth, which is all that the word holds.
    const Floats shrunk = x.mean * float_of(words(word_of(1.0F)) - (word_of(x.rms) - root));
    const auto lost = isnan(x.rms) | isnan(shrunk);
    return {select(lost, 0, shrunk), select(lost, 0, float_of(root))};
  }
};

template <class MeanMode, class RmsMode>
inline constexpr bool ignores_lane_order<mean_and_rms<MeanMode, RmsMode>> = true;

}  // namespace lowprec
