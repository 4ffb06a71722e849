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
};

// Turns what PyTorch has on the device into a step_control, without the host looking.
struct begin_task {
  optim::step_control* control;
  int64_t* count;
  uint64_t seed;
  const double* rate_factor;  // This and the next two may be null.
  const float* scale;
  const float* found_inf;
  const lp::gradient_statistics* statistics;
  double max_norm;
  double* report;  // Whether the step was skipped, and the norm.

  LOWPREC_HOST_DEVICE void operator()() const {
    lp::gradient_correction correction =
        statistics->correction(scale != nullptr ? *scale : 1, max_norm);
    correction.skip = correction.skip || (found_inf != nullptr && *found_inf != 0);
    if (!correction.skip) ++*count;
    *control = {static_cast<uint64_t>(*count), seed, rate_factor != nullptr ? *rate_factor : 1,
                correction};
    report[0] = correction.skip ? 1 : 0;
    report[1] = correction.norm;
  }
};

struct state_array {
  std::string dtype;  // As PyTorch names it; formats of 8 bits and fewer are held as bytes.
  size_t elements_per_item;
};

using hyperparameters = std::vector<double>;  // In the order of the optimizer's struct.
using tensor_list = std::vector<arrays>;

// One optimizer under one recipe for one type of weights. Only AdamW has the last three.
struct kernels {
  std::vector<state_array> layout;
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
