// What the files that compile kernels share with the binding. No PyTorch crosses this line.
#pragma once

#include <lowprec_optim/any_optimizer.hpp>

#include "place.hpp"

namespace lowprec_torch {

namespace optim = lowprec::optim;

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

// A run of a gradient, and of the sum that it is added to. Without a tail the sum is stochastic.
struct sum_task {
  bool is_fp16;
  void* head;
  void* tail;
  const void* gradients;
  uint64_t size;
  uint64_t offset;
  uint32_t id;
  uint64_t seed;
  uint32_t index;  // Of the micro-batch, from 1: the sum starts as the gradient before it.
};

// Everything that runs on one kind of device.
struct device_kernels {
  optim::catalog optimizers;
  optim::catalog with_fp32_gradients;  // For 16-bit weights.
  lp::status (*add_to_sum)(place, const sum_task&) = nullptr;
  optim::any_launcher (*launcher)(place) = nullptr;
  lp::status (*begin)(place, const begin_task&) = nullptr;
};

// One optimizer under one recipe, for one type of weights on one kind of device.
struct kernels {
  const device_kernels* device;
  const optim::any_optimizer* optimizer;
};

// Recipes that share storages, and so code. Each has a file, so that they compile side by side.
enum class family { masters, pairs, stochastic, packed };

template <family Family>
void add_cpu(device_kernels& to);
template <family Family>
void add_cuda(device_kernels& to);

}  // namespace lowprec_torch
