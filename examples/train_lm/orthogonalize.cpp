#include "orthogonalize.hpp"

#include <Eigen/Core>
#include <algorithm>

void train_lm::orthogonalize(lowprec::span<lowprec::bf16> matrix, size_t rows) {
  using Eigen::MatrixXf;
  MatrixXf x(rows, matrix.size() / rows);
  std::copy(matrix.begin(), matrix.end(), x.data());
  x /= std::max(x.norm(), 1e-7F);
  for (int round = 0; round < 5; ++round) {
    const MatrixXf gram = x * x.transpose();
    const MatrixXf polynomial = -4.775F * gram + 2.0315F * gram * gram;
    x = 3.4445F * x + polynomial * x;
  }
  std::transform(x.data(), x.data() + x.size(), matrix.begin(),
                 [](float value) { return lowprec::bf16{value}; });
}
