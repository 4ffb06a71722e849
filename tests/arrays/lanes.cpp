// What a launcher does with a tile's lanes: their order, and the test that a GPU shares among them.
#include <lowprec/launch/pass.hpp>

#include "../support/machine.hpp"

namespace {

// Adds to each lane its neighbour, read from the vector's memory.
struct add_neighbour {
  template <class Floats>
  LOWPREC_INLINE void operator()(Floats& x) const {
    const Floats before = x;
    for (int lane = 0; lane < Floats::size; ++lane)
      x.data()[lane] = lp::exact::add(before.data()[lane], before.data()[lane ^ 1]);
  }
};

// Goes through every width of lane, by vector conversions and by those that go lane by lane.
struct round_trip {
  template <class Floats>
  LOWPREC_INLINE void operator()(Floats& x, Floats& y) const {
    const Floats narrow = lp::cast<float>(lp::cast<lp::fp4_e2m1>(x));
    const Floats whole = lp::cast<float>(lp::cast<int8_t>(lp::cast<lp::fp8_e4m3>(x)));
    x = select(x < y, narrow, lp::cast<float>(lp::cast<double>(lp::cast<lp::fp16>(x))));
    y = whole;
  }
};

struct reads_memory_after_all : round_trip {};

struct divide_and_root {
  template <class Floats>
  LOWPREC_INLINE void operator()(Floats& a, Floats& b) const {
    a = a / b;
    b = sqrt(b);
  }
};

template <class Machine>
void check_division(Machine& machine, const std::vector<float>& a, const std::vector<float>& b) {
  const auto quotients = machine.array(a);
  const auto roots = machine.array(b);
  test::ok(machine.launcher.run(lp::fuse(
      {a.size()}, divide_and_root{}, lp::updating(quotients.data()), lp::updating(roots.data()))));
  std::vector<float> wanted_quotients;
  std::vector<float> wanted_roots;
  for (size_t at = 0; at < a.size(); ++at) {
    wanted_quotients.push_back(static_cast<float>(double{a[at]} / b[at]));
    wanted_roots.push_back(static_cast<float>(std::sqrt(double{b[at]})));
  }
  CHECK(test::bits_of(quotients.read()) == test::bits_of(wanted_quotients));
  CHECK(test::bits_of(roots.read()) == test::bits_of(wanted_roots));
}

}  // namespace

template <>
inline constexpr bool lp::ignores_lane_order<round_trip> = true;
static_assert(!lp::ignores_lane_order<reads_memory_after_all>);

TEST_CASE("a rule that looks at lanes sees them in order") {
  const auto x = test::random_values<lp::bf16>(2048 + 64, 1);
  std::vector<lp::bf16> wanted(x.size());
  for (size_t at = 0; at < x.size(); ++at)
    wanted[at] = lp::bf16{static_cast<float>(x[at]) + static_cast<float>(x[at ^ 1U])};
  test::everywhere([&](auto& machine) {
    const auto held = machine.array(x);
    test::ok(
        machine.launcher.run(lp::fuse({x.size()}, add_neighbour{}, lp::updating(held.data()))));
    CHECK(test::bits_of(held.read()) == test::bits_of(wanted));
  });
}

TEST_CASE("a rule that ignores the order of lanes gets each element's own result") {
  const auto x = test::random_values<lp::bf16>(2048 + 70, 1);
  const auto y = test::random_values<lp::bf16>(x.size(), 2);
  test::everywhere([&](auto& machine) {
    const auto xs = machine.array(x);
    const auto ys = machine.array(y);
    test::ok(machine.launcher.run(
        lp::fuse({x.size()}, round_trip{}, lp::updating(xs.data()), lp::updating(ys.data()))));
    const auto first = xs.read();
    const auto second = ys.read();
    test::tally cases;
    for (size_t at = 0; at < x.size(); ++at) {
      const double value = oracle::value_of(x[at]);
      cases.same(first[at], x[at] < y[at] ? oracle::value_of(lp::fp4_e2m1{value}) : value, at);
      cases.expect(second[at] == std::nearbyint(oracle::value_of(lp::fp8_e4m3{value})), at);
    }
  });
}

TEST_CASE("quotients and roots are rounded correctly, in and out of a GPU's short way") {
  const size_t size = test::affordable(1 << 18, 1 << 14);
  const float edges[] = {0.0F,      -0.0F,     0x1p-149F,      0x1p-126F, 0x1.FFFFFEp-102F,
                         0x1p-101F, 0x1p-100F, 0x1.FFFFFEp-1F, 1,         -1,
                         0x1p24F,   0x1.8p24F, FLT_MAX,        INFINITY,  NAN};
  std::vector<float> a(size);
  std::vector<float> b(size);
  for (uint32_t at = 0; at < size; ++at) {
    // Eight neighbours share their exponents, so that one element does not take all the long way.
    const uint32_t tile = at / 8;
    const uint32_t exponents = test::scramble(tile);
    a[at] = test::float_with_bits((test::scramble(~at) & 0x807FFFFFU) | exponents % 255 << 23);
    b[at] = test::float_with_bits(test::scramble(at) >> 9 | (exponents >> 8) % 160 << 23);
    if (tile % 4 == 0) {
      a[at] = edges[tile / 4 % 15];
      if (tile % 8 == 0 || at % 8 == 3) b[at] = edges[tile / 60 % 15];
    }
  }
  test::everywhere([&](auto& machine) { check_division(machine, a, b); });
}

TEST_CASE("the interpreter divides zeros and takes their roots by the short way" *
          doctest::skip(ptx_divisions_and_roots == nullptr)) {
  test::everywhere([&](auto& machine) {
    const uint64_t before = ptx_divisions_and_roots();
    check_division(machine, std::vector<float>(2048, -0.0F), std::vector<float>(2048, 1e-8F));
    CHECK(ptx_divisions_and_roots() == before);
    // Only the division by zero has to go the long way.
    check_division(machine, std::vector<float>(2048, 1), std::vector<float>(2048, 0));
    CHECK(ptx_divisions_and_roots() == before + (machine.is_gpu ? 2048 : 0));
  });
}
