/// \file
/// Makes lowprec's scalars keys of CUB's radix sorts. It includes part of CUB, and so is not part
/// of `lowprec.hpp`; include it before any use of CUB or Thrust on these types.
#pragma once

#include <cub/util_type.cuh>
#include <cub/version.cuh>
#include <lowprec/format/limits.hpp>

namespace lowprec::detail {

/// CUB takes a float's sign from the top bit, and sorts the code of -0 as zero. Formats that differ
/// from that get no traits, so a sort of them does not compile.
template <class Format>
inline constexpr bool sorts_as_float =
    layout<Format>::has_negative_zero&& layout<Format>::bits == bit_count<basic_float<Format>>;

#if CUB_VERSION >= 300000
template <cub::Category Kind, class Bits, class T>
using cub_traits = cub::BaseTraits<Kind, Kind != cub::NOT_A_NUMBER, Bits, T>;
#else
template <cub::Category Kind, class Bits, class T>
using cub_traits = cub::BaseTraits<Kind, Kind != cub::NOT_A_NUMBER, false, Bits, T>;
#endif

template <class Format>
using cub_traits_of = cub_traits<sorts_as_float<Format>     ? cub::FLOATING_POINT
                                 : layout<Format>::is_scale ? cub::UNSIGNED_INTEGER
                                                            : cub::NOT_A_NUMBER,
                                 typename layout<Format>::storage, basic_float<Format>>;

}  // namespace lowprec::detail

/// \cond
#if CUB_VERSION >= 300000
template <class Format>
inline constexpr bool cuda::is_floating_point_v<lowprec::basic_float<Format>> =
    lowprec::detail::sorts_as_float<Format>;
#else
template <class Format>
struct cub::FpLimits<lowprec::basic_float<Format>> {
  LOWPREC_HOST_DEVICE static auto Max() { return (lowprec::detail::limits<Format>::max)(); }
  LOWPREC_HOST_DEVICE static auto Lowest() { return lowprec::detail::limits<Format>::lowest(); }
};
#endif

template <class Format>
struct cub::NumericTraits<lowprec::basic_float<Format>> : lowprec::detail::cub_traits_of<Format> {};
/// \endcond
