#pragma once

#include <lowprec/launch/gpu.cuh>

#include "instantiate.hpp"

template <>
inline lowprec::gpu lowprec_torch::launcher_at<lowprec::gpu>(place where) {
  return {static_cast<cudaStream_t>(where.stream)};
}

template <lowprec_torch::family Family>
void lowprec_torch::add_cuda(device_kernels& to) {
  add_family<lp::gpu, Family>(to);
}
