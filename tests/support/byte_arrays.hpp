// A mean and a mean square in one byte, as the manual defines them.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

namespace oracle {

struct byte_arrays {
  std::vector<uint8_t> values, floors, radices, units;

  [[nodiscard]] int reach(size_t at) const { return radices[at / 32] % 128; }
  [[nodiscard]] int level(size_t at) const { return values[at] / (2 * reach(at) + 1); }
  [[nodiscard]] int count(size_t at) const { return values[at] % (2 * reach(at) + 1) - reach(at); }

  // That of the element's level, or of one so many above it.
  [[nodiscard]] double square(size_t at, int above = 0) const {
    const int halves = 2 * floors[at / 32] + (level(at) + above) * (radices[at / 32] < 128 ? 2 : 1);
    return std::ldexp(halves % 2 == 0 ? 1 : 23.0 / 16,
                      static_cast<int>(std::floor(halves / 2.0)) - 100);
  }

  [[nodiscard]] double spacing(size_t at) const {
    const int exponent = std::ilogb(square(at));
    const double beyond = std::ldexp(square(at), -exponent) - 1 + (exponent % 2 != 0 ? 1 : 0);
    const double root = std::ldexp(1 + beyond / 2, static_cast<int>(std::floor(exponent / 2.0)));
    return root * std::ldexp(1 + units[at / 32] % 8 / 8.0, units[at / 32] / 8 - 24);
  }

  [[nodiscard]] double mean(size_t at) const { return count(at) * spacing(at); }
};

}  // namespace oracle
