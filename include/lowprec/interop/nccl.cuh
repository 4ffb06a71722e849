/// \file
/// The names that NCCL has for lowprec's types. It needs NCCL's header, and so is not part of
/// `lowprec.hpp`.
#pragma once

#include <nccl.h>

#include <lowprec/interop/cuda.hpp>

namespace lowprec {
namespace detail {

/// `Names` is a parameter so that a name which an older NCCL lacks is missed only when used.
template <class T, class Names = ncclDataType_t>
constexpr Names nccl_name_of() {
  // clang-format off
  if constexpr (same<T, fp16>) return Names::ncclFloat16;
  else if constexpr (same<T, bf16>) return Names::ncclBfloat16;
  else if constexpr (same<T, float>) return Names::ncclFloat32;
  else if constexpr (same<T, double>) return Names::ncclFloat64;
  else if constexpr (same<T, fp8_e4m3>) return Names::ncclFloat8e4m3;
  else if constexpr (same<T, fp8_e5m2>) return Names::ncclFloat8e5m2;
  else if constexpr (same<T, int8_t>) return Names::ncclInt8;
  else if constexpr (same<T, uint8_t>) return Names::ncclUint8;
  else if constexpr (same<T, int32_t>) return Names::ncclInt32;
  else if constexpr (same<T, int64_t>) return Names::ncclInt64;
  else static_assert(never<T>, "lowprec: NCCL cannot reduce this type; move its bytes as ncclUint8");
  // clang-format on
}

}  // namespace detail

/// Such as `ncclBfloat16` for `bf16`. A vector has none, since NCCL counts in elements.
template <class T>
inline constexpr ncclDataType_t nccl_data_type = detail::nccl_name_of<detail::native_t<T>>();

}  // namespace lowprec
