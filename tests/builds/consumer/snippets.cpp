// The manual's further host examples. The program fails unless each gives what it says.
#include <lowprec/algorithm/quantize.hpp>
#include <lowprec/launch/cpu.hpp>
#include <lowprec_optim/adamw.hpp>
#include <map>
#include <string>
#include <vector>

namespace lp = lowprec;
namespace optim = lowprec::optim;

namespace {

bool list() {
  using recipe = optim::recipes::split24_packed<>;
  std::vector<lp::bf16> matrix(640, lp::bf16{1});
  std::vector<lp::bf16> bias(10, lp::bf16{1});
  const auto matrix_gradients = matrix;
  const auto bias_gradients = bias;
  std::vector<std::byte> matrix_state(optim::state_bytes<recipe>(matrix.size()));
  std::vector<std::byte> bias_state(optim::state_bytes<recipe>(bias.size()));
  // [list]
  const std::vector<optim::tensor<recipe>> tensors{{matrix, matrix_gradients, matrix_state},
                                                   {bias, bias_gradients, bias_state}};
  std::vector<optim::adamw> options(2);
  options[0].lr = options[1].lr = 0.25;
  options[0].weight_decay = 1;
  options[1].weight_decay = 0;
  const optim::step_control control{/*step=*/1, /*seed=*/7, /*rate_factor=*/0.5};
  const lp::status result = optim::step(lp::cpu{}, options, tensors, control);
  // [list]
  return result.ok() && matrix[639] == 0.75F && bias[9] == 0.875F;
}

bool separate_arrays() {
  std::vector<lp::bf16> weights(1000, lp::bf16{1});
  const auto gradients = weights;
  // [separate]
  using recipe = optim::recipes::split24_packed<>;
  std::vector<int8_t> remainders(weights.size());
  std::vector<uint16_t> moments(weights.size());
  const optim::tensor<recipe> tensor{weights, gradients, optim::state_arrays(remainders, moments)};
  // [separate]
  // [checkpoint]
  const std::map<std::string, std::string> saved =
      optim::describe_state<optim::adamw, recipe>(weights.size()).fields();
  // Write `saved` beside the state. In the run that loads it:
  const auto expected = optim::describe_state<optim::adamw, recipe>(weights.size());
  const lp::status result = expected.check(saved);
  // [checkpoint]
  return result.ok() && saved.at("arrays") == "remainder:int8 moments:uint16" &&
         optim::step(lp::cpu{}, optim::adamw{}, tensor, optim::step_control{1}).ok() &&
         moments[999] != 0;
}

bool slices() {
  using recipe = optim::recipes::split24_packed<>;
  // [slices]
  // Columns 64 to 127 of a matrix of 4 by 128. The weights are whole, and the rest is this shard's.
  std::vector<lp::bf16> matrix(4 * 128, lp::bf16{1});
  const std::vector<lp::bf16> gradients(4 * 64, lp::bf16{1});
  std::vector<std::byte> state(optim::state_bytes<recipe>(4 * 64));
  optim::tensor<recipe> shard{{matrix.data() + 64, matrix.size() - 64}, gradients, state};
  shard.offset = 64;
  shard.slices.count = 4;
  shard.slices.length = shard.slices.gradient_stride = shard.slices.state_stride = 64;
  shard.slices.weight_stride = shard.slices.global_stride = 128;
  // [slices]
  return optim::step(lp::cpu{}, optim::adamw{0.25}, shard, optim::step_control{1}).ok() &&
         matrix[447] == 1 && matrix[448] < 1;
}

bool blocks() {
  // [blocks]
  std::vector<float> x(100, 3.0F);
  std::vector<lp::fp8_e4m3> values(x.size());
  std::vector<lp::e8m0> scales((x.size() + 31) / 32);
  lp::status result = lp::quantize_mx(lp::cpu{}, x, values, scales);
  if (result.ok()) result = lp::dequantize_mx(lp::cpu{}, values, scales, x);
  // [blocks]
  return result.ok() && values[99] == 384 && x[99] == 3;
}

// [total]
struct add_squared_error {
  template <class Floats, class Total>
  LOWPREC_INLINE void operator()(const Floats& x, const Floats& y, const Total& total) const {
    total.add(x - y);
  }
};

lp::status distance(const float* x, const lp::bf16* y, size_t size, double& norm) {
  lp::sum_of_squares total{};  // For lp::gpu, this would be zeros in device memory.
  const lp::status result = lp::cpu{}.run(
      lp::fuse({size}, add_squared_error{}, lp::reading(x), lp::reading(y), lp::reducing(&total)));
  norm = total.norm();
  return result;
}
// [total]

bool total() {
  const float x[] = {4, 5};
  const lp::bf16 y[] = {lp::bf16{1}, lp::bf16{1}};
  double norm = 0;
  return distance(x, y, 2, norm).ok() && norm == 5;
}

}  // namespace

int main() { return list() && separate_arrays() && slices() && blocks() && total() ? 0 : 1; }
