#include "batch/monitor.hpp"

#include <algorithm>
#include <csignal>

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

Monitor::Monitor(Board& board, bool traces, std::function<void()> on_planned)
    : board_(board), traces_(traces), on_planned_(std::move(on_planned)) {}

void Monitor::introduce(const ir::Graph& graph) {
  for (const ir::Stage& stage : graph.stages) account_of(stage.name).line = stage.where.line;
}

void Monitor::stage_begins(std::string_view stage, std::optional<double> timeout) {
  const std::lock_guard lock(mutex_);
  Account& account = account_of(stage);
  if (account.depth++ == 0) {
    account.since = steady_seconds();
    account.timeout = Board::never;
  }
  account.timeout = timeout.value_or(account.timeout);
  at_work_.push_back(&account);
  post();
}

void Monitor::stage_ends(std::string_view stage) {
  const std::lock_guard lock(mutex_);
  const double now = steady_seconds();
  if (now > board_.deadline) std::raise(SIGKILL);
  Account& account = account_of(stage);
  const auto latest = std::find(at_work_.rbegin(), at_work_.rend(), &account);
  if (latest == at_work_.rend()) return;
  at_work_.erase(std::next(latest).base());
  if (--account.depth == 0) {
    account.spent += now - account.since;
    add_to_timeline(account, now);
  }
  post();
}

void Monitor::run_begins() {
  const std::lock_guard lock(mutex_);
  const bool is_first = !std::exchange(running_, true);
  for (auto& [name, account] : accounts_) {
    account.spent = 0;
    if (is_first) account.spans = 0;
  }
  if (!is_first) return;
  timeline_.push_back({"(opening and planning)", "preparing", 0, seconds() * 1000});
  on_planned_();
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

Monitor::Account& Monitor::account_of(std::string_view stage) {
  const auto known = accounts_.find(stage);
  if (known != accounts_.end()) return known->second;
  return accounts_.emplace(stage, Account{.name = std::string(stage)}).first->second;
}

void Monitor::post() {
  if (at_work_.empty()) {
    board_.deadline = Board::never;
    board_.stage.set("");
    return;
  }
  board_.stage.set(at_work_.back()->name, at_work_.back()->line);
  const Account& due = **std::ranges::min_element(at_work_, {}, &Account::deadline);
  if (due.deadline() == board_.deadline) return;
  board_.due_stage.set(due.name, due.line);
  board_.timeout = due.timeout;
  board_.deadline = due.deadline();
}

void Monitor::add_to_timeline(Account& account, double now) {
  const double start = (account.since - origin_) * 1000;
  const double end = (now - origin_) * 1000;
  if (account.spans > 0) {
    report::Span& last = timeline_[account.last_span];
    const bool is_close = start - (last.start + last.duration) < 0.01 * end;
    if (is_close || account.spans == most_spans_per_stage) {
      last.duration = end - last.start;
      return;
    }
  }
  ++account.spans;
  account.last_span = timeline_.size();
  timeline_.push_back({account.name, running_ ? "running" : "preparing", start, end - start});
}

}  // namespace flowrun::batch
