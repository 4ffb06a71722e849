#include "cpu.hpp"

template void lowprec_torch::add_cpu<lowprec_torch::family::stochastic>(device_kernels&);
