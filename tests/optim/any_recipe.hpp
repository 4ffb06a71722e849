// AdamW under each named recipe, from a catalog, so that their kernels are compiled once.
#pragma once

#include <lowprec_optim/adamw.hpp>
#include <lowprec_optim/any_optimizer.hpp>

#include "../support/machine.hpp"

namespace optim = lowprec::optim;

namespace test {

using optim::any_tensor;

template <class Launcher>
struct any_recipe {
  std::string name;
  const optim::any_optimizer& adamw;

  [[nodiscard]] size_t state_bytes(uint64_t size) const { return adamw.describe_state(size).bytes; }

  lp::status step(const Launcher& launcher, const optim::adamw& options, const any_tensor& tensor,
                  const optim::control_source& control) const {
    return adamw.step(launcher, hyperparameters_of(options), tensor, control);
  }
};

template <class Launcher>
const std::vector<any_recipe<Launcher>>& all_recipes();

template <class Launcher>
const std::vector<any_recipe<Launcher>>& recipes_on(const machine<Launcher>& /*machine*/) {
  return all_recipes<Launcher>();
}

template <class Launcher>
const any_recipe<Launcher>& recipe_named(const machine<Launcher>& /*machine*/,
                                         const std::string& name) {
  const auto& recipes = all_recipes<Launcher>();
  return *std::find_if(recipes.begin(), recipes.end(),
                       [&](const auto& recipe) { return recipe.name == name; });
}

struct fp32_values {
  std::vector<float> weights;
  std::vector<float> first = std::vector<float>(weights.size());
  std::vector<float> second = std::vector<float>(weights.size());
};

// One tensor being trained.
template <class Launcher>
struct training {
  machine<Launcher>& on;
  const any_recipe<Launcher>& recipe;
  buffer<lp::bf16> weights;
  buffer<lp::bf16> gradients;
  buffer<std::byte> state;
  any_tensor tensor{weights, gradients, state, 3};
  optim::step_control control{0, 42};

  training(machine<Launcher>& where, const any_recipe<Launcher>& how, const fp32_values& start,
           uint64_t offset = 0)
      : on(where),
        recipe(how),
        weights(on.template zeros<lp::bf16>(start.weights.size())),
        gradients(on.template zeros<lp::bf16>(start.weights.size())),
        state(on.template zeros<std::byte>(how.state_bytes(start.weights.size()))) {
    tensor.offset = offset;
    ok(recipe.adamw.import_state(on.launcher, tensor, on.array(start.weights),
                                 {on.array(start.first), on.array(start.second)}, 0));
  }

  void step(const optim::adamw& options, const std::vector<lp::bf16>& gradient) {
    gradients.write(gradient);
    ++control.step;
    ok(recipe.step(on.launcher, options, tensor, control));
  }

  [[nodiscard]] fp32_values values() const {
    const auto zeros = [&] { return on.template zeros<float>(weights.size()); };
    const buffer<float> arrays[] = {zeros(), zeros(), zeros()};
    ok(recipe.adamw.export_state(on.launcher, tensor, arrays[0], {arrays[1], arrays[2]}));
    return {arrays[0].read(), arrays[1].read(), arrays[2].read()};
  }

  // The weights' bits, then the state's.
  [[nodiscard]] std::vector<uint64_t> bits() const {
    std::vector<uint64_t> all = bits_of(weights.read());
    for (const uint64_t byte : bits_of(state.read())) all.push_back(byte);
    return all;
  }
};

// AdamW as PyTorch's manual gives it, in double.
struct reference_adamw {
  double weight = 0;
  double first = 0;
  double second = 0;

  struct corrections {
    double first;
    double second;
    corrections(const optim::adamw& options, int step)
        : first(1 - std::pow(options.beta1, step)), second(1 - std::pow(options.beta2, step)) {}
  };

  void step(const optim::adamw& options, double gradient, int number) {
    step(options, gradient, corrections(options, number));
  }

  void step(const optim::adamw& options, double gradient, const corrections& bias) {
    weight *= 1 - options.lr * options.weight_decay;
    first = options.beta1 * first + (1 - options.beta1) * gradient;
    second = options.beta2 * second + (1 - options.beta2) * gradient * gradient;
    const double first_hat = first / bias.first;
    const double second_hat = second / bias.second;
    weight -= options.lr * first_hat / (std::sqrt(second_hat) + options.eps);
  }
};

}  // namespace test
