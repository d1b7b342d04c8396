// Which slab of a streamed array an access needs, and how to address that slab.
#pragma once

#include "plan/cut.hpp"

namespace flowrun::plan {

struct Demand {
  ir::Access* access;
  Shape extents;
  std::int64_t motion = 0;   ///< how far the address moves from one index of the pass to the next
  std::optional<Slab> slab;  ///< of the array's layout; nothing means all of it
};

/// Along the outermost axis, or the one along which the demand moves, where the maker can be cut.
std::optional<Slab> smallest_slab(const Demand& demand, const Shape& layout, const Domain& maker);

struct Cluster {
  std::optional<Slab> slab;
  std::vector<const Demand*> demands;
};

/// Demands that lie close share a slab. Distant ones, as in `x - x[0]`, each get their own.
std::vector<Cluster> cluster_demands(std::vector<Demand>& demands);

/// Makes the access address a dense copy of the slab in place of the whole array.
void address_within(const Demand& demand, const Shape& layout, const Slab& slab);

}  // namespace flowrun::plan
