// assign(): a map that chooses between the old and the new elements, or copies into a loop's state.
#include <algorithm>

#include "ops/evaluate.hpp"
#include "ops/functions/complex.hpp"
#include "ops/functions/indexing.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

/// As NumPy does, it drops first axes of one element from a value that has too many.
View assigned_view(const Value& value, DType dtype, const Shape& shape, Context& context) {
  View view = view_of(cast_array(value, dtype, context), context);
  while (view.rank() > shape.size() && view.shape[0] == 1) view = view.without_axis(0);
  return view.broadcast(shape);
}

/// For slices and single indices, each element works out whether it is replaced, and by which.
ir::ArrayId assign_to_box(const View& whole, const std::vector<Index>& spelled, const View& values,
                          Context& context) {
  Body body(context, whole.shape);
  Term is_replaced = body.constant(DType::boolean, true);
  std::vector<Pick> picks;
  View source{.array = values.array,
              .dtype = values.dtype,
              .shape = whole.shape,
              .strides = Strides(whole.rank()),
              .offset = values.offset};
  std::size_t axis = 0;
  std::size_t value_axis = 0;
  const auto take_whole_axes = [&](std::size_t count) {
    for (; count > 0; --count) source.strides[axis++] = values.strides[value_axis++];
  };
  const auto place_of = [&](const Varying& place, DType dtype) {
    return body.operand(weak_value(place), dtype);
  };
  for (const Index& index : spelled) {
    if (is_new_axis(index)) {
      ++value_axis;
      continue;
    }
    if (const auto* ellipsis = std::get_if<Ellipsis>(&index)) {
      take_whole_axes(ellipsis->axes);
      continue;
    }
    const std::int64_t extent = whole.shape[axis];
    const Term own = body.index(axis, extent);
    if (const auto* single = std::get_if<Value>(&index)) {
      const Term place =
          is_weak(*single)
              ? place_of(place_in(extent, *single, context), own.dtype())
              : index_from_front(body.load(view_of(*single, context)), extent).as(own.dtype());
      is_replaced = is_replaced & equal(own, place);
      ++axis;
      continue;
    }
    const auto [run, step] = resolve_slice(std::get<Slice>(index), extent, context);
    if (run.length == extent && step == 1) {
      take_whole_axes(1);
      continue;
    }
    const Term start = place_of(run.start, own.dtype());
    const Term distance = step > 0 ? own - start : start - own;
    const std::int64_t pitch = run.length == 1 ? 1 : std::abs(step);
    is_replaced = is_replaced & (distance >= 0) & (distance <= (run.length - 1) * pitch);
    if (pitch > 1) is_replaced = is_replaced & equal(distance % pitch, 0);
    if (values.strides[value_axis] != 0 && run.length > 1) {
      const Term steps = pitch == 1 ? distance : apply(FLOWRUN_OP_FLOORDIV, distance, pitch);
      picks.push_back(
          {clamped(steps, {0, run.length - 1}), run.length, values.strides[value_axis]});
    }
    ++axis;
    ++value_axis;
  }
  take_whole_axes(whole.rank() - axis);
  return body.store(select(is_replaced, body.gather(source, picks), body.load(whole)));
}

/// Whether the index names other places from pass to pass, or may.
bool can_move(const Index& index) {
  const auto moves = [](const Value& value) { return !value.is<Number>() && !value.is<None>(); };
  if (const auto* slice = std::get_if<Slice>(&index))
    return moves(slice->start) || moves(slice->stop);
  return std::holds_alternative<Value>(index) && moves(std::get<Value>(index));
}

/// Nothing where a pass over the whole array costs less than the copies would.
std::optional<ir::ArrayId> assign_in_place(const View& whole, const std::vector<Index>& spelled,
                                           const View& values, Context& context) {
  constexpr std::int64_t smallest_array = 1 << 14;
  constexpr std::int64_t elements_per_copy = 1 << 10;
  if (whole.count() < smallest_array || 4 * values.count() > whole.count()) return std::nullopt;
  const Runs runs = runs_of(whole, spelled, context);
  if (4 * values.count() + values.count() / runs.length * elements_per_copy > whole.count())
    return std::nullopt;
  const ir::Assign node{whole.array, runs.starts, materialize(values, context)};
  const ir::ArrayId result = context.graph.add_array(context.type_of(whole.array));
  context.block.push_back({node, {result}, context.stage});
  context.known.states.insert(result);
  return result;
}

/// A map that sets fixed places, such as a grid's border, fuses with the rest of the pass, so they
/// are written in place only on request.
Value assign_one(const Value& target, const Assignment& assignment, bool takes_fixed_places,
                 Context& context) {
  const Value& value = assignment.value;
  const View whole = view_of(target, context);
  const std::vector<Index> given = with_lists_as_arrays(assignment.indices, context);
  const Shape mask = given.size() == 1 ? mask_shape(given[0], context) : Shape();
  const Value operand = value.is<List>() ? Value{Array{cast_array(value, whole.dtype, context)}}
                                         : operand_from(value, context);
  if (!mask.empty() && type_of(operand, context).shape.size() + mask.size() <= whole.rank()) {
    require_mask_fits(mask, whole.shape, 0);
    View chosen = view_of(std::get<Value>(given[0]), context);
    while (chosen.rank() < whole.rank()) chosen = chosen.with_axis(chosen.rank());
    Body body(context, whole.shape);
    const View values = assigned_view(operand, whole.dtype, whole.shape, context);
    return body.result(select(body.load(chosen), body.load(values), body.load(whole)));
  }

  const std::vector<Index> spelled = spelled_out(given, whole.shape, context);
  const Value positions = positions_of(whole, spelled, context);
  const View values =
      assigned_view(operand, whole.dtype, type_of(positions, context).shape, context);
  if (values.count() == 0) return target;
  if (context.known.states.contains(whole.array) &&
      (takes_fixed_places || std::ranges::any_of(spelled, can_move))) {
    if (const auto result = assign_in_place(whole, spelled, values, context))
      return {Array{*result}};
  }
  if (std::ranges::all_of(spelled, [&](const Index& index) {
        return !std::holds_alternative<Value>(index) || is_new_axis(index) ||
               is_one_place(index, context);
      })) {
    return {Array{assign_to_box(whole, spelled, values, context)}};
  }
  const Value last =
      expand("reshape(group_max(arange(size(at)), reshape(at, -1), size(u)), shape(u))",
             {{"at", positions}, {"u", {Array{whole.array}}}}, context);
  return expand(
      "where(last >= 0, reshape(values, -1)[clip(last, 0, size(values) - 1)], u)",
      {{"last", last}, {"values", value_of(values, context)}, {"u", {Array{whole.array}}}},
      context);
}

}  // namespace

Value assigned(const Value& target, const std::vector<Assignment>& assignments, Context& context) {
  if (target.is<Complex>()) {
    const auto plane = [&](std::string_view part) {
      std::vector<Assignment> own = assignments;
      for (Assignment& each : own) each.value = expand(part, {{"z", each.value}}, context);
      return assigned(expand(part, {{"z", target}}, context), own, context);
    };
    const Value re = plane("real(z)");
    return make_complex(re, plane("imag(z)"), context);
  }
  const auto assign_all = [&](bool takes_fixed_places) {
    Value whole = target;
    for (const Assignment& each : assignments)
      whole = assign_one(whole, each, takes_fixed_places, context);
    return whole;
  };
  // Where this is all that a pass does to the state, and each part is small, nothing else is
  // written.
  if (target.is<Array>() && context.known.assigned_states.contains(target.as<Array>()->id)) {
    Value whole = assign_all(true);
    if (context.known.states.contains(whole.as<Array>()->id)) return whole;
  }
  return assign_all(false);
}

}  // namespace flowrun::ops
