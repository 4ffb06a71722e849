/// \file
/// The running mean of a signal and its running root mean square, together in one 16-bit word.
///
/// | Bits | Hold |
/// |---|---|
/// | 15 | The sign of the mean |
/// | 14-6 | The root: 8 codes to a binade from 2^-50 to 4, then 2 up to 1.5 * 2^48 |
/// | 5-0 | `|mean| / 2^floor(log2 root) + 1/16`: 3 bits of exponent from 2^-4, 3 of mantissa |
///
/// Up to a root of 4 both fields are slices of a float's bits, so rounding is an integer addition.
/// The 1/16 does the work of subnormals. This is version 2 of a stored format.
#pragma once

#include <lowprec/storage/moment_values.hpp>
#include <lowprec/storage/plain.hpp>

namespace lowprec {

/// Holds the `mean` and `rms` of moment_values in one word for each element, so that no element
/// disturbs another. The mean is held up to 14.9 times the power of two at or below the root.
///
/// A root below its range is raised to 2^-50. One above is lowered to `largest_rms`, and the mean
/// in proportion. A mean below 2^-57, the least that any word holds, is dropped and never rounded
/// up. A word has no NaN: if either value is one, it stores all zero bits, which are a mean of 0
/// under the least root.
template <class MeanMode = nearest_even_t, class RmsMode = nearest_even_t>
struct mean_and_rms {
  static constexpr int granule = 1;
  static constexpr noise_usage noise_bits = noise_of<MeanMode> + noise_of<RmsMode>;
  static constexpr float largest_rms = 0x1.8p48F;
  uint16_t* values;  ///< Each has the bits of a finite bf16, and can travel as one.

  template <class Visit>
  LOWPREC_DETAIL_HOST constexpr void planes(Visit&& visit) {
    visit_array(visit, "values", values, 1);
  }

  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    return decode(tile.load(values));
  }

  template <class Tile, class Floats>
  LOWPREC_INLINE auto store(const Tile& tile, moment_values<Floats> x) const {
    using namespace detail;
    using words = typename Tile::words;
    const auto root_mode = tile.rounding(RmsMode{});
    const Floats magnitude = bring_into_range(x, root_mode);
    const words root =
        larger(carried(word_of(x.rms), word_of(x.rms), root_mode), words(least_root));
    // A complemented exponent gives 2 / binade, so this is twice the field's value.
    const auto factor = float_of(each_lane<op::word_and_not>(words(exponent_field), root));
    const words size =
        carried(smaller(word_of(fma(magnitude, factor, 0.125F)), words(word_of(30.0F))),
                word_of(x.mean), tile.rounding(MeanMode{}));
    const auto stored = encode(root, size, word_of(x.mean));
    tile.store(values, stored);
    return decode(stored);
  }

  /// `result`, with NaN where `x` is too large to hold.
  template <class Floats>
  LOWPREC_INLINE static Floats nan_past_the_top(const moment_values<Floats>& x, Floats result) {
    if (is_large(x))
      result = select(x.rms > float{largest_rms}, detail::float_of(0x7FC00000U), result);
    return result;
  }

 private:
  // Above 2^-51 a root's square is one whose root a GPU takes on its short path.
  static constexpr uint32_t least_root = detail::word_of(0x1p-50F);
  static constexpr uint32_t least_mean = detail::word_of(0x1p-57F);
  static constexpr uint32_t knee = detail::word_of(4.0F);
  static constexpr uint32_t one = detail::word_of(1.0F);
  static constexpr uint32_t exponent_field = detail::infinity_bits<float>;

  /// One test, which the compiler shares between the store and nan_past_the_top().
  template <class Floats>
  LOWPREC_INLINE static bool is_large(const moment_values<Floats>& x) {
    if constexpr (detail::is_simd<typename Floats::backend_type>) {
      return detail::any_reaches_two(x.rms, x.mean);
    } else {
      return detail::any_reaches_two(x.rms);
    }
  }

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
    auto mean = to_floats(regrouped<halves>(with_size)) - to_floats(regrouped<halves>(offset));
    auto rms = to_floats(regrouped<halves>(root));
    if (any_has_bits(root, twice(word_of(2.0F)))) {
      const auto stretched_root = stretched(word_of(rms));
      mean *= ratio_of_binades(stretched_root, word_of(rms));
      rms = float_of(stretched_root);
    }
    return moment_values<vec<float, N, Backend>>{mean, rms * rms, rms};
  }

  /// The top half of a float's bits, in both halves of a word.
  LOWPREC_INLINE static constexpr uint32_t twice(uint32_t bits) { return bits | bits >> 16; }

  // Above the knee, four binades of the root are squeezed into one, and the mean is scaled with it.
  // The usual path then handles the squeezed values as it does any others.

  template <class Words>
  LOWPREC_INLINE static Words stretched(const Words& root) {
    const Words above = detail::larger(root, Words(knee)) - Words(knee);
    return root - above + (above << 2);
  }

  template <class Words>
  LOWPREC_INLINE static Words squeezed(const Words& root) {
    const Words above = detail::larger(root, Words(knee)) - Words(knee);
    return root - above + (above >> 2);
  }

  /// Between levels so far apart, an unbiased root has a reciprocal that is too large on average.
  /// This bends the way from one to the next about as a square root does, which offsets that.
  template <class Words>
  LOWPREC_INLINE static Words bent(const Words& root) {
    using namespace detail;
    const Words way = (larger(root, Words(knee)) - Words(knee)) & Words(0x3FFFFFU);
    const auto share = float_of(way << 1 | Words(one)) - 1.0F;
    return root + (word_of(fma(share, fma(share, -0.125F, 0.125F), 2.0F)) - Words(word_of(2.0F)));
  }

  template <class Words>
  LOWPREC_INLINE static auto ratio_of_binades(const Words& a, const Words& b) {
    return detail::float_of(Words(one) + (a & Words(exponent_field)) - (b & Words(exponent_field)));
  }

  /// Returns the magnitude of the mean to hold.
  template <int N, class Backend, class Mode>
  LOWPREC_INLINE static vec<float, N, Backend> bring_into_range(
      moment_values<vec<float, N, Backend>>& x, const Mode& root_mode) {
    using namespace detail;
    if constexpr (is_simd<Backend>) {
      if (is_large(x)) squeeze(x, root_mode);
      return unless_tiny(abs(x.mean));
    } else {
      // If the rule divided the mean by anything, a GPU has done the work of any_tiny() already.
      if (__builtin_expect(
              any_nan(x.mean) || any_tiny(x.mean, least_mean) || any_reaches_two(x.rms), false)) {
        squeeze(x, root_mode);
        x.mean = float_of(word_of(unless_tiny(abs(x.mean))) |
                          (word_of(x.mean) & words<N, Backend>(sign_bit<float>)));
      }
      return vec<float, N>::generate([&](int lane) { return magnitude_operand(x.mean[lane]); });
    }
  }

  template <class Floats>
  LOWPREC_INLINE static Floats unless_tiny(const Floats& magnitude) {
    return detail::zero_unless(magnitude >= detail::float_of(least_mean), magnitude);
  }

  /// The root is rounded here already, since the mean's scale depends on the binade that it gets.
  template <class Floats, class Mode>
  LOWPREC_INLINE static void squeeze(moment_values<Floats>& x, const Mode& root_mode) {
    using namespace detail;
    using words = decltype(word_of(x.rms));
    const words root = smaller(word_of(x.rms), words(word_of(largest_rms)));
    const words held = carried(squeezed(is_stochastic<Mode> ? bent(root) : root), root, root_mode) &
                       words(0xFFF00000U);
    // A difference of bits is a quotient to within an eighth, which is all that the word holds.
    const Floats mean = x.mean * float_of(words(one) - (word_of(x.rms) - root)) *
                        ratio_of_binades(held, stretched(held));
    const auto lost = isnan(x.rms) | isnan(mean);
    x.mean = select(lost, 0, mean);
    x.rms = select(lost, 0, float_of(held));
  }
};

template <class MeanMode, class RmsMode>
inline constexpr bool ignores_lane_order<mean_and_rms<MeanMode, RmsMode>> = true;

}  // namespace lowprec
