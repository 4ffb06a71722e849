// vec on the host: each lane must do what the scalar does, and memory is touched as documented.
#include "../support/bodies.hpp"
#include "../support/checks.hpp"

using oracle::value_of;

TEST_CASE_TEMPLATE("a lane of a vec is a scalar", T, lp::fp16, lp::bf16, lp::fp8_e5m2fnuz,
                   lp::fp4_e2m1, fp8_e3m4) {
  using lanes = lp::vec<T, 4>;
  test::tally cases;
  for (uint32_t index = 0; index < 16384; index += 4) {
    const auto a = lanes::generate([&](int lane) { return test::operand<T>(index + lane, 0); });
    const auto b = lanes::generate([&](int lane) { return test::operand<T>(index + lane, 1); });
    const auto each = [&](const auto& got, const auto& scalar) {
      for (int lane = 0; lane < 4; ++lane) {
        cases.expect(test::canonical(got[lane]) == test::canonical(scalar(a[lane], b[lane])),
                     value_of(a[lane]), value_of(b[lane]));
      }
    };
    each(fma(a, b, 2) / (a - b), [](T x, T y) { return fma(x, y, 2) / (x - y); });
    each(sqrt(abs(a)) + -b, [](T x, T y) { return sqrt(abs(x)) + -y; });
    each(fmin(a, b), [](T x, T y) { return fmin(x, y); });
    each(fmax(a, b), [](T x, T y) { return fmax(x, y); });
    each(select(isnan(b), a, copysign(a, b)),
         [](T x, T y) { return isnan(y) ? x : copysign(x, y); });
    each((a <= b) & !(a == b), [](T x, T y) { return x < y; });
    each(isinf(a) | (a > 1), [](T x, T /*y*/) { return isinf(x) || x > 1; });
    cases.expect(any(a < b) == (a[0] < b[0] || a[1] < b[1] || a[2] < b[2] || a[3] < b[3]), index);
    each(lp::cast<int>(a, lp::toward_zero), [](T x, T /*y*/) { return static_cast<int>(x); });
    each(lp::cast<lp::fp6_e3m2>(lp::cast<double>(a) * 3),
         [](T x, T /*y*/) { return lp::fp6_e3m2{x * 3.0}; });
  }
}

TEST_CASE("loads and stores touch only their lanes") {
  static_assert(sizeof(lp::vec<lp::bf16, 8>) == 16 && alignof(lp::vec<lp::bf16, 8>) == 16);
  static_assert(sizeof(lp::vec<lp::fp16, 3>) == 6 &&
                std::is_trivially_copyable_v<lp::vec<float, 4>>);
  alignas(16) float values[12] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  lp::store(values + 1, lp::load_aligned<4>(values + 4));
  lp::store_streaming(values + 8, lp::load_partial<4>(values + 10, 2));
  lp::store_partial(values + 5, lp::load_streaming<4>(values) * 10, 2);
  lp::store_aligned(values, lp::load<2>(values + 3));
  CHECK(std::vector<float>(values, values + 12) ==
        std::vector<float>{6, 7, 5, 6, 7, 0, 40, 7, 10, 11, 0, 0});
}

TEST_CASE("fp4 packs two to a byte, the first in the low half") {
  static_assert(sizeof(lp::vec<lp::fp4_e2m1, 8>) == 4 && sizeof(lp::fp4x2_e2m1) == 1);
  const auto lanes = lp::cast<lp::fp4_e2m1>(lp::vec<float, 4>{0.5F, -6.0F, 1.5F, 4.0F});
  lp::fp4x2_e2m1 packed[4] = {};
  lp::store(packed, lanes);
  lp::store_partial(packed + 2, lanes, 3);
  CHECK(test::bits_of(std::vector(packed, packed + 4)) ==
        std::vector<uint64_t>{0xF1, 0x63, 0xF1, 0x03});
  CHECK(lp::load<4>(packed + 1)[3].bits() == 0xF);
  CHECK(lp::load_partial<2>(packed, 1)[1].bits() == 0);
  lp::fp4_e2m1 loose[4] = {};
  lp::store(loose, lanes);
  CHECK(test::bits_of(std::vector(loose, loose + 4)) == std::vector<uint64_t>{0x1, 0xF, 0x3, 0x6});
  CHECK(lp::load<2>(loose + 1)[0].bits() == 0xF);
}

TEST_CASE("lanes are summed as a tree, in float") {
  // In order, or in bf16, each 1 would be lost.
  const float big = 0x1p24F;
  CHECK(reduce_sum(lp::cast<lp::bf16>(lp::vec<float, 4>{big, 0.0F, 1.0F, 1.0F})) == big + 2);
  CHECK(reduce_sum(lp::vec<float, 7>{big, 1.0F, 1.0F, 1.0F, 1.0F, 1.0F, 2.0F}) == big + 6);
  CHECK(reduce_sum(lp::vec<double, 2>{1.0, 0x1p-40}) == 1 + 0x1p-40);
}

TEST_CASE("the largest magnitude keeps NaN") {
  CHECK(reduce_amax(lp::cast<lp::fp4_e2m1>(lp::vec<float, 4>{1.0F, -6.0F, 4.0F, 0.0F})) == 6);
  CHECK(reduce_amax(lp::vec<double, 1>(-1e300)) == 1e300);
  CHECK(std::isnan(reduce_amax(lp::vec<float, 3>{INFINITY, -NAN, 1.0F})));
}

TEST_CASE("bit_cast takes each lane, or the whole") {
  const lp::vec<float, 2> x{1.0F, -2.0F};
  CHECK(lp::bit_cast<uint32_t>(x)[1] == 0xC0000000);
  CHECK(lp::bit_cast<float>(lp::bit_cast<int32_t>(x))[1] == -2);
  CHECK(lp::bit_cast<uint32_t>(lp::cast<lp::bf16>(x)) == 0xC0003F80);
  CHECK(lp::bit_cast<lp::vec<lp::bf16, 4>>(x)[3] == -2);
}

TEST_CASE_TEMPLATE("short integers convert as their scalars do", T, int8_t, uint8_t, int16_t,
                   uint16_t) {
  test::tally cases;
  for (uint32_t index = 0; index < 20000; ++index) {
    const float x =
        index % 2 == 0 ? test::math_operand(index / 2) : 0.5F * static_cast<float>(index) - 5000;
    const double wanted = std::isnan(x)
                              ? 0
                              : std::fmin(std::fmax(std::rint(x), std::numeric_limits<T>::min()),
                                          std::numeric_limits<T>::max());
    const auto whole = lp::cast<T>(lp::vec<float, 8>(x));
    cases.expect(whole[5] == wanted && lp::cast<float>(whole)[5] == wanted, x);
  }
}
