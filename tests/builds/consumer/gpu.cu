// The same step on a GPU. It is compiled and linked, and there may be no GPU to run it.
#include <lowprec/launch/gpu.cuh>
#include <lowprec_optim/adamw.hpp>

namespace optim = lowprec::optim;

// [gpu]
// The tensor's three arrays are in device memory.
lowprec::status step_on_gpu(cudaStream_t stream,
                            const optim::tensor<optim::recipes::stochastic_fp8<>>& tensor,
                            uint64_t step) {
  return optim::step(lowprec::gpu{stream}, optim::adamw{}, tensor, optim::step_control{step});
}
// [gpu]
