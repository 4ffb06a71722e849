// The passes whose loops test_inlining.py reads: the library's, a user's, and a matrix's.
#include <lowprec/algorithm/convert.hpp>
#include <lowprec/algorithm/matrix.hpp>
#include <lowprec/launch/cpu.hpp>

#include "../../examples/kernels/swiglu.hpp"

int main(int count, char** /*arguments*/) {
  namespace lp = lowprec;
  const lp::cpu cpu;
  const auto size = static_cast<size_t>(count - 1);  // Unknown, so that the loops are kept.
  const lp::quantized_matrix<lp::matrix_formats::mxfp8> q({size, size}, {}, {});
  const bool ran =
      lp::quantize_matrix(cpu, lp::matrix_span<lp::bf16>{{}, size, size}, lp::by_rows(q)).ok() &&
      lp::convert(cpu, lp::span<float>{nullptr, size}, lp::span<lp::fp8_e4m3>{nullptr, size})
          .ok() &&
      example::swiglu_to_mxfp8(cpu, size, nullptr, nullptr, nullptr, nullptr).ok();
  return ran ? 0 : 1;
}
