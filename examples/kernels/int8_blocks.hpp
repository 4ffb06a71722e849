// A storage of your own: signed bytes, with one bf16 scale for each 32 of them. It works wherever
// lowprec's storages do, in a pass on any launcher or on a tile in your own kernel.
#pragma once

#include <lowprec/lowprec.hpp>

namespace example {

namespace lp = lowprec;

// [storage]
template <class Mode = lp::nearest_even_t>
struct int8_blocks {
  static constexpr int granule = 32;
  static constexpr lp::noise_usage noise_bits = lp::noise_of<Mode>;
  int8_t* values;
  lp::bf16* scales;

  template <class Visit>
  constexpr void planes(Visit&& visit) {
    lp::visit_array(visit, "values", values, 1);
    lp::visit_array(visit, "scales", scales, granule);
  }

  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    return lp::cast<float>(tile.load(values)) * lp::load_block_scales<granule>(tile, scales);
  }

  template <class Tile>
  LOWPREC_INLINE auto store(const Tile& tile, const typename Tile::floats& x) const {
    // The scale rounds up, so that nothing clips. If it is not finite, neither is its block.
    const auto scale = lp::store_block_scales<granule, lp::toward_positive_t>(
        tile, scales, lp::block_amax<granule>(tile, x) / 127);
    return lp::store_rounded<Mode>(tile, values, x / select(scale == 0, 1, scale)) * scale;
  }
};
// [storage]

}  // namespace example
