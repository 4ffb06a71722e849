/// \file
/// The totals beside `exact_sum`: a largest magnitude, a count and a sum of squares.
#pragma once

#include <lowprec/reduce/exact_sum.hpp>

namespace lowprec {
namespace detail {

/// One word for each lane, for reductions that no order changes.
template <int Columns>
class lane_words {
 public:
  template <class Tile>
  [[nodiscard]] LOWPREC_INLINE typename Tile::words get() const {
    typename Tile::words result;
    copy<Tile>(result.data(), words_);
    return result;
  }

  template <class Tile>
  LOWPREC_INLINE void set(const typename Tile::words& x) {
    copy<Tile>(words_, x.data());
  }

  template <class Combine>
  [[nodiscard]] LOWPREC_INLINE uint32_t combined(const Combine& combine) const {
    uint32_t result = 0;
    LOWPREC_DETAIL_UNROLL
    for (const uint32_t word : words_) result = combine(result, word);
    return across_lanes(result, combine);
  }

 private:
  template <class Tile>
  LOWPREC_INLINE static void copy(uint32_t* to, const uint32_t* from) {
    using backend = typename Tile::backend_type;
    if constexpr (is_simd<backend>) {
      for_each_register<leaf::copy<32, backend::width>, backend, Tile::size, backend::width>(to,
                                                                                             from);
    } else {
      LOWPREC_DETAIL_UNROLL
      for (int lane = 0; lane < Tile::size; ++lane) to[lane] = from[lane];
    }
  }

  uint32_t words_[Columns < 32 ? static_cast<size_t>(Columns) : 32] = {};
};

}  // namespace detail

/// The largest magnitude seen, or NaN if any was. To combine those of several processes,
/// all-reduce `word` as a 64-bit integer with the maximum.
struct largest_magnitude {
  int64_t word;  ///< The bits of a float that is not negative, in which NaN sorts last.

  /// 0 if none was seen.
  [[nodiscard]] LOWPREC_INLINE float value() const {
    return detail::float_of(static_cast<uint32_t>(word));
  }

  LOWPREC_INLINE void merge(const largest_magnitude& part, int worker = 0, int /*workers*/ = 1) {
    if (worker == 0) detail::raise_word(word, part.word);
  }

  template <int Columns>
  class accumulator {
   public:
    LOWPREC_INLINE explicit accumulator(largest_magnitude& total) : total_(&total) {}

    template <class Tile>
    LOWPREC_INLINE void add(const Tile& tile, const typename Tile::floats& x) {
      lanes_.template set<Tile>(
          detail::larger(lanes_.template get<Tile>(), tile.existing(detail::float_magnitudes(x))));
    }

    LOWPREC_INLINE void flush() {
      const uint32_t largest = lanes_.combined(detail::larger_word{});
      // Processors make different NaNs; the total keeps one.
      const uint32_t bits = largest > detail::infinity_bits<float> ? 0x7FFFFFFF : largest;
      if (detail::leads_warp()) detail::raise_word(total_->word, bits);
    }

   private:
    largest_magnitude* total_;
    detail::lane_words<Columns> lanes_;
  };
};

/// How many lanes of masks were true. All-reduce it with addition.
struct lane_count {
  int64_t value;

  LOWPREC_INLINE void merge(const lane_count& part, int worker = 0, int /*workers*/ = 1) {
    if (worker == 0) detail::add_to_word(value, part.value);
  }

  template <int Columns>
  class accumulator {
   public:
    LOWPREC_INLINE explicit accumulator(lane_count& total) : total_(&total) {}

    template <class Tile, class Mask>
    LOWPREC_INLINE void add(const Tile& tile, const Mask& mask) {
      lanes_.template set<Tile>(lanes_.template get<Tile>() - tile.existing(mask.words));
    }

    LOWPREC_INLINE void flush() {
      const uint32_t count = lanes_.combined(detail::word_sum{});
      if (detail::leads_warp()) detail::add_to_word(total_->value, count);
    }

   private:
    lane_count* total_;
    detail::lane_words<Columns> lanes_;
  };
};

/// A sum of squares, which are exact and cannot overflow or underflow.
struct sum_of_squares {
  exact_sum squares;  ///< All-reduce its words with addition.

  [[nodiscard]] LOWPREC_HOST_DEVICE double norm() const { return exact::sqrt(squares.value()); }

  LOWPREC_INLINE void merge(const sum_of_squares& part, int worker = 0, int workers = 1) {
    squares.merge(part.squares, worker, workers);
  }

  template <int Columns>
  struct accumulator : exact_sum::accumulator<Columns> {
    LOWPREC_INLINE explicit accumulator(sum_of_squares& total)
        : exact_sum::accumulator<Columns>(total.squares) {}

    template <class Tile>
    LOWPREC_INLINE void add(const Tile& tile, const typename Tile::floats& x) {
      exact_sum::accumulator<Columns>::add(tile, x, x);
    }
  };
};

}  // namespace lowprec
