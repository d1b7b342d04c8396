#include "results/folder.hpp"

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "results/lock.hpp"

namespace flowrun::results {
namespace {

namespace fs = std::filesystem;

Listing listing_of_new(const std::string& report) {
  std::optional<Listing> listing = listing_of(report);
  if (!listing)
    throw cannot_run("the report has no usable list of outputs, so nothing is published");
  return std::move(*listing);
}

/// A failure that left no files is nobody's loss.
void require_same_job(const fs::path& folder, const Access& access) {
  if (access.overwrite) return;
  if (const auto report = read_report(folder)) access.require_same_job(*report);
  const std::string failure = read_report(folder / failed_name).value_or("");
  const Listing listing = listing_of(failure).value_or(Listing{});
  if (!listing.outputs.empty() || !listing.leftovers.empty()) access.require_same_job(failure);
}

FolderContents contents_with_room(const fs::path& folder, const std::vector<std::string>& outputs,
                                  const Access& access, Checksums& checksums) {
  require_same_job(folder, access);
  FolderContents found = classify(folder, outputs, access.inputs, checksums);
  require_clear(folder, found.obstacles, access.overwrite);
  return found;
}

/// The report under failed/ and its unchanged files, relative to the output folder.
std::vector<std::string> removable_failure(const fs::path& folder, const Access& access,
                                           Checksums& checksums) {
  if (entry_at(folder / failed_name) != Entry::folder) return {};
  auto paths = classify(folder / failed_name, {}, access.inputs, checksums).removable;
  for (std::string& path : paths) path = fs::path(failed_name) / path;
  return paths;
}

Error no_place_for_failure(const fs::path& obstacle) {
  return cannot_run("the failure is not recorded, because {} is in the way; move it",
                    obstacle.string());
}

/// Needs the lock. Returns the folder for failures.
fs::path prepare_for_failure(const fs::path& folder, const Access& access) {
  recover(folder);
  require_same_job(folder, access);
  fs::path failed = folder / failed_name;
  if (const Entry entry = entry_at(failed); entry != Entry::absent && entry != Entry::folder)
    throw no_place_for_failure(failed);
  return failed;
}

}  // namespace

void require_room(const fs::path& folder, const Access& access) {
  std::ranges::for_each(access.outputs, require_listable);
  require_folder_or_nothing(folder);
  // Until the next run has undone it, half an exchange looks like someone else's files.
  if (std::ranges::any_of(temporaries_in(folder), is_half_exchanged)) return;
  Checksums checksums;
  contents_with_room(folder, access.outputs, access, checksums);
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

Staging::Staging(fs::path folder, Access access, Remover* remover)
    : folder_(std::move(folder)), access_(std::move(access)) {
  std::ranges::for_each(access_.outputs, require_listable);
  const FolderLock lock(folder_);
  recover(folder_);
  contents_with_room(folder_, access_.outputs, access_, checksums_);
  staging_.emplace(folder_, remover);
}

void Staging::publish(const std::string& report) {
  const Files files = listing_of_new(report).outputs;
  for (const auto& file : files) {
    if (entry_at(path() / file.path) != Entry::file) {
      throw cannot_run("{} was removed from the output folder {} during the run", file.path,
                       folder_.string());
    }
  }
  // Large files take long to reach the disk, so others need not wait for that.
  staging_->store(report, files);
  const FolderLock lock(folder_);
  recover(folder_);
  // Another run or a person may have been here since the start.
  FolderContents found = contents_with_room(folder_, paths_in(files), access_, checksums_);
  std::vector<std::string> retiring = std::move(found.removable);
  std::ranges::move(removable_failure(folder_, access_, checksums_), std::back_inserter(retiring));
  std::unordered_set<std::string> overwritten;
  for (const Obstacle& obstacle : found.obstacles) {
    if (overwritten.insert(obstacle.path).second) retiring.push_back(obstacle.path);
  }
  exchange(path(), Destination::folder, files, retiring);
}

void Staging::publish_failure(const std::string& report) {
  // The loss of the folders may be the very failure to report, so they are made again.
  const FolderLock lock(folder_);
  const fs::path failed = prepare_for_failure(folder_, access_);
  if (entry_at(path()) != Entry::folder) staging_.emplace(folder_);

  Listing listing = listing_of_new(report);
  const FolderContents found =
      classify(failed, paths_in(listing.outputs), access_.inputs, checksums_);
  std::unordered_set<std::string> blocked;
  for (const Obstacle& obstacle : found.obstacles) blocked.insert(obstacle.output);
  if (blocked.contains(report_name)) throw no_place_for_failure(failed / report_name);
  const std::size_t dropped = std::erase_if(listing.outputs, [&](const auto& file) {
    return blocked.contains(file.path) || entry_at(path() / file.path) != Entry::file;
  });
  listing.leftovers = found.inputs;
  const bool is_amended = dropped > 0 || !listing.leftovers.empty();
  staging_->store(is_amended ? with_listing(report, listing) : report, listing.outputs);
  exchange(path(), Destination::failed, listing.outputs, found.removable);
}

void publish_failure(const fs::path& folder, const Access& access, const std::string& report) {
  const FolderLock lock(folder);
  const fs::path place = prepare_for_failure(folder, access) / report_name;
  const std::optional<std::string> text = read_file(place);
  const std::optional<Listing> earlier = listing_of(text.value_or(""));
  if (!earlier && text != "" && entry_at(place) != Entry::absent) throw no_place_for_failure(place);
  Listing listing = earlier.value_or(Listing{});
  std::ranges::move(std::exchange(listing.outputs, {}), std::back_inserter(listing.leftovers));
  const StagingFolder staging(folder);
  staging.store(listing.leftovers.empty() ? report : with_listing(report, listing), {});
  exchange(staging.path(), Destination::failed, {},
           text ? std::vector<std::string>{report_name} : std::vector<std::string>{});
}

void clear_failure(const fs::path& folder, const Access& access) {
  if (entry_at(folder / failed_name) != Entry::folder) return;
  const FolderLock lock(folder);
  recover(folder);
  require_same_job(folder, access);
  Checksums checksums;
  const std::vector<std::string> paths = removable_failure(folder, access, checksums);
  // The report goes last, so that a kill leaves no file unaccounted for.
  std::error_code ignored;
  for (auto path = paths.rbegin(); path != paths.rend(); ++path)
    fs::remove_all(folder / *path, ignored);
  prune_folders_of(folder, paths);
}

std::optional<std::string> read_report(const fs::path& folder) {
  return read_file(folder / report_name);
}

std::optional<std::string> first_damaged(const fs::path& folder, const Files& files) {
  const Files intact = Checksums().unchanged(folder, files);
  const auto path = &formats::WrittenFile::path;
  const auto damaged = std::ranges::mismatch(files, intact, {}, path, path).in1;
  return damaged == files.end() ? std::nullopt : std::optional(damaged->path);
}

void tidy(const fs::path& folder) {
  if (temporaries_in(folder).empty()) return;
  const FolderLock lock(folder);
  recover(folder);
}

}  // namespace flowrun::results
