// The pass over a matrix: its storages, its operands for rows and columns, and its reductions.
#include "../support/matrices.hpp"

using oracle::value_of;
using test::ok;
using test::random_values;

namespace {

// [rule]
struct scale_and_shift {
  template <class Floats>
  LOWPREC_INLINE void operator()(Floats& x, const Floats& row_scale, const Floats& column_bias,
                                 Floats& line) const {
    x = fma(x, row_scale, column_bias);
    line = x;
  }
};
// [rule]

}  // namespace

TEST_CASE("a matrix pass has operands and totals for rows and columns, and a flat pass's noise") {
  constexpr lp::noise_address noise{1, 2, 3};
  constexpr size_t rows = 133;
  constexpr size_t columns = 150;
  const auto scales = random_values<float>(rows, 2);
  const auto biases = random_values<lp::bf16>(columns, 3);
  test::everywhere([&](auto& machine) {
    for (const size_t stride : {160, 153}) {
      const size_t offset = stride == 160 ? 2016 : 5;
      auto before = random_values<lp::bf16>(rows * stride, 1, 6);
      before[7 * stride + 140] = lp::cast<lp::bf16>(INFINITY);
      const auto x = machine.array(before);
      const auto row_scales = machine.array(scales);
      const auto column_biases = machine.array(biases, 1);
      const auto row_squares = machine.template zeros<lp::line_sum>(rows);
      const auto column_sums = machine.template zeros<lp::line_sum>(columns);
      const auto column_amax = machine.template zeros<float>(columns);
      const auto& launcher = machine.launcher;
      // [pass]
      const lp::status result = launcher.run(
          lp::fuse_matrix({rows, columns, stride, offset, noise}, scale_and_shift{},
                          lp::updating(lp::plain<lp::bf16, lp::addressed_noise<>>{x.data()}),
                          lp::reading_rows(row_scales), lp::reading_columns(column_biases),
                          lp::to_lines<float>(lp::by_rows(lp::line_squares(row_squares)),
                                              lp::by_columns(lp::line_sums(column_sums)),
                                              lp::by_columns(lp::line_largest(column_amax)))));
      // [pass]
      ok(result);

      const auto after = machine.record(x.read());
      std::vector<double> squares(rows);
      std::vector<double> sums(columns);
      std::vector<double> largest(columns);
      test::tally cases;
      for (size_t at = 0; at < before.size(); ++at) {
        const size_t column = at % stride;
        if (column >= columns) {
          cases.same(after[at], value_of(before[at]), at);
          continue;
        }
        const double y = std::fma(float{before[at]}, scales[at / stride], float{biases[column]});
        cases.same(after[at], value_of(lp::cast<lp::bf16>(y, lp::noise_at(noise, offset + at))),
                   at);
        squares[at / stride] += y * y;
        sums[column] += y;
        largest[column] = std::fmax(largest[column], std::fabs(y));
      }
      const auto expect_near = [&](const auto& totals, const std::vector<double>& wanted) {
        const auto read = totals.read();
        for (size_t at = 0; at < wanted.size(); ++at) {
          const double got = machine.record(read[at].value());
          cases.expect(got == wanted[at] || std::fabs(got - wanted[at]) < 1e-4, at, got,
                       wanted[at]);
        }
      };
      expect_near(row_squares, squares);
      expect_near(column_sums, sums);
      const auto amax = column_amax.read();
      for (size_t at = 0; at < columns; ++at) cases.same(amax[at], largest[at], at);
    }
  });
}

TEST_CASE("a line's sum is exact over the whole range of float") {
  for (const float tiny : {0x1p-149F, -0x1.8p-130F, 0x1.000002p0F}) {
    lp::line_sum total{};
    for (const float x : {FLT_MAX, tiny, FLT_MAX, -FLT_MAX, -FLT_MAX}) total.add(x);
    CHECK(total.value() == tiny);
    total.add(-INFINITY);
    CHECK(total.value() == -INFINITY);
    total.add(INFINITY);
    CHECK(std::isnan(total.value()));
  }
}

TEST_CASE("a matrix pass names what is wrong") {
  std::vector<float> x(256);
  std::vector<float> eight(8);
  const auto check = [&](const lp::matrix_extent& shape, const auto&... operands) {
    return lp::fuse_matrix(shape, scale_and_shift{}, operands...).check();
  };
  const auto all = lp::updating(x.data());
  CHECK(test::names(check({4, 8}, all, lp::reading_rows(eight)), "each row"));
  CHECK(test::names(check({8, 4}, all, lp::reading_columns(eight)), "each column"));
  CHECK(test::names(check({uint64_t{1} << 31, 1}, all), "2^31"));
  CHECK(test::names(check({2, 40}, lp::reading(lp::mx<lp::fp8_e4m3>{})), "inside a block"));
  const auto maxima = lp::to_lines<float>(lp::by_rows(lp::line_largest(eight)));
  CHECK(test::names(check({4, 8}, maxima), "totals"));
  CHECK(test::names(check({8, 4}, lp::reading_rows(eight), maxima), "overlap"));
  // Two halves of one matrix lie in each other's gaps.
  CHECK(check({8, 16, 32}, all, lp::reading(x.data() + 16)).ok());
  CHECK(test::names(check({8, 16, 32}, all, lp::reading(x.data() + 15)), "overlap"));
  const lp::quantized_matrix<lp::matrix_formats::fp8_rowwise> rows({0, 0}, {}, {});
  CHECK(test::names(check({0, 0}, lp::to_lines<float>(lp::by_rows(rows))), "quantize_matrix"));
  const lp::quantized_matrix<lp::matrix_formats::nvfp4> narrow({0, 0}, {}, {}, x.data());
  CHECK(test::names(check({0, 0}, lp::to_lines<float>(lp::by_rows(narrow))), "keeping_tensor"));
  CHECK(check({0, 0}, lp::to_lines<float>(lp::by_rows(narrow.keeping_tensor_scale()))).ok());
}
