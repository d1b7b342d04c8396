// Turns values into colours.
#include <algorithm>
#include <charconv>

#include "ops/functions/colour_tables.hpp"
#include "ops/functions/families.hpp"
#include "ops/lowering/body.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

constexpr std::int64_t colour_levels = 256;
constexpr std::int64_t colour_channels = 3;

/// A row for each level, and a black one for NaN.
View colour_table(std::string_view name, Context& context) {
  const HostArray table(ArrayType{DType::uint8, {colour_levels + 1, colour_channels}});
  const std::span bytes = table.elements<std::uint8_t>();
  std::ranges::fill(bytes, 0);
  const char* digits = name == "viridis" ? viridis_colours : magma_colours;
  for (std::int64_t place = 0; place < colour_levels * colour_channels; ++place) {
    if (name == "gray") {
      bytes[place] = static_cast<std::uint8_t>(place / colour_channels);
    } else {
      std::from_chars(digits + 2 * place, digits + 2 * place + 2, bytes[place], 16);
    }
  }
  return view_of(add_literal(table, context), context);
}

Value colour_levels_of(const Call& call) {
  Context& context = call.context();
  const Value values{Array{call.view("x").array}};
  const auto limit = [&](std::string_view name, std::string_view otherwise) {
    if (call.has(name)) return call.operand(name);
    if (!is_float(type_of(values, context).dtype)) {
      return call_function(function_named(otherwise), {values}, {}, context);
    }
    const Value finite = call_function(function_named("isfinite"), {values}, {}, context);
    return call_function(function_named(otherwise), {values, finite}, {"where"}, context);
  };
  const std::vector operands{values, limit("low", "min"), limit("high", "max")};
  const DType dtype = float_for(type_of(values, context).dtype);
  return map_operands(operands, dtype, context, [](Terms x) {
    // In halves, the differences of any finite values are finite.
    const Term share = (x[0] * 0.5 - x[1] * 0.5) / (x[2] * 0.5 - x[1] * 0.5);
    const Term level = select(unequal(x[1], x[2]) & (share > 0), share * colour_levels, 0);
    const Term row =
        select(is_nan(x[0]), level.like(Integer{colour_levels}), least(level, colour_levels - 1));
    return row.body->assume(row.as(DType::int32), {0, colour_levels});
  });
}

Value lower_colormap(const Call& call) {
  Context& context = call.context();
  const View table = colour_table(call.choice("name", {"viridis", "magma", "gray"}), context);
  const View levels = view_of(colour_levels_of(call), context);
  Shape shape = levels.shape;
  shape.push_back(colour_channels);
  Body body(context, shape);
  const Term level = body.load(levels.with_axis(levels.rank()));
  return body.result(
      body.gather(table.without_axis(0), {{level, table.shape[0], colour_channels}}));
}

}  // namespace

Family picture_family() {
  return {"Pictures",
          "The colour maps are Matplotlib's, in 256 levels; 'viridis' and 'magma' are by Nathaniel "
          "Smith, Stefan van der Walt and Eric Firing (CC0).",
          {{"colormap(x, name='viridis', low=None, high=None)",
            "uint8 RGB along a new last axis, ready for a PNG. `name` is 'viridis', 'magma' or "
            "'gray'. `low` and `high` get the end colours, and default to the least and greatest "
            "finite value. NaN is black.",
            lower_colormap}}};
}

}  // namespace flowrun::ops
