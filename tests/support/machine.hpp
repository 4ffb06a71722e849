// Runs one scenario on two machines, and compares all that it records bit for bit.
//
// LOWPREC_TEST_MACHINE names the machine under test: an instruction set, or "gpu". It is compared
// with the portable path on one thread.
#pragma once

#include <cstring>
#include <lowprec/launch/cpu.hpp>
#include <lowprec/span.hpp>
#include <memory>

#include "checks.hpp"

#ifdef __CUDACC__
#include <lowprec/launch/gpu.cuh>
#endif

// How many `div.rn.f32` and `sqrt.rn.f32` the PTX interpreter has run. A real runtime lacks it.
extern "C" __attribute__((weak)) uint64_t ptx_divisions_and_roots();

namespace test {

// Memory of the host or the device, with guard bytes that must survive.
class raw_buffer {
 public:
  raw_buffer(bool on_device, size_t size, size_t misalignment);
  ~raw_buffer();
  raw_buffer(const raw_buffer&) = delete;
  raw_buffer& operator=(const raw_buffer&) = delete;

  [[nodiscard]] std::byte* data() const { return block_ + front_; }
  void write(const void* from) const;
  void read(void* to) const;

 private:
  void copy(void* to, const void* from, size_t size, bool inward) const;

  bool on_device_;
  size_t size_;
  size_t front_;
  size_t back_;
  std::byte* block_ = nullptr;
};

template <class T>
class buffer {
 public:
  buffer(bool on_device, const std::vector<T>& values, size_t misalignment = 0)
      : raw_(std::make_shared<raw_buffer>(on_device, values.size() * sizeof(T),
                                          misalignment * sizeof(T))),
        size_(values.size()) {
    write(values);
  }

  [[nodiscard]] T* data() const { return reinterpret_cast<T*>(raw_->data()); }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] lp::span<T> part(size_t first, size_t count) const {
    return {data() + first, count};
  }
  [[nodiscard]] T value() const { return read().at(0); }

  [[nodiscard]] std::vector<T> read() const {
    std::vector<T> values(size_);
    raw_->read(values.data());
    return values;
  }

  void write(const std::vector<T>& values) const {
    REQUIRE(values.size() == size_);
    raw_->write(values.data());
  }

 private:
  std::shared_ptr<raw_buffer> raw_;
  size_t size_;
};

template <class Launcher>
struct machine {
  static constexpr bool is_gpu = !std::is_same_v<Launcher, lp::cpu>;
  Launcher launcher;
  std::vector<uint64_t> transcript = {};

  // `misalignment` is in items, from a boundary of 64 bytes.
  template <class T>
  [[nodiscard]] buffer<T> array(const std::vector<T>& values, size_t misalignment = 0) const {
    return {is_gpu, values, misalignment};
  }

  template <class T>
  [[nodiscard]] buffer<T> zeros(size_t count, size_t misalignment = 0) const {
    return array(std::vector<T>(count, T{}), misalignment);
  }

  template <class T>
  [[nodiscard]] buffer<T> one(const T& value = {}) const {
    return array(std::vector<T>{value});
  }

  template <class T>
  std::vector<T> record(const std::vector<T>& values) {
    for (const T& value : values) transcript.push_back(canonical(value));
    return values;
  }

  double record(double value) { return record(std::vector{value})[0]; }
};

bool testing_gpu();
lp::instruction_set tested_instructions();
void check_same_bits(const std::vector<uint64_t>& reference, const std::vector<uint64_t>& tested);

// Calls `scenario(machine)` on the reference machine and on the one under test.
template <class Scenario>
void everywhere(const Scenario& scenario) {
  machine<lp::cpu> reference{{lp::instruction_set::portable, 1}};
  scenario(reference);
#ifdef __CUDACC__
  if (testing_gpu()) {
    machine<lp::gpu> gpu{};
    INFO("on the GPU");
    scenario(gpu);
    return check_same_bits(reference.transcript, gpu.transcript);
  }
#endif
  for (const int threads : {1, 3}) {
    machine<lp::cpu> tested{{tested_instructions(), threads}};
    INFO("on ", threads, " threads");
    scenario(tested);
    check_same_bits(reference.transcript, tested.transcript);
  }
}

// A count that the PTX interpreter gets through quickly, unless the run is a full one.
inline size_t affordable(size_t on_cpu, size_t on_gpu) {
  return testing_gpu() && !full() ? on_gpu : on_cpu;
}

}  // namespace test
