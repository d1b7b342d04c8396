#include "core/machine.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

#include "core/cache_pruning.hpp"

namespace flowrun {
namespace {

namespace fs = std::filesystem;

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::int64_t environment_number(const char* name) {
  return std::strtoll(environment(name).c_str(), nullptr, 10);
}

/// The numbers that a file starts with; "max" gives none.
std::vector<std::int64_t> leading_numbers(const fs::path& path) {
  std::ifstream file(path);
  std::vector<std::int64_t> numbers;
  for (std::int64_t number = 0; file >> number;) numbers.push_back(number);
  return numbers;
}

/// This process's cgroup folders and their ancestors, in version 2 and for one version 1
/// controller.
std::vector<fs::path> cgroup_folders(std::string_view controller) {
  std::vector<fs::path> folders;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string id, names, path; std::getline(groups, id, ':') &&
                                    std::getline(groups, names, ':') &&
                                    std::getline(groups, path);) {
    if (!names.empty() && !names.starts_with(controller)) continue;
    fs::path folder = fs::path("/sys/fs/cgroup") / names;
    folders.push_back(folder);
    for (const fs::path& part : fs::path(path).relative_path()) folders.push_back(folder /= part);
  }
  return folders;
}

std::int64_t available_host_memory() {
  std::ifstream info("/proc/meminfo");
  for (std::string key; info >> key; info.ignore(std::numeric_limits<int>::max(), '\n')) {
    if (std::int64_t kib = 0; key == "MemAvailable:" && info >> kib) return kib * 1024;
  }
  return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

void lower_to(std::int64_t& amount, std::int64_t limit) {
  if (limit > 0) amount = std::min(amount, limit);
}

unsigned count_usable_cores() {
  std::int64_t cores = sysconf(_SC_NPROCESSORS_ONLN);
  if (cpu_set_t mask; sched_getaffinity(0, sizeof mask, &mask) == 0) cores = CPU_COUNT(&mask);
  for (const fs::path& folder : cgroup_folders("cpu")) {
    const auto quota = leading_numbers(folder / "cpu.max");
    if (quota.size() == 2) lower_to(cores, (quota[0] + quota[1] - 1) / quota[1]);
  }
  lower_to(cores, environment_number("SLURM_CPUS_PER_TASK"));
  lower_to(cores, environment_number("SLURM_CPUS_ON_NODE"));
  return static_cast<unsigned>(cores);
}

}  // namespace

std::string_view version() { return FLOWRUN_VERSION; }

unsigned usable_cores() {
  static const unsigned cores = count_usable_cores();
  return cores;
}

std::int64_t usable_memory() {
  std::int64_t bytes = available_host_memory();
  for (const fs::path& folder : cgroup_folders("memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      for (const std::int64_t limit : leading_numbers(folder / name)) lower_to(bytes, limit);
    }
  }
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    lower_to(bytes, static_cast<std::int64_t>(limit.rlim_cur));
  }
  lower_to(bytes, environment_number("SLURM_MEM_PER_NODE") << 20);
  lower_to(bytes, (environment_number("SLURM_MEM_PER_CPU") << 20) * usable_cores());
  return bytes;
}

fs::path installation_root() {
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path();
}

std::optional<fs::path> cache_folder(std::string_view name) {
  fs::path root = environment("FLOWRUN_CACHE_DIR");
  if (root.empty()) {
    const std::string caches = environment("XDG_CACHE_HOME");
    const std::string home = environment("HOME");
    if (caches.empty() && home.empty()) return std::nullopt;
    root = (caches.empty() ? fs::path(home) / ".cache" : fs::path(caches)) / "flowrun";
  }
  const fs::path folder = root / name;
  std::error_code failure;
  if (fs::create_directories(folder, failure)) mark_as_cache(folder);
  if (failure || access(folder.c_str(), W_OK) != 0) return std::nullopt;
  return folder;
}

}  // namespace flowrun
