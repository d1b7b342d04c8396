// Binary and grey morphology, as minimum and maximum filters, and the shapes of their windows.
#include <algorithm>
#include <cmath>

#include "ops/functions/families.hpp"
#include "ops/functions/images.hpp"

namespace flowrun::ops {
namespace {

/// Up to here iterations are written out, and so stream. More of them make a loop.
constexpr std::int64_t most_unrolled_iterations = 32;

constexpr std::int64_t most_footprint_elements = 1 << 24;

/// An array with `side` elements along each axis, true where their squared distance from its middle
/// is at most `limit`.
HostArray round_footprint(std::size_t rank, std::int64_t side, double limit, DType dtype) {
  if (std::pow(static_cast<double>(side), static_cast<double>(rank)) > most_footprint_elements) {
    throw invalid("the footprint is too large: it has over {} elements", most_footprint_elements);
  }
  HostArray footprint(ArrayType{dtype, Shape(rank, side)});
  for (std::int64_t position = 0; position < footprint.type().count(); ++position) {
    double square = 0;
    for (const std::int64_t index : unravel(position, footprint.type().shape)) {
      square += std::pow(static_cast<double>(index) - static_cast<double>(side - 1) / 2, 2);
    }
    footprint.set(position, Integer{square <= limit ? 1 : 0});
  }
  return footprint;
}

Value lower_disk_or_ball(const Call& call, std::size_t rank) {
  const double radius = to_double(call.number("radius"));
  if (!(radius >= 0 && radius <= most_footprint_elements) || std::floor(2 * radius) != 2 * radius) {
    throw invalid("'radius' must be 0 or more, and whole or a half, not {}", radius);
  }
  const double reach = call.flag("strict_radius") ? radius : radius + 0.5;
  const HostArray footprint = round_footprint(rank, static_cast<std::int64_t>(2 * radius) + 1,
                                              reach * reach, call.dtype().value_or(DType::uint8));
  return {Array{add_literal(footprint, call.context())}};
}

View binary_morphology(const Call& call, View mask, bool dilates) {
  Context& context = call.context();
  const Value structure = structure_argument(call, call.axes("axes", mask.rank()).size());
  std::optional<View> changeable;
  if (call.has("mask")) changeable = mask_argument(call, "mask", mask.shape);
  const auto step = [&](const View& before) {
    const Call filter = call.with({{"input", whole_array(before)},
                                   {"structure", structure},
                                   {"mode", {std::string("constant")}},
                                   {"cval", integer_value(call.flag("border_value") ? 1 : 0)}});
    View after = view_of(erode_or_dilate(filter, dilates, "structure"), context);
    if (!changeable) return after;
    Body body(context, before.shape);
    const Term kept = select(body.load(*changeable), body.load(after), body.load(before));
    return view_of(body.store(kept), context);
  };
  const std::int64_t iterations = to_integer(call["iterations"], "'iterations'", context);
  if (iterations < 1) return iterated(mask, {}, context, step);
  if (iterations > most_unrolled_iterations) return iterated(mask, iterations, context, step);
  for (std::int64_t done = 0; done < iterations; ++done) mask = step(mask);
  return mask;
}

/// Each step erodes, or else dilates.
using MorphologySteps = std::vector<bool>;

Function binary_function(std::string_view name, const MorphologySteps& dilations,
                         std::string help) {
  return {fmt::format("{}(input, structure=None, iterations=1, {}, border_value=0, origin=0, "
                      "axes=None)",
                      name, dilations.size() == 1 ? "mask=None, *" : "*, mask=None"),
          std::move(help), [dilations](const Call& call) {
            View mask = nonzero_mask(call.view("input"), call.context());
            for (const bool dilates : dilations) mask = binary_morphology(call, mask, dilates);
            return whole_array(mask);
          }};
}

Value grey_morphology(const Call& call, const MorphologySteps& dilations) {
  Value image = call.operand("input");
  for (const bool dilates : dilations) {
    image = erode_or_dilate(call.with({{"input", image}}), dilates, "footprint");
  }
  return image;
}

std::string grey_signature(std::string_view name) {
  return fmt::format(
      "{}(input, size=None, footprint=None, *, mode='reflect', cval=0.0, origin=0, axes=None)",
      name);
}

Function grey_function(std::string_view name, const MorphologySteps& dilations, std::string help) {
  return {grey_signature(name), std::move(help),
          [dilations](const Call& call) { return grey_morphology(call, dilations); }};
}

Value lower_tophat(const Call& call, bool is_white) {
  const View input = call.view("input");
  const char* formula = input.dtype == DType::boolean ? "x ^ y" : is_white ? "x - y" : "y - x";
  return expand(formula,
                {{"x", whole_array(input)}, {"y", grey_morphology(call, {!is_white, is_white})}},
                call.context());
}

}  // namespace

View nonzero_mask(const View& whole, Context& context) {
  Body body(context, whole.shape);
  return view_of(body.store(body.load(whole).as(DType::boolean)), context);
}

View mask_argument(const Call& call, std::string_view name, const Shape& shape) {
  const View mask = call.view(name);
  if (mask.shape != shape) {
    throw invalid("'{}' has the shape {}, but needs the image's, {}", name, to_text(mask.shape),
                  to_text(shape));
  }
  return nonzero_mask(mask, call.context());
}

Value connectivity_structure(std::size_t rank, std::int64_t connectivity, Context& context) {
  const auto limit = static_cast<double>(std::max<std::int64_t>(connectivity, 1));
  return {Array{add_literal(round_footprint(rank, 3, limit, DType::boolean), context)}};
}

Value structure_argument(const Call& call, std::size_t rank) {
  return call.has("structure") ? call.operand("structure")
                               : connectivity_structure(rank, 1, call.context());
}

Term near_border(Body& body, const Shape& widths) {
  Term is_near = body.constant(DType::boolean, false);
  for (std::size_t axis = 0; axis < widths.size(); ++axis) {
    const std::int64_t width = std::min(widths[axis], body.extents()[axis]);
    if (width == 0) continue;
    const Term index = body.index(axis, 0);
    is_near = is_near | (index < width) | (index >= body.extents()[axis] - width);
  }
  return is_near;
}

View iterated(const View& initial, std::optional<std::int64_t> passes, Context& context,
              const std::function<View(const View&)>& step) {
  if (initial.count() == 0) return step(initial);
  const ArrayType type{initial.dtype, initial.shape};
  const View current = view_of(context.graph.add_array(type), context);
  // A mask that only grows or only shrinks is at rest after a step for each element.
  ir::Loop loop{.passes = passes.value_or(initial.count() + 2),
                .counter = context.graph.counter_count++};
  const std::ptrdiff_t outside = std::ssize(context.block);
  const View next = step(current);
  loop.states.push_back({initial.array, current.array, next.array});
  if (!passes) {
    const Value is_at_rest =
        expand("all(a == b)", {{"a", whole_array(current)}, {"b", whole_array(next)}}, context);
    loop.until = to_array(is_at_rest, context);
  }
  loop.body.assign(std::make_move_iterator(context.block.begin() + outside),
                   std::make_move_iterator(context.block.end()));
  context.block.erase(context.block.begin() + outside, context.block.end());
  const ir::ArrayId result = context.graph.add_array(type);
  context.block.push_back({std::move(loop), {result}, context.stage});
  return view_of(result, context);
}

Family morphology_family() {
  return {
      "Morphology",
      "As in scipy.ndimage; `axes`, `size`, `mode` and `origin` are those of the filters. The "
      "binary functions take whatever is not 0 as true, and give bools. `structure` marks the "
      "window's elements, by default the direct neighbours, and `border_value` lies outside. "
      "`iterations=0` repeats until nothing changes, and only elements where `mask` is true "
      "change.",
      {
          binary_function("binary_erosion", {false}, "True where all of the window is."),
          binary_function("binary_dilation", {true}, "True where any of the mirrored window is."),
          binary_function("binary_opening", {false, true},
                          "Eroded and then dilated, which removes specks and thin lines."),
          binary_function("binary_closing", {true, false},
                          "Dilated and then eroded, which closes small gaps."),
          grey_function("grey_erosion", {false}, "The least element of each window."),
          grey_function("grey_dilation", {true}, "The greatest element of each mirrored window."),
          grey_function("grey_opening", {false, true},
                        "Without the bright details that the window does not fit into."),
          grey_function("grey_closing", {true, false},
                        "Without the dark details that the window does not fit into."),
          {grey_signature("white_tophat"),
           "The input less its opening: its bright details, without the background.",
           [](const Call& call) { return lower_tophat(call, true); }},
          {grey_signature("black_tophat"), "The closing less the input: its dark details.",
           [](const Call& call) { return lower_tophat(call, false); }},
          {"disk(radius, dtype=None, *, strict_radius=True)",
           "A round footprint of `2 * radius + 1` elements across, as uint8. Without "
           "`strict_radius` it reaches half an element further.",
           [](const Call& call) { return lower_disk_or_ball(call, 2); }},
          {"ball(radius, dtype=None, *, strict_radius=True)", "As `disk`, with three axes.",
           [](const Call& call) { return lower_disk_or_ball(call, 3); }},
          {"generate_binary_structure(rank, connectivity)",
           "The neighbours that differ along up to `connectivity` axes, and the middle.",
           [](const Call& call) {
             const std::int64_t rank = call.count("rank");
             if (std::cmp_greater(rank, max_rank)) throw invalid("'rank' is at most {}", max_rank);
             return connectivity_structure(rank, call.count("connectivity"), call.context());
           }},
      }};
}

}  // namespace flowrun::ops
