#pragma once

#include <lowprec/launch/gpu.cuh>

#include "instantiate.hpp"

template <lowprec_torch::family Family>
void lowprec_torch::add_cuda(device_kernels& to) {
  add_family<lp::gpu, Family>(to);
}
