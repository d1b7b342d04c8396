#include "core/cache_pruning.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <vector>

#include "core/machine.hpp"

namespace flowrun {
namespace {

constexpr const char* cache_tag_name = "CACHEDIR.TAG";
constexpr std::string_view cache_tag_text =
    "Signature: 8a477f597d28d172789f06886806bc55\n# flowrun made this folder, and prunes it.\n";
constexpr std::uintmax_t most_cache_bytes = std::uintmax_t{512} << 20;
constexpr std::time_t seconds_between_prunings = 600;

struct CacheEntry {
  std::filesystem::path path;
  std::time_t last_use;
  std::uintmax_t bytes;
};

/// Other programs tag their caches too, so the whole text counts.
bool is_own_cache(const std::filesystem::path& folder) {
  std::string text(cache_tag_text.size(), '\0');
  std::ifstream(folder / cache_tag_name).read(text.data(), std::ssize(text));
  return text == cache_tag_text;
}

void list_cache_entries(const std::filesystem::path& folder, std::vector<CacheEntry>& entries) {
  std::error_code failure;
  for (std::filesystem::recursive_directory_iterator next(folder, failure);
       !failure && next != end(next); next.increment(failure)) {
    struct stat found {};
    if (lstat(next->path().c_str(), &found) != 0 || !S_ISREG(found.st_mode)) continue;
    if (next->path().filename() == cache_tag_name) continue;
    entries.push_back(
        {next->path(), std::max(found.st_atime, found.st_mtime),
         static_cast<std::uintmax_t>(std::max(found.st_size, 512 * found.st_blocks))});
  }
}

}  // namespace

void mark_as_cache(const std::filesystem::path& folder) {
  std::ofstream(folder / cache_tag_name) << cache_tag_text;
}

void prune_cache(const std::filesystem::path& root, std::uintmax_t most_bytes) {
  std::vector<CacheEntry> entries;
  std::error_code failure;
  for (std::filesystem::directory_iterator next(root, failure); !failure && next != end(next);
       next.increment(failure)) {
    if (is_own_cache(next->path())) list_cache_entries(next->path(), entries);
  }
  std::ranges::sort(entries, std::ranges::greater(), &CacheEntry::last_use);
  std::uintmax_t bytes = 0;
  for (const CacheEntry& entry : entries) {
    bytes += entry.bytes;
    if (bytes > most_bytes) std::filesystem::remove(entry.path, failure);
  }
}

void prune_cache_if_due() noexcept {
  const auto folder = cache_folder("pruning");
  if (!folder) return;
  const std::filesystem::path stamp = *folder / "last";
  if (struct stat found{};
      stat(stamp.c_str(), &found) == 0 &&
      std::abs(std::time(nullptr) - found.st_mtime) < seconds_between_prunings) {
    return;
  }
  std::ofstream(stamp) << '\n';
  prune_cache(folder->parent_path(), most_cache_bytes);
}

}  // namespace flowrun
