#include "kernel/tuning.hpp"

#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <fstream>
#include <limits>

#include "core/machine.hpp"

namespace flowrun::kernel {
namespace {

/// The first run of a size may warm caches, so a quick kernel runs several times.
double least_seconds(const Launch& launch, const std::function<double(const Launch&)>& seconds_of) {
  constexpr int most_runs = 5;
  constexpr double enough_seconds = 0.1;
  double least = std::numeric_limits<double>::infinity();
  double total = 0;
  for (int run = 0; run < most_runs && total < enough_seconds; ++run) {
    const double seconds = seconds_of(launch);
    least = std::min(least, seconds);
    total += seconds;
  }
  return least;
}

}  // namespace

Tuner::Tuner(const std::string& kernel, std::vector<Launch> launches)
    : launches_(std::move(launches)), file_(cache_folder("tuning")) {
  const std::string key = kernel + to_text(launches_.front().global);
  if (file_) *file_ /= fmt::format("{:016x}", XXH3_64bits(key.data(), key.size()));
}

std::optional<Launch> Tuner::recall() const {
  std::string local;
  if (std::ifstream file(file_.value_or("")); !std::getline(file, local)) return {};
  // Whatever the file says, only a launch that is legal now is taken.
  for (Launch launch : launches_) {
    if (to_text(launch.local) != local) continue;
    launch.reason = "remembered as the fastest";
    return launch;
  }
  return {};
}

Launch Tuner::tune(const std::function<double(const Launch&)>& seconds_of) const {
  std::vector<double> times(launches_.size());
  std::ranges::transform(launches_, times.begin(),
                         [&](const Launch& launch) { return least_seconds(launch, seconds_of); });
  Launch best = launches_[std::ranges::min_element(times) - times.begin()];
  best.reason = fmt::format("the fastest of {} local sizes timed", launches_.size());
  remember(best.local);
  return best;
}

void Tuner::remember(const Shape& local) const {
  if (!file_) return;
  const std::string draft = fmt::format("{}.{}", file_->string(), gettid());
  std::ofstream(draft) << to_text(local) << '\n';
  std::error_code ignored;  // it would only be timed again
  std::filesystem::rename(draft, *file_, ignored);
}

}  // namespace flowrun::kernel
