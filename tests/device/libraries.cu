// Thrust and CUB on arrays of lowprec's types.
#include <thrust/execution_policy.h>
#include <thrust/reduce.h>

#include <cub/device/device_reduce.cuh>

#include "../support/machine.hpp"

TEST_CASE("Thrust and CUB reduce arrays of lowprec types") {
  std::vector<lp::bf16> values(6000, lp::bf16{-1});
  values[4321] = lp::bf16{-0.5};
  const test::buffer<lp::bf16> array(true, values);
  CHECK(thrust::reduce(thrust::device, array.data(), array.data() + 200, lp::bf16{}).bits() ==
        lp::bf16{-200}.bits());

  // The maximum starts from numeric_limits::lowest().
  const test::buffer<lp::bf16> largest(true, {lp::bf16{}});
  size_t bytes = 0;
  REQUIRE(cub::DeviceReduce::Max(nullptr, bytes, array.data(), largest.data(), 6000) ==
          cudaSuccess);
  const test::buffer<uint8_t> scratch(true, std::vector<uint8_t>(bytes));
  REQUIRE(cub::DeviceReduce::Max(scratch.data(), bytes, array.data(), largest.data(), 6000) ==
          cudaSuccess);
  CHECK(static_cast<float>(largest.value()) == -0.5F);
}
