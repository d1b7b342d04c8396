// Runs a job that has been cut where sizes depend on values, and makes one report of its graphs.
#pragma once

#include <deque>
#include <unordered_map>

#include "run/session.hpp"

namespace flowrun::run {

class Pieces {
 public:
  /// `inner` grows by a session for each depth at which pieces nest. `budget` is the host's.
  Pieces(Session& outermost, std::deque<Session>& inner, backend::Registry& registry,
         Options options, std::int64_t budget, Observer& observer, report::Report& report);

  /// With `nests`, a sink runs further pieces meanwhile, and the two share the memory. The
  /// report lists the stages of the latest graph.
  void run(const ir::Graph& graph, std::span<Sink* const> sinks, bool nests);

 private:
  void add(const ir::Graph& graph, report::Report piece);
  void describe(const ir::Graph& graph);

  Session& outermost_;
  std::deque<Session>& inner_;
  backend::Registry& registry_;
  Options options_;
  std::int64_t budget_;
  Observer& observer_;
  report::Report& report_;
  std::size_t depth_ = 0;

  struct Entry {
    report::Stage stage;
    bool has_worked = false;
  };
  std::unordered_map<std::string, Entry> entries_;  ///< by name
};

}  // namespace flowrun::run
