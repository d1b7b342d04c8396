// Tells whether a result has the right values in the wrong places.
#pragma once

#include <optional>
#include <string>

#include "checks/agreement.hpp"

namespace flowrun::checks {

/// Probes some hundreds of elements for a shift or a transposition, and describes the one that
/// explains them all. `shape` is that of the whole arrays; `first_wrong` counts within the rows.
std::optional<std::string> displacement(const RowPair& rows, const Shape& shape,
                                        std::int64_t first_wrong, const Bounds& bounds);

}  // namespace flowrun::checks
