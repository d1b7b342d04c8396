#include "results/exchange.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <set>

#include "formats/checksum.hpp"
#include "results/lock.hpp"

namespace flowrun::results {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view temporary_prefix = ".flowrun-";
constexpr std::string_view staging_prefix = ".flowrun-staging-";
constexpr std::string_view unfinished_prefix = ".flowrun-unfinished";
constexpr std::array destinations{Destination::folder, Destination::failed};

fs::path target_of(const fs::path& staging, Destination destination) {
  return destination == Destination::failed ? staging.parent_path() / failed_name
                                            : staging.parent_path();
}

/// The folder where the old files wait, or an empty file where there are none. Its name records the
/// destination.
fs::path aside_of(const fs::path& staging, Destination destination) {
  return staging / (destination == Destination::failed ? ".flowrun-old-failed" : ".flowrun-old");
}

/// The same for each run, so that the next one replaces what a kill has left.
fs::path unfinished_path(const fs::path& path) {
  const std::string checksum = formats::checksum_of_bytes(path.filename().native());
  return path.parent_path() /
         fmt::format("{}-{}", unfinished_prefix, checksum.substr(checksum.find(':') + 1));
}

void write_file(const fs::path& path, const std::string& name, const std::string& text) {
  formats::OutFile file(path, name);
  file.append(text);
  file.close();
}

/// `whole_disk` syncs the file system that holds the path.
void sync_path(const fs::path& path, bool whole_disk = false) {
  const formats::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.is_open() && (whole_disk ? syncfs(file.number()) : fsync(file.number())) == 0) return;
  const int code = errno;
  // Some file systems cannot sync a folder, and a folder may be writable without being readable.
  if (code == EINVAL || code == ENOTSUP || code == EACCES) return;
  throw cannot_run("cannot write {} to the disk: {}", path.string(), formats::system_message(code));
}

/// Syncing the whole file system is quicker for more paths than this, but also waits for what other
/// programs have written.
constexpr std::size_t most_synced_singly = 1000;

/// Syncs that wait at the same time share one flush of the disk.
void sync_paths(const std::vector<fs::path>& paths) {
  constexpr std::size_t most_threads = 16;
  if (paths.size() > most_synced_singly) return sync_path(paths.front(), true);
  std::atomic<std::size_t> next = 0;
  const auto sync_the_rest = [&] {
    for (std::size_t k = next++; k < paths.size(); k = next++) sync_path(paths[k]);
  };
  std::vector<std::future<void>> helpers(std::min(paths.size(), most_threads) - 1);
  for (std::future<void>& helper : helpers) helper = std::async(sync_the_rest);
  sync_the_rest();
  for (std::future<void>& helper : helpers) helper.get();
}

void make_new_folder(const fs::path& path, const fs::path& output_folder) {
  if (mkdir(path.c_str(), 0777) == 0) return;
  const std::string cause = formats::system_message(errno);
  throw cannot_run("cannot write to the output folder {}: {}", output_folder.string(), cause);
}

void remove_empty_folders(const fs::path& folder) {
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure), end; entry != end; entry.increment(failure)) {
    if (entry_at(*entry) == Entry::folder) remove_empty_folders(*entry);
  }
  rmdir(folder.c_str());
}

void move_file(const fs::path& from, const fs::path& to) {
  std::error_code failure;
  fs::rename(from, to, failure);
  if (!failure) return;
  if (entry_at(to) == Entry::folder) remove_empty_folders(to);
  fs::create_directories(to.parent_path(), failure);
  if (!failure) fs::rename(from, to, failure);
  if (failure)
    throw cannot_run("cannot move {} to {}: {}", from.string(), to.string(), failure.message());
}

/// Relative to `folder`, with the reports last.
std::vector<std::string> files_under(const fs::path& folder) {
  if (entry_at(folder) != Entry::folder) return {};
  std::vector<std::string> paths;
  std::error_code failure;
  for (fs::recursive_directory_iterator entry(folder, failure), end; entry != end;
       entry.increment(failure)) {
    if (entry_at(*entry) == Entry::folder) continue;
    paths.push_back(entry->path().lexically_relative(folder));
    entry.disable_recursion_pending();
  }
  if (failure) throw cannot_run("cannot list {}: {}", folder.string(), failure.message());
  std::partition(paths.begin(), paths.end(),
                 [](const fs::path& path) { return path.filename() != report_name; });
  return paths;
}

/// May itself be cut short and begun again. A file that someone has changed meanwhile stays.
void undo(const fs::path& staging, Destination destination) {
  const fs::path target = target_of(staging, destination);
  const fs::path aside = aside_of(staging, destination);
  if (entry_at(aside) == Entry::absent) return;
  Files arrived =
      listing_of(read_file(staging / report_name).value_or("")).value_or(Listing{}).outputs;
  const std::vector<std::string> listed = paths_in(arrived);
  std::erase_if(arrived,
                [&](const auto& file) { return entry_at(staging / file.path) != Entry::absent; });
  for (const std::string& path : paths_in(Checksums().unchanged(target, arrived))) {
    move_file(target / path, staging / path);
  }
  prune_folders_of(target, listed);
  for (const std::string& path : files_under(aside)) {
    if (entry_at(target / path) == Entry::absent) move_file(aside / path, target / path);
  }
  std::error_code ignored;
  fs::remove_all(aside, ignored);
}

void discard(const fs::path& staging, Remover* remover = nullptr) {
  if (is_half_exchanged(staging)) return;
  std::error_code ignored;
  if (remover == nullptr) {
    fs::remove_all(staging, ignored);
  } else {
    remover->remove_all(staging);
  }
}

}  // namespace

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
  if (fs::is_directory(fs::symlink_status(path, ignored))) {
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

StagingFolder::StagingFolder(const fs::path& folder, Remover* remover)
    : path_(folder / (std::string(staging_prefix) + owner_suffix())), remover_(remover) {
  make_new_folder(path_, folder);
  try {
    mark_ = mark_in_use(path_);
  } catch (const Error&) {
    discard(path_);
    throw;
  }
}

StagingFolder::~StagingFolder() {
  // NFS keeps a folder for as long as a file in it is open.
  mark_ = formats::Descriptor();
  discard(path_, remover_);
}

void StagingFolder::store(const std::string& report, const Files& files) const {
  write_file(path_ / report_name, report_name, report);
  std::vector<fs::path> paths{path_ / report_name};
  // A longer list would only take memory, since the whole disk is then synced.
  const auto has_room = [&] { return paths.size() <= most_synced_singly; };
  for (auto file = files.begin(); file != files.end() && has_room(); ++file) {
    paths.push_back(path_ / file->path);
    std::error_code is_no_store;
    for (fs::recursive_directory_iterator entry(paths.back(), is_no_store), end;
         entry != end && has_room(); entry.increment(is_no_store))
      paths.push_back(*entry);
  }
  sync_paths(paths);
}

void exchange(const fs::path& staging, Destination destination, const Files& arriving,
              const std::vector<std::string>& retiring) {
  const fs::path target = target_of(staging, destination);
  const fs::path aside = aside_of(staging, destination);
  std::set<fs::path> changed{target};
  for (const auto& file : arriving) changed.insert((target / file.path).parent_path());
  // A folder would take a block of the disk, which is slow to free.
  retiring.empty() ? write_file(aside, report_name, "") : make_new_folder(aside, target);
  try {
    for (const std::string& path : retiring) move_file(target / path, aside / path);
    for (const auto& file : arriving) move_file(staging / file.path, target / file.path);
    prune_folders_of(target, retiring);
    move_file(staging / report_name, target / report_name);
    // A journal records moves in their order, so one sync after the last is enough.
    sync_paths({changed.begin(), changed.end()});
  } catch (const Error&) {
    if (entry_at(staging / report_name) == Entry::absent && entry_at(aside) != Entry::absent) {
      move_file(target / report_name, staging / report_name);
    }
    undo(staging, destination);
    throw;
  }
}

void prune_folders_of(const fs::path& folder, const std::vector<std::string>& paths) {
  std::set<std::string, std::greater<>> deepest_first;
  for (const std::string& path : paths) {
    for (auto slash = path.find('/'); slash != path.npos; slash = path.find('/', slash + 1)) {
      deepest_first.insert(path.substr(0, slash));
    }
  }
  for (const std::string& inner : deepest_first) rmdir((folder / inner).c_str());
}

std::vector<fs::path> temporaries_in(const fs::path& folder) {
  std::vector<fs::path> found;
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure), end; entry != end; entry.increment(failure)) {
    if (entry->path().filename().native().starts_with(temporary_prefix)) found.push_back(*entry);
  }
  return found;
}

bool is_half_exchanged(const fs::path& staging) {
  return entry_at(staging / report_name) == Entry::file &&
         std::ranges::any_of(destinations, [&](Destination destination) {
           return entry_at(aside_of(staging, destination)) != Entry::absent;
         });
}

void recover(const fs::path& folder) {
  for (const fs::path& path : temporaries_in(folder)) {
    if (path.filename().native().starts_with(unfinished_prefix)) unlink(path.c_str());
    if (!path.filename().native().starts_with(staging_prefix) || entry_at(path) != Entry::folder)
      continue;
    // An exchange holds the lock throughout, so one that is half done now has been given up.
    if (is_half_exchanged(path)) {
      for (const Destination destination : destinations) undo(path, destination);
    }
    if (is_abandoned(path)) discard(path);
  }
}

PendingFile::PendingFile(fs::path path)
    : path_(std::move(path)), file_(unfinished_path(path_), path_) {}

PendingFile::~PendingFile() { unlink(file_.path().c_str()); }

std::string PendingFile::finish() {
  file_.close();
  sync_path(file_.path());
  return formats::checksum_of_file(file_.path());
}

void PendingFile::publish() { move_file(file_.path(), path_); }

void replace_file(const fs::path& path, const std::string& text) {
  PendingFile file(path);
  file.append(text);
  file.finish();
  file.publish();
}

}  // namespace flowrun::results
