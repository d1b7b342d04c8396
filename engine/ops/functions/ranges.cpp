// Arrays from a few numbers. arange and linspace are rounded step for step as NumPy rounds them.
#include "ops/functions/ranges.hpp"

#include <algorithm>
#include <cmath>

#include "ops/functions/families.hpp"
#include "ops/functions/operators.hpp"
#include "ops/lowering/known.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

Varying arange_length(const Varying& start, const Varying& stop, const Number& step) {
  if (std::max({start.kind(), stop.kind(), kind_of(step)}) != NumberKind::real) {
    return steps_between(start, stop, whole_of(step));
  }
  const Varying steps =
      ir::compute(FLOWRUN_OP_CEIL, ir::compute(FLOWRUN_OP_DIV, stop - start, step));
  return ir::required(
      ir::compute(FLOWRUN_OP_MAX, ir::converted(steps, NumberKind::integer), Integer{0}),
      ir::compute(FLOWRUN_OP_ABS, steps) < Number{HUGE_VAL},
      "the start, the stop and the step must be finite");
}

/// NumPy steps by the difference of the first two elements, as they come out in the dtype.
Number effective_step(const Varying& start, const Number& step, DType dtype) {
  const Number* first = start.fixed();
  if (first == nullptr ||
      (kind_of(*first) != NumberKind::real && kind_of(step) != NumberKind::real)) {
    return step;
  }
  const auto rounded = [&](double value) {
    return is_float(dtype) ? to_double(number_from(cast_to(value, dtype), dtype))
                           : std::trunc(value);
  };
  return rounded(to_double(*first) + to_double(step)) - rounded(to_double(*first));
}

Value lower_arange(const Call& call) {
  Context& context = call.context();
  const auto weak = [&](std::string_view name) {
    return weak_value(to_varying(call[name], fmt::format("'{}'", name), context));
  };
  const Number step = call.number("step");
  if (!is_true(step)) throw invalid("'step' cannot be 0");
  const std::vector given{call.has("stop") ? weak("start") : integer_value(0),
                          weak(call.has("stop") ? "stop" : "start"), Value{step}};
  const Varying start = as_varying(given[0]);
  const Run run =
      steady_run(start, arange_length(start, as_varying(given[1]), step), "the range", context);
  const DType natural = is_float(common_dtype(given, context)) ? DType::float64 : DType::int64;
  const DType dtype = call.dtype().value_or(natural);
  const Number spacing = effective_step(run.start, step, dtype);
  Body body(context, {run.length});
  if (is_float(dtype)) {
    const Term offset = body.position().as(dtype) * to_double(spacing);
    return body.result(offset + body.operand(weak_value(run.start), dtype));
  }
  if (std::abs(to_double(spacing)) > 0x1p64) throw invalid("'step' is beyond 64 bits");
  if (to_double(spacing) != to_double(step) || to_double(step) != std::floor(to_double(step))) {
    throw invalid(
        "{} cannot count in a step of {} from this start; write {}(arange(...)) to drop "
        "each element's fraction",
        name_of(dtype), to_text(step), name_of(dtype));
  }
  return body.result(integer_ramp(body, weak_value(run.start), whole_of(spacing), dtype));
}

Value lower_linspace(const Call& call) {
  Context& context = call.context();
  const Value start = call.operand("start");
  const ir::ArrayId wide =
      spaced_evenly(start, call.operand("stop"), call.count("num"), call.flag("endpoint"), context);
  return {Array{narrowed(wide, call.dtype().value_or(context.type_of(wide).dtype), context)}};
}

Value filled_with(const Call& call, const Value& fill) {
  Context& context = call.context();
  const DType dtype = call.dtype().value_or(type_of(fill, context).dtype);
  return {Array{fit_array(fill, {dtype, to_shape(call["shape"], "'shape'", context)}, context)}};
}

/// A bool becomes any dtype before the run, where a float would be cast from float64 on the device.
Value zeros_or_ones(const Call& call, bool is_one) {
  return filled_with(call, {call.dtype() ? Number{is_one} : Number{is_one ? 1.0 : 0.0}});
}

Value filled_like(const Call& call, const Value& fill) {
  Context& context = call.context();
  ArrayType type = type_of(call.operand("a"), context);
  type.dtype = call.dtype().value_or(type.dtype);
  if (call.has("shape")) type.shape = to_shape(call["shape"], "'shape'", context);
  return {Array{fit_array(fill, type, context)}};
}

/// By default the first two axes change places, so that x runs along the rows of an image.
Value lower_meshgrid(const Call& call) {
  const std::vector<Value>& lines = call["xi"].as<List>()->items;
  if (lines.empty()) throw invalid("it needs at least one array of coordinates");
  const bool swaps = call.choice("indexing", {"xy", "ij"}) == "xy" && lines.size() > 1;
  std::vector<View> views;
  Shape whole;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const View line = view_of(lines[i], call.context());
    Shape shape(lines.size(), 1);
    shape[swaps && i < 2 ? 1 - i : i] = line.count();
    views.push_back(line.reshaped(shape));
    whole = broadcast_shapes(whole, shape);
  }
  Record grids;
  for (const View& view : views) {
    grids.set(fmt::format("x{}", grids.names.size()),
              value_of(call.flag("sparse") ? view : view.broadcast(whole), call.context()));
  }
  return {std::move(grids)};
}

}  // namespace

Varying steps_between(const Varying& start, const Varying& stop, Integer step) {
  const Varying steps = ir::compute(FLOWRUN_OP_FLOORDIV, start - stop, step) * Integer{-1};
  return ir::compute(FLOWRUN_OP_MAX, steps, Integer{0});
}

Term integer_ramp(Body& body, const Value& start, Integer step, DType dtype) {
  if (dtype == DType::boolean) throw invalid("a range of numbers cannot have the type bool");
  const std::int64_t count = element_count(body.extents());
  if (count == 0) return body.constant(dtype, Integer{0});
  const bool wraps = body.context().overflow == Overflow::wrap;
  const Varying whole = ir::converted(as_varying(start), NumberKind::integer);
  Varying checked = ir::required(whole, ir::within(whole, -(Integer{1} << 64), Integer{1} << 64),
                                 "the start is beyond 64 bits");
  const Interval range = interval_of(dtype);
  const Integer reach = step * (count - 1);
  if (wraps) {
    const Varying bits = checked & (range.high - range.low);
    checked = ir::choose(bits <= range.high, bits, bits - (range.high - range.low + 1));
  } else {
    checked = ir::required(checked,
                           ir::within(checked, range.low - std::min<Integer>(reach, 0),
                                      range.high - std::max<Integer>(reach, 0)),
                           fmt::format("overflow: the range of {} steps of {} from {{}} does not "
                                       "fit in {}; choose a wider type",
                                       count - 1, step, name_of(dtype)),
                           {checked});
  }
  const Value first = weak_value(checked);
  const Term ramp = body.position().as(dtype) * step + body.operand(first, dtype);
  const auto* fixed = first.as<Number>();
  if (fixed == nullptr || wraps) return ramp;
  const Integer last = whole_of(*fixed) + reach;
  return body.assume(ramp, hull({whole_of(*fixed), whole_of(*fixed)}, {last, last}));
}

ir::ArrayId spaced_evenly(const Value& start, const Value& stop, std::int64_t count, bool endpoint,
                          Context& context) {
  const std::vector ends{start, stop};
  const DType dtype = mean_dtype(common_dtype(ends, context));
  Shape shape = common_shape(ends, context);
  shape.insert(shape.begin(), count);
  Body body(context, shape);
  const Term first = body.operand(start, dtype);
  const Term last = body.operand(stop, dtype);
  const std::int64_t intervals = std::max<std::int64_t>(endpoint ? count - 1 : count, 1);
  const Term step = first.fixed() && last.fixed()
                        ? first.like((to_double(*last.fixed()) - to_double(*first.fixed())) /
                                     static_cast<double>(intervals))
                        : (last - first) / intervals;
  const Term index = body.index(0, 0);
  const Term value = index.as(dtype) * step + first;
  return body.store(endpoint && count > 1 ? select(index < count - 1, value, last) : value);
}

ir::ArrayId narrowed(ir::ArrayId wide, DType dtype, Context& context) {
  if (context.type_of(wide).dtype == dtype) return wide;
  Body body(context, context.type_of(wide).shape);
  const Term value = body.load(wide);
  const Term rounded = is_integer(dtype) ? apply(FLOWRUN_OP_FLOOR, value) : value;
  return settled(body.store(body.convert(rounded, dtype)), context);
}

Family range_family() {
  return {"New arrays",
          "The result is int64 or float64 unless `dtype` says otherwise, so give `dtype=float32` "
          "to keep a float32 job in float32.",
          {
              {"arange(start, stop=None, step=1, dtype=None)",
               "From `start` in steps up to `stop`, which is left out; `arange(n)` counts from 0.",
               lower_arange},
              {"linspace(start, stop, num=50, endpoint=True, *, dtype=None)",
               "`num` evenly spaced numbers; the last is `stop`, unless `endpoint` is False.",
               lower_linspace},
              {"zeros(shape, dtype=None)", "An array of 0.0.",
               [](const Call& call) { return zeros_or_ones(call, false); }},
              {"ones(shape, dtype=None)", "An array of 1.0.",
               [](const Call& call) { return zeros_or_ones(call, true); }},
              {"zeros_like(a, dtype=None, *, shape=None)", "0 in the shape and the type of `a`.",
               [](const Call& call) { return filled_like(call, integer_value(0)); }},
              {"ones_like(a, dtype=None, *, shape=None)", "1 in the shape and the type of `a`.",
               [](const Call& call) { return filled_like(call, integer_value(1)); }},
              {"meshgrid(*xi, indexing='xy', sparse=False)",
               "A grid for each array of coordinates, as in `meshgrid(x, y)[0]`; with 'xy' the "
               "first runs along the rows. Each keeps its type.",
               lower_meshgrid},
              {"full(shape, fill_value, dtype=None)",
               "A number or an array, broadcast to the shape and by default in its own type.",
               [](const Call& call) { return filled_with(call, call.operand("fill_value")); }},
          }};
}

}  // namespace flowrun::ops
