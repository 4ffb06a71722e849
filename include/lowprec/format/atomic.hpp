/// \file
/// Atomic addition for the 16-bit types, in device code.
#pragma once

#include <lowprec/format/arithmetic.hpp>

#if LOWPREC_DETAIL_CUDA
namespace lowprec {

/// Adds `value` to `*address` in global or shared memory, rounding once, and returns the old value.
/// The order in which threads add is not fixed, so neither are the bits of a total.
template <class Format>
__device__ inline basic_float<Format> atomic_add(basic_float<Format>* address,
                                                 basic_float<Format> value) {
  using type = basic_float<Format>;
  static_assert(sizeof(type) == 2, "lowprec: atomic_add takes a 16-bit format");
  uint16_t old = 0;
  if constexpr (detail::same<type, fp16>) {
    asm volatile("atom.add.noftz.f16 %0, [%1], %2;"
                 : "=h"(old)
                 : "l"(address), "h"(value.bits())
                 : "memory");
  } else if constexpr (detail::same<type, bf16> && detail::gpu_arch >= 900) {
    asm volatile("atom.add.noftz.bf16 %0, [%1], %2;"
                 : "=h"(old)
                 : "l"(address), "h"(value.bits())
                 : "memory");
  } else {
    // Comparing bits, not values, lets a NaN end the loop.
    old = *reinterpret_cast<volatile uint16_t*>(address);
    uint16_t expected = 0;
    do {
      expected = old;
      asm volatile("atom.cas.b16 %0, [%1], %2, %3;"
                   : "=h"(old)
                   : "l"(address), "h"(expected), "h"((type::from_bits(expected) + value).bits())
                   : "memory");
    } while (old != expected);
  }
  return type::from_bits(old);
}

/// The same for each lane of a vector. Each lane's addition is atomic, but the whole is not.
template <class Format, int N, class Backend>
__device__ inline auto atomic_add(vec<basic_float<Format>, N, Backend>* address,
                                  vec<basic_float<Format>, N, Backend> value) {
  constexpr bool in_pairs = N % 2 == 0 && detail::is_16_bit_builtin<Format> &&
                            detail::gpu_arch >= (detail::same<Format, formats::fp16> ? 1 : 900);
  LOWPREC_DETAIL_UNROLL
  for (int lane = 0; lane < N; lane += in_pairs ? 2 : 1) {
    if constexpr (in_pairs) {
      const uint32_t pair = value[lane].bits() | uint32_t{value[lane + 1].bits()} << 16;
      const auto* place = address->data() + lane;
      uint32_t old = 0;
      if constexpr (detail::same<Format, formats::fp16>) {
        asm volatile("atom.add.noftz.f16x2 %0, [%1], %2;"
                     : "=r"(old)
                     : "l"(place), "r"(pair)
                     : "memory");
      } else {
        asm volatile("atom.add.noftz.bf16x2 %0, [%1], %2;"
                     : "=r"(old)
                     : "l"(place), "r"(pair)
                     : "memory");
      }
      LOWPREC_DETAIL_MEMCPY(static_cast<void*>(value.data() + lane), &old, sizeof old);
    } else {
      value[lane] = atomic_add(address->data() + lane, value[lane]);
    }
  }
  return value;
}

}  // namespace lowprec
#endif
