// The recipes and optimizers that this build was asked for. setup.py defines each list as names
// with `+` between them. Without a list, everything is chosen.
#pragma once

#include <string_view>

#define LOWPREC_TORCH_QUOTE(text) #text
#define LOWPREC_TORCH_TEXT_OF(macro) LOWPREC_TORCH_QUOTE(macro)

#ifndef LOWPREC_TORCH_RECIPES
#define LOWPREC_TORCH_RECIPES all
#endif
#ifndef LOWPREC_TORCH_OPTIMIZERS
#define LOWPREC_TORCH_OPTIMIZERS all
#endif

namespace lowprec_torch {

constexpr bool is_in(std::string_view list, std::string_view name) {
  for (size_t start = 0, end = 0; end <= list.size(); ++end) {
    if (end < list.size() && list[end] != '+') continue;
    if (list.substr(start, end - start) == name) return true;
    start = end + 1;
  }
  return list == "all";
}

constexpr bool has_recipe(std::string_view name) {
  return is_in(LOWPREC_TORCH_TEXT_OF(LOWPREC_TORCH_RECIPES), name);
}

constexpr bool has_optimizer(std::string_view name) {
  return is_in(LOWPREC_TORCH_TEXT_OF(LOWPREC_TORCH_OPTIMIZERS), name);
}

}  // namespace lowprec_torch
