// Checks for loops of millions of cases.
#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <lowprec/status.hpp>
#include <random>
#include <sstream>
#include <vector>

#include "canonical.hpp"
#include "specifications.hpp"

namespace test {

// Set by `tests/run --full`.
inline bool full() { return std::getenv("LOWPREC_TEST_FULL") != nullptr; }

// One assertion for a whole loop, which shows the first case that failed.
class tally {
 public:
  tally() = default;
  tally(const tally&) = delete;
  tally& operator=(const tally&) = delete;
  ~tally() {
    CHECK(cases_ > 0);
    CHECK_MESSAGE(failures_ == 0, first_);
  }

  template <class... Context>
  void expect(bool passed, const Context&... context) {
    ++cases_;
    if (passed || failures_++ > 0) return;
    std::ostringstream text;
    ((text << std::hexfloat << context << ' '), ...);
    first_ = text.str();
  }

  // The value of `got` by the specification must be `wanted`.
  template <class T, class... Context>
  void same(T got, double wanted, const Context&... context) {
    const double value = oracle::value_of(got);
    expect(oracle::identical(value, wanted), "got", value, "wanted", wanted, "for", context...);
  }

 private:
  uint64_t cases_ = 0;
  uint64_t failures_ = 0;
  std::string first_;
};

template <class T>
std::vector<uint64_t> bits_of(const std::vector<T>& values) {
  std::vector<uint64_t> bits;
  bits.reserve(values.size());
  for (const T& value : values) bits.push_back(canonical(value));
  return bits;
}

// Normal values, times a power of two from 2^-spread to 1.
template <class T>
std::vector<T> random_values(size_t count, uint32_t seed, int spread = 0) {
  std::mt19937 random(seed);
  std::normal_distribution<double> normal;
  std::vector<T> values(count);
  for (T& value : values) {
    const int exponent = -static_cast<int>(random() % (spread + 1));
    value = lp::cast<T>(std::ldexp(normal(random), exponent));
  }
  return values;
}

// Each scale must be the least that holds its block, and each element within half its step. The
// values were worked out in float, so both have a little slack.
inline void check_mxfp8(const std::vector<lp::fp8_e4m3>& elements,
                        const std::vector<lp::e8m0>& scales, const std::vector<double>& wanted) {
  constexpr double slack = 1.0001;
  tally cases;
  std::vector<double> largest(scales.size());
  for (size_t at = 0; at < wanted.size(); ++at) {
    const double scaled = wanted[at] / oracle::value_of(scales[at / 32]);
    const double half_step = std::ldexp(1, std::max(std::ilogb(scaled), -6) - 4);
    cases.expect(std::fabs(oracle::value_of(elements[at]) - scaled) <= half_step * slack, at);
    largest[at / 32] = std::fmax(largest[at / 32], std::fabs(scaled));
  }
  for (const double one : largest)
    cases.expect(one == 0 || (one * slack > 224 && one < 448 * slack), one);
}

inline bool names(const lp::status& result, const char* cause) {
  return !result.ok() && std::string(result.message()).find(cause) != std::string::npos;
}

inline void ok(const lp::status& result) {
  REQUIRE_MESSAGE(result.ok(), std::string(result.message()));
}

}  // namespace test
