// The test program's main, and its memory. It exits with CTest's code for "skipped" if the machine
// that it is asked to test is not there.
#define DOCTEST_CONFIG_IMPLEMENT
#include "machine.hpp"

#include <algorithm>
#include <cstdio>
#include <new>

#ifdef LOWPREC_TEST_CUDA
#include <cuda_runtime_api.h>
#endif

namespace test {
namespace {

constexpr size_t alignment = 64;
constexpr std::byte guard{0x5C};

std::string machine_name() {
  const char* name = std::getenv("LOWPREC_TEST_MACHINE");
  return name == nullptr ? "best" : name;
}

bool machine_exists() {
  if (!testing_gpu()) return lp::supported(tested_instructions());
  int gpus = 0;
#ifdef LOWPREC_TEST_CUDA
  if (cudaGetDeviceCount(&gpus) != cudaSuccess) gpus = 0;
#endif
  return gpus > 0;
}

}  // namespace

bool testing_gpu() { return machine_name() == "gpu"; }

lp::instruction_set tested_instructions() {
  for (const lp::instruction_set set : lp::instruction_sets) {
    if (machine_name() == name(set)) return set;
  }
  return lp::instruction_set::best;
}

// Device memory ends with the array, so that the interpreter or compute-sanitizer sees a read past
// it as well as a write.
raw_buffer::raw_buffer(bool on_device, size_t size, size_t misalignment)
    : on_device_(on_device),
      size_(size),
      front_(alignment + misalignment),
      back_(on_device ? 0 : alignment) {
  const std::vector<std::byte> guards(front_ + size_ + back_, guard);
  if (!on_device)
    block_ = static_cast<std::byte*>(operator new (guards.size(), std::align_val_t{alignment}));
#ifdef LOWPREC_TEST_CUDA
  if (on_device)
    REQUIRE(cudaMalloc(reinterpret_cast<void**>(&block_), guards.size()) == cudaSuccess);
#endif
  copy(block_, guards.data(), guards.size(), true);
}

raw_buffer::~raw_buffer() {
  std::vector<std::byte> guards(front_ + back_);
  copy(guards.data(), block_, front_, false);
  copy(guards.data() + front_, data() + size_, back_, false);
  CHECK_MESSAGE(guards == std::vector<std::byte>(guards.size(), guard), "a write outside an array");
  if (!on_device_) operator delete (block_, std::align_val_t{alignment});
#ifdef LOWPREC_TEST_CUDA
  if (on_device_) cudaFree(block_);
#endif
}

void raw_buffer::write(const void* from) const { copy(data(), from, size_, true); }
void raw_buffer::read(void* to) const { copy(to, data(), size_, false); }

void raw_buffer::copy(void* to, const void* from, size_t size, [[maybe_unused]] bool inward) const {
  if (size == 0) return;
  if (!on_device_) std::memcpy(to, from, size);
#ifdef LOWPREC_TEST_CUDA
  if (on_device_)
    CHECK(cudaMemcpy(to, from, size, inward ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost) ==
          cudaSuccess);
#endif
}

void check_same_bits(const std::vector<uint64_t>& reference, const std::vector<uint64_t>& tested) {
  REQUIRE(reference.size() == tested.size());
  const auto [left, right] = std::mismatch(reference.begin(), reference.end(), tested.begin());
  if (left != reference.end())
    FAIL_CHECK("result ", left - reference.begin(), " is ", *right, ", not ", *left);
}

}  // namespace test

int main(int argc, char** argv) {
  if (!test::machine_exists()) {
    std::printf("skipped: this machine has no %s\n", test::machine_name().c_str());
    return 77;
  }
  return doctest::Context(argc, argv).run();
}
