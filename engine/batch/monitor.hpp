// Follows a run from inside the worker, and shows what is at work on a board: memory that the
// supervisor shares and can still read after a crash.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "ir/graph.hpp"
#include "report/report.hpp"
#include "run/observer.hpp"

namespace flowrun::batch {

/// A name with its line in the job. It has one writer, whose death never leaves it half written.
class Label {
 public:
  void set(std::string_view text, int line = 0);
  [[nodiscard]] std::string text() const;
  [[nodiscard]] int line() const { return slots_[shown_ % 2].line; }

 private:
  struct Slot {
    std::array<char, 1024> text{};
    std::size_t length = 0;
    int line = 0;
  };
  std::array<Slot, 2> slots_;
  std::atomic<std::size_t> shown_ = 0;
};

struct Board {
  static constexpr double never = std::numeric_limits<double>::infinity();

  std::atomic<bool> has_request = false;  ///< the worker has taken up the last one
  std::atomic<bool> has_kernels = false;  ///< in the job at hand
  Label stage;                            ///< empty between stages

  std::atomic<double> deadline = never;  ///< as steady_seconds() counts
  Label due_stage;                       ///< whose deadline that is
  std::atomic<double> timeout = 0;       ///< of that stage

  Label counted;
  std::atomic<std::int64_t> done = 0;
  std::atomic<std::int64_t> total = 0;
};

/// Stays shared with the processes that are forked afterwards.
std::shared_ptr<Board> make_board();

/// The same in every process, and never set back.
double steady_seconds();

/// Keeps the board up to date, and notes what ran when.
class Monitor : public run::Observer {
 public:
  /// Times count from now. `on_planned` is called once, when the first run begins.
  Monitor(Board& board, bool traces, std::function<void()> on_planned);

  /// Learns where in the job each stage is, and whether any is a kernel.
  void note_stages(const ir::Graph& graph);

  void stage_begins(std::string_view stage, std::optional<double> timeout) override;
  /// Kills this process where the stage is past its timeout, as the supervisor was about to.
  void stage_ends(std::string_view stage) override;
  void run_begins() override;
  void pause_timeouts() override;
  void resume_timeouts() override;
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
  struct StageClock {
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

  StageClock& clock_of(std::string_view stage);
  void update_board();
  void add_to_timeline(StageClock& clock, double now);

  Board& board_;
  bool traces_;
  std::function<void()> on_planned_;
  double origin_ = steady_seconds();

  std::mutex mutex_;
  bool running_ = false;
  int pauses_ = 0;
  double paused_since_ = 0;
  std::map<std::string, StageClock, std::less<>> clocks_;
  std::vector<StageClock*> at_work_;  ///< in the order in which they began
  std::vector<report::Span> timeline_;
  std::vector<report::Span> trace_;
};

}  // namespace flowrun::batch
