#include "cpu.hpp"

template void lowprec_torch::add_cpu<lowprec_torch::family::masters>(device_kernels&);
