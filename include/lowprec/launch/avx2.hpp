/// \file
/// The AVX2 back end. Leaves are `inline` with a target, never `always_inline`: they are inlined
/// only once the generic code around them has landed in the loop that has the same target. They
/// take pointers, because a register would cross the calls of an -O0 build in the wrong ABI.
#pragma once

#include <lowprec/launch/lanes.hpp>

#if LOWPREC_DETAIL_X86
#include <immintrin.h>

#define LOWPREC_DETAIL_AVX2 __attribute__((target("avx2,fma,f16c")))

// The float operations of both x86 back ends, which differ only in their registers.
#define LOWPREC_DETAIL_PACKED(name, reg) \
  asm(name " {%2, %1, %0|%0, %1, %2}" : "=" reg(r) : reg(a), reg(b))
#define LOWPREC_DETAIL_FLOAT_OPERATIONS(reg)                                          \
  if constexpr (Op == op::add) LOWPREC_DETAIL_PACKED("vaddps", reg);                  \
  if constexpr (Op == op::subtract) LOWPREC_DETAIL_PACKED("vsubps", reg);             \
  if constexpr (Op == op::multiply) LOWPREC_DETAIL_PACKED("vmulps", reg);             \
  if constexpr (Op == op::divide) LOWPREC_DETAIL_PACKED("vdivps", reg);               \
  if constexpr (Op == op::sqrt) asm("vsqrtps {%1, %0|%0, %1}" : "=" reg(r) : reg(a)); \
  if constexpr (Op == op::fma)                                                        \
  asm("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "=" reg(r) : reg(a), reg(b), "0"(c))

namespace lowprec::detail {

struct avx2 {
  static constexpr int width = 8;

  static bool supported() {
    // Every processor with AVX2 and FMA has F16C, which older compilers cannot ask about.
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  }

  template <int Bytes>
  LOWPREC_DETAIL_AVX2 static auto read(const void* from) {
    if constexpr (Bytes == 16) return _mm_loadu_si128(static_cast<const __m128i_u*>(from));
    if constexpr (Bytes == 8) return _mm_loadl_epi64(static_cast<const __m128i_u*>(from));
    if constexpr (Bytes == 32) return _mm256_loadu_si256(static_cast<const __m256i_u*>(from));
  }

  LOWPREC_DETAIL_AVX2 static __m256i get(const void* lanes, int at) {
    return read<32>(from_lane(lanes, at));
  }

  LOWPREC_DETAIL_AVX2 static void put(void* to, __m256i value) {
    _mm256_storeu_si256(static_cast<__m256i_u*>(to), value);
  }

  LOWPREC_DETAIL_AVX2 static void put(void* to, __m128i value) {
    _mm_storeu_si128(static_cast<__m128i_u*>(to), value);
  }

  LOWPREC_DETAIL_AVX2 static void run(leaf::broadcast /*tag*/, int at, void* out, uint32_t word) {
    put(to_lane(out, at), _mm256_set1_epi32(static_cast<int>(word)));
  }

  template <op Op>
  LOWPREC_DETAIL_AVX2 static void run(leaf::apply<Op> /*tag*/, int at, void* out, const void* first,
                                      const void* second = nullptr, const void* third = nullptr,
                                      [[maybe_unused]] const void* fourth = nullptr) {
    const __m256i a = get(first, at);
    [[maybe_unused]] const __m256i b = get(Op == op::sqrt ? first : second, at);
    [[maybe_unused]] const __m256i c =
        get(Op == op::fma || Op == op::word_if_less ? third : first, at);
    __m256i r;
    LOWPREC_DETAIL_FLOAT_OPERATIONS("x");
    if constexpr (Op == op::less) LOWPREC_DETAIL_PACKED("vcmpltps", "x");
    if constexpr (Op == op::less_equal) LOWPREC_DETAIL_PACKED("vcmpleps", "x");
    if constexpr (Op == op::equal) LOWPREC_DETAIL_PACKED("vcmpeqps", "x");
    if constexpr (Op == op::word_add) r = _mm256_add_epi32(a, b);
    if constexpr (Op == op::word_subtract) r = _mm256_sub_epi32(a, b);
    if constexpr (Op == op::word_and) r = _mm256_and_si256(a, b);
    if constexpr (Op == op::word_or) r = _mm256_or_si256(a, b);
    if constexpr (Op == op::word_xor) r = _mm256_xor_si256(a, b);
    if constexpr (Op == op::word_smaller) r = _mm256_min_epi32(a, b);
    if constexpr (Op == op::word_larger) r = _mm256_max_epi32(a, b);
    if constexpr (Op == op::word_shift_left) r = _mm256_sllv_epi32(a, b);
    if constexpr (Op == op::word_shift_right) r = _mm256_srlv_epi32(a, b);
    if constexpr (Op == op::word_if_less) {
      r = _mm256_blendv_epi8(get(fourth, at), c, _mm256_cmpgt_epi32(b, a));
    }
    put(to_lane(out, at), r);
  }

  template <bool Left>
  LOWPREC_DETAIL_AVX2 static void run(leaf::shift<Left> /*tag*/, int at, void* out, const void* in,
                                      int count) {
    const __m256i x = get(in, at);
    put(to_lane(out, at), Left ? _mm256_slli_epi32(x, count) : _mm256_srli_epi32(x, count));
  }

  template <int LaneBits, int Lanes>
  LOWPREC_DETAIL_AVX2 static void run(leaf::copy<LaneBits, Lanes> /*tag*/, int at, void* out,
                                      const void* in) {
    constexpr int bytes = LaneBits * Lanes / 8;
    if constexpr (bytes >= 16) {
      put(to_lane<LaneBits>(out, at), read<bytes>(from_lane<LaneBits>(in, at)));
    } else {
      __builtin_memcpy(to_lane<LaneBits>(out, at), from_lane<LaneBits>(in, at), bytes);
    }
  }

  template <int LaneBits, bool Signed>
  LOWPREC_DETAIL_AVX2 static void run(leaf::widen<LaneBits, Signed> /*tag*/, int at, void* out,
                                      const void* in) {
    const char* from = from_lane<LaneBits>(in, at);
    __m256i r;
    if constexpr (LaneBits == 32) {
      r = read<32>(from);
    } else if constexpr (LaneBits == 16) {
      r = Signed ? _mm256_cvtepi16_epi32(read<16>(from)) : _mm256_cvtepu16_epi32(read<16>(from));
    } else if constexpr (LaneBits == 8) {
      r = Signed ? _mm256_cvtepi8_epi32(read<8>(from)) : _mm256_cvtepu8_epi32(read<8>(from));
    } else {
      int nibbles = 0;
      __builtin_memcpy(&nibbles, from, 4);
      r = _mm256_srlv_epi32(_mm256_set1_epi32(nibbles),
                            _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
      r = _mm256_and_si256(r, _mm256_set1_epi32(15));
    }
    put(to_lane(out, at), r);
  }

  template <int LaneBits>
  LOWPREC_DETAIL_AVX2 static void run(leaf::narrow<LaneBits> /*tag*/, int at, void* out,
                                      const void* in) {
    char* to = to_lane<LaneBits>(out, at);
    if constexpr (LaneBits == 32) {
      put(to, get(in, at));
      put(to + 32, get(in, at + width));
    } else {
      // Packing works within each half of a register; the permutation restores the order.
      const __m256i halves =
          _mm256_permute4x64_epi64(_mm256_packus_epi32(get(in, at), get(in, at + width)), 0xD8);
      [[maybe_unused]] const __m128i bytes =
          _mm_packus_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
      if constexpr (LaneBits == 16) put(to, halves);
      if constexpr (LaneBits == 8) put(to, bytes);
      if constexpr (LaneBits == 4) {
        const __m128i pairs = _mm_maddubs_epi16(bytes, _mm_set1_epi16(0x1001));
        const auto nibbles = _mm_cvtsi128_si64(_mm_packus_epi16(pairs, pairs));
        __builtin_memcpy(to, &nibbles, 8);
      }
    }
  }

  LOWPREC_DETAIL_AVX2 static void run(leaf::to_floats<bf16> /*tag*/, int at, void* out,
                                      const void* in) {
    // One shuffle of a broadcast load, where widening and shifting would be three operations.
    const __m256i order = _mm256_setr_epi32(0x01008080, 0x03028080, 0x05048080, 0x07068080,
                                            0x09088080, 0x0B0A8080, 0x0D0C8080, 0x0F0E8080);
    put(to_lane(out, at),
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(read<16>(from_lane<16>(in, at))), order));
  }

  /// Replaces each NaN in two registers with one whose low 16 bits are zero.
  LOWPREC_DETAIL_AVX2 static void run(leaf::tame_nans /*tag*/, int at, void* out, const void* in) {
    __m256i low = get(in, at);
    __m256i high = get(in, at + width);
    __m256i nans;
    unordered(nans, low, high);
    if (__builtin_expect(_mm256_movemask_ps(_mm256_castsi256_ps(nans)), 0) != 0) {
      unordered(nans, low, low);
      low = _mm256_blendv_epi8(low, _mm256_set1_epi32(0x7FFF0000), nans);
      unordered(nans, high, high);
      high = _mm256_blendv_epi8(high, _mm256_set1_epi32(0x7FFF0000), nans);
    }
    put(to_lane(out, at), low);
    put(to_lane(out, at + width), high);
  }

  LOWPREC_DETAIL_AVX2 static void unordered(__m256i& r, const __m256i& a, const __m256i& b) {
    LOWPREC_DETAIL_PACKED("vcmpunordps", "x");
  }

  LOWPREC_DETAIL_AVX2 static void run(leaf::to_floats<fp16> /*tag*/, int at, void* out,
                                      const void* in) {
    put(to_lane(out, at), _mm256_castps_si256(_mm256_cvtph_ps(read<16>(from_lane<16>(in, at)))));
  }

  LOWPREC_DETAIL_AVX2 static void run(leaf::to_fp16 /*tag*/, int at, void* out, const void* in) {
    const __m128i low = _mm256_cvtps_ph(_mm256_castsi256_ps(get(in, at)), 0);
    const __m128i high = _mm256_cvtps_ph(_mm256_castsi256_ps(get(in, at + width)), 0);
    put(to_lane<16>(out, at), _mm256_set_m128i(high, low));
  }

  /// Puts the largest of a run of 16 lanes in the first.
  LOWPREC_DETAIL_AVX2 static void run(leaf::largest_word /*tag*/, int at, void* out,
                                      const void* in) {
    __m256i r = _mm256_max_epi32(get(in, at), get(in, at + width));
    r = _mm256_max_epi32(r, _mm256_permute2x128_si256(r, r, 1));
    r = _mm256_max_epi32(r, _mm256_shuffle_epi32(r, 0x4E));
    r = _mm256_max_epi32(r, _mm256_shuffle_epi32(r, 0xB1));
    put(to_lane(out, at), r);
  }

  /// `sums += a * b` in double, on half a register of floats. The product is exact, so it does not
  /// matter whether it is fused.
  LOWPREC_DETAIL_AVX2 static void run(leaf::add_products /*tag*/, int at, double* sums,
                                      const float* first, const float* second) {
    const __m256d a = _mm256_cvtps_pd(_mm_loadu_ps(first + at));
    const __m256d b = _mm256_cvtps_pd(_mm_loadu_ps(second + at));
    __m256d sum = _mm256_loadu_pd(sums + at);
    asm("vfmadd231pd {%2, %1, %0|%0, %1, %2}" : "+x"(sum) : "x"(a), "x"(b));
    _mm256_storeu_pd(sums + at, sum);
  }

  /// Each 128 bits hold one counter, so the result is already in the order of the elements.
  template <int Rounds>
  LOWPREC_DETAIL_AVX2 static void run(leaf::philox<Rounds> /*tag*/, int at, void* out,
                                      uint64_t counter_low, uint64_t counter_high, uint64_t key) {
    const auto low = static_cast<long long>(counter_low);
    const auto high = static_cast<long long>(counter_high);
    __m256i x = _mm256_add_epi64(
        _mm256_blend_epi32(_mm256_set1_epi64x(low), _mm256_set1_epi64x(high), 0xCC),
        _mm256_setr_epi64x(at / 8, 0, at / 8 + 1, 0));
    philox_rounds<0, Rounds>(x, key);
    put(to_lane<16>(out, at), x);
  }

  template <int Round, int Rounds>
  LOWPREC_DETAIL_AVX2 static void philox_rounds(__m256i& x, uint64_t key) {
    const __m256i multipliers = _mm256_setr_epi64x(philox_multiplier_0, philox_multiplier_1,
                                                   philox_multiplier_0, philox_multiplier_1);
    const long long first = philox_key(key, 0, Round);
    const long long second = philox_key(key, 1, Round);
    const __m256i odd_words = _mm256_xor_si256(_mm256_srli_epi64(x, 32),
                                               _mm256_setr_epi64x(first, second, first, second));
    x = _mm256_xor_si256(_mm256_shuffle_epi32(_mm256_mul_epu32(x, multipliers), 0x1B), odd_words);
    if constexpr (Round + 1 < Rounds) philox_rounds<Round + 1, Rounds>(x, key);
  }
};

}  // namespace lowprec::detail
#endif
