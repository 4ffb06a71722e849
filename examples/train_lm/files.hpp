// Reading the text, and writing results whole or not at all. Failures throw std::runtime_error.
#pragma once

#include <string>

namespace train_lm {

std::string read_file(const std::string& path);

// The library's and the examples' source files, in the order of their names.
std::string read_own_sources();

// Fails now, before any training, if write_file() could not write there.
void check_writable(const std::string& path);

void write_file(const std::string& path, const std::string& bytes);

}  // namespace train_lm
