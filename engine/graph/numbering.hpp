// Finds the globs whose files a job pairs up one to one, and warns where their numbers differ.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <unordered_map>

#include "ir/graph.hpp"

namespace flowrun::graph {

class Numbering {
 public:
  void add_glob(const std::string& name, ir::ArrayId array,
                std::shared_ptr<const std::vector<std::string>> stems);
  /// An output names the items of an array after a glob's files.
  void add_label(const std::string& glob, ir::ArrayId array) { labels_.emplace_back(glob, array); }

  /// Call once, on the finished graph.
  std::vector<std::string> warnings(const ir::Graph& graph);

 private:
  void follow(const ir::Graph& graph, const ir::Node& node);
  void pair_up(const std::string& first, const std::string& second);

  std::map<std::string, std::shared_ptr<const std::vector<std::string>>> stems_;
  /// The glob whose files an array's first axis still runs over.
  std::unordered_map<ir::ArrayId, std::string> origins_;
  std::vector<std::pair<std::string, ir::ArrayId>> labels_;
  std::set<std::pair<std::string, std::string>> pairs_;
};

}  // namespace flowrun::graph
