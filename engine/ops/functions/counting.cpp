// Functions that gather elements by a key.
#include "ops/functions/families.hpp"
#include "ops/functions/histogram.hpp"
#include "ops/functions/indexing.hpp"
#include "ops/lowering/promotion.hpp"
#include "ops/lowering/reduction.hpp"

namespace flowrun::ops {
namespace {

/// Combines the values of each key in `dtype`; without values, counts the keys.
ir::ArrayId combine_by_key(const Call& call, flowrun_combine combine,
                           const std::optional<View>& values, DType dtype) {
  Context& context = call.context();
  const View keys = call.view("keys");
  const ArrayType type{dtype, {call.count("length")}};
  const std::int64_t length = type.shape[0];
  const Shape shape = values ? broadcast_shapes(values->shape, keys.shape) : keys.shape;
  if (element_count(shape) == 0) return filled(type, identity_of(combine, dtype), context);
  if (is_float(keys.dtype)) {
    throw invalid("'keys' must be integers, not {}; cast them, as in int32(rint(x))",
                  name_of(keys.dtype));
  }
  if (length == 0) throw invalid("'length' is 0, so every key is out of range");
  Body body(context, shape);
  const Term given = body.load(keys);
  const Term key =
      checked_index(keys.dtype == DType::boolean ? given.as(DType::int32) : given, {0, length - 1},
                    {fmt::format("a key is an index out of range for a length of {}", length),
                     "raise 'length', or leave those keys out with a mask, as in keys[keys >= 0]"});
  const ir::ValueId narrow_key = key.as(index_dtype(length)).id;
  const ir::ValueId value = values ? body.load(*values).as(dtype).id : ir::none;
  return emit(ir::Scatter{body.program(), combine, length, narrow_key, value}, type, context);
}

Value lower_bincount(const Call& call) {
  if (!call.has("weights")) return {Array{combine_by_key(call, FLOWRUN_SUM, {}, DType::int64)}};
  return {Array{combine_by_key(call, FLOWRUN_SUM, call.view("weights"), DType::float64)}};
}

Value lower_group_extreme(const Call& call, flowrun_combine combine) {
  const View values = call.view("values");
  if (size_of(values.dtype) >= 4)
    return {Array{combine_by_key(call, combine, values, values.dtype)}};
  // A scatter is 32 bits wide at least. Clamping gives an empty group the narrow type's identity.
  const Value wide{Array{combine_by_key(call, combine, values, DType::int32)}};
  return map_operands({wide}, DType::int32, call.context(), [&](Terms x) {
    return clamped(x[0], interval_of(values.dtype)).as(values.dtype);
  });
}

}  // namespace

Family counting_family() {
  return {
      "Counting",
      "The input may have any shape. Keys are integers from 0 to `length - 1`, and any other key "
      "stops the run.",
      {
          {"histogram(x, bins=10, range=None)",
           "The int64 counts alone, of `bins` equal bins over `range=(low, high)`, or between a "
           "list of edges. The last bin includes its top edge; NaN and values outside are left "
           "out. Without `range`, the bins span the data.",
           lower_histogram, "counts"},
          {"bincount(keys, length, weights=None)",
           "How often each key occurs, as int64; with `weights`, their float64 sum for each key.",
           lower_bincount},
          {"group_min(values, keys, length)",
           "The least value for each key. An empty group holds the type's highest value, or inf.",
           [](const Call& call) { return lower_group_extreme(call, FLOWRUN_MIN); }},
          {"group_max(values, keys, length)",
           "The greatest value for each key. An empty group holds the type's lowest value, or "
           "-inf.",
           [](const Call& call) { return lower_group_extreme(call, FLOWRUN_MAX); }},
      }};
}

}  // namespace flowrun::ops
