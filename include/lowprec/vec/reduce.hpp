/// \file
/// One number from all the lanes of a vector.
#pragma once

#include <lowprec/vec/math.hpp>

namespace lowprec {
namespace detail {

/// What a reduction of `T` gives.
template <class T>
using total_of = stdx::conditional_t<same<T, double>, double, float>;

template <class T, int N, class Backend>
LOWPREC_INLINE auto as_terms_of_total(const vec<T, N, Backend>& x) {
  static_assert(!stdx::is_integral_v<T>, "lowprec: this reduces floating-point lanes; cast them");
  return cast<total_of<T>>(x);
}

/// The sum of `Lanes` lanes from `first`: neighbours, then neighbouring pairs, and so on.
template <int Lanes, class T, int N, class Backend>
LOWPREC_INLINE T sum_in(const vec<T, N, Backend>& x, int first = 0) {
  if constexpr (Lanes == 1) {
    return x[first];
  } else {
    constexpr int half = 1 << (significant_bits(Lanes - 1) - 1);
    return exact::add(sum_in<half>(x, first), sum_in<Lanes - half>(x, first + half));
  }
}

/// Whether any lane is NaN or has a magnitude above `limit`. That must be rare.
template <int N, class Backend>
LOWPREC_INLINE bool any_beyond(float limit, const vec<float, N, Backend>& x) {
  if constexpr (is_simd<Backend>) {
    const auto room = words<N, Backend>(word_of(limit)) - float_magnitudes(x);
    return any_negative(fold_registers<op::word_or, N, Backend>(room.data()));
  } else {
    return __builtin_expect(largest_magnitude_in<N>(x) > word_of(limit), false);
  }
}

}  // namespace detail

/// The sum of the lanes as a float, or for doubles a double. It adds neighbours, then neighbouring
/// pairs, and so on. Launchers hand a rule vectors of different lengths, so there use block_sum().
template <class T, int N, class Backend>
LOWPREC_INLINE detail::total_of<T> reduce_sum(const vec<T, N, Backend>& x) {
  return detail::sum_in<N>(detail::as_terms_of_total(x));
}

/// The largest magnitude of the lanes, likewise, or NaN if any is. In a rule use block_amax().
template <class T, int N, class Backend>
LOWPREC_INLINE detail::total_of<T> reduce_amax(const vec<T, N, Backend>& x) {
  using namespace detail;
  if constexpr (same<T, double>) {
    uint64_t largest = 0;
    LOWPREC_DETAIL_UNROLL
    for (int lane = 0; lane < N; ++lane) largest = larger(largest, magnitude_of(x[lane]));
    return float_of(largest);
  } else {
    return float_of(largest_magnitude_in<N>(as_terms_of_total(x)));
  }
}

}  // namespace lowprec
