// Casts and arithmetic inside passes, against the scalar ones that numbers/ checks against MPFR.
#include <lowprec/algorithm/convert.hpp>

#include "../support/bodies.hpp"
#include "../support/machine.hpp"

using test::ok;

namespace {

constexpr lp::noise_address noise{9, 8, 7};

// Writes one row of results after another. One pass for many results keeps the build short.
template <class Cell>
struct rows {
  const Cell& cell;
  size_t length;
  size_t count = 0;

  template <class Values>
  LOWPREC_INLINE void operator()(const Values& values) {
    cell.tile.store(cell.storage.values + length * count++, values);
  }
};

// Each of these serves vectors and scalars alike.
template <class T, class Floats, class Noise, class Record>
LOWPREC_INLINE void cast_in_each_mode(const Floats& x, const Noise& random, Record& record) {
  record(lp::cast<T>(x));
  record(lp::cast<T>(x, lp::nearest_even, lp::saturate));
  record(lp::cast<T>(x, random));
  if constexpr (sizeof(T) == 2 || std::is_same_v<T, lp::fp8_e4m3>) {
    record(lp::cast<T>(x, lp::nearest_away));
    record(lp::cast<T>(x, lp::toward_zero));
    record(lp::cast<T>(x, lp::toward_positive));
    record(lp::cast<T>(x, lp::toward_negative, lp::saturate));
    record(lp::cast<T>(x, lp::to_odd));
  }
}

template <class Values, class Record>
LOWPREC_INLINE void compute_each_operation(const Values& a, const Values& b, Record& record) {
  record(fma(a, b, a) - b);
  record(sqrt(a / b));
  record(fmin(a, -b));
  record(fmax(a, b * b));
  const auto pair = grow(mul(lp::expansion<Values>(a), lp::expansion<Values>(b)), b);
  record(pair[0]);
  record(pair[1]);
}

template <class T>
struct cast_rule {
  size_t length;

  template <class Floats, class Cell>
  LOWPREC_INLINE void operator()(const Floats& x, const Cell& out, const Floats& code,
                                 Floats& widened) const {
    rows<Cell> record{out, length};
    cast_in_each_mode<T>(x, out.tile.rounding(lp::addressed_noise<>{}), record);
    widened = code;
  }
};

struct arithmetic_rule {
  size_t length;

  template <class Values, class Cell>
  LOWPREC_INLINE void operator()(const Values& a, const Values& b, const Cell& out) const {
    rows<Cell> record{out, length};
    compute_each_operation(a, b, record);
  }
};

// Compares scalar results with a column of those rows.
template <class T>
struct column_check {
  test::tally& cases;
  const std::vector<T>& results;
  size_t length;
  size_t position;

  LOWPREC_HOST_DEVICE void operator()([[maybe_unused]] T wanted) {
#ifndef __CUDA_ARCH__
    cases.same(results[position], oracle::value_of(wanted), "row", position / length, "column",
               position % length);
    position += length;
#endif
  }
};

template <class T, class Make>
std::vector<T> generate(size_t count, const Make& make) {
  std::vector<T> values(count);
  for (uint32_t at = 0; at < count; ++at) values[at] = make(at);
  return values;
}

}  // namespace

TEST_CASE_TEMPLATE("vectors cast as scalars do", T, lp::fp16, lp::bf16, lp::fp8_e4m3, lp::fp8_e5m2,
                   lp::fp8_e5m2fnuz, lp::fp6_e3m2) {
  const size_t size = test::affordable(65536, 4096) + 16;
  const auto x = generate<float>(size, test::delicate_float<T>);
  const auto codes = generate<T>(size, [](uint32_t at) { return test::from_code<T>(at * 40503); });
  test::everywhere([&](auto& machine) {
    const auto xs = machine.array(x);
    const auto narrow = machine.array(codes);
    const auto out = machine.template zeros<T>(8 * size);
    const auto wide = machine.template zeros<float>(size);
    ok(machine.launcher.run(lp::fuse({size, 0, noise}, cast_rule<T>{size}, lp::reading(xs.data()),
                                     lp::accessing(out.data()), lp::reading(narrow.data()),
                                     lp::writing(wide.data()))));
    const auto results = machine.record(out.read());
    const auto widened = wide.read();
    test::tally cases;
    for (size_t at = 0; at < size; ++at) {
      column_check<T> check{cases, results, size, at};
      cast_in_each_mode<T>(x[at], lp::noise_at(noise, at), check);
      cases.same(widened[at], oracle::value_of(codes[at]), at);
    }
  });
}

TEST_CASE_TEMPLATE("vectors compute as scalars do", T, lp::fp16, lp::bf16) {
  const size_t size = test::affordable(65536, 4096) + 16;
  const auto a = generate<T>(size, [](uint32_t at) { return test::operand<T>(at, 0); });
  const auto b = generate<T>(size, [](uint32_t at) { return test::operand<T>(at, 1); });
  test::everywhere([&](auto& machine) {
    const auto as = machine.array(a);
    const auto bs = machine.array(b);
    const auto out = machine.template zeros<T>(6 * size);
    ok(machine.launcher.run(
        lp::fuse({size}, arithmetic_rule{size}, lp::reading(lp::elements<T>{as.data()}),
                 lp::reading(lp::elements<T>{bs.data()}), lp::accessing(out.data()))));
    const auto results = machine.record(out.read());
    test::tally cases;
    for (size_t at = 0; at < size; ++at) {
      column_check<T> check{cases, results, size, at};
      compute_each_operation(a[at], b[at], check);
    }
  });
}

TEST_CASE("convert rounds once, packs fp4, and follows a shard's noise") {
  constexpr size_t size = 2301;
  const auto x = test::random_values<float>(size, 1);
  const auto wide =
      generate<double>(size, [](uint32_t at) { return 1 + 0x1p-11 + (at % 3 - 1.0) * 0x1p-30; });
  test::everywhere([&](auto& machine) {
    const auto xs = machine.array(x);
    const auto packed = machine.template zeros<lp::fp4x2_e2m1>(size / 2 + 1);
    const auto back = machine.template zeros<lp::bf16>(size);
    const auto halves = machine.template zeros<lp::fp16>(size);
    ok(lp::convert(machine.launcher, lp::shard{xs, 4096}, packed, noise));
    ok(lp::convert(machine.launcher, packed, back));
    ok(lp::convert(machine.launcher, machine.array(wide), halves));
    CHECK(machine.record(packed.read()).back()[1].bits() == 0);
    const auto quarters = back.read();
    const auto rounded = halves.read();
    test::tally cases;
    for (size_t at = 0; at < size; ++at) {
      cases.same(quarters[at],
                 oracle::value_of(lp::cast<lp::fp4_e2m1>(x[at], lp::noise_at(noise, 4096 + at))),
                 at);
      cases.expect(rounded[at].bits() == (at % 3 == 2 ? 0x3C01 : 0x3C00), at);
    }
    CHECK(test::names(lp::convert(machine.launcher, packed, back.part(0, size - 1)), "length"));
    CHECK(test::names(lp::convert(machine.launcher, lp::shard{xs, 1}, packed, noise), "offset"));
  });
}
