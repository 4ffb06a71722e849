#pragma once

#include <lowprec/launch/cpu.hpp>

#include "instantiate.hpp"

template <lowprec_torch::family Family>
void lowprec_torch::add_cpu(device_kernels& to) {
  add_family<lp::cpu, Family>(to);
}
