#include "results/remover.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "results/survey.hpp"

namespace flowrun::results {

void Remover::remove_all(const std::filesystem::path& folder) {
  // Elsewhere there is nothing to gain, and NFS would keep the name of a file that is held.
  struct statfs system {};
  if (statfs(folder.c_str(), &system) == 0 && system.f_type == EXT4_SUPER_MAGIC) {
    remove_entry(folder);
  } else {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }
}

void Remover::remove_entry(const std::filesystem::path& path) {
  constexpr std::size_t most_threads = 16;
  std::error_code ignored;
  if (entry_at(path) == Entry::folder) {
    for (std::filesystem::directory_iterator entry(path, ignored), end; entry != end;
         entry.increment(ignored)) {
      remove_entry(*entry);
    }
  }
  const bool has_blocks = std::filesystem::file_size(path, ignored) != 0;
  formats::Descriptor held(has_blocks ? open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1);
  std::filesystem::remove(path, ignored);
  if (!held.is_open()) return;
  if (closing_.size() == most_threads) closing_.pop_front();
  closing_.push_back(
      std::async([file = std::move(held)]() mutable { file = formats::Descriptor(); }));
}

}  // namespace flowrun::results
