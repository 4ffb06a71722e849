/// \file
/// What an optimizer declares about itself: its name, its state and its hyperparameters.
///
/// ```
/// static constexpr const char* name = "rmsprop";
/// static constexpr state_entry state[] = {{"second", state_kind::square}};
/// template <class Visit> void hyperparameters(Visit&& visit) { visit("lr", lr); ... }
/// ```
/// The name goes into checkpoints. Its rule then takes the weight, the gradient, and one argument
/// for each entry of the state. `step.hpp` says what else an optimizer has.
#pragma once

#include <cmath>
#include <iterator>
#include <lowprec/lowprec.hpp>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace lowprec::optim {

/// What an entry of the state is like, which decides how a recipe holds it.
enum class state_kind : uint8_t {
  signed_value,  ///< An average of gradients that forgets within a few hundred steps.
  square,        ///< An average of their squares. The rule gets a square_value.
  like_weights,  ///< A copy of the weights, or anything else that moves by very small steps.
};

/// What an entry is before the first step.
enum class state_start : uint8_t {
  zero,
  weights,  ///< The weights; for state_kind::like_weights only.
};

/// One value that an optimizer keeps for each weight.
struct state_entry {
  const char* name;  ///< Names its arrays in checkpoints and in PyTorch.
  state_kind kind;
  state_start start = state_start::zero;
};

/// Each entry has a draw of lattice noise to itself, and the named recipes use the other three.
inline constexpr int max_state_entries = 5;

/// An entry of state_kind::square.
template <class Floats>
struct square_value {
  Floats value;  ///< Never negative.
  Floats root;   ///< Its root, which the rule and some storages both need.

  LOWPREC_INLINE void set(const Floats& square) {
    value = square;
    root = sqrt(square);
  }
};

/// One hyperparameter of an optimizer that is chosen at run time.
struct hyperparameter {
  std::string name;  ///< That of the optimizer's field.
  double value;      ///< 0 or 1 for a switch.
};

/// Those that are left out keep their defaults.
using hyperparameters = std::vector<hyperparameter>;

namespace detail {

/// A refusal whose message is made at run time. Each distinct message is kept for good.
[[gnu::noinline]] inline status refusal(std::string message) {
  static std::mutex lock;
  static std::set<std::string> messages;
  const std::lock_guard<std::mutex> held(lock);
  return status(messages.insert(std::move(message)).first->c_str());
}

template <class Optimizer, class = const state_entry&>
inline constexpr bool declares_state = false;
template <class Optimizer>
inline constexpr bool declares_state<Optimizer, decltype(*std::data(Optimizer::state))> = true;

template <class Optimizer>
constexpr const char* name_of() {
  if constexpr (declares_state<Optimizer>) {
    return Optimizer::name;
  } else {
    return "custom";
  }
}

/// Looks through an optimizer's fields for one hyperparameter.
struct field_setter {
  const hyperparameter& given;
  const char* fault = " is not one of its hyperparameters";

  template <class Field>
  [[gnu::noinline]] void operator()(const char* name, Field& field) {
    if (given.name != name) return;
    const double value = given.value;
    fault = nullptr;
    if constexpr (std::is_integral_v<Field>) {
      const auto largest =
          std::fmin(static_cast<double>((std::numeric_limits<Field>::max)()), 0x1p53);
      if (!exact::less_equal(0.0, value) || value > largest || value != std::floor(value)) {
        fault = std::is_same_v<Field, bool> ? " must be 0 or 1"
                                            : " must be a whole number that is not negative";
        return;
      }
    }
    field = static_cast<Field>(value);
  }

  [[gnu::noinline]] status refuse(const char* optimizer) const {
    return refusal(optimizer + (": " + given.name) + fault);
  }
};

struct field_lister {
  hyperparameters all;

  template <class Field>
  [[gnu::noinline]] void operator()(const char* name, Field field) {
    all.push_back({name, static_cast<double>(field)});
  }
};

}  // namespace detail

template <class Optimizer>
hyperparameters hyperparameters_of(Optimizer optimizer) {
  detail::field_lister fields;
  optimizer.hyperparameters(fields);
  return std::move(fields.all);
}

/// Sets fields by name, and checks the result. If that is refused, `optimizer` stays as it was.
template <class Optimizer>
[[gnu::noinline]] status set_hyperparameters(Optimizer& optimizer, const hyperparameters& values) {
  Optimizer changed = optimizer;
  for (const hyperparameter& one : values) {
    detail::field_setter setter{one};
    changed.hyperparameters(setter);
    if (setter.fault != nullptr) return setter.refuse(Optimizer::name);
  }
  const status result = changed.check();
  if (result.ok()) optimizer = changed;
  return result;
}

}  // namespace lowprec::optim
