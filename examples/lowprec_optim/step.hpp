/// \file
/// One fused optimizer step, for any optimizer, recipe and launcher.
///
/// An optimizer is a struct of hyperparameters with `status check()`, and with `at(step,
/// rate_factor)`, which works out that step's scalars and returns its rule. The rule takes the
/// weight, the gradient and the state, updates the state, and returns the change of the weight.
/// `declaration.hpp` says how it declares that state.
#pragma once

#include <lowprec_optim/control.hpp>
#include <lowprec_optim/mistakes.hpp>
#include <lowprec_optim/repayment.hpp>
#include <optional>

namespace lowprec::optim {

/// Whether `x` is finite and not negative; for checking hyperparameters.
inline bool is_amount(double x) { return exact::less_equal(0.0, x) && exact::isfinite(x); }

inline bool is_decay_rate(double x) { return exact::less_equal(0.0, x) && exact::less(x, 1.0); }

/// A `step_control` given by value, or by a pointer into the launcher's memory that is read when
/// the step runs.
struct control_source {
  step_control value;  ///< Used if there is no pointer.
  const step_control* stored = nullptr;

  control_source(const step_control& control) : value(control) {}
  control_source(const step_control* control) : stored(control), is_null_(control == nullptr) {}

  status check() const { return is_null_ ? status("control is a null pointer") : status(); }

 private:
  bool is_null_ = false;
};

namespace detail {

LOWPREC_INLINE uint64_t steps_taken(uint64_t step, uint64_t missed_steps) {
  return step > missed_steps ? step - missed_steps : 0;
}

template <class Optimizer, class = void>
inline constexpr bool wants_one_list_kernel = false;
template <class Optimizer>
inline constexpr bool
    wants_one_list_kernel<Optimizer, std::enable_if_t<Optimizer::one_list_kernel>> = true;

template <class Optimizer>
struct schedule {
  static constexpr bool one_list_kernel = wants_one_list_kernel<Optimizer>;
  static constexpr bool prepares_once = true;    ///< The scalars take far longer than an element.
  static constexpr bool refuses_overlap = true;  ///< A weight would be stepped twice.
  Optimizer optimizer;
  decltype(optimizer.at(1, 1.0)) rule;
  float gradient_factor;  ///< Unscales and clips.
  bool skip;
  const step_control* stored;  ///< If not null, it replaces the three above.
  uint64_t missed_steps;
  const int64_t* stored_step;

  /// Whether the address that the launcher sees is not one that is rounded with.
  [[nodiscard]] bool sets_noise() const { return stored != nullptr || skip; }

  LOWPREC_INLINE bool prepare(noise_address& noise) {
    if (stored == nullptr) return !skip;
    const step_control& control = *stored;
    uint64_t number = steps_taken(control.step, missed_steps);
    if (stored_step != nullptr) number = *stored_step > 0 ? static_cast<uint64_t>(*stored_step) : 0;
    if (const control_fault fault = control.fault_at(number); fault != control_fault::none) {
      static_cast<volatile control_fault&>(control.fault) = fault;  // Every worker writes the same.
      return false;
    }
    if (control.gradients.skip) return false;
    rule = optimizer.at(number, control.rate_factor);
    gradient_factor = control.gradients.factor;
    control.address(noise);
    if (stored_step != nullptr) noise.step = static_cast<uint32_t>(number);
    return true;
  }
};

/// Stores changed weights, and measures what became of the change.
template <class Cell, class Floats, class Visible, class Metrics>
LOWPREC_INLINE void store_measured(const Cell& weights, const Floats& before, const Floats& change,
                                   const Visible& visible, const Metrics& metrics) {
  const Floats visible_before = visible.load();
  const Floats after = weights.store(before + change);
  metrics.add(change, after - before, visible.load() - visible_before);
}

/// A step in one pass. `Whole` is for a rule that takes its state as the storage loads it.
template <class Optimizer, class State, bool Whole>
struct stepping : schedule<Optimizer> {
  static constexpr pass_kind kind = is_parts<State>                  ? pass_kind::other
                                    : repays<Optimizer, State>       ? pass_kind::long_step
                                    : State::granule > 2             ? pass_kind::block_step
                                    : sizeof(State) <= sizeof(void*) ? pass_kind::lean_step
                                                                     : pass_kind::step;

  /// If so, it gets the state as a cell, and rounds it before the weight.
  static constexpr bool stores_state = repays<Optimizer, State>;
  /// The weight then waits for the reductions and divisions of the state's block.
  static constexpr bool bound_by_latency = stores_state;

  template <class Storage>
  static auto state_operand(const Storage& state) {
    if constexpr (stores_state) {
      return accessing(state);
    } else {
      return updating(state);
    }
  }

  template <class Weight, class Floats, class Values>
  LOWPREC_INLINE Floats change(Weight& weight, const Floats& gradient, Values& state) const {
    if constexpr (stores_state) {
      auto values = state.load();
      const Floats own = apply_rule(weight, gradient, values);
      auto lost = state.storage.store_with_loss(state.tile, values);
      return own + this->rule.repayment(lost);
    } else {
      return apply_rule(weight, gradient, state);
    }
  }

  template <class Weight, class Floats, class Values>
  LOWPREC_INLINE Floats apply_rule(Weight& weight, const Floats& gradient, Values& state) const {
    if constexpr (Whole) {
      return this->rule(weight, limited_for<State>(gradient * this->gradient_factor), state);
    } else {
      using held = parts_of<State>;
      const Floats corrected = held::limited(gradient * this->gradient_factor);
      held::template follow<false>(state, weight);
      const Floats result =
          with_entries<held>(this->rule, state, entry_positions<held>{}, weight, corrected);
      held::template follow<true>(state, weight + result);
      return result;
    }
  }

  template <class Floats, class Values>
  LOWPREC_INLINE void operator()(Floats& weight, const Floats& gradient, Values& state) const {
    weight += change(weight, gradient, state);
  }

  template <class Cell, class Floats, class Values, class Visible, class Metrics>
  LOWPREC_INLINE void operator()(const Cell& weights, const Floats& gradient, Values& state,
                                 const Visible& visible, const Metrics& metrics) const {
    const Floats before = weights.load();
    store_measured(weights, before, change(before, gradient, state), visible, metrics);
  }
};

/// The optimizer of a list's tensor: the only one, or its own.
template <class Optimizers>
auto optimizer_at(const Optimizers& optimizers, [[maybe_unused]] size_t position)
    -> std::decay_t<decltype(*optimizers.data())> {
  return optimizers.data()[position];
}

template <class Optimizer, class = decltype(&Optimizer::check)>
Optimizer optimizer_at(const Optimizer& optimizer, size_t /*position*/) {
  return optimizer;
}

/// How many things an argument stands for: its size if it is a list, else -1.
template <class List>
auto list_length(const List* list) -> decltype(static_cast<int64_t>(list->size())) {
  return static_cast<int64_t>(list->size());
}

inline int64_t list_length(const void* /*one*/) { return -1; }

[[gnu::noinline]] inline status check_algorithm(const state_description* state, const char* name) {
  if (state == nullptr || state->algorithm == name) return {};
  return state_description::differs("algorithm", state->algorithm, name);
}

/// Checks all arguments, then runs `make(tensor, slice, range, schedule)` on every slice.
template <class Launcher, class Optimizers, class Tensors, class Make>
status run_step(const Launcher& launcher, const Optimizers& optimizers, const Tensors& tensors,
                const control_source& control, const Make& make) {
  if (!control.check().ok()) return control.check();
  const step_control& now = control.value;
  if (list_length(&optimizers) >= 0 && list_length(&optimizers) != list_length(&tensors)) {
    return status("optimizers: give one for all the tensors, or a list with one for each");
  }
  const bool by_value = control.stored == nullptr;
  const auto check_control = [&](uint64_t number) {
    return step_control::explain(now.fault_at(number));
  };
  if (const status refused = check_control(1); !refused.ok()) return refused;
  using optimizer_type = decltype(optimizer_at(optimizers, 0));
  const auto rule_of = [&](size_t at, uint64_t missed_steps) {
    const bool known = by_value && !now.gradients.skip;
    return optimizer_at(optimizers, at).at(known ? now.step - missed_steps : 1, now.rate_factor);
  };
  // That of every tensor that has missed no step, if they have one optimizer.
  std::optional<decltype(rule_of(0, 0))> usual_rule;
  const auto check = [&](const auto& one, size_t at) {
    status result = check_for_state<decltype(one.storages(0).state)>(optimizer_at(optimizers, at));
    if (result.ok() && by_value) result = check_control(steps_taken(now.step, one.missed_steps));
    if (result.ok() && by_value && one.stored_step != nullptr)
      result = status("stored_step needs a control that is given by pointer");
    if (result.ok()) result = check_algorithm(one.description, name_of<optimizer_type>());
    if (result.ok()) result = one.check_gradients();
    if (result.ok()) result = one.check_state();
    if (result.ok() && at == 0) {
      if (list_length(&optimizers) < 0) usual_rule.emplace(rule_of(0, 0));
      watch_ids(one, now);
    }
    return result;
  };
  return run_slices(launcher, tensors, check, [&](const auto& one, size_t at, uint64_t slice) {
    using rule = schedule<optimizer_type>;
    return make(
        one, slice, one.range(slice, now.seed, now.step),
        rule{optimizer_at(optimizers, at),
             usual_rule && one.missed_steps == 0 ? *usual_rule : rule_of(at, one.missed_steps),
             now.gradients.factor, now.gradients.skip, control.stored, one.missed_steps,
             one.stored_step});
  });
}

/// Runs `make(tensor, slice, range, rule, weights' storage, state's storage)` for a step in one
/// pass.
template <class Launcher, class Optimizers, class Tensors, class Make>
status run_own_rule(const Launcher& launcher, const Optimizers& optimizers, const Tensors& tensors,
                    const control_source& control, const Make& make) {
  using optimizer = decltype(optimizer_at(optimizers, 0));
  using suit = suit_each_other<optimizer, Tensors>;
  static_assert(!takes_two_passes<optimizer>,
                "lowprec: this optimizer takes two passes; call write_direction, change the "
                "direction, and call apply_direction");
  if constexpr (!takes_two_passes<optimizer> && suit::value) {
    suit::warn_of_lost_writes();
    return run_step(launcher, optimizers, tensors, control,
                    [&](const auto& one, uint64_t slice, const extent& range, const auto& now) {
                      const auto held = one.storages(slice);
                      constexpr bool whole = suit::takes_it_whole || !declares_state<optimizer>;
                      const stepping<optimizer, decltype(held.state), whole> rule{now};
                      if constexpr (whole) {
                        return make(one, slice, range, rule, started(held.weights), held.state);
                      } else {
                        return make(one, slice, range, rule, started(held.weights),
                                    as_parts(held.state));
                      }
                    });
  } else {
    return {};
  }
}

}  // namespace detail

/// Steps a `tensor` or a list of them, with one optimizer or a list with one for each. Nothing is
/// allocated, and if anything is refused nothing is written.
template <class Launcher, class Optimizers, class Tensors>
status step(const Launcher& launcher, const Optimizers& optimizers, const Tensors& tensors,
            const control_source& control) {
  return detail::run_own_rule(launcher, optimizers, tensors, control,
                              [](const auto& one, uint64_t slice, const extent& range, auto rule,
                                 auto weights, auto state) {
                                return fuse(range, rule, updating(weights),
                                            reading(one.gradient_storage(slice)),
                                            rule.state_operand(state));
                              });
}

/// The same step, which also adds to `*metrics` in the launcher's memory.
template <class Launcher, class Optimizers, class Tensors>
status step(const Launcher& launcher, const Optimizers& optimizers, const Tensors& tensors,
            const control_source& control, descent_metrics* metrics) {
  return detail::run_own_rule(launcher, optimizers, tensors, control,
                              [&](const auto& one, uint64_t slice, const extent& range, auto rule,
                                  auto weights, auto state) {
                                return fuse(
                                    range, rule, accessing(weights),
                                    reading(one.gradient_storage(slice)), rule.state_operand(state),
                                    accessing(one.visible_storage(slice)), reducing(metrics));
                              });
}

}  // namespace lowprec::optim

template <class Optimizer, class State, bool Whole>
inline constexpr bool
    lowprec::ignores_lane_order<lowprec::optim::detail::stepping<Optimizer, State, Whole>> =
        lowprec::ignores_lane_order<decltype(std::declval<Optimizer>().at(1, 1.0))>;
