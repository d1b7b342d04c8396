#include "results/listing.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/text.hpp"
#include "formats/checksum.hpp"
#include "formats/io/parallel.hpp"

namespace flowrun::results {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;
using Names = std::unordered_set<std::string>;

/// The longest leading part of `path` that can be reached through real folders.
std::pair<std::string, Entry> reach(const fs::path& folder, const std::string& path) {
  for (std::size_t slash = path.find('/');; slash = path.find('/', slash + 1)) {
    std::string part = path.substr(0, slash);
    const Entry entry = entry_at(folder / part);
    if (entry != Entry::folder || slash == std::string::npos) return {std::move(part), entry};
  }
}

bool holds_only(const fs::path& folder, const std::string& inner, const Names& removable) {
  std::error_code failure;
  for (fs::recursive_directory_iterator entry(folder / inner, failure), end; entry != end;
       entry.increment(failure)) {
    if (entry_at(*entry) == Entry::folder) continue;
    if (!removable.contains(entry->path().lexically_relative(folder))) return false;
    entry.disable_recursion_pending();
  }
  return !failure;
}

bool is_empty_file(const fs::path& folder, const std::string& path) {
  std::error_code unknown;
  return reach(folder, path) == std::pair(path, Entry::file) &&
         fs::file_size(folder / path, unknown) == 0;
}

/// Knows files under any of their names. It looks at them only once it is asked.
class FileSet {
 public:
  explicit FileSet(const std::vector<std::string>& paths) : paths_(paths) {}

  bool contains(const fs::path& path) {
    if (identities_.empty()) {
      for (const std::string& each : paths_) {
        identities_.insert(identity_of(each));
        // To read a part of a store is to read the store.
        for (fs::path above = each; formats::is_store(above); above /= "..") {
          if (!identities_.insert(identity_of(above / "..")).second) break;
        }
      }
    }
    const Identity identity = paths_.empty() ? Identity() : identity_of(path);
    return identity && identities_.contains(identity);
  }

 private:
  using Identity = std::optional<std::pair<dev_t, ino_t>>;

  static Identity identity_of(const fs::path& path) {
    struct stat status {};
    return stat(path.c_str(), &status) == 0 ? Identity({status.st_dev, status.st_ino}) : Identity();
  }

  const std::vector<std::string>& paths_;
  std::set<Identity> identities_;
};

Json files_as_json(const Files& files) {
  Json list = Json::array();
  for (const auto& file : files) list.push_back({{"path", file.path}, {"checksum", file.checksum}});
  return list;
}

std::string_view cause_of(Obstacle::Kind kind) {
  if (kind == Obstacle::Kind::input) return "it is an input of this run";
  return kind == Obstacle::Kind::changed ? "it has changed since flowrun wrote it"
                                         : "no report of flowrun's in that folder lists it";
}

}  // namespace

std::optional<Listing> listing_of(const std::string& report) {
  Listing listing;
  Files* list = nullptr;
  bool is_sound = true;
  // Each entry is taken out as it is parsed, so that a long list never stands in memory as JSON.
  const auto take = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth == 1 && event == Json::parse_event_t::key) {
      const auto& key = value.get_ref<const std::string&>();
      list = key == "outputs"     ? &listing.outputs
             : key == "leftovers" ? &listing.leftovers
                                  : nullptr;
      return list != nullptr || key == "format" || key == "status";
    }
    if (list == nullptr || depth != 2 || event != Json::parse_event_t::object_end) return true;
    list->push_back({value.at("path").get<std::string>(), value.at("checksum").get<std::string>()});
    is_sound = is_sound && formats::path_objection(list->back().path).empty();
    return false;
  };
  if (report.empty()) return std::nullopt;
  try {
    const Json rest = Json::parse(report, take);
    is_sound = is_sound && rest.contains("format") && rest.contains("status") &&
               rest.at("outputs") == Json::array();
  } catch (const Json::exception&) {
    return std::nullopt;
  }
  return is_sound ? std::optional(std::move(listing)) : std::nullopt;
}

std::string with_listing(const std::string& report, const Listing& listing) {
  Json parsed = Json::parse(report);
  parsed["outputs"] = files_as_json(listing.outputs);
  if (!listing.leftovers.empty()) parsed["leftovers"] = files_as_json(listing.leftovers);
  return parsed.dump(2) + '\n';
}

std::vector<std::string> paths_in(const Files& files) {
  std::vector<std::string> paths;
  paths.reserve(files.size());
  for (const auto& file : files) paths.push_back(file.path);
  return paths;
}

bool is_listable(const std::string& path) {
  if (std::ranges::all_of(path, [](unsigned char letter) { return letter < 0x80; })) return true;
  const Json name = path;
  return name.dump(-1, ' ', false, Json::error_handler_t::replace) ==
         name.dump(-1, ' ', false, Json::error_handler_t::ignore);
}

void require_listable(const std::string& path) {
  if (is_listable(path)) return;
  throw invalid(
      "the name of the output {} is not UTF-8 text; rename the file that it is named after", path);
}

Entry entry_at(const fs::path& path) {
  std::error_code ignored;
  switch (fs::symlink_status(path, ignored).type()) {
    case fs::file_type::not_found: return Entry::absent;
    case fs::file_type::regular: return Entry::file;
    case fs::file_type::directory:
      return lowercase(path.extension().native()) == ".zarr" && formats::is_store(path)
                 ? Entry::file
                 : Entry::folder;
    default: return Entry::other;
  }
}

std::optional<std::string> read_file(const fs::path& path) {
  if (entry_at(path) != Entry::file) return std::nullopt;
  try {
    const formats::InFile file(path);
    return file.text(0, file.size());
  } catch (const Error&) {
    return std::nullopt;  // It is unreadable, or another run is just replacing it.
  }
}

Files Checksums::unchanged(const fs::path& folder, const Files& files) {
  if (files.empty()) return {};
  std::vector<Known> now(files.size());
  formats::for_each_piece(std::ssize(files), [&](std::int64_t piece) {
    const auto index = static_cast<std::size_t>(piece);
    if (reach(folder, files[index].path) != std::pair(files[index].path, Entry::file)) return;
    const std::string path = folder / files[index].path;
    now[index].stamp = formats::stamp_of(path);
    const auto before = known_.find(path);
    try {
      const bool is_known = before != known_.end() && before->second.stamp == now[index].stamp;
      now[index].checksum = is_known ? before->second.checksum : formats::checksum_of_file(path);
    } catch (const Error&) {
      now[index] = {};  // What cannot be read is not known to be ours.
    }
  });
  Files same;
  for (std::size_t index = 0; index < files.size(); ++index) {
    if (!now[index].stamp) continue;
    if (now[index].checksum == files[index].checksum) same.push_back(files[index]);
    known_[folder / files[index].path] = std::move(now[index]);
  }
  return same;
}

FolderContents classify(const fs::path& folder, const std::vector<std::string>& outputs,
                        const std::vector<std::string>& inputs, Checksums& checksums) {
  FolderContents found;
  FileSet read(inputs);
  Names removable;
  const auto allow_removal = [&](const std::string& path) {
    if (removable.insert(path).second) found.removable.push_back(path);
  };
  const std::optional<std::string> report = read_file(folder / report_name);
  const std::optional<Listing> listing = listing_of(report.value_or(""));
  Files listed;
  if (listing) {
    if (!read.contains(folder / report_name)) allow_removal(report_name);
    listed = listing->outputs;
    listed.insert(listed.end(), listing->leftovers.begin(), listing->leftovers.end());
  }
  for (formats::WrittenFile& file : checksums.unchanged(folder, listed)) {
    read.contains(folder / file.path) ? found.inputs.push_back(std::move(file))
                                      : allow_removal(file.path);
  }

  Names listed_paths;
  for (const auto& file : listed) listed_paths.insert(file.path);
  const auto look_at = [&](const std::string& output) {
    if (removable.contains(output)) return;
    const auto [path, entry] = reach(folder, output);
    if (entry == Entry::absent || removable.contains(path)) return;
    if (entry == Entry::folder && holds_only(folder, path, removable)) return;
    const bool was_listed = listed_paths.contains(path);
    // A disk that lost its power before it had a result leaves an empty file.
    if ((was_listed || report == "") && is_empty_file(folder, path)) return allow_removal(path);
    using Kind = Obstacle::Kind;
    found.obstacles.push_back({path, output,
                               entry == Entry::folder         ? Kind::folder
                               : read.contains(folder / path) ? Kind::input
                               : was_listed                   ? Kind::changed
                                                              : Kind::unlisted});
  };
  look_at(report_name);
  std::ranges::for_each(outputs, look_at);
  return found;
}

void require_clear(const fs::path& folder, const std::vector<Obstacle>& obstacles, bool overwrite) {
  for (const Obstacle& obstacle : obstacles) {
    const std::string path = folder / obstacle.path;
    if (obstacle.kind == Obstacle::Kind::folder) {
      throw invalid(
          "{} is in the way: it is a folder of other files; move it, or choose another --out",
          path);
    }
    if (overwrite) continue;
    const std::size_t others = obstacles.size() - 1;
    throw invalid(
        "{} is in the way{}: {}; move it, choose another --out, or pass --overwrite to replace it",
        path, others > 0 ? fmt::format(" (and {} more)", others) : "", cause_of(obstacle.kind));
  }
}

}  // namespace flowrun::results
