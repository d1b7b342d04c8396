// NumPy's everyday conveniences, each a formula of other functions.
#include <cmath>
#include <limits>

#include "ops/functions/families.hpp"
#include "ops/functions/joining.hpp"
#include "ops/functions/order.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

Function formula(std::string signature, std::string help, std::string_view text) {
  return {std::move(signature), std::move(help),
          [text](const Call& call) { return call.expand(text); }};
}

DType dtype_of_argument(const Call& call, std::string_view name) {
  return type_of(call.operand(name), call.context()).dtype;
}

/// The argument as floats, which are float64 for integers.
View real_view(const Call& call, std::string_view name) {
  return view_of(
      cast_array(call.operand(name), mean_dtype(dtype_of_argument(call, name)), call.context()),
      call.context());
}

/// An array with one axis, so that it broadcasts along that axis of another.
View laid_along(View line, std::size_t axis, std::size_t rank) {
  while (line.rank() < rank - axis) line = line.with_axis(line.rank());
  return line;
}

Value lower_round(const Call& call) {
  const std::int64_t decimals = to_integer(call["decimals"], "'decimals'", call.context());
  const DType dtype = dtype_of_argument(call, "a");
  if (!is_float(dtype) && decimals >= 0) return call.operand("a");
  if (decimals == 0) return call.expand("rint(a)");
  // A float64 has too few digits for such integers.
  if (is_integer(dtype) && size_of(dtype) == 8 && decimals >= -18) {
    return call.expand(
        "(a // s + ((a % s > s // 2) | ((a % s == s // 2) & (a // s % 2 == 1)))) * s",
        {{"s", integer_value(std::llround(std::pow(10.0, static_cast<double>(-decimals))))}});
  }
  const Value scale{Number{std::pow(10.0, std::abs(static_cast<double>(decimals)))}};
  // What overflows on the way has no digits that far down.
  if (decimals > 0)
    return call.expand("where(isfinite(a * scale), rint(a * scale) / scale, a)",
                       {{"scale", scale}});
  const Value rounded = call.expand("rint(a / scale) * scale", {{"scale", scale}});
  return is_weak(rounded) ? rounded : Value{Array{cast_array(rounded, dtype, call.context())}};
}

Value lower_nan_to_num(const Call& call) {
  const DType dtype = dtype_of_argument(call, "x");
  if (!is_float(dtype)) return call.operand("x");
  const double largest = dtype == DType::float32 ? std::numeric_limits<float>::max()
                                                 : std::numeric_limits<double>::max();
  return call.expand("where(isnan(x), nan, where(x == inf, high, where(x == -inf, low, x)))",
                     {{"high", call.has("posinf") ? call["posinf"] : Value{Number{largest}}},
                      {"low", call.has("neginf") ? call["neginf"] : Value{Number{-largest}}}});
}

Value lower_digitize(const Call& call) {
  if (one_axis(call.view("bins"), "bins").count() == 0)
    return call.expand("zeros(shape(x), int64)");
  const Value falls = call.expand("bins[-1] < bins[0]");
  const Value place =
      call.expand("searchsorted(where(falls, flip(bins), bins), x, side)",
                  {{"falls", falls}, {"side", {call.flag("right") ? "left" : "right"}}});
  return call.expand("where(falls, size(bins) - place, place)",
                     {{"falls", falls}, {"place", place}});
}

Value lower_average(const Call& call) {
  if (!call.has("weights")) return call.expand("mean(a, axis, keepdims=keepdims)");
  Context& context = call.context();
  const View values = call.view("a");
  View weights = call.view("weights");
  const DType dtype = promote(mean_dtype(values.dtype), weights.dtype);
  if (weights.shape != values.shape) {
    const std::vector<std::size_t> axes = call.axes("axis", values.rank());
    View spread{.array = weights.array,
                .dtype = weights.dtype,
                .shape = values.shape,
                .strides = Strides(values.rank())};
    Shape along;
    for (const std::size_t axis : axes) along.push_back(values.shape[axis]);
    if (!call.has("axis") || weights.shape != along) {
      throw invalid("'weights' is {}, and needs the shape {}, or the length of 'axis'",
                    to_text(weights.shape), to_text(values.shape));
    }
    for (std::size_t i = 0; i < axes.size(); ++i) spread.strides[axes[i]] = weights.strides[i];
    weights = spread;
  }
  const Value real{Array{cast_array(value_of(weights, context), dtype, context)}};
  const View total =
      view_of(call.expand("sum(w, axis, keepdims=keepdims)", {{"w", real}}), context);
  Body body(context, total.shape);
  const Term divisor =
      body.require(body.load(total), unequal(body.load(total), 0),
                   {"the weights of an average sum to 0", "leave those elements out"});
  return body.result(
      body.operand(call.expand("sum(a * w, axis, keepdims=keepdims)", {{"w", real}}), dtype) /
      divisor);
}

/// From each coordinate to the next, as floats. Times in nanoseconds have more digits than a
/// float64, and their differences do not.
Value coordinate_steps(const Value& coordinates, const Value& axis, Context& context) {
  const DType dtype = type_of(coordinates, context).dtype;
  return expand(is_float(dtype) ? "diff(x, axis=axis)" : "float64(diff(int64(x), axis=axis))",
                {{"x", coordinates}, {"axis", axis}}, context);
}

/// Differences of the second order within, and one-sided ones at both ends.
Value gradient_along(const View& f, std::size_t axis, const Value& spacing, std::int64_t edge_order,
                     Context& context) {
  const std::int64_t length = f.shape[axis];
  if (length <= edge_order)
    throw invalid("axis {} has {} elements, and needs at least {}", axis, length, edge_order + 1);
  const Value given = operand_from(spacing, context);
  const bool is_even = type_of(given, context).shape.empty();
  if (!is_even && type_of(given, context).shape != Shape{length}) {
    throw invalid("a spacing is one number, or the {} coordinates along its axis, and not {}",
                  length, to_text(type_of(given, context)));
  }
  const View steps =
      is_even ? View()
              : laid_along(view_of(coordinate_steps(given, integer_value(0), context), context), 0,
                           f.rank() - axis);
  // Over `count` points from `first` on: a, b and c are f there and at the next two, g and h the
  // steps.
  const auto piece = [&](std::string_view text, std::int64_t first, std::int64_t count,
                         std::int64_t points) {
    std::map<std::string, Value> names;
    for (std::int64_t point = 0; point < points; ++point) {
      names[std::string(1, "abc"[point])] = value_of(f.sliced(axis, first + point, count), context);
      if (point > 0)
        names[std::string(1, "gh"[point - 1])] =
            is_even ? given : value_of(steps.sliced(0, first + point - 1, count), context);
    }
    return view_of(cast_array(expand(text, names, context), f.dtype, context), context);
  };
  std::vector<View> pieces;
  pieces.push_back(
      edge_order == 1
          ? piece("(b - a) / g", 0, 1, 2)
          : piece(
                "-(2 * g + h) / (g * (g + h)) * a + (g + h) / (g * h) * b - g / (h * (g + h)) * c",
                0, 1, 3));
  if (length > 2) {
    pieces.push_back(
        piece(is_even ? "(c - a) / (2.0 * g)"
                      : "-h / (g * (g + h)) * a + (h - g) / (g * h) * b + g / (h * (g + h)) * c",
              0, length - 2, 3));
  }
  pieces.push_back(
      edge_order == 1
          ? piece("(b - a) / g", length - 2, 1, 2)
          : piece("h / (g * (g + h)) * a - (g + h) / (g * h) * b + (2 * h + g) / (h * (g + h)) * c",
                  length - 3, 1, 3));
  return {Array{concatenate_views(std::move(pieces), axis, context)}};
}

Value lower_gradient(const Call& call) {
  const View f = real_view(call, "f");
  const std::vector<std::size_t> axes = call.axes("axis", f.rank());
  std::vector<Value> spacings = call["varargs"].as<List>()->items;
  if (spacings.size() <= 1)
    spacings.resize(axes.size(), spacings.empty() ? Value{Number{1.0}} : spacings[0]);
  if (axes.empty() || spacings.size() != axes.size())
    throw invalid("there are {} spacings for {} axes", spacings.size(), axes.size());
  const std::int64_t edge_order = call.count("edge_order");
  if (edge_order != 1 && edge_order != 2)
    throw invalid("'edge_order' is 1 or 2, not {}", edge_order);
  Record slopes;
  for (std::size_t i = 0; i < axes.size(); ++i)
    slopes.set(fmt::format("d{}", axes[i]),
               gradient_along(f, axes[i], spacings[i], edge_order, call.context()));
  return axes.size() == 1 ? slopes.items[0] : Value{slopes};
}

Value lower_trapezoid(const Call& call) {
  Context& context = call.context();
  const View y = real_view(call, "y");
  const std::size_t axis = call.axis(y.rank());
  const std::int64_t steps = std::max<std::int64_t>(y.shape[axis] - 1, 0);
  Value widths = call.operand("dx");
  if (call.has("x") && call.view("x").rank() == 1) {
    if (call.view("x").count() != y.shape[axis])
      throw invalid("'x' has {} elements, and 'y' has {} along the axis", call.view("x").count(),
                    y.shape[axis]);
    widths = value_of(
        laid_along(view_of(coordinate_steps(call.operand("x"), integer_value(0), context), context),
                   axis, y.rank()),
        context);
  } else if (call.has("x")) {
    widths = coordinate_steps(call.operand("x"), call["axis"], context);
  }
  return call.expand("sum(widths * (left + right) / 2.0, axis)",
                     {{"widths", widths},
                      {"left", value_of(y.sliced(axis, 0, steps), context)},
                      {"right", value_of(y.sliced(axis, y.shape[axis] - steps, steps), context)}});
}

Value lower_unwrap(const Call& call) {
  Context& context = call.context();
  const View p = real_view(call, "p");
  const std::size_t axis = call.axis(p.rank());
  if (p.count() == 0) return {Array{p.array}};
  std::map<std::string, Value> names{{"p", {Array{p.array}}},
                                     {"first", value_of(p.sliced(axis, 0, 1), context)}};
  names["limit"] = call.has("discont") ? call["discont"] : call.expand("period / 2");
  names["step"] = call.expand("diff(p, axis=axis, prepend=first)", names);
  names["near"] = call.expand("(step + period / 2) % period - period / 2", names);
  const Value unwrapped = call.expand(
      "p + cumsum(where(abs(step) < limit, 0, where((near == -period / 2) & (step > 0), period / "
      "2, near) - step), axis)",
      names);
  const bool stays_whole =
      is_integer(dtype_of_argument(call, "p")) && is_integer(dtype_of_argument(call, "period"));
  return stays_whole ? Value{Array{cast_array(unwrapped, dtype_of_argument(call, "p"), context)}}
                     : unwrapped;
}

Function window(std::string_view name, std::string_view title, std::string_view text) {
  return {
      fmt::format("{}(M)", name), fmt::format("The {} window of `M` points, as float64.", title),
      [text](const Call& call) {
        const Value points =
            integer_value(std::max<std::int64_t>(to_integer(call["M"], "'M'", call.context()), 0));
        if (whole_of(*points.as<Number>()) < 2) return call.expand("ones(M)", {{"M", points}});
        return call.expand(
            text, {{"angle", call.expand("pi * arange(1 - M, M, 2) / (M - 1)", {{"M", points}})}});
      }};
}

}  // namespace

Family numerics_family() {
  return {
      "Everyday numerics",
      "Integers become float64 wherever values are weighted, and float32 stays float32.",
      {
          {"round(a, decimals=0)",
           "To so many decimals, which may be negative; a half goes to the even digit.",
           lower_round},
          formula("square(x)", "`x ** 2`.", "x ** 2"),

          {"nan_to_num(x, *, nan=0.0, posinf=None, neginf=None)",
           "With these numbers for NaN and the infinities; by default the greatest and the least "
           "finite one.",
           lower_nan_to_num},
          formula("isclose(a, b, rtol=1e-05, atol=1e-08, equal_nan=False)",
                  "Whether `abs(a - b)` is at most `atol + rtol * abs(b)`.",
                  "((abs(a - b * 1.0) <= atol + rtol * abs(b * 1.0)) & isfinite(b)) | (a == b) | "
                  "(isnan(a) & isnan(b) & (equal_nan != 0))"),
          {"digitize(x, bins, right=False)",
           "The bin of each element among edges that rise or fall: 0 before the first edge. With "
           "`right`, a bin includes its upper edge.",
           lower_digitize},
          formula("ptp(a, axis=None, *, keepdims=False)", "The greatest element less the least.",
                  "max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims)"),
          {"average(a, axis=None, weights=None, *, keepdims=False)",
           "The weighted mean. `weights` has the shape of `a`, or the length of `axis`.",
           lower_average},
          {"gradient(f, *varargs, axis=None, edge_order=1)",
           "The slope by central differences. Each further argument is an axis's spacing or its "
           "coordinates. Along several axes there is a result for each, `d0`, `d1` and so on.",
           lower_gradient},
          {"trapezoid(y, x=None, dx=1.0, axis=-1)",
           "The integral by the trapezoidal rule, over the points `x` or in steps of `dx`.",
           lower_trapezoid},
          {"unwrap(p, discont=None, axis=-1, *, period=2 * pi)",
           "With multiples of `period` added, so that no step is over `discont`, or half the "
           "period.",
           lower_unwrap},
          window("hanning", "Hann", "0.5 + 0.5 * cos(angle)"),
          window("hamming", "Hamming", "0.54 + 0.46 * cos(angle)"),
          window("blackman", "Blackman", "0.42 + 0.5 * cos(angle) + 0.08 * cos(2.0 * angle)"),
      }};
}

}  // namespace flowrun::ops
