/// \file
/// Noise for stochastic rounding, as a pure function of where and when it is used.
///
/// This mapping is part of the stored format and never changes. Element `i` gets the 16-bit field
/// number `i % 8`, counting from the low half of word 0, of Philox4x32-7 with the seed as its key
/// and the counter `{low(i / 8), high(i / 8) + (draw << 29), step, stream}`.
#pragma once

#include <lowprec/random/philox.hpp>
#include <lowprec/vec/words.hpp>

namespace lowprec {

/// Which noise a tensor gets. Replicas that must agree share all three; nothing else should.
struct noise_address {
  uint64_t seed = 0;    ///< One for a run.
  uint32_t step = 0;    ///< Changes each time the same elements are rounded.
  uint32_t stream = 0;  ///< One for each tensor.
};

namespace detail {

inline constexpr int noise_rounds = 7;

template <int Draw>
LOWPREC_INLINE constexpr philox_block noise_counter(const noise_address& address, uint64_t group) {
  static_assert(Draw >= 0 && Draw < 8, "lowprec: an element has the draws 0 to 7");
  return {{static_cast<uint32_t>(group), static_cast<uint32_t>(group >> 32) | uint32_t{Draw} << 29,
           address.step, address.stream}};
}

template <int Draw>
LOWPREC_INLINE constexpr philox_block noise_block(const noise_address& address, uint64_t group) {
  return philox<noise_rounds>(noise_counter<Draw>(address, group), address.seed);
}

/// An element's part of its group's block. Selecting, not indexing, keeps that in a GPU's
/// registers.
LOWPREC_INLINE constexpr uint32_t field_of(const philox_block& block, uint64_t index) {
  const uint32_t even = (index & 4U) == 0 ? block.words[0] : block.words[2];
  const uint32_t odd = (index & 4U) == 0 ? block.words[1] : block.words[3];
  return ((index & 2U) == 0 ? even : odd) >> (index % 2 * 16) & 0xFFFFU;
}

}  // namespace detail

/// The noise of the element with this global index: a rounding mode for `cast`. Each element has
/// eight independent draws, for the different values that one step rounds.
template <int Draw = 0>
LOWPREC_INLINE constexpr random_bits<uint32_t, 16> noise_at(const noise_address& address,
                                                            uint64_t index) {
  return {detail::field_of(detail::noise_block<Draw>(address, index / 8), index)};
}

/// The noise of `N` adjacent elements: a rounding mode for `cast` on a vector. If `N` is a multiple
/// of 8, `index` must be too, and one Philox call serves 8 lanes. With a launcher's back end it
/// must be a multiple of `N`, as a tile's is.
template <int N, int Draw = 0, class Backend = detail::lanewise>
LOWPREC_INLINE random_bits<vec<uint32_t, N, Backend>, 16> noise_lanes(const noise_address& address,
                                                                      uint64_t index) {
  using namespace detail;
  assert((N % 8 != 0 || index % 8 == 0) && "lowprec: these lanes must start at a multiple of 8");
  words<N, Backend> fields;
  if constexpr (is_simd<Backend>) {
    assert(index % N == 0 && "lowprec: these lanes must start at a multiple of N");
    for_each_register<leaf::philox<noise_rounds>, Backend, N, Backend::tile>(
        fields.data(), noise_counter<Draw>(address, index / 8), address.seed);
  } else {
    LOWPREC_DETAIL_UNROLL
    for (int lane = 0; lane < N; lane += N % 8 == 0 ? 8 : 1) {
      if constexpr (N % 8 == 0) {
        const uint64_t group = index / 8 + static_cast<uint64_t>(lane / 8);
        const philox_block block = noise_block<Draw>(address, group);
        LOWPREC_DETAIL_UNROLL
        for (int at = 0; at < 8; ++at)
          fields[lane + at] = block.words[at / 2] >> (at % 2 * 16) & 0xFFFFU;
      } else {
        fields[lane] = noise_at<Draw>(address, index + static_cast<uint64_t>(lane)).bits;
      }
    }
  }
  return {fields};
}

/// The rounding mode of a storage or an array that rounds stochastically: `Bits` bits, from bit
/// `Shift` up, of each element's draw number `Draw`. Values can split a draw to save time.
template <int Draw = 0, int Bits = 16, int Shift = 0>
struct addressed_noise {
  static_assert(Bits >= 1 && Shift >= 0 && Bits + Shift <= 16, "lowprec: a draw has 16 bits");
};

}  // namespace lowprec
