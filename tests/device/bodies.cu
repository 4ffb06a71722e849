// Each body runs on the host and in a kernel, and must record the same bits.
#include "../support/bodies.hpp"
#include "../support/machine.hpp"

namespace {

template <class Body>
__global__ void run_body(uint64_t* digests) {
  const uint32_t index = blockIdx.x * blockDim.x + threadIdx.x;
  test::digest record;
  Body{}(index, record);
  digests[index] = record.value;
}

}  // namespace

TEST_CASE("device code gives the host's bits") {
  test::for_each_body([](const char* name, auto body, size_t cost) {
    INFO(std::string(name), " in ", std::string(doctest::toString<decltype(body)>().c_str()));
    std::vector<uint64_t> wanted(test::affordable(65536, 4096) / cost);
    for (uint32_t index = 0; index < wanted.size(); ++index) {
      test::digest record;
      body(index, record);
      wanted[index] = record.value;
    }
    const test::buffer<uint64_t> digests(true, std::vector<uint64_t>(wanted.size()));
    run_body<decltype(body)><<<wanted.size() / 128, 128>>>(digests.data());
    REQUIRE(cudaGetLastError() == cudaSuccess);
    test::check_same_bits(wanted, digests.read());
  });
}
