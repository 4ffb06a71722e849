/// \file
/// Operations on `float` and `double` that no compiler flag can fuse, reorder or flush.
#pragma once

#include <lowprec/exact/vector_steps.hpp>

namespace lowprec {
namespace detail {

template <class T>
inline constexpr auto sign_bit = unsigned_for<bit_count<T>>{1} << (bit_count<T> - 1);

template <class T>
inline constexpr auto infinity_bits =
    static_cast<unsigned_for<bit_count<T>>>(same<T, float> ? 0x7F800000 : 0x7FF0000000000000);

template <class T>
LOWPREC_INLINE constexpr auto magnitude_of(T x) {
  return word_of(x) & ~sign_bit<T>;
}

/// The bits of the larger magnitude, or those of a positive NaN if either is NaN.
LOWPREC_INLINE uint32_t larger_magnitude(float a, float b) {
#if LOWPREC_DETAIL_GPU >= 800
  float result;
  asm("{ .reg .f32 a, b; abs.f32 a, %1; abs.f32 b, %2; max.NaN.f32 %0, a, b; }"
      : "=f"(result)
      : "f"(a), "f"(b));
  return word_of(result);
#else
  return larger(magnitude_of(a), magnitude_of(b));
#endif
}

/// A rounded operation. Formats and vectors overload this, so generic code serves all three.
template <op Op, class T, class... Rest, require<is_native_float<T>> = 0>
LOWPREC_INLINE constexpr T compute(T a, Rest... rest) {
  if constexpr (sizeof...(Rest) == 1) {
    if (__builtin_is_constant_evaluated()) {
      const T b{rest...};
      if constexpr (Op == op::add) return a + b;
      if constexpr (Op == op::subtract) return a - b;
      if constexpr (Op == op::multiply) return a * b;
      if constexpr (Op == op::divide) return a / b;
    }
  }
  return instruction<Op, T>(a, rest...);
}

/// A comparison, on the bits because fast math assumes that NaN does not occur.
template <op Op, class T>
LOWPREC_INLINE constexpr bool compare(T a, T b) {
#if LOWPREC_DETAIL_GPU
  if constexpr (same<T, float>) {
    if (!__builtin_is_constant_evaluated()) return ptx_compare<Op>(a, b);
  }
#endif
  if (larger(magnitude_of(a), magnitude_of(b)) > infinity_bits<T>) return Op == op::unordered;
  auto left = static_cast<int64_t>(magnitude_of(a));
  auto right = static_cast<int64_t>(magnitude_of(b));
  if (word_of(a) >= sign_bit<T>) left = -left;
  if (word_of(b) >= sign_bit<T>) right = -right;
  if constexpr (Op == op::less) return left < right;
  if constexpr (Op == op::less_equal) return left <= right;
  return Op == op::equal && left == right;
}

/// Exact even in a program linked with -ffast-math, whose processor reads subnormals as zero.
LOWPREC_INLINE constexpr double to_double(float x) {
#if LOWPREC_DETAIL_GPU
  if (!__builtin_is_constant_evaluated()) return ptx_to_double(x);
#endif
  const uint64_t sign = uint64_t{word_of(x) & sign_bit<float>} << 32;
  const uint64_t magnitude = magnitude_of(x);
  if (magnitude >= infinity_bits<float>) {
    return float_of(sign | infinity_bits<double> | magnitude << 29);
  }
  if (magnitude >= 0x00800000) return float_of(sign | ((magnitude << 29) + (uint64_t{896} << 52)));
  const auto steps = static_cast<double>(static_cast<int32_t>(magnitude));
  return float_of(sign | word_of(steps * power_of_two(-149)));
}

}  // namespace detail

/// IEEE 754 operations on `float` and `double` whose bits are the same under every compiler flag
/// and on every processor. Work out a rule's scalars with these.
namespace exact {

template <class T>
LOWPREC_INLINE constexpr T add(T a, T b) {
  return detail::compute<detail::op::add>(a, b);
}

template <class T>
LOWPREC_INLINE constexpr T subtract(T a, T b) {
  return detail::compute<detail::op::subtract>(a, b);
}

template <class T>
LOWPREC_INLINE constexpr T multiply(T a, T b) {
  return detail::compute<detail::op::multiply>(a, b);
}

template <class T>
LOWPREC_INLINE constexpr T divide(T a, T b) {
  return detail::compute<detail::op::divide>(a, b);
}

template <class T>
LOWPREC_INLINE T sqrt(T a) {
  return detail::compute<detail::op::sqrt>(a);
}

/// Rounded once.
template <class T>
LOWPREC_INLINE T fma(T a, T b, T c) {
  return detail::compute<detail::op::fma>(a, b, c);
}

/// `base` to the power `count`, by squaring: `pow` differs from one math library to the next.
template <class T>
LOWPREC_INLINE constexpr T power(T base, uint64_t count) {
  T result = 1;
  for (; count != 0; count /= 2) {
    if (count % 2 != 0) result = multiply(result, base);
    base = multiply(base, base);
  }
  return result;
}

/// False if either is NaN, as less_equal() is.
template <class T>
LOWPREC_INLINE constexpr bool less(T a, T b) {
  return detail::compare<detail::op::less>(a, b);
}

template <class T>
LOWPREC_INLINE constexpr bool less_equal(T a, T b) {
  return detail::compare<detail::op::less_equal>(a, b);
}

template <class T>
LOWPREC_INLINE constexpr bool isfinite(T x) {
  return detail::magnitude_of(x) < detail::infinity_bits<T>;
}

template <class T>
LOWPREC_INLINE constexpr bool isnan(T x) {
  return detail::magnitude_of(x) > detail::infinity_bits<T>;
}

}  // namespace exact
}  // namespace lowprec
