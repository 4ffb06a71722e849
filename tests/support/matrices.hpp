// The arrays of a quantised matrix on a machine under test.
#pragma once

#include <lowprec/algorithm/matrix.hpp>

#include "machine.hpp"

namespace test {

// Every byte starts as 0x55, so one that is not written shows.
template <class Format>
struct matrix_arrays {
  using item = typename Format::item;
  using scale = typename Format::scale;
  lp::matrix_layout<Format> layout;
  buffer<item> elements;
  buffer<scale> scales;
  buffer<float> tensor_scale;

  template <class Machine>
  matrix_arrays(const Machine& machine, const lp::matrix_layout<Format>& sizes)
      : layout(sizes),
        elements(machine.array(filled<item>(layout.item_count()))),
        scales(machine.array(filled<scale>(layout.scale_count()))),
        tensor_scale(machine.one(0x1p-9F)) {}

  template <class Mode = lp::nearest_even_t>
  [[nodiscard]] lp::quantized_matrix<Format, Mode> matrix(Mode mode = {}) const {
    return {layout, elements, scales, Format::has_tensor_scale ? tensor_scale.data() : nullptr,
            mode};
  }

  [[nodiscard]] std::vector<uint64_t> bits() const {
    std::vector<uint64_t> all = bits_of(elements.read());
    for (const scale one : scales.read()) all.push_back(canonical(one));
    all.push_back(canonical(tensor_scale.value()));
    return all;
  }

 private:
  template <class T>
  static std::vector<T> filled(size_t count) {
    T value;
    std::memset(static_cast<void*>(&value), 0x55, sizeof value);
    return std::vector<T>(count, value);
  }
};

}  // namespace test
