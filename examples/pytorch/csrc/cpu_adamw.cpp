#include "cpu.hpp"

void lowprec_torch::add_cpu_adamw(kernel_table& table) {
  add_kernels<lp::cpu, optim::adamw>(table, "adamw");
}
