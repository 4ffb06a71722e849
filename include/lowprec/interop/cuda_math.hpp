/// \file
/// `cuda::std`'s mathematical functions on lowprec's types, as it has them for CUDA's own.
#pragma once

#include <lowprec/expansion/expansion.hpp>
#include <lowprec/format/limits.hpp>
#include <lowprec/vec/integral.hpp>

#if LOWPREC_DETAIL_CUDA_STD
/// \cond
namespace cuda::std {

// clang-format off
using lowprec::abs, lowprec::fabs, lowprec::copysign, lowprec::fmin, lowprec::fmax, lowprec::fma,
    lowprec::sqrt, lowprec::exp, lowprec::exp2, lowprec::log, lowprec::tanh, lowprec::erf,
    lowprec::floor, lowprec::ceil, lowprec::trunc, lowprec::round, lowprec::rint, lowprec::nearbyint,
    lowprec::nextafter, lowprec::ldexp, lowprec::frexp, lowprec::isnan, lowprec::isinf,
    lowprec::isfinite, lowprec::isnormal, lowprec::signbit;
// clang-format on
#if LOWPREC_DETAIL_HOSTED
using lowprec::fpclassify;
#endif

// The platform's float function, rounded to the format. These are not in lowprec's namespace, where
// they would take unqualified calls that now go to the C library's function of a double.
#define LOWPREC_F(name)                                                                    \
  template <class Format, class... Same>                                                   \
  LOWPREC_INLINE auto name(lowprec::basic_float<Format> x, Same... rest)                   \
      ->enable_if_t<(is_same_v<Same, decltype(x)> && ...), decltype(x)> {                  \
    return decltype(x)(::name##f(lowprec::cast<float>(x), lowprec::cast<float>(rest)...)); \
  }

// clang-format off
LOWPREC_F(exp2) LOWPREC_F(expm1) LOWPREC_F(log2) LOWPREC_F(log10) LOWPREC_F(log1p) LOWPREC_F(cbrt)
LOWPREC_F(sin) LOWPREC_F(cos) LOWPREC_F(tan) LOWPREC_F(asin) LOWPREC_F(acos) LOWPREC_F(atan)
LOWPREC_F(sinh) LOWPREC_F(cosh) LOWPREC_F(asinh) LOWPREC_F(acosh) LOWPREC_F(atanh) LOWPREC_F(erf)
LOWPREC_F(erfc) LOWPREC_F(lgamma) LOWPREC_F(tgamma) LOWPREC_F(pow) LOWPREC_F(atan2)
LOWPREC_F(hypot) LOWPREC_F(fmod)
// clang-format on
#undef LOWPREC_F

}  // namespace cuda::std
/// \endcond
#endif
