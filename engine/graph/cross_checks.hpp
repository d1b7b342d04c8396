// Repeats stages on the other backends, and pairs each replica's results with the original's.
#pragma once

#include <set>

#include "graph/frame.hpp"

namespace flowrun::graph {

class CrossChecks {
 public:
  /// `frame` is the job's own, with every stage lowered.
  explicit CrossChecks(const Frame& frame) : frame_(frame) {}

  /// For `cross_check: NAME`, where NAME is a stage or one of its results.
  void add(const job::Text& name, const checks::Tolerances& tolerances, CheckPurpose& purpose);
  /// For `--cross-check`: a check of each stage's results that the job does not check itself.
  void add_the_rest();

 private:
  /// The stage once for each backend, made on first use.
  const std::vector<ir::StageId>& replicas_of(ir::StageId original);
  void add_judgements(ir::StageId original, const std::vector<std::size_t>& results,
                      const checks::Tolerances& tolerances, CheckPurpose& purpose);

  const Frame& frame_;
  std::vector<std::string> backends_;
  std::unordered_map<std::string_view, const job::Stage*> stages_;
  std::unordered_map<ir::StageId, std::vector<ir::StageId>> replicas_;
  std::set<ir::ArrayId> checked_;
};

}  // namespace flowrun::graph
