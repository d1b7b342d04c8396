#include "core/machine.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <flowrun/machine.hpp>
#include <fstream>
#include <limits>
#include <string>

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

}  // namespace

std::string_view version() { return FLOWRUN_VERSION; }

unsigned usable_cores() {
  static const unsigned cores = sdk::count_usable_cores();
  return cores;
}

std::int64_t usable_memory() {
  // Reading it takes a tenth of the time of a small run.
  static const std::int64_t group_limit = sdk::ControlGroups().memory();
  std::int64_t bytes = std::min(available_host_memory(), group_limit);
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
