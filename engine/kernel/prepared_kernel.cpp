#include "kernel/prepared_kernel.hpp"

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "kernel/batched_launcher.hpp"
#include "kernel/guarded_launcher.hpp"
#include "kernel/range_policy.hpp"
#include "kernel/tuning_cache.hpp"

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
        arguments_(match_arguments(*call_, kernel_)),
        range_(call_->range),
        launcher_(range_, kernel_, arguments_, context),
        guarded_(launcher_, kernel_, context) {
    plan_launch();
    if (sanitize_) prepare_to_sanitize();
    launcher_.get_ready(launch_, std::vector<std::int64_t>(options.counter_count));
    if (options.counter_count > 0) guarded_.can_run_ahead();  // outside the stage's timeout
  }

  [[nodiscard]] Launch launch() const override { return launch_; }
  [[nodiscard]] std::vector<std::string> warnings() const override { return kernel_.warnings(); }
  [[nodiscard]] const backend::DeviceInfo& device() const override { return device_; }

  [[nodiscard]] std::string identity() const override { return kernel_.identity(); }

  std::vector<backend::DeviceArray> run(std::vector<backend::DeviceArray> arrays,
                                        ir::Counters counters, std::int64_t planned,
                                        const Timers& timers) override try {
    const Operands operands = launcher_.bind(std::move(arrays), counters, timers);
    if (tuner_) tune_local_size(operands);
    const Launch& launch = launch_at(counters);
    if (sanitize_) count_sanitized_items(launch, planned);
    return launcher_.results_of(guarded_.run(launch, operands, timers), timers);
  } catch (const Error& error) {
    throw error.at(call_->where);
  }

  std::int64_t prepare_batches(const Batching& batching) override {
    if (!obstacle_.empty()) throw backend::Refusal(obstacle_);
    try {
      if (!batched_) batched_.emplace(launcher_, kernel_, launch_, batching, context_);
    } catch (const backend::Refusal& refusal) {
      obstacle_ = refusal.what();
      throw;
    }
    return batched_->items_per_launch();
  }

  std::int64_t run_items(const Items& items, const Timers& timers) override {
    try {
      if (const std::int64_t launches = batched_.value().run(items, timers)) return launches;
    } catch (const Error& error) {
      if (error.status() == Status::error) throw error.at(call_->where);
    }
    batched_.reset();
    obstacle_ = "a guard had a doubt";
    return 0;
  }

  void settle() override {
    if (batched_) batched_->free_slots();
    guarded_.settle();
    launcher_.unpack_results();
  }
  void rewind(const Rerun& rerun) override { guarded_.rewind(rerun.all_wait); }

 private:
  void plan_launch() {
    limits_.local_bytes_for = [this](std::int64_t group_size) {
      std::int64_t bytes = 0;
      for (const Argument& argument : arguments_) {
        if (argument.parameter.kind != FLOWRUN_PARAMETER_LOCAL) continue;
        const std::int64_t item = argument.item_bytes();  // each begins at a multiple of its item
        bytes = (bytes + item - 1) / item * item + argument.local_bytes(group_size);
      }
      return bytes;
    };
    try {
      if (range_.is_default) range_.global = default_global(arguments_, kernel_.usage());
      launch_ = choose_launch(range_, limits_);
    } catch (const Error& error) {
      throw error.at(range_.where);
    }
    if (range_.policy != ir::RangePolicy::tune || sanitize_) return;
    std::vector<Launch> launches = launches_to_time(range_, limits_);
    if (launches.size() == 1) return;
    tuner_.emplace(kernel_.identity(), std::move(launches));
    if (const auto remembered = tuner_->recall()) {
      launch_ = *remembered;
      tuner_.reset();
    }
  }

  const Launch& launch_at(ir::Counters counters) try {
    if (range_.varying_global.empty() && range_.varying_local.empty()) return launch_;
    const ir::KernelRange now = range_at(range_, counters);
    if (now.global == range_.global && now.local == range_.local) return launch_;
    return changed_launch_ = choose_launch(now, limits_);
  } catch (const Error& error) {
    throw error.at(range_.where);
  } catch (const backend::Refusal& refusal) {
    throw cannot_run("{}", refusal.what()).at(range_.where);
  }

  /// Each trial has fresh results and fresh copies of the inputs, like any launch.
  void tune_local_size(const Operands& operands) {
    launch_ = tuner_->tune([&](const Launch& trial) {
      double seconds = 0;
      launcher_.run(trial, operands, Preset::zeros, {&seconds});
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

  void count_sanitized_items(const Launch& launch, std::int64_t planned) {
    const std::int64_t items = element_count(launch.launched);
    sanitized_items_ = (guarded_.turns() == 0 ? 0 : sanitized_items_) + items;
    const std::int64_t launches =
        std::max(guarded_.turns() + 1, range_.varying_global.empty() ? planned : 1);
    if (sanitized_items_ <= most_sanitized_items_in_all &&
        (!range_.varying_global.empty() || items <= most_sanitized_items_in_all / launches)) {
      return;
    }
    throw too_large_to_sanitize(fmt::format("{} launches of {} work-items", launches, items),
                                fmt::format("{} work-items in all", most_sanitized_items_in_all));
  }

  std::shared_ptr<const ir::KernelCall> call_;
  backend::Context& context_;
  backend::DeviceInfo device_;
  bool sanitize_;
  CompiledKernel kernel_;
  std::vector<Argument> arguments_;
  ir::KernelRange range_;
  Limits limits_ = kernel_.limits();
  Launcher launcher_;
  GuardedLauncher guarded_;
  Launch launch_;  ///< with every `index` at 0
  Launch changed_launch_;
  std::optional<BatchedLauncher> batched_;
  std::string obstacle_;  ///< to batches, once one is known
  std::int64_t sanitized_items_ = 0;
  std::optional<LocalSizeTuner> tuner_;  ///< until it has tuned
};

}  // namespace

std::unique_ptr<PreparedKernel> prepare(std::shared_ptr<const ir::KernelCall> call,
                                        backend::Context& context, const Options& options) {
  const Location where = call->where;
  try {
    if (call->tuning) return prepare_tuned(std::move(call), context, options);
    return std::make_unique<KernelStage>(std::move(call), context, options);
  } catch (const Error& error) {
    throw error.at(where);
  }
}

}  // namespace flowrun::kernel
