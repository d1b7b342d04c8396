#include "ops/functions/spline.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "ops/functions/images.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

Extension extension_named(const Call& call) {
  const std::vector<std::string> names{"constant", "grid-constant", "nearest",   "reflect",
                                       "mirror",   "wrap",          "grid-wrap", "grid-mirror"};
  const std::string name = call.choice("mode", names);
  if (name == "grid-mirror") return Extension::reflect;
  return static_cast<Extension>(std::ranges::find(names, name) - names.begin());
}

Term floor_of(Term real) { return apply(FLOWRUN_OP_FLOOR, real); }

/// From 0 up to the period.
Term phase_of(Term real, std::int64_t period) { return real - floor_of(real / period) * period; }

/// The cubic B-spline at the four elements around a point that lies `t` past the second.
std::vector<Term> cubic_weights(Term t) {
  const Term u = t.like(1.0) - t;
  const auto outer = [](Term x) { return x * x * x * (1.0 / 6); };
  const auto inner = [](Term x) { return x * x * (x * 0.5 - 1) + 2.0 / 3; };
  return {outer(u), inner(t), inner(u), outer(t)};
}

}  // namespace

Spline::Spline(const Call& call, const View& input, std::vector<std::size_t> axes)
    : call_(call),
      context_(call.context()),
      order_(call.count("order")),
      extension_(extension_named(call)),
      dtype_(dtype_for(call, input.dtype)),
      lengths_(input.shape),
      axes_(std::move(axes)),
      coefficients_(input) {
  if (input.rank() == 0 || input.count() == 0) throw invalid("the input has no axes, or is empty");
  const bool prefilters = order_ == 3 && call.flag("prefilter");
  // As in SciPy, an array that goes on with one value is padded with it, far enough that the
  // spline has settled there.
  if (extension_ == Extension::grid_constant) margin_ = order_ == 3 ? 12 : 1;
  if (extension_ == Extension::nearest && prefilters) margin_ = 12;
  if (margin_ > 0) pad();
  if (prefilters && !axes_.empty()) prefilter();
}

DType Spline::dtype_for(const Call& call, DType input) {
  const std::int64_t order = call.count("order");
  if (order != 0 && order != 1 && order != 3)
    throw invalid("'order' must be 0, 1 or 3, not {}", order);
  return order == 0 ? input : float_for(input);
}

bool Spline::passes_through_elements(const Call& call) {
  return call.count("order") < 3 || call.flag("prefilter");
}

Term Spline::is_inside(Term coordinate, std::size_t axis) const {
  return (coordinate >= 0) & (coordinate <= lengths_[axis] - 1);
}

Term Spline::inside_or_cval(Term inside, Term value) const {
  return select(inside, value, inside.body->load(cval()));
}

Taps Spline::taps_at(Term coordinate, std::size_t axis) const {
  const std::int64_t length = coefficients_.shape[axis];
  const Term near = brought_near(coordinate, lengths_[axis]);
  const Term whole = floor_of(order_ == 0 ? near + 0.5 : near);
  // Only a NaN is not within these bounds already.
  const Term start =
      clamped(whole.as(index_dtype(4 * Integer{length})) + margin_, {-2, length + 1});
  Taps taps{axis};
  for (std::int64_t tap = 0; tap <= order_; ++tap) {
    taps.indices.push_back(folded(start + (tap - order_ / 2), length));
  }
  if (order_ == 0) return taps;
  const Term t = (near - whole).as(dtype_);
  taps.weights = order_ == 1 ? std::vector{t.like(1.0) - t, t} : cubic_weights(t);
  return taps;
}

Term Spline::sum(Body& body, const View& whole, const View& base, std::span<const Taps> taps,
                 std::vector<Pick> picks) const {
  if (taps.empty()) return body.gather(base, picks).as(dtype_);
  std::vector<Term> values;
  picks.emplace_back();
  for (const Term index : taps[0].indices) {
    picks.back() = {index, whole.shape[taps[0].axis], whole.strides[taps[0].axis]};
    values.push_back(sum(body, whole, base, taps.subspan(1), picks));
  }
  if (order_ == 0) return values[0];
  Term total = values[0] * taps[0].weights[0];
  for (std::size_t tap = 1; tap < values.size(); ++tap) {
    total = total + values[tap] * taps[0].weights[tap];
  }
  // Rounding would take a flat 255 to 254.99998, which a cast makes 254.
  return order_ == 1 ? select(equal(values[0], values[1]), values[0], total) : total;
}

Value Spline::sample(Body& body, const std::vector<Term>& coordinates) const {
  if (axes_.size() > (order_ == 3 ? 4U : 8U) && order_ > 0) {
    throw invalid("order {} cannot interpolate along {} axes at once", order_, axes_.size());
  }
  View base = coefficients_;
  std::vector<Taps> taps;
  std::optional<Term> inside;
  for (std::size_t place = 0; place < axes_.size(); ++place) {
    base = base.sliced(axes_[place], 0, 1);
    taps.push_back(taps_at(coordinates[place], axes_[place]));
    if (extension_ != Extension::constant) continue;
    const Term own = is_inside(coordinates[place], axes_[place]);
    inside = inside ? *inside & own : own;
  }
  while (base.rank() > body.extents().size()) base = base.without_axis(0);
  const Term value = sum(body, coefficients_, base, taps);
  return body.result(inside ? inside_or_cval(*inside, value) : value);
}

ir::ArrayId Spline::cval() const {
  Value given = call_.operand("cval");
  // SciPy rounds what it stores in integers, with halves away from 0.
  if (is_integer(dtype_) && is_float(type_of(given, context_).dtype)) {
    given = expand("where(c < 0, ceil(c - 0.5), floor(c + 0.5))", {{"c", given}}, context_);
  }
  if (const auto* number = given.as<Number>(); number != nullptr && !fits(*number, dtype_)) {
    throw invalid("'cval' is {}, which does not fit in {}; cast the input first", to_text(*number),
                  name_of(dtype_));
  }
  return fit_array(given, {dtype_, {}}, context_);
}

void Spline::pad() {
  List widths{std::vector(lengths_.size(), shape_value({0, 0}))};
  for (const std::size_t axis : axes_) widths.items[axis] = shape_value({margin_, margin_});
  std::map<std::string, Value> names{
      {"x", {Array{cast_array(whole_array(coefficients_), dtype_, context_)}}},
      {"widths", {std::move(widths)}}};
  const bool repeats_edge = extension_ == Extension::nearest;
  if (!repeats_edge) names["cval"] = {Array{cval()}};
  const char* padded =
      repeats_edge ? "pad(x, widths, 'edge')" : "pad(x, widths, constant_values=cval)";
  coefficients_ = view_of(expand(padded, names, context_), context_);
}

flowrun_border Spline::border() const {
  if (extension_ == Extension::grid_wrap) return FLOWRUN_BORDER_WRAP;
  if (extension_ == Extension::nearest) return FLOWRUN_BORDER_NEAREST;
  return extension_ == Extension::reflect ? FLOWRUN_BORDER_REFLECT : FLOWRUN_BORDER_MIRROR;
}

void Spline::prefilter() {
  const std::int64_t radius = dtype_ == DType::float32 ? 12 : 27;
  std::vector<double> weights;
  for (std::int64_t offset = -radius; offset <= radius; ++offset) {
    weights.push_back(std::pow(std::numbers::sqrt3 - 2, static_cast<double>(std::abs(offset))));
  }
  const double total = std::reduce(weights.begin(), weights.end());
  for (double& weight : weights) weight /= total;
  Body source(context_, coefficients_.shape);
  Body result(context_, coefficients_.shape);
  ir::Stencil stencil{.source_value = source.load(coefficients_).as(dtype_).id,
                      .store = result.add({.opcode = FLOWRUN_OP_FILTERED, .dtype = dtype_}).id,
                      .windows = std::vector<ir::Window>(coefficients_.rank())};
  stencil.source = source.program();
  stencil.result = result.program();
  for (const std::size_t axis : axes_) {
    stencil.windows[axis] = {2 * radius + 1, -radius, border(), weights};
  }
  const ArrayType type{dtype_, coefficients_.shape};
  coefficients_ = view_of(emit(std::move(stencil), type, context_), context_);
}

Term Spline::brought_near(Term at, std::int64_t length) const {
  if (length == 1 && margin_ == 0) return at.like(0.0);
  switch (extension_) {
    case Extension::constant: return least(greatest(at, 0), length - 1);
    case Extension::nearest:
      if (order_ == 3 && margin_ == 0) return least(greatest(at, -1), length);
      [[fallthrough]];
    case Extension::grid_constant: return least(greatest(at, -margin_), length - 1 + margin_);
    case Extension::grid_wrap: return phase_of(at, length);
    case Extension::wrap: {
      const Term phase = phase_of(magnitude(at), length - 1);
      return select(at < 0, at.like(Integer{length - 1}) - phase,
                    select(at > length - 1, phase, at));
    }
    case Extension::mirror: {
      const Term phase = phase_of(magnitude(at), 2 * length - 2);
      const Term turns = select(at < 0, phase >= length - 1, phase >= length);
      return select(turns, at.like(Integer{2 * length - 2}) - phase, phase);
    }
    case Extension::reflect: break;
  }
  const Term phase = phase_of(magnitude(at), 2 * length);
  const Term back = at.like(Integer{2 * length}) - phase;
  return select(at < 0, select(phase > length, back, phase - 1),
                select(phase >= length, back - 1, phase));
}

Term Spline::folded(Term index, std::int64_t length) const {
  const flowrun_border kind = border();
  const bool stays_inside =
      order_ < 3 && (extension_ == Extension::constant || extension_ == Extension::grid_constant);
  if (length == 1 || stays_inside || kind == FLOWRUN_BORDER_NEAREST) {
    return clamped(index, {0, length - 1});
  }
  if (kind == FLOWRUN_BORDER_WRAP) return wrapped(index, length);
  const std::int64_t shift = kind == FLOWRUN_BORDER_REFLECT ? 1 : 0;
  const std::int64_t period = 2 * (length - 1 + shift);
  const Term phase =
      length > 8 ? greatest(index, index.like(Integer{-shift}) - index) : wrapped(index, period);
  return index.body->assume(least(phase, index.like(Integer{period - shift}) - phase),
                            {0, length - 1});
}

}  // namespace flowrun::ops
