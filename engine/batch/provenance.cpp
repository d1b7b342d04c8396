#include "batch/provenance.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/text.hpp"
#include "formats/checksum.hpp"
#include "job/source_text.hpp"
#include "report/json.hpp"
#include "report/text.hpp"

namespace flowrun::batch {
namespace {

namespace fs = std::filesystem;

/// Beyond this, reading the inputs a second time would show in a job's time.
constexpr std::int64_t most_bytes_checksummed = 16 << 20;
constexpr std::size_t most_files_checksummed = 1000;
constexpr std::size_t most_files_listed = 32;

/// Budgets, timeouts and repeats are left out: they decide whether results come, not which.
constexpr std::array deciding_flags{"--backend", "--device", "--cross-check", "--sanitize"};

std::vector<std::string> code_files(const graph::Blueprint& blueprint) {
  const std::set<fs::path> files(blueprint.kernel_files.begin(), blueprint.kernel_files.end());
  return {files.begin(), files.end()};
}

/// A missing file has an empty stamp.
std::vector<formats::Stamp> stamps_of(std::span<const std::string> paths) {
  std::vector<formats::Stamp> stamps;
  stamps.reserve(paths.size());
  for (const std::string& path : paths)
    stamps.push_back(formats::stamp_of(path).value_or(formats::Stamp{}));
  return stamps;
}

bool are_small(const std::vector<formats::Stamp>& files) {
  std::int64_t bytes = 0;
  for (const formats::Stamp& file : files) bytes += file.size;
  return bytes <= most_bytes_checksummed && files.size() <= most_files_checksummed;
}

/// The checksum of `text`, under the name of the method that `like` was made by.
std::string checksum_like(std::string_view like, std::string_view text) {
  const std::string checksum = formats::checksum_of_bytes(text);
  return std::string(like.substr(0, like.find(':'))) + checksum.substr(checksum.find(':'));
}

/// Each file by itself, or those of a folder together.
void add_sources(const std::vector<report::Source>& files, bool by_folder,
                 std::vector<report::Source>& sources) {
  std::map<std::string, report::Source> folders;
  for (const report::Source& file : files) {
    // Others are listed singly, since no pattern could find them again.
    if (!by_folder || file.role != "match") {
      sources.push_back(file);
      continue;
    }
    const std::size_t name_start = file.path.rfind('/') + 1;
    const std::string pattern = file.path.substr(0, name_start) + '*';
    report::Source& folder =
        folders.try_emplace(pattern, report::Source{pattern, "", 0, 0, file.role}).first->second;
    folder.checksum = checksum_like(
        file.checksum, folder.checksum + file.path.substr(name_start) + ' ' + file.checksum);
    ++folder.files;
    folder.bytes += file.bytes;
  }
  for (auto& entry : folders) sources.push_back(std::move(entry.second));
}

/// Names count, because outputs are named after them. Folders do not, so that a project can move.
std::string name_and_checksum(const report::Source& source) {
  return source.path.substr(source.path.rfind('/') + 1) + ' ' + source.checksum;
}

report::Source summed_up(const std::string& pattern, std::span<const report::Source> files) {
  report::Source sum{pattern, "", std::ssize(files), 0, "match"};
  std::vector<std::string> lines;
  for (const report::Source& file : files) {
    lines.push_back(name_and_checksum(file));
    sum.bytes += file.bytes;
  }
  std::ranges::sort(lines);
  if (!files.empty()) sum.checksum = checksum_like(files.front().checksum, joined(lines, "/"));
  return sum;
}

std::vector<report::Source> sources_of(std::span<const std::string> paths,
                                       const std::vector<formats::Stamp>& stamps, const char* role,
                                       bool by_content, ChecksumCache& cache) {
  std::vector<report::Source> files;
  for (std::size_t k = 0; k < paths.size(); ++k) {
    files.push_back(
        {paths[k], cache.checksum_of(paths[k], stamps[k], by_content), 1, stamps[k].size, role});
  }
  return files;
}

std::string fingerprint_of(const job::Job& job, const report::Report& report) {
  std::vector<std::string> parts{report.provenance.version, report.provenance.content};
  const auto in_names = params_in_names(job);
  for (const report::Param& param : report.params) {
    parts.insert(parts.end(), {param.name, value_text(param.value),
                               in_names.contains(param.name) ? param.written : ""});
  }
  for (const char* flag : deciding_flags) parts.push_back(joined(flag_values(report, flag), "="));
  for (const report::Source& source : report.provenance.sources) {
    if (source.role != "job") parts.push_back(name_and_checksum(source));
  }
  return formats::checksum_of_bytes(joined(parts, "\n"));
}

std::string param_difference(const report::Report& stored, const report::Report& fresh,
                             const job::Job& job) {
  // Release 1.0 recorded no spellings, but its job is the same to the byte, so only --set can
  // differ.
  const bool has_spellings = !stored.provenance.is_of_release_1_0();
  const auto in_names = has_spellings ? params_in_names(job) : std::unordered_set<std::string>();
  std::unordered_map<std::string_view, const report::Param*> before;
  for (const report::Param& param : stored.params) before[param.name] = &param;
  for (const report::Param& param : fresh.params) {
    const auto old = before.extract(param.name);
    if (!old) return fmt::format("the param '{}' is new", param.name);
    if (is_same_param(*old.mapped(), param, in_names)) continue;
    return fmt::format("the param '{}' was {:.60}, and is {:.60}", param.name,
                       old.mapped()->written, param.written);
  }
  if (!before.empty()) return fmt::format("the param '{}' is gone", before.begin()->first);
  const bool is_same = has_spellings || flag_values(stored, "--set") == flag_values(fresh, "--set");
  return is_same ? "" : "--set has changed";
}

/// The first source of each is the job.
std::string source_difference(const report::Provenance& stored, const report::Provenance& fresh) {
  for (std::size_t k = 0; k < std::min(stored.globs.size(), fresh.globs.size()); ++k) {
    if (stored.globs[k].files == fresh.globs[k].files) continue;
    return fmt::format("{} matched {}, and now {}", fresh.globs[k].path,
                       report::counted(stored.globs[k].files, "file"), fresh.globs[k].files);
  }
  if (stored.sources.size() != fresh.sources.size()) return "it reads other files than it did";
  for (std::size_t k = 1; k < fresh.sources.size(); ++k) {
    // A name that is not UTF-8 was stored with replacements.
    if (report::json_string(name_and_checksum(stored.sources[k])) !=
        report::json_string(name_and_checksum(fresh.sources[k]))) {
      return fmt::format("{} has changed", fresh.sources[k].path);
    }
  }
  return {};
}

}  // namespace

std::string checksum_of_stamp(const formats::Stamp& stamp) {
  return checksum_like("stat",
                       fmt::format("{} {} {}", stamp.size, stamp.modified_ns, stamp.changed_ns));
}

std::string ChecksumCache::checksum_of(const std::string& path, const formats::Stamp& stamp,
                                       bool by_content) {
  std::string now = checksum_of_stamp(stamp);
  if (!by_content) return now;
  auto& [stamped, checksum] = known[path];
  if (stamped != now) {
    if (!stamped.empty()) ++changes;
    checksum = formats::checksum_of_file(path);
    stamped = std::move(now);
  }
  return checksum;
}

std::vector<formats::Stamp> record_sources(const job::Job& job, const graph::Blueprint& blueprint,
                                           std::chrono::system_clock::time_point opened,
                                           ChecksumCache& cache, report::Report& report) {
  report::Provenance& provenance = report.provenance;
  const std::vector<std::string> code = code_files(blueprint);
  const std::vector<formats::Stamp> code_stamps = stamps_of(code);
  add_sources(sources_of(code, code_stamps, "code", true, cache), false, provenance.sources);

  std::vector<formats::Stamp> stamps = stamps_of(blueprint.input_files);
  auto inputs = sources_of(blueprint.input_files, stamps, "input", are_small(stamps), cache);
  for (const graph::Glob& glob : blueprint.globs) {
    const auto matches = std::span(inputs).subspan(glob.first, glob.count);
    for (report::Source& file : matches) file.role = "match";
    provenance.globs.push_back(summed_up(glob.pattern.text, matches));
  }
  add_sources(inputs, inputs.size() > most_files_listed, provenance.sources);

  const auto is_newer = [&](const formats::Stamp& stamp) {
    return std::chrono::nanoseconds(stamp.changed_ns) > opened.time_since_epoch();
  };
  if (std::ranges::none_of(code_stamps, is_newer) && std::ranges::none_of(stamps, is_newer)) {
    provenance.fingerprint = fingerprint_of(job, report);
  }
  return stamps;
}

void require_unchanged(const std::vector<std::string>& paths,
                       const std::vector<formats::Stamp>& stamps) {
  for (std::size_t k = 0; k < paths.size(); ++k) {
    const auto now = formats::stamp_of(paths[k]);
    if (!now || now->size != stamps[k].size || now->modified_ns != stamps[k].modified_ns) {
      throw formats::changed_during_run(paths[k]);
    }
  }
}

report::Source glob_source(const std::string& pattern, std::span<const std::string> paths,
                           bool by_content, ChecksumCache& cache) {
  return summed_up(pattern, sources_of(paths, stamps_of(paths), "match", by_content, cache));
}

std::unordered_set<std::string> params_in_names(const job::Job& job) {
  std::unordered_set<std::string> names;
  const std::string& text = job.essence;
  for (auto at = text.find('$'); at != text.npos; at = text.find('$', at + 1)) {
    const char* start = text.c_str() + at + (text[at + 1] == '{' ? 2 : 1);
    names.emplace(start, std::find_if_not(start, text.c_str() + text.size(), job::is_name_letter));
    // The heading of a sample sheet's column need be no name.
    const std::string_view rest = std::string_view(text).substr(at + 1, 256);
    if (rest.starts_with('{')) names.emplace(rest.substr(1, rest.find('}') - 1));
  }
  return names;
}

bool is_same_param(const report::Param& first, const report::Param& second,
                   const std::unordered_set<std::string>& in_names) {
  return report::to_json(first.value) == report::to_json(second.value) &&
         (!in_names.contains(first.name) || first.written == second.written);
}

bool is_same_content(const report::Report& stored, const report::Report& fresh) {
  const report::Provenance& before = stored.provenance;
  if (!before.is_of_release_1_0()) return before.content == fresh.provenance.content;
  // Release 1.0 recorded only the checksum of the job's whole file.
  return !before.sources.empty() &&
         before.sources.front().checksum == fresh.provenance.sources.front().checksum;
}

std::vector<std::string> flag_values(const report::Report& report, std::string_view flag) {
  std::vector<std::string> values;
  for (const std::string& word : report.provenance.command) {
    if (word.substr(0, word.find('=')) != flag) continue;
    values.push_back(word.size() > flag.size() ? word.substr(flag.size() + 1) : "on");
  }
  return values;
}

std::string first_difference(const report::Report& stored, const report::Report& fresh,
                             const job::Job& job) {
  const report::Provenance& before = stored.provenance;
  if (before.version != fresh.provenance.version) {
    return fmt::format("flowrun {} made its results", before.version);
  }
  if (!is_same_content(stored, fresh)) return "the job has changed";
  if (std::string text = param_difference(stored, fresh, job); !text.empty()) return text;
  for (const char* flag : deciding_flags) {
    if (flag_values(stored, flag) != flag_values(fresh, flag)) {
      return fmt::format("{} has changed", flag);
    }
  }
  if (std::string text = source_difference(before, fresh.provenance); !text.empty()) return text;
  const bool is_settled = !before.fingerprint.empty() && !fresh.provenance.fingerprint.empty();
  return is_settled ? "" : "one of its files changed while it was being opened";
}

}  // namespace flowrun::batch
