// The share of the machine that this process may use. The engine passes the count of cores to
// `open`; a plugin needs this header only where its driver must know that count earlier.
#pragma once

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

namespace flowrun::sdk {

/// The limits that a process's control groups and their ancestors set, in versions 1 and 2.
class ControlGroups {
 public:
  static constexpr std::int64_t unlimited = std::numeric_limits<std::int64_t>::max();

  explicit ControlGroups(const std::filesystem::path& membership = "/proc/self/cgroup",
                         const std::filesystem::path& root = "/sys/fs/cgroup") {
    std::ifstream lines(membership);
    for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                            std::getline(lines, controllers, ':') &&
                                            std::getline(lines, path);) {
      const std::string list = ',' + controllers + ',';
      const auto has = [&](const char* name) { return list.find(name) != std::string::npos; };
      if (!controllers.empty() && !has(",cpu,") && !has(",memory,")) continue;
      std::filesystem::path folder = folders_.emplace_back(root / controllers);
      for (const auto& part : std::filesystem::path(path).relative_path()) {
        folders_.push_back(folder /= part);
      }
    }
  }

  /// The quota of processor time, rounded up to whole cores.
  [[nodiscard]] std::int64_t cores() const {
    std::int64_t least = unlimited;
    for (const auto& folder : folders_) {
      std::int64_t quota = 0;
      std::int64_t period = 0;
      std::ifstream(folder / "cpu.max") >> quota >> period;
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
      if (quota > 0 && period > 0) least = std::min(least, (quota + period - 1) / period);
    }
    return least;
  }

  /// In bytes. `memory.high` counts, since a process above it is slowed to a crawl.
  [[nodiscard]] std::int64_t memory() const {
    std::int64_t least = unlimited;
    for (const auto& folder : folders_) {
      for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
        std::int64_t bytes = 0;
        std::ifstream(folder / name) >> bytes;
        if (bytes > 0) least = std::min(least, bytes);
      }
    }
    return least;
  }

 private:
  std::vector<std::filesystem::path> folders_;
};

/// The cores left by the affinity mask, the control groups' quota and a Slurm allocation.
inline unsigned count_usable_cores() {
  std::int64_t cores = sysconf(_SC_NPROCESSORS_ONLN);
  if (cpu_set_t mask; sched_getaffinity(0, sizeof mask, &mask) == 0) cores = CPU_COUNT(&mask);
  for (const char* name : {"SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"}) {
    const char* text = std::getenv(name);
    const std::int64_t granted = text == nullptr ? 0 : std::strtoll(text, nullptr, 10);
    if (granted > 0) cores = std::min(cores, granted);
  }
  return static_cast<unsigned>(std::min(cores, ControlGroups().cores()));
}

}  // namespace flowrun::sdk
