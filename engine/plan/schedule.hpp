// The order of work, and what streams so that it fits in memory.
#pragma once

#include "plan/chunk.hpp"
#include "plan/memory.hpp"

namespace flowrun::plan {

/// Targets that are completed together, chunk by chunk.
struct Pass {
  std::vector<Target> targets;
  std::int64_t extent = 1;
  std::vector<ir::ArrayId> operands;  ///< the whole arrays that it reads
  std::set<ir::StageId> stages;
  std::set<std::size_t> producers;  ///< the streamed nodes that it computes or reads back

  std::int64_t chunk = 1;
  /// Chunks under way at once, so that reading, computing and writing overlap.
  std::size_t lanes = 1;
  /// Each lane computes on its own share of the host's cores, where otherwise they take turns.
  bool splits_cores = false;
  Usage lane_usage;
  std::int64_t host_room = 0;       ///< for its chunks, with those that wait to be used again
  ir::StageId pins_for = ir::none;  ///< a stage whose device takes the chunks from pinned memory
};

struct NodeStep {
  std::size_t index;
};

struct DeliveryStep {
  std::size_t index;
};

struct Step {
  std::variant<NodeStep, DeliveryStep, Pass> work;
  std::vector<ir::ArrayId> released;  ///< afterwards, from memory or from their temporary files
};

/// Why a schedule cannot run.
struct Shortfall {
  ir::StageId stage = ir::none;
  std::size_t memory = 0;
  std::int64_t need = 0;
  std::int64_t limit = 0;
  bool is_one_array = false;  ///< beyond the device's largest allocation
};

struct Schedule {
  Storage storage;
  std::vector<Step> steps;
  Usage peak;
  std::optional<Shortfall> shortfall;
};

/// What there is to schedule.
struct Work {
  const ir::Graph& graph;
  const std::vector<Placement>& placements;
  const Memories& memories;
  /// Each node that can trap is finished before the next one begins.
  bool keeps_traps_in_order = false;
};

/// The simplest schedule that fits, or else the one that comes closest. Stacks of frames stream
/// even where they would fit, so that memory does not grow with their number.
Schedule schedule(const Work& work);

}  // namespace flowrun::plan
