#include "cpu.hpp"

void lowprec_torch::add_cpu_one_moment(kernel_table& table) {
  add_kernels<lp::cpu, optim::sgd>(table, "sgd");
  add_kernels<lp::cpu, optim::lion>(table, "lion");
}
