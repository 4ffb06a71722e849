// Each recipe beside AdamW in double, on the same gradients for thousands of steps. It prints the
// table of docs/recipes.md, at its size if LOWPREC_TEST_FULL is set.
#include <cstdio>
#include <functional>
#include <list>
#include <map>

#include "any_recipe.hpp"

namespace {

constexpr size_t columns = 64;

// Where a regime is asked for a gradient. `usual` is the element's own mean plus normal noise.
struct sample {
  double usual;
  size_t at;
  uint32_t step;
  double progress;  // From 0 to 1.
};

struct regime {
  std::string name;
  optim::adamw options;
  double weight;  // The magnitude that the weights start near.
  std::function<double(const sample&)> gradient = [](const sample& s) { return s.usual; };
};

double uniform(size_t at, uint32_t step) {
  return (test::scramble(test::scramble(step) + static_cast<uint32_t>(at)) + 0.5) * 0x1p-32;
}

std::vector<regime> regimes() {
  const auto adamw = [](double lr, double beta1 = 0.9, double beta2 = 0.999, double decay = 0) {
    return optim::adamw{lr, beta1, beta2, 1e-8, decay};
  };
  return {
      {"Dense", adamw(1e-4), 0.02},
      {"Rare rows", adamw(1e-4), 0.02,
       [](const sample& s) { return uniform(s.at / columns, s.step) < 0.01 ? s.usual : 0; }},
      {"Heavy tails", adamw(1e-4), 0.02,
       [](const sample& s) { return s.usual / std::sqrt(uniform(s.at, s.step)); }},
      {"Loud columns", adamw(1e-4), 0.02,
       [](const sample& s) { return s.at % 16 == 0 ? 1e4 * s.usual : s.usual; }},
      {"Fading", adamw(1e-4), 0.02,
       [](const sample& s) { return s.usual * std::pow(1e-3, s.progress); }},
      {"beta1 0.99", adamw(1e-4, 0.99), 0.02},
      {"beta2 0.95", adamw(1e-4, 0.9, 0.95), 0.02},
      {"beta2 0.9999", adamw(1e-4, 0.9, 0.9999), 0.02},
      {"Rate 1e-5", adamw(1e-5), 0.02},
      {"Rate 1e-6", adamw(1e-6), 0.02},
      {"Rate 1e-4, weights near 1", adamw(1e-4), 1},
      {"Rate 5e-6, weights near 1", adamw(5e-6), 1},
      {"Rate 1e-6, weights near 1", adamw(1e-6), 1},
      {"Decay alone", adamw(1e-3, 0.9, 0.999, 0.01), 1, [](const sample& /*s*/) { return 0.0; }},
  };
}

// Of a recipe's displacement d of the weights, against the reference's r.
struct fidelity {
  double gain;            // d.r / r.r: the share of the distance that it went.
  double error;           // |d - r| / |r|.
  double sampling_noise;  // The standard error of the gain.
};

fidelity compare(const std::vector<float>& start, const std::vector<float>& end,
                 const std::vector<test::reference_adamw>& reference) {
  double along = 0;
  double squares = 0;
  double errors = 0;
  double weighted_errors = 0;
  for (size_t at = 0; at < start.size(); ++at) {
    const double wanted = reference[at].weight - start[at];
    const double error = end[at] - reference[at].weight;
    along += (wanted + error) * wanted;
    squares += wanted * wanted;
    errors += error * error;
    weighted_errors += error * error * wanted * wanted;
  }
  return {along / squares, std::sqrt(errors / squares), std::sqrt(weighted_errors) / squares};
}

using row = std::map<std::string, fidelity>;

row measure(const regime& chosen) {
  const size_t size = (test::full() ? 512 : 64) * columns;
  const uint32_t steps = test::full() ? 4000 : 2000;
  const auto means = test::random_values<float>(size, 1);
  const auto noise = test::random_values<float>(1 << 16, 2);
  test::fp32_values start{std::vector<float>(size)};
  std::vector<test::reference_adamw> reference(size);
  for (size_t at = 0; at < size; ++at) {
    start.weights[at] = lp::bf16{chosen.weight * (0.75 + 0.5 * uniform(at, 0))};
    reference[at].weight = start.weights[at];
  }
  test::machine<lp::cpu> machine{{lp::instruction_set::best, 1}};
  std::list<test::training<lp::cpu>> runs;
  for (const auto& recipe : recipes_on(machine)) runs.emplace_back(machine, recipe, start);
  std::vector<lp::bf16> gradients(size);
  for (uint32_t step = 1; step <= steps; ++step) {
    const test::reference_adamw::corrections now(chosen.options, static_cast<int>(step));
    for (size_t at = 0; at < size; ++at) {
      const auto pick = static_cast<size_t>(uniform(at, ~step) * static_cast<double>(noise.size()));
      const double usual = 1e-3 * (0.2 * means[at] + noise[pick]);
      gradients[at] = lp::bf16{chosen.gradient({usual, at, step, 1.0 * step / steps})};
      reference[at].step(chosen.options, gradients[at], now);
    }
    for (auto& run : runs) run.step(chosen.options, gradients);
  }
  row results;
  for (const auto& run : runs)
    results[run.recipe.name] = compare(start.weights, run.values().weights, reference);
  return results;
}

void print(const std::vector<row>& rows) {
  const auto& recipes = test::all_recipes<lp::cpu>();
  std::printf("\n| Gain (error) |");
  for (const auto& recipe : recipes) std::printf(" `%s` |", recipe.name.c_str());
  std::printf("\n|---|");
  for (size_t column = 0; column < recipes.size(); ++column) std::printf("---|");
  for (size_t at = 0; at < rows.size(); ++at) {
    std::printf("\n| %s |", regimes()[at].name.c_str());
    for (const auto& recipe : recipes) {
      const fidelity result = rows[at].at(recipe.name);
      std::printf(" %.2f (%.2f) |", result.gain, result.error);
    }
  }
  std::printf("\n");
}

}  // namespace

TEST_CASE("the packed recipes follow AdamW as closely as the fp8 ones" *
          doctest::test_suite("long")) {
  std::vector<row> rows;
  for (const regime& chosen : regimes()) {
    INFO(chosen.name);
    const row& results = rows.emplace_back(measure(chosen));
    for (const char* exact : {"master", "split32"}) CHECK(results.at(exact).error < 0.02);
    for (const std::string weights : {"stochastic", "split24"}) {
      INFO(weights);
      const fidelity packed = results.at(weights + "_packed");
      CHECK(std::fabs(packed.gain - 1) <= std::max(0.04, 3 * packed.sampling_noise));
      CHECK(packed.error <= 1.3 * results.at(weights + "_fp8").error);
    }
  }
  print(rows);
}
