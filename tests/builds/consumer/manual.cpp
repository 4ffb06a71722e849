// The manual's host examples, as a user's program. It prints "ok" if each gives what it says.
// [includes]
#include <cstdio>
#include <lowprec/launch/cpu.hpp>  // Or <lowprec/launch/gpu.cuh>.
#include <lowprec/lowprec.hpp>
#include <lowprec_optim/adamw.hpp>
#include <vector>

namespace lp = lowprec;
namespace optim = lowprec::optim;
// [includes]

namespace {

bool numbers() {
  // [numbers]
  constexpr lp::bf16 x{0.1};  // Explicit, and rounded once.
  const float wide = x;       // Widening is implicit.
  const auto down = lp::cast<lp::fp16>(wide * 3, lp::toward_zero);
  const auto clamped = lp::cast<lp::fp8_e4m3>(1000, lp::nearest_even, lp::saturate);  // 448
  const auto lucky = lp::cast<lp::fp4_e2m1>(4.5, lp::stochastic{0xC0000000});         // 6
  // [numbers]
  return x.bits() == 0x3DCD && down <= wide * 3 && clamped == 448 && lucky == 6;
}

bool expansions() {
  // [expansions]
  const auto [sum, error] = lp::two_sum(lp::bf16{256}, lp::bf16{1});  // 256 and 1
  lp::expansion<lp::bf16> w{1.0};
  w += lp::bf16{0x1p-10};                     // One bf16 would lose it.
  const auto value = static_cast<double>(w);  // 1.0009765625
  // [expansions]
  return sum == 256 && error == 1 && w[0] == 1 && value > 1;
}

template <class Tensor>
lp::status scaled_step(const lp::cpu& launcher, const Tensor& tensor, optim::step_control* control,
                       lp::gradient_statistics* statistics, lp::loss_scaler* scaler) {
  // [scaling]
  // The gradients are those of the loss times scaler->scale().
  lp::status result = optim::add_gradient_statistics(launcher, tensor, statistics);
  // If they are sharded, all-reduce *statistics here.
  if (result.ok())
    result = optim::begin_step(launcher, control, statistics, scaler, /*max_norm=*/1);
  if (result.ok()) result = optim::step(launcher, optim::adamw{}, tensor, control);
  // [scaling]
  return result;
}

bool adamw() {
  // [adamw]
  using recipe = optim::recipes::split24_packed<>;
  std::vector<lp::bf16> weights(1000, lp::bf16{1});
  std::vector<lp::bf16> gradients(1000, lp::bf16{0.5});
  std::vector<std::byte> state(optim::state_bytes<recipe>(weights.size()));
  const optim::tensor<recipe> tensor{weights, gradients, state};

  optim::adamw options;
  options.lr = 0.25;
  lp::status result = optim::initialize(lp::cpu{}, tensor);
  if (result.ok())
    result = optim::step(lp::cpu{}, options, tensor, optim::step_control{/*step=*/1});
  if (!result.ok()) std::puts(result.message());
  // [adamw]
  optim::step_control control{1};
  lp::gradient_statistics statistics{};
  lp::loss_scaler scaler;
  return result.ok() && weights[999].bits() == 0x3F3F &&
         scaled_step({}, tensor, &control, &statistics, &scaler).ok() && control.step == 2;
}

}  // namespace

int main() { std::puts(numbers() && expansions() && adamw() ? "ok" : "wrong"); }
