#include "checkpoint.hpp"

#include <zlib.h>

#include <cstring>
#include <limits>
#include <sstream>
#include <stdexcept>

#include "files.hpp"
#include "report.hpp"

namespace train_lm {
namespace {

constexpr int newest_version = 2;
constexpr int first_state_version = 1;

std::string description(const run_identity& run, int version) {
  const settings& chosen = run.chosen;
  std::ostringstream text;
  // Version 1 rounded to 6 digits, and so took some other runs for the same.
  if (version > 1) text.precision(std::numeric_limits<double>::digits10);
  text << run.recipe << ", " << chosen.steps << " steps, seed " << chosen.seed << ", beta2 "
       << chosen.beta2 << ", " << run.tokens << " tokens, " << run.training_bytes << " bytes"
       << (chosen.activations == precision::fp16 ? ", fp16" : "")
       << (chosen.loss_scaling ? ", scaled" : "");
  if (chosen.beta1 != settings{}.beta1) text << ", beta1 " << chosen.beta1;
  return text.str();
}

std::string header(const run_identity& run, int version) {
  const int state = version == 1 ? first_state_version : lowprec::optim::state_version;
  return "train_lm checkpoint " + std::to_string(version) + ", state " + std::to_string(state) +
         ": " + description(run, version) + "\n";
}

uint32_t checksum(std::string_view bytes) {
  return static_cast<uint32_t>(
      crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

template <class T>
void append(std::string& bytes, const T* items, size_t count = 1) {
  bytes.append(reinterpret_cast<const char*>(items), count * sizeof(T));
}

class reader {
 public:
  reader(std::string path, std::string_view bytes) : path_(std::move(path)), left_(bytes) {}

  void require(bool condition, const std::string& otherwise) const {
    if (!condition) throw std::runtime_error("checkpoint '" + path_ + "' " + otherwise);
  }

  template <class T>
  void read(T* items, size_t count = 1) {
    require(count <= left_.size() / sizeof(T), "has the wrong length");
    if (count > 0) std::memcpy(static_cast<void*>(items), left_.data(), count * sizeof(T));
    left_.remove_prefix(count * sizeof(T));
  }

  template <class T>
  T next() {
    T item{};
    read(&item);
    return item;
  }

  [[nodiscard]] size_t bytes_left() const { return left_.size(); }

 private:
  std::string path_;
  std::string_view left_;
};

size_t most_bytes(const run_identity& run, optimizer& held) {
  size_t bytes =
      4096 + sizeof(sample) * static_cast<size_t>(run.chosen.steps / steps_per_sample + 1);
  for (const auto& part : held.memory()) bytes += part.size();
  return bytes;
}

bool is_possible(const progress& now, int64_t steps) {
  return now.steps_done >= 0 && now.steps_done <= steps && now.scaler.skipped_steps >= 0 &&
         now.scaler.skipped_steps <= now.steps_done &&
         now.steps_taken == static_cast<uint64_t>(now.steps_done - now.scaler.skipped_steps);
}

}  // namespace

void save_checkpoint(const run_identity& run, const progress& now, const history& past,
                     optimizer& held) {
  std::string bytes = header(run, newest_version);
  append(bytes, &now);
  for (const auto& part : held.memory()) append(bytes, part.data(), part.size());
  const uint64_t count = past.samples.size();
  const uint32_t of_text = checksum(run.text);
  append(bytes, &past.since_last_sample);
  append(bytes, &count);
  append(bytes, past.samples.data(), count);
  append(bytes, &of_text);
  const uint32_t of_all = checksum(bytes);
  append(bytes, &of_all);
  write_file(run.chosen.checkpoint_path, bytes);
}

std::pair<progress, history> load_checkpoint(const run_identity& run, optimizer& held) {
  const std::string& path = run.chosen.checkpoint_path;
  const std::string file = read_file(path, most_bytes(run, held)).value_or("");
  const std::string_view bytes = file;
  const int version = bytes.rfind(header(run, 1), 0) == 0 ? 1 : newest_version;
  if (bytes.rfind(header(run, version), 0) != 0) {
    throw std::runtime_error("'" + path + "' is not a checkpoint of this run (" +
                             description(run, version) + ")");
  }
  reader in(path, bytes.substr(header(run, version).size()));
  const auto now = in.next<progress>();
  for (const auto& part : held.memory()) in.read(part.data(), part.size());
  history past;
  if (version > 1) {
    in.read(&past.since_last_sample);
    past.samples.resize(std::min<uint64_t>(in.next<uint64_t>(), in.bytes_left()));
    in.read(past.samples.data(), past.samples.size());
    const auto of_text = in.next<uint32_t>();
    const auto of_all = in.next<uint32_t>();
    in.require(of_all == checksum(bytes.substr(0, bytes.size() - sizeof of_all)),
               "is damaged: its checksum does not match");
    in.require(of_text == checksum(run.text), "was trained on another text");
  }
  in.require(in.bytes_left() == 0, "has the wrong length");
  in.require(is_possible(now, run.chosen.steps), "is damaged: its counts of steps disagree");
  if (version == 1) past.samples = read_csv(run.chosen.csv_path, run.recipe, now.steps_done);
  return {now, past};
}

}  // namespace train_lm
