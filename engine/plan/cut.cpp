#include "plan/cut.hpp"

#include <algorithm>

#include "plan/halo.hpp"

namespace flowrun::plan {
namespace {

using Axis = Domain::Axis;

/// A domain whose results have all of its axes.
Domain full_domain(const Shape& extents, Axis kind) {
  Domain domain{extents, std::vector(extents.size(), kind), extents, {}};
  for (std::size_t axis = 0; axis < extents.size(); ++axis) domain.layout_axes.push_back(axis);
  return domain;
}

Domain reduction_domain(const Shape& extents, std::uint32_t reduced_axes) {
  Domain domain{.extents = extents};
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    const bool reduced = (reduced_axes >> axis & 1U) != 0;
    domain.axes.push_back(reduced ? Axis::merged : Axis::kept);
    if (reduced) continue;
    domain.layout.push_back(extents[axis]);
    domain.layout_axes.push_back(axis);
  }
  return domain;
}

Domain domain_needing(const Shape& extents, std::size_t axis) {
  Domain domain = full_domain(extents, Axis::kept);
  domain.axes[axis] = Axis::needed;
  return domain;
}

Domain primitive_domain(const ir::Primitive& primitive) {
  if (const auto* sort = std::get_if<ir::Sort>(&primitive)) {
    return domain_needing(sort->shape, sort->axis);
  }
  if (const auto* matmul = std::get_if<ir::Matmul>(&primitive)) {
    return domain_needing({matmul->batch, matmul->rows, matmul->columns}, 2);
  }
  const Shape& extents = ir::programs_of(primitive).back()->extents;
  if (const auto* scan = std::get_if<ir::Scan>(&primitive))
    return domain_needing(extents, scan->axis);
  if (const auto* reduce = std::get_if<ir::Reduce>(&primitive)) {
    return reduction_domain(extents, reduce->reduced_axes);
  }
  if (std::holds_alternative<ir::Scatter>(primitive)) return reduction_domain(extents, ~0U);
  return full_domain(extents, Axis::kept);
}

void cut_stencil(ir::Stencil& stencil, const Slab& slab) {
  const Slab halo = halo_of(stencil, slab);
  stencil.windows[slab.axis].first += slab.start - halo.start;
  cut_program(stencil.source, halo);
  cut_program(stencil.result, slab);
}

OperandView view_of(ir::ArrayId& operand, const Shape& shape, const std::optional<Slab>& slab) {
  OperandView view{&operand, {.array = operand, .strides = dense_strides(shape)}, shape, {}};
  if (slab) {
    view.access.offset = slab->start * view.access.strides[slab->axis];
    view.extents[slab->axis] = slab->count;
    view.cut_axis = slab->axis;
  }
  return view;
}

std::vector<OperandView> cut_matmul(ir::Matmul& matmul, const Slab& slab) {
  const auto slab_if = [&](bool applies) { return applies ? std::optional(slab) : std::nullopt; };
  const Shape left{matmul.left_is_shared ? 1 : matmul.batch, matmul.rows, matmul.depth};
  const Shape right{matmul.right_is_shared ? 1 : matmul.batch, matmul.depth, matmul.columns};
  (slab.axis == 0 ? matmul.batch : matmul.rows) = slab.count;
  return {view_of(matmul.left, left, slab_if(slab.axis == 1 || !matmul.left_is_shared)),
          view_of(matmul.right, right, slab_if(slab.axis == 0 && !matmul.right_is_shared))};
}

std::vector<OperandView> cut_primitive(ir::Primitive& primitive, const Slab& slab) {
  if (auto* sort = std::get_if<ir::Sort>(&primitive)) {
    const OperandView view = view_of(sort->input, sort->shape, slab);
    sort->shape = view.extents;
    return {view};
  }
  if (auto* matmul = std::get_if<ir::Matmul>(&primitive)) return cut_matmul(*matmul, slab);
  if (auto* stencil = std::get_if<ir::Stencil>(&primitive)) {
    cut_stencil(*stencil, slab);
    return {};
  }
  cut_program(*ir::programs_of(primitive).front().program, slab);
  auto* reduce = std::get_if<ir::Reduce>(&primitive);
  if (reduce != nullptr && (reduce->reduced_axes >> slab.axis & 1U) != 0)
    partial_accumulators(*reduce);
  return {};
}

}  // namespace

Domain domain_of(const ir::Node& node, std::span<const ArrayType> arrays) {
  if (const auto* primitive = std::get_if<ir::Primitive>(&node.operation))
    return primitive_domain(*primitive);
  if (const auto* each = std::get_if<ir::Each>(&node.operation)) {
    return full_domain({each->count}, Axis::kept);
  }
  const bool reads = std::holds_alternative<ir::Read>(node.operation);
  return full_domain(reads ? arrays[node.results[0]].shape : Shape{}, Axis::kept);
}

std::optional<Slab> in_layout(const Domain& domain, const Slab& slab) {
  const auto found = std::ranges::find(domain.layout_axes, slab.axis);
  if (found == domain.layout_axes.end()) return std::nullopt;
  return Slab{static_cast<std::size_t>(found - domain.layout_axes.begin()), slab.start, slab.count};
}

Shape layout_of(const ir::Node& node, const Domain& domain, const ArrayType& result) {
  const auto* primitive = std::get_if<ir::Primitive>(&node.operation);
  const bool by_domain = primitive != nullptr && !std::holds_alternative<ir::Scatter>(*primitive);
  return by_domain ? domain.layout : result.shape;
}

void cut_program(ir::Program& program, const Slab& slab) {
  program.extents[slab.axis] = slab.count;
  for (ir::Access& access : program.accesses)
    access.offset += slab.start * access.strides[slab.axis];
}

std::vector<OperandView> cut(ir::Node& node, const Slab& slab, std::span<const ArrayType> arrays) {
  if (auto* primitive = std::get_if<ir::Primitive>(&node.operation)) {
    return cut_primitive(*primitive, slab);
  }
  std::vector<OperandView> views;
  if (auto* each = std::get_if<ir::Each>(&node.operation)) {
    each->count = slab.count;
    for (ir::Each::Item& item : each->items) {
      views.push_back(view_of(item.whole, arrays[item.whole].shape, slab));
    }
  }
  return views;
}

void partial_accumulators(ir::Reduce& reduce) {
  std::vector<ir::Instruction>& instructions = reduce.program.instructions;
  const auto append = [&](const ir::Instruction& instruction) {
    instructions.push_back(instruction);
    return static_cast<ir::ValueId>(instructions.size() - 1);
  };
  std::vector<ir::Accumulator> partial;
  for (ir::Accumulator accumulator : reduce.accumulators) {
    const bool is_moments = accumulator.combine == FLOWRUN_MOMENTS;
    accumulator.wants_second = accumulator.combine >= FLOWRUN_ARGMIN;
    if (is_moments && reduce.program.dtype_of(accumulator.value) != DType::float64) {
      // Slabs are merged by the differences of their means, which float32 would round away.
      accumulator.value = append({FLOWRUN_OP_CAST, DType::float64, accumulator.value});
    }
    partial.push_back(accumulator);
    if (is_moments && accumulator.mask != ir::none) {
      partial.push_back({FLOWRUN_SUM, append({FLOWRUN_OP_CAST, DType::int64, accumulator.mask})});
    }
  }
  reduce.accumulators = std::move(partial);
}

}  // namespace flowrun::plan
