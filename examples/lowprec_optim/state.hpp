/// \file
/// Setting up an optimizer's state, and moving it to and from plain fp32. Gradients play no part.
/// An fp32 array has one value for each element of the tensor, slice after slice.
#pragma once

#include <lowprec_optim/control.hpp>
#include <lowprec_optim/transfer.hpp>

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

struct follow_model : sets_up {
  template <class Cell>
  LOWPREC_INLINE void operator()(const Cell& weights) const {
    weights.storage.resynchronize(weights.tile);
  }
};

struct round_master_again : sets_up {
  template <class Floats>
  LOWPREC_INLINE void operator()(Floats& /*master*/) const {}
};

template <class Item, class Mode>
master_copy<Item, Mode> master_in(const master_copy<Item, Mode>& weights) {
  return weights;
}

template <class Recipe, class = void>
inline constexpr bool has_master = false;
template <class Recipe>
inline constexpr bool has_master<Recipe, decltype(void(master_in(Recipe::weights)))> = true;

template <class State>
inline constexpr bool has_entries =
    is_parts<State> || has_two_moments<State> || loads_as<State, vec<float, 32>>;

template <class State, class Formula>
struct derive_rule {
  static constexpr pass_kind kind = pass_kind::occasional;
  static constexpr bool refuses_overlap = true;
  Formula formula;

  template <class Floats, class Values>
  LOWPREC_INLINE void operator()(const Floats& weight, const Values& held, Floats& result) const {
    Values values = held;
    State::template follow<false>(values, weight);
    result = with_entries<State>(formula, values, entry_positions<State>{}, weight);
  }
};

}  // namespace detail

/// Sets up the state of a tensor, or of a list of them, from the weights that the model has.
template <class Launcher, class Tensors>
status initialize(const Launcher& launcher, const Tensors& tensors) {
  return detail::fill_in(launcher, tensors, {}, 0);
}

/// Sets up a tensor, the model's weights included, from fp32 weights. A recipe that rounds them
/// stochastically uses the noise of step 0.
template <class Launcher, class Recipe, class Gradient>
status initialize(const Launcher& launcher, const tensor<Recipe, Gradient>& target,
                  span<const float> weights, uint64_t seed = 0) {
  const status fits = detail::check_beside(detail::elements_in(target), weights, "fp32 weights");
  return fits.ok() ? detail::fill_in(launcher, target, {weights.data()}, seed) : fits;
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

/// Writes the model's weights from their fp32 masters, exactly as the step with this control left
/// them, so that a checkpoint need not hold both. Only its `step` and `seed` count.
template <class Launcher, class Tensors>
status rebuild_weights(const Launcher& launcher, const Tensors& tensors, const step_control& last) {
  using recipe = decltype(detail::as_list(tensors)[0].storages(0));
  if constexpr (!detail::has_master<recipe>) {
    return status("this recipe has no master, so the model's weights are part of its checkpoint");
  } else {
    if (last.step == 0) return status("step: before the first step a master may not be set");
    return detail::run_checked(launcher, tensors, [&](const auto& one, uint64_t slice) {
      return fuse(one.range(slice, last.seed, last.step), detail::round_master_again{},
                  updating(detail::master_in(one.storages(slice).weights)));
    });
  }
}

/// Writes a tensor's weights as fp32, and each entry of its state, in the order of their
/// declaration.
template <class Launcher, class Recipe, class Gradient>
status export_state(const Launcher& launcher, const tensor<Recipe, Gradient>& source,
                    span<float> weights, const fp32_entries<float>& entries) {
  detail::fp32_arrays<float> to;
  const status fits = to.take(source, weights, entries);
  return fits.ok() ? detail::copy_out(launcher, source, to) : fits;
}

/// The same for an optimizer with one moment or two.
template <class Launcher, class Recipe, class Gradient>
status export_state(const Launcher& launcher, const tensor<Recipe, Gradient>& source,
                    const fp32_state<float>& to) {
  return export_state(launcher, source, to.weights, {to.first, to.second});
}

/// Sets a tensor's weights and state from fp32, rounding as the recipe does with the noise of step
/// 0. After export_state() of another recipe's tensor, this moves a run between recipes.
template <class Launcher, class Recipe, class Gradient>
status import_state(const Launcher& launcher, const tensor<Recipe, Gradient>& target,
                    span<const float> weights, const fp32_entries<const float>& entries,
                    uint64_t seed = 0) {
  static_assert(detail::has_entries<decltype(Recipe::state)>,
                "lowprec: only a state of floats, squares or moments can be imported");
  detail::fp32_arrays<const float> from;
  const status fits = from.take(target, weights, entries);
  return fits.ok() ? detail::fill_in(launcher, target, from, seed) : fits;
}

/// The same for an optimizer with one moment or two.
template <class Launcher, class Recipe, class Gradient>
status import_state(const Launcher& launcher, const tensor<Recipe, Gradient>& target,
                    const fp32_state<const float>& from, uint64_t seed = 0) {
  return import_state(launcher, target, from.weights, {from.first, from.second}, seed);
}

/// Writes `formula(weight, each entry...)` for every element, and changes no state.
template <class Launcher, class Recipe, class Gradient, class Formula>
status derive(const Launcher& launcher, const tensor<Recipe, Gradient>& source, span<float> to,
              const Formula& formula) {
  if (const status fits = detail::check_beside(detail::elements_in(source), to, "the result");
      !fits.ok())
    return fits;
  using rule = detail::derive_rule<detail::parts_of<decltype(Recipe::state)>, Formula>;
  return detail::run_checked(launcher, source, [&](const auto& one, uint64_t slice) {
    const Recipe held = one.storages(slice);
    return fuse(one.range(slice), rule{formula}, reading(detail::started(held.weights)),
                reading(detail::as_parts(held.state)),
                writing(to.data() + slice * one.shape().length));
  });
}

}  // namespace lowprec::optim
