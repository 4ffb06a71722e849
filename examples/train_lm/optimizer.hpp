// A recipe behind an interface, so that the trainer is compiled once.
#pragma once

#include <lowprec_optim/adamw.hpp>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace train_lm {

// Owns a model's weights, gradients and AdamW state, in the formats of one recipe.
class optimizer {
 public:
  virtual ~optimizer() = default;

  // The weights that the model sees.
  virtual void read_weights(std::vector<float>& weights) const = 0;

  // Rounds them to the recipe's format, and adds them to `statistics` if it is given.
  virtual void write_gradients(const std::vector<float>& gradients,
                               lowprec::gradient_statistics* statistics) = 0;

  // Measures the step if `metrics` is given.
  virtual void step(const lowprec::optim::adamw& options,
                    const lowprec::optim::step_control& control,
                    lowprec::descent_metrics* metrics) = 0;

  // The weights and the state, for a checkpoint.
  virtual std::vector<lowprec::span<std::byte>> memory() = 0;

  // With the gradient.
  [[nodiscard]] virtual double bytes_per_parameter() const = 0;
};

struct recipe_entry {
  std::string name;
  std::unique_ptr<optimizer> (*make)(const std::vector<float>& weights, uint64_t seed);
};

std::vector<recipe_entry> named_recipes();

// The fp32 and fp16 runs of Mixed Precision Training, and weights as expansions of fp8.
std::vector<recipe_entry> experimental_recipes();

inline std::optional<recipe_entry> find_recipe(const std::string& name) {
  for (const auto& entries : {named_recipes(), experimental_recipes()}) {
    for (const recipe_entry& entry : entries) {
      if (entry.name == name) return entry;
    }
  }
  return std::nullopt;
}

}  // namespace train_lm
