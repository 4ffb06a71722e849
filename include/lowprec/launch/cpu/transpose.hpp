/// \file
/// Transposing a square on the CPU, in place.
#pragma once

#include <lowprec/config.hpp>

#if LOWPREC_DETAIL_X86
#include <emmintrin.h>
#endif

namespace lowprec::detail {

/// Exchanges two squares of rows of 16 bytes, and transposes each. They may be the same.
template <int Build, size_t Stride, class T, size_t... Rows>
void exchange_squares(T* upper, T* lower, stdx::index_sequence<Rows...> /*rows*/) {
  constexpr size_t side = sizeof...(Rows);
#if LOWPREC_DETAIL_X86
  struct square {
    __m128i rows[side];

    /// Interleaves the upper half of the rows with the lower; log2(side) of these transpose it.
    [[nodiscard]] square interleaved() const {
      return {{zip(rows[Rows / 2], rows[Rows / 2 + side / 2], Rows % 2 == 0)...}};
    }

    static __m128i zip(__m128i a, __m128i b, bool low) {
      if (side == 8) return low ? _mm_unpacklo_epi16(a, b) : _mm_unpackhi_epi16(a, b);
      return low ? _mm_unpacklo_epi32(a, b) : _mm_unpackhi_epi32(a, b);
    }

    void store_transposed(T* to) const {
      const square twice = interleaved().interleaved();
      const square done = side == 8 ? twice.interleaved() : twice;
      (_mm_store_si128(reinterpret_cast<__m128i*>(to + Rows * Stride), done.rows[Rows]), ...);
    }
  };
  const square first{{_mm_load_si128(reinterpret_cast<__m128i*>(upper + Rows * Stride))...}};
  const square second{{_mm_load_si128(reinterpret_cast<__m128i*>(lower + Rows * Stride))...}};
  first.store_transposed(lower);
  second.store_transposed(upper);
#else
  for (size_t row = 0; row < side; ++row) {
    for (size_t column = upper == lower ? row + 1 : 0; column < side; ++column)
      std::swap(upper[row * Stride + column], lower[column * Stride + row]);
  }
#endif
}

/// `values` are aligned to 16 bytes. `Build` keeps apart code that is compiled with different
/// flags.
template <int Build, size_t Side, class T>
__attribute__((flatten, noinline)) void transpose(T* values) {
  constexpr size_t step = 16 / sizeof(T);
  for (size_t top = 0; top < Side; top += step) {
    for (size_t left = top; left < Side; left += step) {
      exchange_squares<Build, Side>(values + top * Side + left, values + left * Side + top,
                                    stdx::make_index_sequence<step>{});
    }
  }
}

}  // namespace lowprec::detail
