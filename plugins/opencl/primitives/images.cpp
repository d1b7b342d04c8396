// label, distance and watershed: the launches of the kernel files of those names.
#include <algorithm>
#include <bit>
#include <flowrun/images.hpp>

#include "primitives/primitives.hpp"

namespace flowrun::opencl {
namespace {

/// The counts of images.cl's lines and words, and of the items that write a word's elements.
struct ImageCounts {
  ImageCounts(const flowrun_images& images, const Target& target)
      : lines(images.count * images.depth * images.rows),
        elements(lines * images.columns),
        words(lines * ceil_div(images.columns, 32)),
        writers(target.is_cpu ? words : lines * 32 * ceil_div(images.columns, 128)) {}

  std::int64_t lines;
  std::int64_t elements;
  std::int64_t words;
  std::int64_t writers;
};

Module image_module(const Setting& setting, const flowrun_images& images, std::uint32_t output) {
  const ImageCounts counts(images, setting.target);
  Module module(setting.target, setting.slots);
  module.cover(std::max(counts.elements, counts.writers));
  module.define_extent("DEPTH", images.depth, true);
  module.define_extent("ROWS", images.rows, true);
  module.define_extent("COLUMNS", images.columns, true);
  module.define({{"OUTPUT", module.output(output)}});
  module.include("images.cl");
  return module;
}

std::vector<Call::Extra> followed_by(std::vector<Call::Extra> extras,
                                     const std::vector<Call::Extra>& more) {
  extras.insert(extras.end(), more.begin(), more.end());
  return extras;
}

/// An axis of distance.cl#across.
struct DistanceAxis {
  static constexpr std::int64_t branches = 8;

  std::string suffix;
  std::int64_t length;
  std::int64_t outer;
  std::int64_t inner;
  std::int64_t side;

  void run(Call& call, cl_mem from, cl_mem anchors, cl_mem to) const {
    std::int64_t stride = 1;
    while (stride * branches < length) stride *= branches;
    for (; stride > 1; stride /= branches) {
      call.run("anchor" + suffix, outer * ceil_div(length, stride) * ceil_div(inner, side),
               {from, anchors, stride});
    }
    call.run("spread" + suffix, outer * ceil_div(length, branches) * ceil_div(inner, side),
             {from, anchors, to});
  }
};

/// Runs watershed.cl's `relax` until no tile is due. The host looks after ever more rounds.
void relax_to_rest(Call& call, Context& context, const std::vector<Call::Extra>& costs, cl_mem due,
                   std::int64_t tiles, std::int64_t group, std::int64_t of_steps) {
  call.clear(due, 4 * (tiles + 1));
  std::int32_t last_due = 0;
  for (std::int64_t round = 0; round <= last_due;) {
    for (const std::int64_t end = round + std::clamp<std::int64_t>(round, 4, 256); round < end;) {
      call.run("relax", tiles * group, followed_by(costs, {due, round++, of_steps}));
    }
    context.download(&last_due, due, 0, sizeof last_due);
  }
}

}  // namespace

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_label& label) {
  constexpr std::int64_t tree_width = 32;
  const flowrun_dtype dtype = setting.slots[label.input_slot].dtype;
  const bool numbers = label.marks_slot == FLOWRUN_NONE;
  const ImageCounts counts(label.images, setting.target);
  Module module = image_module(setting, label.images, label.output_slot);
  module.define({{"INPUT", module.input(label.input_slot)},
                 {"IS_MASK", dtype == FLOWRUN_BOOL},
                 {"NEIGHBOURS", label.neighbours},
                 {"TREE_WIDTH", tree_width}});
  if (!numbers) module.define({{"MARKS", module.input(label.marks_slot)}});
  module.adopt(dtype);
  module.include("label.cl");
  module.include(numbers ? "label.cl#numbers" : "label.cl#marks");
  return compile(setting, module, [=](Call& call) {
    const std::int64_t words = counts.words;
    const std::vector<Call::Extra> extras{call.scratch(8 * words), call.scratch(4 * words),
                                          call.scratch(4 * (words + words / 16 + 16)), words};
    for (const char* kernel : {"find_runs", "join", "flatten"}) call.run(kernel, words, extras);
    if (numbers) {
      for (std::int64_t start = 0, length = words; length > 1;) {
        call.run("sum_level", ceil_div(length, tree_width), followed_by(extras, {start, length}));
        start += std::exchange(length, ceil_div(length, tree_width));
      }
      call.run("number", words, extras);
    } else {
      for (const std::int64_t step : {0, 1, 2}) {
        call.run("count_marks", words, followed_by(extras, {step}));
      }
    }
    call.run("paint", counts.writers, extras);
  });
}

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_distance& distance) {
  const flowrun_images& images = distance.images;
  const ImageCounts counts(images, setting.target);
  const bool is_small = sdk::has_small_squares(distance);
  const bool is_volume = images.depth > 1;
  const std::int64_t side = setting.target.is_cpu ? 16 : 1;
  Module module = image_module(setting, images, distance.output_slot);
  const auto spacing = [&](int axis) -> std::string {
    const double given = distance.spacing[axis];
    return given == 1 ? "1"
                      : module.constant(FLOWRUN_FLOAT64, std::bit_cast<flowrun_scalar>(given));
  };
  module.define({{"INPUT", module.input(distance.input_slot)},
                 {"Square", is_small ? "int" : "double"},
                 {"NO_SQUARE", is_small ? "(1 << 30)" : "(double)INFINITY"},
                 {"BRANCHES", DistanceAxis::branches},
                 {"SIDE", side},
                 {"COLUMN_SPACING", spacing(2)}});
  module.include("distance.cl");
  module.include("distance.cl#across", {{"NAME(name)", "name##_rows"},
                                        {"LENGTH", "ROWS"},
                                        {"INNER", "COLUMNS"},
                                        {"SPACING", spacing(1)},
                                        {"IS_LAST", !is_volume}});
  if (is_volume) {
    module.include("distance.cl#across", {{"NAME(name)", "name##_planes"},
                                          {"LENGTH", "DEPTH"},
                                          {"INNER", "(ROWS * COLUMNS)"},
                                          {"SPACING", spacing(0)},
                                          {"IS_LAST", 1}});
  }
  const DistanceAxis rows{"_rows", images.rows, images.count * images.depth, images.columns, side};
  const DistanceAxis planes{"_planes", images.depth, images.count, images.rows * images.columns,
                            side};
  const std::int64_t square_bytes = counts.elements * (is_small ? 4 : 8);
  return compile(setting, module, [=](Call& call) {
    cl_mem in_rows = call.scratch(square_bytes);
    const std::vector<Call::Extra> extras{call.scratch(4 * counts.words),
                                          call.scratch(8 * counts.words), in_rows};
    // Only an axis longer than its branches has anchors, at a quarter of its places at most.
    cl_mem anchors = call.scratch(counts.elements + 4);
    cl_mem in_planes = call.scratch(is_volume ? square_bytes : 0);
    call.run("find_background", counts.words, extras);
    call.run("link_words", 2 * counts.lines, extras);
    call.run("along_rows", counts.writers, extras);
    rows.run(call, in_rows, anchors, in_planes);
    if (is_volume) planes.run(call, in_planes, anchors, nullptr);
  });
}

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_watershed& watershed) {
  const flowrun_images& images = watershed.images;
  const flowrun_dtype dtype = setting.slots[watershed.heights_slot].dtype;
  const std::int64_t elements = images.count * sdk::image_size(images);
  Module module = image_module(setting, images, watershed.output_slot);
  module.define({{"HEIGHTS", module.input(watershed.heights_slot)},
                 {"MARKERS", module.input(watershed.markers_slot)},
                 {"NEIGHBOURS", watershed.neighbours}});
  module.adopt(dtype);
  module.include("watershed.cl");
  if (setting.target.is_cpu) {
    module.include("watershed.cl#cpu");
    return compile(setting, module, [=](Call& call) {
      call.run("flood", images.count, {call.scratch(16 * elements), call.scratch(elements)});
    });
  }
  const std::int64_t group = setting.target.group;
  const std::int64_t depth = std::min({power_of_two_above(images.depth), group, std::int64_t{4}});
  const std::int64_t rows =
      std::min(power_of_two_above(images.rows),
               std::int64_t{1} << std::countr_zero<std::uint64_t>(group / depth) / 2);
  const std::int64_t columns = group / depth / rows;
  const std::int64_t tiles = images.count * ceil_div(images.depth, depth) *
                             ceil_div(images.rows, rows) * ceil_div(images.columns, columns);
  module.cover(tiles * group);
  module.include("watershed.cl#gpu",
                 {{"TILE_DEPTH", depth}, {"TILE_ROWS", rows}, {"TILE_COLUMNS", columns}});
  return compile(setting, module, [=, &context = setting.context](Call& call) {
    const std::vector<Call::Extra> costs{call.scratch(bytes_of(dtype) * elements),
                                         call.scratch(4 * elements)};
    cl_mem sources = call.scratch(4 * elements);
    cl_mem due = call.scratch(4 * (tiles + 1));
    call.run("start_levels", elements, costs);
    relax_to_rest(call, context, costs, due, tiles, group, 0);
    call.run("start_steps", elements, costs);
    relax_to_rest(call, context, costs, due, tiles, group, 1);
    call.run("find_sources", elements, followed_by(costs, {sources}));
    call.run("follow_sources", elements, {sources});
  });
}

}  // namespace flowrun::opencl
