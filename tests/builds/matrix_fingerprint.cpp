// Prints a digest of each matrix format and of Adafactor, on every path that this processor has.
// Every compiler and flag must give the same.
#include <cstdio>
#include <cstdlib>
#include <lowprec/algorithm/matrix.hpp>
#include <lowprec/launch/cpu.hpp>
#include <lowprec_optim/adafactor.hpp>
#include <vector>

#include "../support/canonical.hpp"

namespace {

namespace optim = lp::optim;

constexpr size_t rows = 140;
constexpr size_t columns = 168;

void require(const lp::status& result) {
  if (result.ok()) return;
  std::fprintf(stderr, "%s\n", result.message());
  std::abort();
}

// From subnormals up to 2^8.
std::vector<lp::bf16> source(uint32_t seed) {
  std::vector<lp::bf16> values(rows * columns);
  for (size_t at = 0; at < values.size(); ++at) {
    const uint32_t hashed = (static_cast<uint32_t>(at) + seed) * 2654435761U >> 16;
    const uint32_t exponent = at / columns % 7 == 3 ? 0 : 0x4000;
    values[at] = lp::bf16::from_bits(static_cast<uint16_t>((hashed & 0x83FFU) | exponent));
  }
  return values;
}

template <class Format>
void add_format(const lp::cpu& cpu, test::digest& digest) {
  const lp::matrix_layout<Format> layout(columns, rows);
  std::vector<typename Format::item> elements(layout.item_count());
  std::vector<typename Format::scale> scales(layout.scale_count());
  float outer = 0;
  const lp::quantized_matrix<Format, lp::lattice_address> matrix(
      layout, elements, scales, Format::has_tensor_scale ? &outer : nullptr, {1, 2, 3});
  const auto x = source(0);
  std::vector<float> back(x.size());
  for (const auto& one : {matrix, matrix.rotated({0x6B1D})}) {
    require(lp::quantize_matrix(cpu, lp::matrix_span{x, rows, columns}, lp::by_columns(one)));
    require(lp::dequantize_matrix(cpu, one, lp::matrix_span{back, columns, rows}));
    for (const float value : back) digest(value);
  }
}

void add_adafactor(const lp::cpu& cpu, test::digest& digest) {
  auto weights = source(1);
  const auto gradients = source(2);
  std::vector<float> averages(rows + columns);
  std::vector<std::byte> workspace(optim::factors::workspace_bytes(rows, columns));
  const optim::tensor<optim::recipe_for<optim::adafactor, optim::recipes::plain<>>> tensor{
      weights, gradients, {}};
  const optim::factors moment{
      {averages.data(), rows}, {averages.data() + rows, columns}, workspace};
  require(optim::step_factored(cpu, optim::adafactor{}, tensor, moment, optim::step_control{7}));
  for (const lp::bf16 weight : weights) digest(weight);
  for (const float average : averages) digest(average);
}

}  // namespace

int main() {
  uint64_t first = 0;
  for (const lp::instruction_set set : lp::instruction_sets) {
    if (!supported(set)) continue;
    test::digest digest;
    add_format<lp::matrix_formats::mxfp8>({set}, digest);
    add_format<lp::matrix_formats::fp8_rowwise>({set}, digest);
    add_format<lp::nvfp4_blocks<16, lp::nvfp4_rule::four_or_six>>({set}, digest);
    add_adafactor({set}, digest);
    if (first != 0 && digest.value != first) return 1;
    first = digest.value;
  }
  std::printf("%016llx\n", static_cast<unsigned long long>(first));
}
