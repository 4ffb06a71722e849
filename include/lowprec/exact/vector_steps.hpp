/// \file
/// The steps of bits.hpp on vectors, which `vec/words.hpp` defines. The bit algorithms must see
/// them declared: argument-dependent lookup on a vector does not reach `detail`.
#pragma once

#include <lowprec/exact/instructions.hpp>

namespace lowprec {

template <class T, int N, class Backend>
class vec;

namespace detail {

template <int N, class Backend>
using words = vec<uint32_t, N, Backend>;

template <class T, int N, class Backend>
LOWPREC_INLINE words<N, Backend> word_of(const vec<T, N, Backend>& x);

template <int N, class Backend>
LOWPREC_INLINE vec<float, N, Backend> float_of(const words<N, Backend>& x);

template <int N, class Backend>
LOWPREC_INLINE auto if_less(const words<N, Backend>& a, const words<N, Backend>& b,
                            const words<N, Backend>& yes, const words<N, Backend>& no);

template <int N, class Backend>
LOWPREC_INLINE auto smaller(const words<N, Backend>& a, const words<N, Backend>& b);

template <int N, class Backend>
LOWPREC_INLINE auto larger(const words<N, Backend>& a, const words<N, Backend>& b);

template <int N, class Backend>
LOWPREC_INLINE auto shift_left(const words<N, Backend>& a, const words<N, Backend>& count);

template <int N, class Backend>
LOWPREC_INLINE auto shift_right(const words<N, Backend>& a, const words<N, Backend>& count);

template <op Op, class T, int N, class Backend, class... Rest, require<is_native_float<T>> = 0>
LOWPREC_INLINE vec<T, N, Backend> compute(const vec<T, N, Backend>& a, const Rest&... rest);

}  // namespace detail
}  // namespace lowprec
