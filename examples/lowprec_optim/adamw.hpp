/// \file
/// AdamW, with the semantics and defaults of `torch.optim.AdamW`.
#pragma once

#include <lowprec_optim/recipes.hpp>
#include <lowprec_optim/state.hpp>
#include <lowprec_optim/step.hpp>

namespace lowprec::optim {

/// Pass it to step(), with tensors of any named recipe.
struct adamw {
  static constexpr const char* name = "adamw";  ///< In checkpoints.
  /// The averages of the gradient and of its square.
  static constexpr state_entry state[] = {{"first", state_kind::signed_value},
                                          {"second", state_kind::square}};

  double lr = 1e-3;            ///< The learning rate.
  double beta1 = 0.9;          ///< How slowly the first moment forgets.
  double beta2 = 0.999;        ///< How slowly the second does.
  double eps = 1e-8;           ///< Added to the root of the second moment.
  double weight_decay = 1e-2;  ///< Decoupled, and multiplied by the rate.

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
  status check() const {
    if (!is_amount(lr)) return status("lr must be finite and not negative");
    if (!is_decay_rate(beta1)) return status("beta1 must be in [0, 1)");
    if (!is_decay_rate(beta2)) return status("beta2 must be in [0, 1)");
    if (!is_amount(eps)) return status("eps must be finite and not negative");
    if (!is_amount(weight_decay)) return status("weight_decay must be finite and not negative");
    return {};
  }

  /// The arithmetic of one step, in fp32.
  struct rule {
    float beta1;            ///< As given.
    float one_minus_beta1;  ///< Taken in double.
    float beta2;            ///< As given.
    float one_minus_beta2;  ///< Taken in double: `1 - 0.999f` is wrong in the fifth digit.
    float root_correction;  ///< `1 / sqrt(1 - beta2^t)`.
    float eps;              ///< As given.
    float step_size;        ///< `-lr / (1 - beta1^t)`.
    float decay;            ///< `-lr * weight_decay`.

    /// Updates the moments, and returns the change of the weight.
    template <class Floats>
    LOWPREC_INLINE Floats operator()(const Floats& weight, const Floats& gradient,
                                     moment_values<Floats>& moments) const {
      moments.first = fma(one_minus_beta1, gradient, beta1 * moments.first);
      moments.set_second(fma(one_minus_beta2 * gradient, gradient, beta2 * moments.second));
      const Floats denominator = fma(moments.root, root_correction, eps);
      return fma(step_size, moments.first / denominator, decay * weight);
    }
  };

  /// The rule of step number `step`, from 1.
  [[nodiscard]] LOWPREC_HOST_DEVICE rule at(uint64_t step, double rate_factor) const {
    using namespace exact;
    const double descent = -multiply(lr, rate_factor);
    return {cast<float>(beta1),
            cast<float>(subtract(1.0, beta1)),
            cast<float>(beta2),
            cast<float>(subtract(1.0, beta2)),
            cast<float>(divide(1.0, exact::sqrt(subtract(1.0, power(beta2, step))))),
            cast<float>(eps),
            cast<float>(divide(descent, subtract(1.0, power(beta1, step)))),
            cast<float>(multiply(descent, weight_decay))};
  }
};

}  // namespace lowprec::optim

template <>
inline constexpr bool lowprec::ignores_lane_order<lowprec::optim::adamw::rule> = true;
