// Keeps, from one point of a sweep to the next, the arrays that no swept param reaches.
#pragma once

#include <map>

#include "ir/graph.hpp"
#include "report/report.hpp"

namespace flowrun::run {

/// Keeps a delivery of one array.
struct Collector : Sink {
  explicit Collector(const ArrayType& type) : array(type) {}
  void take(std::int64_t first_row, std::span<const HostArray> rows) override;
  [[nodiscard]] bool takes_any_order() const override { return true; }

  HostArray array;
};

class SweepCache {
 public:
  /// A point's graph and sinks, changed to use the kept arrays or else to deliver them for keeping.
  struct Point {
    ir::Graph graph;
    std::vector<Sink*> sinks;
    std::int64_t collected_bytes = 0;  ///< held beside the arrays of the graph
  };

  /// Nothing where there is nothing to keep, or more than `room` bytes.
  std::optional<Point> begin(const std::string& sweep, const ir::Graph& graph,
                             std::span<Sink* const> sinks, std::int64_t room);

  /// After the point has run: remembers where the kept stages ran, or says so in its report.
  void end(report::Report& report);

 private:
  /// A stage's name, and a number among the arrays that it makes.
  using Key = std::pair<std::string, std::size_t>;

  void reuse(Point& point, const std::map<Key, ir::ArrayId>& shared);

  std::string sweep_;
  std::map<Key, Collector> kept_;
  std::map<std::string, report::Stage> entries_;  ///< of the stages that are not run again
  bool is_complete_ = false;
  bool is_reusing_ = false;
};

}  // namespace flowrun::run
