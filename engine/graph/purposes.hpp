// What each delivery of a blueprint is for. Positions count in ir::Graph::deliveries.
#pragma once

#include <functional>

#include "checks/check.hpp"
#include "formats/output.hpp"
#include "ir/graph.hpp"

namespace flowrun::graph {

/// One verdict on some arrays, of which a cross-check has several. Its sinks take the deliveries
/// from `first_delivery` on.
struct Judgement {
  std::size_t first_delivery = 0;
  std::function<std::unique_ptr<checks::Check>()> make;
  std::string result;   ///< in a cross-check: "added.sum"
  std::string backend;  ///< in a cross-check: the replica's
};

/// The stage that a cross-check repeats.
struct Repeated {
  std::string stage;
  ir::StageId id = ir::none;
  std::vector<std::string> replicas;  ///< their names
};

struct CheckPurpose {
  std::string name;
  Location where;
  std::vector<Judgement> judgements;
  std::optional<Repeated> repeated;
};

struct MetricPurpose {
  std::string name;
  std::size_t delivery = 0;
};

struct OutputPurpose {
  formats::OutputSpec spec;
  Location where;
  std::size_t first_delivery = 0;
  std::size_t delivery_count = 0;
  /// Takes the place of the format's writer, for a plot or a wanted value. It is given the folder.
  std::function<std::unique_ptr<formats::OutputWriter>(const std::filesystem::path&)> open;
  bool is_file = true;
};

struct Purposes {
  std::vector<CheckPurpose> checks;
  std::vector<MetricPurpose> metrics;
  std::vector<OutputPurpose> outputs;
  std::vector<MetricPurpose> warnings;  ///< each name is a text with {} for a count that is not 0
};

}  // namespace flowrun::graph
