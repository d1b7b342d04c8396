// A user's kernel, compiled for one context and checked against its arguments and range.
#pragma once

#include <memory>

#include "backend/context.hpp"
#include "ir/kernel_call.hpp"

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
class Rerun : public std::exception {};

class PreparedKernel {
 public:
  virtual ~PreparedKernel() = default;

  /// Under `tune`, final only after the first run.
  [[nodiscard]] virtual Launch launch() const = 0;
  [[nodiscard]] virtual std::vector<std::string> warnings() const = 0;
  /// The device that really runs it: the context's, or the sanitizer.
  [[nodiscard]] virtual const backend::DeviceInfo& device() const = 0;

  /// `arrays` are those of the `array` and `inout` arguments, in order, at any offset; they stay
  /// unchanged. Returns the `out` and `inout` arguments, in order. It may return before the device
  /// is done, and adds the kernel's own time to `*seconds` by the context's next `finish`. Throws
  /// an Error for a fault that it finds, or Rerun. The stage has at least `planned` launches.
  virtual std::vector<backend::DeviceArray> run(std::span<const backend::DeviceArray> arrays,
                                                ir::Counters counters, std::int64_t planned,
                                                double* seconds) = 0;

  /// Looks for the faults that `run` put off looking for, and throws likewise. Follows the last
  /// pass or item, of the stage or of a chunk, and lets go of all arrays.
  virtual void settle() = 0;
  /// Forgets the launches since the last `settle`, once the device is idle.
  virtual void rewind() = 0;
};

/// Throws backend::Refusal where another device may do, and Error for the user's mistakes. It
/// allocates no array, since `flowrun check` goes no further.
std::unique_ptr<PreparedKernel> prepare(std::shared_ptr<const ir::KernelCall> call,
                                        backend::Context& context, const Options& options);

}  // namespace flowrun::kernel
