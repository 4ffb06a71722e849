// Lets clang-tidy read a .cu file as C++, since its clang cannot parse the toolkit's device
// headers. To a host compiler, CUDA's own headers make __global__ and its kin mean nothing.
#pragma once

#include <cuda_runtime.h>

extern const uint3 threadIdx, blockIdx, blockDim;
void __syncthreads();
unsigned __shfl_xor_sync(unsigned mask, unsigned value, int distance);
unsigned __shfl_sync(unsigned mask, unsigned value, int lane);
unsigned umin(unsigned a, unsigned b);
struct __half;
__half __hfma(__half a, __half b, __half c);
#define __launch_bounds__(...)

// Only lowprec is told that this is CUDA.
#define __CUDACC__
#include <lowprec/config.hpp>
#undef __CUDACC__
#include <lowprec/launch/gpu.cuh>
