// Every float, and every pair of 16-bit operands. These take minutes, so only --full runs them.
#include <lowprec/algorithm/convert.hpp>
#include <lowprec/launch/cpu.hpp>

#include "../support/checks.hpp"
#include "../support/maths.hpp"

#ifdef LOWPREC_TEST_CUDA_HEADERS
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>
#endif

using oracle::identical;
using oracle::quick_nearest;

namespace {

constexpr uint32_t row = 65536;

template <class T>
std::vector<double> values_by_code() {
  std::vector<double> values(test::code_count<T>);
  for (uint32_t code = 0; code < values.size(); ++code)
    values[code] = oracle::value_of(test::from_code<T>(code));
  return values;
}

// Calls `mismatches(high)` for each value of the top 16 bits, on every core.
template <class Count>
void check_every_row(const Count& mismatches) {
  uint64_t total = 0;
#pragma omp parallel for schedule(dynamic, 16) reduction(+ : total)
  for (uint32_t high = 0; high < row; ++high) total += mismatches(high);
  CHECK(total == 0);
}

std::vector<float> floats_in_row(uint32_t high) {
  std::vector<float> floats(row);
  for (uint32_t low = 0; low < row; ++low) floats[low] = test::float_with_bits(high << 16 | low);
  return floats;
}

// Calls `count(cpu)` for each instruction set, and adds up.
template <class Count>
uint64_t on_each_path(const Count& count) {
  uint64_t total = 0;
  for (const lp::instruction_set set : lp::instruction_sets)
    total += supported(set) ? count(lp::cpu{set, 1}) : 0;
  return total;
}

template <class T>
struct add_and_multiply {
  T a;

  template <class Values>
  LOWPREC_INLINE void operator()(const Values& b, Values& sum, Values& product) const {
    sum = a + b;
    product = a * b;
  }
};

}  // namespace

TEST_CASE_TEMPLATE("every float on every path", T, lp::fp16, lp::bf16, lp::fp8_e4m3, lp::fp8_e5m2) {
  const auto values = values_by_code<T>();
  check_every_row([&](uint32_t high) {
    const auto floats = floats_in_row(high);
    std::vector<double> wanted(row);
    for (uint32_t at = 0; at < row; ++at) wanted[at] = quick_nearest<T>(floats[at]);
    return on_each_path([&](const lp::cpu& cpu) {
      std::vector<T> got(row);
      uint64_t wrong = lp::convert(cpu, floats, got).ok() ? 0 : 1;
      for (uint32_t at = 0; at < row; ++at)
        wrong += identical(values[got[at].bits()], wanted[at]) ? 0 : 1;
      return wrong;
    });
  });
}

// The portable path is the scalar operations. A double rounds a bf16 sum harmlessly, and holds
// every product exactly.
TEST_CASE_TEMPLATE("every sum and product on every path", T, lp::fp16, lp::bf16) {
  const auto values = values_by_code<T>();
  std::vector<T> codes(row);
  for (uint32_t code = 0; code < row; ++code) codes[code] = test::from_code<T>(code);
  check_every_row([&](uint32_t first) {
    return on_each_path([&](const lp::cpu& cpu) {
      std::vector<T> sums(row);
      std::vector<T> products(row);
      uint64_t wrong = cpu.run(lp::fuse({row}, add_and_multiply<T>{codes[first]},
                                        lp::reading(lp::elements<const T>{codes.data()}),
                                        lp::writing(lp::elements<T>{sums.data()}),
                                        lp::writing(lp::elements<T>{products.data()})))
                               .ok()
                           ? 0
                           : 1;
      for (uint32_t at = 0; at < row; ++at) {
        wrong += identical(values[sums[at].bits()], quick_nearest<T>(values[first] + values[at]))
                     ? 0
                     : 1;
        wrong +=
            identical(values[products[at].bits()], quick_nearest<T>(values[first] * values[at]))
                ? 0
                : 1;
      }
      return wrong;
    });
  });
}

TEST_CASE_TEMPLATE("the transforms are exact on every pair", T, lp::fp16, lp::bf16) {
  const auto values = values_by_code<T>();
  const double least = values[1];
  check_every_row([&](uint32_t first) {
    uint64_t wrong = 0;
    for (uint32_t second = 0; second < row; ++second) {
      const double x = values[first];
      const double y = values[second];
      if (!std::isfinite(x) || !std::isfinite(y)) continue;
      const T a = test::from_code<T>(first);
      const T b = test::from_code<T>(second);
      const auto sum = lp::two_sum(a, b);
      const bool ordered = std::fabs(x) >= std::fabs(y);
      // Subtracting the sum from the larger operand first keeps every step exact in double.
      const double lost =
          ordered ? x - values[sum.value.bits()] + y : y - values[sum.value.bits()] + x;
      if (std::isfinite(lost)) {
        wrong += values[sum.error.bits()] == lost ? 0 : 1;
        if (ordered) wrong += values[lp::fast_two_sum(a, b).error.bits()] == lost ? 0 : 1;
      }
      if (std::isfinite(quick_nearest<T>(x * y)) && x * y / least == std::trunc(x * y / least)) {
        const auto product = lp::two_prod(a, b);
        wrong += values[product.value.bits()] + values[product.error.bits()] == x * y ? 0 : 1;
      }
    }
    return wrong;
  });
}

#ifdef LOWPREC_TEST_CUDA_HEADERS
// CUDA's narrow types saturate. Its code is slow, so each row gives the floats at and next to
// every tie of normal fp16 and narrower, and one in 61 of the rest.
TEST_CASE("casts agree with CUDA's host headers") {
  check_every_row([](uint32_t high) {
    uint64_t wrong = 0;
    const auto compare = [&](auto theirs, auto ours) {
      wrong += test::canonical(lp::cast<decltype(ours)>(theirs)) == test::canonical(ours) ? 0 : 1;
    };
    for (uint32_t low = 0; low < row; ++low) {
      if ((low + 2) % 4096 > 4 && (low + high) % 61 != 0) continue;
      const float x = test::float_with_bits(high << 16 | low);
      compare(__float2half_rn(x), lp::fp16{x});
      compare(__float2half_rz(x), lp::cast<lp::fp16>(x, lp::toward_zero));
      compare(__float2half_ru(x), lp::cast<lp::fp16>(x, lp::toward_positive));
      compare(__float2bfloat16_rn(x), lp::bf16{x});
      compare(__float2bfloat16_rd(x), lp::cast<lp::bf16>(x, lp::toward_negative));
      compare(__nv_fp8_e4m3(x), lp::cast<lp::fp8_e4m3>(x, lp::nearest_even, lp::saturate));
      compare(__nv_fp8_e5m2(x), lp::cast<lp::fp8_e5m2>(x, lp::nearest_even, lp::saturate));
      compare(lp::fp8_e4m3::from_bits(__nv_cvt_float_to_fp8(x, __NV_NOSAT, __NV_E4M3)),
              lp::fp8_e4m3{x});
      compare(lp::fp8_e5m2::from_bits(__nv_cvt_float_to_fp8(x, __NV_NOSAT, __NV_E5M2)),
              lp::fp8_e5m2{x});
      compare(__nv_fp6_e2m3(x), lp::fp6_e2m3{x});
      compare(__nv_fp6_e3m2(x), lp::fp6_e3m2{x});
      compare(__nv_fp4_e2m1(x), lp::fp4_e2m1{x});
      compare(__nv_fp8_e8m0(x),
              lp::cast<lp::e8m0>(std::fabs(x), lp::toward_positive, lp::saturate));
    }
    return wrong;
  });
}
#else
TEST_CASE("casts agree with CUDA's host headers" * doctest::skip()) {}
#endif

TEST_CASE("vector maths keeps its stated error on every float") {
  test::for_each_vector_function([](const char* name, double bound, auto function, auto reference) {
    INFO(std::string(name));
    const auto rule = [=](const auto& x, auto& y) LOWPREC_INLINE_LAMBDA { y = function(x); };
    check_every_row([&](uint32_t high) {
      const std::vector<float> x = floats_in_row(high);
      std::vector<float> y(row);
      const lp::cpu cpu{lp::instruction_set::best, 1};
      uint64_t wrong =
          cpu.run(lp::fuse({row}, rule, lp::reading(x.data()), lp::writing(y.data()))).ok() ? 0 : 1;
      for (uint32_t at = 0; at < row; ++at)
        wrong += test::error_in_ulps(y[at], reference(x[at])) <= bound ? 0 : 1;
      return wrong;
    });
  });
}
