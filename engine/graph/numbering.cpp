#include "graph/numbering.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "formats/glob.hpp"

namespace flowrun::graph {
namespace {

void require_in_step(const Numbering::Glob& first, const Numbering::Glob& second) {
  const auto is_by_position = [](const Numbering::Glob& glob) {
    return lowercase(glob.spec.pair.value_or("")) == "position";
  };
  if (is_by_position(first) || is_by_position(second) || first.names.size() != second.names.size())
    return;
  const auto item = formats::first_out_of_step(first.names, second.names);
  if (!item) return;
  throw invalid(
      "the files of '{}' and '{}' are out of step: item {} pairs {} with {}; look for a missing or "
      "an extra file{}",
      first.spec.name, second.spec.name, *item, first.names[*item], second.names[*item],
      formats::readings_hint(second.spec, {{"pair: position", "if they do belong together"}}))
      .at(second.where);
}

}  // namespace

void Numbering::add_glob(Glob glob, ir::ArrayId array) {
  origins_[array] = glob.spec.name;
  globs_[origins_[array]] = std::move(glob);
}

std::vector<std::string> Numbering::check(const ir::Graph& graph,
                                          std::span<const ir::ArrayId> filtered) {
  if (globs_.empty()) return {};
  follow(graph, graph.nodes);
  for (const auto& [glob, array] : labels_) {
    if (origins_.contains(array)) pair_up(glob, origins_[array]);
  }
  for (const auto& [first, second] : pairs_) require_in_step(globs_[first], globs_[second]);

  std::vector<std::string> warnings;
  std::set<ir::StageId> warned;
  for (const ir::ArrayId array : filtered) {
    if (!stages_.contains(array) || globs_[origins_[array]].names.size() == 1) continue;
    const ir::Stage& stage = graph.stages[stages_[array]];
    if (stage.role == ir::Role::replica || !warned.insert(stages_[array]).second) continue;
    std::vector<std::string> axes;
    while (axes.size() + 1 < graph.arrays[array].shape.size())
      axes.push_back(std::to_string(axes.size() + 1));
    warnings.push_back(fmt::format(
        "{0}:{1}: a filter in '{2}' has no `axes`, so it mixes neighbouring files of '{3}'; write "
        "axes=({4}{5}) to keep them apart, or axes=(0, {4}) to confirm it",
        stage.where.file, stage.where.line, stage.name, origins_[array], joined(axes),
        axes.size() == 1 ? "," : ""));
  }
  return warnings;
}

void Numbering::follow(const ir::Graph& graph, const ir::Block& block) {
  for (const ir::Node& node : block) {
    if (const auto* loop = std::get_if<ir::Loop>(&node.operation)) {
      for (const ir::Loop::State& state : loop->states) {
        if (origins_.contains(state.initial))
          origins_.emplace(state.current, origins_[state.initial]);
      }
    }
    if (const ir::Block* body = ir::body_of(node)) follow(graph, *body);
    for (const ir::ArrayId operand : ir::operands_of(node)) {
      if (!origins_.contains(operand)) continue;
      const std::string glob = origins_[operand];
      const std::span<const std::int64_t> item = std::span(graph.arrays[operand].shape).subspan(1);
      for (const ir::ArrayId result : node.results) {
        // The mean of N frames of N rows has the shape of one frame, and no axis of files.
        const Shape& shape = graph.arrays[result].shape;
        if (shape.empty() || shape.front() != globs_[glob].length ||
            std::ranges::equal(shape, item))
          continue;
        pair_up(origins_.try_emplace(result, glob).first->second, glob);
        stages_[result] = node.stage;
      }
    }
  }
}

void Numbering::pair_up(const std::string& first, const std::string& second) {
  if (first != second) pairs_.insert(std::minmax(first, second));
}

}  // namespace flowrun::graph
