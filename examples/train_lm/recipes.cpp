#include "recipes.hpp"

#include "require.hpp"

namespace train_lm {

namespace optim = lowprec::optim;

const optim::any_optimizer& find_optimizer(const std::string& algorithm,
                                           const std::string& recipe) {
  static const optim::catalog all = [] {
    optim::catalog made;
    add_named_recipes(made);
    add_experimental_recipes(made);
    return made;
  }();
  const optim::any_optimizer* found = nullptr;
  require(all.find(found, algorithm, recipe));
  return *found;
}

std::vector<std::string> recipe_names(void (*add)(optim::catalog&)) {
  optim::catalog some;
  add(some);
  std::vector<std::string> names;
  for (const auto& one : some.optimizers) {
    if (one->about.state.algorithm == "adamw") names.push_back(one->about.state.recipe);
  }
  return names;
}

}  // namespace train_lm
