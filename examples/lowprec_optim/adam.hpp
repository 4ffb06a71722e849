/// \file
/// Adam with coupled decay, with the semantics and defaults of `torch.optim.Adam`.
#pragma once

#include <lowprec_optim/adamw.hpp>

namespace lowprec::optim {

/// Pass it to step(), with tensors of any named recipe.
struct adam {
  static constexpr const char* name = "adam";  ///< In checkpoints.
  /// The averages of the gradient and of its square.
  static constexpr state_entry state[] = {{"first", state_kind::signed_value},
                                          {"second", state_kind::square}};

  double lr = 1e-3;         ///< The learning rate.
  double beta1 = 0.9;       ///< How slowly the first moment forgets.
  double beta2 = 0.999;     ///< How slowly the second does.
  double eps = 1e-8;        ///< Added to the root of the second moment.
  double weight_decay = 0;  ///< Added to the gradient, as an L2 penalty.

  /// Visits the fields by name.
  template <class Visit>
  void hyperparameters(Visit&& visit) {
    visit("lr", lr);
    visit("beta1", beta1);
    visit("beta2", beta2);
    visit("eps", eps);
    visit("weight_decay", weight_decay);
  }

  /// Names the first hyperparameter that is wrong.
  status check() const { return adamw{lr, beta1, beta2, eps, weight_decay}.check(); }

  /// The arithmetic of one step, in fp32.
  struct rule {
    adamw::rule plain;  ///< With no decay of its own.
    float penalty;      ///< `weight_decay`.

    /// Updates the state, and returns the change of the weight.
    template <class Floats>
    LOWPREC_INLINE Floats operator()(const Floats& weight, const Floats& gradient, Floats& first,
                                     square_value<Floats>& second) const {
      const Floats penalised = fma(penalty, weight, gradient);
      first = fma(plain.one_minus_beta1, penalised, plain.beta1 * first);
      second.set(fma(plain.one_minus_beta2 * penalised, penalised, plain.beta2 * second.value));
      return plain.step_size * (first / fma(second.root, plain.root_correction, plain.eps));
    }
  };

  /// The rule of step number `step`, from 1.
  [[nodiscard]] LOWPREC_HOST_DEVICE rule at(uint64_t step, double rate_factor) const {
    return {adamw{lr, beta1, beta2, eps, 0}.at(step, rate_factor), cast<float>(weight_decay)};
  }
};

}  // namespace lowprec::optim

template <>
inline constexpr bool lowprec::ignores_lane_order<lowprec::optim::adam::rule> = true;
