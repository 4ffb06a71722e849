// Which optimizers and recipes the extension has.
#pragma once

#include <lowprec_optim/adam.hpp>
#include <lowprec_optim/adamw.hpp>
#include <lowprec_optim/add_to_catalog.hpp>
#include <lowprec_optim/ademamix.hpp>
#include <lowprec_optim/lion.hpp>
#include <lowprec_optim/muon.hpp>
#include <lowprec_optim/schedule_free_adamw.hpp>
#include <lowprec_optim/sgd.hpp>

#include "sums.hpp"

namespace lowprec_torch {

// A second kernel would save a short list only a few microseconds, and double the time to build.
template <class Optimizer>
struct lean : Optimizer {
  static constexpr bool one_list_kernel = true;
};

template <class Launcher, class Recipe>
void add_optimizers(device_kernels& device, const char* name) {
  using namespace optim;
  catalog& to = device.optimizers;
  // A write through `.data` leaves no trace in PyTorch, so a master must look at its copy.
  using held = watching_the_copy<Recipe>;
  add_recipe<Launcher, adamw, held, shared_launches | measured_steps>(to, name);
  add_recipe<Launcher, lean<adam>, held>(to, name);
  add_recipe<Launcher, lean<ademamix>, held>(to, name);
  add_recipe<Launcher, lean<lion>, held>(to, name);
  add_recipe<Launcher, muon, held>(to, name);
  add_recipe<Launcher, lean<schedule_free_adamw>, held>(to, name);
  add_recipe<Launcher, lean<sgd>, held>(to, name);
  if constexpr (!std::is_same_v<typename Recipe::weight_type, float>) {
    catalog& wide = device.with_fp32_gradients;
    add_recipe<Launcher, lean<adamw>, held, shared_launches, float>(wide, name);
    add_recipe<Launcher, lean<sgd>, held, shared_launches, float>(wide, name);
  }
}

template <class Launcher, template <class> class Recipe, class... Weights>
void add_for(device_kernels& to, const char* name) {
  (add_optimizers<Launcher, Recipe<Weights>>(to, name), ...);
}

template <class Launcher, family Family>
void add_family(device_kernels& to) {
  namespace recipes = optim::recipes;
  using lp::bf16;
  using lp::fp16;
  if constexpr (Family == family::masters) {
    to.add_to_sum = add_to_sum<Launcher>;
    to.launcher = [](place where) { return optim::any_launcher(launcher_at<Launcher>(where)); };
    to.begin = [](place where, const begin_task& task) {
      return launcher_at<Launcher>(where).run_once(task);
    };
    add_for<Launcher, recipes::master, bf16, fp16>(to, "master");
    add_for<Launcher, recipes::split32, bf16>(to, "split32");
    add_for<Launcher, recipes::plain, float>(to, "plain");
  } else if constexpr (Family == family::pairs) {
    add_for<Launcher, recipes::collage_plus, bf16, fp16>(to, "collage_plus");
    add_for<Launcher, recipes::collage_light, bf16, fp16>(to, "collage_light");
    add_for<Launcher, recipes::plain, bf16>(to, "plain");
  } else if constexpr (Family == family::stochastic) {
    add_for<Launcher, recipes::stochastic, bf16, fp16>(to, "stochastic");
    add_for<Launcher, recipes::split24_fp8, bf16>(to, "split24_fp8");
    add_for<Launcher, recipes::stochastic_fp8, bf16>(to, "stochastic_fp8");
    add_for<Launcher, recipes::stochastic_fp4, bf16>(to, "stochastic_fp4");
  } else {
    add_for<Launcher, recipes::split24_packed, bf16>(to, "split24_packed");
    add_for<Launcher, recipes::stochastic_packed, bf16, fp16, float>(to, "stochastic_packed");
  }
}

}  // namespace lowprec_torch
