// Runs a tuning's candidates in a process of their own, so that one that crashes, hangs or writes
// all over memory costs one trial. A fork would not do: drivers do not survive one.
#pragma once

#include <sys/types.h>

#include "checks/check.hpp"
#include "kernel/prepared_kernel.hpp"

namespace flowrun::kernel {

/// The program's only argument, where it is to call serve_trials and nothing else.
inline constexpr std::string_view trial_process_flag = "--serve-trials";

/// Answers a TrialProcess on standard input, until that hangs up. Returns the exit code.
int serve_trials();

struct TrialResult {
  Status status = Status::ok;
  std::string message;
  Location where;
  bool is_refusal = false;  ///< another device might take the candidate
  bool differs = false;     ///< from the expected results, as against a guard's finding
  double seconds = 0;       ///< of its fastest launch, or after which it counted as hanging
  bool hangs = false;
  std::uint64_t identity = 0;  ///< a hash of PreparedKernel::identity
};

std::uint64_t hash_of(std::string_view text);

/// One candidate as a stage without `tune`, and which of the tuned stage's arrays it takes.
struct CandidateCall {
  ir::KernelCall call;
  std::vector<std::size_t> operands;
};

/// The process starts when it is first needed, and anew after any candidate that may have harmed
/// it.
class TrialProcess {
 public:
  /// On the same device as `context`, which must outlive it.
  TrialProcess(backend::Context& context, std::vector<std::int64_t> counters)
      : context_(context), counters_(std::move(counters)) {}
  ~TrialProcess() { stop(); }
  TrialProcess(const TrialProcess&) = delete;
  TrialProcess& operator=(const TrialProcess&) = delete;

  /// Goes only as far as `flowrun check` would.
  TrialResult compile(const CandidateCall& candidate) { return ask(candidate, 0, 0); }

  /// Before any `run`. Without `expected`, the results of the first candidate that runs become
  /// those.
  void set_arrays(std::vector<HostArray> arrays, std::vector<HostArray> expected,
                  checks::Tolerances tolerances);
  /// A launch that takes more than `limit` seconds hangs. One far slower than `best` is not
  /// repeated.
  TrialResult run(const CandidateCall& candidate, double limit, double best) {
    return ask(candidate, limit, best);
  }

 private:
  TrialResult ask(const CandidateCall& candidate, double limit, double best);
  void start();
  /// Returns how the process ended, as waitpid does.
  int stop();

  backend::Context& context_;
  std::vector<std::int64_t> counters_;
  std::vector<HostArray> arrays_;
  std::vector<HostArray> expected_;
  checks::Tolerances tolerances_;
  pid_t process_ = -1;
  int socket_ = -1;
};

}  // namespace flowrun::kernel
