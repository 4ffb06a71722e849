// std::format, which needs a newer standard library than the other tests. Exits with 0 if all is
// well.
#include <cstdio>
#include <lowprec/interop/format.hpp>
#include <string>

#ifdef __cpp_lib_format
namespace lp = lowprec;

int main() {
  const std::string got =
      std::format("{} {:>6} {:.4f} {:e} {} {} {} {:+} {:.1f} {}", lp::bf16{0.1}, lp::fp16{65504},
                  lp::bf16{0.1}, lp::fp8_e4m3{-448}, lp::fp6_e2m3{7.5}, lp::bf16{1e20},
                  lp::fp16{1e9}, lp::vec<lp::fp4_e2m1, 2>{lp::fp4_e2m1{1.5}},
                  lp::vec<float, 2>{1.0F, 2.0F}, lp::expansion<lp::bf16>{257});
  std::puts(got.c_str());
  int wrong =
      got != "0.1  65504 0.1001 -4.480000e+02 7.5 1e+20 inf (+1.5, +1.5) (1.0, 2.0) (256 + 1)";
  for (uint16_t code = 0; code < 0x7F80; ++code)
    wrong += lp::bf16{std::stod(std::format("{}", lp::bf16::from_bits(code)))}.bits() != code;
  return wrong != 0;
}
#endif
