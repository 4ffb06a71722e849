/// \file
/// Comparison and classification of scalars. Fast math changes none of them.
#pragma once

#include <lowprec/format/operands.hpp>
#include <lowprec/format/ptx_arithmetic.hpp>

namespace lowprec {
namespace detail {

template <op Op, class A, class B>
LOWPREC_INLINE constexpr bool compare_mixed(A a, B b) {
  using type = common_t<A, B>;
  if constexpr (can_be_outside<type, A>() || can_be_outside<type, B>()) {
    if (is_outside<type>(a) || is_outside<type>(b)) {
      return compare<Op>(cast<float>(a, to_odd_t{}), cast<float>(b, to_odd_t{}));
    }
  }
  if constexpr (ptx_compares<format_of<type>>) {
    if (!__builtin_is_constant_evaluated()) {
      return ptx_compare_codes<Op, format_of<type>>(promote<type>(a).bits(),
                                                    promote<type>(b).bits());
    }
  }
  // Rounding a long double to odd keeps its order against every narrow value.
  if constexpr (sizeof(type) > sizeof(double)) {
    return compare<Op>(widen_to_double(a), widen_to_double(b));
  } else {
    return compare<Op>(widen(promote<type>(a)), widen(promote<type>(b)));
  }
}

template <class Format>
LOWPREC_INLINE constexpr uint32_t magnitude_code(basic_float<Format> x) {
  return x.bits() & layout<Format>::magnitude_mask;
}

}  // namespace detail

/// \name Comparison
/// @{

/// As in IEEE 754: the zeros are equal, and NaN is unordered.
template <class A, class B, detail::require<detail::are_comparable<A, B>> = 0>
LOWPREC_INLINE constexpr bool operator==(A a, B b) {
  return detail::compare_mixed<detail::op::equal>(a, b);
}

template <class A, class B, detail::require<detail::are_comparable<A, B>> = 0>
LOWPREC_INLINE constexpr bool operator!=(A a, B b) {
  return !detail::compare_mixed<detail::op::equal>(a, b);
}

template <class A, class B, detail::require<detail::are_comparable<A, B>> = 0>
LOWPREC_INLINE constexpr bool operator<(A a, B b) {
  return detail::compare_mixed<detail::op::less>(a, b);
}

template <class A, class B, detail::require<detail::are_comparable<A, B>> = 0>
LOWPREC_INLINE constexpr bool operator<=(A a, B b) {
  return detail::compare_mixed<detail::op::less_equal>(a, b);
}

template <class A, class B, detail::require<detail::are_comparable<A, B>> = 0>
LOWPREC_INLINE constexpr bool operator>(A a, B b) {
  return b < a;
}

template <class A, class B, detail::require<detail::are_comparable<A, B>> = 0>
LOWPREC_INLINE constexpr bool operator>=(A a, B b) {
  return b <= a;
}

/// @}
/// \name Classification
/// @{

/// As their namesakes in `<cmath>`.
template <class Format>
LOWPREC_INLINE constexpr bool isnan(basic_float<Format> x) {
  using layout = detail::layout<Format>;
  if constexpr (layout::has_infinity) return detail::magnitude_code(x) > layout::infinity_code;
  const uint32_t code = layout::has_negative_zero ? detail::magnitude_code(x) : x.bits();
  return layout::has_nan && code == layout::nan_code;
}

template <class Format>
LOWPREC_INLINE constexpr bool isinf(basic_float<Format> x) {
  using layout = detail::layout<Format>;
  return layout::has_infinity && detail::magnitude_code(x) == layout::infinity_code;
}

template <class Format>
LOWPREC_INLINE constexpr bool isfinite(basic_float<Format> x) {
  using layout = detail::layout<Format>;
  return layout::has_infinity ? detail::magnitude_code(x) < layout::infinity_code : !isnan(x);
}

template <class Format>
LOWPREC_INLINE constexpr bool isnormal(basic_float<Format> x) {
  using layout = detail::layout<Format>;
  return isfinite(x) && (layout::is_scale || detail::magnitude_code(x) > layout::mantissa_mask);
}

template <class Format>
LOWPREC_INLINE constexpr bool signbit(basic_float<Format> x) {
  return (x.bits() & detail::layout<Format>::sign_mask) != 0;
}

// `bf16 * float` is float, so generic code needs these too.
template <class T, detail::require<detail::is_native_float<T>> = 0>
LOWPREC_INLINE constexpr bool isnan(T x) {
  return exact::isnan(x);
}

template <class T, detail::require<detail::is_native_float<T>> = 0>
LOWPREC_INLINE constexpr bool isfinite(T x) {
  return exact::isfinite(x);
}

template <class T, detail::require<detail::is_native_float<T>> = 0>
LOWPREC_INLINE constexpr bool isinf(T x) {
  return !exact::isfinite(x) && !exact::isnan(x);
}

#if LOWPREC_DETAIL_HOSTED
template <class Format>
LOWPREC_INLINE constexpr int fpclassify(basic_float<Format> x) {
  if (!isfinite(x)) return isnan(x) ? FP_NAN : FP_INFINITE;
  if (isnormal(x)) return FP_NORMAL;
  return detail::magnitude_code(x) != 0 ? FP_SUBNORMAL : FP_ZERO;
}
#endif

/// @}

}  // namespace lowprec
