// A graph placed, fused and scheduled.
#pragma once

#include <functional>

#include "plan/fusion.hpp"
#include "plan/schedule.hpp"

namespace flowrun::plan {

struct Plan {
  std::vector<Placement> placements;  ///< per stage
  Fused fused;
  Schedule schedule;
  Usage limits;
};

/// Asks a backend to take a primitive or a kernel. Throws backend::Refusal where it will not.
using Probe = std::function<void(const ir::Node&, std::span<const ArrayType>, const Placement&)>;

/// Plans again after each refusal, until every node is accepted. Throws an Error where no plan can
/// run, and leaves in `plan` what was decided until then.
void make_plan(const ir::Graph& graph, const Budgets& budgets, backend::Registry& registry,
               const Probe& probe, Plan& plan);

/// The access of a map that only names consecutive elements of its operand, and needs no launch.
const ir::Access* viewed_by(const ir::Node& node, const ir::Graph& graph);

}  // namespace flowrun::plan
