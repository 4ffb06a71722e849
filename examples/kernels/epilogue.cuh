// The end of a matrix product: a warp rounds its fp32 accumulators stochastically, and gets the
// bits that `convert` would give the whole row-major matrix under the same address.
#pragma once

#include <lowprec/lowprec.hpp>

namespace example {

namespace lp = lowprec;

// The accumulators of `Count` m16n8 tensor-core instructions, side by side. Lane t of a warp has
// rows t / 4 and t / 4 + 8 of each, and in those the columns 2 * (t % 4) and the next.
template <int Count>
using fragments = float[Count][4];

// Writes 16 rows from `top` and 8 * Count columns from `left`. `left` and `columns` are even.
template <int Count, class T, class Address>
__device__ void store_stochastically(const fragments<Count>& sums, T* matrix, size_t columns,
                                     size_t top, size_t left, const Address& address) {
  const unsigned lane = threadIdx.x % 32;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    // A row at a time, so that its elements share a Philox call.
    const size_t first = (top + lane / 4 + 8 * half) * columns + left + 2 * (lane % 4);
    const auto indices =
        lp::vec<size_t, 2 * Count>::generate([&](int at) { return first + at / 2 * 8 + at % 2; });
    const auto row = lp::vec<float, 2 * Count>::generate(
        [&](int at) { return sums[at / 2][2 * half + at % 2]; });
    const auto rounded = lp::cast<T>(row, lp::rounding_at(address, indices));
#pragma unroll
    for (int at = 0; at < 2 * Count; at += 2)
      lp::store_aligned(matrix + indices[at], lp::vec<T, 2>{rounded[at], rounded[at + 1]});
  }
}

}  // namespace example
