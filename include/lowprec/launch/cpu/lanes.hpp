/// \file
/// What the SIMD back ends share: the types that their leaves take, and the address of a lane.
#pragma once

#include <lowprec/random/philox.hpp>
#include <lowprec/vec/vec.hpp>

namespace lowprec::detail {

template <int LaneBits = 32>
LOWPREC_INLINE const char* from_lane(const void* lanes, int at) {
  return static_cast<const char*>(lanes) + at * LaneBits / 8;
}

template <int LaneBits = 32>
LOWPREC_INLINE char* to_lane(void* lanes, int at) {
  return static_cast<char*>(lanes) + at * LaneBits / 8;
}

}  // namespace lowprec::detail
