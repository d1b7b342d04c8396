// Which nodes can stream at all, and which would under a policy.
#pragma once

#include "plan/streaming.hpp"

namespace flowrun::plan {

/// Per node: whether it, or something that reads it, has to have its results whole.
std::vector<bool> needed_whole(const Work& work, const Chunker& chunker);

/// Per node: whether it streams.
std::vector<bool> choose_streamed(const Work& work, const Chunker& chunker,
                                  const StreamingPolicy& policy, const std::vector<bool>& whole);

/// Per node: whether a delivery or another node reads every element of its results.
std::vector<bool> read_in_full(const Work& work, const Chunker& chunker);

}  // namespace flowrun::plan
