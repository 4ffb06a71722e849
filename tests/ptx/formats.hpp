// PTX's floating-point types. Their values and their rounding come from NVIDIA's own host code.
#pragma once

#include <cstdint>
#include <string>

namespace ptx {

struct float_format {
  int lanes = 0;  // 0 if the name is not a floating-point type.
  int lane_bits = 0;
  double (*value)(uint64_t code) = nullptr;
  uint64_t (*round)(double x, int direction) = nullptr;  // An FE_ direction.
  double largest = 0;
  bool only_saturates = false;  // And only rounds to nearest.

  [[nodiscard]] double lane(uint64_t packed, int at) const {
    return value(packed >> at * lane_bits & ~uint64_t{0} >> (64 - lane_bits));
  }
};

float_format format_named(const std::string& type);

// The FE_ direction of .rn, .rz, .rm or .rp.
int direction_named(const std::string& rounding);

// Zero if `x` is a subnormal float, as .ftz asks.
double flushed(double x);

}  // namespace ptx
