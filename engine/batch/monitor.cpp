#include "batch/monitor.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <csignal>

#include "report/failure.hpp"

namespace flowrun::batch {
namespace {

constexpr int most_spans_per_stage = 8;
constexpr std::size_t most_traced_spans = 200'000;

const char* activity_name(run::Activity activity) {
  switch (activity) {
    case run::Activity::reading: return "reading";
    case run::Activity::compiling: return "compiling";
    case run::Activity::transfer: return "transfers";
    case run::Activity::kernel: return "kernels";
    case run::Activity::writing: break;
  }
  return "writing";
}

}  // namespace

static_assert(std::atomic<double>::is_always_lock_free, "a lock would not be shared");

void Label::set(std::string_view text, int line) {
  const std::size_t hidden = 1 - shown_;
  Slot& slot = slots_[hidden];
  slot.length = text.copy(slot.text.data(), slot.text.size());
  slot.line = line;
  shown_.store(hidden, std::memory_order_release);
}

std::string Label::text() const {
  // A stray kernel may have written anywhere in the worker, here too.
  const Slot& slot = slots_[shown_ % 2];
  return {slot.text.data(), std::min(slot.length, slot.text.size())};
}

std::shared_ptr<Board> make_board() {
  void* memory =
      mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw system_failure("cannot share memory with a worker");
  return {new (memory) Board, [](Board* board) { munmap(board, sizeof(Board)); }};
}

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Monitor::Monitor(Board& board, bool traces, std::function<void()> on_planned)
    : board_(board), traces_(traces), on_planned_(std::move(on_planned)) {
  board.has_kernels = false;
}

void Monitor::note_stages(const ir::Graph& graph) {
  for (const ir::Stage& stage : graph.stages) clock_of(stage.name).line = stage.where.line;
  ir::for_each_node(graph.nodes, [&](const ir::Node& node) {
    if (std::holds_alternative<ir::Kernel>(node.operation)) board_.has_kernels = true;
  });
}

void Monitor::stage_begins(std::string_view stage, std::optional<double> timeout) {
  const std::lock_guard lock(mutex_);
  StageClock& clock = clock_of(stage);
  if (clock.depth++ == 0) {
    clock.since = steady_seconds();
    clock.timeout = Board::never;
  }
  clock.timeout = timeout.value_or(clock.timeout);
  at_work_.push_back(&clock);
  update_board();
}

void Monitor::stage_ends(std::string_view stage) {
  const std::lock_guard lock(mutex_);
  const double now = steady_seconds();
  if (now > board_.deadline) std::raise(SIGKILL);
  StageClock& clock = clock_of(stage);
  const auto latest = std::find(at_work_.rbegin(), at_work_.rend(), &clock);
  if (latest == at_work_.rend()) return;
  at_work_.erase(std::next(latest).base());
  if (--clock.depth == 0) {
    clock.spent += now - clock.since;
    add_to_timeline(clock, now);
  }
  update_board();
}

void Monitor::run_begins() {
  const std::lock_guard lock(mutex_);
  const bool is_first = !std::exchange(running_, true);
  for (auto& [name, clock] : clocks_) {
    clock.spent = 0;
    if (is_first) clock.spans = 0;
  }
  if (!is_first) return;
  timeline_.push_back({"(opening and planning)", "preparing", 0, seconds() * 1000});
  on_planned_();
}

void Monitor::pause_timeouts() {
  const std::lock_guard lock(mutex_);
  if (pauses_++ == 0) paused_since_ = steady_seconds();
  board_.deadline = Board::never;
}

void Monitor::resume_timeouts() {
  const std::lock_guard lock(mutex_);
  if (--pauses_ > 0) return;
  for (auto& [name, clock] : clocks_) {
    if (clock.depth > 0) clock.spent -= steady_seconds() - std::max(paused_since_, clock.since);
  }
  update_board();
}

void Monitor::span(run::Activity activity, std::string_view name, run::Clock::time_point start,
                   run::Clock::time_point end) {
  if (!traces_) return;
  using Milliseconds = std::chrono::duration<double, std::milli>;
  const std::lock_guard lock(mutex_);
  if (is_trace_full()) return;
  trace_.push_back({std::string(name), activity_name(activity),
                    Milliseconds(start.time_since_epoch()).count() - origin_ * 1000,
                    Milliseconds(end - start).count()});
}

void Monitor::progress(std::string_view what, std::int64_t done, std::int64_t total) {
  const std::lock_guard lock(mutex_);
  board_.counted.set(what);
  board_.done = done;
  board_.total = total;
}

bool Monitor::is_trace_full() const { return trace_.size() >= most_traced_spans; }

Monitor::StageClock& Monitor::clock_of(std::string_view stage) {
  const auto known = clocks_.find(stage);
  if (known != clocks_.end()) return known->second;
  return clocks_.emplace(stage, StageClock{.name = std::string(stage)}).first->second;
}

void Monitor::update_board() {
  if (at_work_.empty()) {
    board_.deadline = Board::never;
    board_.stage.set("");
    return;
  }
  board_.stage.set(at_work_.back()->name, at_work_.back()->line);
  const StageClock& due = **std::ranges::min_element(at_work_, {}, &StageClock::deadline);
  if (pauses_ > 0 || due.deadline() == board_.deadline) return;
  board_.due_stage.set(due.name, due.line);
  board_.timeout = due.timeout;
  board_.deadline = due.deadline();
}

void Monitor::add_to_timeline(StageClock& clock, double now) {
  const double start = (clock.since - origin_) * 1000;
  const double end = (now - origin_) * 1000;
  if (clock.spans > 0) {
    report::Span& last = timeline_[clock.last_span];
    const bool is_close = start - (last.start + last.duration) < 0.01 * end;
    if (is_close || clock.spans == most_spans_per_stage) {
      last.duration = end - last.start;
      return;
    }
  }
  ++clock.spans;
  clock.last_span = timeline_.size();
  timeline_.push_back({clock.name, running_ ? "running" : "preparing", start, end - start});
}

}  // namespace flowrun::batch
