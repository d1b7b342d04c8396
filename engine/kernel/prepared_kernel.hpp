// A user's kernel, compiled for one context and checked against its arguments and range.
#pragma once

#include <functional>
#include <memory>

#include "backend/context.hpp"
#include "ir/kernel_call.hpp"
#include "report/report.hpp"

namespace flowrun::kernel {

/// The backend takes no kernels in this language, so the stage's `equivalent` may run there.
class UnknownLanguage : public backend::Refusal {
 public:
  using Refusal::Refusal;
};

struct Options {
  bool sanitize = false;
  std::uint32_t counter_count = 0;  ///< the graph's: numbers are checked with every `index` at 0
};

/// How the kernel is launched, and why.
struct Launch {
  std::string policy;
  Shape global;
  Shape local;
  Shape launched;
  std::string reason;
};

/// A guard has a doubt about a pass or an item that is past. The caller rewinds every kernel that
/// is not settled, and runs the outermost loop or `each` again. That happens a bounded number of
/// times.
struct Rerun : std::exception {
  explicit Rerun(bool waits) : all_wait(waits) {}
  bool all_wait;  ///< for a stray write, since kernels that work in place share their fences
};

/// The launch that a stage is tuned on.
struct TuningRequest {
  std::vector<HostArray> arrays;    ///< as for `run`
  std::vector<HostArray> expected;  ///< the results of the stage's `equivalent`, if it has one
  std::vector<std::int64_t> counters;
  std::optional<double> timeout;  ///< for one launch of one candidate
  std::function<void(std::int64_t done, std::int64_t total)> progress;
};

/// Where a launch's seconds are added, by the context's next `finish`. Either may be null.
struct Timers {
  double* kernel = nullptr;
  double* copies = nullptr;  ///< of its arguments and results, within the device
};

/// An `each` whose body is only the kernel.
struct Batching {
  std::uint32_t counter = 0;
  std::int64_t count = 0;     ///< of its items
  std::vector<bool> differs;  ///< for each of the kernel's arrays: whether it is an item
  std::vector<std::int64_t> counters;
};

/// Consecutive items of such an `each`.
struct Items {
  std::int64_t count = 0;
  std::vector<std::int64_t> counters;         ///< at the first of them
  std::vector<backend::DeviceArray> arrays;   ///< as for `run`, but stacked where they differ
  std::vector<backend::DeviceArray> results;  ///< stacked, to be written
};

class PreparedKernel {
 public:
  virtual ~PreparedKernel() = default;

  /// Under `tune`, final only after the first run.
  [[nodiscard]] virtual Launch launch() const = 0;
  [[nodiscard]] virtual std::vector<std::string> warnings() const = 0;
  /// The device that really runs it: the context's, or the sanitizer.
  [[nodiscard]] virtual const backend::DeviceInfo& device() const = 0;

  /// Differs wherever the compiled code may.
  [[nodiscard]] virtual std::string identity() const = 0;

  /// Whether `tune` must come before the next `run`, to choose a candidate or to check the choice.
  [[nodiscard]] virtual bool needs_tuning(ir::Counters /*counters*/,
                                          std::int64_t /*planned*/) const {
    return false;
  }
  /// Throws Rerun where earlier launches ran a candidate that turns out to be wrong.
  virtual void tune(const TuningRequest& /*request*/) {}
  /// Null for a stage without the key `tune`.
  [[nodiscard]] virtual std::shared_ptr<const report::Tuning> tuning() const { return nullptr; }

  /// `arrays` are those of the `array` and `inout` arguments, in order, at any offset; they stay
  /// unchanged, unless the caller has given up its last hold on one. Returns the `out` and `inout`
  /// arguments, in order; see unpack_if_deferred. It may return before the device is done. Throws
  /// an Error for a fault that it finds, or Rerun. The stage has at least `planned` launches.
  virtual std::vector<backend::DeviceArray> run(std::vector<backend::DeviceArray> arrays,
                                                ir::Counters counters, std::int64_t planned,
                                                const Timers& timers) = 0;

  /// After a `run`: compiles the kernel for many items at once, unless it has. Returns how many a
  /// launch takes, or throws backend::Refusal with the reason why each needs its own.
  virtual std::int64_t prepare_batches(const Batching& batching) = 0;
  /// Waits, and returns the number of launches. That is 0 where a guard has a doubt or a number
  /// does not fit; the items must then go through `run`, which names any fault.
  virtual std::int64_t run_items(const Items& items, const Timers& timers) = 0;

  /// Looks for the faults that `run` put off looking for, and throws likewise. Follows the last
  /// pass or item, of the stage or of a chunk, and lets go of all arrays.
  virtual void settle() = 0;
  /// Forgets the launches since the last `settle`, once the device is idle.
  virtual void rewind(const Rerun& rerun) = 0;
};

/// Throws backend::Refusal where another device may do, and Error for the user's mistakes. It
/// allocates no array, since `flowrun check` goes no further.
std::unique_ptr<PreparedKernel> prepare(std::shared_ptr<const ir::KernelCall> call,
                                        backend::Context& context, const Options& options);

/// What `prepare` does for a stage with `tune`. It succeeds if it would for any candidate.
std::unique_ptr<PreparedKernel> prepare_tuned(std::shared_ptr<const ir::KernelCall> call,
                                              backend::Context& context, const Options& options);

}  // namespace flowrun::kernel
