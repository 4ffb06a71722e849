/// \file
/// A running sum that keeps the errors of its additions.
#pragma once

#include <lowprec/expansion/collage.hpp>

namespace lowprec {

/// As accurate as summing with twice the digits of `T` and rounding at the end (Sum2 of Ogita, Rump
/// and Oishi). `T` is an arithmetic format, `float`, `double` or a `vec` of those.
template <class T>
struct compensated_sum {
  T sum{};
  T error{};  ///< The sum of what the additions to `sum` lost.

  LOWPREC_INLINE void add(const T& x) {
    const with_error<T> step = two_sum(sum, x);
    sum = step.value;
    error = detail::compute<detail::op::add>(error, step.error);
  }

  /// Adds `a * b`, with the error of the product.
  LOWPREC_INLINE void add_product(const T& a, const T& b) {
    const with_error<T> product = detail::unchecked_two_prod(a, b);
    add(product.value);
    error = detail::compute<detail::op::add>(error, product.error);
  }

  /// Infinity stays infinity.
  [[nodiscard]] LOWPREC_INLINE T value() const {
    return detail::if_finite(sum, detail::compute<detail::op::add>(sum, error), sum);
  }

  /// Joins two sums. It is commutative, so it suits warp_reduce() and block_reduce().
  LOWPREC_INLINE friend compensated_sum operator+(const compensated_sum& a,
                                                  const compensated_sum& b) {
    compensated_sum joined{a.sum, detail::compute<detail::op::add>(a.error, b.error)};
    joined.add(b.sum);
    return joined;
  }
};

}  // namespace lowprec
