// The manual's optimizer, as a user's program.
// [program]
#include <lowprec/launch/cpu.hpp>
#include <lowprec_optim/state.hpp>
#include <lowprec_optim/step.hpp>
#include <vector>

namespace lp = lowprec;
namespace optim = lowprec::optim;

// RMSprop, with its average of squares corrected for starting at zero.
struct rmsprop {
  static constexpr const char* name = "rmsprop";
  static constexpr optim::state_entry state[] = {{"square", optim::state_kind::square}};
  double lr = 0.01;
  double alpha = 0.99;

  template <class Visit>
  void hyperparameters(Visit&& visit) {
    visit("lr", lr);
    visit("alpha", alpha);
  }

  lp::status check() const {
    if (!optim::is_amount(lr)) return lp::status("lr must be finite and not negative");
    if (!optim::is_decay_rate(alpha)) return lp::status("alpha must be in [0, 1)");
    return {};
  }

  struct rule {
    float descent;
    float intake;

    template <class Floats>
    LOWPREC_INLINE Floats operator()(const Floats& /*weight*/, const Floats& gradient,
                                     optim::square_value<Floats>& square) const {
      square.set(fma(intake, gradient * gradient - square.value, square.value));
      return descent * gradient / (square.root + 1e-8F);
    }
  };

  [[nodiscard]] LOWPREC_HOST_DEVICE rule at(uint64_t step, double rate_factor) const {
    namespace exact = lp::exact;
    const double correction = exact::sqrt(exact::subtract(1.0, exact::power(alpha, step)));
    return {lp::cast<float>(-exact::multiply(exact::multiply(lr, rate_factor), correction)),
            lp::cast<float>(exact::subtract(1.0, alpha))};
  }
};

int main() {
  using recipe = optim::recipe_for<rmsprop, optim::recipes::split24_packed<>>;
  std::vector<lp::bf16> weights(64, lp::bf16{1});
  const std::vector<lp::bf16> gradients(64, lp::bf16{5});
  std::vector<std::byte> state(optim::state_bytes<recipe>(64));
  const optim::tensor<recipe> tensor{weights, gradients, state};
  for (uint64_t step = 1; step <= 25; ++step) {
    if (!optim::step(lp::cpu{}, rmsprop{}, tensor, optim::step_control{step}).ok()) return 1;
  }
  return weights[0] == 0.75F ? 0 : 1;  // Under a constant gradient, each step is `lr`.
}
// [program]
