#include "runtime/disk_cache.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <fstream>
#include <random>
#include <sstream>

namespace flowrun::opencl {

std::string digest(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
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
