// Streams, graphs and CUDA's errors.
#include "../optim/any_recipe.hpp"

using test::ok;

namespace {

struct stream {
  cudaStream_t handle = nullptr;
  stream() { REQUIRE(cudaStreamCreate(&handle) == cudaSuccess); }
  ~stream() { cudaStreamDestroy(handle); }
  stream(const stream&) = delete;
  stream& operator=(const stream&) = delete;
};

}  // namespace

TEST_CASE("a captured step replays as plain steps do, with the rate changing") {
  const stream own;
  test::machine<lp::gpu> gpu{{own.handle}};
  test::machine<lp::cpu> cpu{};
  const test::fp32_values start{test::random_values<float>(2100, 1)};
  test::training replayed(gpu, recipe_named(gpu, "stochastic_fp8"), start);
  test::training plain(cpu, recipe_named(cpu, "stochastic_fp8"), start);
  const auto control = gpu.one(replayed.control);
  const auto statistics = gpu.one<lp::gradient_statistics>();
  const auto scaler = gpu.one<lp::loss_scaler>();

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  REQUIRE(cudaStreamBeginCapture(own.handle, cudaStreamCaptureModeGlobal) == cudaSuccess);
  ok(optim::add_gradient_statistics(gpu.launcher, replayed.tensor, statistics.data()));
  ok(optim::begin_step(gpu.launcher, control.data(), statistics.data(), scaler.data()));
  ok(replayed.recipe.step(gpu.launcher, {}, replayed.tensor, control.data()));
  REQUIRE(cudaStreamEndCapture(own.handle, &graph) == cudaSuccess);
  REQUIRE(cudaGraphInstantiate(&executable, graph, 0) == cudaSuccess);

  plain.control.gradients.factor = 0x1p-16F;
  for (const double rate : {1.0, 0.3, 7.0}) {
    const auto gradients = test::random_values<lp::bf16>(2100, static_cast<uint32_t>(rate));
    replayed.gradients.write(gradients);
    REQUIRE(cudaMemcpy(&control.data()->rate_factor, &rate, sizeof rate, cudaMemcpyHostToDevice) ==
            cudaSuccess);
    REQUIRE(cudaGraphLaunch(executable, own.handle) == cudaSuccess);
    plain.control.rate_factor = rate;
    plain.step({}, gradients);
  }
  CHECK(replayed.bits() == plain.bits());
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
}

TEST_CASE("a CUDA error is returned") {
  const stream own;
  const test::buffer<optim::step_control> control(true, {{}});
  cudaGraph_t graph = nullptr;
  // The default stream may not be used while a stream that it waits for is being captured.
  REQUIRE(cudaStreamBeginCapture(own.handle, cudaStreamCaptureModeGlobal) == cudaSuccess);
  const lp::status failed = optim::begin_step(lp::gpu{}, control.data());
  if (cudaStreamEndCapture(own.handle, &graph) == cudaSuccess) cudaGraphDestroy(graph);
  cudaGetLastError();
  CHECK((!failed.ok() && failed.cuda_error() == cudaErrorStreamCaptureImplicit));
}
