// Running totals, sorting, and searching in what is sorted.
#include "ops/functions/order.hpp"

#include <cmath>

#include "ops/functions/families.hpp"
#include "ops/functions/indexing.hpp"
#include "ops/functions/joining.hpp"
#include "ops/functions/operators.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

Value lower_running(const Call& call, flowrun_combine combine) {
  Context& context = call.context();
  const auto [input, axis] = call.along_axis("a");
  const DType dtype = call.dtype().value_or(sum_dtype(input.dtype));
  if (dtype == DType::boolean) throw invalid("'dtype' cannot be bool; compare the result with 0");
  Body body(context, input.shape);
  const Term value = body.convert(body.load(input), dtype);
  const Interval range = exact_interval(FLOWRUN_OP_MUL, value.range(), {0, input.shape[axis]});
  const bool always_fits =
      is_integer(dtype) && combine == FLOWRUN_SUM && range.within(interval_of(dtype));
  ir::Scan scan{body.program(), axis, combine, value.id};
  if (is_integer(dtype) && !always_fits && context.overflow == Overflow::error) {
    Complaint complaint = overflow_complaint(dtype, combine == FLOWRUN_SUM ? "cumsum" : "cumprod");
    complaint.remedy = "give a wider 'dtype', or set 'overflow: wrap'";
    scan.site = add_site(complaint, context);
  }
  const ir::ArrayId result = emit(std::move(scan), ArrayType{dtype, input.shape}, context);
  if (always_fits) context.known.ranges[result] = range;
  return {Array{result}};
}

Value lower_sort(const Call& call, bool positions) {
  if (call.has("kind")) {
    to_choice(call["kind"], "'kind'", {"stable", "quicksort", "mergesort", "heapsort"});
  }
  if (const auto* text = call["a"].as<TextArray>()) {
    const Value sorted =
        expand(positions ? "argsort(a, axis)" : "sort(a, axis)",
               {{"a", {Array{text->codes}}}, {"axis", call["axis"]}}, call.context());
    return positions ? sorted : with_arrays(call["a"], arrays_of(sorted));
  }
  const auto [input, axis] = call.along_axis("a");
  return {Array{sorted_along(input, axis, positions, call.context()).array}};
}

View picked(const View& table, const Value& places, Context& context) {
  return view_of(apply_indices({Array{table.array}}, {places}, context), context);
}

Value lower_searchsorted(const Call& call) {
  View table = one_axis(call.view("a"), "a");
  if (call.has("sorter")) table = one_axis(picked(table, call["sorter"], call.context()), "sorter");
  const View values = call.view("v");
  const bool right = call.choice("side", {"left", "right"}) == "right";
  Body body(call.context(), values.shape);
  table = checked_rising(table, true, {"'a' is not sorted", "sort it, or give sorter=argsort(a)"},
                         call.context());
  return body.result(rank_in(table, body.load(values), right).as(DType::int64));
}

/// Brings all three into the first period, and adds the nearest point of each neighbouring one.
void wrap_into_period(const Call& call, View& points, View& xp, View& fp) {
  Context& context = call.context();
  const double period = std::abs(to_double(call.number("period")));
  if (!(period > 0)) throw invalid("'period' cannot be 0");
  const auto with = [&](const View& view, std::string_view symbol) {
    const Value reals{Array{cast_array(value_of(view, context), DType::float64, context)}};
    return view_of(apply_operator(symbol, reals, {Number{period}}, context), context);
  };
  const auto joined = [&](std::vector<View> pieces) {
    return view_of(concatenate_views(std::move(pieces), 0, context), context);
  };
  points = with(points, "%");
  xp = with(xp, "%");
  const Value order{Array{sorted_along(xp, 0, true, context).array}};
  xp = picked(xp, order, context);
  fp = picked(fp, order, context);
  const std::int64_t last = xp.count() - 1;
  xp = joined({with(xp.sliced(0, last, 1), "-"), xp, with(xp.sliced(0, 0, 1), "+")});
  fp = joined({fp.sliced(0, last, 1), fp, fp.sliced(0, 0, 1)});
}

View reversed_where_falling(const View& values, const View& xp, Context& context) {
  Body body(context, values.shape);
  const Term falls = body.load(xp.sliced(0, xp.count() - 1, 1)) < body.load(xp.sliced(0, 0, 1));
  return view_of(body.store(select(falls, body.load(values.flipped(0)), body.load(values))),
                 context);
}

Value lower_interp(const Call& call) {
  View points = call.view("x");
  View xp = one_axis(call.view("xp"), "xp");
  View fp = one_axis(call.view("fp"), "fp");
  if (xp.shape != fp.shape || xp.count() == 0) {
    throw invalid("'xp' and 'fp' must be equally long and not empty, but have {} and {} elements",
                  xp.count(), fp.count());
  }
  if (call.has("period")) wrap_into_period(call, points, xp, fp);
  fp = reversed_where_falling(fp, xp, call.context());
  xp = checked_rising(reversed_where_falling(xp, xp, call.context()), false,
                      {"'xp' has a NaN, or neither rises nor falls throughout",
                       "put both in order first, as in xp[argsort(xp)] and fp[argsort(xp)]"},
                      call.context());
  Body body(call.context(), points.shape);
  const auto real_at = [&](const View& table, Term place) {
    return body.look_up(table, place).as(DType::float64);
  };
  const Term x = body.load(points).as(DType::float64);
  const Term passed = rank_in(xp, x, true);
  const Term before = clamped(passed - 1, {0, xp.count() - 1});
  const Term after = clamped(passed, {0, xp.count() - 1});
  const Term x0 = real_at(xp, before);
  const Term x1 = real_at(xp, after);
  const Term y0 = real_at(fp, before);
  const Term y1 = real_at(fp, after);
  // Next to an infinity one side gives NaN, and NumPy then tries the other.
  const Term slope = (y1 - y0) / (x1 - x0);
  const Term from_left = slope * (x - x0) + y0;
  const Term from_right = slope * (x - x1) + y1;
  const Term fallback = select(is_nan(from_right) & equal(y0, y1), y0, from_right);
  Term y = select(equal(x, x0), y0, select(is_nan(from_left), fallback, from_left));
  const auto beyond = [&](std::string_view name) {
    return call.has(name) ? body.load(fit_array(call[name], {DType::float64, {}}, call.context()))
                          : y0;
  };
  y = select(equal(passed, 0), beyond("left"), y);
  y = select(equal(passed, xp.count()) & (x > x0), beyond("right"), y);
  return body.result(select(is_nan(x), x, y));
}

}  // namespace

View sorted_along(const View& whole, std::size_t axis, bool positions, Context& context) {
  const ir::ArrayId result =
      emit(ir::Sort{whole.array, whole.shape, axis, positions},
           ArrayType{positions ? DType::int64 : whole.dtype, whole.shape}, context);
  if (positions && whole.count() > 0) context.known.ranges[result] = {0, whole.shape[axis] - 1};
  return view_of(result, context);
}

Term rank_in(const View& table, Term value, bool past_equals) {
  Body& body = *value.body;
  const auto comes_before = [&](Term place) {
    const Term element = body.look_up(table, place);
    const Term ordered = compare_terms(past_equals ? FLOWRUN_OP_LE : FLOWRUN_OP_LT, element, value);
    if (!is_float(value.dtype())) return ordered;
    return ordered | (past_equals ? is_nan(value) : is_nan(value) & ~is_nan(element));
  };
  // A binary search without branches: every element takes the same steps.
  Term rank = body.constant(index_dtype(table.count()), Integer{0});
  for (std::int64_t left = table.count(); left > 0; left /= 2) {
    const std::int64_t stride = (left + 1) / 2;
    rank = select(comes_before(rank + (stride - 1)), rank + stride, rank);
  }
  return rank;
}

View checked_rising(const View& table, bool nan_comes_last, const Complaint& complaint,
                    Context& context) {
  if (table.count() == 0) return table;
  Body body(context, table.shape);
  const Term own = body.load(table);
  const Term before = body.look_up(table, clamped(body.index(0, 0) - 1, {0, table.count() - 1}));
  Term rises = before <= own;
  if (nan_comes_last && is_float(table.dtype)) rises = rises | is_nan(own);
  return view_of(body.store(body.commit(body.require(own, rises, complaint))), context);
}

View one_axis(View view, std::string_view name) {
  if (view.rank() != 1) {
    throw invalid("'{}' must have one axis, but its shape is {}", name, to_text(view.shape));
  }
  return view;
}

Family order_family() {
  return {
      "Order",
      "With `axis=None` the array is taken as flat. Sorting is ascending and always stable, and "
      "NaN comes last.",
      {
          {"cumsum(a, axis=None, dtype=None)",
           "The running sum; int64 or uint64 for integers, unless `dtype` says otherwise.",
           [](const Call& call) { return lower_running(call, FLOWRUN_SUM); }},
          {"cumprod(a, axis=None, dtype=None)", "The running product, with the types of `cumsum`.",
           [](const Call& call) { return lower_running(call, FLOWRUN_PROD); }},
          {"sort(a, axis=-1, kind=None, *, stable=None)",
           "The elements in order. `kind` and `stable` change nothing.",
           [](const Call& call) { return lower_sort(call, false); }},
          {"argsort(a, axis=-1, kind=None, *, stable=None)",
           "The int64 indices that would put the elements in order.",
           [](const Call& call) { return lower_sort(call, true); }},
          {"searchsorted(a, v, side='left', sorter=None)",
           "Where each `v` would go in `a`, which must be sorted: before its equals, or after them "
           "with `side='right'`. `sorter` is the `argsort` of an `a` that is not sorted.",
           lower_searchsorted},
          {"interp(x, xp, fp, left=None, right=None, period=None)",
           "Linear interpolation in float64 between the points (`xp`, `fp`); `xp` must rise or "
           "fall throughout. Below and above them: `left` and `right`, or else the nearest `fp`. "
           "With a `period`, `x` and `xp` are angles, and `xp` may have any order.",
           lower_interp},
      }};
}

}  // namespace flowrun::ops
