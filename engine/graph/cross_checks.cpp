#include "graph/cross_checks.hpp"

#include "core/text.hpp"
#include "graph/derived.hpp"
#include "graph/packed.hpp"
#include "graph/stages.hpp"
#include "ops/functions/complex.hpp"

namespace flowrun::graph {
namespace {

void add_array_names(const ops::Value& value, const std::string& name,
                     std::vector<std::string>& names) {
  const auto* record = value.as<ops::Record>();
  if (record == nullptr) {
    names.resize(names.size() + ops::arrays_of(value).size(), name);
    return;
  }
  for (std::size_t i = 0; i < record->items.size(); ++i)
    add_array_names(record->items[i], name + '.' + record->names[i], names);
}

/// One for each array among a stage's results, such as "found.cells.area".
std::vector<std::string> array_names(const Binding& binding, const std::string& stage) {
  std::vector<std::string> names;
  for (const Result& result : binding.results) {
    add_array_names(result.value, result.name.empty() ? stage : stage + '.' + result.name, names);
  }
  // A plain number has an array as well, where it is all of a stage.
  if (names.empty() && std::ranges::all_of(binding.results, &std::string::empty, &Result::name))
    names.push_back(stage);
  return names;
}

/// Hands the bits of float16 arrays to a check as float32.
class WideningCheck final : public checks::Check, Sink {
 public:
  explicit WideningCheck(std::unique_ptr<checks::Check> check) : check_(std::move(check)) {}

  std::vector<Sink*> sinks() override { return {this}; }
  [[nodiscard]] std::optional<checks::Verdict> verdict() const override {
    return check_->verdict();
  }

 private:
  void take(std::int64_t first_row, std::span<const HostArray> rows) override {
    std::vector<HostArray> wide;
    std::ranges::transform(rows, std::back_inserter(wide), checks::widened);
    sink_.take(first_row, wide);
  }
  [[nodiscard]] bool takes_any_order() const override { return sink_.takes_any_order(); }
  bool end_pass() override { return sink_.end_pass(); }

  std::unique_ptr<checks::Check> check_;
  Sink& sink_ = *check_->sinks().front();
};

std::unique_ptr<checks::Check> widening(std::unique_ptr<checks::Check> check) {
  return std::make_unique<WideningCheck>(std::move(check));
}

/// Whether the array is the bits of a float16 within that value.
bool is_float16_in(const ops::Value& value, ir::ArrayId array) {
  if (const auto* record = value.as<ops::Record>()) {
    return std::ranges::any_of(record->items,
                               [&](const ops::Value& item) { return is_float16_in(item, array); });
  }
  return ops::is_half(value) && value.as<ops::Packed>()->array == array;
}

}  // namespace

void CrossChecks::add(const job::Text& name, const checks::Tolerances& tolerances,
                      CheckPurpose& purpose) {
  const std::string head = head_of(name.text);
  const Binding* binding = frame_.find(head);
  if (binding == nullptr || binding->stage == ir::none) {
    std::vector<std::string> known;
    for (const job::Stage& stage : frame_.draft.job.stages) known.push_back(stage.name.text);
    throw invalid("'cross_check' takes the name of a stage, and '{}' is {}{}", name.text,
                  binding == nullptr ? "none" : binding->noun, did_you_mean(head, known))
        .at(name.where);
  }
  if (!select_result(*binding, name.text))
    throw invalid("there is no '{}'; write '{}' alone", name.text, head).at(name.where);
  const std::vector<std::string> names = array_names(*binding, head);
  std::vector<std::size_t> results;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if ((names[i] + '.').starts_with(name.text + '.')) results.push_back(i);
  }
  add_judgements(binding->stage, results, tolerances, purpose);
}

void CrossChecks::add_the_rest() {
  const std::vector<ir::Stage>& stages = frame_.graph().stages;
  for (ir::StageId id = 0; id < stages.size(); ++id) {
    if (stages[id].role != ir::Role::stage || stages[id].parent != ir::none) continue;
    std::vector<std::size_t> results;
    for (std::size_t i = 0; i < stages[id].results.size(); ++i) {
      if (!checked_.contains(stages[id].results[i])) results.push_back(i);
    }
    if (results.empty()) continue;
    CheckPurpose purpose{"cross_check." + stages[id].name, stages[id].where};
    add_judgements(id, results, {}, purpose);
    frame_.draft.purposes.checks.push_back(std::move(purpose));
  }
  if (checked_.empty()) {
    throw cannot_run(
        "--cross-check compares stages, and the job has none; put its expressions under `stages`");
  }
}

const std::vector<ir::StageId>& CrossChecks::replicas_of(ir::StageId original) {
  Draft& draft = frame_.draft;
  if (replicas_.empty()) {
    backends_ = draft.options.all_backends();
    for (const job::Stage& stage : draft.job.stages) stages_.emplace(stage.name.text, &stage);
  }
  const auto [entry, is_new] = replicas_.try_emplace(original);
  if (!is_new) return entry->second;
  std::vector<ir::Stage>& stages = frame_.graph().stages;
  for (const std::string& backend : backends_) {
    Frame pinned = frame_;
    pinned.inheritance.role = ir::Role::replica;
    pinned.inheritance.pinned = backend;
    const auto replica = static_cast<ir::StageId>(stages.size());
    pinned.inheritance.replica_distance = replica - original;
    try {
      lower_stage(*stages_.at(stages[original].name), pinned);
    } catch (const NotRun&) {
      stages[replica].results.clear();  // the report says why its backend was passed over
    }
    draft.reads_swept = stages[original].swept;
    end_stages(replica, draft);
    entry->second.push_back(replica);
  }
  return entry->second;
}

void CrossChecks::add_judgements(ir::StageId original, const std::vector<std::size_t>& results,
                                 const checks::Tolerances& tolerances, CheckPurpose& purpose) {
  const std::vector<ir::StageId>& replicas = replicas_of(original);
  const std::vector<ir::Stage>& stages = frame_.graph().stages;
  const std::string& name = stages[original].name;
  const std::vector<std::string> names = array_names(*frame_.find(name), name);
  purpose.repeated = {name, original};
  for (const ir::StageId replica : replicas)
    purpose.repeated->replicas.push_back(stages[replica].name);
  for (const std::size_t result : results) {
    if (result >= stages[original].results.size()) continue;
    const ir::ArrayId array = stages[original].results[result];
    // The two arrays of one name are the parts of complex numbers, and are compared together.
    if (result > 0 && names[result - 1] == names[result]) continue;
    const bool is_pair = result + 1 < names.size() && names[result + 1] == names[result];
    ArrayType type = frame_.type_of(array);
    if (is_pair) {
      type.shape.push_back(2);
      checked_.insert(stages[original].results[result + 1]);
    }
    checks::Comparison comparison{type, type, tolerances};
    const bool is_half = std::ranges::any_of(frame_.find(name)->results, [&](const Result& each) {
      return is_float16_in(each.value, array);
    });
    if (is_half) {
      comparison.actual.dtype = comparison.expected.dtype = DType::float32;
      comparison.tolerances.rtol = tolerances.rtol.value_or(float16_rtol);
    }
    checked_.insert(array);
    for (const ir::StageId replica : replicas) {
      if (stages[replica].results.empty()) continue;
      const ir::ArrayId repeated = stages[replica].results[result];
      if (frame_.type_of(repeated) != frame_.type_of(array)) {
        throw wrong("'{}' is {}, and diverges on {}, where it is {}", names[result],
                    to_text(frame_.type_of(array)), stages[replica].backends.front(),
                    to_text(frame_.type_of(repeated)))
            .at(purpose.where)
            .in_stage(name);
      }
      std::vector arrays{array, repeated};
      if (is_pair)
        arrays = {array, stages[original].results[result + 1], repeated,
                  stages[replica].results[result + 1]};
      const auto compare = [comparison, is_half] {
        return is_half ? widening(checks::compare(comparison)) : checks::compare(comparison);
      };
      purpose.judgements.push_back({deliver(std::move(arrays), frame_.draft), compare,
                                    names[result], stages[replica].backends.front()});
    }
  }
}

}  // namespace flowrun::graph
