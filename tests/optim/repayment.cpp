// Paying the rounding error of a momentum that is held in a few bits.
#include <lowprec_optim/adam.hpp>
#include <lowprec_optim/ademamix.hpp>

#include "../support/byte_arrays.hpp"
#include "any_recipe.hpp"

namespace {

using test::ok;
using recipe = optim::recipes::stochastic_byte<float>;
constexpr size_t size = 2048 + 40;
constexpr double rate = 1e-3;

// The weights and moments after a step from zeros.
template <class Machine, class Optimizer>
test::fp32_values after_a_step(Machine& machine, const Optimizer& options,
                               const std::vector<float>& gradients) {
  using held = optim::recipe_for<Optimizer, recipe>;
  const auto weights = machine.template zeros<float>(size);
  const auto given = machine.array(gradients);
  const auto state = machine.template zeros<std::byte>(optim::state_bytes<held>(size));
  ok(optim::step(machine.launcher, options, optim::tensor<held>{weights, given, state},
                 optim::step_control{100000}));
  const auto bytes = machine.record(state.read());
  const auto array = [&](size_t first, size_t count) {
    const auto* start = reinterpret_cast<const uint8_t*>(bytes.data()) + first;
    return std::vector<uint8_t>(start, start + count);
  };
  constexpr size_t padded = (size + 15) / 16 * 16;
  const oracle::byte_arrays moments{array(0, size), array(padded, 80), array(padded + 80, 80),
                                    array(padded + 160, 80)};
  test::fp32_values result{machine.record(weights.read())};
  for (size_t at = 0; at < size; ++at) {
    result.first[at] = static_cast<float>(moments.mean(at));
    result.second[at] = static_cast<float>(moments.square(at));
  }
  return result;
}

// A step so late needs no correction of its moments, which start as these shares of g and g^2.
constexpr double first_share = 0.1;
constexpr double second_share = 0.01;

template <class Optimizer>
void check_repayment(const Optimizer& options) {
  std::vector<float> gradients(size);
  for (uint32_t at = 0; at < size; ++at)
    gradients[at] =
        (at % 2 == 0 ? 1 : -1) * (1 + 7 * 0x1p-32F * static_cast<float>(test::scramble(at)));
  test::everywhere([&](auto& machine) {
    const test::fp32_values held = after_a_step(machine, options, gradients);
    test::tally cases;
    double largest = 0;
    for (size_t at = 0; at < size; ++at) {
      const double first = first_share * gradients[at];
      const double own = -rate * first / (std::sqrt(second_share) * std::fabs(gradients[at]));
      // Later steps take 0.9, 0.81, ... of what is held, which is 9 times it in all.
      const double owed = -rate * 9 * (first - held.first[at]) / std::sqrt(held.second[at]);
      cases.expect(std::fabs(held.weights[at] - own - owed) < 0.06 * std::fabs(owed) + 1e-5 * rate,
                   at);
      largest = std::max(largest, std::fabs(owed));
    }
    CHECK(largest > 0.5 * rate);
  });
}

}  // namespace

TEST_CASE("a step makes up for what later steps will miss of the momentum") {
  check_repayment(optim::adamw{rate, 0.9, 0.99, 0, 0});
#ifdef LOWPREC_TEST_EVERY_CASE
  check_repayment(optim::adam{rate, 0.9, 0.99, 0, 0});
  check_repayment(optim::ademamix{rate, 0.9, 0.99, 0.9999, 0, 0});
#endif
}

TEST_CASE("a repayment is at most four times the rate, and is not biased by that") {
  // The blocks are so wide that m has 7 counts, each of about 3.3 roots: 30 rates' worth.
  std::vector<float> gradients(size, 1.1F);
  for (size_t at = 0; at < size; at += 32) gradients[at] = 1e5F;
  test::everywhere([&](auto& machine) {
    const auto weights =
        after_a_step(machine, optim::adamw{rate, 0.9, 0.9999, 0, 0}, gradients).weights;
    double largest = 0;
    double sum = 0;
    for (const float weight : weights) {
      const double repaid = weight / rate + 10 * std::sqrt(1 - std::pow(0.9999, 100000));
      largest = std::max(largest, std::fabs(repaid));
      sum += repaid;
    }
    CHECK((largest > 2 && largest <= 4));
    CHECK(std::fabs(sum / size) < 0.18);  // 4 sigma.
  });
}

TEST_CASE("one byte refuses a slow momentum, and an overflow moves no weight") {
  test::everywhere([&](auto& machine) {
    test::training run(machine, recipe_named(machine, "stochastic_byte"),
                       {std::vector<float>(70, 1)});
    const auto before = run.bits();
    const optim::adamw slow{rate, 0.951};
    CHECK(test::names(run.recipe.step(machine.launcher, slow, run.tensor, optim::step_control{1}),
                      "beta1"));
    CHECK(test::names(run.recipe.adamw.check(hyperparameters_of(slow)), "0.95"));
    CHECK(run.bits() == before);
    run.step({0.1, 0.95, 0.999, 1e-8, 0}, std::vector<lp::bf16>(70, lp::bf16{1e30}));
    CHECK(run.values().weights == std::vector<float>(70, 1));
  });
}
