#include <lowprec/launch/cpu.hpp>
#include <lowprec_optim/adamw.hpp>
#include <lowprec_optim/add_to_catalog.hpp>
#include <lowprec_optim/fp8_weights.hpp>

#include "recipes.hpp"

void train_lm::add_experimental_recipes(lowprec::optim::catalog& to) {
  using namespace lowprec;
  using namespace lowprec::optim;
  using fp32_moments = moments<plain<float>, plain<float>>;
  add_recipe<cpu, adamw, recipes::plain<float>, measured_steps>(to, "fp32");
  add_recipe<cpu, adamw, recipes::master<fp16>, measured_steps>(to, "fp16_master");
  add_recipe<cpu, adamw, recipe<plain<fp16>, fp32_moments>, measured_steps>(to, "fp16_no_master");
  add_recipe<cpu, adamw, paper::fp8_weights<fp8_e4m3, 2>, measured_steps, bf16>(to, "e4m3x2");
  add_recipe<cpu, adamw, paper::fp8_weights<fp8_e5m2, 3>, measured_steps, bf16>(to, "e5m2x3");
}
