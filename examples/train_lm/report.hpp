// The results, for people and for programs.
#pragma once

#include "trainer.hpp"

namespace train_lm {

void print_report(const settings& chosen, const std::vector<outcome>& outcomes);
std::string as_json(const std::vector<outcome>& outcomes);
std::string as_csv(const std::vector<outcome>& outcomes);

// A recipe's samples up to a step, from a file that as_csv() wrote. None if there is no such file.
std::vector<sample> read_csv(const std::string& path, const std::string& recipe, int64_t last_step);

}  // namespace train_lm
