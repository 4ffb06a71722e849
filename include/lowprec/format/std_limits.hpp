/// \file
/// `std::numeric_limits` and `std::hash`, derived from the format's description.
#pragma once

#include <lowprec/format/integral.hpp>

#if LOWPREC_DETAIL_HOSTED
#include <typeindex>  // The lightest header that declares std::hash.
#endif

namespace lowprec::detail {

/// floor(bits * log10(2)), by a ratio that is accurate enough for every count here.
LOWPREC_HOST_DEVICE constexpr int decimal_digits(int bits) { return bits * 30103 / 100000; }

template <class Format>
class limits {
  using type = basic_float<Format>;
  using layout = detail::layout<Format>;

  LOWPREC_HOST_DEVICE static constexpr int floor_log10(double x) {
    int exponent = 0;
    for (; x >= 10; ++exponent) x /= 10;
    for (; x < 1; --exponent) x *= 10;
    return exponent;
  }

 public:
  static constexpr bool is_specialized = true;
  static constexpr bool is_signed = !layout::is_scale;
  static constexpr bool is_integer = false;
  static constexpr bool is_exact = false;
  static constexpr bool is_bounded = true;
  static constexpr bool is_modulo = false;
  static constexpr bool is_iec559 = same<Format, formats::fp16>;
  static constexpr bool has_infinity = layout::has_infinity;
  static constexpr bool has_quiet_NaN = layout::has_nan;
  static constexpr bool has_signaling_NaN = layout::has_infinity && layout::mantissa_bits > 1;
  static constexpr auto has_denorm =
      stdx::numeric_limits<stdx::conditional_t<layout::is_scale, int, float>>::has_denorm;
  static constexpr bool has_denorm_loss = false;
  static constexpr bool traps = false;
  static constexpr bool tinyness_before = false;
  static constexpr auto round_style = stdx::round_to_nearest;
  static constexpr int radix = 2;
  static constexpr int digits = layout::mantissa_bits + 1;
  static constexpr int digits10 = decimal_digits(digits - 1);
  static constexpr int max_digits10 = 2 + decimal_digits(digits);
  static constexpr int min_exponent = layout::normal_exponent + 1;
  static constexpr int max_exponent = layout::top_exponent + 1;
  static constexpr int min_exponent10 = -floor_log10(power_of_two(-layout::normal_exponent));
  static constexpr int max_exponent10 =
      floor_log10(cast<double>(from_code<type>(layout::largest_code)));

  // The parentheses keep Windows' min and max macros off these names.
  LOWPREC_INLINE static constexpr type(min)() noexcept {
    return from_code<type>(layout::is_scale ? 0 : layout::mantissa_mask + 1);
  }
  LOWPREC_INLINE static constexpr type(max)() noexcept {
    return from_code<type>(layout::largest_code);
  }
  LOWPREC_INLINE static constexpr type lowest() noexcept {
    return from_code<type>(layout::is_scale ? 0 : layout::sign_mask | layout::largest_code);
  }
  LOWPREC_INLINE static constexpr type denorm_min() noexcept {
    return from_code<type>(layout::is_scale ? 0 : 1);
  }
  LOWPREC_INLINE static constexpr type epsilon() noexcept {
    constexpr type value{power_of_two(-layout::mantissa_bits)};
    return value;
  }
  LOWPREC_INLINE static constexpr type round_error() noexcept {
    constexpr type value{0.5};
    return value;
  }
  LOWPREC_INLINE static constexpr type infinity() noexcept {
    return from_code<type>(has_infinity ? layout::infinity_code : 0);
  }
  LOWPREC_INLINE static constexpr type quiet_NaN() noexcept {
    return from_code<type>(has_quiet_NaN ? layout::nan_code : 0);
  }
  LOWPREC_INLINE static constexpr type signaling_NaN() noexcept {
    return has_signaling_NaN ? from_code<type>(layout::infinity_code + 1) : quiet_NaN();
  }
};

/// The limits of `T`, as those of a type that is made from one.
template <class Made, class T>
struct limits_like : stdx::numeric_limits<T> {
  using part = stdx::numeric_limits<T>;
  // Named constants, because device code cannot call the standard library's functions.
  static constexpr T values[9] = {(part::min)(),      (part::max)(),     part::lowest(),
                                  part::denorm_min(), part::epsilon(),   part::round_error(),
                                  part::infinity(),   part::quiet_NaN(), part::signaling_NaN()};
  template <int At>
  LOWPREC_INLINE static constexpr Made made() {
    constexpr T value = values[At];
    return Made(value);
  }

  LOWPREC_INLINE static constexpr Made(min)() noexcept { return made<0>(); }
  LOWPREC_INLINE static constexpr Made(max)() noexcept { return made<1>(); }
  LOWPREC_INLINE static constexpr Made lowest() noexcept { return made<2>(); }
  LOWPREC_INLINE static constexpr Made denorm_min() noexcept { return made<3>(); }
  LOWPREC_INLINE static constexpr Made epsilon() noexcept { return made<4>(); }
  LOWPREC_INLINE static constexpr Made round_error() noexcept { return made<5>(); }
  LOWPREC_INLINE static constexpr Made infinity() noexcept { return made<6>(); }
  LOWPREC_INLINE static constexpr Made quiet_NaN() noexcept { return made<7>(); }
  LOWPREC_INLINE static constexpr Made signaling_NaN() noexcept { return made<8>(); }
};

}  // namespace lowprec::detail

/// \cond
#if LOWPREC_DETAIL_HOSTED
template <class Format>
class std::numeric_limits<lowprec::basic_float<Format>> : public lowprec::detail::limits<Format> {};

/// Equal values hash alike, so the two zeros do.
template <class Format>
struct std::hash<lowprec::basic_float<Format>> {
  constexpr std::size_t operator()(lowprec::basic_float<Format> x) const noexcept {
    return static_cast<bool>(x) ? x.bits() : 0U;
  }
};
#endif
/// \endcond
