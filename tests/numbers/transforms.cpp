// The error-free transforms and the accumulators, against MPFR.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "../support/bodies.hpp"
#include "../support/checks.hpp"
#include "../support/oracle.hpp"

using oracle::real;
using oracle::value_of;

namespace {

template <class T>
void check_transforms(test::tally& cases, T a, T b) {
  constexpr oracle::specification format = oracle::specification_of<T>;
  const double x = value_of(a);
  const double y = value_of(b);
  if (!std::isfinite(x) || !std::isfinite(y)) return;
  const auto check = [&](lp::with_error<T> got, const real& exact, const char* name) {
    cases.same(got.value, oracle::nearest<T>(exact), name, x, y);
    if (std::isfinite(value_of(got.value)))
      cases.expect(exact - value_of(got.value) == value_of(got.error), name, x, y);
  };
  check(lp::two_sum(a, b), real(x) + y, "two_sum");
  if (x == 0 || std::fabs(x) >= std::fabs(y))
    check(lp::fast_two_sum(a, b), real(x) + y, "fast_two_sum");
  const real product = real(x) * y;
  const real steps = ldexp(product, format.mantissa_bits - format.normal_exponent);
  if (steps == floor(steps) && abs(product) < format.largest)
    check(lp::two_prod(a, b), product, "two_prod");
}

template <class Call>
bool aborts(const Call& call) {
  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGABRT, [](int) { _exit(42); });
    close(STDERR_FILENO);
    call();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WEXITSTATUS(status) == 42;
}

}  // namespace

TEST_CASE_TEMPLATE("the transforms are exact on every pair", T, LOWPREC_SMALL_FORMATS) {
  test::tally cases;
  for (uint32_t pair = 0; pair < test::code_count<T> * test::code_count<T>; ++pair) {
    check_transforms(cases, test::from_code<T>(pair),
                     test::from_code<T>(pair / test::code_count<T>));
  }
}

TEST_CASE_TEMPLATE("the transforms are exact on sampled pairs", T, lp::fp16, lp::bf16, float,
                   double) {
  test::tally cases;
  const auto a = test::random_values<T>(20000, 1, 70);
  const auto b = test::random_values<T>(20000, 2, 70);
  for (size_t at = 0; at < a.size(); ++at) check_transforms(cases, a[at], b[at]);
  // Where Knuth's form overflows on the way.
  const T largest = std::numeric_limits<T>::max();
  const double step =
      std::ldexp(1, std::ilogb(value_of(largest)) - oracle::specification_of<T>.mantissa_bits);
  check_transforms(cases, largest, lp::cast<T>(-1.5 * step));
  check_transforms(cases, lp::cast<T>(-1.5 * step), largest);
  static_assert(lp::two_sum(1.0F, 0x1p-30F).error == 0x1p-30F);
}

TEST_CASE("a debug build asserts the transforms' conditions") {
  CHECK(aborts([] { lp::fast_two_sum(lp::bf16{1e-3}, lp::bf16{1}); }));
  CHECK(aborts([] { lp::fast_two_sum(lp::vec<float, 2>{1.0F, 1e-9F}, lp::vec<float, 2>{1.0F}); }));
  CHECK(aborts([] { lp::two_prod(lp::fp16{0.001}, lp::fp16{0.001}); }));
  CHECK_FALSE(aborts([] { lp::fast_two_sum(lp::bf16{1}, lp::bf16{1e-3}); }));
}

TEST_CASE("exact_sum rounds the true sum once, in any order") {
  test::tally cases;
  std::mt19937_64 random(3);
  for (int trial = 0; trial < 3000; ++trial) {
    const int lowest = static_cast<int>(random() % 2050) - 1127;
    std::vector<double> terms(1 + random() % 6);
    real exact;
    for (double& term : terms) {
      const auto digits = static_cast<int64_t>(random()) >> (11 + random() % 53);
      term = std::ldexp(static_cast<double>(digits),
                        std::min(lowest + static_cast<int>(random() % 130), 971));
      exact = exact + term;
    }
    lp::exact_sum parts[2] = {};
    for (const double term : terms) parts[random() % 2].add(term);
    parts[0].add(1e300);
    parts[1].add(-1e300);
    parts[0].merge(parts[1]);
    cases.expect(parts[0].value() == exact.to_double(), trial);
  }
  lp::exact_sum special{};
  special.add(DBL_MAX);
  special.add(0x1p970);
  CHECK(special.value() == INFINITY);
  special.add(-INFINITY);
  CHECK(special.value() == -INFINITY);
  special.add(INFINITY);
  CHECK(std::isnan(special.value()));
}

TEST_CASE("compensated_sum has twice the digits") {
  const auto a = test::random_values<float>(1000, 4, 10);
  const auto b = test::random_values<float>(1000, 5, 10);
  lp::compensated_sum<float> halves[2] = {{1e4F}, {-1e4F}};
  real exact;
  for (size_t at = 0; at < a.size(); ++at) {
    halves[at % 2].add_product(a[at], b[at]);
    exact = exact + real(a[at]) * b[at];
  }
  CHECK(abs(real((halves[0] + halves[1]).value()) / exact - 1).to_double() <= 0x1p-23);
  halves[0].add(INFINITY);
  CHECK(halves[0].value() == INFINITY);
}
