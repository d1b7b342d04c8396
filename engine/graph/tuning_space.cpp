#include "graph/tuning_space.hpp"

#include <algorithm>

namespace flowrun::graph {
namespace {

constexpr std::size_t most_combinations = 1'000'000;
constexpr std::size_t most_candidates = 100'000;

/// `float` and `uint4`, which a define may name without quotes.
bool is_c_type(std::string_view name) {
  static constexpr std::array<std::string_view, 7> types{"char",  "short",  "int", "long",
                                                         "float", "double", "half"};
  if (name.starts_with('u')) name.remove_prefix(1);
  name = name.substr(0, name.find_last_not_of("123468") + 1);
  return std::ranges::find(types, name) != types.end();
}

}  // namespace

ops::Value define_value(const job::Formula& formula, const Frame& frame) {
  if (is_c_type(formula.text) && frame.find(formula.text) == nullptr) return {formula.text};
  return frame.value(formula);
}

TuningSpace::TuningSpace(const job::Kernel& kernel, const Frame& frame) : frame_(frame) {
  if (!kernel.tuning) {
    points_.emplace_back();
    return;
  }
  const job::Tuning& tuning = *kernel.tuning;
  std::size_t combinations = 1;
  for (const job::Tuning::Axis& axis : tuning.axes) {
    add_axis(axis);
    combinations *= values_.back().size();
    if (combinations > (tuning.where ? most_combinations : most_candidates)) {
      throw invalid(
          "'tune' takes at most {} combinations, and {} of them as candidates; list fewer values",
          most_combinations, most_candidates)
          .at(axis.name.where);
    }
  }
  for (std::size_t number = 0; number < combinations; ++number) {
    Point point(names_.size());
    for (std::size_t axis = point.size(), rest = number; axis-- > 0; rest /= values_[axis].size()) {
      point[axis] = rest % values_[axis].size();
    }
    if (!tuning.where || holds(*tuning.where, point)) points_.push_back(std::move(point));
    if (points_.size() > most_candidates) {
      throw invalid("'tune' takes at most {} candidates; list fewer values, or narrow 'where'",
                    most_candidates)
          .at(names_.front().where);
    }
  }
  if (points_.empty() && tuning.where) {
    throw invalid("'where' holds for none of the {} combinations", combinations)
        .at(tuning.where->where);
  }
}

void TuningSpace::add_axis(const job::Tuning::Axis& axis) try {
  names_.push_back(axis.name);
  std::vector<ops::Value>& values = values_.emplace_back();
  ops::Context context = frame_.context();
  for (const job::Formula& formula : axis.values) {
    const ops::Value value = define_value(formula, frame_);
    // A list within YAML's own list is one value, such as a local size.
    if (formula.text.empty()) {
      values.push_back(value);
    } else {
      std::ranges::copy(ops::items_of(value, "'values'", context), std::back_inserter(values));
    }
  }
  if (values.empty()) throw invalid("'{}' has no values to try", axis.name.text);
} catch (const Error& error) {
  throw error.at(axis.name.where);
}

bool TuningSpace::holds(const job::Formula& condition, const Point& point) const {
  const Scope scope = scope_at(point);
  ir::Block unused;
  const Number verdict = frame_.within(scope, unused).read(condition, "'where'", ops::to_number);
  if (const bool* flag = std::get_if<bool>(&verdict)) return *flag;
  throw invalid("'where' is true or false, not {}; compare it", to_text(verdict))
      .at(condition.where);
}

Scope TuningSpace::scope_at(const Point& point) const {
  Scope scope(&frame_.scope);
  for (std::size_t axis = 0; axis < point.size(); ++axis) {
    scope.define(names_[axis], "a tuned name", values_[axis][point[axis]]);
  }
  return scope;
}

std::vector<std::size_t> TuningSpace::axes_read_by(const job::Argument& argument) const {
  std::vector<std::string> read;
  const auto add = [&](const job::Formula& formula) {
    std::ranges::copy(job::free_names(*formula.tree), std::back_inserter(read));
  };
  if (argument.formula) add(*argument.formula);
  if (argument.fill) add(*argument.fill);
  for (const job::Named& field : argument.fields) add(field.formula);
  std::vector<std::size_t> axes;
  for (std::size_t axis = 0; axis < names_.size(); ++axis) {
    if (std::ranges::count(read, names_[axis].text) > 0) axes.push_back(axis);
  }
  return axes;
}

}  // namespace flowrun::graph
