/// \file
/// The functions of `<cmath>` that round a scalar to a whole number.
#pragma once

#include <lowprec/format/math.hpp>

namespace lowprec {
namespace detail {

/// `T`, or `float` if a whole number next to one of its values may not be one: 0 for `e8m0`, and 8
/// for `fp6_e2m3`.
template <class T>
using whole_number_of =
    stdx::conditional_t<is_scale<T> || (layout_of<T>::top_exponent < layout_of<T>::mantissa_bits) ||
                            (layout_of<T>::bottom_exponent > 0),
                        float, T>;

template <class Mode, class Format>
LOWPREC_INLINE constexpr auto to_whole_number(basic_float<Format> x) {
  using result = whole_number_of<basic_float<Format>>;
  constexpr uint32_t all_whole = word_of(0x1p23F);
  const float wide = cast<float>(x);
  if (magnitude_of(wide) >= all_whole) return cast<result>(x);
  const auto whole = static_cast<float>(cast<int32_t>(wide, Mode{}));
  return cast<result>(float_of(word_of(whole) | (word_of(wide) & sign_bit<float>)));
}

}  // namespace detail

/// \name Rounding to a whole number
/// @{

/// As their namesakes in `<cmath>`, with `rint` and `nearbyint` always to nearest even. The result
/// has the argument's type if that holds every possible one, and is `float` otherwise.
template <class Format>
LOWPREC_INLINE constexpr auto floor(basic_float<Format> x) {
  return detail::to_whole_number<toward_negative_t>(x);
}

template <class Format>
LOWPREC_INLINE constexpr auto ceil(basic_float<Format> x) {
  return detail::to_whole_number<toward_positive_t>(x);
}

template <class Format>
LOWPREC_INLINE constexpr auto trunc(basic_float<Format> x) {
  return detail::to_whole_number<toward_zero_t>(x);
}

template <class Format>
LOWPREC_INLINE constexpr auto round(basic_float<Format> x) {
  return detail::to_whole_number<nearest_away_t>(x);
}

template <class Format>
LOWPREC_INLINE constexpr auto rint(basic_float<Format> x) {
  return detail::to_whole_number<nearest_even_t>(x);
}

template <class Format>
LOWPREC_INLINE constexpr auto nearbyint(basic_float<Format> x) {
  return rint(x);
}

/// @}

}  // namespace lowprec
