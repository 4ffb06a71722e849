/// \file
/// Reading a vector's bits as another type.
#pragma once

#include <lowprec/vec/words.hpp>

namespace lowprec {

/// With a number type as wide as a lane, gives the vector of that type whose lanes have the same
/// bits: `bit_cast<uint32_t>(floats)`. With any other type as large as the whole vector, such as
/// another `vec` or `uint4`, gives that; a launcher's vectors have no fixed size, and refuse it.
template <class To, class From, int N, class Backend>
LOWPREC_INLINE auto bit_cast(const vec<From, N, Backend>& x) {
  using namespace detail;
  if constexpr (is_number<To> && lane_bits<native_t<To>> == lane_bits<From>) {
    if constexpr (is_simd<Backend> && sizeof(From) <= 4) {
      constexpr uint32_t lane_mask = ~0U >> (32 - lane_bits<From>);
      return from_words<native_t<To>>(word_of(x) & words<N, Backend>(lane_mask));
    } else {
      return copy_bits<vec<native_t<To>, N, Backend>>(x);
    }
  } else {
    static_assert(!is_simd<Backend> && sizeof(To) == sizeof x,
                  "lowprec: bit_cast takes a type as wide as a lane or, outside a rule, as large "
                  "as the whole vector");
    return copy_bits<To>(x);
  }
}

}  // namespace lowprec
