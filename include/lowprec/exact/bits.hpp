/// \file
/// Integer steps on the bits of floats. `vec` has the same steps on lanes of words, so that each
/// bit algorithm is written once for scalars and vectors.
#pragma once

#include <lowprec/config.hpp>

namespace lowprec::detail {

template <int Bits>
using unsigned_for =
    stdx::conditional_t<(Bits <= 8), uint8_t,
                        stdx::conditional_t<(Bits <= 16), uint16_t,
                                            stdx::conditional_t<(Bits <= 32), uint32_t, uint64_t>>>;

template <class T>
inline constexpr int bit_count = 8 * static_cast<int>(sizeof(T));

template <class T>
inline constexpr bool is_word = same<T, uint32_t> || same<T, uint64_t>;

template <class T>
inline constexpr bool is_native_float = same<T, float> || same<T, double>;

template <class To, class From>
LOWPREC_INLINE constexpr To bit_cast(const From& from) {
  return __builtin_bit_cast(To, from);
}

LOWPREC_INLINE constexpr uint32_t word_of(float x) { return bit_cast<uint32_t>(x); }
LOWPREC_INLINE constexpr uint64_t word_of(double x) { return bit_cast<uint64_t>(x); }
LOWPREC_INLINE constexpr float float_of(uint32_t word) { return bit_cast<float>(word); }
LOWPREC_INLINE constexpr double float_of(uint64_t word) { return bit_cast<double>(word); }

/// `a < b ? yes : no`, reading the words as signed: the comparison that every vector unit has.
template <class Word, require<is_word<Word>> = 0>
LOWPREC_INLINE constexpr Word if_less(Word a, Word b, Word yes, Word no) {
  using signed_word = stdx::make_signed_t<Word>;
  return static_cast<signed_word>(a) < static_cast<signed_word>(b) ? yes : no;
}

template <class Word, require<is_word<Word>> = 0>
LOWPREC_INLINE constexpr Word smaller(Word a, Word b) {
  return if_less(a, b, a, b);
}

template <class Word, require<is_word<Word>> = 0>
LOWPREC_INLINE constexpr Word larger(Word a, Word b) {
  return if_less(a, b, b, a);
}

#if LOWPREC_DETAIL_GPU
// PTX shifts clamp their count for free; the guard that C++ needs would cost two instructions.
template <bool Left>
LOWPREC_INLINE uint32_t ptx_shift(uint32_t word, uint32_t count) {
  uint32_t result;
  if constexpr (Left) {
    asm("shl.b32 %0, %1, %2;" : "=r"(result) : "r"(word), "r"(count));
  } else {
    asm("shr.u32 %0, %1, %2;" : "=r"(result) : "r"(word), "r"(count));
  }
  return result;
}
#endif

/// A shift by any count, read as unsigned: the word's width or more gives zero.
template <bool Left, class Word>
LOWPREC_INLINE constexpr Word shift_out(Word word, Word count) {
#if LOWPREC_DETAIL_GPU
  if constexpr (same<Word, uint32_t>) {
    if (!__builtin_is_constant_evaluated()) return ptx_shift<Left>(word, count);
  }
#endif
  if (count >= Word{bit_count<Word>}) return 0;
  return Left ? word << count : word >> count;
}

template <class Word, require<is_word<Word>> = 0>
LOWPREC_INLINE constexpr Word shift_left(Word word, Word count) {
  return shift_out<true>(word, count);
}

template <class Word, require<is_word<Word>> = 0>
LOWPREC_INLINE constexpr Word shift_right(Word word, Word count) {
  return shift_out<false>(word, count);
}

/// The number of bits up to and including the highest one that is set.
LOWPREC_INLINE constexpr int significant_bits(uint64_t word) {
  int bits = 0;
  for (int step = 32; step > 0; step /= 2) {
    if ((word >> step) != 0) {
      word >>= step;
      bits += step;
    }
  }
  return bits + static_cast<int>(word);
}

/// 2^exponent, for the exponents of normal doubles.
LOWPREC_INLINE constexpr double power_of_two(int exponent) {
  return float_of(static_cast<uint64_t>(exponent + 1023) << 52);
}

}  // namespace lowprec::detail
