/// \file
/// Rounding to fp4 on a GPU that has no instruction for it, mostly in its float units.
#pragma once

#include <lowprec/vec/lane_tests.hpp>

namespace lowprec::detail {

template <class Format, class Mode, int N>
inline constexpr bool ptx_rounds_nibbles =
    gpu_arch > 0 && same<Format, formats::e2m1>&& same<Mode, nearest_even_t>&& N % 8 == 0 &&
    !ptx_encodes_pair<Format, Mode>;

/// As a function of the magnitude `m`, a code is the least of `2m`, `m + 2`, `m / 2 + 4` and 7.
/// Adding 2^23 rounds each to a whole number, ties to even, and leaves that in the float's low
/// bits.
template <class Overflow, int N>
LOWPREC_INLINE vec<fp4_e2m1, N> ptx_round_to_nibbles(vec<float, N> x) {
  constexpr float whole = 0x1p23F;
  if (!same<Overflow, in_range_t> && __builtin_expect(any_nan(x), false)) {
    LOWPREC_DETAIL_UNROLL
    for (int lane = 0; lane < N; ++lane) x[lane] = exact::isnan(x[lane]) ? 6.0F : x[lane];
  }
  vec<uint32_t, N / 8> packed;
  LOWPREC_DETAIL_UNROLL
  for (int word = 0; word < N / 8; ++word) {
    uint32_t codes = 0;
    uint32_t signs = 0;
    LOWPREC_DETAIL_UNROLL
    for (int lane = 8 * word + 7; lane >= 8 * word; --lane) {
      const float m = magnitude_operand(x[lane]);
      uint32_t code =
          smaller(smaller(word_of(exact::fma(m, 2.0F, whole)), word_of(exact::add(m, whole + 2))),
                  word_of(exact::fma(m, 0.5F, whole + 4)));
      if constexpr (!same<Overflow, in_range_t>) code = smaller(code, word_of(whole + 7));
      codes = 16 * codes + (code - word_of(whole));
      signs = signs << 4 | word_of(x[lane]) >> 28;
    }
    packed[word] = codes | (signs & 0x88888888U);
  }
  return copy_bits<vec<fp4_e2m1, N>>(packed);
}

}  // namespace lowprec::detail
