#include "kernel/prepared_kernel.hpp"

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "kernel/guarded_launcher.hpp"
#include "kernel/range_policy.hpp"
#include "kernel/tuning.hpp"

namespace flowrun::kernel {
namespace {

// A simulator takes some 20 microseconds per work-item, and fifty bytes per byte of an array.
constexpr std::int64_t most_sanitized_items = std::int64_t{1} << 22;
constexpr std::int64_t most_sanitized_items_in_all = std::int64_t{1} << 23;
constexpr std::int64_t most_sanitized_bytes = std::int64_t{64} << 20;

Error too_large_to_sanitize(const std::string& size, const std::string& limit) {
  return cannot_run(
      "the job is too large for --sanitize, which simulates every work-item: the stage has {}, and "
      "the limit is {}; shrink it, as with `--set n=1000` where a param n gives the size or the "
      "passes: most faults show at any size",
      size, limit);
}

class KernelStage final : public PreparedKernel {
 public:
  KernelStage(std::shared_ptr<const ir::KernelCall> call, backend::Context& context,
              const Options& options)
      : call_(std::move(call)),
        context_(context),
        device_(context.device()),
        sanitize_(options.sanitize),
        kernel_(*call_, context, options.sanitize),
        arguments_(match_arguments(*call_, kernel_.description())),
        launcher_(call_->range, kernel_, arguments_, context),
        guarded_(launcher_, kernel_, context) {
    plan_launch();
    if (sanitize_) prepare_to_sanitize();
    launcher_.get_ready(launch_, std::vector<std::int64_t>(options.counter_count));
    if (options.counter_count > 0) guarded_.can_run_ahead();  // outside the stage's timeout
  }

  [[nodiscard]] Launch launch() const override { return launch_; }
  [[nodiscard]] std::vector<std::string> warnings() const override { return kernel_.warnings(); }
  [[nodiscard]] const backend::DeviceInfo& device() const override { return device_; }

  std::vector<backend::DeviceArray> run(std::span<const backend::DeviceArray> arrays,
                                        ir::Counters counters, std::int64_t planned,
                                        double* seconds) override {
    const Operands operands{{arrays.begin(), arrays.end()}, {counters.begin(), counters.end()}};
    try {
      if (sanitize_) count_sanitized_items(std::max(guarded_.turns() + 1, planned));
      if (tuner_) tune(operands);
      return guarded_.run(launch_, operands, seconds);
    } catch (const Error& error) {
      throw error.at(call_->where);
    }
  }

  void settle() override { guarded_.settle(); }
  void rewind() override { guarded_.rewind(); }

 private:
  void plan_launch() {
    Limits limits = kernel_.limits();
    limits.local_bytes_for = [this](std::int64_t group_size) {
      std::int64_t bytes = 0;
      for (const Argument& argument : arguments_) {
        if (!argument.is(ir::KernelArgument::Kind::local)) continue;
        const std::int64_t item = argument.item_bytes();  // each begins at a multiple of its item
        bytes = (bytes + item - 1) / item * item + argument.local_bytes(group_size);
      }
      return bytes;
    };
    try {
      require_unambiguous_range(call_->range, arguments_, kernel_.usage());
      launch_ = choose_launch(call_->range, limits);
    } catch (const Error& error) {
      throw error.at(call_->range.where);
    }
    if (call_->range.policy != ir::RangePolicy::tune || sanitize_) return;
    std::vector<Launch> launches = launches_to_time(call_->range, limits);
    if (launches.size() == 1) return;
    tuner_.emplace(kernel_.identity(), std::move(launches));
    if (const auto remembered = tuner_->recall()) {
      launch_ = *remembered;
      tuner_.reset();
    }
  }

  /// Each trial has fresh results and fresh copies of the inputs, like any launch.
  void tune(const Operands& operands) {
    launch_ = tuner_->tune([&](const Launch& trial) {
      double seconds = 0;
      launcher_.run(trial, operands, Preset::zeros, &seconds);
      context_.finish();
      launcher_.inspect_fences();
      return seconds;
    });
    tuner_.reset();
  }

  void prepare_to_sanitize() {
    const flowrun_device& checker = *kernel_.description().checker;
    device_ = {.name = checker.name, .driver = checker.driver, .mode = checker.mode};
    if (const std::int64_t items = element_count(launch_.launched); items > most_sanitized_items) {
      throw too_large_to_sanitize(fmt::format("{} work-items", items),
                                  std::to_string(most_sanitized_items));
    }
    std::int64_t bytes = 0;
    for (const Launcher::Port& port : launcher_.ports()) {
      if (port.fenced) bytes += port.argument.array_type().bytes();
    }
    if (bytes > most_sanitized_bytes) {
      throw too_large_to_sanitize(bytes_text(bytes) + " of arrays",
                                  bytes_text(most_sanitized_bytes));
    }
  }

  void count_sanitized_items(std::int64_t launches) const {
    const std::int64_t items = element_count(launch_.launched);
    if (items <= most_sanitized_items_in_all / launches) return;
    throw too_large_to_sanitize(fmt::format("{} launches of {} work-items", launches, items),
                                fmt::format("{} work-items in all", most_sanitized_items_in_all));
  }

  std::shared_ptr<const ir::KernelCall> call_;
  backend::Context& context_;
  backend::DeviceInfo device_;
  bool sanitize_;
  CompiledKernel kernel_;
  std::vector<Argument> arguments_;
  Launcher launcher_;
  GuardedLauncher guarded_;
  Launch launch_;
  std::optional<Tuner> tuner_;  ///< until it has tuned
};

}  // namespace

std::unique_ptr<PreparedKernel> prepare(std::shared_ptr<const ir::KernelCall> call,
                                        backend::Context& context, const Options& options) {
  const Location where = call->where;
  try {
    return std::make_unique<KernelStage>(std::move(call), context, options);
  } catch (const Error& error) {
    throw error.at(where);
  }
}

}  // namespace flowrun::kernel
