// With assertions on, a block storage refuses threads whose tiles do not follow one another.
#undef NDEBUG
#include <cuda_runtime.h>

#include <cstdio>
#include <lowprec/lowprec.hpp>

namespace lp = lowprec;

__global__ void store(lp::mx<lp::fp8_e4m3> storage, unsigned stride, size_t size) {
  storage.store(lp::partial_tile<8>(size_t{threadIdx.x} * stride, size), 100.0F);
}

int main() {
  lp::mx<lp::fp8_e4m3> storage{};
  cudaMalloc(reinterpret_cast<void**>(&storage.values), 1024);
  cudaMalloc(reinterpret_cast<void**>(&storage.scales), 32);
  store<<<1, 32>>>(storage, 8, 75);
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  std::fputs("adjacent tiles were stored\n", stderr);
  store<<<1, 32>>>(storage, 32, 1024);
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
