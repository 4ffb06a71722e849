// Scalar arithmetic, comparisons and the math functions, against MPFR and <cmath>.
#include "../support/bodies.hpp"
#include "../support/checks.hpp"
#include "../support/oracle.hpp"

using oracle::nearest;
using oracle::real;
using oracle::value_of;
using test::code_count;
using test::from_code;

namespace {

template <class T>
void check_fma(test::tally& cases, T a, T b, T c) {
  cases.same(fma(a, b, c), nearest<T>(real(value_of(a)) * value_of(b) + value_of(c)), "fma",
             a.bits(), b.bits(), c.bits());
}

template <class T>
void check_pair(test::tally& cases, T a, T b) {
  const double x = value_of(a);
  const double y = value_of(b);
  const real left = x;
  const real right = y;
  cases.same(a + b, nearest<T>(left + right), x, "+", y);
  cases.same(a - b, nearest<T>(left - right), x, "-", y);
  cases.same(a * b, nearest<T>(left * right), x, "*", y);
  cases.same(a / b, nearest<T>(left / right), x, "/", y);
  cases.expect((a == b) == (x == y) && (a != b) == (x != y) && (a < b) == (x < y) &&
                   (a <= b) == (x <= y) && (a > b) == (x > y) && (a >= b) == (x >= y),
               x, "compared with", y);
  const bool zeros = x == 0 && y == 0;
  cases.same(fmin(a, b), zeros ? -(-x - y) : std::fmin(x, y), "fmin", x, y);
  cases.same(fmax(a, b), zeros ? x + y : std::fmax(x, y), "fmax", x, y);
  if (std::isnan(y)) return;
  cases.same(copysign(a, b), nearest<T>(std::copysign(x, y)), "copysign", x, y);
  // The nearest value on that side is what a hair's breadth rounds out to.
  const double start = std::isinf(x) && x != y ? std::copysign(DBL_MAX, x) : x;
  const oracle::rounding hair(real(start) + (x < y ? 0x1p-200 : -0x1p-200),
                              oracle::specification_of<T>);
  cases.same(nextafter(a, b),
             x == y ? y : hair.result(x < y ? oracle::toward_positive : oracle::toward_negative),
             "nextafter", x, y);
}

constexpr auto add = [](auto a, auto b) -> decltype(a + b) { return a + b; };
constexpr auto less = [](auto a, auto b) -> decltype(a < b) { return a < b; };

}  // namespace

TEST_CASE_TEMPLATE("every pair of operands", T, LOWPREC_SMALL_FORMATS) {
  test::tally cases;
  for (uint32_t first = 0; first < code_count<T>; ++first) {
    for (uint32_t second = 0; second < code_count<T>; ++second) {
      const T a = from_code<T>(first);
      const T b = from_code<T>(second);
      check_pair(cases, a, b);
      const uint32_t stride = code_count<T> < 256 || test::full() ? 1 : 128;
      for (uint32_t third = test::scramble(first * 256 + second) % stride; third < code_count<T>;
           third += stride) {
        check_fma(cases, a, b, from_code<T>(third));
      }
    }
  }
}

TEST_CASE_TEMPLATE("sampled pairs of 16-bit operands", T, lp::fp16, lp::bf16) {
  test::tally cases;
  for (uint32_t index = 0; index < (test::full() ? 4000000 : 100000); ++index) {
    const T a = test::operand<T>(index, 0);
    const T b = test::operand<T>(index, 1);
    check_pair(cases, a, b);
    check_fma(cases, a, b, test::operand<T>(index, 2));
    check_fma(cases, a, b, -(a * b));
    // A product that is a tie, which the smallest addend must break.
    check_fma(cases, a, T{1.5}, from_code<T>(index % 2 == 0 ? 0x0001 : 0x8001));
  }
}

TEST_CASE_TEMPLATE("every value through each unary operation", T, LOWPREC_ARITHMETIC_FORMATS) {
  constexpr oracle::specification format = oracle::specification_of<T>;
  test::tally cases;
  for (uint32_t code = 0; code < code_count<T>; ++code) {
    const T a = from_code<T>(code);
    const double x = value_of(a);
    const bool normal = std::isfinite(x) && std::fabs(x) >= std::ldexp(1, format.normal_exponent);
    const int kind = normal || x == 0 || !std::isfinite(x) ? std::fpclassify(x) : FP_SUBNORMAL;
    cases.expect(isnan(a) == std::isnan(x) && isinf(a) == std::isinf(x) &&
                     isfinite(a) == std::isfinite(x) && isnormal(a) == normal &&
                     fpclassify(a) == kind && static_cast<bool>(a) == (x != 0) &&
                     (std::isnan(x) || signbit(a) == std::signbit(x)),
                 "classes of", x);
    cases.same(sqrt(a), nearest<T>(sqrt(real(x))), "sqrt", x);
    cases.same(-a, nearest<T>(-x), "-", x);
    cases.same(abs(a), std::fabs(x), "abs", x);
    const int binade = normal ? std::ilogb(x) : format.normal_exponent;
    cases.same(ulp(a),
               std::isfinite(x) ? std::ldexp(1, binade - format.mantissa_bits) : std::fabs(x),
               "ulp", x);
    for (const int shift : {-1000, -130, -9, -1, 3, 200})
      cases.same(ldexp(a, shift), nearest<T>(ldexp(real(x), shift)), "ldexp", x, shift);
    int exponent = 0;
    int wanted_exponent = 0;
    cases.same(frexp(a, &exponent), nearest<T>(std::frexp(x, &wanted_exponent)), "frexp", x);
    cases.expect(exponent == (std::isfinite(x) ? wanted_exponent : 0), "frexp's exponent", x);

    const auto faithful = [&](T got, long double exact, const char* name) {
      const oracle::rounding wanted(exact, format);
      cases.expect(oracle::identical(value_of(got), wanted.result(oracle::toward_negative)) ||
                       oracle::identical(value_of(got), wanted.result(oracle::toward_positive)),
                   name, x);
    };
    const long double wide = x;
    faithful(exp(a), std::exp(std::min(wide, 200.0L)), "exp");
    faithful(log(a), std::log(wide), "log");
    faithful(tanh(a), std::tanh(wide), "tanh");
    faithful(rsqrt(a), 1 / std::sqrt(wide), "rsqrt");
  }
}

TEST_CASE("mixed operands follow the extended floating-point types of C++23") {
  constexpr lp::bf16 brain{3};
  constexpr lp::fp8_e4m3 small{1.125};
  static_assert(std::is_same_v<decltype(brain * 2.0F), float> &&
                std::is_same_v<decltype(2.0 - brain), double>);
  static_assert(std::is_same_v<decltype(brain * 2.0L), long double> &&
                std::is_same_v<decltype(2 * brain), lp::bf16>);
  static_assert(std::is_same_v<decltype(small + lp::fp16{}), lp::fp16> &&
                std::is_same_v<decltype(fma(small, brain, 1)), lp::bf16>);
  static_assert(std::is_convertible_v<lp::fp8_e5m2, lp::fp16> &&
                std::is_convertible_v<lp::fp4_e2m1, lp::fp6_e2m3>);
  static_assert(std::is_convertible_v<lp::e8m0, lp::bf16> &&
                std::is_convertible_v<lp::fp6_e3m2, lp::fp8_e4m3>);
  static_assert(!std::is_convertible_v<float, lp::bf16> &&
                !std::is_convertible_v<lp::fp16, lp::bf16>);
  static_assert(!std::is_convertible_v<lp::fp8_e4m3, lp::fp8_e4m3fnuz> &&
                !std::is_convertible_v<lp::bf16, int>);
  static_assert(!std::is_convertible_v<lp::fp6_e2m3, lp::fp6_e3m2> &&
                !std::is_convertible_v<lp::fp8_e5m2, lp::fp8_e4m3>);
  static_assert(lp::bf16{256} == 257 && lp::bf16{256} != 257.0F);  // The integer is rounded first.
  static_assert(lp::bf16{1} + 257 == 256 && brain / 2 == 1.5 && fma(brain, brain, brain) == 12);
  static_assert(!std::is_invocable_v<decltype(add), lp::fp16, lp::bf16> &&
                !std::is_invocable_v<decltype(less), lp::fp16, lp::bf16>);
  static_assert(!std::is_invocable_v<decltype(add), lp::e8m0, lp::e8m0> &&
                std::is_invocable_v<decltype(less), lp::e8m0, float>);
  static_assert(fmax(-brain, 0) == 0 && fmin(small, brain) == small && lp::isfinite(brain * 2.0F));
  CHECK(fma(1.0F, brain, lp::fp16{2}) == 5.0F);
  lp::bf16 x{1};
  CHECK((x++).bits() == 0x3F80);
  CHECK(((x *= small) -= 1).bits() == 0x3FA0);
  float wide = x;
  wide += x;
  CHECK(wide == 2.5F);
  CHECK((lp::bf16{1} < 1 + 0x1p-60L));
}
