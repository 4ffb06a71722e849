/// \file
/// `std::numeric_limits` of an expansion. expansion.hpp includes it, since the standard's own would
/// compile, and give zero for everything.
#pragma once

#include <lowprec/expansion/components.hpp>

namespace lowprec {

template <class T, int N = 2>
class expansion;

namespace detail {

template <class T, int N>
struct expansion_limits : limits_like<expansion<T, N>, T> {
  using word = stdx::numeric_limits<T>;
  static constexpr bool is_iec559 = false;
  static constexpr int digits = N * word::digits;
  static constexpr int digits10 = decimal_digits(digits - 1);
  static constexpr int max_digits10 = 2 + decimal_digits(digits);

  /// Each component is the largest value below half of the last place of the one before.
  LOWPREC_HOST_DEVICE static constexpr expansion<T, N>(max)() noexcept {
    static_assert(word::has_infinity,
                  "lowprec: an expansion of a format without infinity has no simple largest value");
    terms<double, N> parts{};
    double part = cast<double>(limits_like<T, T>::template made<1>());
    for (double& term : parts.at) {
      term = part;
      part *= power_of_two(-word::digits - 1);
    }
    return with_components(parts, stdx::make_index_sequence<static_cast<size_t>(N)>{});
  }
  LOWPREC_HOST_DEVICE static constexpr expansion<T, N> lowest() noexcept { return -(max)(); }

  /// The last of its `digits`, or the least value of a component if that is larger.
  LOWPREC_HOST_DEVICE static constexpr expansion<T, N> epsilon() noexcept {
    return cast<T>(power_of_two(1 - digits), toward_positive_t{});
  }

 private:
  template <size_t... At>
  LOWPREC_HOST_DEVICE static constexpr expansion<T, N> with_components(
      const terms<double, N>& parts, stdx::index_sequence<At...> /*positions*/) {
    return expansion<T, N>::from_components(cast<T>(parts.at[At])...);
  }
};

}  // namespace detail
}  // namespace lowprec

/// \cond
#if LOWPREC_DETAIL_HOSTED
template <class T, int N>
class std::numeric_limits<lowprec::expansion<T, N>>
    : public lowprec::detail::expansion_limits<T, N> {};
#endif
/// \endcond
