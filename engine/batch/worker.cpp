#include "batch/worker.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>

#include "batch/failure.hpp"
#include "batch/interruption.hpp"
#include "batch/runner.hpp"
#include "report/json.hpp"

namespace flowrun::batch {
namespace {

constexpr std::chrono::milliseconds tick{50};
/// A driver that has failed may hang when its device is closed.
constexpr std::chrono::milliseconds time_to_close{2000};

[[noreturn]] void become_worker(const Batch& batch, const Channel& channel, Board& board,
                                pid_t supervisor) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != supervisor) _exit(EXIT_FAILURE);
  release_interruptions();
  // Standard output is for reports, whatever a kernel or a driver prints.
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const auto error = error_from([&] { serve(batch, channel, board); });
  if (error) std::fprintf(stderr, "%s\n", error->what());
  _exit(error ? EXIT_FAILURE : EXIT_SUCCESS);
}

Error death_from(int status) {
  if (!WIFSIGNALED(status)) {
    return cannot_run("a driver or plugin ended the worker process with exit code {}",
                      WEXITSTATUS(status));
  }
  const int number = WTERMSIG(status);
  const std::string cause = fmt::format("signal {}, {}", number, strsignal(number));
  switch (number) {
    case SIGKILL:
      return cannot_run(
          "the worker process was killed ({}), most likely for lack of memory; give a lower "
          "budget with --memory",
          cause);
    case SIGFPE:
      return cannot_run(
          "crashed ({}); in a kernel of your own, an integer division by zero is the usual cause",
          cause);
    case SIGSEGV:
    case SIGBUS:
    case SIGILL:
    case SIGTRAP:
    case SIGABRT:
      return cannot_run(
          "crashed ({}); in a kernel of your own, an access out of bounds is the usual cause, and "
          "--sanitize finds it",
          cause);
    default: return cannot_run("the worker process was stopped from outside ({})", cause);
  }
}

Error blamed_on(const Error& error, const Label& stage, const std::string& job) {
  return error.in_stage(stage.text()).at({job, stage.line()});
}

}  // namespace

Worker::Worker(const Batch& batch) : batch_(batch) {
  auto [own_end, workers_end] = Channel::connect();
  const pid_t supervisor = getpid();
  std::fflush(nullptr);
  process_ = fork();
  if (process_ < 0) throw system_failure("cannot start a worker process");
  if (process_ == 0) {
    own_end = Channel();
    become_worker(batch, workers_end, *board_, supervisor);
  }
  channel_ = std::move(own_end);
}

Worker::~Worker() {
  if (process_ < 0) return;
  channel_.hang_up(time_to_close);
  stop();
}

Outcome Worker::run(std::size_t task, const std::function<void(const Progress&)>& on_tick) {
  const double start = steady_seconds();
  Outcome outcome{.report = first_report(batch_, batch_.tasks[task])};
  std::string draft;
  board_->total = 0;
  channel_.send(Message::Kind::task, std::to_string(task));
  while (true) {
    if (!channel_.wait(tick)) {
      if (interruption() || is_overdue() || has_exited()) break;
      on_tick({board_->counted.text(), board_->done, board_->total});
      continue;
    }
    auto message = channel_.receive();
    if (!message) break;
    if (message->kind == Message::Kind::draft) {
      draft = std::move(message->text);
      continue;
    }
    auto received = report::from_json(message->text);
    if (!received) break;
    if (message->kind == Message::Kind::report) {
      outcome.report = std::move(*received);
      return outcome;
    }
    outcome.trace = std::move(received->timeline);
  }
  outcome.report = report::from_json(draft).value_or(outcome.report);
  outcome.report.seconds = steady_seconds() - start;
  outcome.is_stored = false;
  fail(outcome.report, stop_and_explain(outcome.report.job));
  return outcome;
}

bool Worker::has_exited() const {
  siginfo_t info{};
  const int options = WEXITED | WNOHANG | WNOWAIT;
  return waitid(P_PID, static_cast<id_t>(process_), &info, options) != 0 || info.si_pid != 0;
}

int Worker::stop() {
  const pid_t process = std::exchange(process_, -1);
  kill(process, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(process, &status, 0));
  return status;
}

Error Worker::stop_and_explain(const std::string& job) {
  const int status = stop();
  if (const auto cause = interruption()) {
    return blamed_on(cannot_run("interrupted by {}", *cause), board_->stage, job);
  }
  if (is_overdue() && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
    return blamed_on(cannot_run("timed out after {} s; raise `timeout` if it needs longer",
                                board_->timeout.load()),
                     board_->due_stage, job);
  }
  return blamed_on(death_from(status), board_->stage, job);
}

}  // namespace flowrun::batch
