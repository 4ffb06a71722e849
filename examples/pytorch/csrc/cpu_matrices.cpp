#include <lowprec/launch/cpu.hpp>

#include "matrices.hpp"

lowprec_torch::matrix_table lowprec_torch::cpu_matrices() { return matrices_on<lp::cpu>(); }
