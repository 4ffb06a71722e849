#include "cpu.hpp"

template void lowprec_torch::add_cpu<lowprec_torch::family::pairs>(device_kernels&);
