// Philox, the noise mapping, and the statistics of stochastic rounding.
#include "../support/checks.hpp"

namespace {

std::vector<uint32_t> words_of(const lp::philox_block& block) {
  return {block.words, block.words + 4};
}

template <class T, int Bits>
double mean_over_all_noise(float x) {
  double total = 0;
  for (uint32_t noise = 0; noise < 1U << Bits; ++noise) {
    total += oracle::value_of(lp::cast<T>(x, lp::random_bits<uint32_t, Bits>{noise}));
  }
  return std::ldexp(total, -Bits);
}

}  // namespace

TEST_CASE("Philox gives the known answers of Random123") {
  using words = std::vector<uint32_t>;
  const lp::philox_block ones{{~0U, ~0U, ~0U, ~0U}};
  const lp::philox_block pi{{0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344}};
  constexpr uint64_t pi_key = 0x299F31D0A4093822;
  CHECK(words_of(lp::philox({}, 0)) == words{0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8});
  CHECK(words_of(lp::philox(ones, ~uint64_t{0})) ==
        words{0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD});
  CHECK(words_of(lp::philox(pi, pi_key)) == words{0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1});
  CHECK(words_of(lp::philox<7>({}, 0)) == words{0x5F6FB709, 0x0D893F64, 0x4F121F81, 0x4F730A48});
  CHECK(words_of(lp::philox<7>(ones, ~uint64_t{0})) ==
        words{0x5207DDC2, 0x45165E59, 0x4D8EE751, 0x8C52F662});
  CHECK(words_of(lp::philox<7>(pi, pi_key)) ==
        words{0x4DFCCABA, 0x190A87F0, 0xC47362BA, 0xB6B5242A});
}

// This mapping is part of the stored format. The address is chosen so that its counter is the
// digits of pi above, whose answer is published.
TEST_CASE("the noise mapping is the documented one") {
  const lp::noise_address address{0x299F31D0A4093822, 0x13198A2E, 0x03707344};
  const uint64_t first = 0x05A308D3243F6A88 * 8;
  const uint32_t wanted[] = {0xCABA, 0x4DFC, 0x87F0, 0x190A, 0x62BA, 0xC473, 0x242A, 0xB6B5};
  for (int lane = 0; lane < 8; ++lane) {
    CHECK(lp::noise_at<4>(address, first + lane).bits == wanted[lane]);
    CHECK(lp::noise_lanes<16, 4>(address, first - 8).bits[8 + lane] == wanted[lane]);
    CHECK(lp::noise_lanes<2, 4>(address, first + lane).bits[0] == wanted[lane]);
  }
}

TEST_CASE_TEMPLATE("over all noise, k bits err by at most 2^-(k+1) of a step", T,
                   LOWPREC_ARITHMETIC_FORMATS) {
  constexpr oracle::specification format = oracle::specification_of<T>;
  const uint32_t binade = 1U << format.mantissa_bits;
  test::tally cases;
  // From zero, through the subnormals' last step, into a normal binade and to its end.
  for (const uint32_t code : {0U, binade - 1, binade, 2 * binade - 1, 2 * binade}) {
    const double low = oracle::ordinary_value(format, code);
    const double step = oracle::ordinary_value(format, code + 1) - low;
    double total_error = 0;
    for (int at = 0; at < 512; ++at) {
      const auto x = static_cast<float>(low + step * (2 * at + 1) / 1024);
      const double error = mean_over_all_noise<T, 4>(-x) + x;
      cases.expect(std::fabs(error) <= step / 32, x, error);
      total_error += error;
      if (at % 101 == 0) cases.expect(mean_over_all_noise<T, 16>(x) == x, x);
    }
    cases.expect(total_error == 0, "the error is not centred above", low);
  }
}

TEST_CASE("stochastic rounding past the largest value, and without an instruction") {
  int nans = 0;
  int sixes = 0;
  for (uint32_t noise = 0; noise < 256; ++noise) {
    const lp::stochastic mode{noise << 24};
    nans += isnan(lp::cast<lp::fp8_e4m3>(456.0F, mode)) ? 1 : 0;
    sixes += lp::cast<lp::fp4_e2m1>(4.5F, mode) == 6 ? 1 : 0;
    CHECK(lp::cast<lp::fp8_e4m3>(456.0F, mode, lp::saturate).bits() == 0x7E);
  }
  CHECK(nans == 64);
  CHECK(sixes == 64);
}

TEST_CASE("noise is uncorrelated across indices, steps, streams, seeds and draws") {
  constexpr int count = 1 << 18;
  const double five_sigma = 5 / std::sqrt(count);
  const auto check_independent = [&](const auto& other) {
    double ups = 0;
    double agreements = 0;
    double products = 0;
    for (uint64_t index = 0; index < count; ++index) {
      const auto first = lp::noise_at({1, 1, 1}, index);
      const auto second = other(index);
      const bool up = lp::cast<lp::bf16>(1 + 0x1p-9F, first) > 1;
      ups += up ? 1 : 0;
      agreements += up == (lp::cast<lp::bf16>(1 + 0x1p-9F, second) > 1) ? 1 : 0;
      products += (first.bits / 65535.0 - 0.5) * (second.bits / 65535.0 - 0.5);
    }
    CHECK(std::fabs(ups / count - 0.25) < 0.44 * five_sigma);
    CHECK(std::fabs(agreements / count - 0.625) < 0.6 * five_sigma);
    CHECK(std::fabs(12 * products / count) < five_sigma);
  };
  for (const uint64_t gap : {1ULL, 2ULL, 8ULL, 1ULL << 32, 1ULL << 35, 1ULL << 63}) {
    check_independent([gap](uint64_t index) { return lp::noise_at({1, 1, 1}, index + gap); });
  }
  for (const lp::noise_address address :
       {lp::noise_address{2, 1, 1}, {1 + (1ULL << 32), 1, 1}, {1, 2, 1}, {1, 1, 2}}) {
    check_independent([address](uint64_t index) { return lp::noise_at(address, index); });
  }
  check_independent([](uint64_t index) { return lp::noise_at<1>({1, 1, 1}, index); });
}
