// From an image to its objects: thresholds, labels, distances and the watershed.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/functions/families.hpp"
#include "ops/functions/images.hpp"
#include "ops/lowering/known.hpp"

namespace flowrun::ops {
namespace {

// ---- Thresholds

/// The place of the last level below Otsu's split, given each level's count. `levels` rise, and
/// `may_split` says after which of them the next is greater.
Value otsu_place(const Value& counts, const Value& levels, const Value& may_split,
                 Context& context) {
  const Value below = expand("cumsum(n)", {{"n", counts}}, context);
  const Value sums = expand("cumsum(n * x)", {{"n", counts}, {"x", levels}}, context);
  const Value above = expand("below[-1] - below", {{"below", below}}, context);
  // scikit-image rounds the product of the counts to float32, which decides between near ties.
  return expand(
      "argmax(where(may_split & (below > 0) & (above > 0), float32(below) * float32(above) * "
      "(sums / below - (sums[-1] - sums) / above) ** 2, where(below > 0, -1, -2)))",
      {{"below", below}, {"above", above}, {"sums", sums}, {"may_split", may_split}}, context);
}

Value otsu_of_narrow_integers(const View& image, Context& context) {
  const Interval range = interval_of(image.dtype);
  std::map<std::string, Value> names{{"x", whole_array(image)},
                                     {"low", integer_value(range.low)},
                                     {"bins", integer_value(range.high - range.low + 1)}};
  names["place"] = otsu_place(expand("bincount(int32(x) - low, bins)", names, context),
                              expand("arange(bins)", names, context), {Number{true}}, context);
  return expand("place + low", names, context);
}

/// Their range may be too long for a histogram.
Value otsu_of_wide_integers(const View& image, Context& context) {
  std::map<std::string, Value> names{{"x", whole_array(image)}};
  names["x"] = expand("sort(x, None)", names, context);
  names["place"] = otsu_place(expand("ones(shape(x), int64)", names, context),
                              expand("float64(x) - float64(x[0])", names, context),
                              expand("x != roll(x, -1)", names, context), context);
  return expand(image.dtype == DType::uint64 ? "x[place]" : "int64(x[place])", names, context);
}

Value otsu_of_floats(const View& image, std::int64_t bins, Context& context) {
  std::map<std::string, Value> names{{"x", whole_array(image)}, {"bins", integer_value(bins)}};
  const std::vector ends{expand("min(x)", names, context), expand("max(x)", names, context)};
  names["low"] = ends[0];
  names["high"] = map_operands(ends, image.dtype, context, [](Terms x) {
    return x[1].body->require(x[1], x[1] - x[0] < HUGE_VAL,
                              {"threshold_otsu's image has a NaN or an infinity",
                               "leave them out, as in threshold_otsu(x[isfinite(x)])"});
  });
  names["place"] = otsu_place(expand("histogram(x, bins, (low, high))", names, context),
                              expand("arange(bins)", names, context), {Number{true}}, context);
  const Value middle =
      expand("low + (place + 0.5) * ((float64(high) - low) / bins)", names, context);
  return {Array{cast_array(middle, image.dtype, context)}};
}

Value lower_threshold_otsu(const Call& call) {
  const View image = call.view("image");
  const std::int64_t bins = call.count("nbins");
  if (image.count() == 0) throw invalid("the image is empty");
  if (bins < 2) throw invalid("'nbins' must be at least 2");
  if (is_float(image.dtype)) return otsu_of_floats(image, bins, call.context());
  return size_of(image.dtype) <= 2 ? otsu_of_narrow_integers(image, call.context())
                                   : otsu_of_wide_integers(image, call.context());
}

// ---- The primitives on whole images

/// An array as the primitives see it: some axes are those of an image, and the others count images.
class ImageStack {
 public:
  ImageStack(const Call& call, const Shape& shape)
      : context_(call.context()),
        shape_(shape),
        axes_(call.axes("axes", shape.size())),
        spans_items_(!call.has("axes") && shape.size() > 1) {
    if (axes_.size() > 3) {
      throw invalid(
          "an image has at most 3 axes, not {}; treat the others one at a time, with 'axes' or "
          "'each'",
          axes_.size());
    }
    std::ranges::sort(axes_);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (std::ranges::count(axes_, axis) > 0) continue;
      order_.push_back(axis);
      images_[0] *= shape[axis];
    }
    for (const std::size_t axis : axes_) {
      order_.push_back(axis);
      images_[1 + place_of(axis)] = shape[axis];
    }
    if (images_[1] * images_[2] * images_[3] > INT32_MAX) {
      throw invalid("an image has at most {} elements, and this one has {}; cut it into parts",
                    INT32_MAX, images_[1] * images_[2] * images_[3]);
    }
  }

  [[nodiscard]] std::size_t rank() const { return axes_.size(); }

  /// 0 for the image's planes, 1 for its rows and 2 for its columns.
  [[nodiscard]] std::size_t place_of(std::size_t axis) const {
    return 3 - static_cast<std::size_t>(axes_.end() - std::ranges::find(axes_, axis));
  }

  /// A width along each of the image's axes, and 0 along the others.
  [[nodiscard]] Shape border_of(std::int64_t width) const {
    Shape widths(shape_.size());
    for (const std::size_t axis : axes_) widths[axis] = width;
    return widths;
  }

  [[nodiscard]] flowrun_neighbours neighbours_in(const Value& structure,
                                                 std::string_view name) const {
    const Shape given = view_of(structure, context_).shape;
    if (given.size() != rank() || std::ranges::count(given, 3) != std::ssize(given)) {
      throw invalid("'{}' has the shape {}, but needs a length of 3 along each of {} axes", name,
                    to_text(given), rank());
    }
    const auto flags = known_numbers(structure, context_);
    if (!flags)
      throw invalid("'{}' must be known before the run: a literal, or made of them", name);
    flowrun_neighbours neighbours = 0;
    const std::size_t middle = flags->size() / 2;
    for (std::size_t place = 0; place < flags->size(); ++place) {
      if (is_true((*flags)[place]) != is_true((*flags)[2 * middle - place])) {
        throw invalid("'{}' must be symmetric about its middle", name);
      }
      if (place != middle && is_true((*flags)[place])) neighbours |= 1U << (13 - middle + place);
    }
    return neighbours;
  }

  [[nodiscard]] flowrun_neighbours neighbours_within(std::int64_t connectivity) const {
    if (connectivity < 1) throw invalid("'connectivity' must be at least 1");
    return neighbours_in(connectivity_structure(rank(), connectivity, context_), "connectivity");
  }

  /// Runs the primitive, whose shape and operands this fills in.
  template <class Kind>
  [[nodiscard]] View run(Kind kind, DType dtype, const std::vector<View>& operands) const {
    if (element_count(shape_) == 0) {
      return view_of(filled({dtype, shape_}, Integer{0}, context_), context_);
    }
    kind.shape = images_;
    for (const View& operand : operands) {
      kind.operands.push_back(materialize(operand.transposed(order_), context_));
    }
    const ArrayType type{dtype, operands[0].transposed(order_).shape};
    const ir::ArrayId result = emit(std::move(kind), type, context_);
    if (spans_items_) context_.known.filtered_without_axes.push_back(result);
    std::vector<std::size_t> back(order_.size());
    for (std::size_t place = 0; place < order_.size(); ++place) back[order_[place]] = place;
    return view_of(materialize(view_of(result, context_).transposed(back), context_), context_);
  }

  /// The number of each element's object, or with a second operand how many of it are marked.
  [[nodiscard]] View label(flowrun_neighbours neighbours, const std::vector<View>& operands) const {
    return run(ir::Label{{}, neighbours}, DType::int32, operands);
  }

 private:
  Context& context_;
  Shape shape_;
  std::vector<std::size_t> axes_;
  bool spans_items_;
  std::vector<std::size_t> order_;  ///< the other axes, and then the image's
  Shape images_{1, 1, 1, 1};
};

View labels_argument(const Call& call, std::string_view name) {
  View labels = call.view(name);
  if (is_float(labels.dtype)) {
    throw invalid("'{}' must be bools or integers, not {}; compare it, as in x > 0", name,
                  name_of(labels.dtype));
  }
  return labels;
}

View border_mask(const Shape& shape, const Shape& widths, Context& context) {
  Body body(context, shape);
  return view_of(body.store(near_border(body, widths)), context);
}

// ---- Labels

Value lower_label(const Call& call) {
  const View mask = nonzero_mask(call.view("input"), call.context());
  const ImageStack stack(call, mask.shape);
  if (call.has("structure") && call.has("connectivity")) {
    throw invalid("give 'structure' or 'connectivity', not both");
  }
  const flowrun_neighbours neighbours =
      call.has("connectivity")
          ? stack.neighbours_within(call.count("connectivity"))
          : stack.neighbours_in(structure_argument(call, stack.rank()), "structure");
  return whole_array(stack.label(neighbours, {mask}));
}

Value lower_binary_fill_holes(const Call& call) {
  Context& context = call.context();
  const View mask = nonzero_mask(call.view("input"), context);
  const ImageStack stack(call, mask.shape);
  const flowrun_neighbours neighbours =
      stack.neighbours_in(structure_argument(call, stack.rank()), "structure");
  // The outside comes in only along the axes that the structure reaches along.
  constexpr std::array<flowrun_neighbours, 3> reach_back{0777, 07007007, 0111111111};
  Shape widths = stack.border_of(1);
  for (std::size_t axis = 0; axis < widths.size(); ++axis) {
    if (widths[axis] > 0 && (neighbours & reach_back[stack.place_of(axis)]) == 0) widths[axis] = 0;
  }
  const View background = view_of(expand("~m", {{"m", whole_array(mask)}}, context), context);
  const View outlets =
      stack.label(neighbours, {background, border_mask(mask.shape, widths, context)});
  return expand("outlets == 0", {{"outlets", whole_array(outlets)}}, context);
}

/// The labels, with `background` where `removed` is true.
Value without_objects(const View& labels, const Value& removed, const Value& background,
                      Context& context) {
  Body body(context, labels.shape);
  const Term other = body.load(fit_array(background, {labels.dtype, {}}, context));
  return body.result(select(body.load(view_of(removed, context)), other, body.load(labels)));
}

Value lower_remove_small_objects(const Call& call) {
  Context& context = call.context();
  const View labels = labels_argument(call, "ar");
  if (call.has("min_size") && call.has("max_size")) {
    throw invalid("give 'min_size' or 'max_size', not both");
  }
  std::map<std::string, Value> names{{"x", whole_array(labels)}, {"limit", integer_value(64)}};
  for (const char* name : {"min_size", "max_size"}) {
    if (call.has(name)) names["limit"] = call.operand(name);
  }
  if (labels.dtype == DType::boolean) {
    const ImageStack stack(call, labels.shape);
    const flowrun_neighbours neighbours = stack.neighbours_within(call.count("connectivity"));
    names["sizes"] = whole_array(stack.label(neighbours, {labels, labels}));
  } else if (call.has("axes")) {
    throw invalid("'axes' is for a mask; labels say themselves what belongs together");
  } else {
    names["sizes"] = expand("bincount(ravel(x))[x]", names, context);
  }
  const char* is_small = call.has("min_size") ? "sizes < limit" : "sizes <= limit";
  return without_objects(labels, expand(is_small, names, context), integer_value(0), context);
}

Value lower_clear_border(const Call& call) {
  Context& context = call.context();
  const View labels = labels_argument(call, "labels");
  const ImageStack stack(call, labels.shape);
  View border;
  if (call.has("mask")) {
    const View inside = mask_argument(call, "mask", labels.shape);
    border = view_of(expand("~m", {{"m", whole_array(inside)}}, context), context);
  } else {
    const Shape widths = stack.border_of(std::min(call.count("buffer_size"), max_elements) + 1);
    border = border_mask(labels.shape, widths, context);
  }
  const View touching = stack.label(stack.neighbours_within(3), {labels, border});
  // As in scikit-image, all zeros count as one object.
  const Value bgval = call.operand("bgval");
  const bool keeps_zeros = bgval.is<Number>() && !is_true(*bgval.as<Number>());
  const Value removed = expand(
      keeps_zeros ? "touching > 0"
                  : "(touching > 0) | ((x == 0) & any(border & (x == 0), axes, keepdims=True))",
      {{"touching", whole_array(touching)},
       {"x", whole_array(labels)},
       {"border", whole_array(border)},
       {"axes", call["axes"]}},
      context);
  return without_objects(labels, removed, bgval, context);
}

// ---- Distances and the watershed

Value lower_distance_transform(const Call& call) {
  const View mask = nonzero_mask(call.view("input"), call.context());
  const ImageStack stack(call, mask.shape);
  ir::Distance distance;
  if (call.has("sampling")) {
    const std::vector<std::size_t> axes = call.axes("axes", mask.rank());
    const std::vector<Value> steps = call.per_axis("sampling", axes.size());
    for (std::size_t place = 0; place < axes.size(); ++place) {
      const double step = to_double(to_number(steps[place], "'sampling'", call.context()));
      if (!(step >= 1e-100 && step <= 1e100)) {
        throw invalid("'sampling' must be from 1e-100 to 1e100, not {}", step);
      }
      distance.spacing[stack.place_of(axes[place])] = step;
    }
  }
  return whole_array(stack.run(distance, DType::float64, {mask}));
}

/// An unsigned integer that sorts as the value does, NaN last, and is not the highest of its dtype.
Term height_of(Term value) {
  const DType given = value.dtype();
  const bool is_wide = size_of(given) == 8 || (size_of(given) == 4 && !is_float(given));
  const DType dtype = is_wide ? DType::uint64 : DType::uint32;
  const Integer top = interval_of(dtype).high - 1;
  const Integer sign = top / 2 + 1;
  if (!is_float(given)) return least(value.as(dtype) + (is_signed(given) ? sign : 0), top);
  // Adding 0.0 makes one of the two zeros.
  const Term bits =
      value.body->add({.opcode = FLOWRUN_OP_BITCAST, .dtype = dtype, .a = (value + 0.0).id});
  return select(is_nan(value), bits.like(top), select(bits < sign, bits + sign, ~bits));
}

/// Each level area without a lower neighbour, numbered.
View numbered_minima(const Call& call, const ImageStack& stack, const View& image,
                     const Value& structure, const std::optional<View>& mask) {
  Context& context = call.context();
  const flowrun_neighbours neighbours = stack.neighbours_in(structure, "connectivity");
  Body body(context, image.shape);
  const View heights = view_of(body.store(height_of(body.load(image)) + 1), context);
  std::map<std::string, Value> names{{"h", whole_array(heights)},
                                     {"structure", structure},
                                     {"axes", call["axes"]},
                                     {"top", integer_value(interval_of(heights.dtype).high)},
                                     {"mask", mask ? whole_array(*mask) : Value{Number{true}}}};
  const Value has_lower =
      expand("minimum_filter(h, footprint=structure, mode='constant', cval=top, axes=axes) < h",
             names, context);
  names["outlets"] = whole_array(stack.label(neighbours, {heights, view_of(has_lower, context)}));
  return stack.label(neighbours,
                     {view_of(expand("(outlets == 0) & mask", names, context), context)});
}

Value lower_watershed(const Call& call) {
  Context& context = call.context();
  const View image = call.view("image");
  const ImageStack stack(call, image.shape);
  Value structure = call.operand("connectivity");
  if (view_of(structure, context).rank() == 0) {
    structure = connectivity_structure(stack.rank(), call.count("connectivity"), context);
  }
  std::optional<View> mask;
  if (call.has("mask")) mask = mask_argument(call, "mask", image.shape);
  const View markers = call.has("markers") ? labels_argument(call, "markers")
                                           : numbered_minima(call, stack, image, structure, mask);
  if (markers.shape != image.shape) {
    throw invalid("'markers' has the shape {}, but needs the image's, {}: labels, and 0 elsewhere",
                  to_text(markers.shape), to_text(image.shape));
  }
  Body body(context, image.shape);
  Term height = height_of(body.load(image));
  if (mask) height = select(body.load(*mask), height, interval_of(height.dtype()).high);
  Body seeds(context, image.shape);
  Term seed = seeds.convert(seeds.load(markers), DType::int32);
  if (mask) seed = select(seeds.load(*mask), seed, 0);
  const View basins =
      stack.run(ir::Watershed{{}, stack.neighbours_in(structure, "connectivity")}, DType::int32,
                {view_of(body.store(height), context), view_of(seeds.store(seed), context)});
  Body after(context, image.shape);
  return after.result(after.load(basins).as(markers.dtype));
}

}  // namespace

Family segmentation_family() {
  return {
      "Segmentation",
      "An image has up to 3 axes and fewer than 2^31 elements. `axes` chooses them, and each image "
      "along the others is treated on its own. Neighbours differ along up to `connectivity` axes, "
      "or are those that `structure` marks, which has 3 elements along each axis. All but "
      "`threshold_otsu` need a whole image in memory.",
      {
          {"threshold_otsu(image, nbins=256)",
           "The value above which the bright class lies, by Otsu's method. Floats fall into "
           "`nbins` bins; integers have one for each value, and give an int64.",
           lower_threshold_otsu},
          {"label(input, structure=None, *, connectivity=None, axes=None)",
           "The int32 number of each connected object of elements other than 0, from 1 in the "
           "order "
           "of their first elements, and 0 elsewhere. Only direct neighbours connect unless told. "
           "Their count is the `max`.",
           lower_label, "labels"},
          {"binary_fill_holes(input, structure=None, *, axes=None)",
           "The mask with all background that the outside does not reach.",
           lower_binary_fill_holes},
          {"remove_small_objects(ar, min_size=None, connectivity=1, *, max_size=None, axes=None)",
           "A mask or labels without the objects of fewer than `min_size` elements, or of up to "
           "`max_size`, which is 64 where neither is given.",
           lower_remove_small_objects},
          {"clear_border(labels, buffer_size=0, bgval=0, mask=None, *, axes=None)",
           "A mask or labels with `bgval` for the objects that come within `buffer_size` of the "
           "border, or that leave `mask`. Corners connect.",
           lower_clear_border},
          {"distance_transform_edt(input, sampling=None, *, axes=None)",
           "The exact float64 distance to the nearest 0, or inf in an image without one. "
           "`sampling` "
           "is the size of an element, along each axis or along all.",
           lower_distance_transform},
          {"watershed(image, markers=None, connectivity=1, *, mask=None, axes=None)",
           "The labels of `markers`, by default the local minima, flooded through `mask` from low "
           "to high. A level area is split by the steps from its shores, and a tie goes to the "
           "earlier neighbour.",
           lower_watershed},
      }};
}

}  // namespace flowrun::ops
