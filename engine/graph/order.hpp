// Puts the inputs and stages of one scope in an order in which each follows what it reads.
#pragma once

#include <span>

#include "job/entries.hpp"

namespace flowrun::graph {

/// Positions that count through the inputs and then the stages. The order of the file is kept where
/// it can be. Throws an Error that names a cycle.
std::vector<std::size_t> dependency_order(std::span<const job::Input> inputs,
                                          std::span<const job::Stage> stages);

}  // namespace flowrun::graph
