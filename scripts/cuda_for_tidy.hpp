// Lets clang-tidy read a .cu file as C++, since its clang cannot parse the toolkit's device
// headers. To a host compiler, CUDA's own headers make __global__ and its kin mean nothing.
#pragma once

#include <cuda_runtime.h>

#include <type_traits>

extern const uint3 threadIdx, blockIdx, blockDim;
void __syncthreads();

struct __nv_bfloat16;

// CUDA's own types: numbers, and the structs that have an `x`.
template <class T, class = void>
inline constexpr bool is_cudas = std::is_arithmetic_v<T> || std::is_same_v<T, __nv_bfloat16>;
template <class T>
inline constexpr bool is_cudas<T, decltype(void(T::x))> = true;
template <class T>
using cudas = std::enable_if_t<is_cudas<T>, T>;

#define SHUFFLE(name) \
  template <class T>  \
  cudas<T> name(unsigned mask, T value, int lane, int width = 32);
#define LOAD(name)   \
  template <class T> \
  cudas<T> name(const T* from);
#define STORE(name)  \
  template <class T> \
  void name(T* to, cudas<T> value);
// clang-format off
SHUFFLE(__shfl_sync) SHUFFLE(__shfl_xor_sync) SHUFFLE(__shfl_up_sync) SHUFFLE(__shfl_down_sync)
LOAD(__ldg) LOAD(__ldca) LOAD(__ldcg) LOAD(__ldcs) LOAD(__ldlu) LOAD(__ldcv)
STORE(__stwb) STORE(__stcg) STORE(__stcs) STORE(__stwt)
#undef SHUFFLE
#undef LOAD
#undef STORE

int min(int a, int b);
// clang-format on
template <class T>
cudas<T> max(T a, T b);
float atomicAdd(float* to, float value);
float __fmaf_rn(float a, float b, float c);
float __fmul_rn(float a, float b);
float __fdiv_rn(float a, float b);
float __fsqrt_rn(float x);
float __int_as_float(int bits);
float __uint_as_float(unsigned bits);
unsigned __float_as_uint(float x);
unsigned umin(unsigned a, unsigned b);
struct __half;
__half __hfma(__half a, __half b, __half c);
__nv_bfloat16 __hfma(__nv_bfloat16 a, __nv_bfloat16 b, __nv_bfloat16 c);
__nv_bfloat16 hsqrt(__nv_bfloat16 x);
__nv_bfloat16 atomicAdd(__nv_bfloat16* to, __nv_bfloat16 value);
#define __launch_bounds__(...)

// Only lowprec is told that this is CUDA.
#define __CUDACC__
#include <lowprec/config.hpp>
#undef __CUDACC__
#include <lowprec/launch/gpu.cuh>
