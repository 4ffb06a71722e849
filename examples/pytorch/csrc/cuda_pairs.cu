#include "cuda.cuh"

template void lowprec_torch::add_cuda<lowprec_torch::family::pairs>(device_kernels&);
