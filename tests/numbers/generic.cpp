// lowprec's types in code that was written for any number: integers, the standard's names, lookup.
#include <lowprec/launch/pass.hpp>

#include "../support/checks.hpp"

using oracle::value_of;

namespace user {

template <class T>
int larger(const T& /*a*/, const T& /*b*/) {
  return 1;
}

template <class T>
int word_of(const T& /*x*/) {
  return 2;
}

template <class T>
int make_list(const T& /*x*/) {
  return 3;
}

TEST_CASE("a user's generic function is not hidden by one of lowprec's own") {
  const lp::vec<uint32_t, 2> words{1U, 2U};
  const lp::vec<float, 2> floats{1.0F, 2.0F};
  CHECK(larger(words, words) == 1);
  CHECK(word_of(floats) == 2);
  CHECK(make_list(lp::reading(floats.data())) == 3);
}

}  // namespace user

TEST_CASE("an integer outside a format's range is not rounded to it") {
  static_assert(lp::fp8_e4m3{1} < 1000 && lp::fp4_e2m1{6} != 100 && lp::fp4_e2m1{6} != 7);
  static_assert(lp::fp16{65504} < 65505U && -100000LL < lp::fp16{-65504} && lp::e8m0{1} > -1);
  static_assert(lp::fp16{50000} / 100000 == 0.5 && lp::e8m0::from_bits(0) > 0);
  CHECK(std::numeric_limits<lp::fp16>::infinity() > UINT64_MAX);
  CHECK(fma(lp::fp16{0.5}, 100000, -lp::fp16{49152}) == 848);
  CHECK((fmin(lp::fp8_e4m3{1}, 1000) == 1 && isnan(fmax(lp::fp8_e4m3{1}, 1000))));
  lp::fp16 total{60000};
  total -= 70000;
  CHECK(total == -10000);

  const lp::vec<lp::fp8_e4m3, 2> lanes{lp::fp8_e4m3{1}, lp::fp8_e4m3{448}};
  CHECK(((lanes < 1000)[0] && !(lanes == 449)[1] && (lanes / 1024)[1] == 0.4375));
  CHECK((fmin(1000, lanes)[1] == 448 && isnan(fmax(1000, lanes)[0])));
  const lp::expansion<lp::fp16> pair{50001};
  CHECK((pair < 100000 && 100002 / pair == 2 && static_cast<double>(pair - 100000) == -49999));
}

TEST_CASE_TEMPLATE("with such an integer, every value gives a result that is rounded once", T,
                   lp::fp16, lp::fp8_e4m3, lp::fp8_e5m2) {
  test::tally cases;
  for (uint32_t code = 0; code < test::code_count<T>; ++code) {
    const T x = test::from_code<T>(code);
    const double wide = value_of(x);
    for (const int n : {65505, -70001, 1 << 24}) {
      cases.same(x + n, oracle::quick_nearest<T>(wide + n), code, n);
      cases.same(n * x, oracle::quick_nearest<T>(n * wide), code, n);
      const double divisor = oracle::quick_nearest<T>(n * 0x1p-17) * 0x1p17;
      cases.same(x / n, oracle::quick_nearest<T>(wide / divisor), code, n);
      cases.expect((x < n) == (wide < n) && (n <= x) == (n <= wide) && x != n, code, n);
    }
  }
}

TEST_CASE_TEMPLATE("generic code rounds to whole numbers", T, LOWPREC_ARITHMETIC_FORMATS,
                   lp::e8m0) {
  using std::ceil, std::fabs, std::floor, std::nearbyint, std::rint, std::round, std::trunc;
  static_assert(std::is_same_v<decltype(floor(lp::bf16{})), lp::bf16>);
  test::tally cases;
  const auto check = [&](auto got, double wanted) {
    const bool signed_zeros = oracle::specification_of<T>.kind != oracle::one_zero;
    cases.same(got, wanted == 0 && !signed_zeros ? 0 : wanted);
  };
  for (uint32_t code = 0; code < test::code_count<T>; ++code) {
    const T x = test::from_code<T>(code);
    check(floor(x), floor(value_of(x)));
    check(ceil(x), ceil(value_of(x)));
    check(trunc(x), trunc(value_of(x)));
    check(round(x), round(value_of(x)));
    check(rint(x), rint(value_of(x)));
    check(nearbyint(x), nearbyint(value_of(x)));
    check(fabs(x), fabs(value_of(x)));
  }
}

TEST_CASE("vectors and expansions have limits") {
  using lanes = std::numeric_limits<lp::vec<lp::fp16, 2>>;
  CHECK((lanes::max()[1] == 65504 && lanes::lowest()[0] == -65504 && isinf(lanes::infinity()[1])));
  CHECK(std::numeric_limits<lp::vec<float, 4>>::epsilon()[3] == FLT_EPSILON);
  using pairs = std::numeric_limits<lp::expansion<lp::fp16>>;
  CHECK((pairs::digits == 22 && pairs::is_signed && isnan(pairs::quiet_NaN())));
  CHECK(static_cast<double>(pairs::max()) == 65504 + 16 - 0x1p-7);
  CHECK(renormalize(pairs::lowest()) == -pairs::max());
  CHECK((static_cast<double>(pairs::epsilon()) == 0x1p-21 && pairs::min()[0] == 0x1p-14));
}
