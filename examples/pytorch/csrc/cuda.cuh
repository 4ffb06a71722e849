#pragma once

#include <lowprec/launch/gpu.cuh>

#include "instantiate.hpp"

template <>
inline lowprec::gpu lowprec_torch::launcher_at<lowprec::gpu>(place where) {
  return {static_cast<cudaStream_t>(where.stream)};
}
