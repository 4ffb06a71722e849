// One training run.
#pragma once

#include <lowprec/lowprec.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "settings.hpp"

namespace train_lm {

// The first nine tenths of the text train, and the rest validates.
inline constexpr size_t shortest_text = 100;

inline constexpr int64_t steps_per_sample = 50;

// Descent qualities are shares of the ideal.
struct measurements {
  double quality = 0;          // Of the whole stored weight.
  double visible_quality = 0;  // Of the weight that the model reads.
  double lost_share = 0;
};

struct sample {
  int64_t step;
  double training_loss;
  double loss_scale;
  measurements descent;
};

struct outcome {
  std::string recipe;
  double bytes_per_parameter = 0;
  double validation_loss = 0;
  double largest_step = 0;
  double step_ns_per_parameter = 0;  // The optimizer alone.
  double step_ms = 0;                // Model, optimizer and measuring.
  measurements descent;              // Means over the run.
  int64_t skipped_steps = 0;
  float loss_scale = 1;
  std::vector<sample> history;
  lowprec::exponent_histogram<lowprec::fp16> gradient_exponents{};  // Of the last step, as scaled.
};

outcome train(const settings& chosen, const std::string& recipe, std::string_view text);

}  // namespace train_lm
