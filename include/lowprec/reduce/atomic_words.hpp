/// \file
/// Totals are 64-bit integers, so the order of these updates cannot matter. They are atomic on the
/// GPU; a CPU thread has a total of its own.
#pragma once

#include <lowprec/exact/bits.hpp>

namespace lowprec::detail {

LOWPREC_INLINE void add_to_word(int64_t& word, int64_t amount) {
#if LOWPREC_DETAIL_GPU
  if (amount != 0) {
    atomicAdd(reinterpret_cast<unsigned long long*>(&word),
              static_cast<unsigned long long>(amount));
  }
#else
  word += amount;
#endif
}

LOWPREC_INLINE void raise_word(int64_t& word, int64_t least) {
#if LOWPREC_DETAIL_GPU
  atomicMax(reinterpret_cast<long long*>(&word), static_cast<long long>(least));
#else
  word = word < least ? least : word;
#endif
}

template <size_t Count>
LOWPREC_INLINE void add_to_words(int64_t (&words)[Count], const int64_t (&amounts)[Count],
                                 int worker, int workers) {
  for (int at = worker; at < static_cast<int>(Count); at += workers)
    add_to_word(words[at], amounts[at]);
}

// The totals of a matrix's rows and columns are too many to copy, so CPU threads share them too.

LOWPREC_INLINE void add_shared(int64_t& word, int64_t amount) {
#if LOWPREC_DETAIL_GPU
  add_to_word(word, amount);
#else
  if (amount != 0) __atomic_fetch_add(&word, amount, __ATOMIC_RELAXED);
#endif
}

/// Raises a float that is not negative, as its bits. It is seldom raised, so it is read first.
LOWPREC_INLINE void raise_shared(float* total, uint32_t least) {
#if LOWPREC_DETAIL_GPU
  auto* word = reinterpret_cast<uint32_t*>(total);
  if (*static_cast<volatile uint32_t*>(word) < least) atomicMax(word, least);
#else
  float wanted = float_of(least);
  float seen = 0;
  __atomic_load(total, &seen, __ATOMIC_RELAXED);
  while (word_of(seen) < least && !__atomic_compare_exchange(total, &seen, &wanted, true,
                                                             __ATOMIC_RELAXED, __ATOMIC_RELAXED))
    continue;
#endif
}

// A panel's cells belong to a GPU's block, or to one CPU thread.

LOWPREC_INLINE void raise_cell(uint32_t& cell, uint32_t least) {
#if LOWPREC_DETAIL_GPU
  atomicMax(&cell, least);
#else
  cell = cell < least ? least : cell;
#endif
}

LOWPREC_INLINE void add_to_cell(uint32_t& cell, uint32_t amount) {
#if LOWPREC_DETAIL_GPU
  atomicAdd(&cell, amount);
#else
  cell += amount;
#endif
}

}  // namespace lowprec::detail
