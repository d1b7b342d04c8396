#include "graph/cross_checks.hpp"

#include <numeric>

#include "core/text.hpp"
#include "graph/derived.hpp"
#include "graph/stages.hpp"

namespace flowrun::graph {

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
  std::vector<std::size_t> results(binding->results.size());
  std::iota(results.begin(), results.end(), 0);
  if (head != name.text) results = {select_result(*binding, name.text)};
  add_trials(binding->stage, results, tolerances, purpose);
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
    add_trials(id, results, {}, purpose);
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
    lower_stage(*stages_.at(stages[original].name), pinned);
    // The stages inside a loop follow it in the same order both times.
    for (ir::StageId id = replica; id < stages.size(); ++id) {
      stages[id].original = original + (id - replica);
    }
    draft.reads_swept = stages[original].swept;
    end_stages(replica, draft);
    entry->second.push_back(replica);
  }
  return entry->second;
}

void CrossChecks::add_trials(ir::StageId original, const std::vector<std::size_t>& results,
                             const checks::Tolerances& tolerances, CheckPurpose& purpose) {
  const std::vector<ir::StageId>& replicas = replicas_of(original);
  const std::vector<ir::Stage>& stages = frame_.graph().stages;
  const std::string& name = stages[original].name;
  purpose.repeated = {name, original};
  for (const ir::StageId replica : replicas)
    purpose.repeated->replicas.push_back(stages[replica].name);
  for (const std::size_t result : results) {
    const ir::ArrayId array = stages[original].results[result];
    const std::string& part = frame_.find(name)->results[result].name;
    const checks::Comparison comparison{frame_.type_of(array), frame_.type_of(array), tolerances};
    checked_.insert(array);
    for (const ir::StageId replica : replicas) {
      purpose.trials.push_back({deliver({array, stages[replica].results[result]}, frame_.draft),
                                [comparison] { return checks::compare(comparison); },
                                part.empty() ? name : fmt::format("{}.{}", name, part),
                                stages[replica].backends.front()});
    }
  }
}

}  // namespace flowrun::graph
