// Functions whose results have as many elements as the values decide, and their kin.
#include <algorithm>

#include "ops/functions/families.hpp"
#include "ops/functions/indexing.hpp"
#include "ops/functions/tables.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

std::vector<Value> nonzero_coordinates(const Call& call) {
  if (call.view("a").rank() == 0) throw invalid("'a' needs at least one axis");
  return true_coordinates({Array{cast_array(call.operand("a"), DType::boolean, call.context())}},
                          call.context());
}

Value lower_nonzero(const Call& call) {
  Record record{.items = nonzero_coordinates(call)};
  while (record.names.size() < record.items.size())
    record.names.push_back(fmt::format("axis{}", record.names.size()));
  return {std::move(record)};
}

Value lower_argwhere(const Call& call) {
  return expand("stack(coordinates, axis=1)",
                {{"coordinates", {List{nonzero_coordinates(call), true}}}}, call.context());
}

Value lower_unique(const Call& call) {
  Context& context = call.context();
  const Value given =
      call["ar"].is<TextArray>() ? call["ar"] : as_arrays(call.operand("ar"), context);
  const Value whole{Array{arrays_of(given).front()}};
  const DType dtype = type_of(whole, context).dtype;
  std::map<std::string, Value> names{{"x", whole}};
  const auto let = [&](const std::string& name, std::string_view formula) {
    return names[name] = expand(formula, names, context);
  };
  const bool wants_more =
      call.flag("return_index") || call.flag("return_inverse") || call.flag("return_counts");
  Value values;
  if (size_of(dtype) <= 2 || given.is<TextArray>()) {
    // Counting streams, where a sort would need the whole array.
    const auto* text = given.as<TextArray>();
    const Interval range =
        text == nullptr ? interval_of(dtype) : Interval{0, std::ssize(*text->words) - 1};
    names["low"] = integer_value(range.low);
    names["n"] = integer_value(range.high - range.low + 1);
    values = {Array{cast_array(
        expand("nonzero(bincount(int32(x) - low, n))[0] + low", names, context), dtype, context)}};
  } else {
    let("sorted", "sort(x, axis=None)");
    values = type_of(whole, context).count() == 0
                 ? names["sorted"]
                 : expand(
                       "sorted[concatenate((bool([True]), (sorted[1:] != sorted[:-1]) & "
                       "(sorted[:-1] == sorted[:-1])))]",
                       names, context);
  }
  Value distinct = with_arrays(given, arrays_of(values));
  if (!wants_more) return distinct;
  names["values"] = values;
  Record all{{"values"}, {distinct}};
  const Value inverse = let("inverse", "searchsorted(values, x)");
  if (call.flag("return_index"))
    all.set("indices",
            let("first", "group_min(arange(size(x)), reshape(inverse, size(x)), size(values))"));
  if (call.flag("return_inverse")) all.set("inverse_indices", inverse);
  if (call.flag("return_counts"))
    all.set("counts", let("counts", "bincount(inverse, size(values))"));
  return {std::move(all)};
}

Value lower_isin(const Call& call) {
  constexpr std::int64_t most_compared = 8;
  Context& context = call.context();
  Value element = as_arrays(call["element"], context);
  Value tests = as_arrays(call["test_elements"], context);
  const bool is_empty =
      !tests.is<Record>() && context.type_of(arrays_of(tests).front()).count() == 0;
  if (element.is<TextArray>() != tests.is<TextArray>() && !is_empty)
    throw invalid("text is sought only among text, and numbers among numbers");
  Vocabulary vocabulary;
  for (Value* value : {&element, &tests}) {
    if (const auto* text = value->as<TextArray>())
      *value = {Array{vocabulary.codes_of(*text, context)}};
  }
  const View among = view_of(tests, context).flattened();
  std::map<std::string, Value> names{{"x", element}, {"among", value_of(among, context)}};
  Value found = expand("zeros(shape(x), bool)", names, context);
  if (among.count() > most_compared) {
    names["among"] = expand("sort(among)", names, context);
    found = expand("take(among, searchsorted(among, x), mode='clip') == x", names, context);
  }
  for (std::int64_t place = 0; place < among.count() && among.count() <= most_compared; ++place) {
    names["found"] = found;
    found = expand(fmt::format("found | (x == among[{}])", place), names, context);
  }
  return call.flag("invert") ? expand("~found", {{"found", found}}, context) : found;
}

Value lower_repeat(const Call& call) {
  Context& context = call.context();
  if (const auto* text = call["a"].as<TextArray>()) {
    const Value codes = expand(
        "repeat(a, n, axis)",
        {{"a", {Array{text->codes}}}, {"n", call["repeats"]}, {"axis", call["axis"]}}, context);
    return with_arrays(call["a"], arrays_of(codes));
  }
  const auto [input, axis] = call.along_axis("a");
  const std::int64_t length = input.shape[axis];
  if (type_of(call.operand("repeats"), context).shape.empty()) {
    View repeated = input.with_axis(axis + 1);
    repeated.shape[axis + 1] = call.count("repeats");
    require_valid(repeated.shape);
    Shape shape = input.shape;
    shape[axis] *= repeated.shape[axis + 1];
    return value_of(view_of(materialize(repeated, context), context).reshaped(shape), context);
  }
  const View repeats = call.view("repeats").broadcast({length});
  if (is_float(repeats.dtype))
    throw invalid("'repeats' must be integers, not {}", name_of(repeats.dtype));
  Value whole = value_of(input, context);
  if (length == 0) return whole;
  Body body(context, {length});
  const Term count = body.convert(body.load(repeats), DType::int64);
  const Value counts = body.result(
      body.require(count, count >= 0, {"a count of repeats is negative", "clip it at 0"}));
  const Value ends = expand("cumsum(counts)", {{"counts", counts}}, context);
  return expand("take(a, searchsorted(ends, arange(ends[-1]), side='right'), axis, mode='clip')",
                {{"a", whole}, {"ends", ends}, {"axis", integer_value(static_cast<Integer>(axis))}},
                context);
}

Value lower_take_along_axis(const Call& call) {
  Context& context = call.context();
  const auto [input, axis] = call.along_axis("arr");
  const std::size_t rank = call.view("indices").rank();
  if (rank != input.rank())
    throw invalid("'indices' needs as many axes as 'arr', which has {}, and has {}", input.rank(),
                  rank);
  Shape shape = input.shape;
  shape[axis] = 1;
  const View indices = call.view("indices");
  if (!is_integer(indices.dtype))
    throw invalid("'indices' must be integers, not {}", name_of(indices.dtype));
  const std::int64_t extent = input.shape[axis];
  Body body(context, broadcast_shapes(shape, indices.shape));
  if (extent == 0 && element_count(body.extents()) > 0)
    throw invalid("the index is out of range: the axis is empty");
  return body.result(
      body.gather(input.sliced(axis, 0, 1),
                  {{index_from_front(body.load(indices), extent), extent, input.strides[axis]}}));
}

}  // namespace

Family selection_family() {
  return {
      "Selection",
      "A size that depends on values is found during the run, and `flowrun check` shows it as `?`.",
      {
          {"nonzero(a)",
           "For each axis, the int64 indices of the elements that are not 0: `nonzero(a)[0]` for "
           "the first.",
           lower_nonzero},
          {"flatnonzero(a)", "Their positions in the flat array.",
           [](const Call& call) { return call.expand("nonzero(ravel(a))[0]"); }},
          {"argwhere(a)", "The same indices, with a row for each element.", lower_argwhere},
          {"unique(ar, return_index=False, return_inverse=False, return_counts=False)",
           "The distinct elements in order, also of text. With any flag there are several results: "
           "`values`, and those of `indices`, `inverse_indices` and `counts` that were asked for.",
           lower_unique},
          {"isin(element, test_elements, assume_unique=False, invert=False)",
           "Whether each element is among the others; also for text.", lower_isin},
          {"repeat(a, repeats, axis=None)",
           "Each element so many times in a row; `repeats` may have a count for each.",
           lower_repeat},
          {"take_along_axis(arr, indices, axis=-1)",
           "The elements that `indices`, such as an `argsort`, chooses in each line along the "
           "axis.",
           lower_take_along_axis},
          {"assign(target, value, *more)",
           "`assign(u[0, :], 1.0, u[-1, :], 0.0)` is `u` with those parts replaced, in order. Each "
           "target is the same name with one index of any kind. Values are cast to the type of "
           "`u`, and of repeated positions the last wins.",
           [](const Call& /*call*/) -> Value {
             throw invalid("its targets are written out, as in assign(u[0], 1.0)");
           }},
      }};
}

}  // namespace flowrun::ops
