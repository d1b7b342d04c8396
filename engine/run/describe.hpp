// Writes a plan, and what was measured of it, into a report.
#pragma once

#include "plan/plan.hpp"
#include "report/report.hpp"
#include "run/tally.hpp"

namespace flowrun::run {

/// Replaces `inputs`, `stages`, `derived` and `memory`, and adds the warnings that are not there
/// yet. The plan may be unfinished.
void describe(const ir::Graph& graph, const plan::Plan& plan, const Tallies& tallies,
              report::Report& report);

void warn_once(report::Report& report, const std::string& warning);

}  // namespace flowrun::run
