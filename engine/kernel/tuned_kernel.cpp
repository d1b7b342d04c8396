// A kernel stage with `tune`: finds the fastest candidate whose results are right, and runs it.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <random>
#include <utility>

#include "core/text.hpp"
#include "kernel/compiled_kernel.hpp"
#include "kernel/search.hpp"
#include "kernel/source.hpp"
#include "kernel/trial_process.hpp"
#include "kernel/tuning_cache.hpp"
#include "report/text.hpp"

namespace flowrun::kernel {
namespace {

std::vector<report::Param> values_of(const ir::KernelCandidate& candidate) {
  std::vector<report::Param> values;
  for (const ir::KernelDefine& define : candidate.values) {
    auto& content = values.emplace_back(report::Param{define.name}).value.content;
    if (const auto* number = std::get_if<Number>(&define.value)) {
      content = *number;
    } else if (const auto* list = std::get_if<std::vector<Number>>(&define.value)) {
      auto& items = content.emplace<std::vector<report::Value>>();
      for (const Number& item : *list) items.push_back({item});
    } else {
      content = literal_of(define);
    }
  }
  return values;
}

std::vector<Coordinates> coordinates_of(std::span<const ir::KernelCandidate> candidates) {
  std::vector<Coordinates> points(candidates.size());
  for (std::size_t axis = 0; axis < candidates.front().values.size(); ++axis) {
    const auto order_of = [&](const ir::KernelCandidate& candidate) {
      const ir::KernelDefine& define = candidate.values.at(axis);
      const auto* number = std::get_if<Number>(&define.value);
      const double size = number != nullptr ? to_double(*number) : 0;
      return std::pair(std::isnan(size) ? 0 : size, literal_of(define));
    };
    std::map<std::pair<double, std::string>, double> places;
    for (const ir::KernelCandidate& candidate : candidates) places[order_of(candidate)];
    double rank = 0;
    for (auto& [value, place] : places)
      place = rank++ / std::max(static_cast<double>(places.size()) - 1, 1.0);
    for (std::size_t at = 0; at < points.size(); ++at)
      points[at].push_back(places[order_of(candidates[at])]);
  }
  return points;
}

/// Zeros, or any one value all over, let most wrong kernels pass.
bool can_tell_wrong_results(std::span<const HostArray> arrays) {
  bool has_many = false;
  for (const HostArray& array : arrays) {
    if (array.type().count() < 2) continue;
    has_many = true;
    const std::int64_t size = size_of(array.dtype());
    if (std::memcmp(array.data(), array.data() + size, array.type().bytes() - size) != 0)
      return true;
  }
  return !has_many;
}

/// Sizes and strides decide whether a candidate is right, as shapes do.
std::uint64_t hash_of_integers(const ir::KernelCall& call, ir::Counters counters) {
  std::string text;
  const auto add = [&](std::span<const ir::Varying> numbers) {
    for (const ir::Varying& number : numbers) {
      if (number.kind() != ir::NumberKind::real) text += to_text(number.at(counters)) + ' ';
    }
  };
  for (const ir::KernelArgument& argument : call.arguments) add(argument.numbers);
  add(call.range.offset);
  return hash_of(text);
}

/// A candidate that is right on one launch may be wrong on another. So a choice is checked again
/// where its integers are new, or no arrays have put it to the test yet. A run that tunes or checks
/// at its first launch also checks some later ones.
class TunedKernel final : public PreparedKernel {
 public:
  TunedKernel(std::shared_ptr<const ir::KernelCall> call, backend::Context& context,
              const Options& options)
      : call_(std::move(call)),
        tuning_(*call_->tuning),
        context_(context),
        options_(options),
        log_(*call_, context.device()) {
    if (!recall()) take(first_that_compiles());
    is_remembered_ = log_.is_finished;
    describe();
  }

  [[nodiscard]] Launch launch() const override { return kernel_->launch(); }
  [[nodiscard]] const backend::DeviceInfo& device() const override { return kernel_->device(); }
  [[nodiscard]] std::string identity() const override { return kernel_->identity(); }

  [[nodiscard]] std::shared_ptr<const report::Tuning> tuning() const override { return report_; }

  [[nodiscard]] std::vector<std::string> warnings() const override {
    std::vector<std::string> all = kernel_->warnings();
    if (!doubt_.empty()) all.push_back(doubt_);
    std::vector<std::string> names;
    std::string first;
    for (const Trial& trial : log_.trials) {
      if (trial.result.status != Status::wrong) continue;
      names.push_back(name_of_candidate(trial.candidate));
      if (first.empty()) first = trial.result.message.substr(0, trial.result.message.find('\n'));
    }
    if (names.empty() || !log_.is_finished) return all;
    all.push_back(fmt::format(
        "{}:{}: `tune` passed over {} with wrong results: {}; for the first, {}", call_->where.file,
        call_->where.line, report::counted(std::ssize(names), "candidate"), joined_first(names, 5),
        first));
    return all;
  }

  [[nodiscard]] bool needs_tuning(ir::Counters counters, std::int64_t planned) const override {
    if (!log_.is_finished) return true;
    if (has_settled_) return false;
    if (launches_ == 0) return !log_.was_checked_with(hash_of_integers(*call_, counters));
    constexpr std::uint64_t most_ranges = 32;
    const bool has_new_range = !call_->range.varying_global.empty() && launches_ < most_ranges;
    const bool is_power_of_four =
        std::has_single_bit(launches_) && std::countr_zero(launches_) % 2 == 0;
    return checks_later_ &&
           (has_new_range || is_power_of_four || std::cmp_equal(launches_ + 1, planned));
  }

  void tune(const TuningRequest& request) override try {
    // Another lane may have tuned meanwhile.
    if (!log_.is_finished && recall() && log_.is_finished) return describe();
    if (launches_ == 0) integers_ = hash_of_integers(*call_, request.counters);
    checks_later_ = true;
    was_tested_ |= can_tell_wrong_results(request.arrays);
    reference_.reset();
    TrialProcess process(context_, request.counters);
    process.set_arrays(request.arrays, request.expected, {tuning_.rtol, tuning_.atol});
    if (!log_.is_finished) {
      try_candidates(process, request);
    } else if (keeps_choice(process, request)) {
      return;
    }
    is_remembered_ = false;
    describe();
    if (log_.best() == nullptr) throw_none_right();
    take(log_.best()->candidate);
    log_.finish();
    describe();
    was_tested_ = can_tell_wrong_results(request.arrays);
    if (launches_ > 0) throw Rerun(false);
  } catch (const Error& error) {
    throw error.at(call_->where);
  }

  std::vector<backend::DeviceArray> run(std::vector<backend::DeviceArray> arrays,
                                        ir::Counters counters, std::int64_t planned,
                                        const Timers& timers) override {
    ++launches_;
    return kernel_->run(chosen_of(std::move(arrays)), counters, planned, timers);
  }

  std::int64_t prepare_batches(const Batching& batching) override {
    if (checks_later_ && !was_tested_) throw backend::Refusal("`tune` has yet to check its choice");
    Batching own = batching;
    own.differs = chosen_of(batching.differs);
    return kernel_->prepare_batches(own);
  }

  std::int64_t run_items(const Items& items, const Timers& timers) override {
    return kernel_->run_items({items.count, items.counters, chosen_of(items.arrays), items.results},
                              timers);
  }

  void settle() override {
    kernel_->settle();
    if (std::exchange(checks_later_, false) && was_tested_) log_.note_check(integers_);
    has_settled_ = true;
  }

  void rewind(const Rerun& rerun) override {
    kernel_->rewind(rerun);
    launches_ = 0;
  }

 private:
  /// From an entry for each of the stage's arrays, those of the chosen candidate's.
  template <class Entry>
  [[nodiscard]] std::vector<Entry> chosen_of(std::vector<Entry> all) const {
    std::vector<Entry> own;
    own.reserve(operands_.size());
    for (const std::size_t at : operands_) own.push_back(std::move(all[at]));
    return own;
  }

  [[nodiscard]] std::string name_of_candidate(std::size_t number) const {
    return report::settings_text(values_of(tuning_.candidates[number]));
  }

  [[nodiscard]] CandidateCall call_of(std::size_t number) const {
    const ir::KernelCandidate& candidate = tuning_.candidates[number];
    CandidateCall own{*call_};
    own.call.tuning = nullptr;
    own.call.defines = candidate.defines;
    own.call.range = candidate.range;
    own.call.arguments.clear();
    const auto has_array = [](const ir::KernelArgument& argument) {
      return argument.array != ir::none;
    };
    const auto all = call_->arguments.begin();
    for (const std::uint32_t at : candidate.arguments) {
      own.call.arguments.push_back(all[at]);
      if (has_array(all[at])) own.operands.push_back(std::count_if(all, all + at, has_array));
    }
    return own;
  }

  void take(std::size_t number) {
    CandidateCall candidate = call_of(number);
    kernel_ = prepare(std::make_shared<const ir::KernelCall>(std::move(candidate.call)), context_,
                      options_);
    operands_ = std::move(candidate.operands);
  }

  /// Takes the best of the kept trials, if it still compiles to the same code.
  bool recall() {
    log_.load(tuning_.candidates.size());
    const Trial* best = log_.best();
    if (best == nullptr) {
      log_.is_finished = false;
      return false;
    }
    try {
      take(best->candidate);
      if (hash_of(kernel_->identity()) == best->result.identity) return true;
    } catch (const std::runtime_error&) {
      // Whatever is amiss, the trials will show it.
    }
    log_.forget();
    return false;
  }

  /// A compiler may crash too, so this process gets to see only a candidate that has passed
  /// elsewhere.
  std::size_t first_that_compiles() {
    extension_for(call_->language, context_.plugin());
    std::vector<std::size_t> order;
    for (std::size_t number = 0; number < tuning_.candidates.size(); ++number) {
      if (!tuning_.candidates[number].fault) order.push_back(number);
    }
    std::shuffle(order.begin() + 1, order.end(), std::mt19937(order.size()));
    constexpr std::size_t most_alike = 24;  // by then the fault is hardly the candidates'
    TrialProcess process(context_, std::vector<std::int64_t>(options_.counter_count));
    std::vector<TrialResult> failures;
    for (const std::size_t number : order) {
      TrialResult result = process.compile(call_of(number));
      if (result.status == Status::ok) return number;
      failures.push_back(std::move(result));
      if (failures.size() == most_alike &&
          std::ranges::count(failures, failures[0].message, &TrialResult::message) == most_alike) {
        break;
      }
    }
    const auto refused = std::ranges::find_if(failures, &TrialResult::is_refusal);
    if (refused != failures.end()) throw backend::Refusal(refused->message);
    throw Error(failures[0].status, fmt::format("no candidate of `tune` can run; with {}: {}",
                                                name_of_candidate(order[0]), failures[0].message))
        .at(failures[0].where);
  }

  /// Long enough for any candidate that could be the best. While none has finished, it doubles with
  /// each that does not.
  [[nodiscard]] double hang_limit(const TuningRequest& request) const {
    constexpr double least = 10;
    constexpr double most = 640;
    if (request.timeout) return *request.timeout;
    if (const Trial* best = log_.best()) return std::max(least, 10 * best->result.seconds);
    double limit = least;
    for (const Trial& trial : log_.trials) {
      if (trial.result.hangs) limit = std::max(limit, std::min(2 * trial.result.seconds, most));
    }
    return limit;
  }

  TrialResult run_trial(TrialProcess& process, std::size_t number, const TuningRequest& request) {
    if (const auto& fault = tuning_.candidates[number].fault) {
      return {.status = Status::invalid, .message = fault->what(), .where = fault->where()};
    }
    const Trial* best = log_.best();
    TrialResult result = process.run(call_of(number), hang_limit(request),
                                     best != nullptr ? best->result.seconds : HUGE_VAL);
    if (result.status == Status::ok && !reference_) reference_ = number;
    if (!result.differs || !request.expected.empty()) return result;
    throw wrong(
        "the candidates of `tune` disagree, and without an `equivalent` none can be trusted: with "
        "{} (actual) and {} (expected), {}\nadd an `equivalent`, or `rtol` under `tune` if that is "
        "rounding",
        name_of_candidate(number),
        reference_ ? name_of_candidate(*reference_) : "its own first launch", result.message);
  }

  /// Runs the choice on this launch. While it fails, the next fastest takes its place.
  bool keeps_choice(TrialProcess& process, const TuningRequest& request) {
    const std::vector<Trial> before = log_.trials;
    const std::size_t chosen = log_.best()->candidate;
    if (request.expected.empty()) {
      const auto other = std::ranges::find_if(before, [&](const Trial& trial) {
        return trial.is_right() && trial.candidate != chosen;
      });
      if (other == before.end()) return true;
      run_trial(process, other->candidate, request);
    }
    while (const Trial* best = log_.best()) {
      TrialResult result = run_trial(process, best->candidate, request);
      if (result.status == Status::ok) return best->candidate == chosen;
      log_.trials[best - log_.trials.data()].result = std::move(result);
    }
    if (launches_ == 0) return false;
    // That is no fault of the choice. A residual, say, ends as nothing but rounding errors.
    const std::string& why =
        std::ranges::find(log_.trials, chosen, &Trial::candidate)->result.message;
    doubt_ = fmt::format("{}:{}: no candidate of `tune` is right at launch {}; with {}: {}",
                         call_->where.file, call_->where.line, launches_, name_of_candidate(chosen),
                         why.substr(0, why.find('\n')));
    log_.trials = before;
    checks_later_ = false;
    return true;
  }

  void try_candidates(TrialProcess& process, const TuningRequest& request) {
    std::vector<Trial>& trials = log_.trials;
    // The first that is right sets the results for the others, also after an interruption.
    const auto first = std::ranges::find_if(trials, &Trial::is_right);
    if (request.expected.empty() && first != trials.end() &&
        run_trial(process, first->candidate, request).status != Status::ok) {
      log_.forget();
    }
    const std::int64_t all = std::ssize(tuning_.candidates);
    const std::int64_t wanted = std::min(tuning_.trials.value_or(all), all);
    const std::vector<Coordinates> points =
        wanted < all ? coordinates_of(tuning_.candidates) : std::vector<Coordinates>();
    while (std::ssize(trials) <
           (log_.best() != nullptr ? wanted : std::min(all, 2 * wanted + 20))) {
      request.progress(std::ssize(trials), std::max(wanted, std::ssize(trials) + 1));
      const std::size_t number =
          wanted < all ? next_candidate(points, observations()) : trials.size();
      TrialResult result = run_trial(process, number, request);
      trials.push_back({number, std::move(result)});
      log_.save();
    }
    // One that was given up early may only be slow, and yet the fastest.
    for (Trial& trial : trials) {
      const Trial* best = log_.best();
      if (!trial.result.hangs || request.timeout ||
          (best != nullptr && trial.result.seconds >= best->result.seconds)) {
        continue;
      }
      trial.result = run_trial(process, trial.candidate, request);
    }
    request.progress(1, 1);
  }

  [[nodiscard]] std::vector<Observation> observations() const {
    std::vector<Observation> seen;
    seen.reserve(log_.trials.size());
    for (const Trial& trial : log_.trials) {
      seen.push_back(
          {trial.candidate, trial.is_right() ? std::optional(trial.result.seconds) : std::nullopt});
    }
    return seen;
  }

  /// A wrong result says more than a crash, and that more than a candidate that does not compile.
  [[noreturn]] void throw_none_right() {
    const Trial worst = *std::ranges::max_element(log_.trials, {}, [](const Trial& trial) {
      return std::pair(trial.result.status == Status::wrong, trial.result.status);
    });
    const std::size_t count = log_.trials.size();
    log_.forget();
    throw Error(worst.result.status,
                fmt::format("none of the {} candidates that `tune` tried is right; with {}: {}",
                            count, name_of_candidate(worst.candidate), worst.result.message));
  }

  void describe() {
    report::Tuning tuning{.candidates = std::ssize(tuning_.candidates),
                          .remembered = is_remembered_};
    if (log_.is_finished && log_.best() != nullptr)
      tuning.chosen = values_of(tuning_.candidates[log_.best()->candidate]);
    for (const Trial& trial : log_.trials) {
      tuning.trials.push_back(
          {values_of(tuning_.candidates[trial.candidate]), trial.result.status,
           trial.is_right() ? std::optional(1000 * trial.result.seconds) : std::nullopt,
           trial.result.message});
    }
    report_ = std::make_shared<const report::Tuning>(std::move(tuning));
  }

  std::shared_ptr<const ir::KernelCall> call_;
  const ir::KernelTuning& tuning_;
  backend::Context& context_;
  Options options_;
  TrialLog log_;
  std::unique_ptr<PreparedKernel>
      kernel_;                         ///< the chosen candidate, or before that any that compiles
  std::vector<std::size_t> operands_;  ///< of that candidate
  std::shared_ptr<const report::Tuning> report_;
  std::optional<std::size_t> reference_;  ///< whose results count as right, without an equivalent
  bool is_remembered_ = false;
  std::uint64_t launches_ = 0;  ///< since the start, or the last `rewind`
  std::uint64_t integers_ = 0;  ///< a hash of those at the first launch
  bool checks_later_ = false;
  bool was_tested_ = false;  ///< on arrays that can tell wrong results
  bool has_settled_ = false;
  std::string doubt_;  ///< a warning
};

}  // namespace

std::unique_ptr<PreparedKernel> prepare_tuned(std::shared_ptr<const ir::KernelCall> call,
                                              backend::Context& context, const Options& options) {
  return std::make_unique<TunedKernel>(std::move(call), context, options);
}

}  // namespace flowrun::kernel
