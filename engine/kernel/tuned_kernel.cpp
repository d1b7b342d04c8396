// A kernel stage with `tune`: finds the fastest candidate whose results are right, and then runs
// it.

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iomanip>
#include <map>
#include <random>

#include "core/machine.hpp"
#include "core/text.hpp"
#include "kernel/compiled_kernel.hpp"
#include "kernel/search.hpp"
#include "kernel/source.hpp"
#include "kernel/trial_process.hpp"
#include "report/text.hpp"

namespace flowrun::kernel {
namespace {

struct Trial {
  std::size_t candidate = 0;
  TrialResult result;

  [[nodiscard]] bool is_right() const { return result.status == Status::ok; }
};

/// The finished trials of one tuning, in a file of the user's cache that is replaced after each.
class TrialLog {
 public:
  explicit TrialLog(std::string_view key) : file_(cache_folder("tuning")) {
    if (file_) *file_ /= fmt::format("{:016x}.trials", hash_of(key));
  }

  /// Reads what this or another run has found. A file that is damaged counts as none.
  void load(std::size_t candidates) {
    std::ifstream file(file_.value_or(""));
    std::size_t count = 0;
    bool was_finished = false;
    if (!(file >> was_finished >> count) || count > candidates) return;
    std::vector<Trial> kept(count);
    for (auto& [candidate, result] : kept) {
      unsigned status = 0;
      file >> candidate >> status >> result.seconds >> result.hangs >> result.identity >>
          std::quoted(result.message);
      result.status = static_cast<Status>(status);
      if (!file || candidate >= candidates || status > 3) return;
    }
    trials = std::move(kept);
    is_finished = was_finished;
  }

  void save() const {
    if (!file_) return;
    const std::string draft = fmt::format("{}.{}", file_->string(), gettid());
    std::ofstream file(draft);
    file << is_finished << ' ' << trials.size() << '\n';
    for (const auto& [candidate, result] : trials) {
      file << fmt::format("{} {} {} {:d} {} ", candidate, static_cast<int>(result.status),
                          result.seconds, result.hangs, result.identity)
           << std::quoted(result.message) << '\n';
    }
    file.close();
    std::error_code ignored;  // it would only be tuned again
    std::filesystem::rename(draft, *file_, ignored);
  }

  void forget() {
    trials.clear();
    is_finished = false;
    save();
  }

  /// Null where none is right.
  [[nodiscard]] const Trial* best() const {
    const Trial* best = nullptr;
    for (const Trial& trial : trials) {
      if (trial.is_right() && (best == nullptr || trial.result.seconds < best->result.seconds))
        best = &trial;
    }
    return best;
  }

  std::vector<Trial> trials;
  bool is_finished = false;

 private:
  std::optional<std::filesystem::path> file_;
};

/// All that a choice depends on, short of the compiler's settings and the arrays' values.
std::string tuning_key(const ir::KernelCall& call, const backend::DeviceInfo& device) {
  const ir::KernelTuning& tuning = *call.tuning;
  const WholeSource whole = resolve_includes(call);
  std::string key = joined({std::string(version()), device.name, device.driver, call.entry,
                            whole.options, whole.text, tuning.formulas},
                           "\n");
  key += fmt::format("{} {} {}", tuning.trials.value_or(0), tuning.rtol.value_or(-1),
                     tuning.atol.value_or(-1));
  for (const ir::KernelArgument& argument : call.arguments) {
    key += fmt::format("\n{}.{} {} {}", argument.name, argument.field,
                       static_cast<int>(argument.kind), to_text(argument.type));
  }
  for (const ir::KernelCandidate& candidate : tuning.candidates) {
    const ir::KernelRange& range = candidate.range;
    key += fmt::format("\n{} {} {}", static_cast<int>(range.policy), to_text(range.global),
                       to_text(range.local));
    for (const auto* defines : {&candidate.values, &candidate.defines}) {
      for (const ir::KernelDefine& define : *defines)
        key += ' ' + define.name + '=' + literal_of(define);
    }
  }
  return key;
}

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

class TunedKernel final : public PreparedKernel {
 public:
  TunedKernel(std::shared_ptr<const ir::KernelCall> call, backend::Context& context,
              const Options& options)
      : call_(std::move(call)),
        tuning_(*call_->tuning),
        context_(context),
        options_(options),
        log_(tuning_key(*call_, context.device())) {
    if (!recall()) take(first_that_compiles());
    describe(true);
  }

  [[nodiscard]] Launch launch() const override { return kernel_->launch(); }
  [[nodiscard]] const backend::DeviceInfo& device() const override { return kernel_->device(); }
  [[nodiscard]] std::string identity() const override { return kernel_->identity(); }
  [[nodiscard]] bool needs_tuning() const override { return !log_.is_finished; }
  [[nodiscard]] std::shared_ptr<const report::Tuning> tuning() const override { return report_; }

  [[nodiscard]] std::vector<std::string> warnings() const override {
    std::vector<std::string> all = kernel_->warnings();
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

  void tune(const TuningRequest& request) override try {
    if (recall() && log_.is_finished) return describe(false);  // by another lane, meanwhile
    TrialProcess process(context_, request.counters);
    process.set_arrays(request.arrays, request.expected, {tuning_.rtol, tuning_.atol});
    try_candidates(process, request);
    describe(false);
    if (log_.best() == nullptr) throw_none_right();
    take(log_.best()->candidate);
    log_.is_finished = true;
    log_.save();
    describe(false);
  } catch (const Error& error) {
    throw error.at(call_->where);
  }

  std::vector<backend::DeviceArray> run(std::vector<backend::DeviceArray> arrays,
                                        ir::Counters counters, std::int64_t planned,
                                        const Timers& timers) override {
    return kernel_->run(chosen_of(std::move(arrays)), counters, planned, timers);
  }

  std::int64_t prepare_batches(const Batching& batching) override {
    Batching own = batching;
    own.differs = chosen_of(batching.differs);
    return kernel_->prepare_batches(own);
  }

  std::int64_t run_items(const Items& items, const Timers& timers) override {
    return kernel_->run_items({items.count, items.counters, chosen_of(items.arrays), items.results},
                              timers);
  }

  void settle() override { kernel_->settle(); }
  void rewind(const Rerun& rerun) override { kernel_->rewind(rerun); }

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
    if (!result.differs || !request.expected.empty()) return result;
    const auto first = std::ranges::find_if(log_.trials, &Trial::is_right);
    throw wrong(
        "the candidates of `tune` disagree, and without an `equivalent` none can be trusted: with "
        "{} "
        "(actual) and {} (expected), {}\nadd an `equivalent`, or `rtol` under `tune` if that is "
        "rounding",
        name_of_candidate(number),
        first != log_.trials.end() ? name_of_candidate(first->candidate) : "its own first launch",
        result.message);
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

  void describe(bool is_remembered) {
    report::Tuning tuning{.candidates = std::ssize(tuning_.candidates),
                          .remembered = is_remembered && log_.is_finished};
    if (log_.is_finished) tuning.chosen = values_of(tuning_.candidates[log_.best()->candidate]);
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
};

}  // namespace

std::unique_ptr<PreparedKernel> prepare_tuned(std::shared_ptr<const ir::KernelCall> call,
                                              backend::Context& context, const Options& options) {
  return std::make_unique<TunedKernel>(std::move(call), context, options);
}

}  // namespace flowrun::kernel
