/// \file
/// fp32 masters that look at the model's copy, which `master_copy` itself only writes.
#pragma once

#include <lowprec/lowprec.hpp>

namespace lowprec::optim {

/// A `master_copy` that reads its copy too, and takes it where it was written from outside. It
/// holds the same bytes, and moves two more.
template <class Item>
struct watchful_master : master_copy<Item> {
  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    return this->load_agreeing(tile);
  }
};

namespace detail {

/// Takes the model's weight where the master is zero, so that zero bytes are a fresh state, as they
/// are in every other recipe. A master that is really zero has a copy of zero.
template <class Item, class Mode>
struct self_starting_master : master_copy<Item, Mode> {
  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    auto held = tile.load(this->master);
    if (any(held == 0)) held = select(held == 0, cast<float>(tile.load(this->copy)), held);
    return held;
  }
};

/// A recipe's storage of the weights, as the optimizers read it.
template <class Weights>
Weights started(const Weights& weights) {
  return weights;
}

template <class Item, class Mode>
self_starting_master<Item, Mode> started(const master_copy<Item, Mode>& weights) {
  return {weights};
}

}  // namespace detail
}  // namespace lowprec::optim
