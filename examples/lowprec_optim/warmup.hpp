/// \file
/// Warm-ups for an optimizer's `at`. The platform's `log` and `exp` differ in their last bits, so
/// these use exact operations only, and every CPU and GPU gets the same scalars.
#pragma once

#include <lowprec/lowprec.hpp>

namespace lowprec::optim {

/// `step / steps`, and 1 from there on.
LOWPREC_INLINE double warmed_up(uint64_t step, uint64_t steps) {
  return step < steps ? exact::divide(static_cast<double>(step), static_cast<double>(steps)) : 1;
}

namespace detail {

/// `-1 / log(beta)`: the steps in which an average forgets all but 1/e.
LOWPREC_INLINE double lifetime(double beta) {
  using namespace exact;
  const auto nearest = cast<float>(beta);
  if (nearest < 0x1p-126F) return 0;
  // A beta near 1 loses most of its distance from 1 in a float; the second term gives that back.
  const double logarithm =
      add(cast<double>(log(vec<float, 1>(nearest))[0]),
          divide(subtract(beta, cast<double>(nearest)), cast<double>(nearest)));
  return divide(-1.0, logarithm);
}

}  // namespace detail

/// The decay rate whose half-life lies `share` of the way from that of `from` to that of `to`. Its
/// distance from 1 is good to about six digits.
LOWPREC_INLINE double between_half_lives(double from, double to, double share) {
  using namespace exact;
  const double lifetime = add(multiply(subtract(1.0, share), detail::lifetime(from)),
                              multiply(share, detail::lifetime(to)));
  if (lifetime == 0) return 0;
  // exp(-x) is (1 - t) / (1 + t) for t = tanh(x / 2), which keeps its digits when x is small.
  const auto t = cast<double>(tanh(vec<float, 1>(cast<float>(divide(0.5, lifetime))))[0]);
  return divide(subtract(1.0, t), add(1.0, t));
}

}  // namespace lowprec::optim
