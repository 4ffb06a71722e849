/// \file
/// The CPU launcher's code paths, and which of them this processor can run.
#pragma once

#include <lowprec/launch/cpu/avx512.hpp>
#include <lowprec/launch/cpu/neon.hpp>
#include <lowprec/launch/cpu/parted.hpp>

namespace lowprec {

/// The code paths of the CPU launcher. All give the same bits.
enum class instruction_set : uint8_t {
  best,      ///< The fastest that this processor has.
  portable,  ///< Lane by lane.
  avx2,      ///< With FMA and F16C.
  avx512,    ///< With F, BW, DQ and VL.
  neon,      ///< On AArch64.
};

/// Every path but `best`, from the slowest.
inline constexpr instruction_set instruction_sets[] = {
    instruction_set::portable, instruction_set::avx2, instruction_set::avx512,
    instruction_set::neon};

/// Whether this processor, in this build, can run a path.
inline bool supported(instruction_set set) {
#if LOWPREC_DETAIL_X86
  if (set == instruction_set::avx2) return detail::backends::avx2::supported();
  if (set == instruction_set::avx512) return detail::backends::avx512::supported();
#elif LOWPREC_DETAIL_ARM
  if (set == instruction_set::neon) return true;
#endif
  return set == instruction_set::best || set == instruction_set::portable;
}

/// The path that `set` stands for: itself, unless it is `best`.
inline instruction_set resolve(instruction_set set) {
  if (set != instruction_set::best) return set;
  for (const instruction_set faster : instruction_sets) {
    if (supported(faster)) set = faster;
  }
  return set;
}

inline const char* name(instruction_set set) {
  constexpr const char* names[] = {"best", "portable", "avx2", "avx512", "neon"};
  return names[static_cast<int>(set)];
}

}  // namespace lowprec
