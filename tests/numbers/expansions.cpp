// Expansions against MPFR. Each case prints its worst errors, in units of u^N, for the manual.
#include <cstdio>
#include <map>

#include "../support/checks.hpp"
#include "../support/oracle.hpp"

using oracle::real;
using oracle::value_of;

namespace {

template <class T, int N>
real exact_value(const lp::expansion<T, N>& x) {
  real total;
  for (int at = 0; at < N; ++at) total = total + value_of(x[at]);
  return total;
}

template <class T, int N>
bool is_normalized(const lp::expansion<T, N>& x) {
  for (int at = 1; at < N; ++at) {
    if (oracle::nearest<T>(real(value_of(x[at - 1])) + value_of(x[at])) != value_of(x[at - 1]))
      return false;
  }
  return true;
}

template <class T, int N>
class trial {
 public:
  using number = lp::expansion<T, N>;
  static constexpr oracle::specification format = oracle::specification_of<T>;
  static constexpr int digits = format.mantissa_bits + 1;

  // Components that often lie at the edges: ties, gaps, and mantissas next to a power of two.
  number make(int exponent) {
    real rest;
    for (int at = 0; at < N; ++at) {
      const double edge = std::ldexp(static_cast<double>(random_() % 4), 1 - digits);
      const double any = 1 + std::ldexp(static_cast<double>(random_() >> 12), -52);
      const double mantissa = random_() % 3 != 0 ? any : (random_() % 2 == 0 ? 1 + edge : 2 - edge);
      rest = rest + ldexp(real(random_() % 2 == 0 ? mantissa : -mantissa), exponent);
      exponent -= digits + 1 + (random_() % 4 == 0 ? static_cast<int>(random_() % 4) : 0);
    }
    return from_real(rest);
  }

  static number from_real(real rest) {
    T parts[4] = {};
    for (int at = 0; at < N; ++at) {
      parts[at] = lp::cast<T>(oracle::nearest<T>(rest));
      rest = rest - value_of(parts[at]);
    }
    if constexpr (N == 2) return renormalize(number::from_components(parts[0], parts[1]));
    if constexpr (N == 3) return renormalize(number::from_components(parts[0], parts[1], parts[2]));
    if constexpr (N == 4)
      return renormalize(number::from_components(parts[0], parts[1], parts[2], parts[3]));
  }

  // |error| <= bound * u^N * |exact| + 2N * the smallest subnormal * `amplification`.
  void check(const char* name, const number& got, const real& exact, double bound,
             double amplification = 1) {
    if (!(abs(exact) < format.largest / 2)) return;
    const double error = abs(exact_value(got) - exact).to_double();
    const double unit = std::ldexp(abs(exact).to_double(), -digits * N);
    const double underflow = std::ldexp(2 * N * std::max(amplification, 1.0),
                                        format.normal_exponent - format.mantissa_bits);
    cases_.expect(error <= bound * unit + underflow && is_normalized(got), name, exact.to_double(),
                  error / unit);
    if (error > underflow) worst_[name] = std::max(worst_[name], (error - underflow) / unit);
  }

  void run(const number& a, const number& b) {
    const double u = std::ldexp(1, -digits);
    const real x = exact_value(a);
    const real y = exact_value(b);
    const T word = b[0];
    const real w = value_of(word);
    if (!std::isfinite((x + y).to_double())) return;
    check("+ word", a + word, x + w, 2);
    check("+ word", word - a, w - x, 2);
    check("+", a + b, x + y, N == 2 ? 3 / (1 - 4 * u) : 2);
    check("+", a - b, x - y, N == 2 ? 3 / (1 - 4 * u) : 2);
    check("* word", word * a, x * w, 2);
    check("*", a * b, x * y, N == 2 ? 4 : 2);
    const double reciprocal = 1 / std::fabs(value_of(word));
    check("/ word", a / word, x / w, N == 2 ? 3 : 4, reciprocal);
    check("/", a / b, x / y, N == 2 ? 15 + 56 * u : 4, reciprocal);
    check("sqrt", sqrt(abs(a)), sqrt(abs(x)), N == 2 ? 3.125 : 4,
          1 / std::sqrt(abs(x).to_double()));
    cases_.expect((a < b) == (x < y) && (a == b) == (x == y) && (a >= word) == !(x < w),
                  "comparison", x.to_double(), y.to_double());
    cases_.expect(static_cast<double>(a) == x.to_double() &&
                      static_cast<float>(a) == oracle::nearest<float>(x),
                  "conversion", x.to_double());
  }

  void run_all(const char* type) {
    const int top = std::min(std::ilogb(format.largest), 120);
    const int bottom = std::max(format.normal_exponent - format.mantissa_bits, -140);
    const auto between = [&](int low, int high) {
      return low + static_cast<int>(random_() % (high - low + 1));
    };
    for (int at = 0; at < (test::full() ? 200000 : 2500); ++at) {
      // Most where the tails have room; some anywhere, the underflow range included.
      const int exponent = at % 4 == 0 ? between(bottom, top - 1) : between(top / 2 - 2, top - 2);
      const number a = make(exponent);
      run(a, make(at % 2 == 0
                      ? between(-2, 2)
                      : std::clamp(exponent + between(-digits * N, digits * N), bottom, top - 1)));
      run(a, from_real(exact_value(make(exponent - between(0, digits * N))) -
                       exact_value(a)));  // Cancellation.
    }
    std::printf("worst error of %s x%d:", type, N);
    for (const auto& [name, error] : worst_) std::printf("  %s %.2f", name.c_str(), error);
    std::printf("\n");
  }

 private:
  std::mt19937_64 random_{N};
  test::tally cases_;
  std::map<std::string, double> worst_;
};

template <class T>
void run_every_length(const char* type) {
  trial<T, 2>().run_all(type);
  trial<T, 3>().run_all(type);
  trial<T, 4>().run_all(type);
}

}  // namespace

TEST_CASE("expansion arithmetic keeps its documented bounds") {
  run_every_length<lp::bf16>("bf16");
  run_every_length<lp::fp16>("fp16");
  run_every_length<float>("float");
  run_every_length<lp::fp8_e5m2>("e5m2");
  trial<lp::fp8_e4m3, 2>().run_all("e4m3");
  trial<double, 2>().run_all("double");
}

TEST_CASE_TEMPLATE("infinity stays infinity", E, lp::expansion<lp::bf16>,
                   lp::expansion<lp::fp16, 3>, lp::expansion<float>) {
  using T = typename E::value_type;
  const double top = oracle::specification_of<T>.largest;
  const E largest{top * (1 + std::ldexp(1, -3 - oracle::specification_of<T>.mantissa_bits))};
  const E infinity{INFINITY};
  const auto is = [](const E& x, double head) {
    return oracle::identical(value_of(x[0]), head) && value_of(x[1]) == 0;
  };
  CHECK(is(largest + largest, INFINITY));
  CHECK(is(-largest * largest, -INFINITY));
  CHECK(is(infinity + 1, INFINITY));
  CHECK(is(infinity / largest, INFINITY));
  CHECK(is(sqrt(infinity), INFINITY));
  CHECK(is(E{-1} / infinity, -0.0));
  CHECK(is(E{1} / E{0}, INFINITY));
  CHECK(is(infinity - infinity, NAN));
  CHECK(is(sqrt(E{-1}), NAN));
  CHECK(is(largest - largest, 0));
  CHECK(static_cast<double>(largest / E{3}) == doctest::Approx(top / 3).epsilon(0.01));
  CHECK((infinity > largest && -largest < largest && infinity == infinity && !(E{NAN} == E{NAN})));
}

TEST_CASE("conversions, renormalisation and the paper's operations") {
  using pair = lp::expansion<lp::bf16>;
  constexpr pair third{1.0 / 3};
  static_assert(third[0].bits() == 0x3EAB && third[1].bits() == 0xBA2B);
  static_assert((third + third) == third * 2);
  CHECK(exact_value(lp::expansion<float, 3>{INT64_MAX}) == real(0x1p63) - 1);
  CHECK(exact_value(lp::expansion<lp::bf16, 4>{lp::expansion<float>{0x1.00000004p0}}) ==
        0x1.00000004p0);
  CHECK(static_cast<lp::bf16>(pair::from_components(lp::bf16{1}, lp::bf16{0x1.02p-8})).bits() ==
        0x3F81);
  const auto sorted = renormalize(
      lp::expansion<lp::bf16, 3>::from_components(lp::bf16{0.25}, lp::bf16{-512}, lp::bf16{516}));
  CHECK((sorted[0] == 4.25 && sorted[1] == 0 && sorted[2] == 0));
  const pair grown = grow(pair{1}, lp::bf16{0x1p-12});
  CHECK((grown[0] == 1 && grown[1] == 0x1p-12));
  CHECK(static_cast<double>(mul(grown, grown)) == 1 + 0x1p-11);
  CHECK(static_cast<double>(grow(pair{INFINITY}, lp::bf16{1})) == INFINITY);
  CHECK(static_cast<double>(mul(pair{1e30}, pair{-1e30})) == -INFINITY);
}
