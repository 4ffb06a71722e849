/// \file
/// `cast` on vectors.
#pragma once

#include <lowprec/vec/words.hpp>

namespace lowprec {
namespace detail {

template <class Mode>
LOWPREC_INLINE auto mode_of_lane(const Mode& mode, [[maybe_unused]] int lane) {
  if constexpr (is_stochastic<Mode>) {
    return random_bits<uint32_t, Mode::count>{mode.bits[lane]};
  } else {
    return mode;
  }
}

template <class T, int N, class Backend>
LOWPREC_INLINE vec<float, N, Backend> to_floats(const vec<T, N, Backend>& x) {
  vec<float, N, Backend> result;
  if constexpr (is_simd<Backend> && is_16_bit_builtin<format_of<T>>) {
    for_each_register<leaf::to_floats<T>, Backend, N, Backend::width>(result.data(), x.data());
  } else if constexpr (is_simd<Backend>) {
    return float_of(decode<format_of<T>>(word_of(x)));
  } else if constexpr ((ptx_decodes<format_of<T>> || (gpu_arch > 0 && same<T, bf16>)) &&
                       N % 2 == 0) {
    LOWPREC_DETAIL_UNROLL
    for (int lane = 0; lane < N; lane += 2) {
      const uint32_t codes = packed_pair(x, lane / 2);
      float_pair wide{float_of(codes << 16), float_of(codes & 0xFFFF0000U)};
      if constexpr (!same<T, bf16>) wide = ptx_decode_pair<format_of<T>>(codes);
      result[lane] = wide.low;
      result[lane + 1] = wide.high;
    }
  } else {
    LOWPREC_DETAIL_UNROLL
    for (int lane = 0; lane < N; ++lane) result[lane] = widen(x[lane]);
  }
  return result;
}

/// A vector rounded to a format, and its value as floats again. The unused half costs nothing.
template <class T, int N, class Backend>
struct rounded {
  vec<T, N, Backend> narrow;
  vec<float, N, Backend> wide;
};

/// Rounds floats to a lowprec type other than e8m0.
template <class To, class Overflow = overflow_t, int N, class Backend, class Mode>
LOWPREC_INLINE rounded<To, N, Backend> round_floats(const vec<float, N, Backend>& x,
                                                    const Mode& mode) {
  using format = format_of<To>;
  constexpr bool has_leaf =
      same<To, fp16> && same<Mode, nearest_even_t> && !same<Overflow, saturate_t>;
  if constexpr (is_simd<Backend> && same<To, bf16> && same<Overflow, overflow_t>) {
    // Only a NaN's low bits could carry it astray, and NaNs are rare enough for a branch.
    vec<float, N, Backend> tame;
    for_each_register<leaf::tame_nans, Backend, N, 2 * Backend::width>(tame.data(), x.data());
    return round_floats<To, in_range_t>(tame, mode);
  } else if constexpr (is_simd<Backend> && !has_leaf) {
    const auto codes = encode<format, formats::fp32, Overflow>(word_of(x), mode);
    return {from_words<To>(codes), float_of(decode<format>(codes))};
  } else {
    vec<To, N, Backend> narrow{};
    if constexpr (is_simd<Backend>) {
      for_each_register<leaf::to_fp16, Backend, N, 2 * Backend::width>(narrow.data(), x.data());
    } else if constexpr (ptx_helps_noise<format, Mode, Overflow> && N % 2 == 0) {
      vec<float, N> wide;
      LOWPREC_DETAIL_UNROLL
      for (int lane = 0; lane < N; ++lane)
        wide[lane] = round_by_noise<format>(x[lane], mode_of_lane(mode, lane));
      return {round_floats<To, Overflow>(wide, nearest_even_t{}).narrow, wide};
    } else if constexpr (ptx_encodes_pair<format, Mode> && N % 2 == 0) {
      LOWPREC_DETAIL_UNROLL
      for (int lane = 0; lane < N; lane += 2) {
        set_packed_pair(narrow, lane / 2,
                        ptx_encode_pair<format, Mode, Overflow>(x[lane], x[lane + 1]));
      }
    } else {
      LOWPREC_DETAIL_UNROLL
      for (int lane = 0; lane < N; ++lane) {
        narrow.set(lane, cast<To>(x[lane], mode_of_lane(mode, lane), Overflow{}));
      }
    }
    return {narrow, to_floats(narrow)};
  }
}

}  // namespace detail

/// Casts each lane to the element type of `To`. For stochastic rounding, pass `random_bits` that
/// hold a vector of words: lanes must not share their noise.
template <class To, class From, int N, class Backend, class Mode = nearest_even_t,
          class Overflow = overflow_t>
LOWPREC_INLINE auto cast(const vec<From, N, Backend>& x, [[maybe_unused]] Mode mode = {},
                         [[maybe_unused]] Overflow overflow = {}) {
  using namespace detail;
  using element = element_of<To>;
  check_rounding<Mode, Overflow>();
  static_assert(!same<Mode, stochastic>,
                "lowprec: lanes must not share noise; pass random_bits<vec<uint32_t, N>, Bits>");
  constexpr bool from_floats = is_basic_float<From> || same<From, float>;
  if constexpr (is_foreign<To> && is_vec<native_t<To>>) {
    return copy_bits<To>(cast<element>(x, mode, overflow));
  } else if constexpr (same<element, From> && same<Overflow, overflow_t>) {
    return x;
  } else if constexpr (same<element, float> && from_floats && same<Overflow, overflow_t>) {
    return to_floats(x);
  } else if constexpr (is_basic_float<element> && !is_scale<element> && from_floats) {
    return round_floats<element, Overflow>(cast<float>(x), mode).narrow;
  } else {
    vec<element, N, Backend> result{};
    LOWPREC_DETAIL_UNROLL
    for (int lane = 0; lane < N; ++lane) {
      result.set(lane, cast<element>(x[lane], mode_of_lane(mode, lane), overflow));
    }
    return result;
  }
}

/// Casts one of CUDA's packed types, such as `__half2`, as the vector with the same bits.
template <class To, class From, class... Options,
          detail::require<detail::is_foreign<From> && detail::is_vec<detail::native_t<From>>> = 0>
LOWPREC_INLINE auto cast(const From& x, Options... options) {
  return cast<To>(detail::copy_bits<detail::native_t<From>>(x), options...);
}

}  // namespace lowprec
