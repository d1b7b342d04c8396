#include "kernel/trial_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <utility>

#include "kernel/arguments.hpp"
#include "kernel/range_policy.hpp"
#include "kernel/source.hpp"

namespace flowrun::kernel {
namespace {

constexpr double most_seconds_to_compile = 300;
constexpr std::int64_t largest_trial_group = 8192;

/// Some OpenCL loaders cut their variables short in place, which would hide drivers from a child.
const std::vector<std::string> environment_at_start = [] {
  std::vector<std::string> settings;
  for (char** entry = environ; *entry != nullptr; ++entry) settings.emplace_back(*entry);
  return settings;
}();

/// The other end is gone, or has been silent for too long.
struct NoAnswer : std::exception {
  explicit NoAnswer(bool timed_out) : is_timeout(timed_out) {}
  bool is_timeout;
};

/// Sends values, or receives into them. Both ends are one program, so plain values go as their
/// bytes, and one list of a struct's members serves both ways.
class Channel {
 public:
  static Channel sending(int socket, ir::Counters counters = {}) {
    return {socket, true, counters, 0};
  }
  /// Waits for any number of seconds, or without end for 0.
  static Channel receiving(int socket, double seconds = 0) { return {socket, false, {}, seconds}; }

  template <class... Values>
  void operator()(Values&&... values) {
    (pass(values), ...);
  }

 private:
  Channel(int socket, bool sends, ir::Counters counters, double seconds)
      : socket_(socket), sends_(sends), counters_(counters), seconds_(seconds) {}

  void pass_bytes(void* data, std::size_t count) const {
    for (auto* at = static_cast<char*>(data); count > 0;) {
      pollfd readable{socket_, POLLIN, 0};
      const int milliseconds = static_cast<int>(std::min(1000 * seconds_ + 1, 2e9));
      if (seconds_ > 0 && TEMP_FAILURE_RETRY(poll(&readable, 1, milliseconds)) == 0)
        throw NoAnswer(true);
      const ssize_t passed = TEMP_FAILURE_RETRY(sends_ ? send(socket_, at, count, MSG_NOSIGNAL)
                                                       : recv(socket_, at, count, 0));
      if (passed <= 0) throw NoAnswer(false);
      at += passed;
      count -= static_cast<std::size_t>(passed);
    }
  }

  template <class Value>
  void pass(Value& value) {
    if constexpr (std::is_trivially_copyable_v<Value>) {
      pass_bytes(&value, sizeof value);
    } else {
      std::size_t count = value.size();
      pass(count);
      value.resize(count);
      if constexpr (std::is_trivially_copyable_v<typename Value::value_type>) {
        pass_bytes(value.data(), count * sizeof value[0]);
      } else {
        for (auto& item : value) pass(item);
      }
    }
  }

  void pass(Location& where) { (*this)(where.file, where.line); }
  void pass(ArrayType& type) { (*this)(type.dtype, type.shape); }

  void pass(HostArray& array) {
    ArrayType type = array.type();
    pass(type);
    if (!sends_) array = HostArray(type);
    pass_bytes(array.data(), static_cast<std::size_t>(type.bytes()));
  }

  /// It arrives as the constant that it is for these counters.
  void pass(ir::Varying& varying) {
    std::optional<Number> number;
    if (sends_ && varying) number = varying.at(counters_);
    pass(number);
    if (!sends_ && number) varying = *number;
  }

  void pass(ir::KernelDefine& define) {
    std::string literal = sends_ ? literal_of(define) : "";
    (*this)(define.name, literal);
    define.value = literal;
  }

  void pass(ir::KernelArgument& argument) {
    (*this)(argument.name, argument.field, argument.where, argument.kind, argument.numbers,
            argument.is_list, argument.type, argument.packed, argument.fill, argument.sampler);
    if (argument.kind != ir::KernelArgument::Kind::local) return;
    // It goes as a table by the group's size, which only the other end will know.
    std::vector<Number> elements;
    for (std::int64_t size = 0; sends_ && size <= largest_trial_group; ++size) {
      try {
        elements.emplace_back(Integer{argument.local_elements(size)});
      } catch (const Error&) {
        elements.emplace_back(Integer{-1});
      }
    }
    pass(elements);
    const ir::Varying size(ir::Counter{0, max_elements});
    argument.local = ir::choose(size <= Integer{largest_trial_group}, ir::look_up(elements, size),
                                Integer{max_elements});
  }

  void pass(CandidateCall& candidate) {
    ir::KernelCall& call = candidate.call;
    ir::KernelRange& range = call.range;
    std::string folder = call.folder;
    (*this)(call.language, call.text, call.origin, folder, call.entry, call.defines, call.options,
            call.arguments, call.where, range.policy, range.global, range.local, range.offset,
            range.where, range.is_default, candidate.operands);
    call.folder = folder;
  }

  void pass(TrialResult& result) {
    (*this)(result.status, result.message, result.where, result.is_refusal, result.differs,
            result.seconds, result.identity);
  }

  int socket_;
  bool sends_;
  ir::Counters counters_;
  double seconds_;
};

/// The child's side. Before each launch it sends `true`, and before its result `false`.
class TrialServer {
 public:
  explicit TrialServer(backend::Context& context) : context_(context) {
    std::vector<HostArray> arrays;
    Channel::receiving(STDIN_FILENO)(arrays, expected_, tolerances_);
    for (const HostArray& array : arrays) arrays_.push_back(context.from_host(array));
  }

  void serve_one() {
    CandidateCall candidate;
    bool runs = false;
    double best = 0;
    Channel::receiving(STDIN_FILENO)(candidate, runs, best);
    const bool had_expected = !expected_.empty();
    TrialResult result;
    try {
      const auto kernel = prepare(std::make_shared<ir::KernelCall>(candidate.call), context_, {});
      result.identity = hash_of(kernel->identity());
      if (runs) time(*kernel, candidate, best, result);
    } catch (const Error& error) {
      result = {.status = error.status(), .message = error.what(), .where = error.where()};
    } catch (const backend::Refusal& refusal) {
      result = {.status = Status::invalid, .message = refusal.what(), .is_refusal = true};
    } catch (const std::exception& failure) {
      result = {.status = Status::error, .message = failure.what()};
    }
    const bool sets_expected = !had_expected && result.status == Status::ok;
    if (!had_expected && !sets_expected) expected_.clear();
    Channel::sending(STDIN_FILENO)(false, result,
                                   sets_expected ? expected_ : std::vector<HostArray>());
  }

 private:
  /// The first launch may warm caches, so a quick kernel runs several times. Every launch has all
  /// the guards, and every result is compared, since a race may show in only one.
  void time(PreparedKernel& kernel, const CandidateCall& candidate, double best,
            TrialResult& result) {
    constexpr int most_launches = 7;
    constexpr double enough_seconds = 0.2;
    std::vector<backend::DeviceArray> operands;
    for (const std::size_t at : candidate.operands) operands.push_back(arrays_.at(at));
    result.seconds = HUGE_VAL;
    double total = 0;
    for (int launch = 0; launch < most_launches && total < enough_seconds; ++launch) {
      Channel::sending(STDIN_FILENO)(true);
      double seconds = 0;
      const std::vector<backend::DeviceArray> results = kernel.run(operands, {}, 1, {&seconds});
      context_.finish();
      kernel.settle();
      if (const auto difference = difference_of(results, candidate.call)) {
        result = {.status = Status::wrong, .message = *difference, .differs = true};
        return;
      }
      result.seconds = std::min(result.seconds, seconds);
      total += seconds;
      if (launch > 0 && result.seconds > 1.5 * best) break;
    }
  }

  std::optional<std::string> difference_of(const std::vector<backend::DeviceArray>& results,
                                           const ir::KernelCall& call) {
    std::size_t at = 0;
    for (const ir::KernelArgument& argument : call.arguments) {
      if (argument.kind != ir::KernelArgument::Kind::out &&
          argument.kind != ir::KernelArgument::Kind::inout)
        continue;
      const HostArray actual = context_.to_host(results[at]);
      if (at == expected_.size()) expected_.push_back(actual);
      std::array pair{actual, expected_[at++]};
      checks::Tolerances tolerances = tolerances_;
      if (argument.packed == DType::float16) {
        for (HostArray& side : pair) side = checks::widened(side);
        tolerances.rtol = tolerances.rtol.value_or(0x1p-9);  // two steps of float16
      }
      const auto check = checks::compare({pair[0].type(), pair[1].type(), tolerances});
      Sink& sink = *check->sinks().front();
      for (bool again = true; again; again = sink.end_pass()) sink.take(0, pair);
      if (const auto verdict = check->verdict(); verdict && verdict->mismatches > 0) {
        return fmt::format("in '{}{}{}', {}", argument.name, argument.field.empty() ? "" : ".",
                           argument.field, verdict->message);
      }
    }
    return {};
  }

  backend::Context& context_;
  std::vector<backend::DeviceArray> arrays_;
  std::vector<HostArray> expected_;
  checks::Tolerances tolerances_;
};

std::string ending_of(int status) {
  if (!WIFSIGNALED(status))
    return fmt::format("ended its process with exit code {}", WEXITSTATUS(status));
  return fmt::format("crashed (signal {}, {})", WTERMSIG(status), strsignal(WTERMSIG(status)));
}

}  // namespace

std::uint64_t hash_of(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

int serve_trials() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGINT,
              SIG_IGN);  // Ctrl-C ends the parent, and must not count as a candidate's crash
  std::signal(SIGTERM, SIG_IGN);
  std::signal(SIGHUP, SIG_IGN);
  try {
    std::string library;
    std::string device;
    std::size_t index = 0;
    Channel::receiving(STDIN_FILENO)(library, device, index);
    backend::Plugin plugin{std::filesystem::path(library)};
    const auto& devices = plugin.devices().devices;
    if (index >= devices.size() || devices[index].name != device) {
      throw cannot_run("it does not see the device {}", device);
    }
    backend::Context context(plugin, index);
    TrialServer server(context);
    Channel::sending(STDIN_FILENO)(std::string());
    for (;;) server.serve_one();
  } catch (const NoAnswer&) {
    return 0;
  } catch (const std::exception& failure) {
    Channel::sending(STDIN_FILENO)(std::string(failure.what()));
    return 1;
  }
}

void TrialProcess::set_arrays(std::vector<HostArray> arrays, std::vector<HostArray> expected,
                              checks::Tolerances tolerances) {
  stop();
  arrays_ = std::move(arrays);
  expected_ = std::move(expected);
  tolerances_ = tolerances;
}

void TrialProcess::start() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw cannot_run("cannot start a process for the trials: {}", std::strerror(errno));
  }
  socket_ = ends[0];
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_WRONLY, 0);
  }
  std::vector<std::string> words{"flowrun", std::string(trial_process_flag)};
  words.insert(words.end(), environment_at_start.begin(), environment_at_start.end());
  std::vector<char*> pointers;  // the arguments, a null, the environment and another null
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.insert(pointers.begin() + 2, nullptr);
  pointers.push_back(nullptr);
  const int failure =
      posix_spawn(&process_, "/proc/self/exe", &actions, nullptr, pointers.data(), &pointers[3]);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);

  std::string fault = failure != 0 ? std::strerror(failure) : "";
  try {
    Channel::sending(socket_)(context_.plugin().library().string(),
                              std::string(context_.device().name), context_.device_index(), arrays_,
                              expected_, tolerances_);
  } catch (const NoAnswer&) {
    // What it said before it ended is still there to be read.
  }
  try {
    if (fault.empty()) Channel::receiving(socket_, most_seconds_to_compile)(fault);
  } catch (const NoAnswer&) {
    fault = "it " + ending_of(stop());
  }
  if (fault.empty()) return;
  stop();
  throw cannot_run("`tune` needs a second process on the device, which cannot start: {}", fault);
}

int TrialProcess::stop() {
  if (socket_ >= 0) close(std::exchange(socket_, -1));
  int status = 0;
  if (process_ < 0) return status;
  kill(process_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(std::exchange(process_, -1), &status, 0));
  return status;
}

TrialResult TrialProcess::ask(const CandidateCall& candidate, double limit, double best) {
  if (process_ < 0) start();
  TrialResult result;
  double allowed = most_seconds_to_compile;
  try {
    CandidateCall now = candidate;
    now.call.range = range_at(now.call.range, counters_);
    Channel::sending(socket_, counters_)(now, limit > 0, best);
    // Some drivers compile during a kernel's first launch, which no short `timeout` is meant for.
    constexpr double least_for_first_launch = 10;
    for (int launches = 0;; ++launches) {
      bool goes_on = false;
      Channel::receiving(socket_, allowed)(goes_on);
      if (!goes_on) break;
      allowed = launches == 0 ? std::max(limit, least_for_first_launch) : limit;
    }
    std::vector<HostArray> first_results;
    Channel::receiving(socket_, most_seconds_to_compile)(result, first_results);
    if (!first_results.empty()) expected_ = std::move(first_results);
  } catch (const NoAnswer& failure) {
    const std::string ending = ending_of(stop());
    return {.status = Status::error,
            .message = failure.is_timeout
                           ? fmt::format("hangs: it did not end within {:g} s", allowed)
                           : ending,
            .seconds = allowed,
            .hangs = failure.is_timeout};
  } catch (const Error& error) {
    stop();
    return {.status = Status::invalid, .message = error.what(), .where = error.where()};
  }
  if (result.status == Status::wrong || result.status == Status::error) stop();
  return result;
}

}  // namespace flowrun::kernel
