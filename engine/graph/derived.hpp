// The stages that compute what checks, metrics and outputs receive.
#pragma once

#include "graph/frame.hpp"

namespace flowrun::graph {

using MakeArrays = std::function<std::vector<ir::ArrayId>(const Frame&)>;

/// Runs `make` in a new stage. A bare name adds no node, and then the stage is taken back.
std::vector<ir::ArrayId> derive(const job::Text& name, ir::Role role, const Frame& outer,
                                const MakeArrays& make);
ir::ArrayId derive(std::string name, const job::Formula& formula, const Frame& outer);

/// The same for any value, such as a table. Its arrays can be delivered.
/// Complex numbers are packed. With `is_text` they are refused, and float16 is widened.
ops::Value derive_value(std::string name, const job::Formula& formula, const Frame& outer,
                        bool is_text = false);

/// Returns the position of a new delivery, which belongs to the stage of its last array.
std::size_t deliver(std::vector<ir::ArrayId> arrays, Draft& draft);

/// Notes the results of the stage `first`, and whether it and all later ones are swept.
void end_stages(ir::StageId first, Draft& draft);

}  // namespace flowrun::graph
