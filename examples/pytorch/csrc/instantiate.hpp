// Fills a kernel_table for one launcher.
#pragma once

#include <lowprec_optim/adamw.hpp>
#include <lowprec_optim/lion.hpp>
#include <lowprec_optim/sgd.hpp>

#include "kernels.hpp"

namespace lowprec_torch {

// Formats of 8 bits and fewer are held as bytes. Every packed word is a finite bf16, and so can go
// through collectives, which take no 16-bit integers.
inline std::string dtype_of(const lp::array_description& array) {
  static const std::map<std::string, std::string> names{{"float", "float32"},
                                                        {"bf16", "bfloat16"},
                                                        {"fp16", "float16"},
                                                        {"int16", "int16"},
                                                        {"uint16", "bfloat16"}};
  return array.item_bytes == 1 ? "uint8" : names.at(array.type);
}

// These are keys of saved checkpoints, such as "master", "first" and "second_root_scales".
inline std::string key_of(const lp::array_description& array) {
  const std::string part = array.part;
  if (part.empty()) return array.name;
  return array.name == std::string("values") ? part : part + "_" + array.name;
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
  optim::tensor<Recipe> tensor{{static_cast<weight*>(one.weights), one.size},
                               {static_cast<const weight*>(one.gradients), one.size},
                               one.state,
                               one.id,
                               one.offset};
  tensor.stored_step = one.count;
  return tensor;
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
  const lp::array_descriptions described = lp::describe_arrays<Recipe>();
  for (const auto& array : lp::span(described.arrays + 1, static_cast<size_t>(described.count - 1)))
    made.layout.emplace_back(key_of(array), dtype_of(array), array.elements_per_item);
  made.is_stochastic = Recipe::noise_bits.any();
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
    table[{optimizer, name, dtype_of(lp::describe_arrays<recipe>().arrays[0])}] =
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
