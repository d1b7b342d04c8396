// Writes out the small axes of reductions, so that what feeds them can be fused into them.
#include "plan/unrolling.hpp"

#include <algorithm>
#include <bit>

#include "plan/rewrites.hpp"

namespace flowrun::plan {

Shape Planes::extents(bool small) const {
  Shape chosen;
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    if (is_small(axis) == small) chosen.push_back(shape_[axis]);
  }
  return chosen;
}

ir::Coordinates Planes::coordinates(std::int64_t plane) const {
  const Shape index = unravel(plane, extents(true));
  ir::Coordinates all(shape_.size(), {.strides = Strides(plane_shape().size())});
  for (std::size_t axis = 0, small = 0; axis < shape_.size(); ++axis) {
    if (is_small(axis)) {
      all[axis].offset = index[small++];
    } else {
      all[axis].strides[axis - small] = 1;
    }
  }
  return all;
}

ir::Access Planes::access(ir::ArrayId array, std::int64_t plane) const {
  if (shape_.empty()) return {array};
  ir::Access address = ir::address_from(coordinates(plane), dense_strides(shape_));
  address.array = array;
  return address;
}

ir::Map Planes::joining(DType dtype, std::span<const ir::ArrayId> planes) const {
  const auto strides_along = [&](bool small) {
    const Strides dense = dense_strides(extents(small));
    Strides strides;
    for (std::size_t axis = 0, next = 0; axis < shape_.size(); ++axis) {
      strides.push_back(is_small(axis) == small ? dense[next++] : 0);
    }
    return strides;
  };
  ir::ProgramBuilder builder(shape_);
  ir::ValueId value = builder.load(dtype, {planes[0], 0, strides_along(false)});
  for (std::size_t plane = 1; plane < planes.size(); ++plane) {
    const ir::ValueId number =
        builder.access(FLOWRUN_OP_INDEX, DType::int32, {.strides = strides_along(true)});
    value = builder.select(builder.with(FLOWRUN_OP_EQ, number, Integer{plane}),
                           builder.load(dtype, {planes[plane], 0, strides_along(false)}), value);
  }
  return {builder.program(), {value}};
}

namespace {

/// The opcode that combines two values as the accumulator does, where there is one.
std::optional<flowrun_opcode> opcode_for(const ir::Accumulator& accumulator, DType dtype) {
  if (accumulator.mask != ir::none) return std::nullopt;
  const bool is_bool = dtype == DType::boolean;
  switch (accumulator.combine) {
    case FLOWRUN_SUM: return FLOWRUN_OP_ADD;
    case FLOWRUN_PROD: return FLOWRUN_OP_MUL;
    case FLOWRUN_MIN: return is_bool ? FLOWRUN_OP_AND : FLOWRUN_OP_MIN;
    case FLOWRUN_MAX: return is_bool ? FLOWRUN_OP_OR : FLOWRUN_OP_MAX;
    default: return std::nullopt;
  }
}

std::optional<ir::Map> unrolled(const ir::Reduce& reduce) {
  const Planes planes(reduce.program.extents, reduce.reduced_axes);
  if (reduce.reduced_axes == 0 || planes.count() > small_extent || reduce.accumulators.size() > 1) {
    return std::nullopt;
  }
  const ir::Accumulator& accumulator = reduce.accumulators[0];
  const auto opcode = opcode_for(accumulator, reduce.program.dtype_of(accumulator.value));
  if (!opcode) return std::nullopt;
  ir::ProgramBuilder builder(planes.plane_shape());
  ir::ValueId total = ir::none;
  for (std::int64_t plane = 0; plane < planes.count(); ++plane) {
    const ir::Coordinates at = planes.coordinates(plane);
    ir::Copier copier(reduce.program, builder, &at);
    copier.copy_all();
    const ir::ValueId value = copier[accumulator.value];
    total = plane == 0 ? value : builder.apply(*opcode, total, value);
  }
  return ir::Map{builder.program(), {total}};
}

/// A small axis that the reduction keeps, and along which it reads one large operand repeatedly.
std::optional<std::size_t> repeating_axis(const ir::Reduce& reduce, ir::Types arrays) {
  constexpr std::int64_t least_length = 16;
  const Shape& extents = reduce.program.extents;
  const std::int64_t count = element_count(extents);
  if (count < least_length * element_count(reduce.kept_extents())) return std::nullopt;
  for (std::size_t axis = extents.size(); axis-- > 0;) {
    if (reduce.reduces(axis) || extents[axis] < 2 || extents[axis] > small_extent) continue;
    const auto repeats = [&](const ir::Access& access) {
      return access.array != ir::none && access.strides[axis] == 0 &&
             arrays[access.array].count() * extents[axis] >= count;
    };
    if (std::ranges::any_of(reduce.program.accesses, repeats)) return axis;
  }
  return std::nullopt;
}

/// Adds a reduction with an accumulator for each index of the axis, and a map that joins them.
bool add_split(const ir::Node& node, std::size_t axis, ir::Graph& graph, ir::Block& block) {
  const ir::Reduce& reduce = *node.as<ir::Reduce>();
  const Planes planes(reduce.program.extents, 1U << axis);
  const std::uint32_t before = (1U << axis) - 1;
  ir::Reduce split{.reduced_axes =
                       (reduce.reduced_axes & before) | (reduce.reduced_axes >> 1U & ~before)};
  ir::ProgramBuilder builder(planes.plane_shape());
  for (std::int64_t plane = 0; plane < planes.count(); ++plane) {
    const ir::Coordinates at = planes.coordinates(plane);
    ir::Copier copier(reduce.program, builder, &at);
    copier.copy_all();
    const ir::Accumulator& own = reduce.accumulators[0];
    split.accumulators.push_back({own.combine, copier[own.value], copier[own.mask]});
  }
  split.program = builder.program();
  if (!ir::is_within(split, largest_fused)) return false;

  std::vector<ir::ArrayId> parts;
  for (const ArrayType& type : split.result_types()) parts.push_back(graph.add_array(type));
  const auto kept_before = std::popcount(~reduce.reduced_axes & before);
  ir::Map joining =
      Planes(reduce.kept_extents(), 1U << kept_before).joining(graph.arrays[parts[0]].dtype, parts);
  block.push_back({std::move(split), parts, node.stage, node.origin});
  block.push_back({std::move(joining), node.results, node.stage, node.origin});
  return true;
}

bool may_unroll(const ir::Node& node, const Rewriting& rewriting) {
  return node.as<ir::Reduce>() != nullptr && !rewriting.must_stay(node) &&
         !rewriting.placements[node.stage].constraint.stands_alone;
}

void unroll_kept_in(ir::Block& block, Rewriting& rewriting) {
  ir::Block all;
  for (ir::Node& node : block) {
    if (ir::Block* body = ir::body_of(node)) unroll_kept_in(*body, rewriting);
    const auto axis = may_unroll(node, rewriting) && node.results.size() == 1
                          ? repeating_axis(*node.as<ir::Reduce>(), rewriting.graph.arrays)
                          : std::nullopt;
    if (!axis || !add_split(node, *axis, rewriting.graph, all)) all.push_back(std::move(node));
  }
  block = std::move(all);
}

}  // namespace

/// Makes a map of a reduction over very few values, which combine in the order of their positions.
///
///   r = reduce(sum d[i, k] * d[i, k], along k)
///   r = d[i, 0] * d[i, 0] + d[i, 1] * d[i, 1] + d[i, 2] * d[i, 2]
void unroll_reduced_axes(Rewriting& rewriting) {
  ir::for_each_node(rewriting.graph.nodes, [&](ir::Node& node) {
    if (!may_unroll(node, rewriting)) return;
    std::optional<ir::Map> map = unrolled(*node.as<ir::Reduce>());
    if (map && ir::is_within(*map, largest_fused)) node.operation = std::move(*map);
  });
}

/// Gives each index of a small kept axis its own accumulator, so that what they share is read once.
///
///   f = reduce(sum d[i, j, k] * w[i, j], along j)
///   f = join(reduce(sum d[i, j, 0] * w[i, j], sum d[i, j, 1] * w[i, j], along j))
void unroll_kept_axes(Rewriting& rewriting) { unroll_kept_in(rewriting.graph.nodes, rewriting); }

}  // namespace flowrun::plan
