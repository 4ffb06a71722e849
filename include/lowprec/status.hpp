/// \file
/// How functions report errors. Only the constructor of a loss scaler throws.
#pragma once

#include <lowprec/config.hpp>

namespace lowprec {

/// Success, or the cause of a failure. After a refused argument nothing has been written.
class [[nodiscard]] status {
 public:
  /// Success.
  constexpr status() = default;

  /// A failure. `message` must outlive the status.
  LOWPREC_HOST_DEVICE constexpr explicit status(const char* message, int cuda_error = 0)
      : message_(message), cuda_error_(cuda_error) {}

  [[nodiscard]] LOWPREC_HOST_DEVICE constexpr bool ok() const { return message_ == nullptr; }

  /// One line that names the cause; empty on success.
  [[nodiscard]] LOWPREC_HOST_DEVICE constexpr const char* message() const {
    return ok() ? "" : message_;
  }

  /// The `cudaError_t` of a failed CUDA call; otherwise 0.
  [[nodiscard]] LOWPREC_HOST_DEVICE constexpr int cuda_error() const { return cuda_error_; }

  /// The position in its list of the tensor at fault, or -1.
  [[nodiscard]] LOWPREC_HOST_DEVICE constexpr int64_t tensor() const { return tensor_; }

  /// This status, blaming the tensor at a position if it is a failure.
  LOWPREC_HOST_DEVICE constexpr status about_tensor(size_t position) const {
    status blamed = *this;
    if (!ok()) blamed.tensor_ = static_cast<int64_t>(position);
    return blamed;
  }

  /// The position of the second tensor if two are at fault together, or -1.
  [[nodiscard]] LOWPREC_HOST_DEVICE constexpr int64_t other_tensor() const { return other_tensor_; }

  /// This status, blaming two tensors if it is a failure.
  LOWPREC_HOST_DEVICE constexpr status about_tensors(size_t first, size_t second) const {
    status blamed = about_tensor(first);
    if (!ok()) blamed.other_tensor_ = static_cast<int32_t>(second);
    return blamed;
  }

 private:
  const char* message_ = nullptr;
  int cuda_error_ = 0;
  int32_t other_tensor_ = -1;
  int64_t tensor_ = -1;
};

}  // namespace lowprec
