#include "graph/stages.hpp"

#include "graph/kernels.hpp"
#include "graph/loops.hpp"

namespace flowrun::graph {
namespace {

Lowered lower_expression(const job::Formula& formula, const Frame& frame) {
  const std::size_t first_own = frame.graph().arrays.size();
  return frame.read(formula, [&](const ops::Value& value, ops::Context& context) {
    ir::ArrayId array = ops::to_array(value, context);
    if (array < first_own) array = ops::copy_array(array, context);
    const bool stays_weak =
        ops::is_weak(value) || (is_weak_list(value) && weight_of(value) <= ops::max_tuple_items);
    return Lowered{{{"", stays_weak ? value : ops::Value{ops::Array{array}}}}, {array}};
  });
}

Lowered lower_body(const job::Stage& stage, const Frame& frame) {
  if (const auto* kernel = std::get_if<job::Kernel>(&stage.body)) {
    return lower_kernel(*kernel, stage.name.where, frame);
  }
  if (const auto* loop = std::get_if<job::Loop>(&stage.body)) {
    return lower_loop(*loop, stage.pass_counter, frame);
  }
  return lower_expression(std::get<job::Formula>(stage.body), frame);
}

/// The entries of `each` advance together, so all must have the first one's number of items.
void add_item(const job::Named& entry, const Frame& frame, ir::Each& each) {
  const ir::ArrayId whole = frame.array(entry.formula);
  ArrayType type = frame.type_of(whole);
  if (type.shape.empty()) {
    throw invalid("'each' runs over a first axis, and '{}' is a scalar; arange(n) counts to n",
                  entry.name.text)
        .at(entry.formula.where);
  }
  if (each.items.empty()) each.count = type.shape.front();
  if (type.shape.front() != each.count) {
    throw invalid(
        "the entries of 'each' advance together, but the first has {} items and '{}' has {}",
        each.count, entry.name.text, type.shape.front())
        .at(entry.formula.where);
  }
  type.shape.erase(type.shape.begin());
  each.items.push_back({whole, frame.graph().add_array(std::move(type))});
}

Lowered lower_each(const job::Stage& stage, const Frame& frame) {
  ir::Each each{.counter = frame.graph().counter_count++};
  Scope scope(&frame.scope);
  for (const job::Named& entry : stage.each) {
    add_item(entry, frame, each);
    scope.define(entry.name, "an item", {ops::Array{each.items.back().current}});
  }
  scope.define(stage.item_counter, "the counter",
               {ir::Varying(ir::Counter{each.counter, each.count})});
  const Lowered item = lower_body(stage, frame.within(scope, each.body));
  each.yields = item.arrays;

  Lowered stacked;
  for (std::size_t i = 0; i < item.arrays.size(); ++i) {
    ArrayType type = frame.type_of(item.arrays[i]);
    type.shape.insert(type.shape.begin(), each.count);
    stacked.add(item.results[i].name, frame.graph().add_array(std::move(type)));
  }
  frame.block.push_back({std::move(each), stacked.arrays, frame.stage});
  return stacked;
}

}  // namespace

Lowered lower_stage(const job::Stage& stage, const Frame& outer) try {
  const Frame frame = outer.begin_stage(stage.name, outer.inheritance.role, stage.settings);
  Lowered lowered = stage.each.empty() ? lower_body(stage, frame) : lower_each(stage, frame);
  frame.graph().stages[frame.stage].results = lowered.arrays;
  return lowered;
} catch (const Error& error) {
  throw error.at(stage.name.where).in_stage(outer.inheritance.prefix + stage.name.text);
}

}  // namespace flowrun::graph
