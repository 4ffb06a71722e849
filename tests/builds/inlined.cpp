// The passes whose loops test_inlining.py reads: one of the library's, and one of a user's.
#include <lowprec/algorithm/convert.hpp>
#include <lowprec/launch/cpu.hpp>

#include "../../examples/kernels/swiglu.hpp"

int main(int count, char** /*arguments*/) {
  namespace lp = lowprec;
  const lp::cpu cpu;
  const auto size = static_cast<size_t>(count - 1);  // Unknown, so that the loops are kept.
  const bool ran =
      lp::convert(cpu, lp::span<float>{nullptr, size}, lp::span<lp::fp8_e4m3>{nullptr, size})
          .ok() &&
      example::swiglu_to_mxfp8(cpu, size, nullptr, nullptr, nullptr, nullptr).ok();
  return ran ? 0 : 1;
}
