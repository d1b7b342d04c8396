#include "ops/masked.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "ops/functions/complex.hpp"
#include "ops/functions/operators.hpp"
#include "ops/functions/ranges.hpp"
#include "ops/lowering/promotion.hpp"
#include "ops/lowering/reduction.hpp"

namespace flowrun::ops {
namespace {

/// A cut in each turn takes about as long as arithmetic on so many elements, or sorting so many.
constexpr std::int64_t most_padding = 1 << 16;
constexpr std::int64_t most_sorted_with_padding = 1 << 14;

/// Where a cut would make a loop or an `each` run turn by turn.
bool cuts_are_costly(const Context& context) {
  return context.sizes != nullptr && context.sizes->is_in_body(context);
}

/// Replaces each Masked value within lists and records.
Value map_masked(Value value, const std::function<Value(const Masked&)>& replace) {
  if (const auto* masked = value.as<Masked>()) return replace(*masked);
  auto* list = std::get_if<List>(&value.content);
  auto* record = std::get_if<Record>(&value.content);
  if (list == nullptr && record == nullptr) return value;
  for (Value& item : list != nullptr ? list->items : record->items)
    item = map_masked(std::move(item), replace);
  return value;
}

std::size_t rank_of(ir::ArrayId array, const Context& context) {
  return context.type_of(array).shape.size();
}

/// The mask with as many axes as the array.
View mask_beside(ir::ArrayId mask, ir::ArrayId array, const Context& context) {
  View view = view_of(mask, context);
  while (view.rank() < rank_of(array, context)) view = view.with_axis(view.rank());
  return view;
}

ir::ArrayId zero_outside(ir::ArrayId mask, ir::ArrayId array, Context& context) {
  Body body(context, context.type_of(array).shape);
  return body.store(
      select(body.load(mask_beside(mask, array, context)), body.load(array), Integer{0}));
}

/// With one axis in place of the mask's.
Masked flattened(const Masked& masked, Context& context) {
  const ArrayType mask = context.type_of(masked.mask);
  if (mask.shape.size() == 1) return masked;
  const Value flat = map_arrays({masked}, [&](ir::ArrayId array) {
    const View whole = view_of(array, context);
    Shape shape{mask.count()};
    shape.insert(shape.end(), whole.shape.begin() + std::ssize(mask.shape), whole.shape.end());
    return materialize(whole.reshaped(shape), context);
  });
  return *flat.as<Masked>();
}

Value make_selection(const Masked& masked, Context& context) {
  Value whole = masked.whole();
  // So the mask guards its array, as in (a - b)[a > b].
  if (whole.is<Array>() && is_integer(type_of(whole, context).dtype))
    whole = {Array{zero_outside(masked.mask, whole.as<Array>()->id, context)}};
  if (!cuts_are_costly(context)) return pick_rows({{whole}, masked.mask}, context);
  // Where the mask is the same in every turn, its positions are found once.
  const Value positions{Array{select_where(masked.mask, {ir::none}, context)[0]}};
  return apply_indices(flattened({{whole}, masked.mask}, context).whole(), {positions}, context);
}

bool select_alike(const Masked& a, const Masked& b, const Context& context) {
  if (a.mask == b.mask) return true;
  if (!a.length || !b.length || context.type_of(a.mask) != context.type_of(b.mask)) return false;
  const std::optional<Interval> difference = bounds_of(a.length - b.length);
  return difference && difference->low == 0 && difference->high == 0;
}

// ---- Lengths that change from turn to turn

/// The first `length` of as many rows as any turn has. Nothing where the length is steady, or where
/// the padding would cost too much. `rows` makes them from their positions.
std::optional<Value> padded(const Varying& length, Context& context,
                            const std::function<Value(const Value& positions)>& rows) {
  const std::optional<Interval> bounds = length.can_fail() ? std::nullopt : bounds_of(length);
  if (!bounds || bounds->low == bounds->high || bounds->high > most_padding + 2 * bounds->low)
    return std::nullopt;
  const Shape shape{static_cast<std::int64_t>(bounds->high)};
  Body body(context, shape);
  const Term position = body.position();
  const Term is_kept = position < body.param(position.dtype(), length);
  const ir::ArrayId mask = body.store(is_kept);
  return Value{Masked{{rows(body.result(position))}, mask, length}};
}

/// For indices whose first slice has bounds that may change, and before it only plain numbers.
std::optional<Value> padded_slice(const Value& indexed, std::vector<Index> indices,
                                  Context& context) {
  const auto is_number = [](const Index& index) {
    return std::holds_alternative<Value>(index) && is_weak(std::get<Value>(index));
  };
  const auto is_slice = [](const Index& index) { return std::holds_alternative<Slice>(index); };
  const auto first = std::ranges::find_if_not(indices, is_number);
  const Shape shape = context.type_of(arrays_of(indexed).front()).shape;
  if (first == indices.end() || !is_slice(*first) || !std::get<Slice>(*first).step.is<None>() ||
      indices.size() > shape.size() ||
      std::ranges::count_if(indices, is_number) + std::ranges::count_if(indices, is_slice) !=
          std::ssize(indices)) {
    return std::nullopt;
  }
  const std::int64_t extent = shape[first - indices.begin()];
  const std::pair<Varying, Varying> ends =
      slice_ends(std::exchange(std::get<Slice>(*first), {}), extent, 1, context);
  return padded(ends.second, context, [&](const Value& positions) {
    const std::map<std::string, Value> names{{"x", apply_indices(indexed, indices, context)},
                                             {"i", positions},
                                             {"start", weak_value(ends.first)},
                                             {"last", integer_value(extent - 1)}};
    return expand(
        ends.first.fixed() != nullptr ? "x[start:start + len(i)]" : "x[clip(i + start, 0, last)]",
        names, context);
  });
}

std::optional<Value> padded_range(const Call& call) {
  Context& context = call.context();
  const Varying start =
      call.has("stop") ? to_varying(call["start"], "'start'", context) : Varying(Integer{0});
  const Varying stop = to_varying(call[call.has("stop") ? "stop" : "start"], "'stop'", context);
  const Number step = call.number("step");
  if (std::max({start.kind(), stop.kind(), kind_of(step)}) == NumberKind::real || !is_true(step) ||
      call.has("dtype")) {
    return std::nullopt;
  }
  return padded(steps_between(start, stop, whole_of(step)), context, [&](const Value& positions) {
    return expand("start + int64(i) * step",
                  {{"start", weak_value(start)}, {"i", positions}, {"step", {step}}}, context);
  });
}

// ---- Functions of each row

/// Applies the function to all rows, where the operands select the same ones and the others are
/// the same for each row.
std::optional<Value> row_by_row(std::vector<Value> operands, bool makes_table, Context& context,
                                const std::function<Value(const std::vector<Value>&)>& function) {
  if (!cuts_are_costly(context)) return std::nullopt;
  std::optional<Masked> first;
  std::set<std::size_t> row_ranks;
  std::size_t other_rank = 0;
  for (Value& operand : operands) {
    const auto* masked = operand.as<Masked>();
    if (masked == nullptr) {
      if (operand.is<List>() || operand.is<Record>() || needs_planes(operand)) return std::nullopt;
      for (const ir::ArrayId array : arrays_of(operand))
        other_rank = std::max(other_rank, rank_of(array, context));
      continue;
    }
    if (first && !select_alike(*first, *masked, context)) return std::nullopt;
    if (!makes_table) {
      row_ranks.insert(rank_of(arrays_of(masked->whole())[0], context) -
                       rank_of(masked->mask, context));
    }
    const Masked own = makes_table ? flattened(*masked, context) : *masked;
    if (!first) first = *masked;
    operand = own.whole();
  }
  if (!first || row_ranks.size() > 1 || other_rank > (makes_table ? 0 : *row_ranks.begin()))
    return std::nullopt;
  if (makes_table) first = flattened(*first, context);
  first->parts = {function(operands)};
  return Value{*first};
}

std::optional<Value> masked_table(const Function& function, const Call& call) {
  Record columns = *call["columns"].as<Record>();
  std::vector<Value> operands = columns.items;
  operands.push_back(call["t"]);
  return row_by_row(operands, true, call.context(), [&](const std::vector<Value>& rows) {
    columns.items.assign(rows.begin(), rows.end() - 1);
    return function.lower(call.with({{"t", rows.back()}, {"columns", {columns}}}));
  });
}

bool is_elementwise(const Function& function) {
  if (const auto dtype = dtype_named(function.name())) return is_computed(*dtype);
  static const std::set<std::string_view> others{"square", "round", "nan_to_num", "isclose"};
  const Family& family = *std::ranges::find(families(), "Element-wise", &Family::title);
  return others.contains(function.name()) ||
         std::ranges::count(family.functions, function.name(), &Function::name) > 0;
}

std::optional<Value> masked_elements(const Function& function, const Call& call) {
  std::vector<Value> operands;
  for (const auto& argument : call.arguments()) operands.push_back(argument.second);
  return row_by_row(operands, false, call.context(), [&](const std::vector<Value>& rows) {
    Call::Arguments arguments = call.arguments();
    for (auto row = rows.begin(); auto& argument : arguments) argument.second = *row++;
    return function.lower(Call(std::move(arguments), call.context()));
  });
}

// ---- Reductions

Value count_of(const Masked& masked, Context& context) {
  if (masked.length) return weak_value(masked.length);
  const Value count = expand("count_nonzero(mask)", {{"mask", {Array{masked.mask}}}}, context);
  return weak_value(to_varying(count, "a length", context));
}

/// What has no value for an empty array stops the run where the mask selects nothing.
Value requiring_rows(const Value& result, const Masked& masked, std::string_view function,
                     Context& context) {
  const Value any = expand("any(mask)", {{"mask", {Array{masked.mask}}}}, context);
  const View view = view_of(result, context);
  Body body(context, view.shape);
  return body.result(body.require(body.load(view), body.load(view_of(any, context)),
                                  {fmt::format("{}() of an empty selection has no value", function),
                                   "guard it, as in where(any(mask), ..., nan)"}));
}

std::optional<Value> masked_reduction(const Function& function, const Call& call) {
  static const std::set<std::string_view> totals{
      "sum", "prod", "mean", "var", "std", "any", "all", "nansum", "nanmean", "nanstd", "nanvar"};
  static const std::set<std::string_view> extremes{"min", "max", "nanmin", "nanmax"};
  static const std::set<std::string_view> quantiles{"median", "percentile", "quantile", "nanmedian",
                                                    "nanpercentile"};
  Context& context = call.context();
  const std::string_view name = function.name();
  const bool is_quantile = quantiles.contains(name);
  if (!totals.contains(name) &&
      !(cuts_are_costly(context) && (extremes.contains(name) || is_quantile)))
    return std::nullopt;
  const auto* masked = call["a"].as<Masked>();
  const auto is_masked = [](const auto& argument) { return holds_masked(argument.second); };
  const auto* axis = call["axis"].as<Number>();
  if (masked == nullptr || !masked->whole().is<Array>() ||
      std::ranges::count_if(call.arguments(), is_masked) > 1 || call.flag("keepdims") ||
      (call.has("axis") && (axis == nullptr || *axis != Number{Integer{0}})) ||
      (call.has("where") && !(call["where"].is<Number>() && call.flag("where"))) ||
      (call.dtype() && !is_computed(*call.dtype()))) {
    return std::nullopt;
  }
  const ir::ArrayId array = masked->whole().as<Array>()->id;
  const ArrayType type = context.type_of(array);
  if (type.count() == 0 || (!totals.contains(name) && type.dtype == DType::boolean))
    return std::nullopt;
  Shape axes(call.has("axis") ? rank_of(masked->mask, context) : type.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  const Value mask = value_of(mask_beside(masked->mask, array, context), context);
  Call whole = call.with({{"a", masked->whole()}, {"axis", shape_value(axes)}, {"where", mask}});
  if (totals.contains(name) || call.has("initial")) return function.lower(whole);
  if (!is_quantile) {
    if (is_float(type.dtype)) return requiring_rows(function.lower(whole), *masked, name, context);
    const Number beyond =
        identity_of(name.ends_with("min") ? FLOWRUN_MIN : FLOWRUN_MAX, type.dtype);
    return requiring_rows(function.lower(whole.with({{"initial", {beyond}}})), *masked, name,
                          context);
  }

  // The rows that are left out become NaN, which nanpercentile passes over.
  if (type.count() > most_sorted_with_padding ||
      (call.has("method") &&
       call.choice("method", {"linear", "lower", "higher", "nearest", "midpoint"}) != "linear") ||
      (call.has("q") && !is_float(type.dtype) && call["q"].is<Array>())) {
    return std::nullopt;
  }
  const Value reals{Array{cast_array(masked->whole(), mean_dtype(type.dtype), context)}};
  const Value q = !call.has("q") ? integer_value(50) : call["q"];
  Value result = whole.expand(name == "quantile" ? "nanquantile(where(where, x, nan), q, axis)"
                                                 : "nanpercentile(where(where, x, nan), q, axis)",
                              {{"x", reals}, {"q", q}});
  if (!name.starts_with("nan"))
    result = whole.expand("where(any(isnan(a), axis, where=where), nan, y)", {{"y", result}});
  const bool takes_none =
      name.ends_with("median") || (name.starts_with("nan") && is_float(type.dtype));
  return takes_none ? result : requiring_rows(result, *masked, name, context);
}

std::optional<Value> lower_without_cut(const Function& function, const Call& call) {
  Context& context = call.context();
  const std::string_view name = function.name();
  if (name == "table") return masked_table(function, call);
  if (is_elementwise(function)) return masked_elements(function, call);
  if (name != "len" && name != "size") return masked_reduction(function, call);
  const auto* masked = call["a"].as<Masked>();
  if (masked == nullptr || call.has("axis")) return std::nullopt;
  const bool is_flat = masked->whole().is<Array>() && type_of(masked->whole(), context).shape ==
                                                          context.type_of(masked->mask).shape;
  if (name == "size" && !is_flat) return std::nullopt;
  return count_of(*masked, context);
}

}  // namespace

bool holds_masked(const Value& value) {
  if (const auto* list = value.as<List>()) return std::ranges::any_of(list->items, holds_masked);
  if (const auto* record = value.as<Record>())
    return std::ranges::any_of(record->items, holds_masked);
  return value.is<Masked>();
}

Value selected(Value value, Context& context) {
  if (!holds_masked(value)) return value;
  return map_masked(std::move(value),
                    [&](const Masked& masked) { return make_selection(masked, context); });
}

Value pick_rows(const Masked& masked, Context& context) {
  return with_arrays(masked.whole(), select_where(masked.mask, arrays_of(masked.whole()), context));
}

Value guarded(Value value, Context& context) {
  if (!holds_masked(value)) return value;
  return map_masked(std::move(value), [&](Masked masked) {
    masked.parts = {map_arrays(masked.whole(), [&](ir::ArrayId array) {
      return zero_outside(masked.mask, array, context);
    })};
    return Value{std::move(masked)};
  });
}

Value index_masked(const Value& indexed, std::vector<Index> indices, Context& context) {
  const auto* masked = indexed.as<Masked>();
  const auto* single = indices.size() == 1 ? std::get_if<Value>(indices.data()) : nullptr;
  const bool has_rows =
      indexed.is<Array>() || indexed.is<TextArray>() || indexed.table() != nullptr;
  if (single != nullptr && masked != nullptr) {
    if (masked->whole().table() != nullptr && single->is<std::string>())
      return {
          Masked{{apply_indices(masked->whole(), indices, context)}, masked->mask, masked->length}};
    // A mask of a selection narrows it.
    const auto* inner = single->as<Masked>();
    if (inner != nullptr && select_alike(*masked, *inner, context) && inner->whole().is<Array>() &&
        type_of(inner->whole(), context) == context.type_of(inner->mask)) {
      const Value both =
          expand("where(outer, inner, False)",
                 {{"outer", {Array{masked->mask}}}, {"inner", inner->whole()}}, context);
      return {Masked{masked->parts, to_array(both, context)}};
    }
  } else if (single != nullptr && has_rows) {
    if (is_mask_of(*single, indexed, context) && context.sizes != nullptr)
      return {Masked{{indexed}, single->as<Array>()->id}};
    const auto* places = single->as<Masked>();
    const Shape shape = context.type_of(arrays_of(indexed).front()).shape;
    if (places != nullptr && cuts_are_costly(context) && indexed.is<Array>() && !shape.empty() &&
        shape[0] > 0 && places->whole().is<Array>() &&
        is_integer(type_of(places->whole(), context).dtype)) {
      return {Masked{
          {apply_indices(indexed, {places->whole()}, context)}, places->mask, places->length}};
    }
  } else if (has_rows && cuts_are_costly(context)) {
    if (std::optional<Value> rows = padded_slice(indexed, indices, context))
      return std::move(*rows);
  }
  const Value plain = indexed.is<Record>() ? indexed : selected(indexed, context);
  for (Index& index : indices) {
    if (auto* value = std::get_if<Value>(&index)) *value = selected(std::move(*value), context);
  }
  return apply_indices(plain, indices, context);
}

Value operate_on_masked(std::string_view symbol, std::vector<Value> operands, Context& context) {
  const auto apply = [&](const std::vector<Value>& plain) {
    return plain.size() == 1 ? apply_operator(symbol, plain[0], context)
                             : apply_operator(symbol, plain[0], plain[1], context);
  };
  if (std::ranges::any_of(operands, holds_masked) && symbol != "@") {
    if (std::optional<Value> rows = row_by_row(operands, false, context, apply))
      return std::move(*rows);
  }
  for (Value& operand : operands) operand = selected(std::move(operand), context);
  return apply(operands);
}

Value lower_masked(const Function& function, const Call& call) {
  Context& context = call.context();
  const auto is_masked = [](const auto& argument) { return holds_masked(argument.second); };
  if (std::ranges::none_of(call.arguments(), is_masked)) {
    if (function.name() == "arange" && cuts_are_costly(context)) {
      if (std::optional<Value> range = padded_range(call)) return std::move(*range);
    }
    return lower_on_planes(function, call);
  }
  if (std::optional<Value> result = lower_without_cut(function, call)) return std::move(*result);
  Call::Arguments arguments = call.arguments();
  for (auto& argument : arguments) argument.second = selected(std::move(argument.second), context);
  return lower_on_planes(function, Call(std::move(arguments), context));
}

}  // namespace flowrun::ops
