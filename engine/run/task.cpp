#include "run/task.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "plan/plan.hpp"

namespace flowrun::run {
namespace {

/// Each result written once, and each operand read once, or as far as a program gets through it.
std::int64_t least_traffic(const ir::Node& node, std::span<const ArrayType> arrays) {
  const auto* primitive = std::get_if<ir::Primitive>(&node.operation);
  std::int64_t indices = max_elements;
  if (primitive != nullptr && !ir::programs_of(*primitive).empty()) {
    indices = element_count(ir::programs_of(*primitive).front()->extents);
  }
  std::int64_t bytes = 0;
  for (const ir::ArrayId result : node.results) bytes += arrays[result].bytes();
  for (const ir::ArrayId operand : ir::operands_of(node)) {
    bytes += std::min(arrays[operand].count(), indices) * size_of(arrays[operand].dtype);
  }
  return bytes;
}

/// Such as "pass 7 of item 2".
std::string turn_text(std::span<const Repetition> within) {
  std::vector<std::string> parts;
  for (auto turn = within.rbegin(); turn != within.rend(); ++turn) {
    parts.push_back(fmt::format("{} {}", turn->is_pass ? "pass" : "item", turn->index));
  }
  return joined(parts, " of ");
}

}  // namespace

Task::Task(const ir::Node& to_run, const std::optional<Slab>& origin, const ir::Graph& graph,
           std::span<const ArrayType> arrays)
    : node(to_run), slab(origin), view(plan::viewed_by(to_run, graph)) {
  if (const ir::Block* block = ir::body_of(node)) {
    // Literals stay from turn to turn, so that they are uploaded once.
    std::vector<ir::ArrayId> kept = ir::exits_of(node);
    for (const ir::Node& inner : *block) {
      if (std::holds_alternative<ir::Literal>(inner.operation)) kept.push_back(inner.results[0]);
    }
    auto last_uses = plan::last_uses(*block, kept);
    body.reserve(block->size());
    for (const ir::Node& inner : *block) {
      auto& its_last_uses = last_uses[body.size()];
      body.emplace_back(inner, std::nullopt, graph, arrays).released = std::move(its_last_uses);
    }
  } else if (view == nullptr) {
    bytes_touched = least_traffic(node, arrays);
    if (const auto* primitive = std::get_if<ir::Primitive>(&node.operation)) {
      descriptor = std::make_unique<ir::Descriptor>(*primitive, node.results, arrays);
    }
  }
}

std::vector<flowrun_binding> nominal_bindings(const ir::Descriptor& descriptor) {
  std::vector<flowrun_binding> bindings;
  bindings.reserve(descriptor.arguments().size());
  for (const auto& argument : descriptor.arguments())
    bindings.push_back({nullptr, argument.offset});
  return bindings;
}

Error trap_error(const flowrun_trap& trap, const Task& task, std::span<const Repetition> within,
                 const ir::Graph& graph) {
  const auto programs = ir::programs_of(std::get<ir::Primitive>(task.node.operation));
  const ir::SiteId id = programs.empty() ? ir::none : task.descriptor->site_of(trap.instruction);
  if (id == ir::none) return cannot_run("the backend reports a trap where nothing is checked");
  const ir::TrapSite& site = graph.sites[id];

  Shape position = unravel(trap.position, programs.back()->extents);
  if (task.slab) position[task.slab->axis] += task.slab->start;
  std::string place = position.empty() ? "" : " at position " + to_text(position);
  if (!within.empty()) place += " in " + turn_text(within);
  const ir::Stage& stage = graph.stages[site.stage];
  return wrong("{}{}; {}", site.cause, place, site.remedy).at(stage.where).in_stage(stage.name);
}

Error kernel_error(const Error& error, std::span<const Repetition> within) {
  if (within.empty() || error.status() == Status::error) return error;
  const std::string message = fmt::format("in {}, {}", turn_text(within), error.what());
  return Error(error.status(), message).at(error.where());
}

}  // namespace flowrun::run
