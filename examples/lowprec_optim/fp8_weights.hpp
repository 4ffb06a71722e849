/// \file
/// The extension that the Collage paper points to: weights as a sum of fp8 values.
#pragma once

#include <lowprec_optim/recipes.hpp>

namespace lowprec::optim {

/// Weights as an unevaluated sum of `N` fp8 values, of which the model reads the first. Each adds
/// 3 or 4 bits, but none reaches below the format's smallest value, 2^-9 or 2^-16: smaller updates
/// are lost however many there are.
template <class T, int N>
struct fp8_expansion {
  using item_type = T;
  static constexpr int granule = 1;
  T* components[static_cast<size_t>(N)];  ///< Largest first.

  template <class Visit>
  constexpr void planes(Visit&& visit) {
    for (T*& component : components) visit(component, 1);
  }

  template <class Tile, int From = 0>
  LOWPREC_INLINE typename Tile::floats load(const Tile& tile) const {
    const auto value = plain<T>{components[From]}.load(tile);
    if constexpr (From + 1 == N)
      return value;
    else
      return value + load<Tile, From + 1>(tile);
  }

  template <class Tile, int From = 0>
  LOWPREC_INLINE typename Tile::floats store(const Tile& tile,
                                             const typename Tile::floats& x) const {
    const auto kept = plain<T>{components[From]}.store(tile, x);
    if constexpr (From + 1 == N) {
      return kept;
    } else {
      return kept + store<Tile, From + 1>(tile, select(isfinite(kept), x - kept, 0));
    }
  }

  /// Drops the later components where the whole no longer rounds to the first.
  template <class Tile>
  LOWPREC_INLINE void resynchronize(const Tile& tile) const {
    const auto value = load(tile);
    const auto rest = load<Tile, 1>(tile);
    store<Tile, 1>(tile, select(abs(rest) <= abs(value - cast<float>(cast<T>(value))), rest, 0));
  }
};

/// Collage at 8 bits: an MX head, which a scaled product reads, and what that left over as an MX
/// tail with scales of its own. Together they have about a bf16's digits, so the tail must round
/// stochastically for small updates to count.
template <class Item, class TailMode>
struct mx_pair {
  using item_type = Item;
  static constexpr int granule = mx<Item>::granule;
  static constexpr noise_usage noise_bits = noise_of<TailMode>;
  mx<Item> head;
  mx<Item, TailMode> tail;

  template <class Visit>
  constexpr void planes(Visit&& visit) {
    visit_array(visit, "values", head.values, 1);
    visit_array(visit, "scales", head.scales, granule);
    visit_array(visit, "tail", tail.values, 1);
    visit_array(visit, "tail_scales", tail.scales, granule);
  }

  [[nodiscard]] mx<const Item> visible() const { return {head.values, head.scales}; }

  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    return cast<float>(tile.load(head.values)) * head_scale(tile) + tail.load(tile);
  }

  template <class Tile>
  LOWPREC_INLINE auto store(const Tile& tile, const typename Tile::floats& x) const {
    const auto kept = head.store(tile, select(abs(x) < 0x1p-100F, 0, x));
    return kept + tail.store(tile, x - kept);
  }

  /// Drops a tail of more than half the head's last place.
  template <class Tile>
  LOWPREC_INLINE void resynchronize(const Tile& tile) const {
    const auto scale = head_scale(tile);
    const auto value = load(tile);
    const auto rest = tail.load(tile);
    const auto nearest =
        cast<float>(cast<Item>(value / scale, nearest_even_t{}, saturate_t{})) * scale;
    tail.store(tile, select(abs(rest) <= abs(value - nearest), rest, 0));
  }

 private:
  /// A scale of zero bits counts as 1, so that a state that was never set up keeps the model's
  /// weights. A store gives that scale only to a block of zeros.
  template <class Tile>
  LOWPREC_INLINE auto head_scale(const Tile& tile) const {
    const auto scale = load_block_scales<granule>(tile, head.scales);
    return select(scale < 0x1p-126F, 1, scale);
  }
};

namespace paper {

/// Weights as an mx_pair of e4m3, with no wider copy, and both moments in one word. Give its
/// `tensor` a type for the gradients, and set it up from fp32 weights.
using collage_fp8 = recipe<mx_pair<fp8_e4m3, lattice_noise<0, 20>>, recipes::lattice_moments>;

/// The extension: `N` fp8 components for the weights and `collage_plus`'s moments, for step().
template <class T, int N>
using fp8_weights = recipe<fp8_expansion<T, N>, moments<plain<bf16>, pair<bf16>>>;

}  // namespace paper
}  // namespace lowprec::optim
