#include "run/pieces.hpp"

#include <algorithm>
#include <set>

#include "run/measurements.hpp"

namespace flowrun::run {
namespace {

/// Every piece lists and places all stages so far, but only these have anything to do in it.
std::set<std::string_view> stages_at_work(const ir::Graph& graph) {
  std::set<std::string_view> names;
  ir::for_each_node(graph.nodes, [&](const ir::Node& node) {
    if (std::holds_alternative<ir::Literal>(node.operation)) return;
    const bool is_stored = std::holds_alternative<ir::Read>(node.operation) &&
                           graph.stages[node.stage].role != ir::Role::input;
    for (ir::StageId id = node.stage; id != ir::none && !is_stored; id = graph.stages[id].parent)
      names.insert(graph.stages[id].name);
  });
  return names;
}

template <class Item, class Key = std::identity>
void add_new(std::vector<Item>& all, const std::vector<Item>& more, Key key = {}) {
  for (const Item& item : more) {
    if (std::ranges::count(all, std::invoke(key, item), key) == 0) all.push_back(item);
  }
}

void add_work(report::Stage& total, const report::Stage& piece) {
  if (total.launches == 0 && total.fused_into.empty() && piece.launches > 0) {
    total.backend = piece.backend;
    total.mode = piece.mode;
    total.reason = piece.reason;
    total.devices = piece.devices;
    total.skipped = piece.skipped;
  } else if (total.backend != piece.backend && (piece.launches > 0 || !piece.fused_into.empty())) {
    total.backend = total.mode = "mixed";
    total.reason = "its parts before and after a size was found run on different backends";
    add_new(total.devices, piece.devices, &report::DeviceShare::name);
  }
  total.launches += piece.launches;
  if (total.launches > 0) total.fused_into.clear();
  total.bytes_touched += piece.bytes_touched;
  total.bytes_transferred += piece.bytes_transferred;
  total.time_ms.compile += piece.time_ms.compile;
  total.time_ms.transfer += piece.time_ms.transfer;
  total.time_ms.run += piece.time_ms.run;
  total.time_ms.read += piece.time_ms.read;
  if (piece.iterations) total.iterations = total.iterations.value_or(0) + *piece.iterations;
  if (piece.range) total.range = piece.range;
  if (!piece.batching.empty()) total.batching = piece.batching;
  total.used_equivalent |= piece.used_equivalent;
  add_new(total.uses, piece.uses);
  add_new(total.warnings, piece.warnings);
}

}  // namespace

Pieces::Pieces(Session& outermost, std::deque<Session>& inner, backend::Registry& registry,
               Options options, std::int64_t budget, Observer& observer, report::Report& report)
    : outermost_(outermost),
      inner_(inner),
      registry_(registry),
      options_(std::move(options)),
      budget_(budget),
      observer_(observer),
      report_(report) {
  options_.sweep.clear();
  options_.continues = true;
  observer.run_begins();
}

void Pieces::run(const ir::Graph& graph, std::span<Sink* const> sinks, bool nests) {
  const std::size_t depth = depth_;
  if (depth > inner_.size()) inner_.emplace_back(registry_);
  Options options = options_;
  if (depth > 0 || nests) options.memory = budget_ >> (depth + (nests ? 1 : 0));
  report::Report piece;
  ++depth_;
  try {
    (depth == 0 ? outermost_ : inner_[depth - 1]).run(graph, sinks, options, observer_, piece);
  } catch (...) {
    depth_ = depth;
    add(graph, std::move(piece));
    if (depth == 0) describe(graph);
    throw;
  }
  depth_ = depth;
  add(graph, std::move(piece));
  if (depth == 0) describe(graph);
}

void Pieces::add(const ir::Graph& graph, report::Report piece) {
  const std::set<std::string_view> at_work = stages_at_work(graph);
  for (auto* list : {&piece.inputs, &piece.stages, &piece.derived}) {
    for (report::Stage& stage : *list) {
      const bool works = at_work.contains(stage.name);
      Entry& entry = entries_[stage.name];
      if (!entry.has_worked) {
        entry = {std::move(stage), works};
      } else if (works) {
        add_work(entry.stage, stage);
      }
    }
  }
  for (const std::string& warning : piece.warnings) warn_once(report_, warning);
  report::Memory& memory = report_.memory;
  memory.budget_bytes = std::max(memory.budget_bytes, piece.memory.budget_bytes);
  memory.planned_peak_bytes = std::max(memory.planned_peak_bytes, piece.memory.planned_peak_bytes);
  if (depth_ == 0) std::ranges::move(piece.memory.passes, std::back_inserter(memory.passes));
}

void Pieces::describe(const ir::Graph& graph) {
  report_.inputs.clear();
  report_.stages.clear();
  report_.derived.clear();
  // A stage of an `each` may be lowered for all items, and again for each.
  std::set<std::string_view> listed;
  for (const ir::Stage& stage : graph.stages) {
    const auto found = entries_.find(stage.name);
    if (found == entries_.end() || !listed.insert(stage.name).second) continue;
    auto& list = stage.role == ir::Role::stage   ? report_.stages
                 : stage.role == ir::Role::input ? report_.inputs
                                                 : report_.derived;
    list.push_back(found->second.stage);
  }
}

}  // namespace flowrun::run
