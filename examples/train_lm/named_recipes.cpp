#include "recipe_optimizer.hpp"

std::vector<train_lm::recipe_entry> train_lm::named_recipes() {
  std::vector<recipe_entry> entries;
  lowprec::optim::for_each_recipe([&](const char* name, auto tag) {
    entries.push_back({name, recipe_optimizer<typename decltype(tag)::type>::make});
  });
  return entries;
}
