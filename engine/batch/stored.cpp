#include "batch/stored.hpp"

#include <map>

#include "batch/provenance.hpp"
#include "batch/settings.hpp"
#include "batch/sweep.hpp"
#include "report/failure.hpp"
#include "report/json.hpp"

namespace flowrun::batch {
namespace {

namespace fs = std::filesystem;

/// Absolute and normal, with no slash at the end.
fs::path path_from(const report::Report& report, const fs::path& path) {
  return (report.provenance.directory / path / "").lexically_normal().parent_path();
}

/// Where its command sent the results.
fs::path folder_at_the_time(const report::Report& report) {
  Settings settings;
  for (const std::string& value : flag_values(report, "--out")) settings.out = value;
  for (const std::string& value : flag_values(report, "--out-root")) settings.out_root = value;
  return path_from(report, job_folder(report.job, settings) / report.point);
}

/// The files that a job has written, as far as reports in the folders above them tell.
class OwnOutputs {
 public:
  explicit OwnOutputs(const report::Report& fresh) : fresh_(fresh) {}

  /// `file` has no links in its folders.
  bool contains(const std::string& file) {
    for (auto slash = file.find('/'); slash != file.npos; slash = file.find('/', slash + 1)) {
      if (written_in(file.substr(0, slash + 1)).contains(file.substr(slash + 1))) return true;
    }
    return false;
  }

 private:
  const std::unordered_set<std::string>& written_in(const std::string& name) {
    const auto [entry, is_new] = folders_.try_emplace(name);
    if (!is_new) return entry->second;
    const fs::path folder = fs::path(name).parent_path();
    const std::string text = results::read_report(folder).value_or("");
    const auto stored = report::from_json(text);
    const auto listing = results::listing_of(text);
    const bool is_failure = stored && stored->error;
    if (listing && stored &&
        is_same_job(*stored, is_failure ? folder.parent_path() : folder, fresh_)) {
      entry->second = {results::report_name};
      for (const auto& file : listing->outputs) entry->second.insert(file.path);
      for (const auto& file : listing->leftovers) entry->second.insert(file.path);
    }
    return entry->second;
  }

  const report::Report& fresh_;
  std::unordered_map<std::string, std::unordered_set<std::string>> folders_;
};

std::string changed_results(const report::Report& stored, const fs::path& folder,
                            const std::vector<std::string>& outputs) {
  results::Files files;
  for (const report::File& file : stored.outputs) files.push_back({file.path, file.checksum});
  const std::vector<std::string> paths = results::paths_in(files);
  if (std::unordered_set(paths.begin(), paths.end()) !=
      std::unordered_set(outputs.begin(), outputs.end())) {
    return "its outputs have other names now";
  }
  const auto damaged = results::first_damaged(folder, files);
  return damaged ? fmt::format("its output {} is missing or has changed", *damaged) : "";
}

}  // namespace

std::string stored_text(const report::Report& report) {
  return to_json(report, report::Layout::indented) + '\n';
}

std::optional<report::Report> stored_report(const fs::path& folder) {
  auto report = report::from_json(results::read_report(folder).value_or(""));
  // Release 1.0 kept the spelling of swept values only in the point's name.
  if (report && report->provenance.is_of_release_1_0()) take_spellings_from_name(*report);
  return report;
}

std::optional<report::Report> latest_report(const fs::path& folder) {
  auto failure = stored_report(folder / results::failed_name);
  return failure ? failure : stored_report(folder);
}

bool is_same_job(const report::Report& stored, const fs::path& folder,
                 const report::Report& fresh) {
  const fs::path then = path_from(stored, stored.job);
  const fs::path now = path_from(fresh, fresh.job);
  std::error_code missing;
  // A name that is not UTF-8 was stored with replacements.
  const auto is_spelled_alike = [](const fs::path& first, const fs::path& second) {
    return report::json_string(first.native()) == report::json_string(second.native());
  };
  if (is_spelled_alike(then, now) || fs::equivalent(then, now, missing)) return true;

  const fs::path old_folder = folder_at_the_time(stored);
  if (!fs::equivalent(old_folder, folder, missing) &&
      is_spelled_alike(then.lexically_relative(old_folder),
                       now.lexically_relative(path_from(fresh, folder)))) {
    return true;
  }
  const auto& old_sources = stored.provenance.sources;
  const auto& sources = fresh.provenance.sources;
  return !fs::exists(then, missing) && !old_sources.empty() && !sources.empty() &&
         old_sources.front().checksum == sources.front().checksum;
}

void require_same_job(const report::Report& stored, const fs::path& folder,
                      const report::Report& fresh) {
  if (!is_same_job(stored, folder, fresh)) {
    throw invalid(
        "{} holds the results of another job, {}; choose another --out, or pass --overwrite to "
        "replace them",
        folder.string(), path_from(stored, stored.job).string());
  }
  if (!stored.point.empty() && !fresh.point.empty() && stored.point != fresh.point) {
    throw invalid(
        "{} holds the results of another point, {}, as happens on a disk that ignores letter "
        "case; list both values in the job's sweep, and move that folder",
        folder.string(), stored.point);
  }
}

results::Access access_for(const Request& request, const report::Report& fresh) {
  return {.overwrite = request.options.overwrite, .require_same_job = [&](const std::string& text) {
            const auto stored = report::from_json(text);
            if (stored) require_same_job(*stored, request.folder, fresh);
          }};
}

void require_no_own_outputs(const job::Text& pattern, std::span<const std::string> matches,
                            const fs::path& own_folder, const report::Report& fresh) {
  const auto resolved = [](const fs::path& folder) {
    std::error_code unknown;
    return (fs::weakly_canonical(fs::absolute(folder / ".", unknown), unknown) / "").native();
  };
  const std::string home = resolved(own_folder);
  OwnOutputs outputs(fresh);
  std::unordered_map<std::string, std::string> folders;
  const std::string* own = nullptr;
  bool is_fault = false;
  bool has_others = false;
  for (const std::string& match : matches) {
    const std::size_t name_start = match.rfind('/') + 1;
    const auto [folder, is_new] = folders.try_emplace(match.substr(0, name_start));
    if (is_new) folder->second = resolved(folder->first);
    const std::string file = folder->second + match.substr(name_start);
    const bool is_own =
        outputs.contains(file) || (!fresh.point.empty() && file == home + summary_name);
    if (is_own) own = &match;
    has_others |= !is_own;
    is_fault =
        (is_own && !own_folder.empty() && file.starts_with(home)) || (own != nullptr && has_others);
    if (is_fault) break;
  }
  if (!is_fault) return;
  throw invalid(
      "{} matches {}, which is an earlier output of this job; narrow the pattern, or keep the "
      "results apart from the inputs with --out",
      pattern.text, *own)
      .at(pattern.where);
}

std::string reason_to_run(
    const std::optional<report::Report>& stored, const fs::path& folder,
    const report::Report& fresh, const job::Job& job, const std::vector<std::string>& outputs,
    const std::function<std::optional<std::string>(const std::string&)>& plugin_version) {
  const auto failure = stored_report(folder / results::failed_name);
  if (!stored || stored->status != Status::ok) {
    return std::string(failure ? "its last run failed" : not_run_yet);
  }
  if (std::string text = first_difference(*stored, fresh, job); !text.empty()) return text;
  // Where the same work has since come out wrong, the earlier success may have been luck.
  if (failure && failure->status == Status::wrong &&
      first_difference(*failure, fresh, job).empty()) {
    return "its last run came out wrong";
  }
  for (const report::PluginVersion& plugin : stored->provenance.plugins) {
    const std::optional<std::string> now = plugin_version(plugin.name);
    if (now == plugin.version) continue;
    return fmt::format("the plugin '{}' had version {}, and {}", plugin.name, plugin.version,
                       now ? "has " + *now : "is missing");
  }
  return changed_results(*stored, folder, outputs);
}

void store_failure(report::Report& report, const std::function<void(const std::string&)>& publish) {
  const auto error = error_from([&] { publish(stored_text(report)); });
  if (!error) return;
  report.outputs.clear();
  if (std::string_view(error->what()) == report.error->what()) return;
  report.warnings.push_back(fmt::format("nothing was saved under failed/: {}", error->what()));
}

void store_failure(report::Report& report, const Request& request) {
  report.outputs.clear();
  if (request.folder.empty()) return;
  store_failure(report, [&](const std::string& text) {
    results::publish_failure(request.folder, access_for(request, report), text);
  });
}

}  // namespace flowrun::batch
