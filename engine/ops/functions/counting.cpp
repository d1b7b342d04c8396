// Histograms, and the other functions that gather elements by a key.
//
// An element's bin is defined by NumPy's rounded edges. A cheaper formula takes the place of a
// look at them only where it has been proved, edge by edge, to give the same bins.
#include <algorithm>
#include <cmath>

#include "ops/functions/families.hpp"
#include "ops/functions/indexing.hpp"
#include "ops/functions/operators.hpp"
#include "ops/functions/order.hpp"
#include "ops/functions/ranges.hpp"
#include "ops/lowering/known.hpp"
#include "ops/lowering/promotion.hpp"
#include "ops/lowering/reduction.hpp"

namespace flowrun::ops {
namespace {

constexpr std::int64_t max_proved_bins = 1 << 22;
constexpr std::int64_t max_estimated_bins = 1 << 20;

/// Equal bins over a known range, in the float dtype that the elements are compared in.
class EqualBins {
 public:
  EqualBins(double low, double high, std::int64_t count, DType elements)
      : whole_(!is_float(elements) && std::max(-low, high) < 0x1p53),
        dtype_(whole_ && std::max(-low, high) < 0x1p24 - 1 ? DType::float32 : mean_dtype(elements)),
        count_(count),
        origin_(rounded(low)),
        scale_(rounded(static_cast<double>(count) / (high - low))),
        last_(whole_ ? std::floor(high) : rounded(high)) {
    const double step = (high - low) / static_cast<double>(count);
    double previous = -HUGE_VAL;
    for (std::int64_t bin = 0; bin <= count; ++bin) {
      const double exact = bin < count ? static_cast<double>(bin) * step + low : high;
      const double edge = whole_ ? exact : rounded(exact);
      if (!(edge > previous) || std::isinf(edge)) {
        throw invalid("the range {} to {} cannot be split into {} bins in {}", low, high, count,
                      name_of(mean_dtype(elements)));
      }
      previous = edge;
      firsts_.push_back(whole_ ? std::ceil(edge) : edge);
    }
    firsts_.back() = neighbour(last_, 1);
  }

  /// Outside the range, the key is no bin.
  [[nodiscard]] Term key(Term element) const {
    const Term x = element.as(dtype_);
    const Term inside = (x >= firsts_.front()) & (x <= last_);
    const Term estimate = (x - origin_) * scale_;
    if (is_exact()) {
      // The top edge belongs to the last bin.
      const Term bin = select(estimate < count_, estimate, count_ - 1);
      return select(inside, bin, -1).as(DType::int32);
    }
    Body& body = *x.body;
    const View firsts = table(body.context());
    if (!is_near()) return select(inside, rank_in(firsts, x, true) - 1, -1);
    const Term edge = select(inside, estimate + 0.5, 0).as(DType::int32);
    return select(inside, edge - (x < body.look_up(firsts, edge)).as(DType::int32), -1);
  }

 private:
  [[nodiscard]] double rounded(double value) const {
    return dtype_ == DType::float32 ? static_cast<float>(value) : value;
  }

  /// The next value that an element can have, in that direction.
  [[nodiscard]] double neighbour(double value, float direction) const {
    if (whole_) return value + direction;
    if (dtype_ == DType::float64) return std::nextafter(value, direction * HUGE_VAL);
    return std::nextafter(static_cast<float>(value), direction * HUGE_VALF);
  }

  /// The estimate rises with the element, so what holds at both ends of a bin holds within it.
  [[nodiscard]] bool holds_in_every_bin(const std::function<bool(double, double)>& test) const {
    for (std::int64_t bin = 0; bin < count_; ++bin) {
      if (firsts_[bin] >= firsts_[bin + 1]) continue;
      for (const double end : {firsts_[bin], neighbour(firsts_[bin + 1], -1)}) {
        if (!test(rounded(rounded(end - origin_) * scale_), static_cast<double>(bin))) return false;
      }
    }
    return true;
  }

  /// Whether the estimate truncates to the bin.
  [[nodiscard]] bool is_exact() const {
    return holds_in_every_bin([&](double estimate, double bin) {
      return std::isfinite(estimate) &&
             std::min(std::floor(estimate), static_cast<double>(count_ - 1)) == bin;
    });
  }

  /// Whether the estimate rounds to one of the bin's two edges.
  [[nodiscard]] bool is_near() const {
    return holds_in_every_bin([&](double estimate, double bin) {
      const double edge = std::floor(rounded(estimate + 0.5));
      return edge == bin || edge == bin + 1;
    });
  }

  [[nodiscard]] View table(Context& context) const {
    const HostArray elements(ArrayType{dtype_, {count_ + 1}});
    for (std::int64_t bin = 0; bin <= count_; ++bin) elements.set(bin, firsts_[bin]);
    return view_of(add_literal(elements, context), context);
  }

  bool whole_;  ///< the elements are integers, and exact in dtype_ within the range
  DType dtype_;
  std::int64_t count_;
  double origin_;
  double scale_;
  double last_;                 ///< the greatest element that counts
  std::vector<double> firsts_;  ///< the least element of each bin, and the least beyond them all
};

Term edge_at(const View& edges, std::int64_t place, Term like) {
  return like.body->load(edges.sliced(0, place, 1).without_axis(0)).as(like.dtype());
}

Term key_among_edges(const View& edges, Term element) {
  const std::int64_t bins = edges.count() - 1;
  const Term key = rank_in(edges.sliced(0, 0, bins), element, true) - 1;
  const Term top = element.body->load(edges.sliced(0, bins, 1).without_axis(0));
  return select(compare_terms(FLOWRUN_OP_LE, element, top), key, -1);
}

/// As NumPy does it: an estimate is one bin off at most, and the two edges beside it settle that.
Term key_among_equal_bins(const View& edges, Term element) {
  const std::int64_t bins = edges.count() - 1;
  if (bins > max_estimated_bins) return key_among_edges(edges, element);
  const Term x = element.as(promote(element.dtype(), edges.dtype));
  const Term low = edge_at(edges, 0, x);
  const Term high = edge_at(edges, bins, x);
  const Term inside = (x >= low) & (x <= high);
  const Term estimate = select(inside, (x - low) / (high - low) * bins, 0);
  const Term near = clamped(estimate.as(DType::int32), {0, bins - 1});
  const auto reaches = [&](Term edge) {
    return (x >= x.body->look_up(edges, edge).as(x.dtype())).as(DType::int32);
  };
  return select(inside, least(near - 1 + reaches(near) + reaches(near + 1), bins - 1), -1);
}

View given_edges(const Call& call) {
  View edges = one_axis(call.view("bins"), "bins");
  if (edges.count() < 2) throw invalid("'bins' needs at least two edges");
  const auto known = known_numbers(Value{Array{edges.array}}, call.context());
  if (known && !std::ranges::is_sorted(*known)) throw invalid("the edges in 'bins' must rise");
  return checked_rising(edges, false,
                        {"the edges in 'bins' do not rise", "sort them, and leave out NaN"},
                        call.context());
}

/// The two ends of the range, as operands.
std::vector<Value> range_ends(const Call& call, const View& input) {
  Context& context = call.context();
  if (!call.has("range")) {
    if (input.count() == 0) return {integer_value(0), integer_value(1)};
    const Value whole{Array{input.array}};
    return {call_function(function_named("min"), {whole}, {}, context),
            call_function(function_named("max"), {whole}, {}, context)};
  }
  std::vector<Value> ends = items_of(call["range"], "'range'", context);
  for (Value& end : ends) end = operand_from(end, context);
  if (ends.size() != 2 || !common_shape(ends, context).empty()) {
    throw invalid("'range' must be a pair of numbers, (low, high)");
  }
  return ends;
}

/// The edges of equal bins whose range only the run will tell.
View computed_edges(const std::vector<Value>& ends, std::int64_t bins, DType elements,
                    Context& context) {
  const DType dtype = mean_dtype(common_dtype(ends, context));
  const auto widened = [&](std::size_t end) {
    return map_operands(ends, dtype, context, [&](Terms x) {
      const Term valid = (x[0] <= x[1]) & (x[1] - x[0] < HUGE_VAL);
      const Term moved = select(equal(x[0], x[1]), x[end] + (end == 0 ? -0.5 : 0.5), x[end]);
      return moved.body->require(moved, valid,
                                 {"a histogram's range is not finite and rising",
                                  "give 'range', such as (nanmin(x), nanmax(x))"});
    });
  };
  const Value low = widened(0);
  const ir::ArrayId edges = spaced_evenly(low, widened(1), bins + 1, true, context);
  const bool weak = is_weak(ends[0]) && is_weak(ends[1]);
  return view_of(narrowed(edges, weak ? mean_dtype(elements) : promote(dtype, elements), context),
                 context);
}

/// The edges that `bins` and `range` of a call give for its `x`.
View bin_edges(const Call& call) {
  if (!type_of(call.operand("bins"), call.context()).shape.empty()) return given_edges(call);
  const std::int64_t bins = call.count("bins");
  if (bins == 0) throw invalid("'bins' must be at least 1");
  require_valid({bins});
  const View input = call.view("x");
  return computed_edges(range_ends(call, input), bins, input.dtype, call.context());
}

/// The bin of an element of `x`, or no bin, and the number of bins.
std::pair<Term, std::int64_t> bin_of(const Call& call, Term element) {
  if (!type_of(call.operand("bins"), call.context()).shape.empty()) {
    const View edges = given_edges(call);
    return {key_among_edges(edges, element), edges.count() - 1};
  }
  const std::int64_t bins = call.count("bins");
  const View input = call.view("x");
  const std::vector<Value> ends =
      call.has("range") || input.count() == 0 ? range_ends(call, input) : std::vector<Value>(2);
  if (!ends[0].is<Number>() || !ends[1].is<Number>() || bins > max_proved_bins || bins == 0) {
    return {key_among_equal_bins(bin_edges(call), element), bins};
  }
  const double low = to_double(*ends[0].as<Number>());
  const double high = to_double(*ends[1].as<Number>());
  if (!(low <= high) || std::isinf(high - low)) {
    throw invalid("'range' must be finite and rising, not ({}, {})", low, high);
  }
  const double margin = low == high ? 0.5 : 0;
  return {EqualBins(low - margin, high + margin, bins, input.dtype).key(element), bins};
}

/// The count of each key, or the sum of the call's `weights`, which is 64 bits wide.
Value binned(const Call& call, Term key, std::int64_t bins) {
  Body& body = *key.body;
  ArrayType type{DType::int64, {bins}};
  ir::ValueId weight = ir::none;
  if (call.has("weights")) {
    const View weights = call.view("weights");
    if (weights.shape != body.extents())
      throw invalid("'weights' is {}, and needs the shape {}", to_text(weights.shape),
                    to_text(body.extents()));
    type.dtype =
        is_float(weights.dtype) || size_of(weights.dtype) == 8 ? DType::float64 : DType::int64;
    weight = body.load(weights).as(type.dtype).id;
  }
  if (element_count(body.extents()) == 0) return {Array{filled(type, Integer{0}, call.context())}};
  return {Array{
      emit(ir::Scatter{body.program(), FLOWRUN_SUM, bins, key.id, weight}, type, call.context())}};
}

Value lower_histogram(const Call& call) {
  Context& context = call.context();
  const View input = call.view("x");
  Body body(context, input.shape);
  const auto [key, bins] = bin_of(call, body.load(input));
  Value counts = binned(call, key, bins);
  if (call.flag("density"))
    return call.expand("n / float64(diff(edges)) / sum(n)",
                       {{"n", counts}, {"edges", {Array{bin_edges(call).array}}}});
  if (!call.has("weights")) return counts;
  return {Array{cast_array(counts, mean_dtype(call.view("weights").dtype), context)}};
}

Value lower_histogram2d(const Call& call) {
  Context& context = call.context();
  const Shape shape = one_axis(call.view("x"), "x").shape;
  if (call.view("y").shape != shape)
    throw invalid("'x' is {} and 'y' is {}; they need one shape", to_text(shape),
                  to_text(call.view("y").shape));
  const auto* pair = call["bins"].as<List>();
  const bool has_two = pair != nullptr ? pair->items.size() == 2
                                       : type_of(call.operand("bins"), context).shape == Shape{2};
  if (call.has("range") && whole_of(*call.expand("len(range)").as<Number>()) != 2)
    throw invalid("'range' is [[xmin, xmax], [ymin, ymax]]");
  Body body(context, shape);
  Record results{{"H"}, {{}}};
  std::vector<std::pair<Term, std::int64_t>> bins;
  for (const int side : {0, 1}) {
    const std::string name = side == 0 ? "x" : "y";
    const std::map<std::string, Value> which{{"side", integer_value(side)}};
    const Call own(
        {{"x", {Array{cast_array(call[name], mean_dtype(call.view(name).dtype), context)}}},
         {"bins", has_two ? call.expand("bins[side]", which) : call["bins"]},
         {"range", call.has("range") ? call.expand("range[side]", which) : Value()}},
        context);
    bins.push_back(bin_of(own, body.load(own.view("x"))));
    results.set(name + "edges", {Array{bin_edges(own).array}});
  }
  const Shape both{bins[0].second, bins[1].second};
  require_valid(both);
  const Term key =
      select((bins[0].first >= 0) & (bins[1].first >= 0),
             bins[0].first.as(DType::int64) * both[1] + bins[1].first.as(DType::int64), -1);
  results.items[0] =
      call.expand("reshape(float64(n), both)",
                  {{"n", binned(call, key, both[0] * both[1])}, {"both", shape_value(both)}});
  if (call.flag("density")) {
    results.items[0] =
        call.expand("n / diff(x)[:, None] / diff(y) / sum(n)",
                    {{"n", results.items[0]}, {"x", results.items[1]}, {"y", results.items[2]}});
  }
  return {std::move(results)};
}

// ---- Keys that are given

std::int64_t length_of(const Call& call) {
  const std::int64_t least = call.has("minlength") ? call.count("minlength") : 0;
  if (call.has("length")) return std::max(call.count("length"), least);
  const View keys = call.view("keys");
  if (keys.count() == 0 || is_float(keys.dtype)) return least;
  const Value length =
      expand("maximum(int64(max(keys)), 0) + 1", {{"keys", {Array{keys.array}}}}, call.context());
  return std::max(to_count(length, "the greatest key", call.context()), least);
}

/// Combines the values of each key in `dtype`; without values, counts the keys.
ir::ArrayId combine_by_key(const Call& call, flowrun_combine combine,
                           const std::optional<View>& values, DType dtype) {
  Context& context = call.context();
  const View keys = call.view("keys");
  const ArrayType type{dtype, {length_of(call)}};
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
                     fmt::format("raise 'length', or leave those keys out with a mask, as in "
                                 "keys[(keys >= 0) & (keys < {})]",
                                 length)});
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
          {"histogram(x, bins=10, range=None, density=False, weights=None)",
           "The int64 counts alone, of `bins` equal bins over `range=(low, high)`, or between a "
           "list of edges. The last bin includes its top edge; NaN and values outside are left "
           "out. Without `range`, the bins span the data. `weights` are summed as floats in place "
           "of counting, and `density` makes the integral 1.",
           lower_histogram, "counts"},
          {"histogram_bin_edges(a, bins=10, range=None)", "The edges of those bins.",
           [](const Call& call) {
             return Value{Array{
                 bin_edges(
                     Call({{"x", call["a"]}, {"bins", call["bins"]}, {"range", call["range"]}},
                          call.context()))
                     .array}};
           }},
          {"histogram2d(x, y, bins=10, range=None, density=False, weights=None)",
           "The results `H`, the float64 counts with x along the first axis, `xedges` and "
           "`yedges`. `bins` may be a pair, and `range` is `[[xmin, xmax], [ymin, ymax]]`.",
           lower_histogram2d},
          {"bincount(keys, length=None, weights=None, minlength=0)",
           "How often each key occurs, as int64; with `weights`, their float64 sum for each key. "
           "Without `length`, it ends at the greatest key, or has `minlength` elements.",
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
