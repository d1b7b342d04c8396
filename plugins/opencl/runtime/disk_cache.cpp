#include "runtime/disk_cache.hpp"

#include <fmt/format.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <random>
#include <set>
#include <sstream>

namespace flowrun::opencl {

std::string digest(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

// Drivers document few of their variables, so all of a family count. One too many costs a build.
std::string compiler_environment() {
  static constexpr std::array<std::string_view, 26> families{
      "POCL_", "OCLGRIND_", "AMD_",     "GPU_",    "HSA_",     "ROC",   "CL_",  "OCL_", "OPENCL_",
      "IGC_",  "NEO",       "VOLCANO_", "CLOVER_", "RUSTICL_", "MESA_", "NIR_", "ACO_", "LP_",
      "GALLI", "CLC_",      "CLVK_",    "CUDA_",   "NV",       "__NV",  "CCC_", "LLVM_"};
  static constexpr std::array<std::string_view, 3> parts{"BuildOptions", "_OPTIONS", "INTEL_DEBUG"};
  // These choose among devices, files or threads, and differ between the tasks of a cluster.
  static constexpr std::array<std::string_view, 6> exceptions{
      "VISIBLE_DEVICES", "DEVICE_ORD", "CACHE", "OCL_ICD_", "THREAD", "_LOG"};
  // With this, Intel's GPU driver reads hundreds of variables whose names have nothing in common.
  const bool reads_any = std::getenv("NEOReadDebugKeys") != nullptr;
  std::set<std::string_view> settings;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view setting = *entry;
    const std::string_view name = setting.substr(0, setting.find('='));
    const auto begins = [&](std::string_view start) { return name.starts_with(start); };
    const auto holds = [&](std::string_view part) { return name.find(part) != name.npos; };
    if (reads_any ||
        ((std::ranges::any_of(families, begins) || std::ranges::any_of(parts, holds)) &&
         std::ranges::none_of(exceptions, holds))) {
      settings.insert(setting);
    }
  }
  return digest(fmt::format("{}", fmt::join(settings, "\n")));
}

// An entry is named by its key's digest, and holds the content's digest on a line of its own.
std::optional<std::string> read_cached(const std::filesystem::path& folder, std::string_view key) {
  if (folder.empty()) return std::nullopt;
  const std::filesystem::path path = folder / digest(key);
  std::ifstream file(path, std::ios::binary);
  std::string checksum;
  if (!std::getline(file, checksum)) return std::nullopt;
  std::ostringstream rest;
  rest << file.rdbuf();
  std::string content = std::move(rest).str();
  if (digest(content) != checksum) return std::nullopt;
  std::error_code ignored;  // pruning takes the oldest entries first
  std::filesystem::last_write_time(path, std::filesystem::file_time_type::clock::now(), ignored);
  return content;
}

void write_cached(const std::filesystem::path& folder, std::string_view key,
                  std::string_view content) {
  if (folder.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  const std::string name = digest(key);
  const std::filesystem::path draft = folder / fmt::format("{}.{}", name, std::random_device()());
  std::ofstream file(draft, std::ios::binary);
  file << digest(content) << '\n' << content;
  file.close();
  if (file) std::filesystem::rename(draft, folder / name, ignored);
  std::filesystem::remove(draft, ignored);
}

}  // namespace flowrun::opencl
