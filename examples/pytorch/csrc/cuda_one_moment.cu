#include "cuda.cuh"

void lowprec_torch::add_cuda_one_moment(kernel_table& table) {
  add_kernels<lp::gpu, optim::sgd>(table, "sgd");
  add_kernels<lp::gpu, optim::lion>(table, "lion");
}
