/// \file
/// Questions about number types, asked before any of them is defined.
#pragma once

#include <lowprec/format/description.hpp>

namespace lowprec {

template <class Format>
class basic_float;

/// Names the lowprec type whose bits a foreign type shares. Casts, loads, stores and launchers
/// accept any type for which this is specialised, as it is for CUDA's.
template <class T>
struct same_bits_as {
  using type = T;  ///< The lowprec type.
};

namespace detail {

template <class T>
using native_t = typename same_bits_as<stdx::remove_cv_t<T>>::type;

template <class T>
inline constexpr bool is_foreign = !same<native_t<T>, stdx::remove_cv_t<T>>;

/// Copies the bits; `bit_cast` refuses CUDA's pairs, which are not trivially copyable.
template <class To, class From>
LOWPREC_INLINE To copy_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From), "lowprec: these two types differ in size");
  To to;
  LOWPREC_DETAIL_MEMCPY(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof to);
  return to;
}

template <class T>
struct format_for {
  using type = void;
};
template <class Format>
struct format_for<basic_float<Format>> {
  using type = Format;
};
template <>
struct format_for<float> {
  using type = formats::fp32;
};
template <>
struct format_for<double> {
  using type = formats::fp64;
};

template <class T>
using format_of = typename format_for<T>::type;

template <class T>
using layout_of = layout<format_of<T>>;

template <class T>
inline constexpr bool is_basic_float = false;
template <class Format>
inline constexpr bool is_basic_float<basic_float<Format>> = true;

template <class T>
inline constexpr bool is_scale = false;
template <class Format>
inline constexpr bool is_scale<basic_float<Format>> = layout<Format>::is_scale;

template <class T>
inline constexpr bool is_number = stdx::is_arithmetic_v<T> || is_basic_float<native_t<T>>;

/// Whether `From` is a lowprec type and `To` a floating-point type that holds all of its values.
template <class From, class To>
inline constexpr bool widens = false;
template <class From, class To>
inline constexpr bool widens<basic_float<From>, To> = stdx::is_floating_point_v<To>;
template <class From, class To>
inline constexpr bool widens<basic_float<From>, basic_float<To>> = format_fits<From, To>;

}  // namespace detail
}  // namespace lowprec
