/// \file
/// `std::format` on lowprec's types. It needs C++20's `<format>`, and is not part of `lowprec.hpp`.
#pragma once

#include <lowprec/expansion/expansion.hpp>

#if __cplusplus >= 202002L && __has_include(<format>)
#include <algorithm>
#include <charconv>
#include <format>
#include <string_view>

namespace lowprec::detail {

/// The double with the fewest digits that rounds to `x`; but a small whole number keeps all of its.
template <class T>
double shortest_decimal(T x) {
  const auto value = cast<double>(x);
  if (!exact::isfinite(value) || (std::abs(value) < 1e6 && value == std::trunc(value)))
    return value;
  for (int places = 0;; ++places) {
    char text[32];
    const char* end =
        std::to_chars(text, std::end(text), value, std::chars_format::scientific, places).ptr;
    double read = 0;
    std::from_chars(text, end, read);
    // A format without infinity would also take any larger number as its largest.
    if (cast<T>(read).bits() == x.bits() && (layout_of<T>::has_nan || read == value)) return read;
  }
}

/// Writes each item by one specification, between brackets.
template <class Item>
struct list_formatter : std::formatter<Item> {
  template <class Items, class Context>
  auto write(const Items& items, std::string_view separator, Context& context) const {
    for (int at = 0; at < Items::size; ++at) {
      context.advance_to(std::ranges::copy(at == 0 ? "(" : separator, context.out()).out);
      context.advance_to(std::formatter<Item>::format(items[at], context));
    }
    return std::ranges::copy(std::string_view(")"), context.out()).out;
  }
};

}  // namespace lowprec::detail

/// \cond
/// It takes the specifications of a double. Without a precision or a type, it writes the fewest
/// digits that read back as the same value.
template <class Format>
struct std::formatter<lowprec::basic_float<Format>> : std::formatter<double> {
  constexpr auto parse(std::format_parse_context& context) {
    std::string_view rest(context.begin(), context.end());
    const auto end = std::formatter<double>::parse(context);
    rest.remove_suffix(static_cast<size_t>(context.end() - end));
    const size_t alignment = rest.find_last_of("<>^");
    is_shortest_ = rest.find_first_of(".aAeEfFgG", alignment + 1) == rest.npos;
    return end;
  }

  template <class Context>
  auto format(lowprec::basic_float<Format> x, Context& context) const {
    return std::formatter<double>::format(
        is_shortest_ ? lowprec::detail::shortest_decimal(x) : lowprec::cast<double>(x), context);
  }

 private:
  bool is_shortest_ = true;
};

template <class T, int N, class Backend>
struct std::formatter<lowprec::vec<T, N, Backend>> : lowprec::detail::list_formatter<T> {
  template <class Context>
  auto format(const lowprec::vec<T, N, Backend>& x, Context& context) const {
    return this->write(x, ", ", context);
  }
};

template <class T, int N>
struct std::formatter<lowprec::expansion<T, N>> : lowprec::detail::list_formatter<T> {
  template <class Context>
  auto format(const lowprec::expansion<T, N>& x, Context& context) const {
    return this->write(x, " + ", context);
  }
};
/// \endcond
#endif
