// A stopped run on disk: a line that names the run, its progress, its weights and its state.
#pragma once

#include "optimizer.hpp"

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

// `run` says what is being trained; a file of any other run is refused.
void save_checkpoint(const std::string& path, const std::string& run, const progress& now,
                     optimizer& held);
progress load_checkpoint(const std::string& path, const std::string& run, optimizer& held);

}  // namespace train_lm
