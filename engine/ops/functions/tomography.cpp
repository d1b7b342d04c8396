// scikit-image's projections and their filtered back-projection.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "ops/functions/complex.hpp"
#include "ops/functions/families.hpp"
#include "ops/lowering/known.hpp"
#include "ops/lowering/promotion.hpp"
#include "ops/lowering/reduction.hpp"

namespace flowrun::ops {
namespace {

/// What radon and iradon share: slices of floats, and the angles.
class Scan {
 public:
  Scan(const Call& call, std::string_view name) : call_(call), context_(call.context()) {
    const View given = call.view(name);
    if (given.rank() < 2 || given.count() == 0) {
      throw invalid("'{}' needs two last axes, and none that is empty, not the shape {}", name,
                    to_text(given.shape));
    }
    dtype = float_for(given.dtype);
    slices.assign(given.shape.begin(), given.shape.end() - 2);
    rows = given.shape.end()[-2];
    columns = given.shape.back();
    names["x"] = cast_value(call[name], dtype, context_);
    if (is_integer(given.dtype) && !call.flag("preserve_range")) {
      names["top"] = {Number{static_cast<double>(interval_of(given.dtype).high)}};
      names["x"] = evaluated("maximum(x / top, -1)");
    }
  }

  Value evaluated(std::string_view formula) const { return expand(formula, names, context_); }

  /// In the scan's dtype, and worked out before the run where that is possible.
  [[nodiscard]] View table(std::string_view formula) const {
    return view_of(settled(cast_array(evaluated(formula), dtype, context_), context_), context_);
  }

  /// Gives how many there are.
  std::int64_t read_angles(std::string_view usual) {
    names["theta"] = call_.has("theta") ? finite("theta") : evaluated(usual);
    const Shape shape = type_of(names["theta"], context_).shape;
    if (shape.size() != 1 || shape[0] == 0)
      throw invalid("'theta' has one axis of angles in degrees, not the shape {}", to_text(shape));
    return shape[0];
  }

  /// The detector position of the rotation axis: one number, or one for each slice.
  void read_center(std::int64_t detectors) {
    names["center"] = call_.has("center") ? finite("center") : integer_value(detectors / 2);
    const Shape shape = type_of(names["center"], context_).shape;
    if (broadcast_shapes(shape, slices) != slices) {
      throw invalid("'center' is one number or one for each slice, of the shape {}, not {}",
                    to_text(slices), to_text(shape));
    }
  }

  DType dtype;
  Shape slices;
  std::int64_t rows, columns;
  std::map<std::string, Value> names;

 private:
  /// A ray at no position would miss all samples, and count as 0.
  [[nodiscard]] Value finite(std::string_view name) const {
    return required(call_.operand(name), "isfinite(x)",
                    {fmt::format("'{}' is NaN or infinite", name), "look at how it was computed"},
                    context_);
  }

  const Call& call_;
  Context& context_;
};

/// A position among samples: the one at or before it, and how far it lies toward the next. Outside
/// 0 to `last` it is the nearer of those, and NaN is 0.
std::pair<Term, Term> between_samples(Term position, std::int64_t last) {
  const Term inside = least(select(position > 0.0, position, 0.0), static_cast<double>(last));
  const Term whole = apply(FLOWRUN_OP_FLOOR, inside);
  return {position.body->assume(whole.as(DType::int32), {0, last}), inside - whole};
}

Value lower_radon(const Call& call) {
  Context& context = call.context();
  Scan scan(call, "image");
  const std::int64_t angles = scan.read_angles("arange(180.0)");
  const bool is_circle = call.flag("circle");
  const std::int64_t size =
      is_circle
          ? std::min(scan.rows, scan.columns)
          : static_cast<std::int64_t>(std::ceil(
                std::numbers::sqrt2 * static_cast<double>(std::max(scan.rows, scan.columns))));
  View image = view_of(scan.names["x"], context);
  const std::size_t down = scan.slices.size();
  for (const std::size_t axis : {down, down + 1}) {
    if (is_circle) image = image.sliced(axis, (image.shape[axis] - size + 1) / 2, size);
  }
  // A frame of zeros stands for all that lies outside.
  scan.names["x"] = value_of(image, context);
  scan.names["first"] = integer_value(down);
  const View framed =
      view_of(scan.evaluated("pad(x, ((0, 0),) * first + ((1, 2), (1, 2)))"), context);

  scan.read_center(size);
  Shape extents = scan.slices;
  extents.insert(extents.end(), {angles, size, size});
  Reduction reduction(context, extents, {down + 1}, false);
  Body& body = reduction.body();
  const auto of_angle = [&](std::string_view function) {
    return body.load(
        scan.table(fmt::format("{}(float64(theta) * (pi / 180))[:, None, None]", function)));
  };
  const Term center =
      is_weak(scan.names["center"])
          ? body.operand(scan.names["center"], scan.dtype)
          : body.load(view_of(scan.evaluated("center[..., None, None, None]"), context))
                .as(scan.dtype);
  const Term along = (body.index(down + 1, size) - Integer{size / 2}).as(scan.dtype);
  const Term across = body.index(down + 2, size).as(scan.dtype) - center;
  const Term cosine = of_angle("cos");
  const Term sine = of_angle("sin");
  const auto place = [&](Term offset, std::size_t axis) {
    const std::int64_t middle = image.shape[axis] / 2 + 1;
    return between_samples(offset + static_cast<double>(middle), image.shape[axis] + 1);
  };
  const auto [row, lower] = place(cosine * along - sine * across, down);
  const auto [column, right] = place(cosine * across + sine * along, down + 1);
  const auto corner = [&, i = row, j = column](std::int64_t di, std::int64_t dj) {
    const View from = framed.sliced(down, di, 1).sliced(down + 1, dj, 1).with_axis(down);
    return body.gather(from, {{i, framed.shape[down] - 1, framed.strides[down]},
                              {j, framed.shape[down + 1] - 1, 1}});
  };
  const auto blend = [](Term a, Term b, Term part) { return a + (b - a) * part; };
  const Term upper_value = blend(corner(0, 0), corner(0, 1), right);
  const Term value = blend(upper_value, blend(corner(1, 0), corner(1, 1), right), lower);
  return expand("swapaxes(sums, -1, -2)", {{"sums", reduction.finish(reduction.sum(value))}},
                context);
}

/// The window over the ramp, at the frequencies k of n.
std::string_view ramp_window(const std::string& name) {
  if (name == "shepp-logan") return "where(k == 0, 1, sin(pi * k / n) / (pi * k / n))";
  if (name == "cosine") return "cos(pi * k / n)";
  if (name == "hamming") return "(hamming(n)[(n // 2 + k) % n] + hamming(n)[n // 2 - k]) / 2";
  if (name == "hann") return "(hanning(n)[(n // 2 + k) % n] + hanning(n)[n // 2 - k]) / 2";
  return "1";
}

/// The projections as rows of `width`, with `before` zeros ahead of the detectors, and filtered.
/// The ramp is made in space, where it has no error at frequency 0.
Value filtered_projections(const Call& call, Scan& scan, std::int64_t width, std::int64_t before) {
  auto& names = scan.names;
  names["n"] = integer_value(std::bit_ceil<std::uint64_t>(std::max<std::int64_t>(2 * width, 64)));
  names["width"] = integer_value(width);
  names["before"] = integer_value(before);
  names["first"] = integer_value(scan.slices.size() + 1);
  if (!call.has("filter_name")) {
    return scan.evaluated(
        "pad(swapaxes(x, -1, -2), ((0, 0),) * first + ((before, width + 1 - before - "
        "shape(x)[-2]),))");
  }
  names["k"] = scan.evaluated("arange(n // 2 + 1)");
  names["d"] = scan.evaluated("minimum(arange(n), n - arange(n))");
  names["ramp"] = scan.evaluated("2 * real(rfft(where(d == 0, 0.25, -(d % 2) / (pi * d) ** 2)))");
  names["window"] = scan.evaluated(ramp_window(
      call.choice("filter_name", {"ramp", "shepp-logan", "cosine", "hamming", "hann"})));
  // The zeros ahead are a delay, which the filter makes.
  names["turn"] = scan.evaluated("k * before % n * (2 * pi / n)");
  const Value re{Array{scan.table("ramp * window * cos(turn)").array}};
  names["filter"] =
      make_complex(re, {Array{scan.table("ramp * window * -sin(turn)").array}}, call.context());
  return scan.evaluated("irfft(rfft(swapaxes(x, -1, -2), n) * filter)[..., :width + 1]");
}

Value lower_iradon(const Call& call) {
  Context& context = call.context();
  Scan scan(call, "radon_image");
  const std::int64_t angles = scan.read_angles("arange(shape(x)[-1]) * (180 / shape(x)[-1])");
  if (angles != scan.columns) {
    throw invalid(
        "'theta' has {} angles, and the sinogram {} columns; its last two axes are the detectors "
        "and the angles",
        angles, scan.columns);
  }
  const bool is_circle = call.flag("circle");
  const auto detectors = static_cast<double>(scan.rows);
  const auto width =
      static_cast<std::int64_t>(std::ceil(is_circle ? std::numbers::sqrt2 * detectors : detectors));
  const std::int64_t before = width / 2 - scan.rows / 2;
  const std::int64_t size = call.has("output_size") ? call.count("output_size")
                            : is_circle
                                ? scan.rows
                                : static_cast<std::int64_t>(std::sqrt(detectors * detectors / 2));
  constexpr std::int64_t longest_side = 1 << 20;
  if (std::max(width, size) > longest_side)
    throw invalid("a slice has at most {} pixels across, not {}", longest_side,
                  std::max(width, size));
  scan.read_center(scan.rows);
  const Value projections = filtered_projections(call, scan, width, before);
  scan.names["turn"] = scan.evaluated("float64(theta) * (pi / 180)");
  const ir::BackProject back{
      .projections = to_array(projections, context),
      .directions = scan.table("stack((cos(turn), sin(turn)), -1)").array,
      .centers =
          fit_array(cast_value(scan.evaluated("float64(center) + before"), scan.dtype, context),
                    {scan.dtype, scan.slices}, context),
      .slices = element_count(scan.slices),
      .angles = angles,
      .width = width,
      .side = size,
      .is_nearest = call.choice("interpolation", {"linear", "nearest"}) == "nearest"};
  Shape shape = scan.slices;
  shape.insert(shape.end(), {size, size});
  const ir::ArrayId sums = emit(back, ArrayType{scan.dtype, shape}, context);

  Body after(context, shape);
  const Term slice = after.load(sums) * (std::numbers::pi / static_cast<double>(2 * angles));
  const Term down = after.index(shape.size() - 2, size * size) - Integer{size / 2};
  const Term across = after.index(shape.size() - 1, size * size) - Integer{size / 2};
  const Term is_within = down * down + across * across <= Integer{size / 2} * (size / 2);
  return after.result(is_circle ? select(is_within, slice, 0.0) : slice);
}

}  // namespace

Family tomography_family() {
  return {"Tomography",
          "As in scikit-image. A sinogram's last two axes are the detectors and the angles, in "
          "degrees; first axes are slices. `center` is the detector position of the rotation axis, "
          "counted from the middle of the first detector: one number or one for each slice, by "
          "default `detectors // 2`.",
          {
              {"radon(image, theta=None, circle=True, *, preserve_range=False, center=None)",
               "The parallel projections of the last two axes, by default at each degree from 0 to "
               "179. With `circle`, the image must be 0 outside its inscribed circle. Integers are "
               "scaled to 1 at their type's largest, unless `preserve_range`.",
               lower_radon},
              {"iradon(radon_image, theta=None, output_size=None, filter_name='ramp', "
               "interpolation='linear', circle=True, preserve_range=True, *, center=None)",
               "The filtered back-projection. The filter is 'ramp', 'shepp-logan', 'cosine', "
               "'hamming', 'hann' or None, and the interpolation 'linear' or 'nearest'.",
               lower_iradon},
          }};
}

}  // namespace flowrun::ops
