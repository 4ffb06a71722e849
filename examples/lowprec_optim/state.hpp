/// \file
/// Setting up an optimizer's state, and moving it to and from plain fp32. Gradients play no part.
/// An fp32 array has one value for each element of the tensor, slice after slice.
#pragma once

#include <lowprec_optim/tensor.hpp>

namespace lowprec::optim {

/// A tensor's weights and moments in fp32, in the launcher's memory. `T` is `float` or const.
template <class T>
struct fp32_state {
  span<T> weights;      ///< With all the precision that the recipe holds.
  span<T> first = {};   ///< The first moment, or SGD's buffer.
  span<T> second = {};  ///< The second moment; empty for a recipe that has one only.

  /// What export_state() wrote, for import_state() to read.
  template <class Const, std::enable_if_t<std::is_same_v<Const, const T>, int> = 0>
  operator fp32_state<Const>() const {
    return {weights, first, second};
  }
};

namespace detail {

/// Setting up a tensor again is meant to round as it did before.
struct sets_up {
  static constexpr pass_kind kind = pass_kind::occasional;
  [[nodiscard]] bool sets_noise() const { return true; }
};

/// Sets the weights, and leaves the state as the zeros that it starts as.
struct set_weights : sets_up {
  /// One tile.
  template <class Floats, class State>
  LOWPREC_INLINE void operator()(const Floats& from, Floats& weight, const State& /*zeros*/) const {
    weight = from;
  }
};

struct follow_model : sets_up {
  template <class Cell>
  LOWPREC_INLINE void operator()(const Cell& weights) const {
    weights.storage.resynchronize(weights.tile);
  }
};

/// Copies a recipe's values to plain fp32.
struct export_rule {
  static constexpr pass_kind kind = pass_kind::occasional;
  static constexpr bool refuses_overlap = true;

  template <class Floats>
  LOWPREC_INLINE void operator()(const Floats& weight, const Floats& moment, Floats& plain_weight,
                                 Floats& plain_moment) const {
    plain_weight = weight;
    plain_moment = moment;
  }

  template <class Floats>
  LOWPREC_INLINE void operator()(const Floats& weight, const moment_values<Floats>& moments,
                                 Floats& plain_weight, Floats& plain_first,
                                 Floats& plain_second) const {
    (*this)(weight, moments.first, plain_weight, plain_first);
    plain_second = moments.second;
  }
};

struct import_rule : sets_up {
  static constexpr bool refuses_overlap = true;

  template <class Floats>
  LOWPREC_INLINE void operator()(Floats& weight, Floats& moment, const Floats& plain_weight,
                                 const Floats& plain_moment) const {
    weight = plain_weight;
    moment = plain_moment;
  }

  template <class Floats>
  LOWPREC_INLINE void operator()(Floats& weight, moment_values<Floats>& moments,
                                 const Floats& plain_weight, const Floats& plain_first,
                                 const Floats& plain_second) const {
    (*this)(weight, moments.first, plain_weight, plain_first);
    moments.set_second(plain_second);
  }
};

/// Runs `make(tensor, slice)` on each slice of tensors whose state checks out.
template <class Launcher, class Tensors, class Make>
status run_checked(const Launcher& launcher, const Tensors& tensors, const Make& make) {
  return run_slices(
      launcher, tensors, [](const auto& one, size_t /*at*/) { return one.check_state(); },
      [&](const auto& one, size_t /*at*/, uint64_t slice) { return make(one, slice); });
}

/// Checks a tensor and the fp32 arrays beside it, and copies each slice in or out.
template <bool Import, class Launcher, class Recipe, class Gradient, class T>
status run_transfer(const Launcher& launcher, const tensor<Recipe, Gradient>& one,
                    const fp32_state<T>& values, uint64_t seed) {
  constexpr bool two = has_two_moments<decltype(Recipe::state)>;
  const uint64_t length = one.shape().length;
  const uint64_t size = one.shape().count * length;
  if (values.weights.size() != size) return status("fp32 weights: the length does not match");
  if (values.first.size() != size) return status("first moment: the length does not match");
  if (values.second.size() != (two ? size : 0))
    return status("second moment: the length does not match");
  const auto held = [](auto storage) {
    if constexpr (Import)
      return writing(storage);
    else
      return reading(storage);
  };
  const auto outside = [length](span<T> array, uint64_t slice) {
    if constexpr (Import)
      return reading(array.data() + slice * length);
    else
      return writing(array.data() + slice * length);
  };
  return run_checked(launcher, one, [&](const auto& t, uint64_t slice) {
    const Recipe storages = t.storages(slice);
    const auto pass = [&](auto... moments) {
      return fuse(t.range(slice, seed), std::conditional_t<Import, import_rule, export_rule>{},
                  held(started(storages.weights)), held(storages.state),
                  outside(values.weights, slice), moments...);
    };
    if constexpr (two) {
      return pass(outside(values.first, slice), outside(values.second, slice));
    } else {
      return pass(outside(values.first, slice));
    }
  });
}

}  // namespace detail

/// Sets up the state of a tensor, or of a list of them, from the weights that the model has.
template <class Launcher, class Tensors>
status initialize(const Launcher& launcher, const Tensors& tensors) {
  return detail::run_checked(launcher, tensors, [](const auto& one, uint64_t slice) {
    const auto held = one.storages(slice);
    return fuse(one.range(slice), detail::set_weights{}, reading(one.visible(slice)),
                writing(held.weights), writing(held.state));
  });
}

/// Sets up a tensor, the model's weights included, from fp32 weights. A recipe that rounds them
/// stochastically uses the noise of step 0.
template <class Launcher, class Recipe, class Gradient>
status initialize(const Launcher& launcher, const tensor<Recipe, Gradient>& target,
                  span<const float> weights, uint64_t seed = 0) {
  const slicing shape = target.shape();
  if (weights.size() != shape.count * shape.length)
    return status("fp32 weights: the length does not match");
  return detail::run_checked(launcher, target, [&](const auto& one, uint64_t slice) {
    const auto held = one.storages(slice);
    return fuse(one.range(slice, seed), detail::set_weights{},
                reading(weights.data() + slice * shape.length), writing(held.weights),
                writing(held.state));
  });
}

/// Call it after writing the model's weights from outside. Wherever a master or a tail no
/// longer rounds to the model's weight, it is dropped. Elsewhere it is kept, and so are the
/// moments.
template <class Launcher, class Tensors>
status resynchronize(const Launcher& launcher, const Tensors& tensors) {
  return detail::run_checked(launcher, tensors, [](const auto& one, uint64_t slice) {
    return fuse(one.range(slice), detail::follow_model{}, accessing(one.storages(slice).weights));
  });
}

/// Writes a tensor's weights and moments as fp32.
template <class Launcher, class Recipe, class Gradient>
status export_state(const Launcher& launcher, const tensor<Recipe, Gradient>& source,
                    const fp32_state<float>& to) {
  return detail::run_transfer<false>(launcher, source, to, 0);
}

/// Sets a tensor's weights and moments from fp32, rounding as the recipe does with the noise of
/// step 0. After export_state() of another recipe's tensor, this moves a run between recipes.
template <class Launcher, class Recipe, class Gradient>
status import_state(const Launcher& launcher, const tensor<Recipe, Gradient>& target,
                    const fp32_state<const float>& from, uint64_t seed = 0) {
  return detail::run_transfer<true>(launcher, target, from, seed);
}

}  // namespace lowprec::optim
