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
  /// The states of loops, and what has been assigned to them in place.
  std::unordered_set<ir::ArrayId> states;
  /// The states whose update is an assign() to themselves.
  std::unordered_set<ir::ArrayId> assigned_states;
  /// Filtered along the first of several axes only because the call has no `axes`.
  std::vector<ir::ArrayId> filtered_without_axes;
  /// What warn_of was given.
  std::vector<std::pair<ir::ArrayId, std::string>> warnings;

  /// For an array that something else may make in place of its node, as a kernel does.
  void forget(ir::ArrayId array) {
    values.erase(array);
    recipes.erase(array);
    ranges.erase(array);
  }
};

/// Numbers for the distinct elements of some arrays with one axis, in the order in which they
/// occur.
struct KeyNumbers {
  std::vector<ir::ArrayId> codes;   ///< int32, for each array
  ir::ArrayId elements = ir::none;  ///< that the numbers stand for
};

/// Finds what only a run can tell, by running the nodes that it needs at once. Before the run it
/// answers with stand-ins, so no dtype and no number of axes may depend on its answers.
class SizeFinder {
 public:
  virtual ~SizeFinder() = default;

  /// Whether the context's nodes are those of a loop's or an `each`'s body, lowered once.
  [[nodiscard]] virtual bool is_in_body(const Context& context) const = 0;
  /// Whether they are part of any turn, also of one that is lowered by itself.
  [[nodiscard]] virtual bool is_in_turn(const Context& context) const = 0;

  /// In the body of an `each`, an array without axes as a function of `index`. The body so far runs
  /// for all items. Nothing where that would cost too much, or the items have no part in it.
  virtual std::optional<Varying> number_by_item(ir::ArrayId array, Context& context) = 0;
  virtual HostArray elements_of(ir::ArrayId array, Context& context) = 0;
  /// The loops around it then run pass by pass, each with an `index` that is a plain number.
  virtual Number number_of(const Varying& number) = 0;
  /// Of each array, whose first axes are the mask's, the parts where the mask is true. For
  /// ir::none, their flat positions.
  virtual std::vector<ir::ArrayId> select(ir::ArrayId mask, const std::vector<ir::ArrayId>& arrays,
                                          Context& context) = 0;
  /// The arrays have one dtype. All NaNs count as equal, and so do both zeros.
  virtual KeyNumbers factorize(const std::vector<ir::ArrayId>& arrays, Context& context) = 0;
};

/// Where one call's random numbers come from.
struct Draw {
  Varying key;
  Varying first;  ///< the position of its first element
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

  /// Optional: one of the job's functions, which hides a built-in, or null.
  std::function<std::shared_ptr<const Callable>(const std::string& name)> function;
  /// Optional: for the next call that draws this many random numbers.
  std::function<Draw(std::int64_t count)> draw;
  SizeFinder* sizes = nullptr;  ///< without one, every size must be known before the run

  /// A copy, since adding arrays moves the graph's own.
  [[nodiscard]] ArrayType type_of(ir::ArrayId array) const { return graph.arrays[array]; }
};

}  // namespace flowrun::ops
