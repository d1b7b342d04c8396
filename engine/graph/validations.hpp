// Turns `validate` and `--cross-check` into deliveries.
#pragma once

#include "graph/frame.hpp"

namespace flowrun::graph {

void lower_checks(const Frame& frame);

/// Throws an Error unless it is a finite number from 0 up.
std::optional<double> tolerance_of(const std::optional<job::Formula>& formula,
                                   std::string_view what, const Frame& frame);

}  // namespace flowrun::graph
