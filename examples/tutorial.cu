// The program of docs/tutorial.md. It takes a plain CUDA AdamW to lowprec in four stages, and
// checks each stage's weights against the plain kernel's.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

// [includes]
#include <cuda_bf16.h>

#include <lowprec/launch/gpu.cuh>
#include <lowprec/lowprec.hpp>
#include <lowprec_optim/adamw.hpp>

namespace lp = lowprec;
namespace optim = lowprec::optim;
// [includes]

// [plain]
// The host works these out for each step, with the bias corrections in the last two.
struct scalars {
  float beta1, beta2, eps, decay, step_size, root_correction;
};

__global__ void plain_adamw(size_t size, scalars s, __nv_bfloat16* weights,
                            const __nv_bfloat16* gradients, float* master, float* m, float* v) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= size) return;
  const float g = __bfloat162float(gradients[i]);
  m[i] = s.beta1 * m[i] + (1 - s.beta1) * g;
  v[i] = s.beta2 * v[i] + (1 - s.beta2) * g * g;
  master[i] -= s.decay * master[i] + s.step_size * m[i] / (sqrtf(v[i]) * s.root_correction + s.eps);
  weights[i] = __float2bfloat16(master[i]);
}
// [plain]

// [rule]
struct adamw_rule {
  scalars s;

  template <class Floats>
  LOWPREC_INLINE void operator()(Floats& w, const Floats& g, Floats& m, Floats& v) const {
    m = s.beta1 * m + (1 - s.beta1) * g;
    v = s.beta2 * v + (1 - s.beta2) * g * g;
    w -= s.decay * w + s.step_size * m / (sqrt(v) * s.root_correction + s.eps);
  }
};
// [rule]

// [tiles]
__global__ void tiled_adamw(size_t size, scalars s, lp::bf16* weights, const lp::bf16* gradients,
                            float* master, float* m, float* v) {
  const size_t first = 8 * (size_t{blockIdx.x} * blockDim.x + threadIdx.x);
  const auto tile = lp::partial_tile<8>(first, size);
  lp::vec<float, 8> w = tile.load(master);
  lp::vec<float, 8> mean = tile.load(m);
  lp::vec<float, 8> square = tile.load(v);
  adamw_rule{s}(w, lp::cast<float>(tile.load(gradients)), mean, square);
  tile.store(m, mean);
  tile.store(v, square);
  tile.store(master, w);
  tile.store(weights, lp::cast<lp::bf16>(w));
}
// [tiles]

// [pass]
lp::status launched_adamw(size_t size, scalars s, lp::bf16* weights, const lp::bf16* gradients,
                          float* master, float* m, float* v) {
  const lp::master_copy<lp::bf16> held{weights, master};
  return lp::gpu{}.run(lp::fuse({size}, adamw_rule{s}, lp::updating(held), lp::reading(gradients),
                                lp::updating(m), lp::updating(v)));
}
// [pass]

// [storages]
lp::status small_adamw(size_t size, scalars s, uint32_t step, lp::bf16* weights,
                       const lp::bf16* gradients, int8_t* remainders, lp::bf16* m, lp::bf16* v) {
  const lp::split<int8_t, lp::lattice_noise<0, 8>> held{weights, remainders};
  const lp::plain<lp::bf16, lp::lattice_noise<1>> mean{m};
  const lp::plain<lp::bf16, lp::lattice_noise<2>> square{v};
  const lp::extent range{size, /*offset=*/0, {/*seed=*/7, step, /*stream=*/0}};
  return lp::gpu{}.run(lp::fuse(range, adamw_rule{s}, lp::updating(held), lp::reading(gradients),
                                lp::updating(mean), lp::updating(square)));
}
// [storages]

// [recipe]
using recipe = optim::recipes::split24_packed<>;

// `state` has optim::state_bytes<recipe>(size) bytes, which are zeros before the first step.
lp::status library_adamw(size_t size, uint64_t step, lp::bf16* weights, const lp::bf16* gradients,
                         std::byte* state) {
  const optim::tensor<recipe> tensor{
      {weights, size}, {gradients, size}, lp::span(state, optim::state_bytes<recipe>(size))};
  optim::adamw options;
  options.lr = 1e-3;
  options.weight_decay = 0.1;
  return optim::step(lp::gpu{}, options, tensor, optim::step_control{step, /*seed=*/7});
}
// [recipe]

namespace {

constexpr size_t count = 1001;  // Not a multiple of a tile.
constexpr uint32_t steps = 100;

void require(bool holds, const char* message) {
  if (holds) return;
  std::fprintf(stderr, "tutorial: %s\n", message);
  std::exit(1);
}

void require(cudaError_t error) { require(error == cudaSuccess, cudaGetErrorString(error)); }
void require(const lp::status& result) { require(result.ok(), result.message()); }

template <class T>
struct device_array {
  T* data = nullptr;

  explicit device_array(T value = {}, size_t size = count) {
    require(cudaMalloc(&data, size * sizeof(T)));
    write(std::vector<T>(size, value));
  }
  device_array(const device_array&) = delete;
  ~device_array() { cudaFree(data); }

  void write(const std::vector<T>& values) const {
    require(cudaMemcpy(data, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  }
};

scalars scalars_of(uint32_t step) {
  const auto step_size = static_cast<float>(1e-3 / (1 - std::pow(0.9, step)));
  const auto root_correction = static_cast<float>(1 / std::sqrt(1 - std::pow(0.999, step)));
  return {0.9F, 0.999F, 1e-8F, /*decay=*/1e-4F, step_size, root_correction};
}

// The model's weights after `take(step, weights, gradients)` has made every step from ones.
template <class Take>
std::vector<lp::bf16> train(const Take& take) {
  const device_array<lp::bf16> weights(lp::bf16{1});
  const device_array<lp::bf16> gradients;
  std::vector<lp::bf16> host(count);
  for (uint32_t step = 1; step <= steps; ++step) {
    for (size_t i = 0; i < count; ++i) {
      const auto place = static_cast<double>(i);
      host[i] = lp::bf16{std::sin(place) + 0.5 * std::cos(place * step)};
    }
    gradients.write(host);
    take(step, weights.data, gradients.data);
    require(cudaGetLastError());
  }
  require(cudaMemcpy(host.data(), weights.data, count * sizeof(lp::bf16), cudaMemcpyDeviceToHost));
  return host;
}

// The same for a stage that holds a master and both moments in fp32.
template <class Take>
std::vector<lp::bf16> train_in_fp32(const Take& take) {
  const device_array<float> master(1);
  const device_array<float> m;
  const device_array<float> v;
  return train([&](uint32_t step, lp::bf16* weights, const lp::bf16* gradients) {
    take(count, scalars_of(step), weights, gradients, master.data, m.data, v.data);
  });
}

// The error is the distance from the plain kernel's weights, over the distance that those moved.
void check(const char* stage, const std::vector<lp::bf16>& got, const std::vector<lp::bf16>& plain,
           double allowed) {
  double apart = 0;
  double moved = 0;
  for (size_t i = 0; i < count; ++i) {
    apart += std::pow(double{got[i]} - double{plain[i]}, 2);
    moved += std::pow(double{plain[i]} - 1, 2);
  }
  const double error = std::sqrt(apart / moved);
  std::printf("%s: error %.1f%%\n", stage, 100 * error);
  require(error <= allowed, "that is too far from the plain kernel");
}

}  // namespace

int main() {
  const auto plain = train_in_fp32(
      [](size_t size, scalars s, lp::bf16* weights, const lp::bf16* gradients, auto... state) {
        auto* theirs = reinterpret_cast<__nv_bfloat16*>(weights);
        const auto* their_gradients = reinterpret_cast<const __nv_bfloat16*>(gradients);
        plain_adamw<<<(size + 127) / 128, 128>>>(size, s, theirs, their_gradients, state...);
      });

  // The compiler may fuse the plain kernel's products and sums, so its last bits can differ.
  const auto tiled = train_in_fp32(
      [](size_t size, auto... rest) { tiled_adamw<<<(size + 1023) / 1024, 128>>>(size, rest...); });
  check("1. tiles", tiled, plain, 0.01);

  const auto launched = train_in_fp32([](auto... all) { require(launched_adamw(all...)); });
  check("2. a launcher", launched, plain, 0.01);
  require(launched == tiled, "the launcher changed the rule's bits");

  const device_array<int8_t> remainders;
  const device_array<lp::bf16> m;
  const device_array<lp::bf16> v;
  const auto small = train([&](uint32_t step, lp::bf16* weights, const lp::bf16* gradients) {
    require(small_adamw(count, scalars_of(step), step, weights, gradients, remainders.data, m.data,
                        v.data));
  });
  check("3. smaller storages", small, plain, 0.05);

  const device_array<std::byte> state(std::byte{}, optim::state_bytes<recipe>(count));
  const auto packed = train([&](uint32_t step, lp::bf16* weights, const lp::bf16* gradients) {
    require(library_adamw(count, step, weights, gradients, state.data));
  });
  check("4. a recipe", packed, plain, 0.15);
}
