// Lattice noise: its mapping, and that it is uniform and pairwise independent.
#include "../support/lattice.hpp"

#include <algorithm>

#include "../support/checks.hpp"

namespace {

// Whether, over all 8-bit `a` and `b`, every two positions give each pair of outputs equally often.
bool is_pairwise_independent(int position_bits, int output_bits) {
  const auto output = [&](uint32_t a, uint32_t b, uint32_t position) {
    return (a + b * position) % 256 >> (8 - output_bits);
  };
  for (uint32_t first = 0; first < 1U << position_bits; ++first) {
    for (uint32_t second = 0; second < first; ++second) {
      std::vector<int> counts(size_t{1} << 2 * output_bits);
      for (uint32_t key = 0; key < 65536; ++key) {
        const uint32_t a = key % 256;
        const uint32_t b = key / 256;
        ++counts[output(a, b, first) << output_bits | output(a, b, second)];
      }
      if (*std::max_element(counts.begin(), counts.end()) != 65536 >> 2 * output_bits) return false;
    }
  }
  return true;
}

// Pearson's statistic for 256 equally likely cells, in standard deviations from its mean.
template <class Cell>
double deviation_from_uniform(const Cell& cell_of_trial) {
  constexpr uint32_t trials = 1 << 16;
  constexpr double expected = trials / 256.0;
  std::vector<int> counts(256);
  for (uint32_t trial = 0; trial < trials; ++trial) ++counts.at(cell_of_trial(trial));
  double statistic = 0;
  for (const int count : counts) statistic += (count - expected) * (count - expected) / expected;
  return std::fabs(statistic - 255) / std::sqrt(2 * 255);
}

// Two draws of 20 bits each, for each of many seeds: the top and bottom bits of both, together.
template <class First, class Second>
void check_independent(const First& first, const Second& second) {
  for (const int shift : {16, 8, 0}) {
    CHECK(deviation_from_uniform([&](uint32_t seed) {
            return (first(seed).bits >> shift) % 16 * 16 + (second(seed).bits >> shift) % 16;
          }) < 4.5);
  }
}

template <int Draw>
auto draw_at(uint64_t index, uint32_t step = 1, uint32_t stream = 1) {
  return [=](uint64_t seed) { return lp::lattice_at<Draw, 20>({seed, step, stream}, index); };
}

}  // namespace

TEST_CASE("the lattice mapping is the documented one, at any index") {
  const lp::noise_address address{0x299F31D0A4093822, 0x13198A2E, 0x03707344};
  test::tally cases;
  for (const uint64_t index :
       {0ULL, 5ULL, 2040ULL, 2045ULL, 2048ULL, (1ULL << 43) - 3, ~0ULL - 9}) {
    const auto lanes = lp::lattice_lanes<6, 7, 19>(address, index).bits;
    for (int lane = 0; lane < 6; ++lane)
      cases.expect(lanes[lane] == oracle::lattice_word(address, index + lane, 7) >> 13, index,
                   lane);
    cases.expect(
        lp::lattice_at(address, index).bits == oracle::lattice_word(address, index, 0) >> 16,
        index);
    const lp::lattice chunk(address, index);
    const uint64_t elsewhere = index ^ 0x5A5;
    cases.expect(
        chunk.has(elsewhere) && !chunk.has(index ^ 2048) &&
            chunk.at<3, 20>(elsewhere).bits == oracle::lattice_word(address, elsewhere, 3) >> 12,
        index);
  }
}

TEST_CASE("a tile of any width has its elements' lattice noise, across a chunk's end too") {
  const lp::noise_address address{1, 2, 3};
  const auto eight = lp::whole_tile<8>(2040, address).rounding(lp::lattice_noise<1>{}).bits;
  const auto twelve =
      lp::partial_tile<12>(2040, 9000, address).rounding(lp::lattice_noise<1>{}).bits;
  for (int lane = 0; lane < 12; ++lane) {
    const uint32_t wanted = oracle::lattice_word(address, 2040 + lane, 1) >> 16;
    CHECK((twelve[lane] == wanted && (lane >= 8 || eight[lane] == wanted)));
  }
}

TEST_CASE("with 8-bit words, outputs are pairwise independent up to the bound and not past it") {
  for (int position_bits = 2; position_bits <= 5; ++position_bits) {
    CHECK(is_pairwise_independent(position_bits, 9 - position_bits));
    CHECK(!is_pairwise_independent(position_bits, 10 - position_bits));
  }
}

TEST_CASE("lattice noise is uniform and independent across elements, draws, steps and streams") {
  for (const uint64_t gap : {1ULL, 2ULL, 8ULL, 256ULL, 1024ULL, 2048ULL, 1ULL << 43, 1ULL << 63})
    check_independent(draw_at<0>(7), draw_at<0>(7 + gap));
  check_independent(draw_at<0>(7), draw_at<1>(7));
  check_independent(draw_at<0>(7), draw_at<2>(7));
  check_independent(draw_at<1>(7), draw_at<3>(7));
  check_independent(draw_at<1>(2047), draw_at<2>(0));
  check_independent(draw_at<0>(7), draw_at<0>(7, 2, 1));
  check_independent(draw_at<0>(7), draw_at<0>(7, 1, 2));
  check_independent(draw_at<0>(7),
                    [](uint64_t seed) { return draw_at<0>(7)(seed + (1ULL << 32)); });
  // The pair that is farthest apart, at the 19 bits that it may have.
  CHECK(deviation_from_uniform([](uint32_t step) {
          return lp::lattice_at<0, 19>({1, step, 1}, 7).bits % 16 * 16 +
                 lp::lattice_at<4, 19>({1, step, 1}, 7).bits % 16;
        }) < 4.5);
  CHECK(deviation_from_uniform([](uint32_t step) {
          return lp::lattice_at({1, step, 1}, 0).bits / 4096 * 16 +
                 lp::noise_at({1, step, 1}, 1).bits / 4096;
        }) < 4.5);
}

TEST_CASE("a chunk's rounding errors sum with the mean and variance of independent ones") {
  // 64 elements, since the tails of a larger sum would take many more steps to sample.
  constexpr int steps = 1 << 16;
  double sum = 0;
  double squares = 0;
  for (uint32_t step = 0; step < steps; ++step) {
    const lp::lattice chunk({1, step, 1}, 0);
    double excess = -16;
    for (uint64_t index = 0; index < 64; ++index)
      excess += lp::cast<lp::bf16>(1 + 0x1p-9F, chunk.at(index)) > 1 ? 1 : 0;
    sum += excess;
    squares += excess * excess;
  }
  constexpr double variance = 64 * 0.25 * 0.75;
  CHECK(std::fabs(sum / steps) < 4 * std::sqrt(variance / steps));
  CHECK(std::fabs(squares / steps / variance - 1) < 0.1);
}
