/// \file
/// Arithmetic on the components of finite expansions. A word is an expansion of one term.
///
/// Pairs use the double-word algorithms of Joldes, Muller and Popescu (ACM TOMS 44(2), 2017), whose
/// names are given, so that their proven bounds apply. Longer expansions gather exact partial
/// results and distil them.
#pragma once

#include <lowprec/expansion/components.hpp>

namespace lowprec::detail {

template <class T>
LOWPREC_INLINE constexpr terms<T, 2> fast_pair(T high, T low) {
  return as_terms(unchecked_fast_two_sum(high, low));
}

template <class T, int N, int M>
LOWPREC_INLINE constexpr terms<T, N> add_terms(const terms<T, N>& x, const terms<T, M>& y) {
  if constexpr (N == 2 && M == 1) {  // DWPlusFP
    const with_error<T> sum = two_sum(x.at[0], y.at[0]);
    return fast_pair(sum.value, compute<op::add>(x.at[1], sum.error));
  } else if constexpr (N == 2) {  // AccurateDWPlusDW
    const with_error<T> high = two_sum(x.at[0], y.at[0]);
    const with_error<T> low = two_sum(x.at[1], y.at[1]);
    const terms<T, 2> most = fast_pair(high.value, compute<op::add>(high.error, low.value));
    return fast_pair(most.at[0], compute<op::add>(low.error, most.at[1]));
  } else {
    return resized<N>(exact_total(x, y));
  }
}

/// The product to `N` terms and a spare. Partial products are filed by their order of magnitude;
/// what a level cannot hold falls to the next, and only the spare one rounds.
template <class T, int N, int M>
LOWPREC_HOST_DEVICE constexpr terms<T, N + 1> long_product(const terms<T, N>& x,
                                                           const terms<T, M>& y) {
  terms<T, N + 1> levels{};
  const auto deposit = [&levels](int level, T term) {
    for (; level < N; ++level) {
      const with_error<T> sum = two_sum(levels.at[level], term);
      levels.at[level] = sum.value;
      term = sum.error;
    }
    levels.at[N] = compute<op::add>(levels.at[N], term);
  };
  for (int i = 0; i < N; ++i) {
    for (int j = 0; j < M && i + j <= N; ++j) {
      const with_error<T> product = unchecked_two_prod(x.at[i], y.at[j]);
      deposit(i + j, product.value);
      if (i + j < N) deposit(i + j + 1, product.error);
    }
  }
  return distilled(levels);
}

template <class T, int N, int M>
LOWPREC_INLINE constexpr terms<T, N> multiply_terms(const terms<T, N>& x, const terms<T, M>& y) {
  if constexpr (N == 2) {
    const with_error<T> top = unchecked_two_prod(x.at[0], y.at[0]);
    if constexpr (M == 1) {  // DWTimesFP3
      return fast_pair(top.value, compute<op::fma>(x.at[1], y.at[0], top.error));
    } else {  // DWTimesDW3
      const T least = compute<op::multiply>(x.at[1], y.at[1]);
      const T cross = compute<op::fma>(x.at[1], y.at[0], compute<op::fma>(x.at[0], y.at[1], least));
      return fast_pair(top.value, compute<op::add>(top.error, cross));
    }
  } else {
    return resized<N>(long_product(x, y));
  }
}

/// `x - y * digit`, to as many terms as `x` has.
template <class T, int N, int M>
LOWPREC_HOST_DEVICE constexpr terms<T, N> remainder_after(const terms<T, N>& x,
                                                          const terms<T, M>& y, T digit) {
  return resized<N>(exact_total(x, long_product(y, terms<T, 1>{{negated(digit)}})));
}

template <class T, int N, int M>
LOWPREC_INLINE constexpr terms<T, N> divide_terms(const terms<T, N>& x, const terms<T, M>& y) {
  const auto digit_of = [&y](T rest) { return compute<op::divide>(rest, y.at[0]); };
  if constexpr (N == 2 && M == 1) {  // DWDivFP3, with its exact remainder taken by one fma
    const T digit = digit_of(x.at[0]);
    const T rest = compute<op::fma>(negated(digit), y.at[0], x.at[0]);
    return fast_pair(digit, digit_of(compute<op::add>(rest, x.at[1])));
  } else if constexpr (N == 2) {  // DWDivDW2, over DWTimesFP1
    const T digit = digit_of(x.at[0]);
    const with_error<T> top = unchecked_two_prod(y.at[0], digit);
    const terms<T, 2> most = fast_pair(top.value, compute<op::multiply>(y.at[1], digit));
    const terms<T, 2> back = fast_pair(most.at[0], compute<op::add>(most.at[1], top.error));
    return fast_pair(digit, digit_of(compute<op::add>(compute<op::subtract>(x.at[0], back.at[0]),
                                                      compute<op::subtract>(x.at[1], back.at[1]))));
  } else {  // Long division, with a guard digit
    terms<T, N + 1> digits = only<N + 1>(digit_of(x.at[0]));
    terms<T, N> rest = x;
    for (int i = 0; i < N; ++i) {
      rest = remainder_after(rest, y, digits.at[i]);
      digits.at[i + 1] = digit_of(rest.at[0]);
    }
    return resized<N>(distilled(digits));
  }
}

/// For a positive `x`.
template <class T, int N>
LOWPREC_HOST_DEVICE terms<T, N> root_terms(const terms<T, N>& x) {
  const T first = compute<op::sqrt>(x.at[0]);
  const T twice = compute<op::add>(first, first);
  const T first_rest = compute<op::fma>(negated(first), first, x.at[0]);  // Exact.
  if constexpr (N == 2) {
    return fast_pair(first, compute<op::divide>(compute<op::add>(x.at[1], first_rest), twice));
  } else {
    // Digit by digit: adding d to a root r takes (2r + d) * d from the remainder.
    terms<T, N + 1> digits = only<N + 1>(first);
    terms<T, N + 1> slope = only<N + 1>(twice);
    terms<T, N> rest = x;
    rest.at[0] = first_rest;
    rest = distilled(rest);
    for (int i = 1; i <= N; ++i) {
      digits.at[i] = slope.at[i] = compute<op::divide>(rest.at[0], twice);
      if (i < N) rest = remainder_after(rest, slope, digits.at[i]);
      slope.at[i] = compute<op::add>(digits.at[i], digits.at[i]);
    }
    return resized<N>(distilled(digits));
  }
}

template <op Op, class T, int N, int M>
LOWPREC_INLINE constexpr terms<T, N> finite_operation(const terms<T, N>& x, const terms<T, M>& y) {
  if constexpr (Op == op::add) return add_terms(x, y);
  if constexpr (Op == op::multiply) return multiply_terms(x, y);
  if constexpr (Op == op::divide) return divide_terms(x, y);
}

template <class T, int N>
LOWPREC_INLINE constexpr terms<T, N> scaled_terms(terms<T, N> x, double factor) {
  for (T& term : x.at) term = compute<op::multiply>(term, cast<T>(factor));
  return x;
}

/// `x Op y` for any operands. The algorithms above would turn an infinity into NaN, and may
/// overflow on the way to a finite result; such a case is done again at half the size.
template <op Op, class T, int N, int M>
LOWPREC_DETAIL_OUT_OF_LINE constexpr terms<T, N> operate_carefully(terms<T, N> x, terms<T, M> y) {
  const T heads = compute<Op>(x.at[0], y.at[0]);
  const bool zero =
      Op == op::add ? is_zero(x.at[0]) && is_zero(y.at[0]) : is_zero(heads) || is_zero(y.at[0]);
  if (zero || !is_finite(x.at[0]) || !is_finite(y.at[0])) return only<N>(heads);
  terms<T, N> result = finite_operation<Op>(x, y);
  if (is_finite(result.at[0])) return result;
  result = finite_operation<Op>(scaled_terms(x, 0.5), Op == op::add ? scaled_terms(y, 0.5) : y);
  if (!is_finite(result.at[0])) return only<N>(heads);
  result = scaled_terms(result, 2);
  return is_finite(result.at[0]) ? result : only<N>(result.at[0]);
}

/// The same, on scalars or vectors. Each case that needs care leaves a pair's head zero or not
/// finite, so one test after the arithmetic finds them all.
template <op Op, class T, int N, int M>
LOWPREC_INLINE constexpr terms<T, N> operate(const terms<T, N>& x, const terms<T, M>& y) {
  // A format without NaN hides a division by zero, and a constant expression may not overflow.
  if constexpr (N == 2 && layout_of<element_of<T>>::has_nan) {
    if (!__builtin_is_constant_evaluated()) {
      const terms<T, N> result = finite_operation<Op>(x, y);
      const bool is_rare = any_extreme<true>(result.at[0]) ||
                           (Op == op::divide && any_extreme<true>(compute<Op>(x.at[0], y.at[0])));
      if (!__builtin_expect(is_rare, false)) return result;
    }
  }
  if constexpr (is_vec<T>) {
    terms<T, N> result{};
    LOWPREC_DETAIL_UNROLL
    for (int lane = 0; lane < T::size; ++lane)
      set_lane(result, lane, operate_carefully<Op>(lane_of(x, lane), lane_of(y, lane)));
    return result;
  } else {
    return operate_carefully<Op>(x, y);
  }
}

/// A comparison of the exact values: the same value can be split in more than one way.
template <op Op, class T, int N, int M>
LOWPREC_HOST_DEVICE constexpr bool compare_terms(const terms<T, N>& x, const terms<T, M>& y) {
  const with_error<T> heads = two_sum(x.at[0], negated(y.at[0]));
  if (!is_finite(heads.value)) return compare<Op>(widen(x.at[0]), widen(y.at[0]));
  terms<T, N> left = x;
  terms<T, M> right = negated(y);
  left.at[0] = heads.value;
  right.at[0] = heads.error;
  const T difference = exact_total(left, right).at[0];
  return compare<Op>(widen(is_finite(difference) ? difference : heads.value), widen(T{}));
}

}  // namespace lowprec::detail
