// From an image to its objects: thresholds, labels, distances and the watershed.
#include <algorithm>
#include <cmath>

#include "ops/functions/families.hpp"
#include "ops/functions/images.hpp"
#include "ops/functions/indexing.hpp"
#include "ops/lowering/promotion.hpp"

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

/// The labels, with `background` where `removed` is true.
Value without_objects(const View& labels, const Value& removed, const Value& background,
                      Context& context) {
  Body body(context, labels.shape);
  const Term other = body.load(fit_array(background, {labels.dtype, {}}, context));
  return body.result(select(body.load(view_of(removed, context)), other, body.load(labels)));
}

/// How many elements have each element's label.
Value sizes_by_label(const View& given, Context& context) {
  Body body(context, given.shape);
  const Term label = body.load(given);
  View labels = view_of(
      body.store(checked_index(label, {0, interval_of(given.dtype).high},
                               {"a label is negative", "number the objects with label(x != 0)"})),
      context);
  Integer highest = interval_of(labels.dtype).high;
  if (highest > labels.count()) {
    const TableLabels low = table_labels(labels, context);
    labels = low.labels;
    highest = low.highest;
  }
  return expand("bincount(x, n)[x]",
                {{"x", whole_array(labels)}, {"n", integer_value(highest + 1)}}, context);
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
  if (!type_of(names["limit"], context).shape.empty()) throw invalid("the size must be one number");
  if (labels.dtype == DType::boolean) {
    const ImageStack stack(call, labels.shape);
    const flowrun_neighbours neighbours = stack.neighbours_within(call.count("connectivity"));
    names["sizes"] = whole_array(stack.label(neighbours, {labels, labels}));
  } else if (call.has("axes")) {
    throw invalid("'axes' is for a mask; labels say themselves what belongs together");
  } else {
    names["sizes"] = sizes_by_label(labels, context);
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
    border = inverted(mask_argument(call, "mask", labels.shape), context);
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
  ImageStack stack(call, mask.shape);
  stack.lengthen_rows();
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

/// Each level area without a lower neighbour, numbered. As in scikit-image, a flat image has none.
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
  const Value has_lower = expand(
      "(minimum_filter(h, footprint=structure, mode='constant', cval=top, axes=axes) < h) | "
      "(h == max(h, axes, keepdims=True, initial=0))",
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
  const View heights = view_of(body.store(height), context);
  const ir::Watershed watershed{{}, stack.neighbours_in(structure, "connectivity")};
  const auto flooded = [&](const View& labels) {
    Body seeds(context, image.shape);
    Term seed = seeds.load(labels).as(DType::int32);
    if (mask) seed = select(seeds.load(*mask), seed, 0);
    return stack.run(watershed, DType::int32, {heights, view_of(seeds.store(seed), context)});
  };
  if (size_of(markers.dtype) <= 4 || image.count() == 0) {
    Body after(context, image.shape);
    return after.result(after.load(flooded(markers)).as(markers.dtype));
  }
  // A flood carries 32 bits, so it takes each marker's place in its image, counted from 1.
  const View rows = stack.as_rows(markers);
  Body places(context, rows.shape);
  const Term place =
      select(unequal(places.load(rows), 0), places.index(1, 0).as(DType::int32) + 1, 0);
  const View sources = stack.as_rows(flooded(stack.from_rows(places.store(place))));
  Body after(context, rows.shape);
  const Term source = after.load(sources);
  const Term label = after.gather(rows, 1, clamped(source - 1, {0, rows.shape[1] - 1}));
  return whole_array(stack.from_rows(after.store(select(source > 0, label, 0))));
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
           "order of their first elements, and 0 elsewhere. Only direct neighbours connect unless "
           "told. Their count is the `max`.",
           lower_label, "labels"},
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
           "`sampling` is the size of an element, along each axis or along all.",
           lower_distance_transform},
          {"watershed(image, markers=None, connectivity=1, *, mask=None, axes=None)",
           "The labels of `markers`, by default the local minima, flooded through `mask` from low "
           "to high. A level area is split by the steps from its shores, and a tie goes to the "
           "earlier neighbour.",
           lower_watershed},
      }};
}

}  // namespace flowrun::ops
