// Scalar casts against MPFR.
#include <climits>

#include "../support/checks.hpp"
#include "../support/oracle.hpp"

using oracle::real;
using oracle::value_of;
using test::code_count;
using test::from_code;

namespace {

template <class To, class From>
void check_cast(test::tally& cases, From x, long double exact) {
  const oracle::rounding wanted(exact, oracle::specification_of<To>);
  const auto in_mode = [&](auto mode, int number, uint32_t r = 0) {
    cases.same(lp::cast<To>(x, mode), wanted.result(number, false, r), exact, "mode", number, r);
    cases.same(lp::cast<To>(x, mode, lp::saturate), wanted.result(number, true, r), exact,
               "saturating", number);
  };
  test::for_each_fixed_mode(in_mode);
  if constexpr (sizeof(To) <= 2 || std::is_same_v<From, double>) {
    for (const uint32_t r : {wanted.threshold(), wanted.threshold() - 1}) {
      in_mode(lp::stochastic{r}, oracle::stochastic, r);
      in_mode(lp::random_bits<uint32_t, 16>{r >> 16}, oracle::stochastic,
              (r & 0xFFFF0000U) | 0x8000U);
      in_mode(lp::random_bits<uint32_t, 4>{r >> 28}, oracle::stochastic,
              (r & 0xF0000000U) | 0x08000000U);
    }
  }
}

template <class To, class From>
void check_around(test::tally& cases, From x) {
  for (const From near : {std::nextafter(x, From{0}), x, std::nextafter(x, From{INFINITY})}) {
    check_cast<To>(cases, near, near);
    check_cast<To>(cases, -near, -near);
  }
}

template <class From, class... To>
void check_every_code_into(test::tally& cases) {
  for (uint32_t code = 0; code < code_count<From>; ++code) {
    const From x = from_code<From>(code);
    const real exact = value_of(x);
    // Through float, whose every mode is checked above.
    (cases.same(lp::cast<To>(x), oracle::nearest<To>(exact), code), ...);
    (test::for_each_fixed_mode([&](auto mode, int /*number*/) {
       cases.same(lp::cast<To>(x, mode, lp::saturate),
                  value_of(lp::cast<To>(static_cast<float>(value_of(x)), mode, lp::saturate)),
                  code);
     }),
     ...);
  }
}

}  // namespace

TEST_CASE_TEMPLATE("every value, every tie and their neighbours round in every mode", T,
                   LOWPREC_ARITHMETIC_FORMATS, lp::e8m0) {
  constexpr oracle::specification format = oracle::specification_of<T>;
  test::tally cases;
  double value = 0;
  for (uint32_t code = 0; value <= format.largest; ++code) {
    value = oracle::ordinary_value(format, code);
    const double tie = (value + oracle::ordinary_value(format, code + 1)) / 2;
    check_around<T>(cases, static_cast<float>(tie));
    if (sizeof(T) == 2 && code % 16 != 0 && code % 16 != 15 && !test::full()) continue;
    check_around<T>(cases, static_cast<float>(value));
    check_around<T>(cases, value);
    check_around<T>(cases, tie);
    check_around<T>(cases, static_cast<long double>(tie));
  }
}

TEST_CASE_TEMPLATE("any float, double or integer rounds once", T, LOWPREC_ARITHMETIC_FORMATS,
                   lp::e8m0, float) {
  test::tally cases;
  for (const float x : {0.0F, FLT_TRUE_MIN, FLT_MIN, FLT_MAX, INFINITY, NAN})
    check_around<T>(cases, x);
  for (const double x : {0.0, DBL_MIN, 0x1p-150, 0x1.FFFFFFp127, DBL_MAX, HUGE_VAL})
    check_around<T>(cases, x);
  for (const long double x : {LDBL_MIN, LDBL_MAX}) check_around<T>(cases, x);
  for (const int64_t x : {INT64_MIN, INT64_MAX}) check_cast<T>(cases, x, x);
  check_cast<T>(cases, true, 1);
  std::mt19937_64 random(1);
  for (int at = 0; at < 2000; ++at) {
    const float any = test::float_with_bits(static_cast<uint32_t>(random()));
    const double wide =
        std::ldexp(static_cast<double>(random() >> 11), static_cast<int>(random() % 320) - 220);
    // A few leading bits and one far below them: what rounding twice gets wrong.
    const uint64_t sparse = (random() >> 52 << 52 >> random() % 64) + random() % 3 - 1;
    check_cast<T>(cases, any, any);
    check_cast<T>(cases, wide, wide);
    check_cast<T>(cases, sparse, sparse);
    check_cast<T>(cases, static_cast<int64_t>(sparse), static_cast<int64_t>(sparse));
    check_cast<T>(cases, static_cast<int32_t>(sparse), static_cast<int32_t>(sparse));
    check_cast<T>(cases, static_cast<int16_t>(sparse), static_cast<int16_t>(sparse));
  }
}

TEST_CASE_TEMPLATE("every code widens exactly, and rounds to every other format", T,
                   LOWPREC_ARITHMETIC_FORMATS, lp::e8m0) {
  test::tally cases;
  check_every_code_into<T, float, double, LOWPREC_ARITHMETIC_FORMATS, lp::e8m0>(cases);
}

TEST_CASE_TEMPLATE("casts to integers round in every mode, and saturate", Integer, int8_t, uint8_t,
                   int32_t, uint32_t, int64_t, uint64_t) {
  test::tally cases;
  const auto check = [&](auto x) {
    const double value = value_of(x);
    const bool ordinary = std::isfinite(value) && std::fabs(value) < 0x1p52;
    const oracle::position place(ordinary ? std::fabs(value) : 0, 0);
    const auto in_mode = [&](auto mode, int number) {
      const long double whole =
          ordinary ? std::copysign(place.rounded(number, value < 0, 0xC0000000), value) : value;
      const long double wanted =
          std::isnan(value) ? 0
                            : std::clamp<long double>(whole, std::numeric_limits<Integer>::min(),
                                                      std::numeric_limits<Integer>::max());
      cases.expect(lp::cast<Integer>(x, mode) == wanted, value, number);
      if (number == oracle::toward_zero && sizeof x == 2)
        cases.expect(static_cast<Integer>(lp::bf16{x}) == wanted, value);
    };
    test::for_each_fixed_mode(in_mode);
    in_mode(lp::stochastic{0xC0000000}, oracle::stochastic);
  };
  for (uint32_t code = 0; code < 65536; ++code) check(from_code<lp::bf16>(code));
  for (const double x : {0.5 + 0x1p-53, 2.5, 0x1p52 - 0.5, 0x1p63, -0x1p63, 0x1p64, DBL_TRUE_MIN})
    check(x);
}

TEST_CASE("faults that other libraries have had") {
  static_assert(lp::fp16{1 + 0x1p-11 + 0x1p-30}.bits() == 0x3C01);
  static_assert(lp::bf16{(1 << 25) + (1 << 17) + 1}.bits() == 0x4C01);
  static_assert(lp::fp8_e4m3{432 - 0x1p-30}.bits() == 0x7D);
  static_assert(isnan(lp::fp16{lp::fp8_e4m3::from_bits(0x7F)}));
  static_assert(lp::fp8_e4m3{464.0F}.bits() == 0x7E && isnan(lp::fp8_e4m3{0x1.D00002p8F}));
  static_assert(lp::cast<lp::fp8_e4m3>(0x1.D00002p8F, lp::nearest_even, lp::saturate).bits() ==
                0x7E);
  static_assert(lp::fp8_e5m2{61439}.bits() == 0x7B && isinf(lp::fp8_e5m2{61440}));
  static_assert(lp::bf16{static_cast<float>(lp::bf16::from_bits(1))}.bits() == 1);
  static_assert(lp::fp4_e2m1{0.25} == 0.0 && lp::fp4_e2m1{0.75} == 1.0 &&
                lp::fp4_e2m1{1.25} == 1.0);
  static_assert(lp::fp4_e2m1{2.5} == 2.0 && lp::fp4_e2m1{5} == 4.0);
  static_assert(lp::e8m0::from_bits(0) == 0x1p-127 && isnan(lp::e8m0::from_bits(0xFF)));
  static_assert(lp::cast<lp::bf16>(1 + 0x1p-9, lp::stochastic{0xC0000000}).bits() == 0x3F81);
  for (const uint32_t nan : {0x7F800001U, 0x7FFFFFFFU, 0xFFFFFFFFU})
    CHECK(isnan(lp::bf16{test::float_with_bits(nan)}));
  CHECK(isinf(lp::cast<lp::bf16>(INFINITY, lp::stochastic{0xFFFFFFFF})));
}
