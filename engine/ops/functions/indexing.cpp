// Slices and single indices only move a view. Arrays of indices gather from it.
#include "ops/functions/indexing.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "ops/evaluate.hpp"
#include "ops/functions/ranges.hpp"
#include "ops/functions/tables.hpp"
#include "ops/lowering/promotion.hpp"
#include "ops/masked.hpp"

namespace flowrun::ops {
namespace {

/// A weak whole number, which may vary.
Varying whole_weak(const Value& value, std::string_view what, Context& context) {
  const Varying number = is_weak(value) ? as_varying(value) : to_varying(value, what, context);
  Varying whole = ir::converted(number, NumberKind::integer);
  if (number.kind() != NumberKind::real) return whole;
  return ir::required(
      whole, ir::compute(FLOWRUN_OP_EQ, whole, number),
      fmt::format("{} must be a whole number, not {{}}; // divides without a fraction", what),
      {number});
}

Varying from_the_front(const Varying& place, std::int64_t extent) {
  return ir::choose(place < Integer{0}, place + Integer{extent}, place);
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

  Value elements() {
    return finish(
        [&](Body& body, const std::vector<Pick>& picks) { return body.gather(view_, picks); });
  }

  /// Where those elements lie in the flat array, as int64.
  Value positions() {
    return finish([&](Body& body, const std::vector<Pick>& picks) {
      Term position = body.address(view_);
      for (const Pick& pick : picks)
        position = position + pick.index.as(DType::int64) * pick.stride;
      return position;
    });
  }

  /// Leaves out the last axes along which the elements are consecutive, and returns their shape.
  Shape take_runs() {
    Shape run;
    while (view_.rank() > first_single_.value_or(0) * (picked_.empty() ? 0 : 1) &&
           view_.strides.back() == element_count(run)) {
      run.insert(run.begin(), view_.shape.back());
      view_ = view_.without_axis(view_.rank() - 1);
    }
    if (picked_.empty()) first_single_.reset();
    return run;
  }

 private:
  struct PickedAxis {
    View indices;
    std::int64_t extent = 0;
    std::int64_t stride = 0;
  };

  template <class Formula>
  Value finish(const Formula& formula) {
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
      picks.push_back(
          {index_from_front(body.load(axis.indices), axis.extent), axis.extent, axis.stride});
    }
    return body.result(body.require(formula(body, picks), guard));
  }

  View index_array(const Value& index) {
    const bool empty_list = index.is<List>() && index.as<List>()->items.empty();
    View indices =
        view_of(empty_list ? cast_array(index, DType::int64, context_) : to_array(index, context_),
                context_);
    if (indices.dtype == DType::boolean)
      throw invalid("a bool cannot be an index; write where(flag, 1, 0)");
    if (is_float(indices.dtype)) {
      throw invalid("indices must be integers, not {}; cast them, as in int64(i)",
                    name_of(indices.dtype));
    }
    return indices;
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

Indexer indexer_for(const View& whole, const std::vector<Index>& spelled, Context& context) {
  Indexer indexer(whole, context);
  for (const Index& index : spelled) {
    if (const auto* slice = std::get_if<Slice>(&index)) {
      indexer.slice(*slice);
    } else if (is_new_axis(index)) {
      indexer.add_axis();
    } else if (const auto* value = std::get_if<Value>(&index)) {
      indexer.pick(*value);
    } else {
      indexer.skip(std::get<Ellipsis>(index).axes);
    }
  }
  return indexer;
}

/// A result by its name or position, or a table's columns by their names.
std::optional<Value> index_record(const Record& record, const std::vector<Index>& indices,
                                  Context& context) {
  const auto* single = indices.size() == 1 ? std::get_if<Value>(indices.data()) : nullptr;
  if (single != nullptr && single->is<std::string>()) return record.at(*single->as<std::string>());
  const auto* list = single == nullptr ? nullptr : single->as<List>();
  if (list != nullptr && !list->items.empty() &&
      std::ranges::all_of(list->items, &Value::is<std::string>)) {
    Record chosen{.is_table = record.is_table};
    for (const Value& name : list->items)
      chosen.set(*name.as<std::string>(), record.at(*name.as<std::string>()));
    return Value{std::move(chosen)};
  }
  if (record.is_table) {
    if (indices.size() == 1) return std::nullopt;
    throw invalid(
        "a table takes one index, for its rows; write t.area[rows] or t[rows].area for a column");
  }
  const std::int64_t count = std::ssize(record.items);
  if (single == nullptr || !single->is<Number>()) {
    throw invalid("one array can be indexed, and not {}", describe_non_number({record}));
  }
  const std::int64_t place = to_integer(*single, "the position of a result", context);
  if (place >= -count && place < count) return record.items[(place + count) % count];
  throw invalid("there is no result {}; the {} results are {}", place, count, joined(record.names));
}

}  // namespace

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

ResolvedSlice resolve_slice(const Slice& slice, std::int64_t extent, Context& context) {
  const std::int64_t step =
      slice.step.is<None>() ? 1 : to_integer(slice.step, "a slice's step", context);
  if (step == 0) throw invalid("a slice's step cannot be 0");
  const auto [start, length] = slice_ends(slice, extent, step, context);
  Run run = steady_run(start, length, "the slice", context);
  if (length.fixed() == nullptr && run.start.fixed() != nullptr) {
    // A stand-in for a length that changes must still lie within the axis.
    run.start = Integer{step > 0 ? 0 : extent - 1};
    run.length = std::min(run.length, (extent + std::abs(step) - 1) / std::abs(step));
  }
  return {run, step};
}

bool is_new_axis(const Index& index) {
  const auto* value = std::get_if<Value>(&index);
  return value != nullptr && value->is<None>();
}

bool is_one_place(const Index& index, const Context& context) {
  const auto* value = std::get_if<Value>(&index);
  return value != nullptr &&
         (is_weak(*value) || (value->is<Array>() && is_integer(type_of(*value, context).dtype) &&
                              type_of(*value, context).shape.empty()));
}

Shape mask_shape(const Index& index, const Context& context) {
  const auto* array =
      std::holds_alternative<Value>(index) ? std::get<Value>(index).as<Array>() : nullptr;
  if (array == nullptr || context.type_of(array->id).dtype != DType::boolean) return {};
  return context.type_of(array->id).shape;
}

void require_mask_fits(const Shape& mask, const Shape& whole, std::size_t axis) {
  if (axis + mask.size() <= whole.size() &&
      std::ranges::equal(mask, std::span(whole).subspan(axis, mask.size())))
    return;
  throw invalid(
      "a mask of the shape {} does not fit {}{}; it needs the sizes of the axes that it selects "
      "from",
      to_text(mask), to_text(whole), axis == 0 ? "" : fmt::format(" at axis {}", axis));
}

std::vector<Index> spelled_out(std::vector<Index> indices, const Shape& whole, Context& context) {
  std::size_t consumed = 0;
  for (const Index& index : indices) {
    if (!is_new_axis(index) && !std::holds_alternative<Ellipsis>(index)) {
      consumed += std::max<std::size_t>(mask_shape(index, context).size(), 1);
    }
  }
  const auto is_ellipsis = [](const Index& index) {
    return std::holds_alternative<Ellipsis>(index);
  };
  if (std::ranges::count_if(indices, is_ellipsis) > 1)
    throw invalid("an index can have only one '...'");
  if (consumed > whole.size()) {
    throw invalid("too many indices: {} for an array with {} axes", consumed, whole.size());
  }
  require_valid(Shape(std::ranges::count_if(indices, is_new_axis), 1));
  std::vector<Index> all;
  std::size_t axis = 0;
  for (Index& index : indices) {
    const Shape mask = mask_shape(index, context);
    if (!mask.empty()) {
      require_mask_fits(mask, whole, axis);
      for (Value& coordinate : true_coordinates(std::get<Value>(index), context))
        all.emplace_back(std::move(coordinate));
      axis += mask.size();
      continue;
    }
    if (is_ellipsis(index)) std::get<Ellipsis>(index).axes = whole.size() - consumed;
    axis += is_ellipsis(index) ? whole.size() - consumed : is_new_axis(index) ? 0 : 1;
    all.push_back(std::move(index));
  }
  return all;
}

std::vector<Index> with_lists_as_arrays(std::vector<Index> indices, Context& context) {
  const auto* only = indices.size() == 1 ? std::get_if<Value>(indices.data()) : nullptr;
  if (only != nullptr && only->is<Record>() && only->as<Record>()->names.front() == "axis0") {
    return {only->as<Record>()->items.begin(), only->as<Record>()->items.end()};
  }
  for (Index& index : indices) {
    auto* value = std::get_if<Value>(&index);
    if (value != nullptr && value->is<List>() && !value->as<List>()->items.empty()) {
      *value = {Array{to_array(*value, context)}};
    }
  }
  return indices;
}

Value positions_of(const View& whole, const std::vector<Index>& spelled, Context& context) {
  return indexer_for(whole, spelled, context).positions();
}

Runs runs_of(const View& whole, const std::vector<Index>& spelled, Context& context) {
  Indexer indexer = indexer_for(whole, spelled, context);
  const std::int64_t length = element_count(indexer.take_runs());
  return {to_array(indexer.positions(), context), length};
}

std::pair<Varying, Varying> slice_ends(const Slice& slice, std::int64_t extent, std::int64_t step,
                                       Context& context) {
  const Interval limits = step > 0 ? Interval{0, extent} : Interval{-1, extent - 1};
  const auto bound = [&](const Value& given, bool at_low_end) -> Varying {
    if (given.is<None>()) return at_low_end ? limits.low : limits.high;
    const Varying place = from_the_front(whole_weak(given, "a slice's bound", context), extent);
    return ir::compute(FLOWRUN_OP_MIN, ir::compute(FLOWRUN_OP_MAX, place, limits.low), limits.high);
  };
  const Varying start = bound(slice.start, step > 0);
  return {start, steps_between(start, bound(slice.stop, step < 0), step)};
}

bool is_mask_of(const Value& index, const Value& indexed, const Context& context) {
  const Shape mask = mask_shape(index, context);
  if (mask.empty()) return false;
  if (indexed.table() != nullptr && mask.size() > 1)
    throw invalid("a mask of a table's rows has one axis, not the shape {}", to_text(mask));
  for (const ir::ArrayId array : arrays_of(indexed))
    require_mask_fits(mask, context.type_of(array).shape, 0);
  return true;
}

Term checked_index(Term index, const Interval& valid, const Complaint& complaint) {
  const Term inside = clamped(index, valid);
  if (inside.id == index.id) return index;
  return index.body->require(inside, equal(inside, index), complaint);
}

Term index_from_front(Term index, std::int64_t extent) {
  if (extent == 0) return index;
  const Term valid =
      checked_index(index, {-extent, extent - 1},
                    {fmt::format("an index is out of range for an axis of length {}", extent),
                     fmt::format("clip(i, 0, {}) first, or guard it with where()", extent - 1)});
  return wrapped(valid.as(index_dtype(extent)), extent);
}

std::vector<ir::ArrayId> select_where(ir::ArrayId mask, const std::vector<ir::ArrayId>& arrays,
                                      Context& context) {
  if (context.sizes == nullptr) throw invalid("a mask cannot select here; write where(mask, x, 0)");
  std::vector<ir::ArrayId> chosen = context.sizes->select(mask, arrays, context);
  auto& ranges = context.known.ranges;
  for (std::size_t place = 0; place < arrays.size(); ++place) {
    if (arrays[place] == ir::none) {
      ranges[chosen[place]] = {0, std::max<std::int64_t>(context.type_of(mask).count() - 1, 0)};
    } else if (ranges.contains(arrays[place])) {
      ranges[chosen[place]] = Interval(ranges[arrays[place]]);
    }
  }
  return chosen;
}

std::vector<Value> true_coordinates(const Value& mask, Context& context) {
  const View whole = view_of(mask, context);
  const ir::ArrayId flat = select_where(whole.array, {ir::none}, context)[0];
  std::vector<Value> coordinates;
  for (std::size_t axis = 0; axis < whole.rank(); ++axis) {
    Body body(context, context.type_of(flat).shape);
    const std::int64_t extent = std::max<std::int64_t>(whole.shape[axis], 1);
    Term place = body.load(flat);
    if (whole.strides[axis] > 1) place = apply(FLOWRUN_OP_FLOORDIV, place, whole.strides[axis]);
    coordinates.push_back(
        body.result(body.assume(axis == 0 ? place : place % extent, {0, extent - 1})));
  }
  return coordinates;
}

Value apply_indices(const Value& indexed, const std::vector<Index>& indices, Context& context) {
  if (const auto* list = indexed.as<List>(); list != nullptr && indices.size() == 1) {
    if (std::optional<Value> part = index_list(*list, indices[0], context)) return std::move(*part);
  }
  if (const auto* record = indexed.as<Record>()) {
    if (std::optional<Value> part = index_record(*record, indices, context))
      return std::move(*part);
  }
  const Value arrays = as_arrays(indexed, context);
  const std::vector<Index> given = with_lists_as_arrays(indices, context);
  const auto* single = given.size() == 1 ? std::get_if<Value>(given.data()) : nullptr;
  if (single != nullptr && is_mask_of(*single, arrays, context))
    return selected({Masked{{arrays}, single->as<Array>()->id}}, context);
  Value part = map_arrays(arrays, [&](ir::ArrayId array) {
    const View whole = view_of(array, context);
    return to_array(
        indexer_for(whole, spelled_out(given, whole.shape, context), context).elements(), context);
  });
  // One row is its cells by name.
  if (part.table() != nullptr && is_one_place(given[0], context))
    std::get<Record>(part.content).is_table = false;
  return part;
}

}  // namespace flowrun::ops
