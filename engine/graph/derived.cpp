#include "graph/derived.hpp"

#include <algorithm>

#include "ops/functions/complex.hpp"
#include "ops/functions/tables.hpp"

namespace flowrun::graph {
namespace {

/// With one array for each of its parts.
ops::Value as_stored(ops::Value value, bool is_text, ops::Context& context) {
  if (auto* record = std::get_if<ops::Record>(&value.content)) {
    for (ops::Value& item : record->items) item = as_stored(std::move(item), is_text, context);
  }
  if (is_text && ops::needs_planes(value)) return {ops::Array{ops::to_array(value, context)}};
  return value.is<ops::Complex>() ? ops::Value{ops::packed(value, context)} : value;
}

}  // namespace

std::vector<ir::ArrayId> derive(const job::Text& name, ir::Role role, const Frame& outer,
                                const MakeArrays& make) {
  const std::size_t nodes = outer.block.size();
  const std::size_t first_own = outer.graph().arrays.size();
  outer.draft.reads_swept = false;
  const Frame frame = outer.begin_stage(name, role);
  std::vector<ir::ArrayId> arrays = make(frame);
  if (outer.block.size() == nodes && outer.graph().stages.size() == frame.stage + std::size_t{1}) {
    outer.graph().stages.pop_back();
    return arrays;
  }
  std::vector<ir::ArrayId> own;
  std::ranges::copy_if(arrays, std::back_inserter(own),
                       [&](ir::ArrayId array) { return array >= first_own; });
  frame.set_results(frame.stage, std::move(own));
  end_stages(frame.stage, outer.draft);
  return arrays;
}

ir::ArrayId derive(std::string name, const job::Formula& formula, const Frame& outer) {
  const auto make = [&](const Frame& frame) { return std::vector{frame.array(formula)}; };
  return derive({std::move(name), formula.where}, ir::Role::derived, outer, make).front();
}

ops::Value derive_value(std::string name, const job::Formula& formula, const Frame& outer,
                        bool is_text) {
  ops::Value value;
  derive({std::move(name), formula.where}, ir::Role::derived, outer, [&](const Frame& frame) {
    value = frame.read(formula, [&](const ops::Value& given, ops::Context& context) {
      return as_stored(ops::as_arrays(given, context), is_text, context);
    });
    return ops::arrays_of(value);
  });
  return value;
}

std::size_t deliver(std::vector<ir::ArrayId> arrays, Draft& draft) {
  auto& deliveries = draft.blueprint.graph.deliveries;
  const ir::StageId stage = draft.makers.at(arrays.back());
  deliveries.push_back({stage, std::move(arrays)});
  return deliveries.size() - 1;
}

void end_stages(ir::StageId first, Draft& draft) {
  auto& stages = draft.blueprint.graph.stages;
  if (first == stages.size()) return;
  for (const ir::ArrayId array : stages[first].results) draft.makers.emplace(array, first);
  for (std::size_t id = first; id < stages.size(); ++id) stages[id].swept = draft.reads_swept;
}

}  // namespace flowrun::graph
