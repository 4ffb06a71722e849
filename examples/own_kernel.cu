// A kernel of your own: SGD on bf16 weights, rounded stochastically so that no update is lost.
#include <cstdio>
#include <lowprec/lowprec.hpp>
#include <vector>

// [kernel]
namespace lp = lowprec;

template <class Tile>
__device__ void step_tile(Tile tile, lp::bf16* weights, const lp::bf16* gradients, float rate) {
  const lp::plain<lp::bf16, lp::addressed_noise<>> stored{weights};
  const auto gradient = lp::cast<float>(tile.load(gradients));
  stored.store(tile, fma(-rate, gradient, stored.load(tile)));
}

// Each thread takes 8 elements, and so reads and writes 16 bytes at a time.
__global__ void sgd(lp::bf16* weights, const lp::bf16* gradients, size_t size, float rate,
                    lp::noise_address noise) {
  const size_t first = 8 * (size_t{blockIdx.x} * blockDim.x + threadIdx.x);
  if (first + 8 <= size) {
    step_tile(lp::whole_tile<8>(first, noise), weights, gradients, rate);
  } else {
    step_tile(lp::partial_tile<8>(first, size, noise), weights, gradients, rate);
  }
}
// [kernel]

int main() {
  constexpr size_t size = 2001;
  constexpr uint32_t steps = 100;
  std::vector<lp::bf16> host(size, lp::bf16{1});
  lp::bf16* arrays[2] = {};
  for (lp::bf16*& array : arrays) {
    if (cudaMalloc(&array, size * sizeof(lp::bf16)) != cudaSuccess) break;
    cudaMemcpy(array, host.data(), size * sizeof(lp::bf16), cudaMemcpyHostToDevice);
  }
  if (const cudaError_t error = cudaGetLastError(); error != cudaSuccess) {
    std::fprintf(stderr, "own_kernel: %s\n", cudaGetErrorString(error));
    return 1;
  }
  // Each update is 1e-3, which rounding to nearest would lose: bf16 steps by 4e-3 below 1.
  for (uint32_t step = 0; step < steps; ++step) {
    sgd<<<(size + 1023) / 1024, 128>>>(arrays[0], arrays[1], size, 1e-3F, {/*seed=*/1, step});
  }
  cudaMemcpy(host.data(), arrays[0], size * sizeof(lp::bf16), cudaMemcpyDeviceToHost);
  for (lp::bf16* array : arrays) cudaFree(array);
  double total = 0;
  for (const lp::bf16 weight : host) total += weight;
  std::printf("mean weight %.2f after %u steps of 0.001 from 1\n", total / size, steps);
  return cudaGetLastError() == cudaSuccess ? 0 : 1;
}
