#include "graph/blueprint.hpp"

#include <algorithm>
#include <deque>

#include "core/machine.hpp"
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
    binding.is_deferred = !draft.attempt(fmt::format("stages.{}", position), [&] {
      if (is_input) {
        lower_input(job.inputs[position], frame, binding);
      } else {
        binding.results = lower_stage(*stage, frame).results;
        binding.stage = id;
        binding.scaled_input = draft.reads_scaled;
      }
    });
    binding.swept = draft.reads_swept;
    end_stages(id, draft);
  }
}

void warn_of_unread_params(const job::Job& job, const Scope& scope,
                           std::vector<std::string>& warnings) {
  for (const job::SweepAxis& axis : job.sweep) {
    const job::Param& param = job.params[axis.param];
    // A sample sheet serves by its columns.
    const bool varies = axis.source ? axis.source->is_glob : axis.values.size() > 1;
    if (!varies || scope.find(param.name)->is_read) continue;
    warnings.push_back(
        fmt::format("'{0}' is swept, but nothing reads it, so its points give the same results; "
                    "for replicates with other random numbers, write 'seed: {0}'",
                    param.name));
  }
}

void lower_job(Draft& draft, const job::Params& params) {
  Scope scope;
  declare_names(draft.job, params, scope);
  Frame frame{draft, scope, draft.blueprint.graph.nodes};
  draft.top = &frame;
  frame.inheritance = job_defaults(frame);
  // A fault in the seed shows even where nothing is random, but that is no use of its params.
  static_cast<void>(frame.seed_bits());
  for (const job::Param& param : params) scope[param.name].is_read = false;
  lower_arrays(frame, scope);
  lower_checks(frame);
  lower_metrics(frame);
  lower_outputs(frame);
  lower_warnings(frame);

  Blueprint& blueprint = draft.blueprint;
  if (draft.options.wanted.empty() && std::ranges::none_of(draft.outcomes, [](const auto& outcome) {
        return outcome.second.has_value();
      })) {
    warn_of_unread_params(draft.job, scope, blueprint.warnings);
  }
  std::ranges::move(draft.numbering.check(blueprint.graph, draft.known.filtered_without_axes),
                    std::back_inserter(blueprint.warnings));
  draft.cutter.drop_finished_results(blueprint.graph);
  ir::resolve_guards(blueprint.graph);
  blueprint.purposes = std::make_shared<const Purposes>(std::move(draft.purposes));
  draft.top = nullptr;
}

/// Throws the first fault that every stand-in gives alike, where at least two have got that far.
void require_no_sure_fault(const std::deque<Draft>& drafts) {
  std::map<std::string, std::vector<std::string>> messages;
  for (const Draft& draft : drafts) {
    for (const auto& [entry, fault] : draft.outcomes)
      messages[entry].push_back(fault ? fault->describe() : "");
  }
  for (const Draft& draft : drafts) {
    for (const auto& [entry, fault] : draft.outcomes) {
      const std::vector<std::string>& all = messages[entry];
      if (fault && all.size() > 1 && std::ranges::count(all, all[0]) == std::ssize(all))
        throw Error(*fault);
    }
  }
}

/// The draft that got furthest, with what differs between the stand-ins left open.
Blueprint outline_of(std::deque<Draft>& drafts) {
  const auto successes = [](const Draft& draft) {
    return std::ranges::count_if(draft.outcomes,
                                 [](const auto& outcome) { return !outcome.second; });
  };
  Draft& best = *std::ranges::max_element(drafts, {}, successes);
  Blueprint outline = best.blueprint;
  outline.has_open_sizes = true;
  outline.has_open_paths = best.lacks_outputs;
  outline.least_output_bytes = 0;
  for (const Draft& other : drafts) {
    for (const auto& [name, description] : other.blueprint.descriptions) {
      if (description.results) outline.descriptions[name].note(*description.results);
    }
    outline.has_open_paths |=
        !other.lacks_outputs && other.blueprint.output_paths != outline.output_paths;
    for (const std::filesystem::path& file : other.blueprint.kernel_files) {
      if (std::ranges::count(outline.kernel_files, file) == 0) outline.kernel_files.push_back(file);
    }
  }
  if (outline.has_open_paths) outline.output_paths.clear();
  return outline;
}

}  // namespace

std::int64_t Options::budget() const { return memory.value_or(usable_memory() / 5 * 4); }

void StageDescription::note(const std::vector<ArrayType>& types) {
  if (!results) results = types;
  for (std::size_t i = 0; i < std::min(types.size(), results->size()); ++i) {
    Shape& shape = (*results)[i].shape;
    for (std::size_t axis = 0; axis < std::min(shape.size(), types[i].shape.size()); ++axis) {
      if (shape[axis] != types[i].shape[axis]) shape[axis] = open_size;
    }
  }
}

Blueprint build(const job::Job& job, const job::Params& params, const Options& options) try {
  const auto inputs = std::make_shared<OpenInputs>();
  std::deque<Draft> drafts;
  for (const std::int64_t stand_in : stand_ins) {
    Draft& draft = drafts.emplace_back(job, options, *inputs);
    draft.cutter.stand_in = stand_in;
    draft.blueprint.kernel_files = job.included;
    lower_job(draft, params);
    if (draft.cutter.questions == 0) return std::move(draft.blueprint);
  }
  require_no_sure_fault(drafts);
  Blueprint outline = outline_of(drafts);
  outline.inputs = inputs;
  return outline;
} catch (const Error& error) {
  throw error.at({job.path.string()});
}

Blueprint build_in_pieces(const job::Job& job, const job::Params& params, const Options& options,
                          const Blueprint& outline, const RunPiece& run_piece) try {
  Draft draft(job, options, *outline.inputs, run_piece);
  lower_job(draft, params);
  return std::move(draft.blueprint);
} catch (const DependsOnTurn&) {
  throw invalid("a kernel's 'local' size cannot depend on values that its group's size decides")
      .at({job.path.string()});
} catch (const Error& error) {
  throw error.at({job.path.string()});
}

}  // namespace flowrun::graph
