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

}  // namespace lowprec
#endif
