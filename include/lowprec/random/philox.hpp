/// \file
/// Philox4x32, the counter-based generator of Salmon, Moraes, Dror and Shaw (SC 2011).
#pragma once

#include <lowprec/config.hpp>

namespace lowprec {

/// 128 bits: a counter going in, random bits coming out.
struct philox_block {
  uint32_t words[4];  ///< In the order of Random123 and cuRAND.
};

namespace detail {

inline constexpr uint32_t philox_multiplier_0 = 0xD2511F53;
inline constexpr uint32_t philox_multiplier_1 = 0xCD9E8D57;

/// Each half of the key advances by its own constant, with no carry between them.
LOWPREC_INLINE constexpr uint32_t philox_key(uint64_t key, int half, int round) {
  return static_cast<uint32_t>(key >> (32 * half)) +
         static_cast<uint32_t>(round) * (half == 0 ? 0x9E3779B9U : 0xBB67AE85U);
}

}  // namespace detail

/// The random bits of a counter under a key, whose low half is Random123's first key word. Ten
/// rounds is cuRAND's generator; seven is the fewest that its authors found to pass BigCrush.
template <int Rounds = 10>
LOWPREC_INLINE constexpr philox_block philox(philox_block counter, uint64_t key) {
  LOWPREC_DETAIL_UNROLL
  for (int round = 0; round < Rounds; ++round) {
    const uint64_t first = uint64_t{detail::philox_multiplier_0} * counter.words[0];
    const uint64_t second = uint64_t{detail::philox_multiplier_1} * counter.words[2];
    counter = {{
        static_cast<uint32_t>(second >> 32) ^ counter.words[1] ^ detail::philox_key(key, 0, round),
        static_cast<uint32_t>(second),
        static_cast<uint32_t>(first >> 32) ^ counter.words[3] ^ detail::philox_key(key, 1, round),
        static_cast<uint32_t>(first),
    }};
  }
  return counter;
}

}  // namespace lowprec
