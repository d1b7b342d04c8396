// Slices and single indices only move a view. Arrays of indices gather from it.
#include "ops/functions/indexing.hpp"

#include <algorithm>
#include <cmath>

#include "ops/evaluate.hpp"
#include "ops/functions/ranges.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

/// A weak whole number, which may vary.
Varying whole_weak(const Value& value, std::string_view what, Context& context) {
  const Varying number = is_weak(value) ? as_varying(value) : to_number(value, what, context);
  const Varying whole = ir::converted(number, NumberKind::integer);
  if (number.kind() != NumberKind::real) return whole;
  return ir::required(
      whole, ir::compute(FLOWRUN_OP_EQ, whole, number),
      fmt::format("{} must be a whole number, not {{}}; // divides without a fraction", what),
      {number});
}

Varying from_the_front(const Varying& place, std::int64_t extent) {
  return ir::choose(place < Integer{0}, place + Integer{extent}, place);
}

/// From 0 to extent - 1.
Varying place_in(std::int64_t extent, const Value& index, Context& context) {
  if (is_weak(index) && weak_kind(index) == NumberKind::boolean) {
    throw invalid("a bool cannot be an index; write where(flag, 1, 0)");
  }
  const Varying place = whole_weak(index, "an index", context);
  return ir::required(
      from_the_front(place, extent), ir::within(place, -extent, extent - 1),
      fmt::format("the index {{}} is out of range for an axis of length {}; indices count from 0",
                  extent),
      {place});
}

struct ResolvedSlice {
  Run run;
  std::int64_t step = 1;
};

ResolvedSlice resolve_slice(const Slice& slice, std::int64_t extent, Context& context) {
  const std::int64_t step =
      slice.step.is<None>() ? 1 : to_integer(slice.step, "a slice's step", context);
  if (step == 0) throw invalid("a slice's step cannot be 0");
  const Interval limits = step > 0 ? Interval{0, extent} : Interval{-1, extent - 1};
  const auto bound = [&](const Value& given, bool at_low_end) -> Varying {
    if (given.is<None>()) return at_low_end ? limits.low : limits.high;
    const Varying place = from_the_front(whole_weak(given, "a slice's bound", context), extent);
    return ir::compute(FLOWRUN_OP_MIN, ir::compute(FLOWRUN_OP_MAX, place, limits.low), limits.high);
  };
  const Varying start = bound(slice.start, step > 0);
  const Varying length = steps_between(start, bound(slice.stop, step < 0), step);
  return {steady_run(start, length, "the slice"), step};
}

/// Lists and tuples stay what they are under a fixed index or slice.
std::optional<Value> index_list(const List& list, const Index& index, Context& context) {
  const std::int64_t length = std::ssize(list.items);
  if (const auto* slice = std::get_if<Slice>(&index)) {
    const ResolvedSlice resolved = resolve_slice(*slice, length, context);
    const auto* start = resolved.run.start.fixed();
    if (start == nullptr) return std::nullopt;
    List part{.is_tuple = list.is_tuple};
    for (std::int64_t taken = 0; taken < resolved.run.length; ++taken) {
      part.items.push_back(list.items[whole_of(*start) + Integer{taken} * resolved.step]);
    }
    return Value{std::move(part)};
  }
  const auto* single = std::get_if<Value>(&index);
  if (single == nullptr || !is_weak(*single)) return std::nullopt;
  const Varying place = place_in(length, *single, context);
  if (const Number* fixed = place.fixed()) return list.items[whole_of(*fixed)];
  if (!std::ranges::all_of(list.items, &Value::is<Number>)) return std::nullopt;
  const HostArray elements = literal_from(Value{list});
  std::vector<Number> table;
  for (std::int64_t at = 0; at < length; ++at) table.push_back(elements.at(at));
  return weak_value(ir::look_up(std::move(table), place));
}

bool is_new_axis(const Index& index) {
  const auto* value = std::get_if<Value>(&index);
  return value != nullptr && value->is<None>();
}

/// Applies one index after another.
class Indexer {
 public:
  Indexer(View view, Context& context) : view_(std::move(view)), context_(context) {}

  void skip(std::size_t axes) {
    axis_ += axes;
    interrupted_ = first_single_.has_value();
  }

  void add_axis() {
    view_ = view_.with_axis(axis_);
    skip(1);
  }

  void slice(const Slice& slice) {
    const ResolvedSlice resolved = resolve_slice(slice, view_.shape[axis_], context_);
    if (resolved.run.length > 0) move_by(resolved.run.start);
    view_ = view_.sliced(axis_, 0, resolved.run.length, resolved.step);
    skip(1);
  }

  void pick(const Value& index) {
    // As in NumPy, the picked axes stay in place where they are neighbours, and else go first.
    first_single_ = interrupted_ ? 0 : first_single_.value_or(axis_);
    const std::int64_t extent = view_.shape[axis_];
    const View indices = is_weak(index) ? View{} : index_array(index);
    if (extent == 0 && indices.count() > 0) {
      throw invalid("the index is out of range: the axis is empty");
    }
    if (is_weak(index)) {
      move_by(place_in(extent, index, context_));
    } else {
      picked_shape_ = broadcast_shapes(picked_shape_, indices.shape);
      picked_.push_back({indices, extent, view_.strides[axis_]});
    }
    view_ = view_.without_axis(axis_);
  }

  Value finish() {
    const Guarded guard = shift_ ? Guarded(shift_) : Guarded();
    view_.shift = guard.value;
    const std::size_t first = first_single_.value_or(0);
    const std::size_t trailing = view_.rank() - first;
    for (std::size_t added = 0; added < picked_shape_.size(); ++added) {
      view_ = view_.with_axis(first + added);
      view_.shape[first + added] = picked_shape_[added];
    }
    Body body(context_, view_.shape);
    std::vector<Pick> picks;
    for (PickedAxis& axis : picked_) {
      for (std::size_t added = 0; added < trailing; ++added) {
        axis.indices = axis.indices.with_axis(axis.indices.rank());
      }
      picks.push_back({from_front(body.load(axis.indices), axis.extent), axis.extent, axis.stride});
    }
    return body.result(body.require(body.gather(view_, picks), guard));
  }

 private:
  struct PickedAxis {
    View indices;
    std::int64_t extent = 0;
    std::int64_t stride = 0;
  };

  View index_array(const Value& index) {
    const bool empty_list = index.is<List>() && index.as<List>()->items.empty();
    View indices =
        view_of(empty_list ? cast_array(index, DType::int64, context_) : to_array(index, context_),
                context_);
    if (indices.dtype == DType::boolean) {
      throw invalid(
          "a mask cannot be an index, since shapes are known before the run; write "
          "where(mask, x, 0), or reduce with where=, as in mean(x, where=mask)");
    }
    if (is_float(indices.dtype)) {
      throw invalid("indices must be integers, not {}; cast them, as in int64(i)",
                    name_of(indices.dtype));
    }
    return indices;
  }

  static Term from_front(Term index, std::int64_t extent) {
    if (extent == 0) return index;
    const Term valid =
        checked_index(index, {-extent, extent - 1},
                      {fmt::format("an index is out of range for an axis of length {}", extent),
                       fmt::format("clip(i, 0, {}) first, or guard it with where()", extent - 1)});
    return wrapped(valid.as(index_dtype(extent)), extent);
  }

  void move_by(const Varying& steps) {
    const Varying distance = steps * Integer{view_.strides[axis_]};
    if (const Number* fixed = distance.fixed()) {
      view_.offset += static_cast<std::int64_t>(whole_of(*fixed));
    } else {
      shift_ = shift_ ? shift_ + distance : distance;
    }
  }

  View view_;
  Context& context_;
  std::size_t axis_ = 0;
  Varying shift_;
  std::vector<PickedAxis> picked_;
  Shape picked_shape_;
  std::optional<std::size_t> first_single_;  ///< where the picked axes go
  bool interrupted_ = false;                 ///< another kind of index has followed a pick
};

}  // namespace

Term checked_index(Term index, const Interval& valid, const Complaint& complaint) {
  const Term inside = clamped(index, valid);
  if (inside.id == index.id) return index;
  return index.body->require(inside, equal(inside, index), complaint);
}

Value apply_indices(const Value& indexed, const std::vector<Index>& indices, Context& context) {
  if (const auto* list = indexed.as<List>(); list != nullptr && indices.size() == 1) {
    if (std::optional<Value> part = index_list(*list, indices[0], context)) return std::move(*part);
  }
  const View whole = view_of(indexed, context);
  const auto ellipses = std::ranges::count_if(
      indices, [](const Index& index) { return std::holds_alternative<Ellipsis>(index); });
  if (ellipses > 1) throw invalid("an index can have only one '...'");
  const auto new_axes = static_cast<std::size_t>(std::ranges::count_if(indices, is_new_axis));
  const std::size_t consumed = indices.size() - ellipses - new_axes;
  if (consumed > whole.rank()) {
    throw invalid("too many indices: {} for the shape {}", consumed, to_text(whole.shape));
  }
  require_valid(Shape(new_axes, 1));
  Indexer indexer(whole, context);
  for (const Index& index : indices) {
    if (const auto* slice = std::get_if<Slice>(&index)) {
      indexer.slice(*slice);
    } else if (is_new_axis(index)) {
      indexer.add_axis();
    } else if (const auto* value = std::get_if<Value>(&index)) {
      indexer.pick(*value);
    } else {
      indexer.skip(whole.rank() - consumed);
    }
  }
  return indexer.finish();
}

}  // namespace flowrun::ops
