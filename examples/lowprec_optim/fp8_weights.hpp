/// \file
/// The extension that the Collage paper points to: weights as an expansion of fp8 values.
#pragma once

#include <lowprec_optim/recipes.hpp>

namespace lowprec::optim {

/// Weights as an unevaluated sum of `N` fp8 values, of which the model reads the first. Each adds
/// 3 or 4 bits, but none reaches below the format's smallest value, 2^-9 or 2^-16: smaller updates
/// are lost however many there are.
template <class T, int N>
struct fp8_expansion {
  using item_type = T;                    ///< What the model reads.
  static constexpr int granule = 1;       ///< Elements are independent.
  T* components[static_cast<size_t>(N)];  ///< Largest first.

  /// Visits the arrays.
  template <class Visit>
  constexpr void planes(Visit&& visit) {
    for (T*& component : components) visit(component, 1);
  }

  /// The tile's values.
  template <class Tile, int From = 0>
  LOWPREC_INLINE typename Tile::floats load(const Tile& tile) const {
    const auto value = plain<T>{components[From]}.load(tile);
    if constexpr (From + 1 == N)
      return value;
    else
      return value + load<Tile, From + 1>(tile);
  }

  /// Splits and writes them; returns them as stored.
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

namespace paper {

/// The extension: `N` fp8 components for the weights and `collage_plus`'s moments, for step().
template <class T, int N>
using fp8_weights = recipe<fp8_expansion<T, N>, moments<plain<bf16>, pair<bf16>>>;

}  // namespace paper
}  // namespace lowprec::optim
