// An element's bin is defined by NumPy's rounded edges. A cheaper formula takes the place of a
// look at them only where it has been proved, edge by edge, to give the same bins.
#include "ops/functions/histogram.hpp"

#include <algorithm>
#include <cmath>

#include "ops/functions/operators.hpp"
#include "ops/functions/order.hpp"
#include "ops/functions/ranges.hpp"
#include "ops/lowering/known.hpp"
#include "ops/lowering/promotion.hpp"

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

}  // namespace

Value lower_histogram(const Call& call) {
  Context& context = call.context();
  const View input = call.view("x");
  Body body(context, input.shape);
  const Term element = body.load(input);
  const auto counted = [&](Term key, std::int64_t bins) {
    const ArrayType counts{DType::int64, {bins}};
    if (input.count() == 0) return Value{Array{filled(counts, Integer{0}, context)}};
    return Value{
        Array{emit(ir::Scatter{body.program(), FLOWRUN_SUM, bins, key.id}, counts, context)}};
  };
  if (!type_of(call.operand("bins"), context).shape.empty()) {
    const View edges = given_edges(call);
    return counted(key_among_edges(edges, element), edges.count() - 1);
  }
  const std::int64_t bins = call.count("bins");
  if (bins == 0) throw invalid("'bins' must be at least 1");
  require_valid({bins});
  const std::vector<Value> ends = range_ends(call, input);
  if (!ends[0].is<Number>() || !ends[1].is<Number>() || bins > max_proved_bins) {
    return counted(key_among_equal_bins(computed_edges(ends, bins, input.dtype, context), element),
                   bins);
  }
  const double low = to_double(*ends[0].as<Number>());
  const double high = to_double(*ends[1].as<Number>());
  if (!(low <= high) || std::isinf(high - low)) {
    throw invalid("'range' must be finite and rising, not ({}, {})", low, high);
  }
  const double margin = low == high ? 0.5 : 0;
  return counted(EqualBins(low - margin, high + margin, bins, input.dtype).key(element), bins);
}

}  // namespace flowrun::ops
