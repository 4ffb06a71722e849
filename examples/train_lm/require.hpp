#pragma once

#include <lowprec/status.hpp>
#include <stdexcept>

namespace train_lm {

// Turns lowprec's status into this program's way of failing.
inline void require(const lowprec::status& result) {
  if (!result.ok()) throw std::runtime_error(result.message());
}

}  // namespace train_lm
