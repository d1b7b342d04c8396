// Restricts one node to a slab of the indices that it runs over.
#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace flowrun::plan {

/// The indices that a node runs over, and what each axis of them means for cutting it.
struct Domain {
  enum class Axis {
    kept,    ///< a slab of it gives a slab of the results
    merged,  ///< a slab of it gives partial results of full size
    needed,  ///< every result needs all of it
  };
  Shape extents;
  std::vector<Axis> axes;

  /// The results, seen as an array over the axes that they have.
  Shape layout;
  std::vector<std::size_t> layout_axes;  ///< for each axis of `layout`, its axis in `extents`
};

Domain domain_of(const ir::Node& node, std::span<const ArrayType> arrays);

/// A slab of a domain as one of its layout, or nothing where the results lack that axis.
std::optional<Slab> in_layout(const Domain& domain, const Slab& slab);

/// The shape in which a slab of one of the node's results is counted.
Shape layout_of(const ir::Node& node, const Domain& domain, const ArrayType& result);

/// A dense operand that the cut node needs as an array of its own.
struct OperandView {
  ir::ArrayId* operand;  ///< within the cut node
  ir::Access access;
  Shape extents;
  std::optional<std::size_t> cut_axis;
};

/// Keeps the indices of the slab, counted from 0.
void cut_program(ir::Program& program, const Slab& slab);

/// Cuts the node in place. Its programs still address the whole operands, and its results are not
/// touched. A `merged` reduction gets the accumulators of `partial_accumulators`.
std::vector<OperandView> cut(ir::Node& node, const Slab& slab, std::span<const ArrayType> arrays);

/// Changes a reduction so that the results of slabs can be merged: every accumulator that has a
/// second result gives it, MOMENTS is in float64, and a masked MOMENTS is followed by its count.
void partial_accumulators(ir::Reduce& reduce);

}  // namespace flowrun::plan
