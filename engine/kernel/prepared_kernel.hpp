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

/// Where a launch stands among the passes and items of its stage, so that costly checks can be
/// spread thin. `last` is false where `until` may end the loop sooner.
struct Turn {
  std::int64_t number = 0;
  bool last = true;
  bool is_pass = false;      ///< of a loop; an item of `each` is always checked in full
  std::int64_t planned = 1;  ///< the stage has at least this many launches
};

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
  /// an Error for a fault that it finds.
  virtual std::vector<backend::DeviceArray> run(std::span<const backend::DeviceArray> arrays,
                                                ir::Counters counters, Turn turn,
                                                double* seconds) = 0;

  /// Throws for the faults that `run` put off looking for. Follows the last turn, of the stage or
  /// of a chunk, and lets go of all arrays.
  virtual void settle() = 0;
};

/// Throws backend::Refusal where another device may do, and Error for the user's mistakes. It
/// allocates no array, since `flowrun check` goes no further.
std::unique_ptr<PreparedKernel> prepare(std::shared_ptr<const ir::KernelCall> call,
                                        backend::Context& context, const Options& options);

}  // namespace flowrun::kernel
