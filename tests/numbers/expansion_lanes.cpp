// Each lane of an expansion of vectors must be what the scalar is. expansions.cpp checks scalars.
#include "../support/bodies.hpp"
#include "../support/checks.hpp"

namespace {

template <class T>
uint64_t digest_of(const T& x) {
  test::digest record;
  record(x);
  return record.value;
}

template <class T, int N>
void check_lanes() {
  using lanes = lp::vec<T, 2>;
  using number = lp::expansion<T, N>;
  test::tally cases;
  for (uint32_t index = 0; index < 8192 / N / N; ++index) {
    const lp::vec<float, 2> x{test::expansion_operand(index, 0),
                              test::expansion_operand(index + 1, 2)};
    const lp::vec<float, 2> y{test::expansion_operand(index, 1),
                              test::expansion_operand(index + 1, 3)};
    const auto each = [&](const char* name, const auto& function) {
      const auto got = function(lp::expansion<lanes, N>(x), lp::expansion<lanes, N>(y));
      for (int lane = 0; lane < 2; ++lane) {
        const auto wanted = function(number(x[lane]), number(y[lane]));
        if constexpr (std::is_same_v<decltype(wanted), const bool>) {
          cases.expect(got[lane] == wanted, name, x[lane], y[lane]);
        } else {
          cases.expect(digest_of(got.lane(lane)) == digest_of(wanted), name, x[lane], y[lane]);
        }
      }
    };
#define EACH(formula) \
  each(#formula, []([[maybe_unused]] auto a, [[maybe_unused]] auto b) { return formula; })
    EACH(a);
    EACH(a + b);
    EACH(a -= b[0]);
    EACH(a * b);
    EACH(b[0] / a);
    EACH(a / b[0]);
    EACH(number{0.999} * a + T{2});
    EACH(3 - a / 100000);
    EACH(sqrt(abs(-a)));
    EACH(a < b);
    EACH(a != 1);
    EACH(isnan(a));
#undef EACH
    const auto values = static_cast<lp::vec<float, 2>>(lp::expansion<lanes, N>(x));
    cases.expect(test::canonical(values[1]) == test::canonical(static_cast<float>(number(x[1]))),
                 x[1]);
  }
}

}  // namespace

TEST_CASE("a lane of an expansion of vectors is a scalar expansion") {
  check_lanes<lp::bf16, 2>();
  check_lanes<lp::fp16, 2>();
  check_lanes<float, 3>();
}

TEST_CASE_TEMPLATE("the quick way through a pair's arithmetic changes no bit", T, lp::bf16,
                   lp::fp16, lp::fp8_e4m3, lp::fp8_e5m2fnuz) {
  using namespace lp::detail;
  test::tally cases;
  for (uint32_t index = 0; index < 32768; ++index) {
    const lp::expansion<T> a(test::expansion_operand(index, 0));
    const lp::expansion<T> b(test::expansion_operand(index, 1));
    const auto same_as = [&](auto got, auto careful) {
      cases.expect(digest_of(got) == digest_of(from_terms(careful)), index);
    };
    same_as(a + b, operate_carefully<op::add>(terms_of(a), terms_of(b)));
    same_as(a * b, operate_carefully<op::multiply>(terms_of(a), terms_of(b)));
    same_as(a / b, operate_carefully<op::divide>(terms_of(a), terms_of(b)));
  }
}
