/// \file
/// A value held as the unevaluated sum of two narrow floats, as in the Collage paper.
#pragma once

#include <lowprec/storage/plain.hpp>

namespace lowprec {

/// The value rounded to nearest, which the model reads, and what that left over. A non-finite head
/// has a zero tail.
template <class Item>
struct pair {
  static_assert(detail::elements_per_item<Item> == 1,
                "lowprec: a pair has one element to an item; write pair<bf16>, not a packed type");
  using item_type = Item;
  static constexpr int granule = 1;
  Item* head;
  Item* tail;

  template <class Visit>
  LOWPREC_DETAIL_HOST constexpr void planes(Visit&& visit) {
    visit_array(visit, "values", head, 1);
    visit_array(visit, "tail", tail, 1);
  }

  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    return cast<float>(tile.load(head)) + cast<float>(tile.load(tail));
  }

  template <class Tile>
  LOWPREC_INLINE auto store(const Tile& tile, const typename Tile::floats& x) const {
    using namespace detail;
    const auto high = store_rounded(tile, head, x);
    const auto rest = word_of(x - high) & (abs(high) < float_of(infinity_bits<float>)).words;
    return high + store_rounded<nearest_even_t, in_range_t>(tile, tail, float_of(rest));
  }

  /// Drops a tail of more than half the head's last place.
  template <class Tile>
  LOWPREC_INLINE void resynchronize(const Tile& tile) const {
    const auto value = load(tile);
    const auto rest = cast<float>(tile.load(tail));
    const auto fits = abs(rest) <= abs(value - cast<float>(cast<Item>(value)));
    store_rounded(tile, tail, select(fits, rest, 0));
  }
};

template <class Item>
inline constexpr bool ignores_lane_order<pair<Item>> = detail::holds_bf16<Item>;

}  // namespace lowprec
