// The manual's storage, as a user's program.
// [program]
#include <lowprec/launch/cpu.hpp>
#include <lowprec/lowprec.hpp>
#include <lowprec_optim/sgd.hpp>
#include <vector>

namespace lp = lowprec;
namespace optim = lowprec::optim;

// A bf16 that the model reads, and what that leaves over as a second bf16, rounded stochastically.
struct noisy_pair {
  using item_type = lp::bf16;
  using tail_mode = lp::lattice_noise<0>;
  static constexpr int granule = 1;
  static constexpr lp::noise_usage noise_bits = lp::noise_of<tail_mode>;
  lp::bf16* head;
  lp::bf16* tail;

  template <class Visit>
  constexpr void planes(Visit&& visit) {
    lp::visit_array(visit, "values", head, 1);
    lp::visit_array(visit, "tail", tail, 1);
  }

  template <class Tile>
  LOWPREC_INLINE auto load(const Tile& tile) const {
    return lp::cast<float>(tile.load(head)) + lp::cast<float>(tile.load(tail));
  }

  template <class Tile>
  LOWPREC_INLINE auto store(const Tile& tile, const typename Tile::floats& x) const {
    const auto high = lp::store_rounded(tile, head, x);
    return high + lp::store_rounded<tail_mode>(tile, tail, select(isfinite(high), x - high, 0));
  }

  // Keeps a tail only where the sum still rounds to the head.
  template <class Tile>
  LOWPREC_INLINE void resynchronize(const Tile& tile) const {
    const auto agrees = lp::cast<lp::bf16>(load(tile)) == tile.load(head);
    lp::store_rounded(tile, tail, select(agrees, lp::cast<float>(tile.load(tail)), 0));
  }
};

int main() {
  using recipe = optim::recipe<noisy_pair, lp::plain<float>>;  // The weights, and SGD's buffer.
  std::vector<lp::bf16> weights(64, lp::bf16{1});
  const std::vector<lp::bf16> gradients(64, lp::bf16{1});
  std::vector<std::byte> state(optim::state_bytes<recipe>(64));
  const optim::tensor<recipe> tensor{weights, gradients, state};
  for (uint64_t step = 1; step <= 100; ++step) {
    if (!optim::step(lp::cpu{}, optim::sgd{}, tensor, optim::step_control{step}).ok()) return 1;
  }
  if (!optim::resynchronize(lp::cpu{}, tensor).ok()) return 1;
  return weights[0] == lp::bf16{0.9} ? 0 : 1;  // 100 steps of 0.001, each too small for one bf16.
}
// [program]
