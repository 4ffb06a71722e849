// Reading the text, and writing results whole or not at all. Failures throw std::runtime_error.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace train_lm {

// Nothing if the file has more than `most_bytes`, as a device such as /dev/zero does.
std::optional<std::string> read_file(const std::string& path, size_t most_bytes);

// The library's and the examples' source files, in the order of their names.
std::string read_own_sources();

// Each is an option and its path. Fails if two are one file, under whatever names.
void check_distinct(const std::vector<std::pair<std::string, std::string>>& roles);

// Fails now, before any training, if write_file() could not write there.
void check_writable(const std::string& path);

void write_file(const std::string& path, const std::string& bytes);

}  // namespace train_lm
