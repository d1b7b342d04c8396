// The resampling functions of scipy.ndimage: where each result lies in the input.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "ops/functions/families.hpp"
#include "ops/functions/spline.hpp"
#include "ops/lowering/known.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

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

/// The items of a list, several results, or the rows of an array. Nothing for a single number.
std::vector<Value> rows_of(const Value& value, Context& context) {
  if (const auto* list = value.as<List>()) return list->items;
  if (const auto* several = value.as<Record>()) return several->items;
  const View whole = view_of(operand_from(value, context), context);
  std::vector<Value> rows;
  for (std::int64_t row = 0; whole.rank() > 0 && row < std::min<std::int64_t>(whole.shape[0], 64);
       ++row) {
    rows.push_back(value_of(whole.sliced(0, row, 1).without_axis(0), context));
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
  /// the result needs, so that the input can stream. False where there are none.
  bool bound_rows(Body& body, std::vector<Term>& indices) const {
    constexpr int fraction_bits = 16;
    constexpr std::int64_t worth_streaming = 1 << 20;
    const Stretch& stretch = stretches_[0];
    const Extension extension = spline_.extension();
    if (element_count(lengths_) < worth_streaming || !stretch.before.is<Number>() ||
        !stretch.scale.is<Number>() || extension == Extension::wrap ||
        extension == Extension::grid_wrap) {
      return false;
    }
    const double scale = to_double(*stretch.scale.as<Number>());
    const double first = to_double(*stretch.before.as<Number>()) * scale + stretch.after;
    const auto count = static_cast<double>(stretch.length);
    const auto length = static_cast<double>(lengths_[0]);
    const double beyond = std::max({-first, first + (count - 1) * scale - length, 0.0});
    // Beyond the ends, only a reflection reaches further than the outermost rows.
    const bool turns = extension == Extension::reflect || extension == Extension::mirror;
    const double slack = (turns ? 2 * beyond : 0) + std::ldexp(count, -fraction_bits) + 6;
    if (scale <= 0 || scale > length || slack > length / 4 || length + beyond > 0x1p30)
      return false;
    const auto rate = static_cast<std::int64_t>(std::ldexp(scale, fraction_bits));
    const std::int64_t last = spline_.coefficients().shape[0] - 1;
    const Term unbounded = (body.index(0, 0).as(DType::int64) * rate >> fraction_bits) +
                           (static_cast<std::int64_t>(first) + spline_.margin());
    const Term middle = least(greatest(unbounded, 0), last).as(indices[0].dtype());
    const auto reach = static_cast<std::int64_t>(slack);
    for (Term& index : indices) {
      index = body.assume(least(greatest(index, middle - reach), middle + reach), {0, last});
    }
    return true;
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
    }
    const auto rows = std::ranges::find(taps, 0U, &Taps::axis);
    if (rows != taps.end() && bound_rows(body, rows->indices)) {
      // The planner does not know what a table holds, so the other axes need bounds too.
      for (Taps& other : taps) {
        if (other.axis == 0) continue;
        other.indices[0] = least(greatest(other.indices[0], 0), image.shape[other.axis] - 1);
      }
    }
    return view_of(body.store(spline_.sum(body, image, base, taps)), context_);
  }

  Context& context_;
  Shape lengths_;
  std::vector<Stretch> stretches_;
  std::vector<std::size_t> axes_;
  Spline spline_;
};

Value stretched(const Call& call, const View& input, std::vector<Stretch> stretches) {
  Shape shape;
  for (const Stretch& stretch : stretches) shape.push_back(stretch.length);
  if (element_count(shape) > 0) return Stretcher(call, input, std::move(stretches)).finish();
  return {Array{filled({Spline::dtype_for(call, input.dtype), shape}, Integer{0}, call.context())}};
}

Value lower_shift(const Call& call) {
  Context& context = call.context();
  const View input = call.view("input");
  std::vector<Stretch> stretches;
  for (const Value& shift : reals_per_axis(call["shift"], "shift", input.rank(), context)) {
    stretches.push_back({input.shape[stretches.size()], expand("-s", {{"s", shift}}, context)});
  }
  return stretched(call, input, std::move(stretches));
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
  return stretched(call, input, std::move(stretches));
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
    return stretched(call, input, std::move(stretches));
  }
  std::vector<AffineRow> rows = affine_rows(call, input.rank(), shape.size());
  const auto is_diagonal = [&](const AffineRow& row) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (axis != row.axis && !is_exactly(row.factors[axis], 0)) return false;
    }
    return true;
  };
  const auto is_stretch = [&](const AffineRow& row) {
    return is_diagonal(row) && row.offset.is<Number>();
  };
  if (shape.size() == input.rank() && std::ranges::all_of(rows, is_stretch)) {
    std::vector<Stretch> stretches;
    stretches.reserve(rows.size());
    for (const AffineRow& row : rows) {
      stretches.push_back({.length = shape[row.axis],
                           .scale = row.factors[row.axis],
                           .after = to_double(*row.offset.as<Number>())});
    }
    return stretched(call, input, std::move(stretches));
  }
  const auto stays = [&](const AffineRow& row) {
    return is_diagonal(row) && is_exactly(row.factors[row.axis], 1) && is_exactly(row.offset, 0) &&
           shape[row.axis] == input.shape[row.axis];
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
           "of `axes`, by default the first two. With `reshape` the result holds all of the input.",
           lower_rotate},
      }};
}

}  // namespace flowrun::ops
