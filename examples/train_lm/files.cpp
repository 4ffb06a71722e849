#include "files.hpp"

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>
#include <stdexcept>

namespace train_lm {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot(const std::string& verb, const std::string& path, int error) {
  throw std::runtime_error("cannot " + verb + " '" + path + "': " + std::strerror(error));
}

// A device, a pipe or a link is written in place; anything else beside it, and then renamed.
std::string draft_of(const std::string& path) {
  const fs::file_status status = fs::symlink_status(path);
  return fs::exists(status) && !fs::is_regular_file(status) ? path : path + ".partial";
}

}  // namespace

std::string read_file(const std::string& path) {
  if (fs::is_directory(path)) cannot("read", path, EISDIR);
  std::ifstream in(path, std::ios::binary);
  if (!in) cannot("read", path, errno);
  return {std::istreambuf_iterator<char>(in), {}};
}

std::string read_own_sources() {
  std::set<fs::path> paths;
  for (const char* folder : {"include", "examples/lowprec_optim", "examples/train_lm"}) {
    for (const auto& entry :
         fs::recursive_directory_iterator(fs::path(LOWPREC_SOURCE_DIR) / folder)) {
      if (entry.is_regular_file()) paths.insert(entry.path());
    }
  }
  std::string text;
  for (const fs::path& path : paths) text += read_file(path.string());
  return text;
}

void check_writable(const std::string& path) {
  if (path.empty()) return;
  if (fs::is_directory(path)) cannot("write", path, EISDIR);
  const std::string draft = draft_of(path);
  if (draft == path) return;
  if (!std::ofstream(draft)) cannot("write", path, errno);
  fs::remove(draft);
}

void write_file(const std::string& path, const std::string& bytes) {
  const std::string draft = draft_of(path);
  std::ofstream out(draft, std::ios::binary);
  out << bytes;
  out.close();
  if (!out) {
    const int error = errno;
    if (draft != path) fs::remove(draft);
    cannot("write", path, error);
  }
  if (draft != path) fs::rename(draft, path);
}

}  // namespace train_lm
