#include "cuda.cuh"

template void lowprec_torch::add_cuda<lowprec_torch::family::stochastic>(device_kernels&);
