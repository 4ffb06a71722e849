/// \file
/// Division and square root of several floats on the GPU, with one test and branch for them all.
///
/// The assembler expands `div.rn` and `sqrt.rn` into a short sequence, and a branch for each
/// element to a long one. A zero takes the long one, and its whole warp with it. These are the same
/// short sequences, instruction for instruction, and so give the same bits; but they take zeros
/// too.
#pragma once

#include <lowprec/vec/lane_tests.hpp>

namespace lowprec::detail {

/// Whether `Op` on `N` lanes of `T` is done here. Fewer lanes do not repay the shared test.
template <op Op, class T, int N>
inline constexpr bool ptx_shares_test = gpu_arch > 0 && same<T, float>&& N >= 4 &&
                                        (Op == op::divide || Op == op::sqrt);

/// Calls `long_way()` if an operand is outside the range of the short sequence: a divisor that is
/// negative or above 2^24, a dividend that is not zero but below 2^-100, or a result that is not
/// finite. Returning a flag would cost the usual path a second branch.
template <int N, class LongWay>
LOWPREC_INLINE void ptx_short_way(vec<float, N>& result, const LongWay& long_way,
                                  const vec<float, N>& a, const vec<float, N>& b);

/// The same for a root, whose operand must be +0, or finite and at least 2^-101.
template <int N, class LongWay>
LOWPREC_INLINE void ptx_short_way(vec<float, N>& result, const LongWay& long_way,
                                  const vec<float, N>& x);

/// `1 / x` for a normal `x` of at most 8 significant bits, whose reciprocal is normal too. That is
/// so far from any tie that one step of Newton's method rounds it correctly.
LOWPREC_INLINE float reciprocal_of_short(float x) {
#if LOWPREC_DETAIL_GPU
  float estimate;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(estimate) : "f"(x));
  return exact::fma(estimate, exact::fma(negated_operand(x), estimate, 1.0F), estimate);
#else
  return exact::divide(1.0F, x);
#endif
}

#if LOWPREC_DETAIL_GPU

template <int N, class LongWay>
LOWPREC_INLINE void ptx_short_way(vec<float, N>& result, const LongWay& long_way,
                                  const vec<float, N>& a, const vec<float, N>& b) {
  const bool tiny = any_tiny(a, word_of(0x1p-100F));
  const bool large = largest_bits(b) > word_of(0x1p24F);
  LOWPREC_DETAIL_UNROLL
  for (int lane = 0; lane < N; ++lane) {
    float estimate;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(estimate) : "f"(b[lane]));
    const float reciprocal =
        exact::fma(estimate, exact::fma(negated_operand(b[lane]), estimate, 1.0F), estimate);
    const float quotient = exact::multiply(a[lane], reciprocal);
    // The remainder is negated twice, which keeps the sign of a zero.
    const float excess = exact::fma(b[lane], quotient, negated_operand(a[lane]));
    result[lane] = exact::fma(negated_operand(reciprocal), excess, quotient);
  }
  // An overflow on the way, or a divisor that is zero or subnormal, ends in NaN.
  const bool failed = any_nan(result);
  if (__builtin_expect(tiny | large | failed, false)) long_way();
}

template <int N, class LongWay>
LOWPREC_INLINE void ptx_short_way(vec<float, N>& result, const LongWay& long_way,
                                  const vec<float, N>& x) {
  uint32_t least = ~0U;
  LOWPREC_DETAIL_UNROLL
  for (int lane = 0; lane < N; ++lane) {
    float estimate;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(estimate) : "f"(x[lane]));
    const float root = exact::multiply(x[lane], estimate);
    result[lane] = exact::fma(exact::fma(negated_operand(root), root, x[lane]),
                              exact::multiply(estimate, 0.5F), root);
    least = ::umin(least, word_of(x[lane]));
  }
  const bool finite = largest_bits(x) < infinity_bits<float>;
  if (__builtin_expect(finite & (least >= word_of(0x1p-101F)), true)) return;
  LOWPREC_DETAIL_UNROLL
  for (int lane = 0; lane < N; ++lane) result[lane] = word_of(x[lane]) == 0 ? 0 : result[lane];
  if (!finite || any_tiny(x, word_of(0x1p-101F))) long_way();
}

#endif

}  // namespace lowprec::detail
