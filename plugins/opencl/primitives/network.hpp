// Sorting networks: fixed lists of compare-and-exchange steps, by Batcher's odd-even merge.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "render/module.hpp"

namespace flowrun::opencl {

using Wires = std::vector<std::uint16_t>;

struct Network {
  std::vector<std::pair<std::uint16_t, std::uint16_t>> exchanges;  ///< the first gets the lesser
  Wires order;  ///< where the values end up, from the least
};

/// Sorts each run of consecutive wires by itself before it merges them.
Network sorting_network(const std::vector<std::size_t>& run_lengths);

/// EACH_EXCHANGE(DO), which gives DO(low, high) for each.
Macro each_exchange(const Network& network);

}  // namespace flowrun::opencl
