#include "any_recipe.hpp"

namespace test {
namespace {

template <class Recipe>
optim::tensor<Recipe> as(const any_tensor& any) {
  return {any.weights,      any.gradients,      any.state,  any.id,         any.offset,
          any.missed_steps, any.gradient_scale, any.slices, any.stored_step};
}

template <class Launcher, class Recipe>
any_recipe<Launcher> describe(const char* name) {
  return {
      name, optim::state_bytes<Recipe>,
      [](const Launcher& launcher, const optim::adamw& options, const any_tensor& tensor,
         const optim::control_source& control) {
        return optim::step(launcher, options, as<Recipe>(tensor), control);
      },
      [](const Launcher& launcher, const any_tensor& tensor,
         const optim::fp32_state<const float>& from) {
        return optim::import_state(launcher, as<Recipe>(tensor), from);
      },
      [](const Launcher& launcher, const any_tensor& tensor, const optim::fp32_state<float>& to) {
        return optim::export_state(launcher, as<Recipe>(tensor), to);
      }};
}

}  // namespace

template <class Launcher>
const std::vector<any_recipe<Launcher>>& all_recipes() {
  static std::vector<any_recipe<Launcher>> recipes;
  if (recipes.empty()) {
    optim::for_each_recipe([](const char* name, auto tag) {
      recipes.push_back(describe<Launcher, typename decltype(tag)::type>(name));
    });
  }
  return recipes;
}

template const std::vector<any_recipe<lp::cpu>>& all_recipes();
#ifdef __CUDACC__
template const std::vector<any_recipe<lp::gpu>>& all_recipes();
#endif

}  // namespace test
