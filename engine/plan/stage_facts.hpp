// What each stage's nodes amount to.
#pragma once

#include "ir/graph.hpp"

namespace flowrun::plan {

struct StageFacts {
  bool launches = false;  ///< it has a node that needs a device
  const ir::KernelCall* kernel = nullptr;
  ir::ArrayId kernel_result = ir::none;  ///< the first one of the kernel's node
  bool is_loop = false;
  double work = 0;  ///< of its primitives in all passes and items, roughly in additions
  /// Its own result is most of its work: any other node that does more than map or filter makes a
  /// far smaller array, as in `x - mean(x)`. Only then may a reader take over its time.
  bool is_local = true;
  ir::StageId outermost = ir::none;  ///< the loop around all others around it, or itself
  ir::StageId first_reader = ir::none;
  std::vector<ir::StageId> reads;
};

std::vector<StageFacts> stage_facts(const ir::Graph& graph);

}  // namespace flowrun::plan
