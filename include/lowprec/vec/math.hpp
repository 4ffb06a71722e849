/// \file
/// The functions of `<cmath>` that vectors have beside their arithmetic.
#pragma once

#include <lowprec/vec/compare.hpp>

namespace lowprec {

template <class T, int N, class Backend>
LOWPREC_INLINE vec<T, N, Backend> abs(const vec<T, N, Backend>& x) {
  if constexpr (detail::same<T, double>) {
    return select(signbit(x), -x, x);
  } else {
    return cast<T>(detail::float_of(detail::float_magnitudes(x)));
  }
}

template <class T, int N, class Backend>
LOWPREC_INLINE vec<T, N, Backend> copysign(const vec<T, N, Backend>& x,
                                           const vec<T, N, Backend>& sign) {
  return select(signbit(sign), -abs(x), abs(x));
}

/// The smaller of each pair of lanes, with -0 below +0. NaN only if both are.
template <class A, class B, detail::require<detail::are_vec_operands<A, B>> = 0>
LOWPREC_DETAIL_PREFERRED LOWPREC_INLINE auto fmin(const A& a, const B& b) {
  using vector = detail::vec_among<A, B>;
  const auto left = detail::comparable<vector>(a);
  return select(isnan(left) | (b < a) | ((b == a) & !signbit(left)), b, a);
}

/// The larger of each pair of lanes, with -0 below +0. NaN only if both are.
template <class A, class B, detail::require<detail::are_vec_operands<A, B>> = 0>
LOWPREC_DETAIL_PREFERRED LOWPREC_INLINE auto fmax(const A& a, const B& b) {
  using vector = detail::vec_among<A, B>;
  const auto left = detail::comparable<vector>(a);
  return select(isnan(left) | (a < b) | ((b == a) & signbit(left)), b, a);
}

}  // namespace lowprec
