#include <lowprec/launch/gpu.cuh>

#include "matrices.hpp"

lowprec_torch::matrix_table lowprec_torch::cuda_matrices() { return matrices_on<lp::gpu>(); }
