/// \file
/// Stream output and input. Host only, and not part of `lowprec.hpp`.
#pragma once

#include <cctype>
#include <istream>
#include <locale>
#include <lowprec/expansion/expansion.hpp>
#include <lowprec/format/limits.hpp>
#include <ostream>
#include <sstream>
#include <string>

namespace lowprec {
namespace detail {

/// Reads what follows `0x`, as `std::hexfloat` writes it. GCC's library would stop at the `x`.
inline long double read_hexadecimal(std::istream& in) {
  const char point = std::use_facet<std::numpunct<char>>(in.getloc()).decimal_point();
  long double significand = 0;
  int digits = 0;
  int digits_before_point = -1;
  for (; std::isxdigit(in.peek()) != 0 || (in.peek() == point && digits_before_point < 0);
       in.get()) {
    const int next = std::tolower(in.peek());
    if (next == point) {
      digits_before_point = digits;
    } else {
      significand = 16 * significand + (next <= '9' ? next - '0' : next - 'a' + 10);
      ++digits;
    }
  }
  short exponent = 0;
  const bool has_exponent =
      digits > 0 && std::tolower(in.get()) == 'p' && std::isspace(in.peek()) == 0;
  const auto flags = in.setf(std::ios_base::dec, std::ios_base::basefield);
  if (has_exponent) in >> exponent;
  in.flags(flags);
  if (!has_exponent) in.setstate(std::ios_base::failbit);
  return std::ldexp(significand,
                    exponent - (digits_before_point < 0 ? 0 : 4 * (digits - digits_before_point)));
}

template <class T>
void read_number(std::istream& in, T& x) {
  const std::istream::sentry ready(in);
  if (!ready) return;
  const bool negative = in.peek() == '-';
  if (negative || in.peek() == '+') in.get();
  const int first = in.peek();
  long double value = 0;
  if (first == '+' || first == '-' || std::isspace(first) != 0) {
    in.setstate(std::ios_base::failbit);
  } else if (std::isalpha(first) != 0) {
    std::string word;
    while (!in.eof() && std::isalpha(in.peek()) != 0)
      word += static_cast<char>(std::tolower(in.get()));
    if (word != "nan" && word != "inf" && word != "infinity") in.setstate(std::ios_base::failbit);
    value = float_of(infinity_bits<double> | (word == "nan" ? uint64_t{1} << 51 : 0));
  } else if (in >> value && value == 0 && !in.eof() && std::tolower(in.peek()) == 'x') {
    value = read_hexadecimal(in.ignore());
  }
  const double magnitude = widen(value);
  if (in) x = cast<T>(negative ? negated(magnitude) : magnitude);
}

/// Whether reading `text` gives `x`; or else `if_refused`, if it cannot be read at all.
template <class T>
bool reads_as(const std::string& text, const std::locale& locale, T x, bool if_refused) {
  std::istringstream in(text);
  in.imbue(locale);
  T read{};
  read_number(in, read);
  return in ? read.bits() == x.bits() || (isnan(read) && isnan(x)) : if_refused;
}

/// Writes with the stream's precision, or with more if reading back needs it.
template <class T>
void write_number(std::ostream& out, T x) {
  std::ostringstream text;
  text.copyfmt(out);
  const auto written = [&](std::streamsize width) {
    text.str("");
    text.width(width);
    text << cast<double>(x);
    return text.str();
  };
  constexpr int needed = std::numeric_limits<T>::max_digits10;
  const bool general = (out.flags() & std::ios_base::floatfield) == std::ios_base::fmtflags{};
  if (general && text.precision() < needed) text.precision(needed);
  if constexpr (is_basic_float<T>) {
    constexpr int enough = 50;  // Places after the point, for the least value of any format.
    while (!general && text.precision() < enough && !reads_as(written(0), text.getloc(), x, true))
      text.precision(text.precision() + 1);
    // Padding with digits can spell another number.
    if (out.fill() != ' ' && !reads_as(written(out.width()), text.getloc(), x, true))
      text.fill(' ');
  }
  out << written(out.width());
}

/// Writes `count` items as one field, so that a width pads the whole.
template <class Items>
std::ostream& write_list(std::ostream& out, const Items& items, int count, const char* separator) {
  std::ostringstream text;
  text.copyfmt(out);
  text.width(0);
  for (int at = 0; at < count; ++at) {
    text << (at == 0 ? "(" : separator);
    if constexpr (std::is_integral_v<typename Items::value_type>) {
      text << +items[at];
    } else {
      write_number(text, items[at]);
    }
  }
  return out << text.str() + ")";
}

}  // namespace detail

/// Writes the value so that it never reads back as another: with more digits than the stream's
/// precision if need be, and padded with spaces if the stream's fill would change it.
template <class Format>
std::ostream& operator<<(std::ostream& out, basic_float<Format> x) {
  detail::write_number(out, x);
  return out;
}

/// Reads a decimal or hexadecimal number as a `long double`, or `inf` or `nan` with any sign, and
/// rounds it to nearest even. On failure `x` is left as it was.
template <class Format>
std::istream& operator>>(std::istream& in, basic_float<Format>& x) {
  detail::read_number(in, x);
  return in;
}

/// Writes `(a, b, ...)`.
template <class T, int N, class Backend>
std::ostream& operator<<(std::ostream& out, const vec<T, N, Backend>& x) {
  return detail::write_list(out, x, N, ", ");
}

/// Writes the components, as `(head + tail)`.
template <class T, int N>
std::ostream& operator<<(std::ostream& out, const expansion<T, N>& x) {
  return detail::write_list(out, x, N, " + ");
}

}  // namespace lowprec
