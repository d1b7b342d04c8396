// A forked process that answers requests, as its supervisor sees it. Only workers load plugins, so
// that nothing a driver or a kernel does can take the supervisor down.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <memory>

#include "batch/runner.hpp"
#include "formats/io/file.hpp"

namespace flowrun::batch {

/// From now on SIGINT, SIGTERM and SIGHUP are only noted, so that a batch can end with a report.
/// Under nohup, SIGHUP stays ignored. A reader of the output that goes away no longer ends it.
void catch_interruptions();

/// "Ctrl-C", "SIGTERM" or "SIGHUP", once one has come.
std::optional<std::string_view> interruption();

struct Message {
  enum class Kind : std::uint64_t {
    request,  ///< to the worker; the others come from it
    draft,    ///< the report so far, in case no more comes
    trace,    ///< a report whose timeline has all the spans for --trace
    kept,     ///< Outcome::kept
    report,
  };
  Kind kind = Kind::request;
  std::string text;
};

class Channel {
 public:
  Channel() = default;
  explicit Channel(int socket) : socket_(socket) {}
  /// The two ends of one connection.
  static std::pair<Channel, Channel> connect();

  /// Does nothing where the other end has gone, which `receive` then tells.
  void send(Message::Kind kind, std::string_view text) const;
  /// Waits for a message. Nothing once the other end has gone.
  [[nodiscard]] std::optional<Message> receive() const;
  /// Whether `receive` has an answer within that time. A signal ends the wait early.
  bool wait(std::chrono::milliseconds patience) const;
  /// Tells the other end that no more will come, and waits that long for it to go.
  void hang_up(std::chrono::milliseconds patience) const;

 private:
  bool read_exactly(char* bytes, std::size_t count) const;

  formats::Descriptor socket_;
};

struct Progress {
  std::string what;
  std::int64_t done = 0;
  std::int64_t total = 0;  ///< 0 where the run counts nothing
};

/// Runner::run in a process of its own, which starts with the first request and dies with this one.
class Worker {
 public:
  Worker() = default;
  ~Worker() { close(); }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// Calls `on_tick` now and then meanwhile. A crash, a timeout or an interruption gives a failed
  /// report like any other fault, and the next request gets a new process. That takes a fork, so
  /// the calling process must have no other threads.
  Outcome run(const Request& request, const std::function<void(const Progress&)>& on_tick = {});

 private:
  void start();
  void close();
  /// Whether the report came. Otherwise the outcome has the last draft, if any.
  bool receive(Outcome& outcome, const std::function<void(const Progress&)>& on_tick);
  [[nodiscard]] bool has_exited() const;
  [[nodiscard]] bool is_overdue() const { return steady_seconds() > board_->deadline; }
  /// Returns the status of waitpid.
  int stop();
  Error stop_and_explain(const std::string& job);

  std::shared_ptr<Board> board_;
  Channel channel_;
  pid_t process_ = -1;
  std::shared_ptr<const JobFile> sent_job_;
};

}  // namespace flowrun::batch
