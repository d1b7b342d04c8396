// product and matmul: chooses a skeleton of matmul.cl by the product's shape, and cuts it into
// tiles and parts.
#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "primitives/primitives.hpp"

namespace flowrun::opencl {
namespace {

// How many products are added in sequence, and how many such runs.
constexpr std::int64_t product_run = 256;
constexpr std::int64_t most_runs = 128;

// The arrays that a factor goes through along both axes of its matrix.
std::vector<Stream> factor_streams(const sdk::Factor& factor,
                                   const std::vector<flowrun_slot>& slots) {
  std::vector<Stream> found;
  for (const flowrun_instruction& instruction : factor.program.instructions) {
    if (instruction.opcode != FLOWRUN_OP_LOAD) continue;
    const flowrun_access& access = factor.program.accesses[instruction.immediate];
    if (access.strides[factor.depth_axis] == 0 || access.strides[factor.edge_axis] == 0) continue;
    found.push_back({strides_of(factor.program, access), slots[access.slot], true});
  }
  return found;
}

struct ProductShape {
  std::int64_t batch, rows, depth, columns;
  std::int64_t bytes;  // of an element
};

enum class ProductSkeleton : std::uint8_t { direct, gpu, cpu };

struct ProductPlan {
  ProductSkeleton skeleton;
  std::int64_t tile_rows = 1, tile_columns = 1;
  std::int64_t item_rows = 1, item_columns = 1;  // the sums that a work-item has in registers
  std::int64_t width = 1;                        // of a vector
  std::int64_t step = 1;                         // a part is a whole number of so many depths
  std::int64_t run = product_run;
  std::int64_t items_per_tile = 1;
  std::int64_t busy_tiles = 1;  // how many keep the device busy
  bool uses_mma = false;        // NVIDIA's instruction for float64 matrices

  [[nodiscard]] std::int64_t tiles(const ProductShape& shape) const {
    return shape.batch * ceil_div(shape.rows, tile_rows) * ceil_div(shape.columns, tile_columns);
  }
};

// The size of equal pieces of at most `most`, in whole units.
std::int64_t even_piece(std::int64_t extent, std::int64_t most, std::int64_t unit = 1) {
  return round_up(ceil_div(extent, ceil_div(extent, most)), unit);
}

ProductPlan plan_direct(const Target& target, const ProductShape& shape) {
  // Where the results are much of the traffic, neighbouring work-items must write neighbours.
  const bool may_be_wide = target.is_cpu || shape.depth > 64;
  return {.skeleton = ProductSkeleton::direct,
          .tile_rows = even_piece(shape.rows, 4),
          .tile_columns = even_piece(
              shape.columns, may_be_wide ? 4 : std::clamp<std::int64_t>(shape.columns / 4, 1, 4)),
          .busy_tiles = target.busy_items() / (target.is_cpu ? 1 : 2)};
}

ProductPlan plan_gpu_tiles(const Target& target, const ProductShape& shape) {
  const std::int64_t width = 16 / shape.bytes;
  const auto units = static_cast<std::int64_t>(target.traits.compute_units);
  ProductPlan plan{.skeleton = ProductSkeleton::gpu,
                   .item_rows = width,
                   .item_columns = width,
                   .width = width,
                   .step = 16,
                   .run = shape.bytes == 8 ? 2048 : 512};  // each run ends in global memory
  const auto cut_to = [&](std::int64_t edge) {
    plan.tile_rows = std::clamp(power_of_two_above(shape.rows), width, edge);
    plan.tile_columns = std::clamp(power_of_two_above(shape.columns), width, edge);
    return plan.tiles(shape) * plan.tile_rows * plan.tile_columns;
  };
  // Large tiles do most with what they load, unless they are mostly padding or leave units idle.
  const std::int64_t small_area = cut_to(64);
  const bool pads = cut_to(128) > small_area * 5 / 4;
  const bool idles = plan.tiles(shape) * ceil_div(shape.depth, 512) < units;
  if (pads || idles) cut_to(64);
  // Several small groups on a unit work while one waits at its barrier.
  const std::int64_t most_items = std::min<std::int64_t>(target.group, 128);
  while (plan.tile_rows * plan.tile_columns > 64 * most_items) {
    (plan.tile_rows >= plan.tile_columns ? plan.tile_rows : plan.tile_columns) /= 2;
  }
  const std::int64_t area = plan.tile_rows * plan.tile_columns;
  while (area / (plan.item_rows * plan.item_columns) > most_items) {
    const bool grows_down =
        plan.item_rows < plan.tile_rows &&
        (plan.item_rows <= plan.item_columns || plan.item_columns == plan.tile_columns);
    (grows_down ? plan.item_rows : plan.item_columns) *= 2;
  }
  plan.items_per_tile = area / (plan.item_rows * plan.item_columns);
  const std::int64_t depth_bytes = 2 * (plan.tile_rows + plan.tile_columns + 8) * shape.bytes;
  plan.step = std::min(plan.step, power_of_two_below(target.local_bytes / depth_bytes));
  // As many as a unit has registers for, so that the parts of a long sum all run at once.
  plan.busy_tiles = units * std::clamp<std::int64_t>(6 * 128 * 128 / shape.bytes / area, 2, 8);
  plan.uses_mma = target.nvidia >= 9 && shape.bytes == 8 && plan.tile_rows >= 8 * plan.item_rows &&
                  plan.tile_columns >= 4 * plan.item_columns;
  return plan;
}

ProductPlan plan_cpu_tiles(const Target& target, const ProductShape& shape) {
  const auto vector_bytes = static_cast<std::int64_t>(target.traits.vector_bytes);
  const std::int64_t width = vector_bytes / shape.bytes;
  // The sums take three quarters of the registers, of which AVX-512 has twice as many.
  ProductPlan plan{.skeleton = ProductSkeleton::cpu,
                   .item_rows = even_piece(shape.rows, vector_bytes == 64 ? 12 : 6),
                   .item_columns = shape.columns > width ? 2 * width : width,
                   .width = width,
                   .step = product_run,
                   .busy_tiles = target.busy_items()};
  plan.tile_columns = even_piece(shape.columns, 1536 / shape.bytes, plan.item_columns);
  // Each tile packs the right factor anew, so a deep product is better cut along its depth.
  std::int64_t most_rows = 768;
  do {
    plan.tile_rows = even_piece(shape.rows, most_rows, plan.item_rows);
    most_rows /= 2;
  } while (most_rows >= 96 && plan.tiles(shape) * ceil_div(shape.depth, 4096) < plan.busy_tiles);
  return plan;
}

ProductPlan plan_product(const Target& target, const ProductShape& shape) {
  const std::int64_t edge = std::max(shape.rows, shape.columns);
  const bool fills_tiles = std::min(shape.rows, shape.columns) == 16 && shape.batch >= 1024;
  const bool is_direct = target.is_cpu ? edge <= 8 || (shape.depth <= 8 && shape.columns <= 8)
                                       : (edge <= 16 && !fills_tiles) || shape.depth <= 8;
  if (is_direct) return plan_direct(target, shape);
  return target.is_cpu ? plan_cpu_tiles(target, shape) : plan_gpu_tiles(target, shape);
}

// Parts keep the device busy where the tiles alone do not, and keep long sums accurate.
std::int64_t part_depth_of(const ProductPlan& plan, const ProductShape& shape, bool mirrors) {
  const std::int64_t least = plan.skeleton == ProductSkeleton::direct ? 32 : 128;
  const std::int64_t diagonal =
      shape.batch * ceil_div(shape.rows, std::min(plan.tile_rows, plan.tile_columns));
  const std::int64_t tiles = mirrors ? (plan.tiles(shape) + diagonal) / 2 : plan.tiles(shape);
  const std::int64_t wanted = std::max<std::int64_t>(plan.busy_tiles / tiles, 1);
  const std::int64_t most =
      std::clamp(ceil_div(shape.depth, wanted), least, product_run * most_runs);
  return even_piece(shape.depth, most, plan.step);
}

// How many rows of the left factor a CPU packs at a time.
std::int64_t block_rows(const ProductPlan& plan) {
  return std::min(plan.tile_rows, 96 / plan.item_rows * plan.item_rows);
}

// Renders a factor's program, and adds the functions of matmul.cl that read it.
// The axes before `batch_rank` are the batch, and any others but the depth are the edge.
void add_factor(Module& module, const sdk::Factor& factor, std::size_t batch_rank,
                const ProductPlan& plan) {
  const bool is_left = factor.edge_axis < factor.depth_axis;
  const bool along_depth = factor.lies_along_depth();
  Layout layout{factor.program.extents,
                axes_between(0, batch_rank),
                {factor.depth_axis},
                is_left ? axes_between(batch_rank, factor.depth_axis) : Axes{factor.edge_axis}};
  if (along_depth) std::swap(layout.row, layout.column);
  const std::string side = is_left ? "LEFT" : "RIGHT";
  const std::string prefix = is_left ? "left_" : "right_";
  const std::int64_t edge = is_left ? plan.tile_rows : plan.tile_columns;
  Macros macros{{"NAME(name)", prefix + "##name"},
                {"ALONG_DEPTH", along_depth},
                {"EXTENT", is_left ? "M" : "N"},
                {"VALUE", value_name(factor.value)}};
  if (plan.skeleton == ProductSkeleton::gpu) {
    layout.lanes = widest_lanes(layout, factor_streams(factor, module.slots()),
                                std::gcd(layout.columns(), std::min(plan.width, plan.step)));
    module.define(
        {{side + "_LOADS", ceil_div(edge * plan.step, layout.lanes * plan.items_per_tile)}});
    macros.insert(macros.end(), {{"EDGE", edge}, {"LOADS", side + "_LOADS"}});
  } else if (plan.skeleton == ProductSkeleton::cpu) {
    layout.lanes = along_depth ? product_run : is_left ? block_rows(plan) : edge;
    layout.starts_anywhere = true;
    const std::int64_t strip = is_left ? plan.item_rows : plan.item_columns;
    // Left elements are broadcast one by one, so they may stay in their order.
    module.define({{side + "_PACKED(i, k)",
                    is_left && along_depth
                        ? "((i) * (RUN + 16) + (k))"
                        : fmt::format("(((i) / {0} * RUN + (k)) * {0} + (i) % {0})", strip)}});
    macros.insert(macros.end(), {{"STRIP", strip}, {"PACKED", side + "_PACKED"}});
  }
  module.add(fmt::format("#undef LANES\n#define LANES {}\n", layout.lanes));
  render_program(module, factor.program, layout, {.sinks = {{factor.value}}, .prefix = prefix});
  module.include("matmul.cl#operand", macros);
}

}  // namespace

std::unique_ptr<Prepared> prepare(const Setting& setting, const sdk::Product& product) {
  const auto& [left, right, slot, is_symmetric] = product;
  // With one right matrix for the whole batch, the left ones are the rows of one product.
  const bool is_one = right.is_shared() && !is_symmetric;
  const std::size_t batch_rank = is_one ? 0 : left.edge_axis;
  const flowrun_dtype dtype = product.dtype();
  const ProductShape shape{is_one ? 1 : product.batch(),
                           (is_one ? product.batch() : 1) * left.edge(), product.depth(),
                           right.edge(), bytes_of(dtype)};
  Target target = setting.target;
  const ProductPlan plan = plan_product(target, shape);
  if (plan.skeleton == ProductSkeleton::gpu) target.group = plan.items_per_tile;
  // Copying half of the results must take less than computing them.
  const bool mirrors = is_symmetric && shape.depth >= 1024 &&
                       plan.skeleton != ProductSkeleton::direct &&
                       shape.columns > (target.is_cpu ? plan.item_columns : plan.tile_columns);
  const std::int64_t part_depth = part_depth_of(plan, shape, mirrors);
  const std::int64_t parts = ceil_div(shape.depth, part_depth);
  const std::int64_t outputs = shape.batch * shape.rows * shape.columns;
  const std::int64_t items = plan.tiles(shape) * parts * plan.items_per_tile;
  const std::int64_t mergers = power_of_two_below(
      std::min({parts / 4, setting.target.busy_items() / outputs, target.group}));

  Module module(target, setting.slots);
  module.cover(std::max({items, parts * outputs, shape.depth + parts * plan.run}));
  module.define_extent("BATCH", shape.batch, true);
  module.define_extent("M", shape.rows, shape.batch == 1);
  module.define_extent("K", shape.depth, false);
  module.define_extent("N", shape.columns, false);
  module.define_extent("PART_DEPTH", part_depth, false);
  module.define(
      {{"PARTS", parts},
       {"MERGERS", mergers},
       {"MIRRORS", mirrors},
       {"USES_MMA", plan.uses_mma},
       {"WARP_ROWS", plan.uses_mma ? 8 : 2},
       {"RUN", plan.run},
       {"STEP", plan.step},
       {"WIDTH", plan.width},
       {"TILE_ROWS", plan.tile_rows},
       {"TILE_COLUMNS", plan.tile_columns},
       {"ITEM_ROWS", plan.item_rows},
       {"ITEM_COLUMNS", plan.item_columns},
       {"BLOCK", block_rows(plan)},
       {"IS_DIRECT", plan.skeleton == ProductSkeleton::direct},
       {"STORES_VECTORS",
        std::gcd<std::int64_t>(shape.columns, setting.slots[slot].alignment) % plan.width == 0},
       {"OUTPUT", module.output(slot)}});
  // Every dtype's opcodes come first, since they define T for themselves.
  for (const sdk::Factor* factor : {&left, &right}) {
    for (const flowrun_instruction& instruction : factor->program.instructions)
      module.require(instruction.dtype);
  }
  add_combiner(module, FLOWRUN_SUM, dtype, "");
  add_exchange(module, "State");
  module.adopt(dtype);
  module.include("matmul.cl");
  add_factor(module, left, batch_rank, plan);
  add_factor(module, right, batch_rank, plan);
  constexpr std::array skeletons{"matmul.cl#direct", "matmul.cl#gpu", "matmul.cl#cpu"};
  module.include(skeletons.at(static_cast<std::size_t>(plan.skeleton)));
  return compile(setting, module, [=](Call& call) {
    cl_mem partial = call.scratch(parts > 1 ? parts * outputs * shape.bytes : 0);
    call.run("multiply", items, {partial});
    if (parts > 1) call.run("merge_parts", outputs * mergers, {partial});
    if (mirrors) call.run("mirror", outputs);
  });
}

}  // namespace flowrun::opencl
