/// \file
/// `vec<T, N>`: a few adjacent elements, held by value.
#pragma once

#include <lowprec/format/std_limits.hpp>
#include <lowprec/vec/backend.hpp>

namespace lowprec {
namespace detail {

template <class T>
inline constexpr int lane_bits = bit_count<T>;
template <class Format>
inline constexpr int lane_bits<basic_float<Format>> =
    layout<Format>::bits <= 4 ? 4 : bit_count<basic_float<Format>>;

/// The largest power of two up to 16 that divides a size.
LOWPREC_INLINE constexpr size_t access_width(size_t bytes) {
  return bytes % 16 == 0 ? 16 : bytes & (0 - bytes);
}

template <class Item, size_t Count, class Backend,
          bool InRegisters = is_simd<Backend> && sizeof(Item) == 4>
struct vec_items {
  static constexpr size_t alignment = access_width(sizeof(Item) * Count);
#if LOWPREC_DETAIL_GPU
  // Makes the compiler copy a vector by words. It would otherwise unpack and repack narrow lanes.
  using word = stdx::conditional_t<(sizeof(Item) < 4 && alignment >= 4), uint32_t, Item>;
  union {
    alignas(alignment) word words[sizeof(Item) * Count / sizeof(word)];
    Item values[Count];
  };
#else
  alignas(alignment) Item values[Count];
#endif
};

/// Copied register by register. A compiler's own copy moves smaller pieces through memory, and the
/// next load of a whole register then stalls.
template <class Item, size_t Count, class Backend>
struct vec_items<Item, Count, Backend, true> {
  alignas(16) Item values[Count];

  vec_items() = default;
  LOWPREC_INLINE vec_items(const vec_items& other) { *this = other; }
  LOWPREC_INLINE vec_items& operator=(const vec_items& other) {
    for_each_register<leaf::copy<32, Backend::width>, Backend, Count, Backend::width>(values,
                                                                                      other.values);
    return *this;
  }
};

}  // namespace detail

/// `N` elements of a lowprec or arithmetic type, laid out as an array; 4-bit elements go two to a
/// byte, the first in the low half. Leave `Backend` alone: launchers choose it.
template <class T, int N, class Backend = detail::lanewise>
class vec {
  static constexpr bool packed = detail::lane_bits<T> == 4;
  static_assert(N >= 1 && (!packed || N % 2 == 0),
                "lowprec: a vec has at least one lane, and an even number of 4-bit ones");
  static_assert(!detail::is_foreign<T> || stdx::is_arithmetic_v<T>,
                "lowprec: a vec holds lowprec's types, not CUDA's");
  using item = stdx::conditional_t<packed, uint8_t, T>;
  static constexpr auto item_count = static_cast<size_t>(packed ? N / 2 : N);

 public:
  using value_type = T;
  using backend_type = Backend;
  static constexpr int size = N;
  template <class Other>
  using rebind = vec<Other, N, Backend>;

  vec() = default;

  /// The same value in every lane.
  LOWPREC_INLINE vec(T value) {
    if constexpr (detail::is_simd<Backend> && sizeof(T) == 4) {
      detail::for_each_register<detail::leaf::broadcast, Backend, N, Backend::width>(
          items_.values, detail::bit_cast<uint32_t>(value));
    } else {
      LOWPREC_DETAIL_UNROLL
      for (int lane = 0; lane < N; ++lane) set_in_order(lane, value);
    }
  }

  template <class... Values, detail::require<(N > 1) && sizeof...(Values) == N &&
                                             (stdx::is_convertible_v<Values, T> && ...)> = 0>
  LOWPREC_INLINE constexpr vec(Values... values) : items_{} {
    int lane = 0;
    (set(lane++, static_cast<T>(values)), ...);
  }

  /// From CUDA's packed type with the same bits, such as `__half2`.
  template <class Packed, detail::require<detail::is_foreign<Packed> &&
                                          detail::same<detail::native_t<Packed>, vec>> = 0>
  LOWPREC_INLINE vec(const Packed& theirs) : vec(detail::copy_bits<vec>(theirs)) {}

  /// The vector whose lane `i` is `function(i)`.
  template <class Function>
  LOWPREC_INLINE static vec generate(const Function& function) {
    vec result;
    LOWPREC_DETAIL_UNROLL
    for (int lane = 0; lane < N; ++lane) result.set_in_order(lane, function(lane));
    return result;
  }

  LOWPREC_INLINE constexpr stdx::conditional_t<packed, const T, const T&> operator[](
      int lane) const {
    if constexpr (packed) {
      return T::from_bits(static_cast<uint8_t>(items_.values[lane / 2] >> (lane % 2 * 4)));
    } else {
      return items_.values[slot(lane)];
    }
  }

  /// Half a byte has no address, so write 4-bit lanes with set().
  LOWPREC_INLINE constexpr stdx::conditional_t<packed, const T, T&> operator[](int lane) {
    if constexpr (packed) {
      return static_cast<const vec&>(*this)[lane];
    } else {
      return items_.values[slot(lane)];
    }
  }

  LOWPREC_INLINE constexpr void set(int lane, T value) {
    if constexpr (packed) {
      const int shift = lane % 2 * 4;
      items_.values[lane / 2] =
          static_cast<uint8_t>((items_.values[lane / 2] & (0xF0 >> shift)) | value.bits() << shift);
    } else {
      items_.values[slot(lane)] = value;
    }
  }

  /// The lanes; bytes for a 4-bit type.
  [[nodiscard]] LOWPREC_INLINE constexpr item* data() { return items_.values; }
  [[nodiscard]] LOWPREC_INLINE constexpr const item* data() const { return items_.values; }

 private:
  LOWPREC_INLINE static constexpr int slot(int lane) {
    if constexpr (detail::is_parted<Backend> && sizeof(T) == 4) {
      constexpr int group = 2 * Backend::width;
      return lane - lane % group + lane % 2 * Backend::width + lane % group / 2;
    } else {
      return lane;
    }
  }

  /// Like set(), but never reads a byte that has not been written.
  LOWPREC_INLINE constexpr void set_in_order(int lane, T value) {
    if constexpr (packed) {
      if (lane % 2 == 0) items_.values[lane / 2] = 0;
    }
    set(lane, value);
  }

  detail::vec_items<item, item_count, Backend> items_;
};

/// Two fp4 values in a byte: the element of a packed array.
using fp4x2_e2m1 = vec<fp4_e2m1, 2>;

namespace detail {

template <class T>
inline constexpr bool is_vec = false;
template <class T, int N, class Backend>
inline constexpr bool is_vec<vec<T, N, Backend>> = true;

template <class T>
struct element_for {
  using type = T;
};
template <class T, int N, class Backend>
struct element_for<vec<T, N, Backend>> {
  using type = T;
};

/// The lowprec or arithmetic type of a scalar, or of a vector's lanes, CUDA's included.
template <class T>
using element_of = typename element_for<native_t<T>>::type;

}  // namespace detail
}  // namespace lowprec

/// \cond
// The limits of a lane, in every lane.
#if LOWPREC_DETAIL_HOSTED
template <class T, int N, class Backend>
class std::numeric_limits<lowprec::vec<T, N, Backend>>
    : public lowprec::detail::limits_like<lowprec::vec<T, N, Backend>, T> {};
#endif
/// \endcond
