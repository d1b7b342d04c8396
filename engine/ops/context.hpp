// Where an expression is evaluated: the graph that grows, and the names in scope.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "core/interval.hpp"
#include "formats/axes.hpp"
#include "ir/graph.hpp"
#include "ops/value.hpp"

namespace flowrun::ops {

enum class Overflow { error, wrap };

/// What is known of one graph's arrays before the run: the elements of the small ones that follow
/// from literals alone, such as a filter's weights, and bounds on integers.
struct KnownArrays {
  std::unordered_map<ir::ArrayId, HostArray> values;
  std::unordered_map<ir::ArrayId, ir::Node> recipes;  ///< worked out only when asked for
  std::unordered_map<ir::ArrayId, Interval> ranges;
  std::unordered_set<ir::ArrayId> cast_from_integers;
  std::unordered_map<ir::ArrayId, formats::Axes> file_axes;  ///< of each file input
  /// Filtered along the first of several axes only because the call has no `axes`.
  std::vector<ir::ArrayId> filtered_without_axes;

  /// For an array that something else may make in place of its node, as a kernel does.
  void forget(ir::ArrayId array) {
    values.erase(array);
    recipes.erase(array);
    ranges.erase(array);
  }
};

struct Context {
  ir::Graph& graph;
  ir::Block& block;    ///< new nodes go to its end
  KnownArrays& known;  ///< the same one for all of a graph
  ir::StageId stage = ir::none;
  Overflow overflow = Overflow::error;
  /// The value of a name, dotted as written, or nothing where the job does not define it: `pi`,
  /// `inf`, `nan` and the dtypes are tried next. It may throw, and may add nodes.
  std::function<std::optional<Value>(const std::string& name)> lookup;
  /// Optional: the names in scope, to suggest one for a misspelling.
  std::function<std::vector<std::string>()> names;
  /// Optional: "; " and what else the job means by an unknown name, or nothing.
  std::function<std::string(const std::string& name)> hint;

  /// A copy, since adding arrays moves the graph's own.
  [[nodiscard]] ArrayType type_of(ir::ArrayId array) const { return graph.arrays[array]; }
};

}  // namespace flowrun::ops
