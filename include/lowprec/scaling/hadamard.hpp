/// \file
/// The 16-point Hadamard transform with signs, which spreads a block's outliers before it is
/// quantised. It is orthogonal, so a product is unchanged if both its operands take the same one.
#pragma once

#include <lowprec/reduce/warp.hpp>

namespace lowprec {

/// Takes each run of 16 values `x` to `H (s x) / 4`, where `H` is Sylvester's matrix.
///
/// A vector has a multiple of 16 lanes. On a GPU it may have 8: then two adjacent threads share a
/// run, `first` is the index of a thread's first lane, and the whole warp must call together.
struct hadamard {
  uint16_t signs = 0;  ///< Bit `i` is set if `s[i]` is -1.

  template <int N, class Backend>
  [[nodiscard]] LOWPREC_INLINE vec<float, N, Backend> apply(const vec<float, N, Backend>& x,
                                                            uint32_t first = 0) const {
    return butterflies(x * signed_quarters<N, Backend>(first), first);
  }

  /// The inverse of apply(), to within rounding.
  template <int N, class Backend>
  [[nodiscard]] LOWPREC_INLINE vec<float, N, Backend> undo(const vec<float, N, Backend>& x,
                                                           uint32_t first = 0) const {
    return butterflies(x, first) * signed_quarters<N, Backend>(first);
  }

 private:
  template <int N, class Backend>
  [[nodiscard]] LOWPREC_INLINE vec<float, N, Backend> signed_quarters(uint32_t first) const {
    static_assert(N % 16 == 0 || (N == 8 && LOWPREC_DETAIL_CUDA == 1),
                  "lowprec: a Hadamard transform takes a multiple of 16 lanes, or on the GPU 8");
    if constexpr (N == 8) detail::needs_warp("a Hadamard transform takes a multiple of 16 lanes");
    const uint32_t own = uint32_t{signs} >> (N == 8 ? first & 8U : 0);
    vec<float, N, Backend> factors;
    LOWPREC_DETAIL_UNROLL
    for (int lane = 0; lane < N; ++lane)
      factors[lane] = detail::float_of(detail::word_of(0.25F) | own >> lane % 16 << 31);
    return factors;
  }

  template <int Distance = 1, int N, class Backend>
  LOWPREC_INLINE static vec<float, N, Backend> butterflies(const vec<float, N, Backend>& x,
                                                           [[maybe_unused]] uint32_t first) {
    if constexpr (Distance == 16) {
      return x;
    } else if constexpr (Distance < N) {
      return butterflies<2 * Distance>(
          with_partners<Distance>(x, stdx::make_integer_sequence<int, N>{}), first);
    } else {
      return fma((first & 8U) == 0 ? 1.0F : -1.0F, x, detail::from_next_lane(x));
    }
  }

  template <int Distance, int N, class Backend, int... Lanes>
  LOWPREC_INLINE static vec<float, N, Backend> with_partners(
      const vec<float, N, Backend>& x, stdx::integer_sequence<int, Lanes...> /*lanes*/) {
    using floats = vec<float, N, Backend>;
    return fma(floats(((Lanes & Distance) == 0 ? 1.0F : -1.0F)...), x,
               floats(x[Lanes ^ Distance]...));
  }
};

}  // namespace lowprec
