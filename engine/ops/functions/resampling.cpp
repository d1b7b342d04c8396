// The interpolation of scipy.ndimage, at orders 0, 1 and 3, as maps that gather.
//
// Coordinates are float64 and follow SciPy's arithmetic, since one rounding decides whether an
// element at the edge is inside, and which way a half goes at order 0.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "ops/functions/families.hpp"
#include "ops/functions/images.hpp"
#include "ops/lowering/known.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

enum class Extension : std::uint8_t {
  constant,
  grid_constant,
  nearest,
  reflect,
  mirror,
  wrap,
  grid_wrap
};

Extension extension_named(const Call& call) {
  const std::vector<std::string> names{"constant", "grid-constant", "nearest",   "reflect",
                                       "mirror",   "wrap",          "grid-wrap", "grid-mirror"};
  const std::string name = call.choice("mode", names);
  if (name == "grid-mirror") return Extension::reflect;
  return static_cast<Extension>(std::ranges::find(names, name) - names.begin());
}

/// The elements along one axis that go into a result, and their weights. Order 0 has no weights.
struct Taps {
  std::size_t axis = 0;
  std::vector<Term> indices;
  std::vector<Term> weights;
};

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

/// Values between the elements of an array, along some of its axes.
class Spline {
 public:
  Spline(const Call& call, const View& input, std::vector<std::size_t> axes)
      : call_(call),
        context_(call.context()),
        order_(call.count("order")),
        extension_(extension_named(call)),
        dtype_(order_ == 0 ? input.dtype : float_for(input.dtype)),
        lengths_(input.shape),
        axes_(std::move(axes)),
        coefficients_(input) {
    if (order_ != 0 && order_ != 1 && order_ != 3) {
      throw invalid("'order' must be 0, 1 or 3, not {}", order_);
    }
    if (input.rank() == 0 || input.count() == 0)
      throw invalid("the input has no axes, or is empty");
    const bool prefilters = order_ == 3 && call.flag("prefilter");
    // As in SciPy, an array that goes on with one value is padded with it, far enough that the
    // spline has settled there.
    if (extension_ == Extension::grid_constant) margin_ = order_ == 3 ? 12 : 1;
    if (extension_ == Extension::nearest && prefilters) margin_ = 12;
    if (margin_ > 0) pad();
    if (prefilters && !axes_.empty()) prefilter();
  }

  /// Whether an axis along which each result lies on its own element needs no spline.
  static bool passes_through_elements(const Call& call) {
    return call.count("order") < 3 || call.flag("prefilter");
  }

  [[nodiscard]] std::int64_t order() const { return order_; }
  [[nodiscard]] std::int64_t margin() const { return margin_; }
  [[nodiscard]] Extension extension() const { return extension_; }
  [[nodiscard]] const View& coefficients() const { return coefficients_; }

  /// Whether the coordinate gets a value of the spline rather than `cval`, in the mode 'constant'.
  [[nodiscard]] Term is_inside(Term coordinate, std::size_t axis) const {
    return (coordinate >= 0) & (coordinate <= lengths_[axis] - 1);
  }

  [[nodiscard]] Term inside_or_cval(Term inside, Term value) const {
    return select(inside, value, inside.body->load(cval()));
  }

  [[nodiscard]] Taps taps_at(Term coordinate, std::size_t axis) const {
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

  /// The weighted sum of the elements that the taps pick. `base` is at index 0 of their axes.
  Term sum(Body& body, const View& whole, const View& base, std::span<const Taps> taps,
           std::vector<Pick> picks = {}) const {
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

  /// At a coordinate for each of its axes. The array's other axes are the body's of that number.
  Value sample(Body& body, const std::vector<Term>& coordinates) const {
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

 private:
  [[nodiscard]] ir::ArrayId cval() const {
    const Value given = call_.operand("cval");
    if (const auto* number = given.as<Number>(); number != nullptr && !fits(*number, dtype_)) {
      throw invalid("'cval' is {}, which does not fit in {}; cast the input first",
                    to_text(*number), name_of(dtype_));
    }
    return fit_array(given, {dtype_, {}}, context_);
  }

  void pad() {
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

  /// How the coefficients go on beyond the ends.
  [[nodiscard]] flowrun_border border() const {
    if (extension_ == Extension::grid_wrap) return FLOWRUN_BORDER_WRAP;
    if (extension_ == Extension::nearest) return FLOWRUN_BORDER_NEAREST;
    return extension_ == Extension::reflect ? FLOWRUN_BORDER_REFLECT : FLOWRUN_BORDER_MIRROR;
  }

  /// Makes the spline pass through the elements. The response of SciPy's recursive filter falls
  /// below the dtype's precision within a few dozen taps, and a window streams and runs in
  /// parallel.
  void prefilter() {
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

  /// A coordinate with the same value that lies within the array, or within an element or two of
  /// it.
  [[nodiscard]] Term brought_near(Term at, std::int64_t length) const {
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

  /// The coefficient that stands at an index a little beyond the ends.
  [[nodiscard]] Term folded(Term index, std::int64_t length) const {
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

  const Call& call_;
  Context& context_;
  std::int64_t order_;
  Extension extension_;
  DType dtype_;
  Shape lengths_;  ///< without the margin
  std::vector<std::size_t> axes_;
  View coefficients_;
  std::int64_t margin_ = 0;
};

// ---- Numbers that the run may compute, such as a drift that was measured

/// A plain number where it is known, and else an operand without axes.
Value real_scalar(const Value& value, std::string_view name, Context& context) {
  Value operand = operand_from(value, context);
  if (!type_of(operand, context).shape.empty()) throw invalid("'{}' has too many axes", name);
  if (operand.is<Varying>()) return operand;
  const auto known = known_numbers(operand, context);
  if (!known) return {Array{cast_array(operand, DType::float64, context)}};
  const double number = to_double(known->front());
  if (!std::isfinite(number)) throw invalid("'{}' must be finite, not {}", name, number);
  return {Number{number}};
}

/// The items of a list, or along the first axis of an array. Nothing for a single number.
std::vector<Value> rows_of(const Value& value, Context& context) {
  if (const auto* list = value.as<List>()) return list->items;
  const View whole = view_of(operand_from(value, context), context);
  std::vector<Value> rows;
  for (std::int64_t row = 0; whole.rank() > 0 && row < std::min<std::int64_t>(whole.shape[0], 64);
       ++row) {
    rows.push_back({Array{materialize(whole.sliced(0, row, 1).without_axis(0), context)}});
  }
  return rows;
}

std::vector<Value> reals_per_axis(const Value& value, std::string_view name, std::size_t count,
                                  Context& context) {
  std::vector<Value> items = rows_of(value, context);
  if (items.empty()) items.assign(count, value);
  if (items.size() != count) {
    throw invalid("'{}' has {} values for {} axes; give one for each, or one for all", name,
                  items.size(), count);
  }
  for (Value& item : items) item = real_scalar(item, name, context);
  return items;
}

bool is_exactly(const Value& value, double number) {
  return value.is<Number>() && to_double(*value.as<Number>()) == number;
}

// ---- One axis after another

/// Along this axis, result i lies at (i + before) * scale + after.
struct Stretch {
  std::int64_t length = 0;
  Value before{Number{0.0}};
  Value scale{Number{1.0}};
  double after = 0;
  bool ends_inside = false;  ///< the last result lies on the last element, however it rounds
};

class Stretcher {
 public:
  Stretcher(const Call& call, const View& input, std::vector<Stretch> stretches)
      : context_(call.context()),
        lengths_(input.shape),
        stretches_(std::move(stretches)),
        axes_(moved_axes(call)),
        spline_(call, input, axes_) {}

  Value finish() const {
    View image = spline_.coefficients();
    if (spline_.order() == 0 || axes_.empty()) {
      image = along(image, axes_);
    } else {
      for (const std::size_t axis : axes_) image = along(image, {axis});
    }
    Body body(context_, image.shape);
    std::optional<Term> inside;
    for (const std::size_t axis : axes_) {
      if (spline_.extension() != Extension::constant || stretches_[axis].ends_inside) continue;
      Body line(context_, {image.shape[axis]});
      const ir::ArrayId flags = line.store(spline_.is_inside(coordinate(line, 0, axis), axis));
      const Term own = body.load(laid_along(view_of(flags, context_), axis));
      inside = inside ? *inside & own : own;
    }
    return body.result(inside ? spline_.inside_or_cval(*inside, body.load(image))
                              : body.load(image));
  }

 private:
  /// Those that shrink most come first, so that the arrays between the passes are small.
  [[nodiscard]] std::vector<std::size_t> moved_axes(const Call& call) const {
    std::vector<std::size_t> axes;
    for (std::size_t axis = stretches_.size(); axis-- > 0;) {
      const Stretch& each = stretches_[axis];
      const bool stays = each.length == lengths_[axis] && is_exactly(each.scale, 1) &&
                         is_exactly(each.before, -each.after);
      if (!stays || !Spline::passes_through_elements(call)) axes.push_back(axis);
    }
    std::ranges::stable_sort(axes, {}, [&](std::size_t axis) {
      return static_cast<double>(stretches_[axis].length) /
             static_cast<double>(std::max<std::int64_t>(lengths_[axis], 1));
    });
    return axes;
  }

  Term coordinate(Body& body, std::size_t body_axis, std::size_t axis) const {
    const Stretch& stretch = stretches_[axis];
    const Term index = body.index(body_axis, 0).as(DType::float64);
    const Term at = (index + body.operand(stretch.before, DType::float64)) *
                        body.operand(stretch.scale, DType::float64) +
                    stretch.after;
    return stretch.ends_inside ? least(at, lengths_[axis] - 1) : at;
  }

  [[nodiscard]] View laid_along(View line, std::size_t axis) const {
    for (std::size_t later = axis + 1; later < lengths_.size(); ++later) line = line.with_axis(1);
    return line;
  }

  /// The indices or the weights of each tap, worked out once for the axis.
  std::vector<Term> from_table(Body& body, std::size_t axis, std::vector<Term> Taps::*part) const {
    Body table(context_, {spline_.order() + 1, stretches_[axis].length});
    const std::vector<Term> terms = spline_.taps_at(coordinate(table, 1, axis), axis).*part;
    if (terms.empty()) return {};
    Term entry = terms[0];
    for (std::size_t tap = 1; tap < terms.size(); ++tap) {
      entry = select(equal(table.index(0, 0), Integer{tap}), terms[tap], entry);
    }
    const View rows = view_of(table.store(entry), context_);
    std::vector<Term> loaded;
    loaded.reserve(terms.size());
    for (std::int64_t tap = 0; tap < rows.shape[0]; ++tap) {
      loaded.push_back(body.load(laid_along(rows.sliced(0, tap, 1).without_axis(0), axis)));
    }
    return loaded;
  }

  /// Bounds that change no index along the first axis, but tell the planner which rows a slab of
  /// the result needs, so that the input can stream.
  void bound_rows(Body& body, std::vector<Term>& indices) const {
    constexpr int fraction_bits = 16;
    constexpr std::int64_t worth_streaming = 1 << 20;
    const Stretch& stretch = stretches_[0];
    const Extension extension = spline_.extension();
    if (element_count(lengths_) < worth_streaming || !stretch.before.is<Number>() ||
        !stretch.scale.is<Number>() || extension == Extension::wrap ||
        extension == Extension::grid_wrap) {
      return;
    }
    const double scale = to_double(*stretch.scale.as<Number>());
    const double first = to_double(*stretch.before.as<Number>()) * scale + stretch.after;
    const auto count = static_cast<double>(stretch.length);
    const auto length = static_cast<double>(lengths_[0]);
    const double beyond = std::max({-first, first + (count - 1) * scale - length, 0.0});
    const double slack = 2 * beyond + std::ldexp(count, -fraction_bits) + 6;
    if (scale <= 0 || scale > length || slack > length / 4 || length > 0x1p30) return;
    const auto rate = static_cast<std::int64_t>(std::ldexp(scale, fraction_bits));
    const Term middle =
        (body.index(0, 0).as(DType::int64) * rate >> fraction_bits).as(indices[0].dtype()) +
        (static_cast<std::int64_t>(first) + spline_.margin());
    const auto reach = static_cast<std::int64_t>(slack);
    for (Term& index : indices) {
      index = body.assume(least(greatest(index, middle - reach), middle + reach),
                          {0, spline_.coefficients().shape[0] - 1});
    }
  }

  [[nodiscard]] View along(const View& image, const std::vector<std::size_t>& axes) const {
    Shape shape = image.shape;
    for (const std::size_t axis : axes) shape[axis] = stretches_[axis].length;
    Body body(context_, shape);
    View base = image;
    std::vector<Taps> taps;
    for (const std::size_t axis : axes) {
      base = base.sliced(axis, 0, 1);
      taps.push_back(
          {axis, from_table(body, axis, &Taps::indices), from_table(body, axis, &Taps::weights)});
      if (axis == 0) bound_rows(body, taps.back().indices);
    }
    return view_of(body.store(spline_.sum(body, image, base, taps)), context_);
  }

  Context& context_;
  Shape lengths_;
  std::vector<Stretch> stretches_;
  std::vector<std::size_t> axes_;
  Spline spline_;
};

Value lower_shift(const Call& call) {
  Context& context = call.context();
  const View input = call.view("input");
  std::vector<Stretch> stretches;
  for (const Value& shift : reals_per_axis(call["shift"], "shift", input.rank(), context)) {
    stretches.push_back({input.shape[stretches.size()], expand("-s", {{"s", shift}}, context)});
  }
  return Stretcher(call, input, std::move(stretches)).finish();
}

Value lower_zoom(const Call& call) {
  const View input = call.view("input");
  const bool of_grid = call.flag("grid_mode");
  std::vector<Stretch> stretches;
  for (const Value& given : call.per_axis("zoom", input.rank())) {
    const double factor = to_double(to_number(given, "'zoom'", call.context()));
    const auto before = static_cast<double>(input.shape[stretches.size()]);
    const double after = std::nearbyint(before * factor);
    if (!(factor >= 0 && after <= static_cast<double>(max_elements))) {
      throw invalid("'zoom' must be 0 or more, and give at most {} elements, not {}", max_elements,
                    factor);
    }
    const double ends = of_grid ? 0 : 1;
    stretches.push_back({static_cast<std::int64_t>(after),
                         {Number{of_grid ? 0.5 : 0.0}},
                         {Number{after > ends ? (before - ends) / (after - ends) : 1.0}},
                         of_grid ? -0.5 : 0.0,
                         !of_grid});
  }
  return Stretcher(call, input, std::move(stretches)).finish();
}

// ---- All axes at once

/// One of the input's axes, whose coordinate is `offset` plus the result's indices times `factors`.
struct AffineRow {
  std::size_t axis;
  std::vector<Value> factors;
  Value offset;
};

Value transformed(const Call& call, const View& input, const Shape& shape,
                  const std::vector<AffineRow>& rows) {
  Body body(call.context(), shape);
  std::vector<std::size_t> axes;
  std::vector<Term> coordinates;
  for (const AffineRow& row : rows) {
    Term at = body.operand(row.offset, DType::float64);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (is_exactly(row.factors[axis], 0)) continue;
      at = at +
           body.index(axis, 0).as(DType::float64) * body.operand(row.factors[axis], DType::float64);
    }
    axes.push_back(row.axis);
    coordinates.push_back(at);
  }
  return Spline(call, input, axes).sample(body, coordinates);
}

std::vector<AffineRow> affine_rows(const Call& call, std::size_t rank, std::size_t result_rank) {
  Context& context = call.context();
  const Shape given = call.view("matrix").shape;
  const auto count = static_cast<std::int64_t>(rank);
  const bool has_offsets = result_rank == rank && (given == Shape{count, count + 1} ||
                                                   given == Shape{count + 1, count + 1});
  if (!has_offsets && given != Shape{count, static_cast<std::int64_t>(result_rank)}) {
    throw invalid(
        "'matrix' has the shape {}, but needs [{}], [{}, {}] or a further column of offsets",
        to_text(given), rank, rank, result_rank);
  }
  const std::vector<Value> offsets = reals_per_axis(call["offset"], "offset", rank, context);
  std::vector<AffineRow> rows;
  for (const Value& row : rows_of(call["matrix"], context)) {
    const std::vector<Value> factors = reals_per_axis(row, "matrix", given[1], context);
    if (rows.size() < rank) {
      rows.push_back({rows.size(), factors, has_offsets ? factors.back() : offsets[rows.size()]});
      continue;
    }
    for (std::size_t column = 0; column <= rank; ++column) {
      if (factors[column].is<Number>() && !is_exactly(factors[column], column == rank ? 1 : 0)) {
        throw invalid("the last row of a homogeneous 'matrix' must be zeros and then a 1");
      }
    }
  }
  return rows;
}

Value lower_affine_transform(const Call& call) {
  Context& context = call.context();
  const View input = call.view("input");
  const Shape shape = call.has("output_shape")
                          ? to_shape(call["output_shape"], "'output_shape'", context)
                          : input.shape;
  if (call.view("matrix").rank() == 1 && shape.size() == input.rank()) {
    const std::vector<Value> scales =
        reals_per_axis(call["matrix"], "matrix", shape.size(), context);
    std::vector<Stretch> stretches;
    for (const Value& offset : reals_per_axis(call["offset"], "offset", shape.size(), context)) {
      const Value& scale = scales[stretches.size()];
      if (is_exactly(scale, 0)) throw invalid("a 'matrix' with one axis cannot hold a 0");
      stretches.push_back({shape[stretches.size()],
                           expand("a / b", {{"a", offset}, {"b", scale}}, context), scale});
    }
    return Stretcher(call, input, std::move(stretches)).finish();
  }
  std::vector<AffineRow> rows = affine_rows(call, input.rank(), shape.size());
  const auto stays = [&](const AffineRow& row) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (!is_exactly(row.factors[axis], axis == row.axis ? 1 : 0)) return false;
    }
    return is_exactly(row.offset, 0) && shape[row.axis] == input.shape[row.axis];
  };
  if (shape.size() == input.rank() && Spline::passes_through_elements(call)) {
    std::erase_if(rows, stays);
  }
  return transformed(call, input, shape, rows);
}

/// The cosine and the sine of an angle in degrees, which are exact at quarter turns.
std::pair<Value, Value> turned_by(const Value& angle, Context& context) {
  std::map<std::string, Value> names{{"angle", angle}};
  names["quarters"] = expand("floor(abs(angle) / 90 + 0.5)", names, context);
  names["rest"] = expand("(abs(angle) - 90.0 * quarters) * (pi / 180)", names, context);
  const auto sine = [&](const char* quarters) {
    names["q"] = expand(quarters, names, context);
    return expand("where(q % 2 == 0, sin(rest), cos(rest)) * where(q % 4 < 2, 1, -1)", names,
                  context);
  };
  names["sine"] = sine("quarters");
  return {real_scalar(sine("quarters + 1"), "angle", context),
          real_scalar(expand("where(angle < 0, -sine, sine)", names, context), "angle", context)};
}

Value lower_rotate(const Call& call) {
  Context& context = call.context();
  const View input = call.view("input");
  if (input.rank() < 2) throw invalid("the input needs two axes or more");
  std::vector<std::size_t> axes{0, 1};
  if (call.has("axes")) axes = call.axes("axes", input.rank());
  if (axes.size() != 2) throw invalid("'axes' must be the two axes of the plane that turns");
  std::ranges::sort(axes);
  const auto [cosine, sine] = turned_by(real_scalar(call["angle"], "angle", context), context);
  const std::array<std::array<Value, 2>, 2> matrix{
      {{cosine, sine}, {expand("-s", {{"s", sine}}, context), cosine}}};
  const auto along_row = [&](std::size_t row, const char* formula, const Shape& shape) {
    return expand(formula,
                  {{"a", matrix[row][0]},
                   {"b", matrix[row][1]},
                   {"rows", integer_value(shape[axes[0]])},
                   {"columns", integer_value(shape[axes[1]])},
                   {"own", integer_value(input.shape[axes[row]])}},
                  context);
  };
  Shape shape = input.shape;
  for (std::size_t row = 0; row < 2 && call.flag("reshape"); ++row) {
    const Value length =
        along_row(row, "floor(abs(a) * rows + abs(b) * columns + 0.5)", input.shape);
    shape[axes[row]] = to_count(length, "with 'reshape', the angle", context);
  }
  std::vector<AffineRow> rows;
  for (std::size_t row = 0; row < 2; ++row) {
    rows.push_back(
        {axes[row], std::vector(input.rank(), Value{Number{0.0}}),
         along_row(row, "(own - 1) / 2 - (a * ((rows - 1) / 2) + b * ((columns - 1) / 2))",
                   shape)});
    for (const std::size_t column : {0, 1}) rows.back().factors[axes[column]] = matrix[row][column];
  }
  return transformed(call, input, shape, rows);
}

Value lower_map_coordinates(const Call& call) {
  Context& context = call.context();
  const View input = call.view("input");
  std::vector<Value> given = rows_of(call["coordinates"], context);
  if (given.size() != input.rank()) {
    throw invalid(
        "'coordinates' must hold an array for each of the input's {} axes, along its own first",
        input.rank());
  }
  for (Value& each : given) each = operand_from(each, context);
  Body body(context, common_shape(given, context));
  std::vector<Term> coordinates;
  coordinates.reserve(given.size());
  for (const Value& each : given) coordinates.push_back(body.operand(each, DType::float64));
  std::vector<std::size_t> axes(input.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return Spline(call, input, axes).sample(body, coordinates);
}

}  // namespace

Family resampling_family() {
  const auto signature = [](std::string_view own, std::string_view more = "") {
    return fmt::format("{}, *, order=3, mode='constant', cval=0.0, prefilter=True{})", own, more);
  };
  return {
      "Resampling",
      "As in scipy.ndimage. `order` 0 takes the nearest element and keeps the dtype; 1 is linear "
      "and 3 a cubic spline, and both turn integers into floats. The mode 'constant' gives `cval` "
      "beyond the outermost elements, and 'grid-constant' blends into it. 'grid-wrap' is periodic, "
      "and 'wrap' too, with the first and last element at one place. 'reflect', 'mirror' and "
      "'nearest' are those of the filters. Shifts, angles and matrices may be results of the run. "
      "At order 3 a NaN spreads by 14 elements (29 in float64), not over the whole image.",
      {
          {signature("map_coordinates(input, coordinates"),
           "The values at `coordinates`, whose first axis runs over the input's axes.",
           lower_map_coordinates},
          {signature("affine_transform(input, matrix, offset=0.0, output_shape=None"),
           "At each index, the value at `matrix @ index + offset`. `matrix` may be a diagonal, or "
           "have the offsets as a last column.",
           lower_affine_transform},
          {signature("shift(input, shift"),
           "Moved towards higher indices, by one distance or by one for each axis.", lower_shift},
          {signature("zoom(input, zoom", ", grid_mode=False"),
           "With each length times its factor. The outermost elements keep their centres, or with "
           "`grid_mode` their outer edges.",
           lower_zoom},
          {signature("rotate(input, angle, axes=None, reshape=True"),
           "Turned about its middle by degrees, anticlockwise as an image is shown, in the plane "
           "of "
           "`axes`, by default the first two. With `reshape` the result holds all of the input.",
           lower_rotate},
      }};
}

}  // namespace flowrun::ops
