// Host code in a CUDA file, with tiles that hold whole blocks or only part of one.
#include <lowprec/lowprec.hpp>
#include <lowprec/scaling/hadamard.hpp>
#include <string_view>

namespace lp = lowprec;

int main(int /*count*/, char** arguments) {
  const std::string_view name = arguments[1];
  lp::fp8_e4m3 values[32] = {};
  lp::e8m0 scale{};
  const lp::mx<lp::fp8_e4m3> storage{values, &scale};
  const auto part = lp::partial_tile<8>(8, 32);

  if (name == "mx") storage.store(part, 3.0F);
  if (name == "sum") return lp::block_sum<32>(part, 3.0F)[0] == 24 ? 0 : 1;
  if (name == "hadamard") return lp::hadamard{}.apply(lp::vec<float, 8>(3.0F))[0] == 12 ? 0 : 1;
  storage.store(lp::partial_tile<32>(0, 32), 3.0F);
  return storage.load(part)[0] == 3 ? 0 : 1;
}
