// RMSNorm that writes MXFP8: y = x / sqrt(mean(x^2) + eps) * gain, by rows.
#pragma once

#include <lowprec/lowprec.hpp>

namespace example {

namespace lp = lowprec;

// Launch it with 32 threads along x and one row for each thread along y. `columns` is a multiple of
// 256, the arrays are aligned to 16 bytes, and `scales` has one item for each 32 elements.
template <class Element>
__global__ void rms_norm(const lp::bf16* x, const lp::bf16* gain, Element* values, lp::e8m0* scales,
                         unsigned rows, unsigned columns, float eps) {
  const unsigned row = blockIdx.x * blockDim.y + threadIdx.y;
  if (row >= rows) return;
  const size_t start = size_t{row} * columns;

  lp::vec<float, 8> squares(0.0F);
  for (unsigned column = 8 * threadIdx.x; column < columns; column += 256) {
    const auto in = lp::cast<float>(lp::load_aligned<8>(x + start + column));
    squares = fma(in, in, squares);
  }
  const float mean = lp::exact::divide(lp::warp_reduce_sum(squares), lp::cast<float>(columns));
  const float factor = lp::exact::divide(1.0F, lp::exact::sqrt(lp::exact::add(mean, eps)));

  for (unsigned column = 8 * threadIdx.x; column < columns; column += 256) {
    const auto y = lp::cast<float>(lp::load_aligned<8>(x + start + column)) * factor *
                   lp::cast<float>(lp::load_aligned<8>(gain + column));
    // Four neighbouring threads hold one block of 32.
    const auto block = lp::mx_lanes<Element>(y, lp::warp_reduce_amax<4>(y));
    lp::store_aligned(values + start + column, block.elements);
    scales[(start + column) / 32] = block.scale;
  }
}

}  // namespace example
