// The worker's side: takes tasks from their jobs to their published results.
#pragma once

#include "batch/batch.hpp"
#include "batch/board.hpp"
#include "batch/channel.hpp"

namespace flowrun::batch {

/// Answers each task that comes over the channel with its report, until the channel closes. All
/// share one Session, and so its devices and compiled programs.
void serve(const Batch& batch, const Channel& channel, Board& board);

}  // namespace flowrun::batch
