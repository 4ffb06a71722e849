#include <lowprec/launch/cpu.hpp>
#include <lowprec_optim/adamw.hpp>
#include <lowprec_optim/add_to_catalog.hpp>
#include <lowprec_optim/muon.hpp>

#include "recipes.hpp"

void train_lm::add_named_recipes(lowprec::optim::catalog& to) {
  namespace optim = lowprec::optim;
  optim::add_named_recipes<lowprec::cpu, optim::adamw, optim::measured_steps>(to);
  optim::add_named_recipes<lowprec::cpu, optim::muon, optim::measured_steps>(to);
}
