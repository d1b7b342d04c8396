#include "batch/provenance.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/machine.hpp"
#include "core/text.hpp"
#include "formats/checksum.hpp"
#include "report/json.hpp"

namespace flowrun::batch {
namespace {

namespace fs = std::filesystem;

/// Beyond this, reading the inputs a second time would show in a job's time.
constexpr std::int64_t most_bytes_checksummed = 16 << 20;
constexpr std::size_t most_files_checksummed = 1000;
constexpr std::size_t most_files_listed = 32;

std::vector<std::string> code_files(const graph::Blueprint& blueprint) {
  const std::set<fs::path> files(blueprint.kernel_files.begin(), blueprint.kernel_files.end());
  return {files.begin(), files.end()};
}

/// A missing file has an empty stamp.
std::vector<formats::Stamp> stamps_of(const std::vector<std::string>& paths) {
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

/// No program can set a file's change time back.
std::string checksum_of_stamp(const formats::Stamp& stamp) {
  return checksum_like("stat",
                       fmt::format("{} {} {}", stamp.size, stamp.modified_ns, stamp.changed_ns));
}

/// Adds files to a report's sources, each by itself or those of a folder together. Returns a
/// checksum of them all.
std::string add_sources(const std::vector<std::string>& paths,
                        const std::vector<formats::Stamp>& stamps, const auto& checksum_of,
                        std::vector<report::Source>& sources) {
  const bool by_folder = paths.size() > most_files_listed;
  std::map<std::string, report::Source> folders;
  std::string all;
  for (std::size_t k = 0; k < paths.size(); ++k) {
    const std::string checksum = checksum_of(paths[k], stamps[k]);
    // Names count, because outputs are named after them. Folders do not, so that a project can
    // move.
    const std::size_t name_start = paths[k].rfind('/') + 1;
    const std::string line = paths[k].substr(name_start) + ' ' + checksum;
    all = formats::checksum_of_bytes(all + line);
    if (!by_folder) {
      sources.push_back({paths[k], checksum, 1, stamps[k].size});
      continue;
    }
    const std::string pattern = paths[k].substr(0, name_start) + '*';
    report::Source& folder =
        folders.try_emplace(pattern, report::Source{pattern, "", 0}).first->second;
    folder.checksum = checksum_like(checksum, folder.checksum + line);
    ++folder.files;
    folder.bytes += stamps[k].size;
  }
  for (auto& entry : folders) sources.push_back(std::move(entry.second));
  return all;
}

/// Budgets, timeouts and repeats are left out: they decide whether results come, not which.
std::string deciding_text(const job::Job& job, const Settings& settings,
                          const report::Report& report) {
  report::Report params{.params = report.params};
  return fmt::format("{}\n{}\n{}\n{} {} {} {}\n", version(),
                     formats::checksum_of_bytes(job.essence), to_json(params),
                     joined(settings.backends), settings.device.value_or(""), settings.cross_check,
                     settings.sanitize);
}

}  // namespace

const std::string& Ledger::checksum_of(const std::string& path, const formats::Stamp& stamp) {
  Known& known = checksummed_[path];
  if (known.checksum.empty() || known.stamp != stamp) {
    if (!known.checksum.empty()) ++changes_;
    known = {stamp, formats::checksum_of_file(path)};
  }
  return known.checksum;
}

void Ledger::record(const job::Job& job, const graph::Blueprint& blueprint,
                    const Settings& settings, std::chrono::system_clock::time_point opened,
                    report::Report& report) {
  const std::vector<std::string> code = code_files(blueprint);
  const std::vector<formats::Stamp> code_stamps = stamps_of(code);
  input_stamps_ = stamps_of(blueprint.input_files);
  const bool reads_inputs = are_small(input_stamps_);
  const auto by_content = [this](const std::string& path, const formats::Stamp& stamp) {
    return checksum_of(path, stamp);
  };
  const auto of_input = [&](const std::string& path, const formats::Stamp& stamp) {
    return reads_inputs ? by_content(path, stamp) : checksum_of_stamp(stamp);
  };

  std::vector<report::Source>& sources = report.provenance.sources;
  sources = {{job.path, formats::checksum_of_bytes(job.text), 1, std::ssize(job.text)}};
  std::string text = deciding_text(job, settings, report);
  text += add_sources(code, code_stamps, by_content, sources);
  text += add_sources(blueprint.input_files, input_stamps_, of_input, sources);
  for (const std::string& path : blueprint.output_paths) text += '\n' + path;

  const auto is_newer = [&](const formats::Stamp& stamp) {
    return std::chrono::nanoseconds(stamp.changed_ns) > opened.time_since_epoch();
  };
  if (std::ranges::none_of(code_stamps, is_newer) &&
      std::ranges::none_of(input_stamps_, is_newer)) {
    report.provenance.fingerprint = formats::checksum_of_bytes(text);
  }
}

void Ledger::require_unchanged(const graph::Blueprint& blueprint) const {
  for (std::size_t k = 0; k < input_stamps_.size(); ++k) {
    const std::string& path = blueprint.input_files[k];
    const formats::Stamp& before = input_stamps_[k];
    const auto now = formats::stamp_of(path);
    if (!now || now->size != before.size || now->modified_ns != before.modified_ns) {
      throw formats::changed_during_run(path);
    }
  }
}

}  // namespace flowrun::batch
