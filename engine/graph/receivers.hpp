// Where a run's deliveries go: output files, metrics and checks.
#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "graph/blueprint.hpp"
#include "report/report.hpp"

namespace flowrun::graph {

class Receivers {
 public:
  /// Outputs are written at their paths under `staging`. The blueprint must outlive this.
  Receivers(const Blueprint& blueprint, const std::filesystem::path& staging);
  ~Receivers();
  Receivers(const Receivers&) = delete;
  Receivers& operator=(const Receivers&) = delete;

  /// One per delivery, for run::Session::run.
  [[nodiscard]] std::span<Sink* const> sinks() const;

  /// Call once after the run, also after one that threw: put its Error in the report first. Closes
  /// the outputs, and fills `outputs`, `validations` and `metrics` with what arrived whole. Sets
  /// `status` and `error` for a failed check or write, unless the report has an error already.
  void finish(report::Report& report);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Adds what the graph does not show: open sizes, and the dtypes that it holds in parts.
void describe_stages(const Blueprint& blueprint, report::Report& report);

/// For `flowrun check`, after run::Session::check: warns of, or throws an Error for, each
/// cross-check that has no second backend. Receivers::finish does the same for a run.
void review_cross_checks(const Blueprint& blueprint, report::Report& report);

}  // namespace flowrun::graph
