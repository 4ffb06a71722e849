// The kernel-side headers under NVRTC, which has no standard library. Its arguments are include
// options.
#include <nvrtc.h>

#include <cstdio>
#include <string>
#include <vector>

constexpr const char* source = R"(
#include <lowprec/lowprec.hpp>
namespace lp = lowprec;
using namespace lp::literals;

extern "C" __global__ void kernel(lp::bf16* weights, lp::fp8_e4m3* bytes, lp::e8m0* scales,
                                  lp::loss_scaler* scaler, lp::exact_sum* total) {
  const auto tile = lp::whole_tile<8>(8 * threadIdx.x, {1, 2, 3});
  const lp::mx<lp::fp8_e4m3, lp::addressed_noise<>> blocks{bytes, scales};
  const auto stored = blocks.store(tile, sqrt(lp::pair<lp::bf16>{weights, weights + 256}.load(tile)));
  lp::expansion<lp::bf16> pair{stored[0]};
  pair += exp(0.1_bf16) * cuda::std::numeric_limits<lp::bf16>::epsilon();
  pair = min(pair, sqrt(renormalize(lp::expansion<lp::vec<lp::bf16, 8>>(stored))).lane(0));
  lp::atomic_add(weights, pair[1]);
  total->add(lp::warp_reduce(stored[1], lp::exact_plus{}));
  weights[1] = max(__shfl_xor_sync(~0U, __ldg(weights), 1), weights[2]);
  weights[2] = lp::bf16(lp::warp_reduce_sum(sigmoid(stored)));
  *scaler = lp::loss_scaler::fixed(total->value());
}
)";

int main(int argc, char** argv) {
  for (const char* target : {"-arch=sm_75", "-arch=sm_90"}) {
    std::vector<const char*> options(argv + 1, argv + argc);
    options.insert(options.end(), {"-std=c++17", target});
    nvrtcProgram program = nullptr;
    nvrtcCreateProgram(&program, source, "kernel.cu", 0, nullptr, nullptr);
    const nvrtcResult result =
        nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
    size_t size = 0;
    nvrtcGetProgramLogSize(program, &size);
    std::string log(size, '\0');
    nvrtcGetProgramLog(program, log.data());
    nvrtcDestroyProgram(&program);
    std::printf("%s: %s\n%s", target, nvrtcGetErrorString(result), log.c_str());
    if (result != NVRTC_SUCCESS || size > 1) return 1;
  }
}
