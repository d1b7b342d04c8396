// Runs a pass: each lane reads, computes and delivers whole chunks, so that all three overlap.
#pragma once

#include <functional>

#include "run/assembly.hpp"
#include "run/executor.hpp"

namespace flowrun::run {

/// What becomes of one target's products.
struct Outlet {
  plan::Target target;
  bool is_ordered = false;
  std::function<void(std::int64_t start, std::int64_t count, std::span<const HostArray>)> take;
};

/// The first executor runs on the calling thread. Of several failures, it throws the one of the
/// earliest chunk.
void run_chunks(const plan::Pass& pass, const std::vector<Outlet>& outlets,
                const plan::Chunker& chunker, std::span<Executor* const> executors,
                const Setting& setting);

}  // namespace flowrun::run
