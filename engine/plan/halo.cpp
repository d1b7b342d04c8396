#include "plan/halo.hpp"

#include <algorithm>
#include <utility>

namespace flowrun::plan {

std::optional<std::array<Slab, 2>> wrapped_halo(const ir::Stencil& stencil, const Slab& slab) {
  const ir::Window& window = stencil.windows[slab.axis];
  const std::int64_t length = stencil.source.extents[slab.axis];
  const std::int64_t count = slab.count + window.taps - 1;
  const std::int64_t start = ((slab.start + window.first) % length + length) % length;
  if (window.border != FLOWRUN_BORDER_WRAP || count >= length || start + count <= length) return {};
  return {{Slab{slab.axis, start, length - start}, Slab{slab.axis, 0, start + count - length}}};
}

Slab halo_of(const ir::Stencil& stencil, const Slab& slab) {
  const ir::Window& window = stencil.windows[slab.axis];
  const std::int64_t last = stencil.source.extents[slab.axis] - 1;
  const std::int64_t lowest = slab.start + window.first;
  const std::int64_t highest = lowest + slab.count + window.taps - 2;
  if (window.border == FLOWRUN_BORDER_WRAP && (lowest < 0 || highest > last)) {
    return {slab.axis, 0, last + 1};
  }
  // It also holds what the border reflects back in, so only true ends act as borders.
  const auto from = std::clamp<std::int64_t>(std::min(lowest, 2 * last - highest), 0, last);
  const auto to = std::clamp<std::int64_t>(std::max(highest, -lowest), 0, last);
  return {slab.axis, from, to - from + 1};
}

void read_wrapped_halo(ir::Stencil& stencil, std::size_t axis, const std::array<Slab, 2>& parts,
                       const std::array<ir::ArrayId, 2>& arrays) {
  const DType dtype = stencil.source.dtype_of(stencil.source_value);
  const Shape whole = stencil.source.extents;
  ir::ProgramBuilder joined(slab_shape(whole, {axis, 0, parts[0].count + parts[1].count}));
  const auto number = [&](std::int64_t value) {
    return joined.constant(DType::int64, Integer{value});
  };
  const auto element = [&](std::size_t part, ir::ValueId row) {
    ir::Access access{.array = arrays[part],
                      .strides = dense_strides(slab_shape(whole, parts[part]))};
    const std::int64_t stride = std::exchange(access.strides[axis], 0);
    access.span = (parts[part].count - 1) * stride + 1;
    return joined.access(FLOWRUN_OP_GATHER, dtype, access,
                         joined.apply(FLOWRUN_OP_MUL, row, number(stride)));
  };
  const ir::ValueId row = joined.index(axis);
  const ir::ValueId seam = number(parts[0].count);
  const ir::ValueId before =
      element(0, joined.apply(FLOWRUN_OP_MIN, row, number(parts[0].count - 1)));
  const ir::ValueId after =
      element(1, joined.apply(FLOWRUN_OP_SUB, joined.apply(FLOWRUN_OP_MAX, row, seam), seam));
  stencil.source_value = joined.select(joined.apply(FLOWRUN_OP_LT, row, seam), before, after);
  stencil.source = joined.program();
  stencil.windows[axis].first = 0;
}

}  // namespace flowrun::plan
