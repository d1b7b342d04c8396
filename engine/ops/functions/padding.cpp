// Borders around an array: read from its own elements, or computed and joined on axis by axis.
#include <algorithm>
#include <array>

#include "ops/functions/families.hpp"
#include "ops/functions/joining.hpp"
#include "ops/functions/ranges.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

/// Before and after, for each axis.
using Widths = std::vector<std::array<std::int64_t, 2>>;

/// The value for one end of one axis, from a number, a pair, or a pair per axis.
Value value_for_end(const Call& call, std::string_view name, std::size_t rank, std::size_t axis,
                    std::size_t end) {
  Context& context = call.context();
  const std::string what = fmt::format("'{}'", name);
  const auto pick = [&](const std::vector<Value>& items, std::size_t place, std::size_t count) {
    if (items.size() != 1 && items.size() != count) {
      throw invalid(
          "{} must be a number, a pair (before, after), or a pair for each of the {} axes", what,
          rank);
    }
    return items[place % items.size()];
  };
  const std::vector<Value> outer = items_of(call[name], what, context);
  const bool nested = std::ranges::any_of(outer, &Value::is<List>);
  return pick(nested ? items_of(pick(outer, axis, rank), what, context) : outer, end, 2);
}

/// Where in an axis the element at `offset` from its start comes from.
Term padded_source(Term offset, std::int64_t length, std::string_view mode) {
  if (mode == "wrap") return wrapped(offset, length);
  if (mode == "constant" || mode == "edge") return clamped(offset, {0, length - 1});
  const std::int64_t period = mode == "reflect" ? 2 * length - 2 : 2 * length;
  const Term phase = wrapped(offset, period);
  return least(phase, phase.like(Integer{mode == "reflect" ? period : period - 1}) - phase);
}

Value pad_by_reading(const Call& call, const View& whole, const Widths& widths,
                     std::string_view mode) {
  Context& context = call.context();
  const std::size_t rank = whole.rank();
  Shape shape = whole.shape;
  for (std::size_t axis = 0; axis < rank; ++axis) shape[axis] += widths[axis][0] + widths[axis][1];
  Body body(context, shape);
  const auto offset_along = [&](std::size_t axis) { return body.index(axis, 0) - widths[axis][0]; };
  View base = whole;
  std::vector<Pick> picks;
  for (std::size_t axis = 0; axis < rank && whole.count() > 0; ++axis) {
    const std::int64_t length = whole.shape[axis];
    if (shape[axis] == length || length == 1) continue;
    picks.push_back({padded_source(offset_along(axis), length, mode), length, whole.strides[axis]});
    base = base.sliced(axis, 0, 1);
  }
  Term result =
      whole.count() > 0 ? body.gather(base, picks) : body.constant(whole.dtype, Integer{0});
  for (std::size_t axis = 0; axis < rank && mode == "constant"; ++axis) {
    const auto border = [&](std::size_t end) {
      const Value given = value_for_end(call, "constant_values", rank, axis, end);
      return body.load(fit_array(given, {whole.dtype, {}}, context));
    };
    if (widths[axis][0] > 0) result = select(offset_along(axis) < 0, border(0), result);
    if (widths[axis][1] > 0) {
      result = select(offset_along(axis) >= whole.shape[axis], border(1), result);
    }
  }
  return body.result(result);
}

/// From the end value up to the edge, in the order in which it stands at that end.
View ramp_border(const Call& call, const View& whole, std::size_t axis, std::size_t end,
                 std::int64_t width) {
  Context& context = call.context();
  const View edge = whole.sliced(axis, end == 0 ? 0 : whole.shape[axis] - 1, 1).without_axis(axis);
  const Value outermost =
      operand_from(value_for_end(call, "end_values", whole.rank(), axis, end), context);
  const ir::ArrayId ramp = spaced_evenly(outermost, value_of(edge, context), width, false, context);
  const View border =
      view_of(narrowed(ramp, whole.dtype, context), context).with_first_axis_at(axis);
  return end == 0 ? border : border.flipped(axis);
}

View statistic_border(const Call& call, const View& whole, std::size_t axis, std::size_t end,
                      std::int64_t width, std::string_view mode) {
  Context& context = call.context();
  const std::int64_t extent = whole.shape[axis];
  const Value given = value_for_end(call, "stat_length", whole.rank(), axis, end);
  const std::int64_t length =
      given.is<None>() ? extent : std::min(to_count(given, "'stat_length'", context), extent);
  if (length == 0) throw invalid("'stat_length' must be at least 1");
  const View near = whole.sliced(axis, end == 0 ? 0 : extent - length, length);
  const bool is_extreme = mode.ends_with("imum");
  Value statistic = call_function(function_named(is_extreme ? mode.substr(0, 3) : mode),
                                  {value_of(near, context), integer_value(axis)}, {}, context);
  if (!is_extreme && is_integer(whole.dtype)) {
    statistic = call_function(function_named("rint"), {statistic}, {}, context);
  }
  Shape shape = whole.shape;
  shape[axis] = width;
  return view_of(cast_array(statistic, whole.dtype, context), context)
      .with_axis(axis)
      .broadcast(shape);
}

Value pad_by_joining(const Call& call, View whole, const Widths& widths, std::string_view mode) {
  for (std::size_t axis = 0; axis < whole.rank(); ++axis) {
    std::vector pieces{whole};
    for (const std::size_t end : {0, 1}) {
      const std::int64_t width = widths[axis][end];
      if (width == 0) continue;
      pieces.insert(end == 0 ? pieces.begin() : pieces.end(),
                    mode == "linear_ramp" ? ramp_border(call, whole, axis, end, width)
                                          : statistic_border(call, whole, axis, end, width, mode));
    }
    whole = view_of(concatenate_views(std::move(pieces), axis, call.context()), call.context());
  }
  return {Array{whole.array}};
}

Value lower_pad(const Call& call) {
  const std::vector<std::string> computed{"linear_ramp", "maximum", "minimum", "mean", "median"};
  std::vector<std::string> modes{"constant", "edge", "reflect", "symmetric", "wrap"};
  modes.insert(modes.end(), computed.begin(), computed.end());
  const std::string mode = call.choice("mode", modes);
  const View whole = call.view("array");
  Widths widths;
  for (std::size_t axis = 0; axis < whole.rank(); ++axis) {
    const auto width = [&](std::size_t end) {
      const Value given = value_for_end(call, "pad_width", whole.rank(), axis, end);
      return std::min(to_count(given, "'pad_width'", call.context()), max_elements);
    };
    widths.push_back({width(0), width(1)});
    if (whole.shape[axis] == 0 && width(0) + width(1) > 0 && mode != "constant") {
      throw invalid("axis {} is empty, so only the mode 'constant' can pad it", axis);
    }
  }
  return std::ranges::count(computed, mode) > 0 ? pad_by_joining(call, whole, widths, mode)
                                                : pad_by_reading(call, whole, widths, mode);
}

}  // namespace

Family padding_family() {
  return {"Padding",
          "`pad_width`, `constant_values`, `end_values` and `stat_length` are a number, a pair "
          "(before, after), or a pair per axis.",
          {{"pad(array, pad_width, mode='constant', *, constant_values=0, end_values=0, "
            "stat_length=None)",
            "With a border. Before `a b c d`, the mode 'edge' puts `a a`, 'reflect' `c b`, "
            "'symmetric' `b a` and 'wrap' `c d`. 'linear_ramp' runs from `end_values` to the edge. "
            "'maximum', 'minimum', 'mean' and 'median' are those of the nearest `stat_length` "
            "elements, by default all.",
            lower_pad}}};
}

}  // namespace flowrun::ops
