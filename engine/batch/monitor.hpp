// Observes one task inside the worker: keeps the board up to date, and notes what ran when.
#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "batch/board.hpp"
#include "ir/graph.hpp"
#include "report/report.hpp"
#include "run/observer.hpp"

namespace flowrun::batch {

class Monitor : public run::Observer {
 public:
  /// Times count from now. `on_planned` is called once, when the first run begins.
  Monitor(Board& board, bool traces, std::function<void()> on_planned);

  /// Tells where in the job each stage is.
  void introduce(const ir::Graph& graph);

  void stage_begins(std::string_view stage, std::optional<double> timeout) override;
  /// Kills this process where the stage is past its timeout, as the supervisor was about to.
  void stage_ends(std::string_view stage) override;
  void run_begins() override;
  [[nodiscard]] bool traces() const override { return traces_; }
  void span(run::Activity activity, std::string_view name, run::Clock::time_point start,
            run::Clock::time_point end) override;
  void progress(std::string_view what, std::int64_t done, std::int64_t total) override;

  [[nodiscard]] double seconds() const { return steady_seconds() - origin_; }
  /// A few spans per stage, however often it ran.
  [[nodiscard]] const std::vector<report::Span>& timeline() const { return timeline_; }
  [[nodiscard]] const std::vector<report::Span>& trace() const { return trace_; }
  [[nodiscard]] bool is_trace_full() const;

 private:
  struct Account {
    std::string name;
    int line = 0;
    double timeout = Board::never;
    int depth = 0;
    double since = 0;  ///< when `depth` last left 0
    double spent = 0;  ///< before that
    int spans = 0;
    std::size_t last_span = 0;

    [[nodiscard]] double deadline() const { return since + timeout - spent; }
  };

  Account& account_of(std::string_view stage);
  void post();
  void add_to_timeline(Account& account, double now);

  Board& board_;
  bool traces_;
  std::function<void()> on_planned_;
  double origin_ = steady_seconds();

  std::mutex mutex_;
  bool running_ = false;
  std::map<std::string, Account, std::less<>> accounts_;
  std::vector<Account*> at_work_;  ///< in the order in which they began
  std::vector<report::Span> timeline_;
  std::vector<report::Span> trace_;
};

}  // namespace flowrun::batch
