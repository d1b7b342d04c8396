// The combinations of values that a kernel's `tune` lists.
#pragma once

#include "graph/frame.hpp"

namespace flowrun::graph {

/// As an expression, except that a C type such as `float4` is text without quotes.
ops::Value define_value(const job::Formula& formula, const Frame& frame);

class TuningSpace {
 public:
  using Point = std::vector<std::size_t>;  ///< a position among each name's values

  /// Without `tune` there are no names, and one point. `frame` must outlive it.
  TuningSpace(const job::Kernel& kernel, const Frame& frame);

  [[nodiscard]] const std::vector<job::Text>& names() const { return names_; }
  /// Those for which `where` holds; at least one.
  [[nodiscard]] const std::vector<Point>& points() const { return points_; }
  [[nodiscard]] const ops::Value& value_at(std::size_t axis, const Point& point) const {
    return values_[axis][point[axis]];
  }
  [[nodiscard]] Scope scope_at(const Point& point) const;
  /// The positions of the names that an argument's expressions read.
  [[nodiscard]] std::vector<std::size_t> axes_read_by(const job::Argument& argument) const;

 private:
  void add_axis(const job::Tuning::Axis& axis);
  [[nodiscard]] bool holds(const job::Formula& condition, const Point& point) const;

  const Frame& frame_;
  std::vector<job::Text> names_;
  std::vector<std::vector<ops::Value>> values_;
  std::vector<Point> points_;
};

}  // namespace flowrun::graph
