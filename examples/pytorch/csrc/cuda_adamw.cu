#include "cuda.cuh"

void lowprec_torch::add_cuda_adamw(kernel_table& table) {
  add_kernels<lp::gpu, optim::adamw>(table, "adamw");
}
