/// \file
/// Storages with a scale for each block: the MX formats and NVFP4. A value that is not finite gives
/// its block a NaN scale, so that all of it reads as NaN.
#pragma once

#include <lowprec/scaling/quantize_lanes.hpp>
#include <lowprec/storage/blocks.hpp>

namespace lowprec {

/// Blocks of 32 elements under a power of two: MXFP8, MXFP6, or with `fp4x2_e2m1` MXFP4. With
/// `KeepPositive`, a positive value that would round to zero is stored as the smallest element.
template <class Item, class Mode = nearest_even_t, scale_rule Rule = scale_rule::round_up,
          bool KeepPositive = false>
struct mx {
  static constexpr int granule = 32;
  static constexpr noise_usage noise_bits = noise_of<Mode>;
  Item* values;
  detail::scale_beside<Item, e8m0>* scales;  ///< One for each block; the last may be short.

  template <class Visit>
  LOWPREC_DETAIL_HOST constexpr void planes(Visit&& visit) {
    visit_array(visit, "values", values, detail::elements_per_item<Item>);
    visit_array(visit, "scales", scales, granule);
  }

  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    using blocks = detail::blocks_of<granule, Tile>;
    return cast<float>(tile.load(values)) * blocks::spread(blocks::load_scales(tile, scales));
  }

  template <class Tile>
  LOWPREC_INLINE auto store(const Tile& tile, const typename Tile::floats& x) const {
    using namespace detail;
    using blocks = blocks_of<granule, Tile>;
    using element = element_of<Item>;
    using words = typename Tile::words;
    const auto amax = blocks::largest_magnitudes(tile, x);
    auto scale = amax;
    auto reciprocal = amax;
    bool all_finite = true;
    LOWPREC_DETAIL_UNROLL
    for (int block = 0; block < blocks::count; ++block) {
      const e8m0 power = mx_scale<element, Rule>(amax[block]);
      blocks::store_scale(tile, block, scales, power);
      all_finite &= exact::isfinite(amax[block]);
      scale[block] = cast<float>(power);
      reciprocal[block] = reciprocal_of(power);
    }
    auto scaled = x * blocks::spread(reciprocal);
    if constexpr (KeepPositive) {
      constexpr uint32_t least = word_of(cast<float>(from_code<element>(1)));
      scaled = float_of(larger(
          word_of(scaled), if_less(words(0U), word_of(x), words(least), words(sign_bit<float>))));
    }
    if (__builtin_expect(!all_finite, false)) {
      scaled = select(isfinite(blocks::spread(amax)), scaled, 0);
    }
    using overflow = stdx::conditional_t<Rule == scale_rule::ocp, saturate_t, in_range_t>;
    return store_rounded<Mode, overflow>(tile, values, scaled) * blocks::spread(scale);
  }
};

/// Blocks of 16 fp4 elements under an e4m3 scale, under one fp32 scale for the tensor. A block's
/// scale rounds to nearest; or up if `Mode` is stochastic, since clipping would be a bias.
template <class Item = fp4x2_e2m1, class Mode = nearest_even_t>
struct nvfp4 {
  static_assert(detail::same<detail::element_of<Item>, fp4_e2m1>, "lowprec: NVFP4 holds fp4_e2m1");
  static constexpr int granule = 16;
  static constexpr noise_usage noise_bits = noise_of<Mode>;
  Item* values;
  detail::scale_beside<Item, fp8_e4m3>* scales;  ///< One for each block; the last may be short.
  const float* tensor_scale;                     ///< From nvfp4_tensor_scale().

  template <class Visit>
  LOWPREC_DETAIL_HOST constexpr void planes(Visit&& visit) {
    visit_array(visit, "values", values, detail::elements_per_item<Item>);
    visit_array(visit, "scales", scales, granule);
    visit_array(visit, "tensor_scale", tensor_scale, 0);
  }

  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    using blocks = detail::blocks_of<granule, Tile>;
    // The first product is exact, so each value is rounded once.
    return cast<float>(tile.load(values)) * blocks::spread(blocks::load_scales(tile, scales)) *
           *tensor_scale;
  }

  template <class Tile>
  LOWPREC_INLINE auto store(const Tile& tile, const typename Tile::floats& x) const {
    using namespace detail;
    using blocks = blocks_of<granule, Tile>;
    using scale_mode = nvfp4_scale_mode<decltype(tile.rounding(Mode{}))>;
    const float outer = *tensor_scale;
    auto scale = blocks::largest_magnitudes(tile, x);
    auto divisor = scale;
    auto kept = scale;
    LOWPREC_DETAIL_UNROLL
    for (int block = 0; block < blocks::count; ++block) {
      const fp8_e4m3 inner = nvfp4_block_scale(scale[block], outer, scale_mode{});
      blocks::store_scale(tile, block, scales, inner);
      scale[block] = cast<float>(inner);
      const nvfp4_factors factors(inner, outer);
      divisor[block] = factors.divisor;
      kept[block] = factors.kept;
    }
    return store_rounded<Mode, saturate_t>(tile, values,
                                           x * blocks::spread(kept) / blocks::spread(divisor)) *
           blocks::spread(scale) * outer;
  }
};

}  // namespace lowprec
