// Plans and runs graphs. Devices and compiled programs stay open from one graph to the next.
#pragma once

#include <memory>
#include <span>

#include "backend/registry.hpp"
#include "ir/graph.hpp"
#include "report/report.hpp"
#include "run/observer.hpp"

namespace flowrun::run {

struct Options {
  std::optional<std::int64_t> memory;  ///< the budget for arrays, on the host and on each device
  int runs = 1;
  bool sanitize = false;
  /// Names the sweep that the graph is a point of, or is empty. While it stays the same, what is
  /// not `swept` is computed once, where memory allows.
  std::string sweep;
  /// Whether an earlier graph was part of the same run, so that timeouts go on counting.
  bool continues = false;
};

class Session {
 public:
  explicit Session(backend::Registry& registry);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  /// Everything short of running. Fills the report's `inputs`, `stages`, `derived` and `memory` and
  /// adds to its warnings, as far as it gets; any fault is an Error. A replica that cannot run is
  /// listed without a backend, with the reason under `skipped`.
  void check(const ir::Graph& graph, const Options& options, Observer& observer,
             report::Report& report);

  /// The same, and fills the report's `explanation`.
  void explain(const ir::Graph& graph, const Options& options, bool with_source, Observer& observer,
               report::Report& report);

  /// The same as `check`, and runs it. `sinks` has one entry per delivery; a dropped one's is never
  /// called.
  void run(const ir::Graph& graph, std::span<Sink* const> sinks, const Options& options,
           Observer& observer, report::Report& report);

  /// Frees the buffers that wait for reuse, and a sweep's kept arrays. Programs stay compiled.
  void trim();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace flowrun::run
