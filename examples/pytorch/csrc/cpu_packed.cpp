#include "cpu.hpp"

template void lowprec_torch::add_cpu<lowprec_torch::family::packed>(device_kernels&);
