// Fills a kernel_table for one launcher.
#pragma once

#include <lowprec_optim/adamw.hpp>
#include <lowprec_optim/lion.hpp>
#include <lowprec_optim/sgd.hpp>

#include "kernels.hpp"

namespace lowprec_torch {

template <class T>
std::string dtype_name() {
  if (std::is_same_v<T, float>) return "float32";
  // Every packed word is a finite bf16, and collectives take no 16-bit integers.
  if (std::is_same_v<T, lp::bf16> || std::is_same_v<T, uint16_t>) return "bfloat16";
  if (std::is_same_v<T, lp::fp16>) return "float16";
  return sizeof(T) == 2 ? "int16" : "uint8";
}

template <class Optimizer>
Optimizer optimizer_from(const hyperparameters& h) {
  if constexpr (std::is_same_v<Optimizer, optim::adamw>)
    return {h.at(0), h.at(1), h.at(2), h.at(3), h.at(4)};
  if constexpr (std::is_same_v<Optimizer, optim::sgd>)
    return {h.at(0), h.at(1), h.at(2), h.at(3), h.at(4) != 0};
  if constexpr (std::is_same_v<Optimizer, optim::lion>) return {h.at(0), h.at(1), h.at(2), h.at(3)};
}

template <class Launcher>
Launcher launcher_at(place where);

template <class Recipe>
optim::tensor<Recipe> typed(const arrays& one) {
  using weight = typename Recipe::weight_type;
  return {{static_cast<weight*>(one.weights), one.size},
          {static_cast<const weight*>(one.gradients), one.size},
          one.state,
          one.id,
          one.offset};
}

template <class Recipe>
std::vector<optim::tensor<Recipe>> typed(const tensor_list& list) {
  std::vector<optim::tensor<Recipe>> tensors;
  tensors.reserve(list.size());
  for (const arrays& one : list) tensors.push_back(typed<Recipe>(one));
  return tensors;
}

template <class Launcher, class Optimizer, class Recipe>
kernels kernels_of() {
  kernels made;
  Recipe storages{};
  optim::for_each_state_array(
      storages, [&](int /*position*/, auto* pointer, optim::array_shape shape) {
        made.layout.push_back(
            {dtype_name<std::remove_pointer_t<decltype(pointer)>>(), shape.elements_per_item});
      });
  made.check = [](const hyperparameters& values) {
    return optimizer_from<Optimizer>(values).check();
  };
  made.begin = [](place where, const begin_task& task) {
    return launcher_at<Launcher>(where).run_once(task);
  };
  made.measure = [](place where, const tensor_list& list, lp::gradient_statistics* statistics) {
    return optim::add_gradient_statistics(launcher_at<Launcher>(where), typed<Recipe>(list),
                                          statistics);
  };
  made.resynchronize = [](place where, const tensor_list& list) {
    return optim::resynchronize(launcher_at<Launcher>(where), typed<Recipe>(list));
  };
  made.step = [](place where, const hyperparameters& values, const tensor_list& list,
                 const optim::step_control* control) {
    return optim::step(launcher_at<Launcher>(where), optimizer_from<Optimizer>(values),
                       typed<Recipe>(list), control);
  };
  if constexpr (std::is_same_v<Optimizer, optim::adamw>) {
    made.measured_step = [](place where, const hyperparameters& values, const tensor_list& list,
                            const optim::step_control* control, lp::descent_metrics* metrics) {
      return optim::step(launcher_at<Launcher>(where), optimizer_from<Optimizer>(values),
                         typed<Recipe>(list), control, metrics);
    };
    made.export_state = [](place where, const arrays& one, const optim::fp32_state<float>& to) {
      return optim::export_state(launcher_at<Launcher>(where), typed<Recipe>(one), to);
    };
    made.import_state = [](place where, const arrays& one,
                           const optim::fp32_state<const float>& from, uint64_t seed) {
      return optim::import_state(launcher_at<Launcher>(where), typed<Recipe>(one), from, seed);
    };
  }
  return made;
}

template <class Launcher, class Optimizer>
void add_kernels(kernel_table& table, const char* optimizer) {
  const auto add = [&](const char* name, auto tag) {
    // A write through `.data` leaves no trace in PyTorch, so a master must look at its copy.
    using full = optim::watching_the_copy<typename decltype(tag)::type>;
    using recipe =
        std::conditional_t<std::is_same_v<Optimizer, optim::adamw>, full, optim::one_moment<full>>;
    table[{optimizer, name, dtype_name<typename recipe::weight_type>()}] =
        kernels_of<Launcher, Optimizer, recipe>();
  };
  namespace recipes = optim::recipes;
  optim::for_each_recipe(add);
  add("master", optim::recipe_tag<recipes::master<lp::fp16>>{});
  add("collage_plus", optim::recipe_tag<recipes::collage_plus<lp::fp16>>{});
  add("collage_light", optim::recipe_tag<recipes::collage_light<lp::fp16>>{});
  add("stochastic", optim::recipe_tag<recipes::stochastic<lp::fp16>>{});
  add("stochastic_packed", optim::recipe_tag<recipes::stochastic_packed<lp::fp16>>{});
  add("plain", optim::recipe_tag<recipes::plain<float>>{});
  add("stochastic_packed", optim::recipe_tag<recipes::stochastic_packed<float>>{});
}

}  // namespace lowprec_torch
