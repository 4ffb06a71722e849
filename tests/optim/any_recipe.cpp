#include "any_recipe.hpp"

#include <lowprec_optim/add_to_catalog.hpp>

namespace test {

template <class Launcher>
const std::vector<any_recipe<Launcher>>& all_recipes() {
  static optim::catalog adamw;
  static std::vector<any_recipe<Launcher>> recipes;
  if (recipes.empty()) {
    optim::add_named_recipes<Launcher, optim::adamw, optim::basics>(adamw);
    for (const auto& one : adamw.optimizers) recipes.push_back({one->about.state.recipe, *one});
  }
  return recipes;
}

template const std::vector<any_recipe<lp::cpu>>& all_recipes();
#ifdef __CUDACC__
template const std::vector<any_recipe<lp::gpu>>& all_recipes();
#endif

}  // namespace test
