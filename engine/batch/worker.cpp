#include "batch/worker.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <initializer_list>

#include "batch/stored.hpp"
#include "formats/io/parallel.hpp"
#include "report/failure.hpp"
#include "report/json.hpp"

namespace flowrun::batch {
namespace {

struct MessageHeader {
  Message::Kind kind;
  std::uint64_t length;
};

volatile std::sig_atomic_t received_signal = 0;

void handle_interruptions_with(void (*handler)(int)) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(number, handler) == SIG_IGN && number == SIGHUP) std::signal(number, SIG_IGN);
  }
}

constexpr std::chrono::milliseconds tick{50};
/// A driver that has failed may hang when its device is closed.
constexpr std::chrono::milliseconds time_to_close{2000};
constexpr std::chrono::milliseconds time_to_trim{2000};

void serve(const Channel& channel, Board& board) {
  Runner runner;
  Request request;
  while (const auto message = channel.receive()) {
    board.has_request = true;
    request = decode(message->text, request.job);
    Outcome outcome = runner.run(request, board, [&](const report::Report& draft) {
      channel.send(Message::Kind::draft, to_json(draft));
    });
    if (request.traces) {
      channel.send(Message::Kind::trace,
                   to_json(report::Report{.timeline = std::move(outcome.trace)}));
    }
    if (!outcome.kept.empty()) channel.send(Message::Kind::kept, outcome.kept);
    std::fflush(nullptr);
    channel.send(Message::Kind::report, to_json(outcome.report));
    // A notebook's worker may now wait for hours, and should not hold gigabytes meanwhile.
    if (!request.options.keep_in.empty() && !channel.wait(time_to_trim)) runner.trim();
  }
}

[[noreturn]] void become_worker(const Channel& channel, Board& board, pid_t supervisor) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != supervisor) _exit(EXIT_FAILURE);
  handle_interruptions_with(SIG_DFL);
  // Standard output is for reports, whatever a kernel or a driver prints.
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const auto error = error_from([&] { serve(channel, board); });
  if (error) std::fprintf(stderr, "%s\n", error->what());
  _exit(error ? EXIT_FAILURE : EXIT_SUCCESS);
}

Error death_from(int status, bool has_kernels) {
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
    case SIGSEGV:
    case SIGBUS:
    case SIGILL:
    case SIGTRAP:
    case SIGABRT:
      if (!has_kernels) {
        return cannot_run(
            "crashed ({}) in a driver, a library or flowrun itself; try another --backend, and "
            "check the input files for damage",
            cause);
      }
      return cannot_run(
          "crashed ({}); in a kernel of your own, {}", cause,
          number == SIGFPE ? "an integer division by zero is the usual cause"
                           : "an access out of bounds is the usual cause, and --sanitize finds it");
    default: return cannot_run("the worker process was stopped from outside ({})", cause);
  }
}

/// A backend that failed may have lost its device, and a kernel that went wrong may have written
/// anywhere in the worker.
bool may_have_damaged_the_worker(const report::Report& report) {
  const auto is_kernel = [](const report::Stage& stage) { return stage.range.has_value(); };
  return report.status == Status::error ||
         (report.status == Status::wrong && std::ranges::any_of(report.stages, is_kernel));
}

Error blamed_on(const Error& error, const Label& stage, const std::string& job) {
  return error.in_stage(stage.text()).at({job, stage.line()});
}

}  // namespace

std::pair<Channel, Channel> Channel::connect() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw system_failure("cannot connect to a worker");
  }
  return {Channel(ends[0]), Channel(ends[1])};
}

void Channel::send(Message::Kind kind, std::string_view text) const {
  const MessageHeader header{kind, text.size()};
  std::string packet(reinterpret_cast<const char*>(&header), sizeof header);
  packet += text;
  for (std::string_view rest = packet; !rest.empty();) {
    const auto sent =
        TEMP_FAILURE_RETRY(::send(socket_.number(), rest.data(), rest.size(), MSG_NOSIGNAL));
    if (sent < 0) return;
    rest.remove_prefix(static_cast<std::size_t>(sent));
  }
}

std::optional<Message> Channel::receive() const {
  MessageHeader header{};
  if (!read_exactly(reinterpret_cast<char*>(&header), sizeof header)) return std::nullopt;
  Message message{header.kind, std::string(header.length, '\0')};
  if (!read_exactly(message.text.data(), message.text.size())) return std::nullopt;
  return message;
}

bool Channel::wait(std::chrono::milliseconds patience) const {
  pollfd request{.fd = socket_.number(), .events = POLLIN};
  return poll(&request, 1, static_cast<int>(patience.count())) > 0;
}

void Channel::hang_up(std::chrono::milliseconds patience) const {
  shutdown(socket_.number(), SHUT_WR);
  wait(patience);
}

bool Channel::read_exactly(char* bytes, std::size_t count) const {
  for (std::size_t done = 0; done < count;) {
    const auto got = TEMP_FAILURE_RETRY(read(socket_.number(), bytes + done, count - done));
    if (got <= 0) return false;
    done += static_cast<std::size_t>(got);
  }
  return true;
}

void catch_interruptions() {
  std::signal(SIGPIPE, SIG_IGN);
  handle_interruptions_with([](int number) { received_signal = number; });
}

std::optional<std::string_view> interruption() {
  switch (received_signal) {
    case SIGINT: return "Ctrl-C";
    case SIGTERM: return "SIGTERM";
    case SIGHUP: return "SIGHUP";
    default: return std::nullopt;
  }
}

Outcome Worker::run(const Request& request, const std::function<void(const Progress&)>& on_tick) {
  const double began = steady_seconds();
  Outcome outcome;
  const bool was_warm = process_ >= 0;
  std::optional<Error> fault = was_warm ? std::nullopt : error_from([&] { start(); });
  if (!fault) {
    board_->total = 0;
    board_->has_request = false;
    channel_.send(Message::Kind::request, encode(request, std::exchange(sent_job_, request.job)));
    if (receive(outcome, on_tick)) {
      if (may_have_damaged_the_worker(outcome.report)) close();
      return outcome;
    }
    fault = stop_and_explain(request.job->path);
    // A worker that was killed while it waited is no fault of this request.
    if (was_warm && !board_->has_request && !interruption()) return run(request, on_tick);
  }
  if (outcome.report.job.empty()) {
    job::Job job{.path = request.job->path};
    error_from([&] { job = job::parse_job(request.job->text, request.job->path); });
    outcome.report = first_report(request, job);
  }
  outcome.report.seconds = steady_seconds() - began;
  fail(outcome.report, *fault);
  if (request.action == Action::run) store_failure(outcome.report, request);
  return outcome;
}

void Worker::start() {
  board_ = make_board();
  sent_job_.reset();
  auto [own_end, workers_end] = Channel::connect();
  const pid_t supervisor = getpid();
  std::fflush(nullptr);
  formats::stop_threads();
  process_ = fork();
  if (process_ < 0) throw system_failure("cannot start a worker process");
  if (process_ == 0) {
    own_end = Channel();
    become_worker(workers_end, *board_, supervisor);
  }
  channel_ = std::move(own_end);
}

void Worker::close() {
  if (process_ < 0) return;
  channel_.hang_up(time_to_close);
  stop();
}

bool Worker::receive(Outcome& outcome, const std::function<void(const Progress&)>& on_tick) {
  std::string draft;
  while (true) {
    if (!channel_.wait(tick)) {
      if (interruption() || is_overdue() || has_exited()) break;
      if (on_tick) on_tick({board_->counted.text(), board_->done, board_->total});
      continue;
    }
    auto message = channel_.receive();
    if (!message) break;
    if (message->kind == Message::Kind::draft) {
      draft = std::move(message->text);
      continue;
    }
    if (message->kind == Message::Kind::kept) {
      outcome.kept = std::move(message->text);
      continue;
    }
    auto received = report::from_json(message->text);
    if (!received) break;
    if (message->kind == Message::Kind::report) {
      outcome.report = std::move(*received);
      return true;
    }
    outcome.trace = std::move(received->timeline);
  }
  outcome.report = report::from_json(draft).value_or(report::Report());
  return false;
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
  return blamed_on(death_from(status, board_->has_kernels), board_->stage, job);
}

}  // namespace flowrun::batch
