#include "graph/numbering.hpp"

#include <algorithm>

#include "formats/input.hpp"

namespace flowrun::graph {

void Numbering::add_glob(const std::string& name, ir::ArrayId array,
                         std::shared_ptr<const std::vector<std::string>> stems) {
  stems_[name] = std::move(stems);
  origins_[array] = name;
}

std::vector<std::string> Numbering::warnings(const ir::Graph& graph) {
  if (stems_.size() < 2) return {};
  for (const ir::Node& node : graph.nodes) follow(graph, node);
  for (const auto& [glob, array] : labels_) {
    if (origins_.contains(array)) pair_up(glob, origins_[array]);
  }
  std::vector<std::string> all;
  for (const auto& [first, second] : pairs_) {
    auto warning = formats::numbering_warning(first, *stems_[first], second, *stems_[second]);
    if (warning) all.push_back(std::move(*warning));
  }
  return all;
}

void Numbering::follow(const ir::Graph& graph, const ir::Node& node) {
  for (const ir::ArrayId operand : ir::operands_of(node)) {
    if (!origins_.contains(operand)) continue;
    const std::string glob = origins_[operand];
    for (const ir::ArrayId result : node.results) {
      const Shape& shape = graph.arrays[result].shape;
      if (shape.empty() || shape.front() != std::ssize(*stems_[glob])) continue;
      pair_up(origins_.try_emplace(result, glob).first->second, glob);
    }
  }
}

void Numbering::pair_up(const std::string& first, const std::string& second) {
  if (first != second) pairs_.insert(std::minmax(first, second));
}

}  // namespace flowrun::graph
