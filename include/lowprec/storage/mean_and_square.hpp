/// \file
/// The running mean of a signal and its running mean square, together in one byte.
///
/// A byte is a number of two digits, `level * (2 * reach + 1) + reach + count`, whose radix each
/// block of 32 chooses for itself. Squares that lie close together need few levels, and leave many
/// counts to the mean. A block has three bytes:
///
/// | Array | Holds |
/// |---|---|
/// | `floors` | `f`, where level 0 is a square of `2^(f - 100)` |
/// | `radices` | `reach` in bits 0-4. A level doubles the square; with bit 7 set, two levels do |
/// | `units` | The mean's unit: 5 bits of exponent from 2^-24, and 3 of mantissa |
///
/// A level between two powers of two is 23/16 of the lower one. The mean is
/// `count * unit * rough_root(square)`, with `count` from `-reach` to `reach`. This layout is a
/// stored format.
///
/// A radix with bit 5 or 6 set is that of a stretched block, as beside a spike. It has 36 levels
/// and a reach of 3, and spans `e = radix % 128 - 31 + 96 * (radix / 128)` more binades. From level
/// 19 on, its levels are the multiples of a stride of 2, 4, 8 or 16 binades, the least for which `e
/// <= 13 * (stride - 1)`, until they have skipped `e`. Being multiples, they stay where they are
/// when the floor moves, so a square is not rounded again and again.
#pragma once

#include <lowprec/storage/blocks.hpp>
#include <lowprec/storage/moment_values.hpp>

namespace lowprec {
namespace detail {

/// Quotients of small whole numbers. A CPU's divider has enough to do with the elements.
struct small_quotients {
  float reciprocals[64]{};
  uint8_t reaches[64]{};  ///< `(256 / levels - 1) / 2`.

  LOWPREC_INLINE constexpr small_quotients() {
    for (int count = 1; count < 64; ++count) {
      reciprocals[count] = 1.0F / static_cast<float>(count);
      reaches[count] = static_cast<uint8_t>((256 / count - 1) / 2);
    }
  }
};

}  // namespace detail

/// Holds the `mean` and `square` of moment_values. The square is held from 2^-100; but if its
/// mean is zero, only from about 2^-35 of the largest in its block. The mean is held up to 512
/// times the root.
///
/// A square outside its range becomes the end of it, and one above 2^126 also drops its mean. A
/// mean above its range is cut. A byte has no NaN: where either value is one, or the mean is above
/// 2^126, both are stored as zero. Zero bytes are a mean of 0 under the least square.
///
/// Stochastic rounding leaves the mean unbiased, and the square's fourth root. A square that
/// wanders between such coarse levels then gives `1 / sqrt(square)` its right value on average,
/// which would be 13% too large if the square itself were unbiased.
template <class MeanMode = nearest_even_t, class SquareMode = nearest_even_t>
struct mean_and_square {
  static constexpr int granule = 32;
  static constexpr noise_usage noise_bits = noise_of<MeanMode> + noise_of<SquareMode>;
  uint8_t* values;
  uint8_t* floors;
  uint8_t* radices;
  uint8_t* units;

  template <class Visit>
  LOWPREC_DETAIL_HOST constexpr void planes(Visit&& visit) {
    visit_array(visit, "values", values, 1);
    visit_array(visit, "floors", floors, granule);
    visit_array(visit, "radices", radices, granule);
    visit_array(visit, "units", units, granule);
  }

  /// From the root of a square to 6.1% above it: 2^k for 4^k, 1.5 for 2, and straight in between.
  template <class Floats>
  LOWPREC_INLINE static Floats rough_root(const Floats& square) {
    using namespace detail;
    return float_of((word_of(square) >> 1) + decltype(word_of(square))(one / 2));
  }

  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    using namespace detail;
    using blocks = blocks_of<granule, Tile>;
    using floats = typename blocks::floats;
    using words = typename blocks::words;
    typename Tile::floats means, squares;
    LOWPREC_DETAIL_UNROLL_BLOCKS
    for (int block = 0; block < blocks::count; ++block) {
      const levels grid(least_square + blocks::load_byte(tile, block, floors) * binade,
                        blocks::load_byte(tile, block, radices));
      const float unit = float_of(least_unit + (blocks::load_byte(tile, block, units) << 20));
      const float centre = float_of(word_of(whole_maker) + grid.counts / 2);
      const float radix = as_float(grid.counts);
      const floats to_whole(whole_maker);
      const auto bytes = blocks::tile_of(tile, block).load(values);
      const floats centred = float_of(bytes_under(bytes, word_of(whole_maker))) - centre;
      const floats level = fma(centred, reciprocal_of_count(grid.counts), to_whole);
      const floats count = fma(to_whole - level, radix, centred);
      words binades = word_of(level);
      if (grid.is_stretched()) binades = grid.binades_at(binades & words(0xFFU));
      const floats square = grid.square_at(binades);
      blocks::set_part(squares, block, square);
      blocks::set_part(means, block, count * (unit * rough_root(square)));
    }
    return moment_values<typename Tile::floats>{means, squares, sqrt(squares)};
  }

  template <class Tile, class Floats>
  LOWPREC_INLINE auto store(const Tile& tile, const moment_values<Floats>& x) const {
    moment_values<Floats> aim = x;
    Floats spacing;
    return store(tile, aim, spacing);
  }

  /// The same store, which also gives the `spacing` between the means that each byte could hold,
  /// and leaves in `x.mean` what rounding took from it.
  template <class Tile, class Floats>
  LOWPREC_INLINE auto store(const Tile& tile, moment_values<Floats>& x, Floats& spacing) const {
    using namespace detail;
    using blocks = blocks_of<granule, Tile>;
    using floats = typename blocks::floats;
    using words = typename blocks::words;
    if (may_be_out_of_range(x)) {
      const auto is_lost = isnan(x.square) | !(abs(x.mean) <= 0x1p126F);
      const auto is_too_large = abs(x.square) > 0x1p126F;
      x.mean = select(is_lost | is_too_large, 0, x.mean);
      x.square = select(is_lost | signbit(x.square), 0, select(is_too_large, 0x1p126F, x.square));
    }

    // Each loop ends in a reduction, which the next one starts from. Apart, they let a CPU work on
    // the next block while one waits.
    levels grids[blocks::count];
    words places[blocks::count];
    LOWPREC_DETAIL_UNROLL_BLOCKS
    for (int block = 0; block < blocks::count; ++block) {
      places[block] = place_of(blocks::part(x.square, block));
      grids[block] =
          store_grid(blocks::tile_of(tile, block), places[block], blocks::part(x.mean, block));
    }

    const auto square_mode = tile.rounding(SquareMode{});
    Floats squares;
    words codes[blocks::count];
    floats ratios[blocks::count];
    float block_units[blocks::count];
    LOWPREC_DETAIL_UNROLL_BLOCKS
    for (int block = 0; block < blocks::count; ++block) {
      const levels& grid = grids[block];
      const auto mode = blocks::part(square_mode, block);
      // It has 20 bits after the point, as a draw of lattice noise has.
      words above = shift_right(larger(places[block] - words(grid.floor), words(0U)),
                                words(3 - grid.fine_bits));
      if (grid.is_stretched()) above = grid.among_stretched_levels(above << 3) >> 3;
      const words level = with_carry<uint32_t, 20>(above, above, mode) >> 20;
      floats square = grid.square_at(level);
      floats mean = blocks::part(x.mean, block);
      if (grid.is_stretched()) {
        const words binades = grid.binades_at(level);
        square = grid.square_at(binades);
        // Below a wide gap the root may be far too small, and a mean beyond it would make a leap.
        const auto is_coarse = where_less(binades + words(1U), grid.binades_at(level + words(1U)));
        const floats most = rough_root(square);
        mean = select(is_coarse & (abs(mean) > most), signed_like(most, mean), mean);
        blocks::set_part(x.mean, block, mean);
      }
      blocks::set_part(squares, block, square);
      // The low byte of 384's bits, shifted, is 128.
      codes[block] =
          each_lane<op::word_multiply>(level, words(grid.counts)) + words(grid.counts / 2 | 128U);
      ratios[block] = mean * reciprocals(rough_root(square));
      block_units[block] = store_unit(blocks::tile_of(tile, block), ratios[block], grid.counts / 2);
    }

    const auto mean_mode = tile.rounding(MeanMode{});
    Floats means;
    LOWPREC_DETAIL_UNROLL_BLOCKS
    for (int block = 0; block < blocks::count; ++block) {
      // A sum with 384 has 15 bits after the point. They drown the few last places by which a unit
      // may be too small, and those keep the unit of a block that is stored again.
      const words fixed =
          word_of(fma(ratios[block], reciprocal_of_short(block_units[block]), 384.0F));
      const words carried = with_carry<uint32_t, 15>(fixed, fixed, blocks::part(mean_mode, block));
      blocks::tile_of(tile, block)
          .store(values, from_fields<uint8_t, 0>(codes[block] + (carried >> 15)));
      const floats above_384 = float_of(carried & words(~0x7FFFU));
      const floats step = block_units[block] * rough_root(blocks::part(squares, block));
      blocks::set_part(spacing, block, step);
      blocks::set_part(x.mean, block, fma(384.0F - above_384, step, blocks::part(x.mean, block)));
      blocks::set_part(means, block, (above_384 - 384.0F) * step);
    }
    return moment_values<Floats>{means, squares, sqrt(squares)};
  }

 private:
  static constexpr uint32_t one = detail::word_of(1.0F);
  static constexpr uint32_t binade = 1U << 23;
  static constexpr uint32_t least_square = detail::word_of(0x1p-100F);
  static constexpr uint32_t least_unit = detail::word_of(0x1p-24F);
  static constexpr uint32_t fine_flag = 0x80;
  // With more than these a mean would have fewer than 15 counts, or fewer than 7.
  static constexpr uint32_t most_fine_levels = 17;
  static constexpr uint32_t most_levels = 36;
  static constexpr uint32_t longest_reach = 31;
  // A spike lies among a stretched block's last levels and its neighbours among the first, so only
  // those in between are spread out.
  static constexpr uint32_t first_stretched_level = 19;
  static constexpr uint32_t stretched_flags = 0x60;
  static constexpr uint32_t stretched_reach = 3;
  static constexpr float largest_ratio = 512;
  static constexpr detail::small_quotients quotients{};
  static constexpr float whole_maker =
      0x1.8p23F;  // A sum with it has a whole number in its low bits.

  template <class Floats>
  LOWPREC_INLINE static bool may_be_out_of_range(const moment_values<Floats>& x) {
    using namespace detail;
    if constexpr (is_simd<typename Floats::backend_type>) {
      return int{any_may_reach(0x1p63F, x.mean, x.square)} |
             any_has_bits(word_of(x.square), sign_bit<float>);
    } else {
      // If the rule took the square's root, a GPU has found its largest bits already.
      return __builtin_expect(
          int{any_may_reach(0x1p63F, x.mean)} | (largest_bits(x.square) > word_of(0x1p126F)),
          false);
    }
  }

  LOWPREC_INLINE static float as_float(uint32_t count) {
    return static_cast<float>(static_cast<int>(count));
  }

  /// For a count from 1 to 63.
  LOWPREC_INLINE static float reciprocal_of_count(uint32_t count) {
    if constexpr (detail::gpu_arch == 0) {
      return quotients.reciprocals[count];
    } else {
      return detail::reciprocal_of_short(as_float(count));
    }
  }

  template <int N, class Backend>
  LOWPREC_INLINE static vec<float, N, Backend> reciprocals(vec<float, N, Backend> x) {
    if constexpr (detail::is_simd<Backend>) {
      return 1.0F / x;
    } else {
      LOWPREC_DETAIL_UNROLL
      for (int lane = 0; lane < N; ++lane) x[lane] = detail::reciprocal_of_short(x[lane]);
      return x;
    }
  }

  /// The levels of a block.
  struct levels {
    uint32_t floor, radix, fine_bits;
    uint32_t counts;  ///< `2 * reach + 1`.

    levels() = default;
    LOWPREC_INLINE levels(uint32_t floor_bits, uint32_t radix_byte)
        : floor(floor_bits), radix(radix_byte) {
      if (is_stretched()) radix_byte = stretched_reach;
      counts = 2 * (radix_byte % fine_flag) + 1;
      fine_bits = radix_byte / fine_flag;
    }

    [[nodiscard]] LOWPREC_INLINE bool is_stretched() const {
      return __builtin_expect((radix & stretched_flags) != 0, false);
    }

    /// Only the low byte of a level counts.
    template <class Words>
    [[nodiscard]] LOWPREC_INLINE auto square_at(const Words& level) const {
      using namespace detail;
      // A sixteenth of a binade is taken from every level, and given back to the powers of two.
      const Words place = Words(floor - binade / 16) +
                          each_lane<op::word_multiply>(level, Words(binade >> fine_bits));
      return float_of(place + (masked_first(place, binade / 2) >> 3));
    }

    /// For a stretched block: how many binades a level is above the floor.
    template <class Words>
    [[nodiscard]] LOWPREC_INLINE Words binades_at(const Words& level) const {
      using namespace detail;
      const Words passed = larger(level - Words(first_stretched_level), Words(0U));
      const Words skipped = shift_left(passed, Words(stride_bits())) - passed - Words(phase());
      return level + smaller(larger(skipped, Words(0U)), Words(extra()));
    }

    /// For a stretched block: from a place above the floor to a level with 23 bits after the point,
    /// which between two levels grows about as the fourth root does.
    template <class Words>
    [[nodiscard]] LOWPREC_INLINE Words among_stretched_levels(const Words& above) const {
      using namespace detail;
      const Words binades = above >> 23;
      const Words beyond = larger(binades - Words(first_stretched_level), Words(0U));
      const Words strides = shift_right(beyond + Words(phase()), Words(stride_bits()));
      const Words level = larger(binades - Words(extra()), binades - beyond + strides);
      const Words lower = binades_at(level);
      const Words width = binades_at(level + Words(1U)) - lower;
      const auto in_binades = [](const Words& place) LOWPREC_INLINE_LAMBDA {
        return float_of(place >> 4 | Words(word_of(16.0F))) - 16.0F;
      };
      const Words way = above - (lower << 23);
      const auto bend = float_of(Words(one) + ((width - Words(1U)) << 20));
      const auto share = in_binades(way) / fma(bend, in_binades((width << 23) - way - Words(1U)),
                                               in_binades(way) + 0x1p-19F);
      const Words fraction = word_of(share + 1.0F) - Words(one);
      return (level << 23) + if_less(Words(1U), width, fraction, way);
    }

   private:
    /// The binades that stretching adds.
    [[nodiscard]] LOWPREC_INLINE uint32_t extra() const {
      return radix % fine_flag - longest_reach + radix / fine_flag * 96;
    }

    [[nodiscard]] LOWPREC_INLINE uint32_t stride_bits() const {
      return 1U + (extra() > 13 ? 1U : 0U) + (extra() > 13 * 3 ? 1U : 0U) +
             (extra() > 13 * 7 ? 1U : 0U);
    }

    /// How far the first stretched level is past a multiple of the stride.
    [[nodiscard]] LOWPREC_INLINE uint32_t phase() const {
      return ((floor - least_square) / binade + first_stretched_level) % (1U << stride_bits());
    }
  };

  /// A square's bits, with the mantissa bent so that it grows as the fourth root does. That takes
  /// 23/16 to the middle of its binade.
  template <class Floats>
  LOWPREC_INLINE static auto place_of(const Floats& square) {
    using namespace detail;
    // This is m + 16 / 63 * (m - 1) * (2 - m), rounded so that 1 and 23/16 come out exactly.
    const Floats m = float_of(masked_under(word_of(square), binade - 1, one));
    const Floats bent = fma(m, fma(m, -16.0F / 63, 0x1.C30C32p0F), -32.0F / 63);
    return word_of(square) + word_of(bent) - word_of(m);
  }

  /// `(256 / levels - 1) / 2`, in whole numbers. Dividing integers takes a GPU 20 instructions.
  LOWPREC_INLINE static uint32_t reach_for(uint32_t levels) {
    using namespace detail;
    if constexpr (gpu_arch == 0) {
      return quotients.reaches[levels];
    } else {
      // The sum has 8 bits after the point, and 128 / levels - 0.5 is whole or 1/72 or more off.
      const float reciprocal = reciprocal_of_count(levels);
      return (word_of(exact::fma(reciprocal, 128.0F, 0x1.8p15F - 0.5F)) >> 8) -
             (word_of(0x1.8p15F) >> 8);
    }
  }

  /// Gives a block the levels that its squares could round to, and the mean what is left.
  template <class Tile>
  LOWPREC_INLINE levels store_grid(const Tile& tile, const typename Tile::words& place,
                                   const typename Tile::floats& mean) const {
    using namespace detail;
    using block = blocks_of<granule, Tile>;
    const auto least_of = [&](const auto& places) LOWPREC_INLINE_LAMBDA {
      return larger(block::template extreme_words<false>(tile, places)[0], least_square);
    };
    const uint32_t high = larger(block::template extreme_words<true>(tile, place)[0], least_square);
    const uint32_t low = smaller(least_of(place), high) / binade * binade;
    const uint32_t halves = (high - low + binade / 2 - 1) / (binade / 2);
    const uint32_t is_fine = halves < most_fine_levels ? 1 : 0;
    const uint32_t span = is_fine != 0 ? halves : (halves + 1) / 2;
    const uint32_t kept = smaller(span, most_levels - 1);
    uint32_t floor = low;
    uint32_t radix = smaller(reach_for(kept + 1), longest_reach) + is_fine * fine_flag;
    // Raising a square would slow its weight, which matters only if that is moving.
    if (any_in_warp(span > kept)) {
      floor += (span - kept) * binade;
      const uint32_t least_moving =
          least_of((mean != 0).choose(place, word_of(0x1p127F))) / binade * binade;
      if (least_moving < floor) {
        // Those that rest keep a few levels below them.
        const uint32_t lowered = larger(low, least_moving - 4 * binade);
        const uint32_t extra = (floor - lowered) / binade;
        floor = lowered;
        radix = longest_reach + (extra > 96 ? extra - 96 + fine_flag : extra);
      }
    }
    block::store_scale(tile, 0, floors, static_cast<uint8_t>((floor - least_square) >> 23));
    block::store_scale(tile, 0, radices, static_cast<uint8_t>(radix));
    return {floor, radix};
  }

  /// Gives a block the least unit that reaches all its ratios of a mean to a root, and cuts those
  /// that none could.
  template <class Tile>
  LOWPREC_INLINE float store_unit(const Tile& tile, typename Tile::floats& ratio,
                                  uint32_t reach) const {
    using namespace detail;
    using block = blocks_of<granule, Tile>;
    float largest = block::largest_magnitudes(tile, ratio)[0];
    if (__builtin_expect(word_of(largest) > word_of(largest_ratio), false)) {
      ratio = signed_like(magnitude_up_to(largest_ratio, ratio), ratio);
      largest = largest_ratio;
    }
    const float needed = exact::multiply(largest, reciprocal_of_count(reach));
    const uint32_t byte = (larger(word_of(needed), least_unit) - least_unit + 0xFFFFDU) >> 20;
    block::store_scale(tile, 0, units, static_cast<uint8_t>(byte));
    return float_of(least_unit + (byte << 20));
  }
};

template <class MeanMode, class SquareMode>
inline constexpr bool ignores_lane_order<mean_and_square<MeanMode, SquareMode>> = true;

}  // namespace lowprec
