// Expressions, groups, and the calls of the job's functions.
#include "graph/stages.hpp"

#include <algorithm>

#include "graph/kernels.hpp"
#include "graph/order.hpp"
#include "job/functions.hpp"
#include "job/source_text.hpp"
#include "ops/function.hpp"
#include "ops/functions/complex.hpp"
#include "ops/functions/tables.hpp"
#include "ops/masked.hpp"

namespace flowrun::graph {
namespace {

bool stays_weak(const ops::Value& value) {
  return ops::is_weak(ops::real_of(value)) ||
         (is_weak_list(value) && weight_of(value) <= ops::max_tuple_items);
}

Lowered lower_expression(const job::Formula& formula, const Frame& frame) try {
  const std::size_t first_own = frame.graph().arrays.size();
  const ops::Value value = frame.inner_value(formula);
  if (ops::holds_masked(value)) return {{{"", value}}, ops::arrays_of(value)};
  ops::Context context = frame.context();
  // A lone text is more likely a param that was meant to be computed, which to_array explains.
  ops::Value arrays = value.is<std::string>()
                          ? ops::Value{ops::Array{ops::to_array(value, context)}}
                          : ops::as_arrays(value, context);
  if (auto* array = std::get_if<ops::Array>(&arrays.content);
      array != nullptr && array->id < first_own) {
    array->id = ops::copy_array(array->id, context);
  }
  return {{{"", stays_weak(value) ? value : arrays}}, ops::arrays_of(arrays)};
} catch (const Error& error) {
  throw error.at(formula.where);
}

ops::Value returned(const job::Formula& formula, const Frame& frame) try {
  const ops::Value value = frame.inner_value(formula);
  ops::Context context = frame.context();
  return value.is<ops::List>() && !stays_weak(value) ? ops::as_arrays(value, context) : value;
} catch (const Error& error) {
  throw error.at(formula.where);
}

Lowered lower_group(const job::Group& group, const Frame& frame) {
  Scope scope(&frame.scope);
  const Frame inner = frame.within(scope, frame.block);
  lower_inner_stages(group.stages, inner, scope);
  return lower_returns(group, inner);
}

/// Whether a stage of a function has no key that only a stage of its own could obey.
bool is_plain(const job::Stage& stage) {
  const job::Settings& keys = stage.settings;
  return stage.each.empty() && !keys.backends && !keys.device && !keys.wraps && !keys.fuse &&
         !keys.timeout;
}

/// Plain expressions are written into the caller's stage, so the call costs nothing. A kernel or a
/// loop gets a stage inside that one.
std::vector<Result> inline_stage(const job::Stage& stage, const Frame& frame) {
  const auto* formula = std::get_if<job::Formula>(&stage.body);
  if (formula != nullptr && is_plain(stage)) return {{"", frame.inner_value(*formula)}};
  return lower_stage(stage, frame).results;
}

ops::Value inline_body(const job::Stage& body, const Frame& caller, Scope& scope) {
  Frame frame = caller.within(scope, caller.block);
  const auto* group = std::get_if<job::Group>(&body.body);
  const int call = ++frame.counts().calls[body.name.text];
  job::Text name{body.name.text + (call == 1 ? "" : fmt::format("#{}", call)), body.name.where};
  if (group == nullptr || !is_plain(body)) {
    if (call == 1 ||
        (group == nullptr && is_plain(body) && std::holds_alternative<job::Formula>(body.body))) {
      return value_of(inline_stage(body, frame), "");
    }
    job::Stage renamed = body;
    renamed.name = std::move(name);
    return value_of(inline_stage(renamed, frame), "");
  }
  frame.inheritance.prefix += name.text + '.';
  for (const job::Stage& stage : group->stages) scope.declare(stage.name, "a stage");
  for (const std::size_t position : dependency_order({}, group->stages)) {
    const job::Stage& stage = group->stages[position];
    scope[stage.name.text].results = inline_stage(stage, frame);
  }
  std::vector<Result> results;
  results.reserve(group->results.size());
  for (const job::Named& result : group->results)
    results.push_back({result.name.text, frame.inner_value(result.formula)});
  if (results.size() > 1 || results[0].name.empty()) return value_of(results, "");
  return {ops::Record{{results[0].name}, {results[0].value}}};
}

/// Counts a call against the limits on nesting and on the work of writing calls out.
void count_call(const job::Function& function, const Frame& frame) {
  std::size_t& operations = frame.draft.called_operations;
  if (frame.inheritance.call_depth == 0) operations = 0;
  operations += job::operation_count(function.body);
  if (frame.inheritance.call_depth == job::max_call_depth) {
    throw invalid("functions call each other at most {} deep, and none may be recursive",
                  job::max_call_depth);
  }
  if (operations > job::max_call_operations) {
    throw invalid(
        "a call comes to over {} operations with its functions written out; use a loop with "
        "'repeat'",
        job::max_call_operations);
  }
}

ops::Value call_function(const job::Function& function, const Frame& caller, const Location& where,
                         const ops::Call::Arguments& arguments) try {
  count_call(function, caller);
  Frame frame = caller;
  ++frame.inheritance.call_depth;
  const ir::Role role = frame.graph().stages[frame.stage].role;
  frame.inheritance.role = role == ir::Role::input ? ir::Role::derived : role;
  const job::Text& name = function.body.name;
  Scope scope;
  for (const auto& [parameter, value] : arguments)
    scope.define({parameter, name.where}, "a parameter", value);
  const std::size_t first_site = frame.graph().sites.size();
  ops::Value result = inline_body(function.body, frame, scope);
  for (ir::TrapSite& site : std::span(frame.graph().sites).subspan(first_site)) {
    if (site.stage != frame.stage) continue;
    site.remedy += fmt::format("\n  in {}() of {}:{}", name.text, name.where.file, name.where.line);
  }
  return result;
} catch (const Error& error) {
  if (error.where().file.empty() || where.file.empty()) throw;
  throw Error(error.status(), fmt::format("{}\n  in {}(), called at {}:{}", error.what(),
                                          function.body.name.text, where.file, where.line))
      .at(error.where())
      .in_stage(error.stage());
}

}  // namespace

std::shared_ptr<const ops::Callable> callable_of(const job::Function& function, const Frame& frame,
                                                 const Location& where) {
  // It may be handed on, and be called where this frame is gone.
  const auto call = [&function, &draft = frame.draft, inheritance = frame.inheritance, where](
                        std::vector<ops::Value> values, const std::vector<std::string>& keywords,
                        ops::Context& context) {
    const Scope nothing;
    Frame caller{draft, nothing, context.block, context.stage, inheritance};
    if (draft.reading != nullptr && draft.reading->stage == context.stage)
      caller.inheritance = draft.reading->inheritance;
    ops::Context defaults = caller.context(where);
    const ops::Signature signature{function.signature, function.parameters, function.defaults,
                                   function.parameters.size()};
    return call_function(function, caller, where,
                         ops::bind_arguments(signature, std::move(values), keywords, defaults));
  };
  return std::make_shared<const ops::Callable>(
      ops::Callable{function.body.name.text, function.parameters, call});
}

void lower_inner_stages(const std::vector<job::Stage>& stages, const Frame& frame, Scope& scope) {
  for (const job::Stage& stage : stages) scope.declare(stage.name, "a stage");
  for (const std::size_t position : dependency_order({}, stages)) {
    scope[stages[position].name.text].results = lower_stage(stages[position], frame).results;
  }
}

Lowered lower_returns(const job::Group& group, const Frame& frame) {
  Lowered lowered;
  for (const job::Named& result : group.results)
    lowered.add(result.name.text, returned(result.formula, frame));
  return lowered;
}

Lowered lower_body(const job::Stage& stage, const Frame& frame) {
  if (const auto* kernel = std::get_if<job::Kernel>(&stage.body)) {
    return lower_kernel(*kernel, stage.name.where, frame);
  }
  if (const auto* loop = std::get_if<job::Loop>(&stage.body)) {
    return lower_loop(*loop, stage.pass_counter, frame);
  }
  if (const auto* group = std::get_if<job::Group>(&stage.body)) return lower_group(*group, frame);
  return lower_expression(std::get<job::Formula>(stage.body), frame);
}

Lowered lower_stage(const job::Stage& stage, const Frame& outer) try {
  const Frame frame = outer.begin_stage(stage.name, outer.inheritance.role, stage.settings);
  Lowered lowered = stage.each.empty() ? lower_body(stage, frame) : lower_each(stage, frame);
  frame.set_results(frame.stage, lowered.arrays, lowered.results);
  return lowered;
} catch (const Error& error) {
  throw error.at(stage.name.where).in_stage(outer.inheritance.prefix + stage.name.text);
}

}  // namespace flowrun::graph
