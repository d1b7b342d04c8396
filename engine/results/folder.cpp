#include "results/folder.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <utility>

#include "core/text.hpp"
#include "results/exchange.hpp"
#include "results/lock.hpp"
#include "results/survey.hpp"

namespace flowrun::results {
namespace {

namespace fs = std::filesystem;

void require_folder_or_nothing(const fs::path& folder) {
  std::error_code ignored;
  const fs::file_status status = fs::status(folder, ignored);
  if (fs::exists(status) && !fs::is_directory(status)) {
    throw invalid("the output folder {} is a file; choose another --out", folder.string());
  }
}

void make_folder(const fs::path& folder) {
  require_folder_or_nothing(folder);
  std::error_code failure;
  fs::create_directories(folder, failure);
  if (failure)
    throw cannot_run("cannot make the output folder {}: {}", folder.string(), failure.message());
}

Listing listing_of_new(const std::string& report) {
  std::optional<Listing> listing = listing_of(report);
  if (!listing)
    throw cannot_run("the report has no usable list of outputs, so nothing is published");
  return std::move(*listing);
}

/// The report under failed/ and its unchanged files, relative to the output folder.
std::vector<std::string> own_failure(const fs::path& folder, Checksums& checksums) {
  if (entry_at(folder / failed_name) != Entry::folder) return {};
  std::vector<std::string> own = survey(folder / failed_name, {}, checksums).own;
  for (std::string& path : own) path = fs::path(failed_name) / path;
  return own;
}

/// Keeps the earlier results that this run has read and does not write anew.
void spare_inputs(const fs::path& folder, const std::vector<std::string>& input_files,
                  const std::vector<std::string>& arriving, std::vector<std::string>& retiring) {
  const auto identity = [](const fs::path& path) {
    struct stat status {};
    return stat(path.c_str(), &status) == 0 ? std::optional(std::pair(status.st_dev, status.st_ino))
                                            : std::nullopt;
  };
  if (retiring.empty()) return;
  std::unordered_set<std::string_view> replaced(arriving.begin(), arriving.end());
  replaced.insert(report_name);
  const auto is_replaced = [&](const std::string& path) { return replaced.contains(path); };
  if (std::ranges::all_of(retiring, is_replaced)) return;
  std::set<decltype(identity(folder))> inputs;
  for (const std::string& file : input_files) inputs.insert(identity(file));
  std::erase_if(retiring, [&](const std::string& path) {
    return !is_replaced(path) && inputs.contains(identity(folder / path));
  });
}

/// Makes the folders that are missing, since their loss may be the very failure to report.
void publish_under_failed(const fs::path& folder, std::optional<StagingFolder>& staging,
                          const std::string& report) {
  make_folder(folder);
  const FolderLock lock(folder);
  recover(folder);
  if (!staging || entry_at(staging->path()) != Entry::folder) staging.emplace(folder);
  const fs::path failed = folder / failed_name;
  const auto taken = [](const fs::path& path) {
    return cannot_run("the failure is not recorded, because {} is in the way; move it",
                      path.string());
  };
  if (const Entry entry = entry_at(failed); entry != Entry::absent && entry != Entry::folder)
    throw taken(failed);

  Listing listing = listing_of_new(report);
  Checksums checksums;
  const Survey found = survey(failed, paths_in(listing), checksums);
  std::unordered_set<std::string> dropped;
  for (const Obstacle& obstacle : found.obstacles) dropped.insert(obstacle.output);
  if (dropped.contains(report_name)) throw taken(failed / report_name);
  for (const auto& file : listing) {
    if (entry_at(staging->path() / file.path) != Entry::file) dropped.insert(file.path);
  }
  std::erase_if(listing, [&](const auto& file) { return dropped.contains(file.path); });
  exchange(staging->path(), Destination::failed,
           dropped.empty() ? report : without_outputs(report, dropped), listing, found.own);
}

}  // namespace

void require_room(const fs::path& folder, const std::vector<std::string>& paths, bool overwrite) {
  std::ranges::for_each(paths, require_listable);
  require_folder_or_nothing(folder);
  // Until the next run has undone it, half an exchange looks like someone else's files.
  if (std::ranges::any_of(temporaries_in(folder), is_half_exchanged)) return;
  Checksums checksums;
  require_clear(folder, survey(folder, paths, checksums), overwrite);
}

void require_space(const fs::path& folder, std::int64_t bytes) {
  std::error_code unknown;
  fs::path existing = fs::absolute(folder, unknown);
  while (existing.has_relative_path() && !fs::exists(existing, unknown))
    existing = existing.parent_path();
  const fs::space_info disk = fs::space(existing, unknown);
  // Some network file systems say that they have no size at all.
  if (unknown || disk.capacity == 0 || std::cmp_less_equal(bytes, disk.free)) return;
  throw cannot_run(
      "no space left for the results: they take {} or more, and the disk of {} has {} free; make "
      "room, or choose another --out",
      bytes_text(bytes), folder.string(), bytes_text(static_cast<std::int64_t>(disk.free)));
}

struct Staging::State {
  fs::path folder;
  bool overwrite = false;
  Checksums checksums;
  std::optional<StagingFolder> staging;
};

Staging::Staging(const fs::path& folder, const std::vector<std::string>& paths, bool overwrite,
                 Remover* remover)
    : state_(std::make_unique<State>()) {
  std::ranges::for_each(paths, require_listable);
  state_->folder = folder;
  state_->overwrite = overwrite;
  make_folder(folder);
  const FolderLock lock(folder);
  recover(folder);
  require_clear(folder, survey(folder, paths, state_->checksums), overwrite);
  state_->staging.emplace(folder, remover);
}

Staging::~Staging() = default;

const fs::path& Staging::path() const { return state_->staging->path(); }

void Staging::publish(const std::string& report, const std::vector<std::string>& input_files) {
  const fs::path& folder = state_->folder;
  const Listing listing = listing_of_new(report);
  const std::vector<std::string> paths = paths_in(listing);
  const FolderLock lock(folder);
  recover(folder);
  for (const std::string& file : paths) {
    if (entry_at(path() / file) != Entry::file) {
      throw cannot_run("{} was removed from the output folder {} during the run", file,
                       folder.string());
    }
  }
  // Another run or a person may have been here since the start.
  Survey found = survey(folder, paths, state_->checksums);
  require_clear(folder, found, state_->overwrite);

  std::vector<std::string> retiring = std::move(found.own);
  std::ranges::move(own_failure(folder, state_->checksums), std::back_inserter(retiring));
  spare_inputs(folder, input_files, paths, retiring);
  std::unordered_set<std::string> overwritten;
  for (const Obstacle& obstacle : found.obstacles) {
    if (overwritten.insert(obstacle.path).second) retiring.push_back(obstacle.path);
  }
  exchange(path(), Destination::folder, report, listing, retiring);
}

void Staging::publish_failure(const std::string& report) {
  publish_under_failed(state_->folder, state_->staging, report);
}

void publish_failure(const fs::path& folder, const std::string& report) {
  std::optional<StagingFolder> staging;
  publish_under_failed(folder, staging, report);
}

void clear_failure(const fs::path& folder) {
  if (entry_at(folder / failed_name) != Entry::folder) return;
  const FolderLock lock(folder);
  recover(folder);
  Checksums checksums;
  const std::vector<std::string> own = own_failure(folder, checksums);
  // The report goes last, so that a kill leaves no file unaccounted for.
  for (auto path = own.rbegin(); path != own.rend(); ++path) unlink((folder / *path).c_str());
  prune_folders_of(folder, own);
}

std::optional<std::string> read_report(const fs::path& folder) {
  if (entry_at(folder / report_name) != Entry::file) return std::nullopt;
  try {
    const formats::InFile file(folder / report_name);
    return file.text(0, file.size());
  } catch (const Error&) {
    return std::nullopt;  // It is unreadable, or another run is just replacing it.
  }
}

bool is_intact(const fs::path& folder, const std::string& report) {
  if (!temporaries_in(folder).empty()) {
    const FolderLock lock(folder);
    recover(folder);
  }
  const std::optional<Listing> listing = listing_of(report);
  return listing && Checksums().unchanged(folder, *listing).size() == listing->size();
}

void rewrite(const fs::path& folder, const std::string& name,
             const std::function<std::string()>& make_text) {
  make_folder(folder);
  const FolderLock lock(folder);
  replace_file(folder / name, make_text());
}

}  // namespace flowrun::results
