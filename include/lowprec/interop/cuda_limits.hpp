/// \file
/// The limits of vectors and expansions, for CUDA's copy of the standard library.
#pragma once

#include <lowprec/expansion/expansion.hpp>
#include <lowprec/format/limits.hpp>

/// \cond
#if LOWPREC_DETAIL_CUDA_STD
template <class T, int N, class Backend>
class cuda::std::numeric_limits<lowprec::vec<T, N, Backend>>
    : public lowprec::detail::limits_like<lowprec::vec<T, N, Backend>, T> {};

template <class T, int N>
class cuda::std::numeric_limits<lowprec::expansion<T, N>>
    : public lowprec::detail::expansion_limits<T, N> {};
#endif
/// \endcond
