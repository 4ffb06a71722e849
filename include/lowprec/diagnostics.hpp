/// \file
/// An error that comes from inside a user's rule. Headers include this first, since a compiler
/// lists every file on the way to it.
#pragma once

#include <lowprec/config.hpp>

namespace lowprec::detail {

/// One instance serves every back end, so the compiler says it once.
template <class Never>
LOWPREC_INLINE bool branch_on_lanes() {
  static_assert(never<Never>,
                "lowprec: a vector has a truth value for each lane; write select(mask, yes, no) or "
                "if (any(mask)), and join masks with & and |");
  return false;
}

}  // namespace lowprec::detail
