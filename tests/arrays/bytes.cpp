// The storage of a mean and its mean square in one byte, against the manual's definition.
#include <lowprec/launch/pass.hpp>

#include "../support/byte_arrays.hpp"
#include "../support/machine.hpp"

namespace {

using storage = lp::mean_and_square<lp::lattice_noise<2, 15>, lp::lattice_noise<1, 20>>;

// Stores the values, and replaces them with what a load then gives.
struct round_trip {
  static constexpr bool bound_by_latency = true;

  template <class Cell, class Floats>
  LOWPREC_INLINE void operator()(const Cell& held, Floats& mean, Floats& square) const {
    const auto stored = held.store(lp::moment_values<Floats>{mean, square, sqrt(square)});
    const auto loaded = held.load();
    mean = select(stored.mean == loaded.mean, loaded.mean, NAN);
    square = select(stored.square == loaded.square, loaded.square, NAN);
  }
};

template <class Machine>
oracle::byte_arrays store(Machine& machine, const std::vector<float>& given_means,
                          const std::vector<float>& given_squares, uint32_t step = 1) {
  const size_t size = given_means.size();
  const auto bytes = [&](size_t count) { return machine.template zeros<uint8_t>(count); };
  const size_t blocks = (size + 31) / 32;
  const test::buffer<uint8_t> arrays[] = {bytes(size), bytes(blocks), bytes(blocks), bytes(blocks)};
  const auto means = machine.array(given_means);
  const auto squares = machine.array(given_squares);
  const storage held{arrays[0].data(), arrays[1].data(), arrays[2].data(), arrays[3].data()};
  test::ok(machine.launcher.run(
      lp::fuse(lp::extent{size, 0, {3, step, 1}}.to_the_end(), round_trip{}, lp::accessing(held),
               lp::updating(means.data()), lp::updating(squares.data()))));
  oracle::byte_arrays result{machine.record(arrays[0].read()), machine.record(arrays[1].read()),
                             machine.record(arrays[2].read()), machine.record(arrays[3].read())};
  const auto read_means = means.read();
  const auto read_squares = squares.read();
  test::tally cases;
  for (size_t at = 0; at < size; ++at)
    cases.expect(read_means[at] == result.mean(at) && read_squares[at] == result.square(at), at);
  return result;
}

double uniform(size_t at) { return test::scramble(static_cast<uint32_t>(at)) * 0x1p-32; }

}  // namespace

TEST_CASE("a byte holds a neighbour of each value, in blocks of every spread") {
  const size_t size = test::affordable(40000, 2048) + 64 + 32 + 9;
  std::vector<float> means(size);
  std::vector<float> squares(size);
  for (size_t at = 0; at < size; ++at) {
    const size_t block = at / 32;
    const double binades = static_cast<double>(block % 67) / 2;
    squares[at] = static_cast<float>(std::exp2(180 * uniform(~block) - 99 + binades * uniform(at)));
    means[at] = static_cast<float>(std::sqrt(squares[at]) * (2 * uniform(at + size) - 1) *
                                   std::exp2(8 - 24 * uniform(block)));
  }
  test::everywhere([&](auto& machine) {
    const auto held = store(machine, means, squares);
    test::tally cases;
    for (size_t at = 0; at < size; ++at) {
      cases.expect(held.square(at, -1) < squares[at] && squares[at] < held.square(at, 1), at);
      cases.expect(std::fabs(held.mean(at) - means[at]) < held.spacing(at), at);
      const size_t half_binades = at / 32 % 67;
      cases.expect(held.reach(at) >= (half_binades <= 12 ? 7 : 3), at);
      cases.expect(half_binades > 12 || held.square(at, 1) < 1.5 * held.square(at), at);
    }
    for (size_t first = 0; first + 32 <= size; first += 32) {
      int largest = 0;
      for (size_t at = first; at < first + 32; ++at)
        largest = std::max(largest, std::abs(held.count(at)));
      cases.expect(largest + 1 > held.reach(first) * 8 / 9.0, first);  // No counts are wasted.
    }
  });
}

TEST_CASE("a block of any spread holds a neighbour of each square whose mean is not zero") {
  const size_t size = test::affordable(32 * 3 * 225, 2048) + 9;
  std::vector<float> means(size);
  std::vector<float> squares(size);
  for (size_t at = 0; at < size; ++at) {
    const auto binades = static_cast<double>(at / 32 * 7 % 225);
    const double lowest = (224 - binades) * uniform(~(at / 32)) - 99;
    squares[at] =
        static_cast<float>(std::exp2(lowest + binades * (at % 32 == 5 ? 1 : uniform(at))));
    means[at] = std::sqrt(squares[at]) * (at % 2 == 0 ? 0.5F : -0.25F);
  }
  test::everywhere([&](auto& machine) {
    const auto held = store(machine, means, squares);
    test::tally cases;
    for (size_t at = 0; at < size; ++at) {
      cases.expect(held.square(at, -1) < squares[at] && squares[at] < held.square(at, 1), at);
      const double ratio = held.square(at) / squares[at];
      cases.expect(at % 32 != 5 || (ratio > 0.5 && ratio < 2), at);
    }
  });
}

TEST_CASE("a byte's mean is unbiased, and so is the fourth root of its square" *
          doctest::test_suite("long")) {
  constexpr size_t size = 1 << 15;
  test::machine<lp::cpu> machine{{test::tested_instructions(), 1}};
  for (const float neighbour : {1.0F, 0x1p20F}) {
    for (const float square : {1.02F, 1.2F, 1.5F, 1.7F, 1.97F}) {
      std::vector<float> means(size, 0.01F);
      std::vector<float> squares(size, square);
      for (size_t at = 0; at < size; at += 2)
        std::tie(means[at], squares[at]) = std::pair(std::sqrt(neighbour), neighbour);
      double mean = 0;
      double root = 0;
      for (uint32_t step = 0; step < 8; ++step) {
        const auto held = store(machine, means, squares, step);
        for (size_t at = 1; at < size; at += 2) {
          mean += held.mean(at) / (4 * size);
          root += std::pow(held.square(at), 0.25) / (4 * size);
        }
      }
      // Both are 4 sigma, and the second has 0.001 for the parabola that stands in for the root.
      CHECK(std::fabs(mean - 0.01) < 0.0005);
      CHECK(std::fabs(root - std::pow(square, 0.25)) < 0.002);
    }
  }
}

TEST_CASE("a byte past the ends of its range") {
  struct edge {
    float mean, square, wanted_mean, wanted_square;
  };
  // Each stands among means of 0 under squares of 1, whose block then reaches down to 2^-35.
  const std::vector<edge> edges{
      {0, 0, 0, 0x1p-35F},        {0, 0x1p-40F, 0, 0x1p-35F},  {NAN, 1, 0, 0x1p-35F},
      {1, NAN, 0, 0x1p-35F},      {-INFINITY, 1, 0, 0x1p-35F}, {1, INFINITY, 0, 0x1p126F},
      {1, 0x1p127F, 0, 0x1p126F}, {-0x1p126F, 1, -512, 1},     {0, 0x1p126F, 0, 0x1p126F}};
  std::vector<float> means(2048 + 400);
  std::vector<float> squares(means.size(), 1);
  for (size_t at = 0; at < means.size(); at += 37) {
    means[at] = edges[at / 37 % edges.size()].mean;
    squares[at] = edges[at / 37 % edges.size()].square;
  }
  test::everywhere([&](auto& machine) {
    const auto held = store(machine, means, squares);
    test::tally cases;
    for (size_t at = 0; at < means.size(); ++at) {
      const edge& special = edges[at / 37 % edges.size()];
      if (at % 37 == 0) {
        cases.expect(std::fabs(held.mean(at) - special.wanted_mean) < held.spacing(at) &&
                         held.square(at) == special.wanted_square,
                     at);
      } else {
        cases.expect(held.mean(at) == 0 && (held.square(at) == 1 || held.square(at) == 0x1p91), at);
      }
    }
    const auto zeros = store(machine, std::vector<float>(40), std::vector<float>(40));
    CHECK((zeros.mean(39) == 0 && zeros.square(39) == 0x1p-100));
  });
}

TEST_CASE("a tile of several blocks may end inside one, and leaves what follows alone") {
  constexpr size_t size = 32 + 9;
  using floats = lp::vec<float, 128>;
  // Those past the end would spoil the block's scales.
  floats means(1e9F);
  floats squares(1e30F);
  for (int lane = 0; lane < int{size}; ++lane) {
    means[lane] = static_cast<float>(lane % 7 - 3);
    squares[lane] = static_cast<float>(4 + lane);
  }
  const std::vector<uint8_t> scales(4, 0xAB);
  oracle::byte_arrays held{std::vector<uint8_t>(128, 0xAB), scales, scales, scales};
  const storage in_place{held.values.data(), held.floors.data(), held.radices.data(),
                         held.units.data()};
  const auto tile = lp::partial_tile<128>(0, size, {3, 1, 1});
  in_place.store(tile, lp::moment_values<floats>{means, squares, sqrt(squares)});
  const auto loaded = in_place.load(tile);
  for (size_t at = 0; at < size; ++at) {
    const int lane = static_cast<int>(at);
    CHECK((held.square(at, -1) < squares[lane] && squares[lane] < held.square(at, 1)));
    CHECK(held.square(at, 1) < 1.5 * held.square(at));
    CHECK(std::fabs(held.mean(at) - means[lane]) < held.spacing(at));
    CHECK((loaded.mean[lane] == held.mean(at) && loaded.square[lane] == held.square(at)));
  }
  CHECK(std::count(held.values.begin() + size, held.values.end(), 0xAB) == 128 - size);
  for (const auto& bytes : {held.floors, held.radices, held.units})
    CHECK((bytes[2] == 0xAB && bytes[3] == 0xAB));
}
