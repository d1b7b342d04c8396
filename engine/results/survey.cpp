#include "results/survey.hpp"

#include <algorithm>

#include "formats/checksum.hpp"
#include "formats/io/parallel.hpp"
#include "results/folder.hpp"

namespace flowrun::results {
namespace {

namespace fs = std::filesystem;
using Names = std::unordered_set<std::string_view>;

/// The longest leading part of `path` that can be reached through real folders.
std::pair<std::string, Entry> reach(const fs::path& folder, const std::string& path) {
  for (std::size_t slash = path.find('/');; slash = path.find('/', slash + 1)) {
    std::string part = path.substr(0, slash);
    const Entry entry = entry_at(folder / part);
    if (entry != Entry::folder || slash == std::string::npos) return {std::move(part), entry};
  }
}

bool holds_only(const fs::path& folder, const std::string& inner, const Names& own) {
  std::error_code failure;
  for (fs::recursive_directory_iterator entry(folder / inner, failure), end; entry != end;
       entry.increment(failure)) {
    if (entry_at(*entry) != Entry::folder &&
        !own.contains(entry->path().lexically_relative(folder).native()))
      return false;
  }
  return !failure;
}

}  // namespace

Entry entry_at(const fs::path& path) {
  std::error_code ignored;
  switch (fs::symlink_status(path, ignored).type()) {
    case fs::file_type::not_found: return Entry::absent;
    case fs::file_type::regular: return Entry::file;
    case fs::file_type::directory: return Entry::folder;
    default: return Entry::other;
  }
}

std::vector<std::string> Checksums::unchanged(const fs::path& folder, const Listing& listing) {
  std::vector<Known> now(listing.size());
  formats::for_each_piece(std::ssize(listing), [&](std::int64_t piece) {
    const auto index = static_cast<std::size_t>(piece);
    if (reach(folder, listing[index].path) != std::pair(listing[index].path, Entry::file)) return;
    const std::string path = folder / listing[index].path;
    now[index].stamp = formats::stamp_of(path);
    const auto before = known_.find(path);
    try {
      const bool is_known = before != known_.end() && before->second.stamp == now[index].stamp;
      now[index].checksum = is_known ? before->second.checksum : formats::checksum_of_file(path);
    } catch (const Error&) {
      now[index] = {};  // What cannot be read is not known to be ours.
    }
  });
  std::vector<std::string> paths;
  for (std::size_t index = 0; index < listing.size(); ++index) {
    if (!now[index].stamp) continue;
    if (now[index].checksum == listing[index].checksum) paths.push_back(listing[index].path);
    known_[folder / listing[index].path] = std::move(now[index]);
  }
  return paths;
}

Survey survey(const fs::path& folder, const std::vector<std::string>& paths, Checksums& checksums) {
  Survey found;
  const std::optional<Listing> listing = listing_of(read_report(folder).value_or(""));
  if (listing) {
    found.own = checksums.unchanged(folder, *listing);
    found.own.insert(found.own.begin(), report_name);
  }
  const Names own(found.own.begin(), found.own.end());
  Names changed;
  for (std::size_t index = 0; listing && index < listing->size(); ++index) {
    if (!own.contains((*listing)[index].path)) changed.insert((*listing)[index].path);
  }

  const auto look_at = [&](const std::string& output) {
    if (own.contains(output)) return;
    const auto [path, entry] = reach(folder, output);
    if (entry == Entry::absent || own.contains(path)) return;
    if (entry == Entry::folder && holds_only(folder, path, own)) return;
    found.obstacles.push_back({path, output, entry == Entry::folder, changed.contains(path)});
  };
  look_at(report_name);
  std::ranges::for_each(paths, look_at);
  return found;
}

void require_clear(const fs::path& folder, const Survey& found, bool overwrite) {
  for (const Obstacle& obstacle : found.obstacles) {
    const std::string path = folder / obstacle.path;
    if (obstacle.is_folder) {
      throw invalid(
          "{} is in the way: it is a folder of other files; move it, or choose another --out",
          path);
    }
    if (overwrite) continue;
    const std::size_t others = found.obstacles.size() - 1;
    throw invalid(
        "{} is in the way{}: {}; move it, choose another --out, or pass --overwrite to replace it",
        path, others > 0 ? fmt::format(" (and {} more)", others) : "",
        obstacle.was_listed ? "it has changed since flowrun wrote it"
                            : "no report of flowrun's in that folder lists it");
  }
}

}  // namespace flowrun::results
