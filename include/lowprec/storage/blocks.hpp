/// \file
/// Moving between a tile's lanes and the blocks that they belong to. On the CPU a tile has whole
/// blocks. On the GPU adjacent threads share one, so the whole warp must store together.
#pragma once

#include <lowprec/reduce/warp.hpp>
#include <lowprec/storage/plain.hpp>

namespace lowprec {
namespace detail {

template <int Block, class Tile>
struct blocks_of {
  using backend = typename Tile::backend_type;
  /// The lanes that one block has in a tile, and how many blocks a tile touches.
  static constexpr int lanes = Tile::size < Block ? Tile::size : Block;
  static constexpr int count = Tile::size / lanes;
  static_assert(Tile::size % lanes == 0 && Block % lanes == 0 &&
                    (LOWPREC_DETAIL_CUDA == 1 || lanes == Block),
                "lowprec: a tile holds whole blocks, or on the GPU an equal share of one");
  using floats = vec<float, lanes, backend>;
  using words = vec<uint32_t, lanes, backend>;

  /// One block of a tile, for its loads, stores and reductions.
  LOWPREC_INLINE static auto tile_of(const Tile& all, [[maybe_unused]] int block) {
    if constexpr (count == 1) {
      return all;
    } else {
      return tile_from(all, block * lanes);
    }
  }

  /// One block's lanes of a vector of floats or words.
  template <class T>
  LOWPREC_INLINE static vec<T, lanes, backend> part(const vec<T, Tile::size, backend>& x,
                                                    int block) {
    vec<T, lanes, backend> result;
    copy_block(result.data(), x.data() + block * lanes);
    return result;
  }

  /// One block's share of a rounding mode.
  template <class Mode>
  LOWPREC_INLINE static Mode part(Mode mode, int /*block*/) {
    return mode;
  }

  template <int Bits>
  LOWPREC_INLINE static random_bits<words, Bits> part(
      const random_bits<typename Tile::words, Bits>& mode, int block) {
    return {part(mode.bits, block)};
  }

  LOWPREC_INLINE static void set_part(typename Tile::floats& x, int block, const floats& values) {
    copy_block(x.data() + block * lanes, values.data());
  }

  LOWPREC_INLINE static vec<float, count> largest_magnitudes(const Tile& tile,
                                                             const typename Tile::floats& x) {
    const auto present = lanes_of(tile, x);
    vec<float, count> result;
    LOWPREC_DETAIL_UNROLL_BLOCKS
    for (int block = 0; block < count; ++block) {
      result[block] = float_of(across_lanes<Block / lanes>(
          largest_magnitude_in<lanes>(present, block * lanes), larger_word{}));
    }
    return result;
  }

  /// The largest or the smallest of each block's words, read as signed.
  template <bool Larger>
  LOWPREC_INLINE static vec<uint32_t, count> extreme_words(const Tile& tile,
                                                           const typename Tile::words& x) {
    using combine = stdx::conditional_t<Larger, larger_word, smaller_word>;
    const auto present = lanes_of(tile, x, Larger ? sign_bit<float> : ~sign_bit<float>);
    vec<uint32_t, count> result;
    LOWPREC_DETAIL_UNROLL_BLOCKS
    for (int block = 0; block < count; ++block) {
      result[block] = across_lanes<Block / lanes>(
          extreme_word_in<Larger, lanes>(present, block * lanes), combine{});
    }
    return result;
  }

  LOWPREC_INLINE static vec<float, count> sums(const Tile& tile, const typename Tile::floats& x) {
    const auto present = lanes_of(tile, x);
    vec<float, count> result;
    LOWPREC_DETAIL_UNROLL_BLOCKS
    for (int block = 0; block < count; ++block)
      result[block] =
          across_lanes<Block / lanes>(sum_in<lanes>(present, block * lanes), exact_plus{});
    return result;
  }

  template <bool Larger>
  LOWPREC_INLINE static vec<float, count> extremes(const Tile& tile,
                                                   const typename Tile::floats& x) {
    const auto present =
        lanes_of(tile, x, float_of(infinity_bits<float> | (Larger ? sign_bit<float> : 0)));
    vec<float, count> result;
    LOWPREC_DETAIL_UNROLL_BLOCKS
    for (int block = 0; block < count; ++block)
      result[block] = across_lanes<Block / lanes>(extreme_in<Larger, lanes>(present, block * lanes),
                                                  extreme_or_nan<Larger>{});
    return result;
  }

  /// Each block's value in each of its lanes.
  LOWPREC_INLINE static typename Tile::floats spread(const vec<float, count>& values) {
    if constexpr (count == 1) {
      return values[0];
    } else {
      typename Tile::floats result;
      if constexpr (fills_registers<backend, lanes>) {
        LOWPREC_DETAIL_UNROLL_BLOCKS
        for (int block = 0; block < count; ++block) {
          for_each_register<leaf::broadcast, backend, lanes, backend::width>(
              result.data() + block * lanes, word_of(values[block]));
        }
      } else {
        LOWPREC_DETAIL_UNROLL
        for (int lane = 0; lane < Tile::size; ++lane) result[lane] = values[lane / lanes];
      }
      return result;
    }
  }

  LOWPREC_INLINE static uint32_t load_byte(const Tile& tile, int block, const uint8_t* bytes) {
    return tile.has(block * lanes) ? bytes[position(tile, block)] : 0U;
  }

  template <class Scale>
  LOWPREC_INLINE static vec<float, count> load_scales(const Tile& tile, const Scale* scales) {
    vec<float, count> result;
    LOWPREC_DETAIL_UNROLL_BLOCKS
    for (int block = 0; block < count; ++block) {
      result[block] = tile.has(block * lanes) ? cast<float>(scales[position(tile, block)]) : 0.0F;
    }
    return result;
  }

  template <class Scale>
  LOWPREC_INLINE static void store_scale(const Tile& tile, int block, Scale* scales, Scale scale) {
    // The threads of a block all write the same scale, once they have all read the old one.
    if constexpr (lanes < Block) order_warp();
    if (tile.has(block * lanes)) scales[position(tile, block)] = scale;
  }

 private:
  template <bool Whole>
  LOWPREC_INLINE static tile<lanes, Whole, backend> tile_from(
      const tile<Tile::size, Whole, backend>& all, int start) {
    const auto within = [&](int lane) LOWPREC_INLINE_LAMBDA {
      return lane < start ? 0 : (lane - start < lanes ? lane - start : lanes);
    };
    return {all.index + start, all.global + static_cast<uint64_t>(start), all.noise,
            within(all.first), within(all.last)};
  }

  template <class T>
  LOWPREC_INLINE static void copy_block(T* to, const T* from) {
    if constexpr (is_simd<backend>) {
      for_each_register<leaf::copy<32, backend::width>, backend, lanes, backend::width>(to, from);
    } else {
      LOWPREC_DETAIL_UNROLL
      for (int lane = 0; lane < lanes; ++lane) to[lane] = from[lane];
    }
  }

  template <class Vector>
  LOWPREC_INLINE static Vector lanes_of(const Tile& tile, const Vector& x,
                                        typename Vector::value_type absent = {}) {
    if constexpr (lanes < Block) needs_warp("a tile holds whole blocks; use a longer tile");
    assert(is_in_place(tile) &&
           "lowprec: a block storage needs tiles that start at a multiple of their size, and that "
           "follow one another from each GPU thread to the next");
    return tile.existing(x, absent);
  }

  /// Whether the threads that share a scale hold one block between them, from its start.
  LOWPREC_INLINE static bool is_in_place(const Tile& tile) {
    const bool exists = tile.has(0);
    const auto block = static_cast<uint32_t>(position(tile, 0)) & ~sign_bit<float>;
    const auto place = static_cast<uint32_t>(static_cast<uint64_t>(tile.index) % Block / lanes);
    const uint32_t last_block = across_lanes<Block / lanes>(exists ? block : 0, larger_word{});
    const uint32_t places = across_lanes<Block / lanes>(exists ? 1U << place : 0, word_sum{});
    return !exists ||
           (tile.index % lanes == 0 && block == last_block && (places & (places + 1)) == 0);
  }

  LOWPREC_INLINE static uint64_t position(const Tile& tile, int block) {
    return static_cast<uint64_t>(tile.index + int64_t{block} * lanes) / Block;
  }
};

/// `Scale`, const if `Item` is.
template <class Item, class Scale>
using scale_beside = stdx::conditional_t<stdx::is_const_v<Item>, const Scale, Scale>;

}  // namespace detail

/// \name Blocks, for a storage of your own
/// A block is `Block` adjacent elements, a power of two that the storage gives as its `granule`.
/// Each function takes or gives a block's value in every one of its lanes, and gives the same bits
/// on every launcher. On a GPU, a whole warp must call any but load_block_scales() together.
/// @{

/// The largest magnitude of each block, or NaN if it has one.
template <int Block, class Tile>
LOWPREC_INLINE typename Tile::floats block_amax(const Tile& tile, const typename Tile::floats& x) {
  using blocks = detail::blocks_of<Block, Tile>;
  return blocks::spread(blocks::largest_magnitudes(tile, x));
}

/// The largest value of each block, or NaN if it has one.
template <int Block, class Tile>
LOWPREC_INLINE typename Tile::floats block_max(const Tile& tile, const typename Tile::floats& x) {
  using blocks = detail::blocks_of<Block, Tile>;
  return blocks::spread(blocks::template extremes<true>(tile, x));
}

/// The smallest, likewise.
template <int Block, class Tile>
LOWPREC_INLINE typename Tile::floats block_min(const Tile& tile, const typename Tile::floats& x) {
  using blocks = detail::blocks_of<Block, Tile>;
  return blocks::spread(blocks::template extremes<false>(tile, x));
}

/// The sum of each block, in the order of reduce_sum().
template <int Block, class Tile>
LOWPREC_INLINE typename Tile::floats block_sum(const Tile& tile, const typename Tile::floats& x) {
  using blocks = detail::blocks_of<Block, Tile>;
  return blocks::spread(blocks::sums(tile, x));
}

/// Reads an array that has one item for each block.
template <int Block, class Tile, class Scale>
LOWPREC_INLINE typename Tile::floats load_block_scales(const Tile& tile, const Scale* scales) {
  using blocks = detail::blocks_of<Block, Tile>;
  return blocks::spread(blocks::load_scales(tile, scales));
}

/// Rounds each block's value into such an array, and returns the values as stored.
template <int Block, class Mode = nearest_even_t, class Tile, class Scale>
LOWPREC_INLINE typename Tile::floats store_block_scales(const Tile& tile, Scale* scales,
                                                        const typename Tile::floats& x) {
  using blocks = detail::blocks_of<Block, Tile>;
  vec<float, blocks::count> stored;
  LOWPREC_DETAIL_UNROLL_BLOCKS
  for (int block = 0; block < blocks::count; ++block) {
    const auto scale = cast<Scale>(x[block * blocks::lanes], Mode{});
    blocks::store_scale(tile, block, scales, scale);
    stored[block] = cast<float>(scale);
  }
  return blocks::spread(stored);
}

/// @}

}  // namespace lowprec
