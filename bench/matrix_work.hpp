// The matrix quantisers, and the step that quantises, for either launcher's benchmark.
#pragma once

#include <lowprec/algorithm/matrix.hpp>
#include <string>

namespace bench {

namespace lp = lowprec;

// A matrix of this many elements is as near to square as powers of two allow.
inline size_t columns_for(size_t size) {
  size_t columns = 32;
  while (columns * columns < size) columns *= 2;
  return columns;
}

// `Array<T>(count)` is memory of the launcher's.
template <class Format, template <class> class Array>
struct quantized_arrays {
  lp::matrix_layout<Format> layout;
  Array<typename Format::item> elements = Array<typename Format::item>(layout.item_count());
  Array<typename Format::scale> scales = Array<typename Format::scale>(layout.scale_count());
  Array<float> tensor_scale = Array<float>(1);
  lp::quantized_matrix<Format> matrix{layout, elements, scales,
                                      Format::has_tensor_scale ? tensor_scale.data() : nullptr};

  quantized_arrays(size_t rows, size_t columns) : layout(rows, columns) {}
};

// Calls `visit(name, a value of the format)`.
template <class Visit>
void for_each_format(const Visit& visit) {
  using namespace lp::matrix_formats;
  visit(std::string("mxfp8"), mxfp8{});
  visit(std::string("mxfp4"), mxfp4{});
  visit(std::string("nvfp4"), nvfp4{});
  visit(std::string("nvfp4_16x16"), nvfp4_16x16{});
  visit(std::string("fp8_rowwise"), fp8_rowwise{});
  visit(std::string("fp8_1x128"), fp8_1x128{});
  visit(std::string("fp8_128x128"), fp8_128x128{});
}

}  // namespace bench
