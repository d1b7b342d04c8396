#include "graph/loops.hpp"

#include <algorithm>

#include "graph/order.hpp"

namespace flowrun::graph {
namespace {

/// A state keeps its type. Only a plain number bends to it, or it to a scalar where it began as a
/// plain number, and never from float to integer.
ir::ArrayId next_state(const ops::Value& value, const std::string& name, const ArrayType& type,
                       bool began_weak, ops::Context& context) {
  if (ops::is_weak(value) && ops::weak_kind(value) <= ops::kind_of(type.dtype)) {
    return ops::fit_array(value, type, context);
  }
  const ir::ArrayId array = ops::to_array(value, context);
  const ArrayType next = context.type_of(array);
  if (next == type) return array;
  if (next.shape != type.shape) {
    throw invalid(
        "the state '{}' is {}, but its update is {}; a state keeps its shape, so start it "
        "from an array of the final one",
        name, to_text(type), to_text(next));
  }
  if (began_weak && ops::kind_of(next.dtype) <= ops::kind_of(type.dtype)) {
    return ops::cast_array({ops::Array{array}}, type.dtype, context);
  }
  throw invalid(
      "the state '{}' is {}, but its update is {}; a state keeps its dtype, so write "
      "{}(...) around the update, or {}(...) around the first value",
      name, to_text(type), to_text(next), name_of(type.dtype), name_of(next.dtype));
}

ir::ArrayId stop_condition(const ops::Value& value, ops::Context& context) {
  const ir::ArrayId array = ops::to_array(value, context);
  const ArrayType type = context.type_of(array);
  if (type.dtype == DType::boolean && type.count() == 1) return array;
  throw invalid("'until' must be one true or false value, not {}; {}", to_text(type),
                type.dtype == DType::boolean ? "wrap it in all(...) or any(...)"
                                             : "compare it, as in 'change < 1e-6'");
}

}  // namespace

Lowered lower_loop(const job::Loop& loop, const job::Text& counter, const Frame& frame) {
  ir::Graph& graph = frame.graph();
  ir::Loop node{.passes = frame.read(loop.repeat, "'repeat'", ops::to_count),
                .counter = graph.counter_count++,
                .may_exhaust = loop.may_exhaust};
  Scope scope(&frame.scope);
  scope.define(counter, "the counter", {ir::Varying(ir::Counter{node.counter, node.passes})});

  std::vector<bool> began_weak;
  for (const job::Named& state : loop.states) {
    const ir::ArrayId initial = frame.read(state.formula, [&](const auto& value, auto& context) {
      began_weak.push_back(ops::is_weak(value));
      return ops::to_array(value, context);
    });
    const ir::ArrayId current = graph.add_array(frame.type_of(initial));
    node.states.push_back({initial, current, current});
    scope.define(state.name, "a state", {ops::Array{current}});
  }

  const Frame pass = frame.within(scope, node.body);
  for (const job::Stage& stage : loop.stages) scope.declare(stage.name, "a stage");
  for (const std::size_t position : dependency_order({}, loop.stages)) {
    const job::Stage& stage = loop.stages[position];
    scope[stage.name.text].results = lower_stage(stage, pass).results;
  }
  for (const job::Named& update : loop.updates) {
    const auto is_updated = [&](const job::Named& state) {
      return state.name.text == update.name.text;
    };
    const auto i = std::ranges::find_if(loop.states, is_updated) - loop.states.begin();
    node.states[i].next = pass.read(update.formula, [&](const auto& value, auto& context) {
      return next_state(value, update.name.text, frame.type_of(node.states[i].current),
                        began_weak[i], context);
    });
  }
  if (loop.until) node.until = pass.read(*loop.until, stop_condition);

  Lowered lowered;
  for (std::size_t i = 0; i < node.states.size(); ++i) {
    lowered.add(loop.states[i].name.text, graph.add_array(frame.type_of(node.states[i].current)));
  }
  frame.block.push_back({std::move(node), lowered.arrays, frame.stage});
  return lowered;
}

}  // namespace flowrun::graph
