#include "kernel/prepared_kernel.hpp"

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "kernel/guards.hpp"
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
        launcher_(call_->range, kernel_, arguments_, context) {
    for (const Argument& argument : arguments_) {
      if (argument.must_be_written()) watched_bytes_ += argument.stated.type.bytes();
    }
    plan_launch();
    if (sanitize_) prepare_to_sanitize();
    launcher_.get_ready(launch_, std::vector<std::int64_t>(options.counter_count));
  }

  [[nodiscard]] Launch launch() const override { return launch_; }
  [[nodiscard]] std::vector<std::string> warnings() const override { return kernel_.warnings(); }
  [[nodiscard]] const backend::DeviceInfo& device() const override { return device_; }

  std::vector<backend::DeviceArray> run(std::span<const backend::DeviceArray> arrays,
                                        ir::Counters counters, Turn turn,
                                        double* seconds) override {
    unguarded_.reset();
    Operands operands{{arrays.begin(), arrays.end()}, {counters.begin(), counters.end()}};
    try {
      if (sanitize_) count_sanitized_items(turn);
      if (tuner_) tune(operands);
      if (sanitize_ || deserves_guards(turn, watched_bytes_)) {
        return run_guarded(launcher_, launch_, operands, std::exchange(is_first_, false), seconds);
      }
      return launcher_.run(launch_, unguarded_.emplace(std::move(operands)), Preset::anything,
                           seconds);
    } catch (const Error& error) {
      throw error.at(call_->where);
    }
  }

  void settle() override {
    const std::optional<Operands> last = std::exchange(unguarded_, std::nullopt);
    try {
      // `until` ended the loop on a pass that was not watched, and whose result counts.
      if (last && watched_bytes_ > 0) run_guarded(launcher_, launch_, *last, false, nullptr);
      launcher_.inspect_fences();
    } catch (const Error& error) {
      throw error.at(call_->where);
    }
    launcher_.release_arrays();
  }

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

  void count_sanitized_items(Turn turn) {
    const std::int64_t launches = std::max(turn.number + 1, turn.planned);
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
  Launch launch_;
  std::int64_t watched_bytes_ = 0;  ///< of the results that must be written
  std::optional<Tuner> tuner_;      ///< until it has tuned
  bool is_first_ = true;
  std::optional<Operands> unguarded_;  ///< of the latest turn, if it ran without the guards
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
