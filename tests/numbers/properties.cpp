// Limits, hashes, literals and streams.
#include <iomanip>
#include <lowprec/interop/iostream.hpp>
#include <unordered_set>

#include "../support/checks.hpp"

using oracle::value_of;

TEST_CASE_TEMPLATE("numeric_limits match the specification", T, LOWPREC_ARITHMETIC_FORMATS,
                   lp::e8m0) {
  using limits = std::numeric_limits<T>;
  constexpr oracle::specification format = oracle::specification_of<T>;
  static_assert(std::is_trivially_copyable_v<T> && sizeof(T) == (format.bits + 7) / 8);
  const double least_normal = std::ldexp(1, format.normal_exponent);
  CHECK(value_of(limits::max()) == format.largest);
  CHECK(value_of(limits::lowest()) ==
        (format.kind == oracle::scale ? least_normal : -format.largest));
  CHECK(value_of(limits::min()) == least_normal);
  CHECK(value_of(limits::denorm_min()) == std::ldexp(least_normal, -format.mantissa_bits));
  CHECK(value_of(limits::epsilon()) == std::ldexp(1, -format.mantissa_bits));
  CHECK(limits::has_infinity == std::isinf(value_of(limits::infinity())));
  CHECK(limits::has_infinity == (format.kind == oracle::with_infinity));
  CHECK(std::isnan(value_of(limits::quiet_NaN())) == (format.kind != oracle::only_numbers));
  CHECK(limits::digits == format.mantissa_bits + 1);
  CHECK(limits::min_exponent == format.normal_exponent + 1);
  CHECK(limits::max_exponent == std::ilogb(format.largest) + 1);
  CHECK(limits::digits10 == std::floor(format.mantissa_bits * std::log10(2)));
  CHECK(limits::max_digits10 == std::ceil(1 + limits::digits * std::log10(2)));
  CHECK(limits::min_exponent10 == std::ceil(std::log10(least_normal)));
  CHECK(limits::max_exponent10 == std::floor(std::log10(format.largest)));
}

TEST_CASE_TEMPLATE("every value reads back from a stream, whatever its precision", T,
                   LOWPREC_ARITHMETIC_FORMATS, lp::e8m0) {
  test::tally cases;
  std::stringstream text;
  text.precision(1);
  for (uint32_t code = 0; code < test::code_count<T>; ++code)
    text << ' ' << test::from_code<T>(code);
  for (uint32_t code = 0; code < test::code_count<T>; ++code) {
    T read{};
    cases.expect(static_cast<bool>(text >> read), code);
    cases.same(read, value_of(test::from_code<T>(code)), code);
  }
}

TEST_CASE_TEMPLATE("under any flags, what is written reads back or fails", T, lp::fp16, lp::bf16,
                   lp::fp8_e4m3) {
  struct continental : std::numpunct<char> {
    [[nodiscard]] char do_decimal_point() const override { return ','; }
    [[nodiscard]] char do_thousands_sep() const override { return '.'; }
    [[nodiscard]] std::string do_grouping() const override { return "\3"; }
  };
  using io = std::ios_base;
  const io::fmtflags notations[] = {{}, io::fixed, io::scientific, io::fixed | io::scientific};
  const io::fmtflags adjustments[] = {io::left, io::right, io::internal};
  const io::fmtflags others[] = {{}, io::showpos | io::uppercase, io::showpoint | io::hex};
  const std::locale locales[] = {std::locale::classic(), {std::locale::classic(), new continental}};
  test::tally cases;
  for (uint32_t index = 0; index < 20000; ++index) {
    const uint32_t pick = test::scramble(index);
    const T x = test::from_code<T>(test::scramble(~index));
    const bool is_padded = pick >> 31 != 0;
    std::stringstream text;
    text.imbue(locales[pick % 2]);
    text.flags(notations[pick / 2 % 4] | adjustments[pick / 8 % 3] | others[pick / 24 % 3] |
               io::skipws);
    text << std::setprecision(static_cast<int>(pick / 72 % 7))
         << std::setfill(" 01*-e"[pick / 504 % 6]) << std::setw(is_padded ? 12 : 0) << x;
    T read{};
    if (text >> read) cases.same(read, value_of(x), text.str());
    cases.expect(!text.fail() || is_padded, text.str());
  }
}

TEST_CASE("streams keep their settings, and bad input changes nothing") {
  std::ostringstream out;
  out << std::setw(6) << lp::fp16{1.5} << ' ' << lp::vec<lp::bf16, 2>{lp::bf16{1}, lp::bf16{-2}}
      << ' ' << lp::expansion<lp::bf16>{257} << ' ' << std::fixed << std::setprecision(2)
      << lp::bf16{0.1};
  CHECK(out.str() == "   1.5 (1, -2) (256 + 1) 0.10");
  for (const char* bad : {"", "x", "--1", "- 1", "info", "0x", "0x1.8", "0x1p"}) {
    lp::fp16 x{7};
    std::istringstream in(bad);
    CHECK_FALSE(static_cast<bool>(in >> x));
    CHECK(x.bits() == 0x4700);
  }
}

TEST_CASE("equal values hash alike") {
  std::unordered_set<lp::fp8_e4m3> values;
  for (uint32_t code = 0; code < 256; ++code) {
    if (code % 128 != 127) values.insert(test::from_code<lp::fp8_e4m3>(code));
  }
  CHECK(values.size() == 253);  // Without the NaNs, and with one zero.
}

TEST_CASE("literals round their exact value once") {
  using namespace lp::literals;
  CHECK((0.1_bf16).bits() == 0x3DCD);
  CHECK((1.00048828125_fp16).bits() == 0x3C00);
  CHECK((1.000488281250000000000000000000001_fp16).bits() == 0x3C01);
  CHECK((33'685'505_bf16).bits() == 0x4C01);
  CHECK((0x1.8p1_fp16).bits() == 0x4200);
  CHECK((0x10_e4m3 == 16 && 010_e5m2 == 8 && 0b11_e2m1 == 3 && 0_e2m3 == 0 && .5e+1_e3m2 == 5 &&
         4_e8m0 == 4));
  CHECK((1e-40_bf16).bits() == 1);
  CHECK((isinf(1e5000_fp16) && 1e-5000_fp16 == 0 && isnan(300_e4m3fnuz) && 3e38_bf16 > 2e38F &&
         0.25_e5m2fnuz == 0.25));
}
