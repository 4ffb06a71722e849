/// \file
/// When a step pays the rounding error of the momentum into the weight.
///
/// It does if the storage of the moments has `store_with_loss(tile, moments)` and
/// `check_beta1(beta1)`, as byte_moments has, and the rule has `repayment(lost_momentum)`. The
/// optimizer then needs a field `beta1`.
#pragma once

#include <lowprec_optim/parts.hpp>

namespace lowprec::optim::detail {

struct with_repayment {
  int repayment;
};

template <class Rule>
struct beside_repayment : Rule, with_repayment {};

/// It goes by the name, which is then ambiguous, so that a wrong signature is an error.
template <class Rule, class = void>
struct names_repayment : std::true_type {};
template <class Rule>
struct names_repayment<Rule, decltype(void(&beside_repayment<Rule>::repayment))> : std::false_type {
};

template <class Rule, class = void>
struct can_repay : std::false_type {};
template <class Rule>
struct can_repay<Rule, decltype(void(std::declval<Rule>().repayment(
                           std::declval<lost_momentum<vec<float, 32>>&>())))> : std::true_type {};

template <class State>
using lossy_storage_of = typename parts_of<State>::lossy_storage;

template <class Optimizer, class State, class Rule = decltype(std::declval<Optimizer>().at(1, 1.0))>
inline constexpr bool repays = std::conjunction_v<
    std::negation<std::is_void<lossy_storage_of<State>>>,
    std::conditional_t<std::is_final_v<Rule>, can_repay<Rule>, names_repayment<Rule>>>;

/// The optimizer's own check, and what this state asks of it besides.
template <class State, class Optimizer>
status check_for_state(const Optimizer& optimizer) {
  const status own = optimizer.check();
  if constexpr (repays<Optimizer, State>) {
    if (own.ok()) return lossy_storage_of<State>::check_beta1(optimizer.beta1);
  }
  return own;
}

}  // namespace lowprec::optim::detail
