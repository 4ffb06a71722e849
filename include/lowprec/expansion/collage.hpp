/// \file
/// Grow and Mul of the Collage paper (Yu et al., arXiv:2405.03637), operation for operation, on
/// pairs of scalars or of vectors. They depart from it only to keep an infinity from becoming NaN.
#pragma once

#include <lowprec/expansion/expansion.hpp>

namespace lowprec {
namespace detail {

/// `x` if `test` is finite, else `otherwise`.
template <class T>
LOWPREC_INLINE T if_finite(const T& test, const T& x, const T& otherwise) {
  if constexpr (is_vec<T>) {
    return select(isfinite(test), x, otherwise);
  } else {
    return is_finite(test) ? x : otherwise;
  }
}

/// Fast2Sum of a leading result and its correction.
template <class T>
LOWPREC_INLINE expansion<T> corrected(const T& leading, const T& correction) {
  const with_error<T> usual = unchecked_fast_two_sum(leading, correction);
  if (!__builtin_expect(any_extreme<false>(usual.value), false))
    return expansion<T>::from_components(usual.value, usual.error);
  const with_error<T> sum = unchecked_fast_two_sum(leading, if_finite(leading, correction, T{}));
  return expansion<T>::from_components(sum.value, if_finite(sum.value, sum.error, T{}));
}

}  // namespace detail

/// The paper's Grow: `x + a`. It is accurate only while `|x[0]| >= |a|`, which a weight near zero
/// breaks; `+` has no such condition.
template <class T>
LOWPREC_INLINE expansion<T> grow(const expansion<T>& x, const T& a) {
  using namespace detail;
  const with_error<T> sum = unchecked_fast_two_sum(x[0], a);
  return corrected(sum.value, compute<op::add>(x[1], sum.error));
}

/// The paper's Mul: `a * b`, leaving out the product of the tails.
template <class T>
LOWPREC_INLINE expansion<T> mul(const expansion<T>& a, const expansion<T>& b) {
  using namespace detail;
  const with_error<T> top = unchecked_two_prod(a[0], b[0]);
  const T cross =
      compute<op::add>(compute<op::multiply>(a[0], b[1]), compute<op::multiply>(a[1], b[0]));
  return corrected(top.value, compute<op::add>(top.error, cross));
}

}  // namespace lowprec
