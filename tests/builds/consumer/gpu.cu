// The same step on a GPU. It is compiled and linked, and there may be no GPU to run it.
#include <lowprec/launch/gpu.cuh>
#include <lowprec_optim/adamw.hpp>

namespace lp = lowprec;
namespace optim = lowprec::optim;

// [gpu]
// The pointers are to device memory, and `state` has optim::state_bytes<recipe>(size) bytes.
lp::status step_on_gpu(cudaStream_t stream, lp::bf16* weights, const lp::bf16* gradients,
                       std::byte* state, size_t size, uint64_t step) {
  using recipe = optim::recipes::split24_packed<>;
  const optim::tensor<recipe> tensor{
      {weights, size}, {gradients, size}, lp::span(state, optim::state_bytes<recipe>(size))};
  const lp::gpu gpu{stream};
  const lp::status result = step == 1 ? optim::initialize(gpu, tensor) : lp::status();
  return result.ok() ? optim::step(gpu, optim::adamw{}, tensor, optim::step_control{step}) : result;
}
// [gpu]
