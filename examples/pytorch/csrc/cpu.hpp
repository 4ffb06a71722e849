#pragma once

#include <lowprec/launch/cpu.hpp>

#include "instantiate.hpp"

template <>
inline lowprec::cpu lowprec_torch::launcher_at<lowprec::cpu>(place where) {
  return {lp::instruction_set::best, where.threads};
}

template <lowprec_torch::family Family>
void lowprec_torch::add_cpu(device_kernels& to) {
  add_family<lp::cpu, Family>(to);
}
