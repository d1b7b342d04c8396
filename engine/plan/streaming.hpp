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

/// `streamed` and the order of the steps. The passes are not sized yet.
Schedule order_steps(const Work& work, const StreamingPolicy& policy);

}  // namespace flowrun::plan
