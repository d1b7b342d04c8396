#include "graph/blueprint.hpp"

#include <algorithm>

#include "graph/derived.hpp"
#include "graph/inputs.hpp"
#include "graph/order.hpp"
#include "graph/outputs.hpp"
#include "graph/stages.hpp"
#include "graph/validations.hpp"
#include "ir/guards.hpp"

namespace flowrun::graph {
namespace {

ops::Value param_value(const job::ParamValue& param) {
  if (const auto* number = std::get_if<Number>(&param.value)) return {*number};
  if (const auto* text = std::get_if<std::string>(&param.value)) return {*text};
  ops::List list;
  for (const job::ParamValue& item : std::get<std::vector<job::ParamValue>>(param.value)) {
    list.items.push_back(param_value(item));
  }
  return {std::move(list)};
}

void declare_names(const job::Job& job, const job::Params& params, Scope& scope) {
  for (const job::Param& param : params) {
    scope.define({param.name, param.where}, "a param", param_value(param.value));
    scope[param.name].param = &param;
    scope[param.name].swept = param.swept;
  }
  for (const job::Input& input : job.inputs) scope.declare(input.name, "an input");
  for (const job::Stage& stage : job.stages) scope.declare(stage.name, "a stage");
}

/// The job's own keys are evaluated as those of a stage around all others would be.
Inheritance job_defaults(const Frame& frame) {
  ir::Block unused;
  const Frame job =
      frame.within(frame.scope, unused).begin_stage({}, ir::Role::stage, frame.draft.job.defaults);
  frame.graph().stages.pop_back();
  return {.settings = job.inheritance.settings, .timeout = job.inheritance.timeout};
}

void lower_arrays(const Frame& frame, Scope& scope) {
  Draft& draft = frame.draft;
  const job::Job& job = draft.job;
  for (const std::size_t position : dependency_order(job.inputs, job.stages)) {
    const auto id = static_cast<ir::StageId>(frame.graph().stages.size());
    const bool is_input = position < job.inputs.size();
    const job::Stage* stage = is_input ? nullptr : &job.stages[position - job.inputs.size()];
    Binding& binding = scope[(is_input ? job.inputs[position].name : stage->name).text];
    draft.reads_swept = false;
    draft.reads_scaled.clear();
    if (is_input) {
      lower_input(job.inputs[position], frame, binding);
    } else {
      binding.results = lower_stage(*stage, frame).results;
      binding.stage = id;
      binding.scaled_input = draft.reads_scaled;
    }
    binding.swept = draft.reads_swept;
    end_stages(id, draft);
  }
}

}  // namespace

Blueprint build(const job::Job& job, const job::Params& params, const Options& options) try {
  Draft draft{job, options};
  Scope scope;
  declare_names(job, params, scope);
  Frame frame{draft, scope, draft.blueprint.graph.nodes};
  frame.inheritance = job_defaults(frame);
  lower_arrays(frame, scope);
  lower_checks(frame);
  lower_metrics(frame);
  lower_outputs(frame);

  Blueprint& blueprint = draft.blueprint;
  std::ranges::move(draft.numbering.check(blueprint.graph, draft.known.filtered_without_axes),
                    std::back_inserter(blueprint.warnings));
  ir::resolve_guards(blueprint.graph);
  blueprint.purposes = std::make_shared<const Purposes>(std::move(draft.purposes));
  return std::move(blueprint);
} catch (const Error& error) {
  throw error.at({job.path.string()});
}

}  // namespace flowrun::graph
