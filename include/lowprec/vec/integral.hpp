/// \file
/// Rounding each lane of a vector to a whole number.
#pragma once

#include <lowprec/format/integral.hpp>
#include <lowprec/vec/elementary.hpp>

namespace lowprec {
namespace detail {

/// It compares bits, so a processor that reads subnormals as zero still rounds them outward.
template <class Mode, class T, int N, class Backend>
LOWPREC_INLINE auto to_whole_numbers(const vec<T, N, Backend>& lanes) {
  using floats = vec<float, N, Backend>;
  constexpr float all_whole = 0x1p23F;
  const floats x = as_math_operand(lanes);
  floats magnitude = magnitude_up_to(all_whole, x);
  // With 0.5 itself, the sum would take the float below 0.5 up to 1.
  if constexpr (same<Mode, nearest_away_t>) magnitude += 0x1.fffffep-2F;
  floats whole = magnitude + all_whole - all_whole;
  if constexpr (!same<Mode, nearest_even_t>) {
    const auto nearest = word_of(whole);
    auto result = if_less(word_of(magnitude), nearest, word_of(whole - 1.0F), nearest);
    if constexpr (same<Mode, toward_negative_t> || same<Mode, toward_positive_t>) {
      const auto outward = if_less(nearest, word_of(magnitude), word_of(whole + 1.0F), nearest);
      result = if_outward<Mode>(word_of(x), outward, result);
    }
    whole = float_of(result);
  }
  return cast<whole_number_of<T>>(
      select(where_less(float_magnitudes(x), {word_of(all_whole)}), signed_like(whole, x), x));
}

}  // namespace detail

/// \name Rounding lanes to whole numbers
/// @{

/// As for scalars, lane by lane.
template <class T, int N, class Backend>
LOWPREC_INLINE auto floor(const vec<T, N, Backend>& x) {
  return detail::to_whole_numbers<toward_negative_t>(x);
}

template <class T, int N, class Backend>
LOWPREC_INLINE auto ceil(const vec<T, N, Backend>& x) {
  return detail::to_whole_numbers<toward_positive_t>(x);
}

template <class T, int N, class Backend>
LOWPREC_INLINE auto trunc(const vec<T, N, Backend>& x) {
  return detail::to_whole_numbers<toward_zero_t>(x);
}

template <class T, int N, class Backend>
LOWPREC_INLINE auto round(const vec<T, N, Backend>& x) {
  return detail::to_whole_numbers<nearest_away_t>(x);
}

template <class T, int N, class Backend>
LOWPREC_INLINE auto rint(const vec<T, N, Backend>& x) {
  return detail::to_whole_numbers<nearest_even_t>(x);
}

template <class T, int N, class Backend>
LOWPREC_INLINE auto nearbyint(const vec<T, N, Backend>& x) {
  return rint(x);
}

/// @}

}  // namespace lowprec
