// The optimizer for any recipe: all that a trainer needs of lowprec.
#pragma once

#include <lowprec/algorithm/convert.hpp>
#include <lowprec/algorithm/reduce.hpp>
#include <lowprec/launch/cpu.hpp>

#include "optimizer.hpp"
#include "require.hpp"

namespace train_lm {

template <class Recipe, class Gradient = typename Recipe::weight_type>
class recipe_optimizer final : public optimizer {
 public:
  recipe_optimizer(const std::vector<float>& weights, uint64_t seed)
      : weights_(weights.size()),
        gradients_(weights.size()),
        state_(lowprec::optim::state_bytes<Recipe>(weights.size())),
        tensor_{weights_, gradients_, state_} {
    require(lowprec::optim::initialize(cpu_, tensor_, weights, seed));
  }

  static std::unique_ptr<optimizer> make(const std::vector<float>& weights, uint64_t seed) {
    return std::make_unique<recipe_optimizer>(weights, seed);
  }

  void read_weights(std::vector<float>& weights) const override {
    require(lowprec::convert(cpu_, weights_, weights));
  }

  void write_gradients(const std::vector<float>& gradients,
                       lowprec::gradient_statistics* statistics) override {
    require(lowprec::convert(cpu_, gradients, gradients_));
    if (statistics != nullptr) require(lowprec::measure_gradients(cpu_, gradients_, statistics));
  }

  void step(const lowprec::optim::adamw& options, const lowprec::optim::step_control& control,
            lowprec::descent_metrics* metrics) override {
    require(metrics == nullptr ? lowprec::optim::step(cpu_, options, tensor_, control)
                               : lowprec::optim::step(cpu_, options, tensor_, control, metrics));
  }

  std::vector<lowprec::span<std::byte>> memory() override {
    return {{reinterpret_cast<std::byte*>(weights_.data()), weights_.size() * sizeof(weight)},
            state_};
  }

  [[nodiscard]] double bytes_per_parameter() const override {
    return sizeof(weight) + sizeof(Gradient) +
           static_cast<double>(state_.size()) / static_cast<double>(weights_.size());
  }

 private:
  using weight = typename Recipe::weight_type;
  // One thread, because the recipes run side by side.
  lowprec::cpu cpu_{lowprec::instruction_set::best, 1};
  std::vector<weight> weights_;
  std::vector<Gradient> gradients_;
  std::vector<std::byte> state_;
  lowprec::optim::tensor<Recipe, Gradient> tensor_;
};

}  // namespace train_lm
