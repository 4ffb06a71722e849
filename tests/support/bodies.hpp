// Test bodies that run on the host, in a kernel, and under every compiler flag. Each turns an index
// into operands and records its results, which must be the same everywhere. What they should be is
// checked against MPFR, on the host, in numbers/.
#pragma once

#include "canonical.hpp"
#include "formats.hpp"

namespace test {

// Operand pairs in an order that covers all of an 8-bit format's in 65,536 indices.
template <class T>
LOWPREC_INLINE T operand(uint32_t index, uint32_t which) {
  if (sizeof(T) == 1 && which < 2) return from_code<T>(index * 40503 >> 8 * which);
  const uint32_t first = scramble(index);
  const uint32_t other = scramble(index * 4 + which + 0x10000000);
  // Half the time, an exponent close to the first operand's.
  return from_code<T>(which == 0 ? first : (index % 2 == 0 ? other : first ^ (other & 0x83FFU)));
}

template <class T>
struct cast_body {
  LOWPREC_HOST_DEVICE void operator()(uint32_t index, digest& record) const {
    const float x = delicate_float<T>(index);
    const double nudged = lp::exact::fma(lp::cast<double>(x), index % 2 == 0 ? 0x1p-40 : -0x1p-40,
                                         lp::cast<double>(x));
    const T code = from_code<T>(index);
    const auto in_mode = [&](auto mode, int /*number*/) {
      record(lp::cast<T>(x, mode), lp::cast<T>(x, mode, lp::saturate), lp::cast<T>(nudged, mode));
    };
    for_each_fixed_mode(in_mode);
    in_mode(lp::stochastic{scramble(~index)}, 0);
    record(lp::cast<T>(x, lp::noise_at({7, index, 3}, uint64_t{index} * 0x100000001)));
    record(lp::cast<float>(code), lp::cast<double>(code), lp::cast<lp::fp16>(code),
           static_cast<int>(code),
           T{static_cast<int64_t>(uint64_t{scramble(index)} * scramble(~index)) >> index % 62});
  }
};

template <class T>
struct arithmetic_body {
  LOWPREC_HOST_DEVICE void operator()(uint32_t index, digest& record) const {
    const T a = operand<T>(index, 0);
    const T b = operand<T>(index, 1);
    record(a + b, a - b, a * b, a / b, fma(a, b, operand<T>(index, 2)), fma(a, b, -(a * b)),
           sqrt(a));
    record(a < b, a == b, a >= b, fmin(a, b), nextafter(a, b), a * 0.1, a + 0.1F);
    if (isfinite(a + b)) record(two_sum(a, b));
  }
};

template <class T>
struct vec_body {
  LOWPREC_HOST_DEVICE void operator()(uint32_t index, digest& record) const {
    using narrow = lp::vec<T, 2>;
    const narrow a{operand<T>(index, 0), operand<T>(~index, 0)};
    const narrow b{operand<T>(index, 1), operand<T>(~index, 1)};
    const lp::vec<float, 2> x{delicate_float<T>(index), delicate_float<T>(~index)};
    record(a + b, a - b, a * b, fma(a, b, a), a < b, lp::cast<float>(a));
    record(select(isfinite(a + b), two_sum(a, b).error, 0));
    record(lp::cast<T>(x), lp::cast<T>(x, lp::nearest_even, lp::saturate),
           lp::cast<T>(x, lp::toward_zero), lp::cast<T>(x, lp::toward_zero, lp::saturate));
  }
};

// Subnormal floats are left out: a program linked with -ffast-math flushes them on the host.
template <class T>
struct native_body {
  LOWPREC_HOST_DEVICE void operator()(uint32_t index, digest& record) const {
    const auto number = [&](uint32_t which) {
      const float x = float_with_bits((scramble(index * 3 + which) & 0x87FFFFFFU) | 0x38000000U);
      return lp::exact::divide(lp::cast<T>(x), T{3});
    };
    const T a = number(0);
    const T b = number(1);
    lp::compensated_sum<T> sum;
    sum.add(number(2));
    sum.add_product(a, b);
    // A product that feeds a sum is what compilers fuse.
    record(lp::two_sum(lp::exact::multiply(a, b), number(2)), lp::two_prod(a, b),
           lp::exact::sqrt(a), sum.value());
  }
};

template <class T, int N>
struct expansion_body {
  LOWPREC_HOST_DEVICE void operator()(uint32_t index, digest& record) const {
    using number = lp::expansion<T, N>;
    const auto make = [&](uint32_t which) {
      const float any = float_with_bits(scramble(index * 2 + which));
      return number{index % 4 == 0 ? any
                                   : float_with_bits((scramble(index * 2 + which) & 0x83FFFFFFU) |
                                                     0x40000000U)};
    };
    const number a = make(0);
    const number b = make(1);
    record(a + b, a * b, a / b, sqrt(a), a < b, static_cast<double>(a));
    if constexpr (N == 2) record(a + b[0], a * b[0], a / b[0], grow(a, b[1]), mul(a, b));
  }
};

// Any float, one of ordinary size, and one next to where a function changes its way, in turn.
LOWPREC_INLINE float math_operand(uint32_t index) {
  const uint32_t random = scramble(index);
  if (index % 4 == 0) return float_with_bits(random);
  if (index % 4 == 1) return float_with_bits((random & 0x87FFFFFFU) + 0x3C000000U);
  if (index % 32 == 2) return float_with_bits(random & 0x807FFFFFU);
  const float edges[] = {0,
                         0x1p-126F,
                         0x1p-13F,
                         0.5F,
                         0.625F,
                         1,
                         2.5F,
                         4,
                         10,
                         87,
                         88.72284F,
                         103.97208F,
                         125,
                         128,
                         150,
                         0x1p23F,
                         float_with_bits(0x7F800000)};
  return float_with_bits((bits_as<uint32_t>(edges[index / 4 % 17]) + random % 5 - 2) ^
                         (random & 0x80000000U));
}

struct math_body {
  LOWPREC_HOST_DEVICE void operator()(uint32_t index, digest& record) const {
    const lp::vec<float, 2> x{math_operand(index), math_operand(scramble(index))};
    record(exp(x), exp2(x), log(x), tanh(x), erf(x), rsqrt(x), sigmoid(x));
    record(floor(x), ceil(x), trunc(x), round(x), rint(x), reduce_amax(x));
  }
};

// Mostly of like size; otherwise of any size, or zero or infinite.
LOWPREC_INLINE float expansion_operand(uint32_t index, uint32_t which) {
  const uint32_t random = scramble(index * 4 + which);
  if (index % 4 == 0)
    return float_with_bits(random | (random % 2 == 0 ? 0x7E000000U : 0x01000000U));
  if (index % 4 == 1 && random % 2 == 0)
    return float_with_bits((random & 0x80000000U) | (random % 3 == 0 ? 0x7F800000U : 0));
  return float_with_bits((random & 0x87FFFFFFU) + (index % 8 == 3 ? 0x34000000U : 0x3F000000U));
}

template <class T>
struct expansion_lanes_body {
  LOWPREC_HOST_DEVICE void operator()(uint32_t index, digest& record) const {
    using pairs = lp::expansion<lp::vec<T, 2>>;
    const auto make = [&](uint32_t which) {
      return pairs(lp::vec<float, 2>{expansion_operand(index, which),
                                     expansion_operand(index | 2, which + 2)});
    };
    const pairs a = make(0);
    const pairs b = make(1);
    record(a + b, a + b[0], a * b, a / b[0], grow(a, b[1]));
  }
};

// Pairs, as `cvt.rs` takes them.
template <class T>
struct noisy_body {
  LOWPREC_HOST_DEVICE void operator()(uint32_t index, digest& record) const {
    const lp::vec<float, 2> x{delicate_float<T>(index), delicate_float<T>(~index)};
    const lp::vec<uint32_t, 2> noise{scramble(index + 7),
                                     index % 3 == 0 ? ~0U : scramble(index * 5)};
    using words = lp::vec<uint32_t, 2>;
    record(lp::cast<T>(x, lp::random_bits<words, 32>{noise}),
           lp::cast<T>(x, lp::random_bits<words, 16>{noise >> 16}, lp::saturate),
           lp::cast<T>(x, lp::random_bits<words, 8>{noise >> 24}));
  }
};

struct scaler_body {
  LOWPREC_HOST_DEVICE void operator()(uint32_t index, digest& record) const {
    lp::loss_scaler::config policy;
    policy.growth_factor = 1.7;
    policy.growth_interval = 1 + index % 3;
    policy.hysteresis = 1 + index % 2;
    policy.min_scale = 4096;
    lp::loss_scaler scaler{policy};
    for (int step = 0; step < 16; ++step) {
      scaler.update((scramble(index) >> step & 1U) != 0);
      record(scaler.scale(), scaler.stuck(), scaler.skipped_steps());
    }
    record(lp::philox({{index, 1, 2, 3}}, scramble(index)).words[3]);
  }
};

template <class Visit, class... T>
void for_each_format_body(const Visit& visit) {
  (visit("casts", cast_body<T>{}, 1), ...);
  (visit("arithmetic", arithmetic_body<T>{}, 1), ...);
  (visit("vectors", vec_body<T>{}, 1), ...);
}

// Calls visit(name, body, cost), where cost is roughly the work of an index.
template <class Visit>
void for_each_body(const Visit& visit) {
  for_each_format_body<Visit, lp::fp16, lp::bf16, lp::fp8_e4m3, lp::fp8_e5m2, lp::fp8_e4m3fnuz,
                       lp::fp6_e2m3, lp::fp6_e3m2, lp::fp4_e2m1>(visit);
  visit("e8m0", cast_body<lp::e8m0>{}, 1);
  visit("float", native_body<float>{}, 4);
  visit("double", native_body<double>{}, 4);
  visit("bf16 pairs", expansion_body<lp::bf16, 2>{}, 16);
  visit("fp16 triples", expansion_body<lp::fp16, 3>{}, 32);
  visit("scaler", scaler_body{}, 32);
  visit("maths", math_body{}, 8);
  visit("fp16 pairs in vectors", expansion_lanes_body<lp::fp16>{}, 16);
  visit("stochastic bf16", noisy_body<lp::bf16>{}, 2);
  visit("stochastic fp16", noisy_body<lp::fp16>{}, 2);
}

}  // namespace test
