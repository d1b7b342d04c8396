// Follows the first axis of each glob through the graph, to find the globs whose files a job pairs
// up one to one, and the filters that run across files.
#pragma once

#include <map>
#include <set>
#include <span>
#include <unordered_map>

#include "formats/input.hpp"
#include "ir/graph.hpp"

namespace flowrun::graph {

class Numbering {
 public:
  struct Glob {
    formats::InputSpec spec;
    Location where;
    std::vector<std::string> names;  ///< as formats::Input has them
    std::int64_t length = 0;         ///< of its first axis
  };

  void add_glob(Glob glob, ir::ArrayId array);
  /// An output names the items of an array after a glob's files.
  void add_label(const std::string& glob, ir::ArrayId array) { labels_.emplace_back(glob, array); }

  /// Call once, on the finished graph. Throws an Error for paired globs that are out of step, and
  /// returns a warning for each stage where one of `filtered` spans the files of a glob.
  std::vector<std::string> check(const ir::Graph& graph, std::span<const ir::ArrayId> filtered);

 private:
  void follow(const ir::Graph& graph, const ir::Block& block);
  void pair_up(const std::string& first, const std::string& second);

  std::map<std::string, Glob> globs_;
  /// The glob whose files an array's first axis still runs over.
  std::unordered_map<ir::ArrayId, std::string> origins_;
  std::unordered_map<ir::ArrayId, ir::StageId> stages_;  ///< that make those arrays
  std::vector<std::pair<std::string, ir::ArrayId>> labels_;
  std::set<std::pair<std::string, std::string>> pairs_;
};

}  // namespace flowrun::graph
