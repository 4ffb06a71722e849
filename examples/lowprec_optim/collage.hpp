/// \file
/// AdamW exactly as the Collage paper (Yu et al., arXiv:2405.03637) computes it, with every
/// operation rounded to the 16-bit format, and the extension to fp8 weights that it points to.
/// These are references: the recipes of the same names hold the same bytes and err less.
#pragma once

#include <lowprec_optim/adamw.hpp>

namespace lowprec::optim {

/// The paper's two variants in `T`, bf16 or fp16. Pass their tensors to collage_step().
namespace paper {

/// The weights are a pair.
template <class T = bf16>
using light = recipe<pair<T>, moments<plain<T>, plain<T>>>;

/// The second moment is a pair too.
template <class T = bf16>
using plus = recipe<pair<T>, moments<plain<T>, pair<T>>>;

}  // namespace paper

namespace detail {

/// The scalars are worked out in double and rounded once; beta2 is also kept as a pair.
template <class T>
struct collage_rule {
  T beta1, one_minus_beta1, one_minus_beta2, first_correction, second_correction;
  T eps, descent, weight_decay;
  expansion<T> beta2;

  collage_rule(const adamw& options, uint64_t step, double rate_factor)
      : beta1(options.beta1),
        one_minus_beta1(exact::subtract(1.0, options.beta1)),
        one_minus_beta2(exact::subtract(1.0, options.beta2)),
        first_correction(exact::subtract(1.0, exact::power(options.beta1, step))),
        second_correction(exact::subtract(1.0, exact::power(options.beta2, step))),
        eps(options.eps),
        descent(-exact::multiply(options.lr, rate_factor)),
        weight_decay(options.weight_decay),
        beta2(options.beta2) {}

  template <class V>
  LOWPREC_INLINE void operator()(V& w, V& dw, const V& g, V& m, V& v) const {
    v = beta2[0] * v + one_minus_beta2 * g * g;
    descend(w, dw, g, m, v);
  }

  template <class V>
  LOWPREC_INLINE void operator()(V& w, V& dw, const V& g, V& m, V& v, V& dv) const {
    using pairs = expansion<V>;
    const pairs decayed =
        mul(pairs::from_components(V(beta2[0]), V(beta2[1])), pairs::from_components(v, dv));
    const pairs second = grow(decayed, one_minus_beta2 * g * g);
    v = second[0];
    dv = second[1];
    descend(w, dw, g, m, v);
  }

  template <class V>
  LOWPREC_INLINE void descend(V& w, V& dw, const V& g, V& m, const V& v) const {
    m = beta1 * m + one_minus_beta1 * g;
    const V direction = m / first_correction / (sqrt(v / second_correction) + eps);
    const auto grown =
        grow(expansion<V>::from_components(w, dw), descent * (direction + weight_decay * w));
    w = grown[0];
    dw = grown[1];
  }
};

template <class T>
auto updating_words(T* array) {
  return updating(elements<T>{array});
}

}  // namespace detail

/// One step of the paper's AdamW on a tensor of `paper::light` or `paper::plus`. It takes the step
/// number, from 1, and a factor on the rate; gradients must be unscaled already.
template <class Launcher, class T, class Second>
status collage_step(const Launcher& launcher, const adamw& options,
                    const tensor<recipe<pair<T>, moments<plain<T>, Second>>>& target, uint64_t step,
                    double rate_factor = 1) {
  using word = typename same_bits_as<T>::type;
  if (options.eps > 0 && word{options.eps} == 0) {
    return status("eps rounds to zero in this format; fp16 needs at least 6e-8");
  }
  const auto make = [&](const auto& one, uint64_t slice, const extent& range,
                        const auto& /*rule*/) {
    using detail::updating_words;
    const auto held = one.storages(slice);
    const auto pass = [&](auto... second) {
      return fuse(range, detail::collage_rule<word>(options, step - one.missed_steps, rate_factor),
                  updating_words(held.weights.head), updating_words(held.weights.tail),
                  reading(elements<const T>{one.gradient_storage(slice).values}),
                  updating_words(held.state.first.values), updating_words(second)...);
    };
    if constexpr (std::is_same_v<Second, pair<T>>) {
      return pass(held.state.second.head, held.state.second.tail);
    } else {
      return pass(held.state.second.values);
    }
  };
  return detail::run_step(launcher, options, target, step_control{step, 0, rate_factor}, make);
}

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
  void planes(Visit&& visit) {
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
