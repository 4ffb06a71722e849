// A kernel of your own that writes what a scaled product reads: here, a squared ReLU.
#pragma once

#include <lowprec/storage/quantized_matrix.hpp>

namespace example {

namespace lp = lowprec;

// [kernel]
// Launch it with a warp for each of `out.layout().scale_rows()`, so that it writes the padding too.
template <class Format>
__global__ void squared_relu(const lp::bf16* in, lp::quantized_matrix<Format> out) {
  const uint32_t row = blockIdx.x;
  const uint32_t columns = out.layout().columns();
  for (uint32_t start = 0; start < columns; start += 8 * 32) {
    const auto tile =
        lp::partial_tile<8>(start + 8 * threadIdx.x, row < out.layout().rows() ? columns : 0);
    const auto x = lp::cast<float>(tile.load(in + size_t{row} * columns));
    out.row(row).store(tile, select(x < 0, 0, x * x));
  }
}
// [kernel]

}  // namespace example
