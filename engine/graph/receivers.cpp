#include "graph/receivers.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <mutex>

#include "core/text.hpp"
#include "formats/registry.hpp"
#include "graph/packed.hpp"
#include "graph/purposes.hpp"
#include "report/failure.hpp"

namespace flowrun::graph {

class MetricSink final : public Sink {
 public:
  void take(std::int64_t /*first_row*/, std::span<const HostArray> rows) override {
    value_ = rows.front().at(0);
  }
  [[nodiscard]] const std::optional<Number>& value() const { return value_; }

 private:
  std::optional<Number> value_;
};

/// Counts the NaNs and infinities on their way to an output, by the item whose file they go to.
class NonFiniteCounter final : public Sink {
 public:
  NonFiniteCounter(Sink& writer, bool is_per_item) : writer_(writer), is_per_item_(is_per_item) {}

  void take(std::int64_t first_row, std::span<const HostArray> rows) override {
    for (const HostArray& array : is_first_pass_ ? rows : rows.first(0)) {
      // An array without axes comes again with every slab.
      if (array.shape().empty() && first_row != 0) continue;
      if (!is_computed(array.dtype()) || is_float(array.dtype())) count(first_row, array);
    }
    writer_.take(first_row, rows);
  }
  [[nodiscard]] bool takes_any_order() const override { return writer_.takes_any_order(); }
  bool end_pass() override {
    is_first_pass_ = false;
    return writer_.end_pass();
  }

  void add_to(report::File& file, std::int64_t item) const {
    const auto found = counts_.find(item);
    if (found == counts_.end()) return;
    file.nan += found->second.nan;
    file.infinite += found->second.infinite;
  }

 private:
  void count(std::int64_t first_row, const HostArray& array) {
    const std::int64_t items = is_per_item_ ? whole_slab(array.shape()).count : 1;
    for (std::int64_t item = 0; item < items; ++item) {
      const std::int64_t size = array.type().count() / items;
      const checks::NonFinite found =
          checks::count_non_finite(array, item * size, (item + 1) * size);
      if (found.nan == 0 && found.infinite == 0) continue;
      const std::lock_guard lock(mutex_);
      checks::NonFinite& total = counts_[is_per_item_ ? first_row + item : 0];
      total.nan += found.nan;
      total.infinite += found.infinite;
    }
  }

  Sink& writer_;
  bool is_per_item_;
  bool is_first_pass_ = true;
  std::mutex mutex_;
  std::map<std::int64_t, checks::NonFinite> counts_;
};

namespace {

/// Of the arrays of one of an output's deliveries; none where the graph has them all as they are.
std::vector<DType> unpacked_dtypes(const OutputPurpose& output, std::size_t delivery) {
  const auto is_packed = [](const formats::OutputPart& part) {
    const auto* type = std::get_if<ArrayType>(&part.content);
    return type != nullptr && !is_computed(type->dtype);
  };
  if (std::ranges::none_of(output.spec.parts, is_packed)) return {};
  const auto deliveries = output.is_file
                              ? formats::deliveries_of(output.spec)
                              : std::vector<std::vector<std::size_t>>(delivery + 1, {delivery});
  std::vector<DType> dtypes;
  for (const std::size_t part : deliveries[delivery])
    dtypes.push_back(std::get<ArrayType>(output.spec.parts[part].content).dtype);
  return dtypes;
}

using StagesByName = std::unordered_map<std::string_view, const report::Stage*>;

StagesByName stages_by_name(const report::Report& report) {
  StagesByName stages;
  for (const report::Stage& stage : report.stages) stages.emplace(stage.name, &stage);
  for (const report::Stage& stage : report.derived) stages.emplace(stage.name, &stage);
  return stages;
}

std::string backend_of(const std::string& stage, const StagesByName& stages) {
  return stages.contains(stage) ? stages.at(stage)->backend : "";
}

/// Why a cross-check has no second backend, where it has none.
std::optional<std::string> lack_of_backend(const Repeated& repeated, const StagesByName& stages) {
  std::vector<std::string> reasons;
  for (const std::string& name : repeated.replicas) {
    if (!backend_of(name, stages).empty()) return std::nullopt;
    if (!stages.contains(name)) continue;
    for (const report::Skipped& skipped : stages.at(name)->skipped) {
      reasons.push_back(fmt::format("{}: {}", skipped.backend, skipped.reason));
    }
  }
  return fmt::format(
      "no second backend can run it, so there is nothing to compare ({}); give a kernel an "
      "`equivalent`, or list only other stages as `cross_check` under `validate`",
      joined(reasons, "; "));
}

using Judges = std::vector<std::unique_ptr<checks::Check>>;

/// Nothing where no judgement came to an end, or where the run broke off before one had failed.
std::optional<report::Validation> validation_of(const CheckPurpose& check, const Judges& judges,
                                                const StagesByName& stages, bool broke_off) {
  report::Validation validation{.name = check.name, .passed = true};
  std::vector<std::string> messages;
  std::size_t judged = 0;
  for (std::size_t i = 0; i < judges.size(); ++i) {
    const std::optional<checks::Verdict> verdict = judges[i]->verdict();
    if (verdict) ++judged;
    if (!verdict || verdict->mismatches == 0) continue;
    validation.passed = false;
    validation.mismatches = std::max(validation.mismatches, verdict->mismatches);
    const Judgement& judgement = check.judgements[i];
    messages.push_back(
        !check.repeated ? verdict->message
                        : fmt::format("'{}' on {} (actual) diverges from {} (expected): {}",
                                      judgement.result, backend_of(check.repeated->stage, stages),
                                      judgement.backend, verdict->message));
  }
  if (judged == 0 || (validation.passed && broke_off && judged < judges.size()))
    return std::nullopt;
  validation.message = joined(messages, "\n");
  return validation;
}

struct Failure {
  const CheckPurpose* check = nullptr;
  std::string message;
};

/// It leads with the first stage that diverges, since that may be why the other checks fail.
Error failed_checks(const std::vector<Failure>& failures) {
  const auto order = [](const Failure& failure) {
    return failure.check->repeated ? failure.check->repeated->id : ir::none;
  };
  const Failure& first = *std::ranges::min_element(failures, {}, order);
  const auto& repeated = first.check->repeated;
  std::vector<std::string> others;
  for (const Failure& failure : failures) {
    if (&failure != &first) others.push_back(fmt::format("'{}'", failure.check->name));
  }
  return wrong("check '{}' failed{}: {}{}", first.check->name,
               repeated ? ", and this is the first stage that diverges" : "", first.message,
               others.empty() ? "" : "\nalso failed: " + joined(others))
      .at(first.check->where)
      .in_stage(repeated ? repeated->stage : "");
}

void note_column_kinds(const formats::OutputSpec& spec, report::File& file) {
  const formats::KnownFormat* format = formats::find_format(spec.path, {});
  if (format == nullptr || format->mapping != formats::Mapping::columns) return;
  for (const formats::OutputPart& part : spec.parts) {
    if (!part.is_text() && std::get<ArrayType>(part.content).dtype != DType::boolean) continue;
    std::ranges::move(column_names(part, std::filesystem::path(spec.path).stem()),
                      std::back_inserter(part.is_text() ? file.text_columns : file.bool_columns));
  }
}

}  // namespace

struct Receivers::State {
  const Blueprint& blueprint;
  const Purposes& purposes;
  std::vector<Sink*> sinks;
  std::vector<Judges> judges;
  std::vector<MetricSink> metrics;
  std::vector<MetricSink> warnings;
  std::deque<UnpackingSink> unpackers;
  std::vector<std::unique_ptr<formats::OutputWriter>> writers;
  std::map<std::size_t, NonFiniteCounter> counters;  ///< by delivery

  void close_outputs(report::Report& report) const;
  void judge(report::Report& report) const;
};

Receivers::Receivers(const Blueprint& blueprint, const std::filesystem::path& staging)
    : state_(std::make_unique<State>(State{blueprint, *blueprint.purposes})) {
  const Purposes& purposes = state_->purposes;
  std::vector<Sink*>& all = state_->sinks;
  all.resize(blueprint.graph.deliveries.size());
  for (const CheckPurpose& check : purposes.checks) {
    Judges& judges = state_->judges.emplace_back();
    for (const Judgement& judgement : check.judgements) {
      std::ranges::copy(judges.emplace_back(judgement.make())->sinks(),
                        &all[judgement.first_delivery]);
    }
  }
  state_->metrics.resize(purposes.metrics.size());
  for (std::size_t i = 0; i < purposes.metrics.size(); ++i) {
    all[purposes.metrics[i].delivery] = &state_->metrics[i];
  }
  state_->warnings.resize(purposes.warnings.size());
  for (std::size_t i = 0; i < purposes.warnings.size(); ++i) {
    all[purposes.warnings[i].delivery] = &state_->warnings[i];
  }
  for (const OutputPurpose& output : purposes.outputs) {
    auto& writer = *state_->writers.emplace_back(
        output.open ? output.open(staging) : formats::open_output(output.spec, staging));
    for (std::size_t i = 0; i < output.delivery_count; ++i) {
      const std::size_t delivery = output.first_delivery + i;
      const bool is_per_item = output.spec.item_paths.has_value();
      all[delivery] = &writer.sink(i);
      if (output.is_file) {
        all[delivery] =
            &state_->counters.try_emplace(delivery, *all[delivery], is_per_item).first->second;
      }
      if (auto dtypes = unpacked_dtypes(output, i); !dtypes.empty()) {
        all[delivery] = &state_->unpackers.emplace_back(*all[delivery], std::move(dtypes));
      }
    }
  }
}

Receivers::~Receivers() = default;

std::span<Sink* const> Receivers::sinks() const { return state_->sinks; }

void Receivers::finish(report::Report& report) {
  for (std::size_t i = 0; i < state_->metrics.size(); ++i) {
    const auto& value = state_->metrics[i].value();
    if (!value) continue;
    const std::string& name = state_->purposes.metrics[i].name;
    report.metrics.push_back({name, *value});
    if (!std::isfinite(to_double(*value))) {
      report.warnings.push_back(fmt::format(
          "the metric '{}' is {}; look for a division by zero, the log of 0, or NaN in the inputs",
          name, std::isnan(to_double(*value)) ? "NaN" : "infinite"));
    }
  }
  for (std::size_t i = 0; i < state_->warnings.size(); ++i) {
    const auto& count = state_->warnings[i].value();
    if (!count || !ir::is_true(*count)) continue;
    const std::string text =
        fmt::format(fmt::runtime(state_->purposes.warnings[i].name), to_text(*count));
    if (std::ranges::count(report.warnings, text) == 0) report.warnings.push_back(text);
  }
  state_->judge(report);
  state_->close_outputs(report);
}

void Receivers::State::judge(report::Report& report) const {
  if (purposes.checks.empty()) return;
  const bool broke_off = report.error.has_value();
  const StagesByName stages = stages_by_name(report);
  std::vector<Failure> failures;
  for (std::size_t i = 0; i < judges.size(); ++i) {
    const CheckPurpose& check = purposes.checks[i];
    auto validation = validation_of(check, judges[i], stages, broke_off);
    if (validation && !validation->passed) failures.push_back({&check, validation->message});
    if (validation) report.validations.push_back(std::move(*validation));
    if (!validation && !check.repeated) {
      fail(report, cannot_run("check '{}' never received its values", check.name).at(check.where));
    }
  }
  try {
    if (!broke_off) review_cross_checks(blueprint, report);
  } catch (const Error& error) {
    fail(report, error);
  }
  if (!failures.empty()) fail(report, failed_checks(failures));
}

void Receivers::State::close_outputs(report::Report& report) const {
  for (std::size_t i = 0; i < writers.size(); ++i) {
    try {
      const OutputPurpose& output = purposes.outputs[i];
      std::unordered_map<std::string, std::int64_t> items;
      for (std::string& path : formats::paths_of(output.spec))
        items.emplace(std::move(path), std::ssize(items));
      for (formats::WrittenFile& file : writers[i]->close()) {
        const std::int64_t item = items[file.path];
        report.outputs.push_back({std::move(file.path), std::move(file.checksum)});
        if (!output.spec.item_paths) note_column_kinds(output.spec, report.outputs.back());
        for (std::size_t part = 0; part < output.delivery_count; ++part) {
          counters.at(output.first_delivery + part).add_to(report.outputs.back(), item);
        }
      }
    } catch (const Error& error) {
      fail(report, error.at(purposes.outputs[i].where));
    }
  }
}

void describe_stages(const Blueprint& blueprint, report::Report& report) {
  for (auto* list : {&report.inputs, &report.stages, &report.derived}) {
    for (report::Stage& stage : *list) {
      const auto found = blueprint.descriptions.find(stage.name);
      if (found == blueprint.descriptions.end()) continue;
      const StageDescription& known = found->second;
      if (known.results) stage.results = *known.results;
      if (known.iterations) stage.iterations = known.iterations;
      if (!known.batching.empty()) stage.batching = known.batching;
    }
  }
}

void review_cross_checks(const Blueprint& blueprint, report::Report& report) {
  const StagesByName stages = stages_by_name(report);
  for (const CheckPurpose& check : blueprint.purposes->checks) {
    const auto lack = check.repeated ? lack_of_backend(*check.repeated, stages) : std::nullopt;
    if (!lack) continue;
    throw cannot_run("check '{}': {}", check.name, *lack)
        .at(check.where)
        .in_stage(check.repeated->stage);
  }
}

}  // namespace flowrun::graph
