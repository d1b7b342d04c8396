// A graph placed, rewritten and scheduled.
#pragma once

#include <functional>

#include "plan/rewrites.hpp"
#include "plan/schedule.hpp"

namespace flowrun::plan {

struct Plan {
  std::vector<Placement> placements;  ///< per stage
  /// As it runs. A delivery that is dropped has no arrays.
  ir::Graph graph;
  std::vector<ir::StageId> fused_into;          ///< per stage: who does its work, or `none`
  std::map<ir::StageId, std::string> batching;  ///< per `each` or loop: how its turns run
  Schedule schedule;
  Usage limits;
};

struct Options {
  Budgets budgets;
  std::set<std::string> skipped_rewrites;
  /// Checks the graph after each rewrite.
  bool verifies = false;
  /// For a replay, which finds the first trap in the job's own order and delivers nothing.
  bool keeps_traps_in_order = false;
  /// Optional. Called with "lower" as each attempt at a plan begins, and after each rewrite.
  std::function<void(std::string_view rewrite, const ir::Graph&)> watch;

  /// With what FLOWRUN_SKIP_REWRITES and FLOWRUN_VERIFY say. Throws an Error for an unknown name.
  static Options from_environment();
};

/// Asks a backend to take a primitive or a kernel. Throws backend::Refusal where it will not.
using Probe = std::function<void(const ir::Node&, ir::Types, const Placement&)>;

/// Plans again after refusals, until every node is accepted. Throws an Error where no plan can run,
/// and leaves in `plan` what was decided until then.
void make_plan(const ir::Graph& graph, const Options& options, backend::Registry& registry,
               const Probe& probe, Plan& plan);

/// Calls `visit` with each primitive or kernel that is launched; in a pass, for its first chunk.
void for_each_launch(const Plan& plan,
                     const std::function<void(const ir::Node&, ir::Types)>& visit);

/// Where each stage runs, and the steps.
std::string to_text(const Plan& plan);

}  // namespace flowrun::plan
