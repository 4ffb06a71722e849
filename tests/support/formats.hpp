// The types and modes under test, and loops over them.
#pragma once

#include <lowprec/lowprec.hpp>

namespace lp = lowprec;

// [format]
// A format of your own: 3 exponent bits, 4 mantissa bits, with infinity and NaNs.
struct e3m4_format : lowprec::format<3, 4> {};
using fp8_e3m4 = lowprec::basic_float<e3m4_format>;
// [format]

namespace test {

template <class T>
inline constexpr uint32_t code_count =
    2U << (T::format_type::exponent_bits + T::format_type::mantissa_bits);
template <>
inline constexpr uint32_t code_count<lp::e8m0> = 256;

template <class T>
LOWPREC_INLINE constexpr T from_code(uint32_t code) {
  return T::from_bits(static_cast<typename T::bits_type>(code));
}

template <class To, class From>
LOWPREC_INLINE To bits_as(const From& from) {
  return __builtin_bit_cast(To, from);
}

LOWPREC_INLINE float float_with_bits(uint32_t bits) { return bits_as<float>(bits); }

// Calls visit(mode, number) for the six modes that need no noise, numbered as the oracle's.
template <class Visit>
LOWPREC_INLINE void for_each_fixed_mode(Visit&& visit) {
  visit(lp::nearest_even_t{}, 0);
  visit(lp::nearest_away_t{}, 1);
  visit(lp::toward_zero_t{}, 2);
  visit(lp::toward_positive_t{}, 3);
  visit(lp::toward_negative_t{}, 4);
  visit(lp::to_odd_t{}, 5);
}

// Well-mixed bits from an index, without the library's generator.
LOWPREC_INLINE uint32_t scramble(uint32_t x) {
  x = (x ^ x >> 16) * 0x7FEB352DU + 0x9E3779B9U;
  x = (x ^ x >> 15) * 0x846CA68BU;
  return x ^ x >> 16;
}

// Floats where rounding to T is delicate: a value or a tie of T, or a float next to one, in turn
// with arbitrary bits and the special values.
template <class T>
LOWPREC_INLINE float delicate_float(uint32_t index) {
  const uint32_t random = scramble(index);
  if (index % 4 == 0) return float_with_bits(random);
  if (index % 64 == 1)
    return float_with_bits((random & 0x80000001U) | (index % 3 == 0 ? 0 : 0x7F800000U));
  const T code = from_code<T>(random);
  const uint32_t value = isnan(code) ? 0x7FC00000 : bits_as<uint32_t>(lp::cast<float>(code));
  const uint32_t half = (1U << 22) >> T::format_type::mantissa_bits << (index % 16 < 4 ? 1 : 0);
  return float_with_bits(value + (random >> 31) * half + (random >> 20) % 3 - 1);
}

}  // namespace test

#define LOWPREC_SMALL_FORMATS                                                                 \
  lp::fp8_e4m3, lp::fp8_e5m2, lp::fp8_e4m3fnuz, lp::fp8_e5m2fnuz, lp::fp6_e2m3, lp::fp6_e3m2, \
      lp::fp4_e2m1, fp8_e3m4
#define LOWPREC_ARITHMETIC_FORMATS lp::fp16, lp::bf16, LOWPREC_SMALL_FORMATS
