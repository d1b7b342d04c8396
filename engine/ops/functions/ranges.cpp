// Arrays from a few numbers. arange and linspace are rounded step for step as NumPy rounds them.
#include "ops/functions/ranges.hpp"

#include <algorithm>
#include <cmath>

#include "ops/functions/families.hpp"
#include "ops/functions/operators.hpp"
#include "ops/lowering/known.hpp"
#include "ops/lowering/promotion.hpp"
#include "ops/lowering/weak.hpp"

namespace flowrun::ops {
namespace {

Number arange_length(Numbers given) {
  const Number distance = compute_numbers(FLOWRUN_OP_SUB, given[1], given[0]);
  if (std::max(kind_of(distance), kind_of(given[2])) != NumberKind::real) {
    return std::max<Integer>(-floor_quotient(-whole_of(distance), whole_of(given[2])), 0);
  }
  const double steps = std::ceil(to_double(distance) / to_double(given[2]));
  if (!std::isfinite(steps)) throw invalid("the start, the stop and the step must be finite");
  return static_cast<Integer>(std::clamp(steps, 0.0, 0x1p62));
}

/// NumPy steps by the difference of the first two elements, as they come out in the dtype.
Number effective_step(const Value& start, const Number& step, DType dtype) {
  const auto* first = start.as<Number>();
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
    return call[name].is<VaryingNumber>() ? call[name] : Value{call.number(name)};
  };
  const Number step = call.number("step");
  if (!is_true(step)) throw invalid("'step' cannot be 0");
  const std::vector given{call.has("stop") ? weak("start") : integer_value(0),
                          weak(call.has("stop") ? "stop" : "start"), Value{step}};
  const Run run = steady_run(given[0], fold_weak(given, arange_length), "the range");
  const DType natural = is_float(common_dtype(given, context)) ? DType::float64 : DType::int64;
  const DType dtype = call.dtype().value_or(natural);
  const Number spacing = effective_step(run.start, step, dtype);
  Body body(context, {run.length});
  if (is_float(dtype)) {
    const Term offset = body.position().as(dtype) * to_double(spacing);
    return body.result(offset + body.operand(run.start, dtype));
  }
  if (std::abs(to_double(spacing)) > 0x1p64) throw invalid("'step' is beyond 64 bits");
  return body.result(integer_ramp(body, run.start, whole_of(spacing), dtype));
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

}  // namespace

Term integer_ramp(Body& body, const Value& start, Integer step, DType dtype) {
  if (dtype == DType::boolean) throw invalid("a range of numbers cannot have the type bool");
  const std::int64_t count = element_count(body.extents());
  if (count == 0) return body.constant(dtype, Integer{0});
  const bool wraps = body.context().overflow == Overflow::wrap;
  const Value first = fold_weak({start}, [=](Numbers given) {
    if (!(std::abs(to_double(given[0])) <= 0x1p64)) throw invalid("the start is beyond 64 bits");
    const Integer whole = whole_of(given[0]);
    const Integer last = whole + step * (count - 1);
    if (!wraps && (!fits(whole, dtype) || !fits(last, dtype))) {
      throw invalid("overflow: the range {} to {} does not fit in {}; choose a wider type", whole,
                    last, name_of(dtype));
    }
    return number_from(cast_to(whole, dtype), dtype);
  });
  const Term ramp = body.position().as(dtype) * step + body.operand(first, dtype);
  const auto* fixed = first.as<Number>();
  if (fixed == nullptr || wraps) return ramp;
  const Integer last = whole_of(*fixed) + step * (count - 1);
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
              {"full(shape, fill_value, dtype=None)",
               "A number or an array, broadcast to the shape and by default in its own type.",
               [](const Call& call) { return filled_with(call, call.operand("fill_value")); }},
          }};
}

}  // namespace flowrun::ops
