// What the formats mean, written from their specifications with MPFR. It shares no code with the
// library: it rounds real numbers to a grid, and never touches bits except to read a code.
#pragma once

#include <mpfr.h>

#include <cmath>
#include <cstdint>

#include "specifications.hpp"

namespace oracle {

// Wide enough that sums and products of the formats here are exact.
class real {
 public:
  real(long double x = 0) {
    mpfr_init2(value_, 640);
    mpfr_set_ld(value_, x, MPFR_RNDN);
  }
  real(const real& other) : real() { mpfr_set(value_, other.value_, MPFR_RNDN); }
  real& operator=(real other) {
    mpfr_swap(value_, other.value_);
    return *this;
  }
  ~real() { mpfr_clear(value_); }

  friend real operator+(const real& a, const real& b) { return of(mpfr_add, a.value_, b.value_); }
  friend real operator-(const real& a, const real& b) { return of(mpfr_sub, a.value_, b.value_); }
  friend real operator*(const real& a, const real& b) { return of(mpfr_mul, a.value_, b.value_); }
  friend real operator/(const real& a, const real& b) { return of(mpfr_div, a.value_, b.value_); }
  friend bool operator==(const real& a, const real& b) {
    return mpfr_equal_p(a.value_, b.value_) != 0;
  }
  friend bool operator<(const real& a, const real& b) {
    return mpfr_less_p(a.value_, b.value_) != 0;
  }
  friend real sqrt(const real& a) { return of(mpfr_sqrt, a.value_); }
  friend real abs(const real& a) { return of(mpfr_setsign, a.value_, 0); }
  friend real floor(const real& a) { return of(mpfr_rint_floor, a.value_); }
  friend real ldexp(const real& a, long exponent) { return of(mpfr_mul_2si, a.value_, exponent); }

  [[nodiscard]] double to_double() const { return mpfr_get_d(value_, MPFR_RNDN); }
  [[nodiscard]] long exponent() const { return mpfr_get_exp(value_) - 1; }
  [[nodiscard]] bool is_regular() const { return mpfr_regular_p(value_) != 0; }

 private:
  template <class Function, class... Arguments>
  static real of(Function function, Arguments... arguments) {
    real result;
    function(result.value_, arguments..., MPFR_RNDN);
    return result;
  }

  mpfr_t value_;
};

enum mode {
  nearest_even,
  nearest_away,
  toward_zero,
  toward_positive,
  toward_negative,
  to_odd,
  stochastic
};

// A magnitude between two points of a grid.
struct position {
  double steps = 0;  // Whole steps below it.
  int step_exponent = 0;
  bool exact = true;
  int versus_half = -1;
  double fraction_bits = 0;  // floor(f * 2^32).

  position() = default;
  position(const real& magnitude, int exponent_of_step) : step_exponent(exponent_of_step) {
    const real scaled = ldexp(magnitude, -step_exponent);
    const real whole = floor(scaled);
    const real fraction = scaled - whole;
    steps = whole.to_double();
    exact = fraction == 0;
    versus_half = fraction == 0.5 ? 0 : (fraction < 0.5 ? -1 : 1);
    fraction_bits = floor(ldexp(fraction, 32)).to_double();
  }

  [[nodiscard]] double rounded(int how, bool negative, uint32_t r) const {
    const bool odd = std::fmod(steps, 2) == 1;
    const bool away[] = {versus_half > 0 || (versus_half == 0 && odd),
                         versus_half >= 0,
                         false,
                         !exact && !negative,
                         !exact && negative,
                         !exact && !odd,
                         fraction_bits + r >= 0x1p32};
    return std::ldexp(steps + (away[how] ? 1 : 0), step_exponent);
  }
};

// A number on its way into a format, in any mode.
class rounding {
 public:
  rounding(const real& x, const specification& format)
      : format_(format), value_(x.to_double()), regular_(x.is_regular()) {
    if (!regular_) return;
    const long exponent = std::max<long>(x.exponent(), format.normal_exponent);
    place_ =
        position(abs(x), static_cast<int>(std::min<long>(exponent, 900)) - format.mantissa_bits);
  }

  [[nodiscard]] double result(int how = nearest_even, bool saturate = false, uint32_t r = 0) const {
    const bool negative = std::signbit(value_);
    if (std::isnan(value_) || (format_.kind == scale && negative && (regular_ || value_ != 0))) {
      return format_.kind == only_numbers ? format_.largest : NAN;
    }
    double magnitude = regular_ ? place_.rounded(how, negative, r) : std::fabs(value_);
    if (magnitude > format_.largest) {
      const bool inward = how == toward_zero || how == to_odd ||
                          how == (negative ? toward_positive : toward_negative);
      const double beyond = format_.kind == with_infinity ? INFINITY : NAN;
      magnitude = saturate || format_.kind == only_numbers || (regular_ && inward) ? format_.largest
                                                                                   : beyond;
    }
    if (format_.kind == scale) return magnitude == 0 ? 0x1p-127 : magnitude;
    return negative && (magnitude != 0 || format_.kind != one_zero) ? -magnitude : magnitude;
  }

  // The least noise that rounds it away from zero, if any does.
  [[nodiscard]] uint32_t threshold() const {
    return static_cast<uint32_t>(0 - static_cast<uint64_t>(place_.fraction_bits));
  }

 private:
  specification format_;
  double value_;
  bool regular_;
  position place_;
};

template <class T>
double nearest(const real& x) {
  return rounding(x, specification_of<T>).result();
}

}  // namespace oracle
