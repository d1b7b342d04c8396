// Binary and grey morphology, as minimum and maximum filters, and the shapes of their windows.
#include <algorithm>
#include <cmath>

#include "ops/functions/families.hpp"
#include "ops/functions/images.hpp"

namespace flowrun::ops {
namespace {

/// Up to here iterations are written out, and so stream. More of them make a loop.
constexpr std::int64_t most_unrolled_iterations = 32;

/// More of them are mostly meant as "until nothing changes", which is worth a test in each pass.
constexpr std::int64_t most_untested_iterations = 256;

constexpr std::int64_t most_footprint_elements = 1 << 24;

Value lower_disk_or_ball(const Call& call, std::size_t rank) {
  const double radius = to_double(call.number("radius"));
  if (!(radius >= 0)) throw invalid("'radius' must be 0 or more, not {}", radius);
  // Where the diameter is not whole, scikit-image's disk ends past it and its ball spreads out.
  const double side = rank == 2 ? std::ceil(2 * radius + 1) : std::floor(2 * radius + 1);
  const double step = rank == 2 || side == 1 ? 1 : 2 * radius / (side - 1);
  if (std::pow(side, static_cast<double>(rank)) > most_footprint_elements) {
    throw invalid("the footprint is too large: it has over {} elements", most_footprint_elements);
  }
  const double reach = call.flag("strict_radius") ? radius : radius + 0.5;
  const ArrayType type{call.dtype().value_or(DType::uint8),
                       Shape(rank, static_cast<std::int64_t>(side))};
  const HostArray footprint = round_footprint(type, -radius, step, reach * reach);
  return {Array{add_literal(footprint, call.context())}};
}

/// The state after `passes` steps, in a loop. Without `passes`, once a step changes nothing.
View iterated(const View& initial, std::optional<std::int64_t> passes, Context& context,
              const std::function<View(const View&)>& step) {
  if (initial.count() == 0) return step(initial);
  const ArrayType type{initial.dtype, initial.shape};
  const View current = view_of(context.graph.add_array(type), context);
  // A mask that only grows or only shrinks is at rest after a step for each element.
  ir::Loop loop{.passes = passes.value_or(initial.count() + 2),
                .counter = context.graph.counter_count++,
                .may_exhaust = passes.has_value()};
  const std::ptrdiff_t outside = std::ssize(context.block);
  const View next = step(current);
  loop.states.push_back({initial.array, current.array, next.array});
  if (!passes || *passes > most_untested_iterations) {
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

/// The call's `structure` as the neighbours that `label` takes, where it can be put so.
std::optional<flowrun_neighbours> neighbours_for_label(const Call& call, const Shape& shape,
                                                       const View& structure) {
  const auto is_moved = [&](const Value& origin) {
    return to_integer(origin, "'origin'", call.context()) != 0;
  };
  const std::size_t rank = call.axes("axes", shape.size()).size();
  if (rank > ImageStack::most_axes || std::ranges::any_of(call.per_axis("origin", rank), is_moved))
    return {};
  return ImageStack(call, shape).find_neighbours(structure);
}

/// What steps without end make of the first one's result: it fills each connected part of
/// `changeable` that it has entered. A winding mask would take a pass for each of its elements.
View propagated(const ImageStack& stack, flowrun_neighbours neighbours, const View& first,
                const View& changeable, Context& context) {
  const Value entries = whole_array(stack.label(neighbours, {changeable, first}));
  return view_of(expand("first | (entries > 0)",
                        {{"first", whole_array(first)}, {"entries", entries}}, context),
                 context);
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
  const View window = view_of(structure, context);
  if (iterations < 1 || (iterations > most_unrolled_iterations && iterations >= mask.count())) {
    const auto neighbours = neighbours_for_label(call, mask.shape, window);
    if (neighbours && members_of(window, "structure", context)[window.count() / 2]) {
      // To erode is to dilate the background.
      const auto growing = [&](const View& x) { return dilates ? x : inverted(x, context); };
      const View open = changeable
                            ? *changeable
                            : view_of(filled({DType::boolean, mask.shape}, true, context), context);
      return growing(propagated(ImageStack(call, mask.shape), *neighbours, growing(step(mask)),
                                open, context));
    }
  }
  if (iterations < 1) return iterated(mask, {}, context, step);
  if (iterations > most_unrolled_iterations) return iterated(mask, iterations, context, step);
  for (std::int64_t done = 0; done < iterations; ++done) mask = step(mask);
  return mask;
}

Value lower_binary_fill_holes(const Call& call) {
  Context& context = call.context();
  const View background = inverted(nonzero_mask(call.view("input"), context), context);
  const Shape& shape = background.shape;
  const Value structure = structure_argument(call, call.axes("axes", shape.size()).size());
  const auto neighbours = neighbours_for_label(call, shape, view_of(structure, context));
  if (!neighbours) {
    const Call from_outside = call.with({{"mask", whole_array(background)},
                                         {"border_value", integer_value(1)},
                                         {"iterations", integer_value(0)}});
    const View nothing = view_of(filled({DType::boolean, shape}, false, context), context);
    return whole_array(inverted(binary_morphology(from_outside, nothing, true), context));
  }
  // The outside comes in only along the axes that the structure reaches along.
  constexpr std::array<flowrun_neighbours, 3> reach_back{0777, 07007007, 0111111111};
  const ImageStack stack(call, shape);
  Shape widths = stack.border_of(1);
  for (std::size_t axis = 0; axis < widths.size(); ++axis) {
    if (widths[axis] > 0 && (*neighbours & reach_back[stack.place_of(axis)]) == 0) widths[axis] = 0;
  }
  const View outlets = stack.label(*neighbours, {background, border_mask(shape, widths, context)});
  return expand("outlets == 0", {{"outlets", whole_array(outlets)}}, context);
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
          {"binary_fill_holes(input, structure=None, *, origin=0, axes=None)",
           "The mask with all background that the outside does not reach. It needs a whole image "
           "in memory.",
           lower_binary_fill_holes},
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
