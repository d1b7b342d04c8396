#include "run/tally.hpp"

#include <algorithm>

namespace flowrun::run {

void Tally::note(const kernel::PreparedKernel& prepared) {
  kernel = Kernel{prepared.launch(), prepared.device(), prepared.warnings()};
}

void Tally::add(const Tally& other) {
  compile_seconds += other.compile_seconds;
  transfer_seconds += other.transfer_seconds;
  run_seconds += other.run_seconds;
  read_seconds += other.read_seconds;
  launches += other.launches;
  bytes_touched += other.bytes_touched;
  bytes_transferred += other.bytes_transferred;
  iterations += other.iterations;
  ran_out_of_passes |= other.ran_out_of_passes;
  for (const auto& [device, rows] : other.rows_by_device) rows_by_device[device] += rows;
  if (!kernel) kernel = other.kernel;
}

Tallies median_of(const std::vector<Tallies>& runs) {
  Tallies result = runs.back();
  for (std::size_t stage = 0; stage < result.size(); ++stage) {
    for (const auto field : {&Tally::transfer_seconds, &Tally::run_seconds, &Tally::read_seconds}) {
      std::vector<double> times;
      times.reserve(runs.size());
      for (const Tallies& run : runs) times.push_back(run[stage].*field);
      std::ranges::sort(times);
      result[stage].*field = (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
    }
    for (std::size_t run = 0; run + 1 < runs.size(); ++run) {
      result[stage].compile_seconds += runs[run][stage].compile_seconds;
    }
  }
  return result;
}

Stopwatch::~Stopwatch() {
  const Clock::time_point end = Clock::now();
  if (total_ != nullptr) *total_ += std::chrono::duration<double>(end - start_).count();
  if (observer_.traces()) observer_.span(activity_, name_, start_, end);
}

}  // namespace flowrun::run
