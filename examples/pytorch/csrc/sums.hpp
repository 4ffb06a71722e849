// Adds a micro-batch's gradients to a 16-bit sum.
#pragma once

#include <lowprec_optim/accumulate.hpp>

#include "kernels.hpp"

namespace lowprec_torch {

template <class Launcher, class Item>
lp::status add_to_sum_of(place where, const sum_task& task) {
  const auto run = [&](const auto& sum) {
    const lp::span<const Item> gradients(static_cast<const Item*>(task.gradients), task.size);
    // Each step has a seed of its own, so the count of micro-batches need not be known.
    const optim::micro_step micro{task.index, UINT32_MAX, task.id, task.offset};
    return optim::accumulate(launcher_at<Launcher>(where), sum, task.size, gradients, micro,
                             optim::step_control{0, task.seed});
  };
  auto* const head = static_cast<Item*>(task.head);
  if (task.tail != nullptr) return run(lp::pair<Item>{head, static_cast<Item*>(task.tail)});
  return run(lp::plain<Item, lp::addressed_noise<4>>{head});
}

template <class Launcher>
lp::status add_to_sum(place where, const sum_task& task) {
  return task.is_fp16 ? add_to_sum_of<Launcher, lp::fp16>(where, task)
                      : add_to_sum_of<Launcher, lp::bf16>(where, task);
}

}  // namespace lowprec_torch
