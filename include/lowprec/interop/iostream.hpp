/// \file
/// Stream output and input. Host only, and not part of `lowprec.hpp`.
#pragma once

#include <cctype>
#include <istream>
#include <lowprec/expansion/expansion.hpp>
#include <lowprec/format/limits.hpp>
#include <ostream>
#include <sstream>
#include <string>

namespace lowprec {
namespace detail {

/// Writes with the stream's precision, or with more if reading back needs it.
template <class T>
void write_number(std::ostream& out, T x) {
  const std::streamsize precision = out.precision();
  constexpr int needed = std::numeric_limits<T>::max_digits10;
  const bool general = (out.flags() & std::ios_base::floatfield) == std::ios_base::fmtflags{};
  if (general && precision < needed) out.precision(needed);
  out << cast<double>(x);
  out.precision(precision);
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

/// Writes the value with enough digits to read it back, unless the stream asks for fixed or
/// scientific notation.
template <class Format>
std::ostream& operator<<(std::ostream& out, basic_float<Format> x) {
  detail::write_number(out, x);
  return out;
}

/// Reads a number as a `long double`, or `inf` or `nan` with any sign, and rounds it to nearest
/// even. On failure `x` is left as it was.
template <class Format>
std::istream& operator>>(std::istream& in, basic_float<Format>& x) {
  const std::istream::sentry ready(in);
  if (!ready) return in;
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
    const uint64_t bits = detail::infinity_bits<double> | (word == "nan" ? uint64_t{1} << 51 : 0);
    value = detail::float_of(bits);
  } else {
    in >> value;
  }
  const double magnitude = detail::widen(value);
  if (in) x = cast<basic_float<Format>>(negative ? detail::negated(magnitude) : magnitude);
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
