#include "checkpoint.hpp"

#include <cstring>
#include <stdexcept>

#include "files.hpp"

namespace train_lm {
namespace {

std::string header(const std::string& run) {
  return "train_lm checkpoint 1, state " + std::to_string(lowprec::optim::state_version) + ": " +
         run + "\n";
}

std::vector<lowprec::span<std::byte>> parts(progress& now, optimizer& held) {
  std::vector<lowprec::span<std::byte>> all = held.memory();
  all.insert(all.begin(), {reinterpret_cast<std::byte*>(&now), sizeof now});
  return all;
}

}  // namespace

void save_checkpoint(const std::string& path, const std::string& run, const progress& now,
                     optimizer& held) {
  std::string bytes = header(run);
  progress copy = now;
  for (const auto& part : parts(copy, held))
    bytes.append(reinterpret_cast<char*>(part.data()), part.size());
  write_file(path, bytes);
}

progress load_checkpoint(const std::string& path, const std::string& run, optimizer& held) {
  const std::string bytes = read_file(path);
  size_t position = header(run).size();
  if (bytes.compare(0, position, header(run)) != 0) {
    throw std::runtime_error("'" + path + "' is not a checkpoint of this run (" + run + ")");
  }
  progress now;
  size_t size = position;
  for (const auto& part : parts(now, held)) size += part.size();
  if (bytes.size() != size)
    throw std::runtime_error("checkpoint '" + path + "' has the wrong length");
  for (const auto& part : parts(now, held)) {
    std::memcpy(part.data(), bytes.data() + position, part.size());
    position += part.size();
  }
  return now;
}

}  // namespace train_lm
