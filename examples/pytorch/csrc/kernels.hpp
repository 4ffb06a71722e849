// lowprec's optimizers behind function pointers: no templates and no PyTorch cross this line.
#pragma once

#include <lowprec_optim/control.hpp>
#include <lowprec_optim/state.hpp>
#include <map>
#include <string>
#include <tuple>
#include <vector>

namespace lowprec_torch {

namespace lp = lowprec;
namespace optim = lowprec::optim;

// What either launcher needs.
struct place {
  int threads = 0;
  void* stream = nullptr;
};

struct arrays {
  void* weights = nullptr;
  const void* gradients = nullptr;
  size_t size = 0;
  optim::state_memory state;
  uint32_t id = 0;
  uint64_t offset = 0;
  int64_t* count = nullptr;  // Of its steps.
};

// Turns what PyTorch has on the device into a step_control, without the host looking.
struct begin_task {
  uint64_t seed;
  bool maximize;
  const double* rate_factor;  // This, `scale` and `found_inf` may be null.
  double rate_slack;          // A rate this far below zero is a scheduler's rounding.
  const float* scale;
  const float* found_inf;
  const lp::gradient_statistics* statistics;
  double max_norm;
  double* report;  // Whether any batch was skipped, and the norm.
  optim::step_control* control = nullptr;
  int64_t* advance = nullptr;  // What to add to each parameter's count.

  LOWPREC_HOST_DEVICE void operator()() const {
    double rate = rate_factor != nullptr ? *rate_factor : 1;
    if (rate < 0 && rate >= -rate_slack) rate = 0;
    optim::step_control next{0, seed, rate,
                             statistics->correction(scale != nullptr ? *scale : 1, max_norm)};
    if (maximize) next.gradients.factor = lp::exact::multiply(next.gradients.factor, -1.0F);
    if ((found_inf != nullptr && *found_inf != 0) || next.fault_at(1) != optim::control_fault::none)
      next.gradients.skip = true;
    *control = next;
    *advance = next.gradients.skip ? 0 : 1;
    if (next.gradients.skip) report[0] = 1;
    report[1] = next.gradients.norm;
  }
};

// Its key in a parameter's state, its dtype as PyTorch names it, and its elements to an item.
using state_array = std::tuple<std::string, std::string, int>;

using hyperparameters = std::vector<double>;  // In the order of the optimizer's struct.
using tensor_list = std::vector<arrays>;

// One optimizer under one recipe for one type of weights. Only AdamW has the last three.
struct kernels {
  std::vector<state_array> layout;
  bool is_stochastic = false;
  lp::status (*check)(const hyperparameters&) = nullptr;
  lp::status (*begin)(place, const begin_task&) = nullptr;
  lp::status (*measure)(place, const tensor_list&, lp::gradient_statistics*) = nullptr;
  lp::status (*resynchronize)(place, const tensor_list&) = nullptr;
  lp::status (*step)(place, const hyperparameters&, const tensor_list&,
                     const optim::step_control*) = nullptr;
  lp::status (*measured_step)(place, const hyperparameters&, const tensor_list&,
                              const optim::step_control*, lp::descent_metrics*) = nullptr;
  lp::status (*export_state)(place, const arrays&, const optim::fp32_state<float>&) = nullptr;
  lp::status (*import_state)(place, const arrays&, const optim::fp32_state<const float>&,
                             uint64_t) = nullptr;
};

// By optimizer, recipe and the weights' type.
using kernel_table = std::map<std::tuple<std::string, std::string, std::string>, kernels>;

// A file each, so that they compile side by side.
void add_cpu_adamw(kernel_table& table);
void add_cpu_one_moment(kernel_table& table);
void add_cuda_adamw(kernel_table& table);
void add_cuda_one_moment(kernel_table& table);

}  // namespace lowprec_torch
