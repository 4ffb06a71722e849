/// \file
/// The layer between vectors and back ends: each primitive on lanes of 32 bits, done by a SIMD leaf
/// or lane by lane. With these, the bit algorithms of `format/` run on vectors.
#pragma once

#include <lowprec/format/compare.hpp>
#include <lowprec/vec/ptx_divide.hpp>

namespace lowprec::detail {

template <int N, class Backend>
inline constexpr bool sums_round_to_nearest<words<N, Backend>> = is_simd<Backend> || gpu_arch > 0;

template <op Op>
inline constexpr bool is_comparison = Op >= op::less&& Op <= op::not_less;

template <op Op>
LOWPREC_INLINE uint32_t word_operation(uint32_t a, uint32_t b, uint32_t c = 0, uint32_t d = 0) {
  if constexpr (Op == op::word_add) return a + b;
  if constexpr (Op == op::word_subtract) return a - b;
  if constexpr (Op == op::word_multiply) return a * b;
  if constexpr (Op == op::word_and) return a & b;
  if constexpr (Op == op::word_and_not) return a & ~b;
  if constexpr (Op == op::word_or) return a | b;
  if constexpr (Op == op::word_xor) return a ^ b;
  if constexpr (Op == op::word_smaller) return smaller(a, b);
  if constexpr (Op == op::word_larger) return larger(a, b);
  if constexpr (Op == op::word_shift_left) return shift_left(a, b);
  if constexpr (Op == op::word_shift_right) return shift_right(a, b);
  if constexpr (Op == op::word_select) return a != 0 ? b : c;
  return if_less(a, b, c, d);
}

/// `Op` on each lane of floats, doubles or words. A comparison gives words of all ones or zeros.
template <op Op, class T, int N, class Backend, class... Rest>
LOWPREC_INLINE auto each_lane(const vec<T, N, Backend>& a, const Rest&... rest) {
  vec<stdx::conditional_t<is_comparison<Op>, uint32_t, T>, N, Backend> result;
  if constexpr (has_registers<Backend, N> && sizeof(T) == 4) {
    using registers = registers_of<Backend, N>;
    for_each_register<leaf::apply<Op>, registers, N, registers::width>(result.data(), a.data(),
                                                                       rest.data()...);
  } else {
    LOWPREC_DETAIL_UNROLL
    for (int lane = 0; lane < N; ++lane) {
      if constexpr (is_comparison<Op>) {
        result[lane] = compare<Op>(a[lane], rest[lane]...) ? ~0U : 0U;
      } else if constexpr (is_native_float<T>) {
        result[lane] = compute<Op>(a[lane], rest[lane]...);
      } else {
        result[lane] = word_operation<Op>(a[lane], rest[lane]...);
      }
    }
  }
  return result;
}

template <op Op, class T, int N, class Backend, class... Rest, require<is_native_float<T>>>
LOWPREC_INLINE vec<T, N, Backend> compute(const vec<T, N, Backend>& a, const Rest&... rest) {
  if constexpr (ptx_shares_test<Op, T, N>) {
    vec<T, N, Backend> result;
    const auto long_way = [&]() LOWPREC_INLINE_LAMBDA {
      LOWPREC_DETAIL_UNROLL
      for (int lane = 0; lane < N; ++lane) result[lane] = compute<Op>(a[lane], rest[lane]...);
    };
    ptx_short_way(result, long_way, a, rest...);
    return result;
  } else {
    return each_lane<Op>(a, rest...);
  }
}

template <bool Left, int N, class Backend>
LOWPREC_INLINE words<N, Backend> shift_all(const words<N, Backend>& a, int count) {
  words<N, Backend> result;
  if constexpr (has_registers<Backend, N>) {
    using registers = registers_of<Backend, N>;
    for_each_register<leaf::shift<Left>, registers, N, registers::width>(result.data(), a.data(),
                                                                         count);
  } else {
    LOWPREC_DETAIL_UNROLL
    for (int lane = 0; lane < N; ++lane) result[lane] = Left ? a[lane] << count : a[lane] >> count;
  }
  return result;
}

template <int N, class Backend>
LOWPREC_INLINE auto if_less(const words<N, Backend>& a, const words<N, Backend>& b,
                            const words<N, Backend>& yes, const words<N, Backend>& no) {
  return each_lane<op::word_if_less>(a, b, yes, no);
}

template <int N, class Backend>
LOWPREC_INLINE auto smaller(const words<N, Backend>& a, const words<N, Backend>& b) {
  return each_lane<op::word_smaller>(a, b);
}

template <int N, class Backend>
LOWPREC_INLINE auto larger(const words<N, Backend>& a, const words<N, Backend>& b) {
  return each_lane<op::word_larger>(a, b);
}

template <int N, class Backend>
LOWPREC_INLINE auto shift_left(const words<N, Backend>& a, const words<N, Backend>& count) {
  return each_lane<op::word_shift_left>(a, count);
}

template <int N, class Backend>
LOWPREC_INLINE auto shift_right(const words<N, Backend>& a, const words<N, Backend>& count) {
  return each_lane<op::word_shift_right>(a, count);
}

/// `x & mask`, to be shifted and added. A GPU does those two in one instruction, but only if the
/// compiler cannot move the mask between them.
template <int N, class Backend>
LOWPREC_INLINE words<N, Backend> masked_first(words<N, Backend> x, uint32_t mask) {
#if LOWPREC_DETAIL_GPU
  LOWPREC_DETAIL_UNROLL
  for (int lane = 0; lane < N; ++lane) asm("and.b32 %0, %0, %1;" : "+r"(x[lane]) : "r"(mask));
  return x;
#else
  return each_lane<op::word_and>(x, words<N, Backend>(mask));
#endif
}

/// `x & mask | bits`, which a GPU's compiler would make two instructions of.
template <int N, class Backend>
LOWPREC_INLINE words<N, Backend> masked_under(words<N, Backend> x, uint32_t mask, uint32_t bits) {
#if LOWPREC_DETAIL_GPU
  LOWPREC_DETAIL_UNROLL
  for (int lane = 0; lane < N; ++lane)
    asm("lop3.b32 %0, %0, %1, %2, 0xEA;" : "+r"(x[lane]) : "r"(mask), "r"(bits));
  return x;
#else
  return each_lane<op::word_or>(masked_first(x, mask), words<N, Backend>(bits));
#endif
}

/// Combines the registers of a run of `Lanes` words into one.
template <op Op, int Lanes, class Backend>
LOWPREC_INLINE words<Backend::width, Backend> fold_registers(const uint32_t* run) {
  if constexpr (Lanes == Backend::width) {
    words<Lanes, Backend> result;
    Backend::run(leaf::copy<32, Lanes>{}, 0, result.data(), run);
    return result;
  } else {
    return each_lane<Op>(fold_registers<Op, Lanes / 2, Backend>(run),
                         fold_registers<Op, Lanes / 2, Backend>(run + Lanes / 2));
  }
}

/// Each lane's bits in a word; signed integers are sign-extended.
template <class T, int N, class Backend>
LOWPREC_INLINE words<N, Backend> word_of(const vec<T, N, Backend>& lanes) {
  static_assert(sizeof(T) <= 4);
  loaded_whole<vec<T, N, Backend>> x = lanes;
  words<N, Backend> result;
  if constexpr (is_simd<Backend> || (has_registers<Backend, N> && lane_bits < T >> 4)) {
    using registers = registers_of<Backend, N>;
    constexpr bool is_signed = stdx::is_integral_v<T> && stdx::is_signed_v<T>;
    for_each_register<leaf::widen<lane_bits<T>, is_signed>, registers, N, registers::width>(
        result.data(), x.data());
  } else {
    LOWPREC_DETAIL_UNROLL
    for (int lane = 0; lane < N; ++lane) {
      if constexpr (stdx::is_integral_v<T>) {
        result[lane] = static_cast<uint32_t>(static_cast<int32_t>(x[lane]));
      } else {
        result[lane] = bit_cast<unsigned_for<bit_count<T>>>(x[lane]);
      }
    }
  }
  return result;
}

/// The inverse of word_of. Each word must be less than 2^(the bits of a lane).
template <class T, int N, class Backend>
LOWPREC_INLINE vec<T, N, Backend> from_words(const words<N, Backend>& x) {
  using registers [[maybe_unused]] = registers_of<Backend, N>;
  vec<T, N, Backend> result;
  if constexpr (has_registers<Backend, N> && sizeof(T) == 4) {
    for_each_register<leaf::copy<32, registers::width>, registers, N, registers::width>(
        result.data(), x.data());
  } else if constexpr (is_simd<Backend> || (has_registers<Backend, N> && lane_bits<T> > 4)) {
    for_each_register<leaf::narrow<lane_bits<T>>, registers, N, registers::tile>(result.data(),
                                                                                 x.data());
  } else if constexpr (lane_bits<T> == 4) {
    LOWPREC_DETAIL_UNROLL
    for (int lane = 0; lane < N; lane += 2) {
      result.data()[lane / 2] = static_cast<uint8_t>(x[lane] | x[lane + 1] << 4);
    }
  } else {
    LOWPREC_DETAIL_UNROLL
    for (int lane = 0; lane < N; ++lane) {
      result[lane] = bit_cast<T>(static_cast<unsigned_for<bit_count<T>>>(x[lane]));
    }
  }
  return result;
}

/// The lanes that stand in each word from bit `Shift` up, whatever the other bits are.
template <class T, int Shift = 32 - lane_bits<T>, int N, class Backend>
LOWPREC_INLINE vec<T, N, Backend> from_fields(const words<N, Backend>& x) {
  constexpr int bits = lane_bits<T>;
#if LOWPREC_DETAIL_GPU
  if constexpr (N % 8 == 0) {
    static_assert((Shift + bits) % 8 == 0);
    constexpr uint32_t byte = Shift / 8;
    const auto halves = [](uint32_t low, uint32_t high, uint32_t first, uint32_t second) {
      return __byte_perm(low, high, (first | second << 4) * 0x101 + 0x4400);
    };
    const auto bytes = [&](int lane, int step) {
      return halves(__byte_perm(x[lane], x[lane + step], 0x40 + byte * 0x11),
                    __byte_perm(x[lane + 2 * step], x[lane + 3 * step], 0x40 + byte * 0x11), 0, 1);
    };
    vec<uint32_t, N * bits / 32> packed;
    LOWPREC_DETAIL_UNROLL
    for (int at = 0; at < packed.size; ++at) {
      if constexpr (bits == 16) packed[at] = halves(x[2 * at], x[2 * at + 1], byte, byte + 1);
      if constexpr (bits == 8) packed[at] = bytes(4 * at, 1);
      if constexpr (bits == 4)
        packed[at] = (bytes(8 * at, 2) >> 4 & 0x0F0F0F0FU) | (bytes(8 * at + 1, 2) & 0xF0F0F0F0U);
    }
    return copy_bits<vec<T, N>>(packed);
  }
#endif
  if constexpr (bits == 16 && Shift == 16 && converts<Backend, leaf::top_halves>) {
    vec<T, N, Backend> result;
    for_each_register<leaf::top_halves, Backend, N, 2 * Backend::width>(result.data(), x.data());
    return result;
  } else if constexpr (bits == 8 && Shift == 8 && converts<Backend, leaf::second_bytes>) {
    vec<T, N, Backend> result;
    for_each_register<leaf::second_bytes, Backend, N, Backend::tile>(result.data(), x.data());
    return result;
  } else {
    words<N, Backend> fields = x;
    if constexpr (Shift > 0) fields = shift_all<false>(fields, Shift);
    if constexpr (Shift + bits < 32)
      fields = each_lane<op::word_and>(fields, words<N, Backend>((1U << bits) - 1));
    return from_words<T>(fields);
  }
}

/// Each byte in place of the low byte of `bits`, which is zero.
template <int N, class Backend>
LOWPREC_INLINE words<N, Backend> bytes_under(const vec<uint8_t, N, Backend>& x, uint32_t bits) {
  if constexpr (gpu_arch > 0 && N % 4 == 0) {
    words<N, Backend> result;
#if LOWPREC_DETAIL_GPU
    const auto packed = copy_bits<words<N / 4, Backend>>(x);
    LOWPREC_DETAIL_UNROLL
    for (int lane = 0; lane < N; ++lane)
      result[lane] = __byte_perm(packed[lane / 4], bits, 0x7650U + static_cast<uint32_t>(lane % 4));
#endif
    return result;
  } else {
    return each_lane<op::word_or>(word_of(x), words<N, Backend>(bits));
  }
}

/// `word_of(x) << Shift`.
template <int Shift, class T, int N, class Backend>
LOWPREC_INLINE words<N, Backend> to_fields(const vec<T, N, Backend>& x) {
  if constexpr (same<T, int8_t> && Shift == 8 && converts<Backend, leaf::to_second_bytes>) {
    words<N, Backend> result;
    for_each_register<leaf::to_second_bytes, Backend, N, Backend::width>(result.data(), x.data());
    return result;
  } else {
    return shift_all<true>(word_of(x), Shift);
  }
}

template <int N, class Backend>
LOWPREC_INLINE vec<float, N, Backend> float_of(const words<N, Backend>& x) {
  return from_words<float>(x);
}

/// The memory of a vector as that of another, which may be longer by a lane: to work on two 16-bit
/// lanes in each word. The vectors' lanes then have no common order.
template <class To, class From>
LOWPREC_INLINE To regrouped(const From& from) {
  using backend = typename To::backend_type;
  if constexpr (is_simd<backend>) {
    To to;
    for_each_register<leaf::copy<32, backend::width>, backend, sizeof(To) / 4, backend::width>(
        to.data(), from.data());
    return to;
  } else {
    loaded_whole<From> source = from;
    To to{};
    LOWPREC_DETAIL_MEMCPY(static_cast<void*>(to.data()), source.data(),
                          sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
  }
}

/// Lanes `2 * pair` and `2 * pair + 1` of a narrow type as the GPU packs them.
template <class T, int N>
LOWPREC_INLINE uint32_t packed_pair(const vec<T, N>& lanes, int pair) {
  loaded_whole<vec<T, N>> x = lanes;
  unsigned_for<2 * lane_bits<T>> codes;
  LOWPREC_DETAIL_MEMCPY(&codes, x.data() + pair * (lane_bits<T> == 4 ? 1 : 2), sizeof codes);
  return codes;
}

template <class T, int N>
LOWPREC_INLINE void set_packed_pair(vec<T, N>& x, int pair, uint32_t codes) {
  const auto narrow = static_cast<unsigned_for<2 * lane_bits<T>>>(codes);
  LOWPREC_DETAIL_MEMCPY(static_cast<void*>(x.data() + pair * (lane_bits<T> == 4 ? 1 : 2)), &narrow,
                        sizeof narrow);
}

}  // namespace lowprec::detail

namespace lowprec {

/// \name Bit operations on vectors of `uint32_t`
/// @{

template <int N, class Backend>
LOWPREC_INLINE auto operator&(const vec<uint32_t, N, Backend>& a,
                              const vec<uint32_t, N, Backend>& b) {
  return detail::each_lane<detail::op::word_and>(a, b);
}

template <int N, class Backend>
LOWPREC_INLINE auto operator|(const vec<uint32_t, N, Backend>& a,
                              const vec<uint32_t, N, Backend>& b) {
  return detail::each_lane<detail::op::word_or>(a, b);
}

template <int N, class Backend>
LOWPREC_INLINE auto operator^(const vec<uint32_t, N, Backend>& a,
                              const vec<uint32_t, N, Backend>& b) {
  return detail::each_lane<detail::op::word_xor>(a, b);
}

template <int N, class Backend>
LOWPREC_INLINE auto operator+(const vec<uint32_t, N, Backend>& a,
                              const vec<uint32_t, N, Backend>& b) {
  return detail::each_lane<detail::op::word_add>(a, b);
}

template <int N, class Backend>
LOWPREC_INLINE auto operator-(const vec<uint32_t, N, Backend>& a,
                              const vec<uint32_t, N, Backend>& b) {
  return detail::each_lane<detail::op::word_subtract>(a, b);
}

template <int N, class Backend>
LOWPREC_INLINE auto operator<<(const vec<uint32_t, N, Backend>& a, int count) {
  return detail::shift_all<true>(a, count);
}

template <int N, class Backend>
LOWPREC_INLINE auto operator>>(const vec<uint32_t, N, Backend>& a, int count) {
  return detail::shift_all<false>(a, count);
}

/// @}

}  // namespace lowprec
