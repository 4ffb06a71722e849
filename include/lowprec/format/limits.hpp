/// \file
/// The limits of lowprec's scalars, for the standard library and for CUDA's copy of it. The second
/// is apart because it brings CUDA's own types, and names such as `half`, along.
#pragma once

#include <lowprec/format/std_limits.hpp>

#if LOWPREC_DETAIL_CUDA_STD
#include <cuda/std/limits>

/// \cond
template <class Format>
class cuda::std::numeric_limits<lowprec::basic_float<Format>>
    : public lowprec::detail::limits<Format> {};
/// \endcond
#endif
