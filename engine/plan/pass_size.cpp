#include "plan/pass_size.hpp"

#include <algorithm>

#include "core/machine.hpp"

namespace flowrun::plan {
namespace {

/// Large enough to hide the cost of a launch or a transfer, and no larger.
constexpr std::int64_t good_host_chunk = std::int64_t{32} << 20;
constexpr std::int64_t good_device_chunk = std::int64_t{192} << 20;
/// A halo or a partial result should be a small part of each chunk.
constexpr std::int64_t chunk_per_overhead = 8;
constexpr std::size_t most_lanes = 8;
/// One each to read, move, compute and write. Every further one would pin more memory.
constexpr std::size_t most_device_lanes = 4;
constexpr std::int64_t least_uses_of_pinned = 4;
constexpr std::int64_t chunks_per_shared_device = 8;
constexpr std::int64_t aligned_rows = 16;

bool uses_device(const Survey& survey) { return survey.usage.sum() > survey.usage[0]; }

/// Each lane has its own copy of the whole operands on a device.
Usage held_by_lanes(const Pass& pass, const Usage& chunk, std::size_t lanes, const Work& work) {
  Usage each = chunk;
  for (std::size_t memory = 1; memory < each.size(); ++memory) {
    if (each[memory] == 0) continue;
    for (const ir::ArrayId operand : pass.operands)
      each[memory] += work.graph.arrays[operand].bytes();
  }
  return each * static_cast<std::int64_t>(lanes);
}

std::int64_t wanted_chunk_bytes(const Pass& pass, const Survey& one, Surveyor& surveyor) {
  if (!one.crosswise.empty()) return max_elements;
  const std::int64_t two =
      surveyor.survey(pass.targets, std::min<std::int64_t>(2, pass.extent)).usage.max();
  const std::int64_t overhead = 2 * one.usage.max() - two;
  return std::max(uses_device(one) ? good_device_chunk : good_host_chunk,
                  chunk_per_overhead * overhead);
}

/// A little less, where that spares compiling for a short last chunk or for odd offsets.
std::int64_t tidy_chunk(std::int64_t most, std::int64_t extent) {
  const std::int64_t step = most < extent && most > 4 * aligned_rows ? aligned_rows : 1;
  const std::int64_t aligned = most - most % step;
  for (std::int64_t chunk = aligned; 4 * chunk >= 3 * most; chunk -= step) {
    if (extent % chunk == 0) return chunk;
  }
  return aligned;
}

}  // namespace

Usage size_pass(Pass& pass, const Usage& available, const Work& work, Surveyor& surveyor) {
  const auto fits = [&](const Usage& chunk, std::size_t lanes) {
    const Usage left = available - held_by_lanes(pass, chunk, lanes, work);
    return left.min() >= 0;
  };
  std::size_t devices = 1;
  for (const ir::StageId stage : pass.stages) {
    devices = std::max(devices, work.placements[stage].devices.size());
  }
  const Survey one = surveyor.survey(pass.targets, 1);
  const std::int64_t wanted =
      std::min(wanted_chunk_bytes(pass, one, surveyor), work.memories.largest_array());

  const auto roomy_lanes =
      static_cast<std::size_t>(std::max<std::int64_t>(available.min() / wanted, 2));
  std::size_t lanes = std::min({roomy_lanes, std::size_t{usable_cores()} + 1, most_lanes});
  if (uses_device(one)) lanes = std::min(lanes, most_device_lanes);
  // Each chunk of a crosswise pass visits every file, so it gets all the room.
  if (!one.crosswise.empty()) lanes = 1;
  lanes = one.producers.empty() ? devices : (lanes + devices - 1) / devices * devices;
  while (lanes > 1 && !fits(one.usage, lanes)) --lanes;

  std::int64_t longest = pass.extent;
  if (devices > 1) longest /= chunks_per_shared_device * static_cast<std::int64_t>(devices);
  std::int64_t chunk = 1;
  while (chunk < longest) {
    const std::int64_t middle = (chunk + longest + 1) / 2;
    const Usage usage = surveyor.survey(pass.targets, middle).usage;
    if (usage.max() <= wanted && fits(usage, lanes)) {
      chunk = middle;
    } else {
      longest = middle - 1;
    }
  }
  chunk = tidy_chunk(chunk, pass.extent);

  pass.chunk = chunk;
  pass.lanes = std::min(lanes, static_cast<std::size_t>((pass.extent + chunk - 1) / chunk));
  const Usage usage = surveyor.survey(pass.targets, chunk).usage;
  pass.lane_usage = held_by_lanes(pass, usage, 1, work);
  Usage held = held_by_lanes(pass, usage, pass.lanes, work);
  pass.host_room = std::min(available[0], 2 * held[0]);
  // Pinning costs as much as many transfers, so it is for memory that is used again.
  if (pass.extent / chunk >= least_uses_of_pinned * static_cast<std::int64_t>(pass.lanes)) {
    for (const ir::StageId stage : pass.stages) {
      if (work.memories.of_stage(stage) != 0) pass.pins_for = stage;
    }
  }
  return held;
}

}  // namespace flowrun::plan
