/// \file
/// A pointer and a length, as C++20's `std::span`.
#pragma once

#include <lowprec/config.hpp>
#include <utility>

namespace lowprec {
namespace detail {

template <class T>
constexpr T* raw_pointer(T* pointer) {
  return pointer;
}

/// Thrust's `device_ptr` and its kin.
template <class Pointer>
constexpr auto raw_pointer(const Pointer& pointer) -> decltype(pointer.get()) {
  return pointer.get();
}

template <class Array>
using item_of = stdx::remove_pointer_t<decltype(raw_pointer(stdx::declval<Array&>().data()))>;

}  // namespace detail

/// An array that the caller owns, in host or device memory.
template <class T>
class span {
 public:
  constexpr span() = default;

  constexpr span(T* data, size_t size) : data_(data), size_(size) {}

  /// The items of anything with `data()` and `size()`, `thrust::device_vector` included.
  template <class Array,
            detail::require<stdx::is_convertible_v<detail::item_of<Array> (*)[], T (*)[]>> = 0>
  constexpr span(Array&& array)
      : data_(detail::raw_pointer(array.data())), size_(static_cast<size_t>(array.size())) {}

  [[nodiscard]] constexpr T* data() const { return data_; }
  [[nodiscard]] constexpr size_t size() const { return size_; }
  [[nodiscard]] constexpr T* begin() const { return data_; }
  [[nodiscard]] constexpr T* end() const { return data_ + size_; }
  constexpr T& operator[](size_t at) const { return data_[at]; }  ///< An item in host memory.

 private:
  T* data_ = nullptr;
  size_t size_ = 0;
};

/// Deduces the item from a container.
template <class Array>
span(Array&& array) -> span<detail::item_of<Array>>;

}  // namespace lowprec
