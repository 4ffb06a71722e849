// The results, for people and for programs.
#pragma once

#include "trainer.hpp"

namespace train_lm {

void print_report(const settings& chosen, const std::vector<outcome>& outcomes);
std::string as_json(const std::vector<outcome>& outcomes);
std::string as_csv(const std::vector<outcome>& outcomes);

}  // namespace train_lm
