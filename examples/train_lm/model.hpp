// The model: 8 bytes of context, embedded in 16 dimensions each, through two layers of 128 to the
// next byte. Products accumulate in fp32.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "settings.hpp"

namespace train_lm {

inline constexpr size_t context_length = 8;
inline constexpr size_t batch_size = 64;

// Examples, each the position in `text` of the first byte of its context.
struct batch {
  std::string_view text;
  std::vector<size_t> starts;
};

// Adjacent weights. A matrix for Muon has `rows`, and is stored column after column.
struct segment {
  std::string name;
  size_t first;
  size_t size;
  size_t rows = 0;
};

class model {
 public:
  explicit model(precision format);
  ~model();
  model(const model&) = delete;
  model& operator=(const model&) = delete;

  static std::vector<float> initial_weights(uint64_t seed);

  // All the weights in order, cut round the two hidden matrices.
  static std::vector<segment> segments();

  // The mean loss, in nats a byte.
  double forward(const std::vector<float>& weights, const batch& examples);

  // After forward(): the gradient of `factor` times the sum of the examples' losses.
  void backward(const std::vector<float>& weights, const batch& examples, float factor,
                std::vector<float>& gradients);

  // After backward(): the gradients of the logits, before any rounding.
  [[nodiscard]] std::vector<float> logit_gradients() const;

 private:
  struct activations;
  std::unique_ptr<activations> held_;
};

}  // namespace train_lm
