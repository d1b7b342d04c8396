// Comparator networks, which sort or select in many short lists at once.
#pragma once

#include <vector>

#include "loops.hpp"

namespace flowrun::eigen {

/// Batcher's merge exchange.
std::vector<Exchange> sorting_network(Count wires);

/// Those of its exchanges that decide what ends on wire `order`.
std::vector<Exchange> selection_network(Count wires, Count order);

}  // namespace flowrun::eigen
