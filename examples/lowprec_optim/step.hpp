/// \file
/// One fused optimizer step, for any optimizer, recipe and launcher.
///
/// An optimizer is a struct of hyperparameters with `status check()`, and with `at(step,
/// rate_factor)`, which works out that step's scalars and returns its rule. The rule takes the
/// weight, the gradient and the state, updates the state, and returns the change of the weight.
#pragma once

#include <lowprec_optim/control.hpp>

namespace lowprec::optim {

/// Whether `x` is finite and not negative; for checking hyperparameters.
inline bool is_amount(double x) { return exact::less_equal(0.0, x) && exact::isfinite(x); }

/// Whether `x` is in [0, 1).
inline bool is_decay_rate(double x) { return exact::less_equal(0.0, x) && exact::less(x, 1.0); }

/// A `step_control` given by value, or by a pointer into the launcher's memory that is read when
/// the step runs.
struct control_source {
  step_control value;                    ///< Used if there is no pointer.
  const step_control* stored = nullptr;  ///< Or null.

  /// By value.
  control_source(const step_control& control) : value(control) {}
  /// By pointer.
  control_source(const step_control* control) : stored(control), is_null_(control == nullptr) {}

  /// Refuses a null pointer.
  status check() const { return is_null_ ? status("control is a null pointer") : status(); }

 private:
  bool is_null_ = false;
};

namespace detail {

/// Whether a storage can hold the averages only of gradients that it has `limited`.
template <class State, class = void>
inline constexpr bool limits_gradients = false;
/// \copydoc limits_gradients
template <class State>
inline constexpr bool limits_gradients<State, decltype(void(State::limited(vec<float, 2>{})))> =
    true;

/// An optimizer's rule at the right step, however the control was given.
template <class Optimizer, class StateStorage>
struct scheduled {
  /// Enough for every named recipe, and few enough for half of a multiprocessor's threads.
  static constexpr int hopper_registers = 64;
  Optimizer optimizer;                  ///< The hyperparameters.
  decltype(optimizer.at(1, 1.0)) rule;  ///< This step's.
  float gradient_factor;                ///< Unscales and clips.
  bool skip;                            ///< Whether the step changes nothing.
  const step_control* stored;           ///< If not null, it replaces the three above.
  uint64_t missed_steps;                ///< The tensor's.

  /// Reads a stored control.
  LOWPREC_INLINE bool prepare(noise_address& noise) {
    if (stored == nullptr) return !skip;
    const step_control control = *stored;
    if (control.gradients.skip || control.step <= missed_steps) return false;
    rule = optimizer.at(control.step - missed_steps, control.rate_factor);
    gradient_factor = control.gradients.factor;
    control.address(noise);
    return true;
  }

  /// The gradient as the rule gets it.
  template <class Floats>
  [[nodiscard]] LOWPREC_INLINE Floats corrected(const Floats& gradient) const {
    if constexpr (limits_gradients<StateStorage>) {
      return StateStorage::limited(gradient * gradient_factor);
    } else {
      return gradient * gradient_factor;
    }
  }

  /// Steps one tile.
  template <class Floats, class State>
  LOWPREC_INLINE void operator()(Floats& weight, const Floats& gradient, State& state) const {
    weight += rule(weight, corrected(gradient), state);
  }

  /// The same, and measures what became of the change.
  template <class Cell, class Floats, class State, class Visible, class Metrics>
  LOWPREC_INLINE void operator()(const Cell& weights, const Floats& gradient, State& state,
                                 const Visible& visible, const Metrics& metrics) const {
    const Floats before = weights.load();
    const Floats visible_before = visible.load();
    const Floats change = rule(before, corrected(gradient), state);
    const Floats after = weights.store(before + change);
    metrics.add(change, after - before, visible.load() - visible_before);
  }
};

/// The optimizer of a list's tensor: the only one, or its own.
template <class Optimizers>
auto optimizer_at(const Optimizers& optimizers, [[maybe_unused]] size_t position)
    -> std::decay_t<decltype(*optimizers.data())> {
  return optimizers.data()[position];
}

/// \copydoc optimizer_at()
template <class Optimizer, class = decltype(&Optimizer::check)>
Optimizer optimizer_at(const Optimizer& optimizer, size_t /*position*/) {
  return optimizer;
}

/// How many things an argument stands for: its size if it is a list, else -1.
template <class List>
auto list_length(const List* list) -> decltype(static_cast<int64_t>(list->size())) {
  return static_cast<int64_t>(list->size());
}

/// \copydoc list_length()
inline int64_t list_length(const void* /*one*/) { return -1; }

/// Checks all arguments, then runs `make(tensor, slice, range, scheduled rule)` on every slice.
template <class Launcher, class Optimizers, class Tensors, class Make>
status run_step(const Launcher& launcher, const Optimizers& optimizers, const Tensors& tensors,
                const control_source& control, const Make& make) {
  if (!control.check().ok()) return control.check();
  const step_control& now = control.value;
  if (list_length(&optimizers) >= 0 && list_length(&optimizers) != list_length(&tensors)) {
    return status("optimizers: give one for all the tensors, or a list with one for each");
  }
  if (!is_amount(now.rate_factor)) return status("rate_factor must be finite and not negative");
  const bool by_value = control.stored == nullptr && !now.gradients.skip;
  if (by_value && !exact::isfinite(now.gradients.factor))
    return status("gradients.factor must be finite");
  const auto check = [&](const auto& one, size_t at) {
    status result = optimizer_at(optimizers, at).check();
    if (result.ok() && by_value && now.step <= one.missed_steps) {
      result = status("step counts from 1, and must be more than missed_steps");
    }
    if (result.ok()) result = one.check_gradients();
    return result.ok() ? one.check_state() : result;
  };
  return run_slices(launcher, tensors, check, [&](const auto& one, size_t at, uint64_t slice) {
    auto optimizer = optimizer_at(optimizers, at);
    const auto rule = optimizer.at(by_value ? now.step - one.missed_steps : 1, now.rate_factor);
    return make(one, slice, one.range(slice, now.seed, now.step),
                scheduled<decltype(optimizer), decltype(one.storages(0).state)>{
                    optimizer, rule, now.gradients.factor, now.gradients.skip, control.stored,
                    one.missed_steps});
  });
}

}  // namespace detail

/// Steps a `tensor` or a list of them, with one optimizer or a list with one for each. Nothing is
/// allocated, and if anything is refused nothing is written.
template <class Launcher, class Optimizers, class Tensors>
status step(const Launcher& launcher, const Optimizers& optimizers, const Tensors& tensors,
            const control_source& control) {
  return detail::run_step(
      launcher, optimizers, tensors, control,
      [](const auto& one, uint64_t slice, const extent& range, const auto& rule) {
        const auto held = one.storages(slice);
        return fuse(range, rule, updating(held.weights), reading(one.gradient_storage(slice)),
                    updating(held.state));
      });
}

/// The same step, which also adds to `*metrics` in the launcher's memory.
template <class Launcher, class Optimizers, class Tensors>
status step(const Launcher& launcher, const Optimizers& optimizers, const Tensors& tensors,
            const control_source& control, descent_metrics* metrics) {
  return detail::run_step(
      launcher, optimizers, tensors, control,
      [&](const auto& one, uint64_t slice, const extent& range, const auto& rule) {
        const auto held = one.storages(slice);
        return fuse(range, rule, accessing(held.weights), reading(one.gradient_storage(slice)),
                    updating(held.state), accessing(one.visible(slice)), reducing(metrics));
      });
}

}  // namespace lowprec::optim

template <class Optimizer, class State>
inline constexpr bool
    lowprec::ignores_lane_order<lowprec::optim::detail::scheduled<Optimizer, State>> =
        lowprec::ignores_lane_order<decltype(std::declval<Optimizer>().at(1, 1.0))>;
