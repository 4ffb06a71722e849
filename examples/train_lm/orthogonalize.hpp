// What goes between Muon's two passes.
#pragma once

#include <lowprec/lowprec.hpp>
#include <lowprec/span.hpp>

namespace train_lm {

// Five Newton-Schulz rounds in fp32, on a matrix that is stored column after column.
void orthogonalize(lowprec::span<lowprec::bf16> matrix, size_t rows);

}  // namespace train_lm
