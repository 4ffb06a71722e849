// From PyTorch's tensors to the pointers of kernels.hpp.
#pragma once

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <optional>

#include "pieces.hpp"

#ifdef LOWPREC_TORCH_CUDA
#include <c10/cuda/CUDAStream.h>
#endif

namespace lowprec_torch {

using at::Tensor;
using maybe_tensor = std::optional<Tensor>;

inline void require(const lp::status& result) {
  TORCH_CHECK(result.cuda_error() == 0, "CUDA error: ", result.message());
  TORCH_CHECK_VALUE(result.ok(), result.message());
}

template <class T>
T* pointer(const maybe_tensor& tensor) {
  if (!tensor) return nullptr;
  TORCH_CHECK_VALUE(tensor->nbytes() == sizeof(T), "a scalar or a total has the wrong size");
  return static_cast<T*>(tensor->data_ptr());
}

template <class T>
lp::span<T> items(const Tensor& tensor) {
  return {static_cast<T*>(tensor.data_ptr()), tensor.nbytes() / sizeof(T)};
}

// A parameter's weights, to which the caller adds the state's arrays. Python chose the kernels by
// their type.
inline optim::any_tensor tensor_of(const kernels& kind, const Tensor& weights, uint32_t id,
                                   const std::vector<piece>& pieces) {
  TORCH_CHECK_VALUE(
      !pieces.empty() && elements_in(pieces) == static_cast<uint64_t>(weights.numel()),
      "a parameter's size is not that of its shard");
  const char* type = kind.optimizer->about.state.weight_type.c_str();
  return {
      {weights.data_ptr(), static_cast<size_t>(weights.numel()), type}, {}, {}, id, pieces[0][0]};
}

// Makes a tensor's device the current one while it lives, and knows its stream.
struct device_of : place {
  c10::DeviceGuard guard;

  explicit device_of(const Tensor& tensor) : place{at::get_num_threads()}, guard(tensor.device()) {
#ifdef LOWPREC_TORCH_CUDA
    if (tensor.is_cuda()) stream = c10::cuda::getCurrentCUDAStream().stream();
#endif
  }
};

}  // namespace lowprec_torch
