#include "results/exchange.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <set>

#include "results/folder.hpp"
#include "results/lock.hpp"
#include "results/survey.hpp"

namespace flowrun::results {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view temporary_prefix = ".flowrun-";
constexpr std::string_view staging_prefix = ".flowrun-staging-";
constexpr const char* unfinished_file_name = ".flowrun-unfinished";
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

void write_file(const fs::path& path, const std::string& name, const std::string& text) {
  formats::OutFile file(path, name);
  file.append(text);
  file.close();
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
    if (entry_at(*entry) != Entry::folder)
      paths.push_back(entry->path().lexically_relative(folder));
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
  Listing arrived = listing_of(read_report(staging).value_or("")).value_or(Listing{});
  const std::vector<std::string> listed = paths_in(arrived);
  std::erase_if(arrived,
                [&](const auto& file) { return entry_at(staging / file.path) != Entry::absent; });
  for (const std::string& path : Checksums().unchanged(target, arrived)) {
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

StagingFolder::StagingFolder(const fs::path& folder, Remover* remover) : remover_(remover) {
  // The process number alone could come again on another machine.
  const auto now = fs::file_time_type::clock::now().time_since_epoch().count();
  path_ =
      folder / fmt::format("{}{}-{:x}", staging_prefix, getpid(), static_cast<std::uint64_t>(now));
  make_new_folder(path_, folder);
  try {
    claim_ = claim(path_);
  } catch (const Error&) {
    discard(path_);
    throw;
  }
}

StagingFolder::~StagingFolder() {
  // NFS keeps a folder for as long as a file in it is open.
  claim_ = formats::Descriptor();
  discard(path_, remover_);
}

void exchange(const fs::path& staging, Destination destination, const std::string& report,
              const Listing& arriving, const std::vector<std::string>& retiring) {
  const fs::path target = target_of(staging, destination);
  const fs::path aside = aside_of(staging, destination);
  write_file(staging / report_name, report_name, report);
  // A folder would take a block of the disk, which is slow to free.
  retiring.empty() ? write_file(aside, report_name, "") : make_new_folder(aside, target);
  try {
    for (const std::string& path : retiring) move_file(target / path, aside / path);
    for (const auto& file : arriving) move_file(staging / file.path, target / file.path);
    prune_folders_of(target, retiring);
    move_file(staging / report_name, target / report_name);
  } catch (const Error&) {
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
    if (path.filename() == unfinished_file_name) unlink(path.c_str());
    if (!path.filename().native().starts_with(staging_prefix) || entry_at(path) != Entry::folder)
      continue;
    // An exchange holds the lock throughout, so one that is half done now has been given up.
    if (is_half_exchanged(path)) {
      for (const Destination destination : destinations) undo(path, destination);
    }
    if (is_abandoned(path)) discard(path);
  }
}

void replace_file(const fs::path& path, const std::string& text) {
  const fs::path unfinished = path.parent_path() / unfinished_file_name;
  try {
    write_file(unfinished, path, text);
    move_file(unfinished, path);
  } catch (const Error&) {
    unlink(unfinished.c_str());
    throw;
  }
}

}  // namespace flowrun::results
