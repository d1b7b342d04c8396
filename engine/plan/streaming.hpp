// Decides which nodes stream, and groups what depends on them into passes.
#pragma once

#include "plan/schedule.hpp"

namespace flowrun::plan {

struct StreamingPolicy {
  enum class Kind {
    nothing,
    frames,  ///< stacks of frames and what follows from them, where that costs nothing
    large,   ///< every array above `bytes` that can
  };

  Kind kind = Kind::nothing;
  std::int64_t bytes = 0;
};

/// `storage` and the order of the steps. The passes are not sized yet.
Schedule order_steps(const Work& work, const StreamingPolicy& policy);

/// What one chunk of some targets takes and touches.
struct Footprint {
  Usage usage;
  std::set<std::size_t> producers;
  std::set<std::size_t> uncut;
  std::set<std::size_t> crosswise;
  std::set<ir::ArrayId> operands;
  std::set<ir::StageId> stages;
  double block_share = 0;
  /// What one item of an `each` takes on the host while it runs, however many the chunk has.
  std::int64_t item_bytes = 0;
};

/// Works out footprints without running anything.
class Estimator {
 public:
  Estimator(const Work& work, const Storage& storage)
      : work_(work), chunker_(work.graph, storage), arrays_(work.graph.arrays) {}

  [[nodiscard]] const Chunker& chunker() const { return chunker_; }

  /// The worst of the first, the middle and the last chunk of `count` indices.
  Footprint footprint(std::span<const Target> targets, std::int64_t count);

 private:
  const Work& work_;
  Chunker chunker_;
  std::vector<ArrayType> arrays_;
};

}  // namespace flowrun::plan
