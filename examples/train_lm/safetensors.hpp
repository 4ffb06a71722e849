// Arrays by name in one file, as Hugging Face's safetensors: the length of a JSON header, the
// header, and the arrays' bytes. The metadata's "crc32" is that of the whole file, taken while the
// eight digits of that value are zeros.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace train_lm {

struct saved_array {
  std::string dtype;  // Such as "BF16".
  std::vector<size_t> shape;
  std::string_view bytes;
};

struct safetensors {
  std::map<std::string, std::string> metadata;
  std::map<std::string, saved_array> arrays;

  // The arrays are views of `file`. Throws std::runtime_error, with a predicate such as "is
  // damaged", for anything that as_file() did not write.
  static safetensors parse(std::string_view file);

  [[nodiscard]] std::string as_file() const;
};

// As eight digits.
std::string crc32_of(std::string_view bytes);

}  // namespace train_lm
