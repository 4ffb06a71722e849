/// \file
/// Quantising part of a block whose largest magnitude is already known: for a kernel that spreads
/// a block over its threads in its own way, and puts the scale where it likes.
#pragma once

#include <lowprec/scaling/block_scale.hpp>
#include <lowprec/vec/math.hpp>

namespace lowprec {

/// Some elements of a block, and the block's scale.
template <class Elements, class Scale>
struct scaled_lanes {
  Elements elements;
  Scale scale;  ///< What they are multiplied by when read.
};

namespace detail {

/// The reciprocal of a scale of at most 2^126.
LOWPREC_INLINE float reciprocal_of(e8m0 scale) { return float_of((254U - scale.bits()) << 23); }

/// What NVFP4 multiplies a block's values by, and then divides them by. A zero scale stores zeros,
/// without the long way that a GPU divides by infinity.
struct nvfp4_factors {
  float kept;
  float divisor;

  LOWPREC_INLINE nvfp4_factors(fp8_e4m3 scale, float tensor_scale)
      : kept(scale.bits() == 0 ? 0.0F : 1.0F),
        divisor(scale.bits() == 0 ? 1.0F : exact::multiply(cast<float>(scale), tensor_scale)) {}
};

/// Clipping would be a bias, so under stochastic elements an NVFP4 scale rounds up.
template <class Mode>
using nvfp4_scale_mode =
    stdx::conditional_t<is_stochastic<Mode>, toward_positive_t, nearest_even_t>;

}  // namespace detail

/// What the storage `mx` holds for `x` in a block with this `amax`. Larger values saturate.
template <class Element, scale_rule Rule = scale_rule::round_up, int N, class Backend,
          class Mode = nearest_even_t>
LOWPREC_INLINE auto mx_lanes(const vec<float, N, Backend>& x, float amax, const Mode& mode = {}) {
  using element = detail::element_of<Element>;
  const e8m0 scale = mx_scale<element, Rule>(amax);
  auto scaled = x * detail::reciprocal_of(scale);
  if (__builtin_expect(!exact::isfinite(amax), false)) scaled = 0.0F;
  return scaled_lanes<vec<element, N, Backend>, e8m0>{cast<element>(scaled, mode, saturate_t{}),
                                                      scale};
}

/// The same for the storage `nvfp4`, under a scale from nvfp4_tensor_scale().
template <int N, class Backend, class Mode = nearest_even_t>
LOWPREC_INLINE auto nvfp4_lanes(const vec<float, N, Backend>& x, float amax, float tensor_scale,
                                const Mode& mode = {}) {
  const fp8_e4m3 scale = nvfp4_block_scale(amax, tensor_scale, detail::nvfp4_scale_mode<Mode>{});
  const detail::nvfp4_factors factors(scale, tensor_scale);
  return scaled_lanes<vec<fp4_e2m1, N, Backend>, fp8_e4m3>{
      cast<fp4_e2m1>(x * factors.kept / factors.divisor, mode, saturate_t{}), scale};
}

}  // namespace lowprec
