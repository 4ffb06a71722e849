// A stopped run on disk. Version 2 is a safetensors file of the weights, each array of the state,
// and the fields of `progress` and `history`. Its metadata names the run and describes the state.
// Version 1 is a line that names the run, and then the bytes of `progress`, the weights and the
// state.
#pragma once

#include "optimizer.hpp"
#include "trainer.hpp"

namespace train_lm {

// All that moves from step to step, beside the optimizer's memory. Batches depend only on the step.
struct progress {
  int64_t steps_done = 0;    // Skipped ones too.
  uint64_t steps_taken = 0;  // The optimizer's count.
  double largest_step = 0;
  double quality_sum = 0;  // Over the steps taken, as the next two.
  double visible_quality_sum = 0;
  double lost_share_sum = 0;
  lowprec::loss_scaler::saved_state scaler;
};

struct history {
  struct {
    double loss = 0;
    int64_t steps = 0;
  } since_last_sample;
  std::vector<sample> samples;
};

// What is being trained. A checkpoint of any other run is refused.
struct run_identity {
  const settings& chosen;
  std::string recipe;
  double tokens;
  size_t training_bytes;
  std::string_view text;
};

void save_checkpoint(const run_identity& run, progress now, history past, optimizer& held);

// Version 1 has no history, so for that it is what --csv already has.
std::pair<progress, history> load_checkpoint(const run_identity& run, optimizer& held);

}  // namespace train_lm
