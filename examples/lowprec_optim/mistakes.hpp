/// \file
/// Mistakes that a step can see: an optimizer with another's recipe, and tensors that share noise.
#pragma once

#include <lowprec_optim/control.hpp>

namespace lowprec::optim::detail {

template <class Optimizer, class = void>
inline constexpr bool takes_two_passes = false;
template <class Optimizer>
inline constexpr bool takes_two_passes<Optimizer, decltype(void(&Optimizer::check_extent))> = true;

/// A rule that takes its state whole may hold it in any way, so only the others are held to what
/// their optimizer declares.
template <class Optimizer, class State, bool TakesItWhole>
constexpr bool holds_what_is_declared() {
  if constexpr (declares_state<Optimizer> && !TakesItWhole) {
    return declared<Optimizer>::template is_held_by<State>();
  } else {
    return true;
  }
}

/// Whether an optimizer's rule takes the state that the tensors' recipe holds.
template <class Optimizer, class Tensors>
struct suit_each_other {
  using rule = decltype(std::declval<Optimizer>().at(1, 1.0));
  using recipe = decltype(as_list(std::declval<const Tensors&>())[0].storages(0));
  using floats = vec<float, 32>;
  static constexpr bool has_two = has_two_moments<decltype(recipe::state)>;
  using held = std::conditional_t<has_two, moment_values<floats>, floats>;
  using other = std::conditional_t<has_two, floats, moment_values<floats>>;
  template <class State>
  using takes = std::is_invocable<const rule&, floats&, floats, State&>;
  static constexpr bool is_usual = has_two || loads_as<decltype(recipe::state), floats>;
  static constexpr bool is_swapped =
      std::conjunction_v<std::bool_constant<is_usual>, std::negation<takes<held>>, takes<other>>;
  static_assert(!is_swapped || !has_two,
                "lowprec: this optimizer keeps one moment, but the recipe holds two; write "
                "optim::tensor<optim::one_moment<Recipe>>");
  static_assert(!is_swapped || has_two,
                "lowprec: this optimizer keeps two moments, but the recipe holds one; write "
                "optim::tensor<Recipe>, without one_moment");
  using loaded = decltype(std::declval<recipe>().state.load(tile<32, false>{}));
  static constexpr bool takes_it_whole =
      std::conjunction_v<std::bool_constant<!is_parts<decltype(recipe::state)>>, takes<loaded>>;
  static constexpr bool value =
      !is_swapped && holds_what_is_declared<Optimizer, decltype(recipe::state), takes_it_whole>();
  static constexpr bool is_state = is_usual || is_parts<decltype(recipe::state)>;
  static_assert(value || is_state,
                "lowprec: this storage does not load as an optimizer's state; write "
                "optim::moments<First, Second>, or take a named recipe's state, as in "
                "decltype(optim::recipes::split24_packed<>::state)");
  static_assert(value || is_swapped || !is_state,
                "lowprec: the recipe does not hold the state that this optimizer declares; write "
                "optim::tensor<optim::recipe_for<Optimizer, Recipe>>");

  template <class Declared, size_t At>
  using entry =
      std::conditional_t<Declared::at(At).kind == state_kind::square, square_value<floats>, floats>;

  static void warn_of_lost_writes() {
    if constexpr (is_usual && takes_it_whole)
      warn_if_taken_by_value<rule, 2, const floats, const floats, held>();
    if constexpr (declares_state<Optimizer> && !takes_it_whole)
      warn_of_lost_entries<declared<Optimizer>>(
          std::make_index_sequence<declared<Optimizer>::count>{});
  }

  template <class Declared, size_t... At>
  static void warn_of_lost_entries(std::index_sequence<At...> /*positions*/) {
    warn_of_copies<entry<Declared, At>...>(std::index_sequence<(At + 2)...>{});
  }

  template <class... Entries, size_t... At>
  static void warn_of_copies(std::index_sequence<At...> /*positions*/) {
    (warn_if_taken_by_value<rule, At, const floats, const floats, Entries...>(), ...);
  }
};

/// Warns once calls keep starting with different tensors that were given no id, at the same step.
template <class Recipe, class Gradient>
void watch_ids(const tensor<Recipe, Gradient>& first, const step_control& control) {
  constexpr int suspicious = 32;
  static thread_local struct {
    const void* weights;
    extent range;
    int clashes;
  } last{};
  if (!noise_of<Recipe>.any() || first.id != id_by_position) return;
  const extent range = first.range(0, control.seed, control.step);
  const bool clashes = first.weights.data() != last.weights && range.offset == last.range.offset &&
                       range.noise.seed == last.range.noise.seed &&
                       range.noise.step == last.range.noise.step;
  last = {first.weights.data(), range,
          last.clashes + (clashes && last.clashes < suspicious ? 1 : 0)};
  if (last.clashes == suspicious) {
    warn_once<step_control>(
        "tensors that are stepped in separate calls share their noise, and so round alike; give "
        "each its own id, or step them as one list");
  }
}

}  // namespace lowprec::optim::detail
