// Medians and percentiles: a sort, and then one or two elements of it.
#include <algorithm>
#include <cmath>

#include "ops/functions/families.hpp"
#include "ops/functions/order.hpp"
#include "ops/lowering/known.hpp"
#include "ops/lowering/promotion.hpp"
#include "ops/lowering/reduction.hpp"

namespace flowrun::ops {
namespace {

/// The sorted samples behind each result.
struct Samples {
  View first;  ///< the least of each, in the result's shape
  std::int64_t length = 1;
  std::int64_t stride = 0;

  [[nodiscard]] Term at(Body& body, std::int64_t place) const {
    View moved = first;
    moved.offset += place * stride;
    return body.load(moved);
  }

  /// NaN sorts last, and makes the whole result NaN.
  [[nodiscard]] Term unless_nan(Term value) const {
    if (!is_float(first.dtype)) return value;
    const Term last = at(*value.body, length - 1);
    return select(is_nan(last), last.as(value.dtype()), value);
  }
};

Samples sorted_samples(const Call& call) {
  Context& context = call.context();
  View input = call.view("a");
  std::vector<std::size_t> axes = call.axes("axis", input.rank());
  std::ranges::sort(axes);
  const bool keepdims = call.flag("keepdims");
  Shape shape = reduced_shape(input.shape, axes, false);
  Samples samples;
  for (const std::size_t axis : axes) samples.length *= input.shape[axis];
  // Neighbouring axes merge where they are; scattered ones are first moved to the end.
  std::size_t merged = axes.empty() ? 0 : axes.front();
  if (!axes.empty() && axes.back() - axes.front() + 1 != axes.size()) {
    std::vector<std::size_t> order;
    for (std::size_t axis = 0; axis < input.rank(); ++axis) {
      if (!std::ranges::binary_search(axes, axis)) order.push_back(axis);
    }
    merged = order.size();
    order.insert(order.end(), axes.begin(), axes.end());
    input = view_of(materialize(input.transposed(order), context), context);
  }
  shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(merged), samples.length);
  const View sorted = sorted_along(input.reshaped(shape), merged, false, context);
  samples.stride = sorted.strides[merged];
  samples.first = sorted.without_axis(merged);
  for (const std::size_t axis : axes) {
    if (keepdims) samples.first = samples.first.with_axis(axis);
  }
  return samples;
}

Value lower_median(const Call& call) {
  const Samples samples = sorted_samples(call);
  const DType dtype = mean_dtype(samples.first.dtype);
  Body body(call.context(), samples.first.shape);
  if (samples.length == 0) return body.result(body.constant(dtype, std::nan("")));
  Term middle = samples.at(body, samples.length / 2).as(dtype);
  if (samples.length % 2 == 0) {
    const Term lower = samples.at(body, samples.length / 2 - 1).as(dtype);
    const Term sum = lower + middle;
    middle = select(magnitude(sum) < HUGE_VAL, sum * 0.5, lower * 0.5 + middle * 0.5);
  }
  return body.result(samples.unless_nan(middle));
}

/// Each `q` as a float64 from 0 to 1. `whole` is the `q` of the greatest element.
View shares_of(const Call& call, Integer whole) {
  Context& context = call.context();
  const Value q = call.operand("q");
  const std::optional<std::vector<Number>> known = known_numbers(q, context);
  for (const Number& each : known.value_or(std::vector<Number>{})) {
    if (!(to_double(each) >= 0 && to_double(each) <= static_cast<double>(whole))) {
      throw invalid("'q' must be from 0 to {}, not {}", whole, to_text(each));
    }
  }
  const auto formula = [&](Terms given) {
    const Term valid = (given[0] >= 0) & (given[0] <= whole);
    return given[0].body->require(
        select(valid, given[0], 0) / whole, valid,
        {"a percentile's 'q' is out of range", fmt::format("it must be from 0 to {}", whole)});
  };
  return view_of(map_operands({q}, DType::float64, context, formula), context);
}

std::string method_of(const Call& call) {
  return call.choice("method", {"linear", "lower", "higher", "nearest", "midpoint"});
}

/// A place among the sorted samples, which has a fraction where two of them are weighed.
Term place_by(std::string_view method, Term exact) {
  if (method == "linear") return exact;
  if (method == "nearest") return apply(FLOWRUN_OP_RINT, exact);
  const Term lower = apply(FLOWRUN_OP_FLOOR, exact);
  const Term higher = apply(FLOWRUN_OP_CEIL, exact);
  if (method == "midpoint") return (lower + higher) * 0.5;
  return method == "lower" ? lower : higher;
}

DType weighed_dtype(const Call& call, DType samples) {
  const Value q = call.operand("q");
  return is_weak(q) ? mean_dtype(samples)
                    : promote(samples, mean_dtype(type_of(q, call.context()).dtype));
}

/// `rest` is 1 - `share`.
Term weighed(Term low, Term high, Term share, Term rest) {
  const Term between = select(share < 0.5, low + (high - low) * share, high - (high - low) * rest);
  // Beside an infinity, or across most of the dtype's range, the difference is of no use.
  return select(magnitude(high - low) < HUGE_VAL, between,
                select(share > 0, low * rest + high * share, low));
}

Value lower_percentile(const Call& call, Integer whole) {
  Context& context = call.context();
  const Samples samples = sorted_samples(call);
  if (samples.length == 0) throw invalid("the array is empty along the reduced axes");
  const std::string method = method_of(call);
  const View places = view_of(
      map_operands({{Array{shares_of(call, whole).array}}}, DType::float64, context,
                   [&](Terms share) { return place_by(method, share[0] * (samples.length - 1)); }),
      context);
  Shape shape = places.shape;
  shape.insert(shape.end(), samples.first.shape.begin(), samples.first.shape.end());
  Body body(context, shape);

  // Whatever follows from `q` is worked out before the run where it can be.
  const auto from_places = [&](const std::function<Term(Term)>& formula) {
    Body small(context, places.shape);
    const ir::ArrayId array = small.store(formula(small.load(places)));
    View table = view_of(array, context);
    const std::optional<HostArray> known = known_elements(array, context);
    if (known && table.rank() == 0) return body.constant(table.dtype, known->at(0));
    table = view_of(settled(array, context), context);
    while (table.rank() < shape.size()) table = table.with_axis(table.rank());
    return body.load(table);
  };
  const auto sample = [&](Integer further) {
    const Term place = from_places([&](Term exact) {
      return clamped(exact.as(DType::int64) + further, {0, samples.length - 1});
    });
    if (place.fixed()) return samples.at(body, static_cast<std::int64_t>(place.range().low));
    return body.gather(samples.first, {{place, samples.length, samples.stride}});
  };
  if (method != "linear" && method != "midpoint") return body.result(samples.unless_nan(sample(0)));

  const DType dtype = weighed_dtype(call, samples.first.dtype);
  const auto fraction = [](Term exact) { return exact - apply(FLOWRUN_OP_FLOOR, exact); };
  const Term share = from_places([&](Term exact) { return fraction(exact).as(dtype); });
  const Term rest =
      from_places([&](Term exact) { return (exact.like(1.0) - fraction(exact)).as(dtype); });
  const Term low = sample(0).as(dtype);
  return body.result(samples.unless_nan(weighed(low, sample(1).as(dtype), share, rest)));
}

/// NaN sorts last, so each result only has fewer samples, by a count of its own.
Value lower_nanpercentile(const Call& call, Integer whole) {
  if (!is_float(call.view("a").dtype)) return lower_percentile(call, whole);
  Context& context = call.context();
  const Samples samples = sorted_samples(call);
  const std::string method = method_of(call);
  View shares = shares_of(call, whole);
  for (std::size_t axis = 0; axis < samples.first.rank(); ++axis)
    shares = shares.with_axis(shares.rank());
  Body body(context, broadcast_shapes(shares.shape, samples.first.shape));
  const bool weighs = method == "linear" || method == "midpoint";
  const DType dtype = weighs ? weighed_dtype(call, samples.first.dtype) : samples.first.dtype;
  if (samples.length == 0) return body.result(body.constant(dtype, std::nan("")));
  const Term last = greatest(
      body.operand(call.expand("count_nonzero(a == a, axis, keepdims=keepdims)"), DType::int64) - 1,
      0);
  const Term place = place_by(method, body.load(shares) * last.as(DType::float64));
  const auto sample = [&](Integer further) {
    const Term index =
        clamped(least(place.as(DType::int64) + further, last), {0, samples.length - 1});
    return body.gather(samples.first, {{index, samples.length, samples.stride}}).as(dtype);
  };
  const Term low = sample(0);
  if (!weighs) return body.result(low);
  const Term share = place - apply(FLOWRUN_OP_FLOOR, place);
  return body.result(weighed(low, sample(1), share.as(dtype), (share.like(1.0) - share).as(dtype)));
}

}  // namespace

Family quantile_family() {
  return {"Quantiles",
          "`axis` and `keepdims` are those of the reductions. A NaN among the elements gives NaN, "
          "and integers give float64.",
          {
              {"median(a, axis=None, *, keepdims=False)",
               "The middle element, or the mean of the middle two.", lower_median},
              {"percentile(a, q, axis=None, *, method='linear', keepdims=False)",
               "The value below which `q` percent of the elements lie. A list of `q` adds a first "
               "axis. `method` is 'linear' or 'midpoint', or else 'lower', 'higher' or 'nearest', "
               "which pick an element and keep its type.",
               [](const Call& call) { return lower_percentile(call, 100); }},
              {"quantile(a, q, axis=None, *, method='linear', keepdims=False)",
               "`percentile` for a `q` from 0 to 1.",
               [](const Call& call) { return lower_percentile(call, 1); }},
              {"nanmedian(a, axis=None, *, keepdims=False)",
               "`median` of the elements that are not NaN; NaN if all are.",
               [](const Call& call) {
                 return call.expand(is_float(call.view("a").dtype)
                                        ? "nanpercentile(a, 50, axis, keepdims=keepdims)"
                                        : "median(a, axis, keepdims=keepdims)");
               }},
              {"nanpercentile(a, q, axis=None, *, method='linear', keepdims=False)",
               "`percentile` of the elements that are not NaN; NaN if all are.",
               [](const Call& call) { return lower_nanpercentile(call, 100); }},
              {"nanquantile(a, q, axis=None, *, method='linear', keepdims=False)",
               "`nanpercentile` for a `q` from 0 to 1.",
               [](const Call& call) { return lower_nanpercentile(call, 1); }},
          }};
}

}  // namespace flowrun::ops
