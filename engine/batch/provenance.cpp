#include "batch/provenance.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/machine.hpp"
#include "core/text.hpp"
#include "formats/checksum.hpp"
#include "kernel/includes.hpp"
#include "report/json.hpp"

namespace flowrun::batch {
namespace {

namespace fs = std::filesystem;

/// Beyond this, reading the inputs a second time would show in a job's time.
constexpr std::int64_t most_bytes_checksummed = 16 << 20;
constexpr std::size_t most_files_checksummed = 1000;
constexpr std::size_t most_files_listed = 32;

void collect_headers(const ir::Block& block, std::set<fs::path>& files) {
  for (const ir::Node& node : block) {
    if (const auto* user = std::get_if<ir::Kernel>(&node.operation)) {
      const auto headers = kernel::resolve_includes(*user->call).headers;
      files.insert(headers.begin(), headers.end());
    }
    if (const ir::Block* body = body_of(node)) collect_headers(*body, files);
  }
}

std::vector<fs::path> code_files(const graph::Blueprint& blueprint) {
  std::set<fs::path> files(blueprint.kernel_files.begin(), blueprint.kernel_files.end());
  collect_headers(blueprint.graph.nodes, files);
  return {files.begin(), files.end()};
}

/// Names count, because outputs are named after them. Folders do not, so that a project can move.
std::string source_line(const report::Source& source) {
  return fmt::format("{} {}\n", fs::path(source.path).filename().string(), source.checksum);
}

/// The checksum of `text`, under the name of the method that `like` was made by.
std::string checksum_like(std::string_view like, std::string_view text) {
  const std::string checksum = formats::checksum_of_bytes(text);
  return std::string(like.substr(0, like.find(':'))) + checksum.substr(checksum.find(':'));
}

std::vector<report::Source> merged_by_folder(const std::vector<report::Source>& files) {
  std::map<std::string, std::vector<const report::Source*>> folders;
  for (const auto& file : files) folders[fs::path(file.path).parent_path() / "*"].push_back(&file);
  std::vector<report::Source> merged;
  for (const auto& [pattern, members] : folders) {
    std::string lines;
    std::int64_t bytes = 0;
    for (const report::Source* member : members) {
      lines += source_line(*member);
      bytes += member->bytes;
    }
    merged.push_back(
        {pattern, checksum_like(members.front()->checksum, lines), std::ssize(members), bytes});
  }
  return merged;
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

Ledger::Stamp Ledger::stamp_of(const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return {};
  const auto since_epoch = [](const timespec& time) {
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  };
  return {status.st_size, since_epoch(status.st_mtim), since_epoch(status.st_ctim)};
}

/// Returns their total size.
std::int64_t Ledger::refresh(const Paths& paths) {
  std::int64_t bytes = 0;
  for (const fs::path& path : paths) {
    const Known now{.stamp = stamp_of(path)};
    Known& known = files_.try_emplace(path, now).first->second;
    if (known.stamp != now.stamp) {
      known = now;
      ++changes_;
    }
    last_change_ = std::max(last_change_, now.stamp.changed);
    bytes += now.stamp.bytes;
  }
  return bytes;
}

std::vector<report::Source> Ledger::describe(const Paths& paths, bool by_content) {
  std::vector<report::Source> sources;
  for (const fs::path& path : paths) {
    auto& [stamp, checksum] = files_.at(path);
    if (by_content && checksum.empty()) checksum = formats::checksum_of_file(path);
    const std::string times =
        fmt::format("{} {} {}", stamp.bytes, stamp.modified.count(), stamp.changed.count());
    sources.push_back({path, by_content ? checksum : checksum_like("stat", times), 1, stamp.bytes});
  }
  return sources;
}

void Ledger::record(const job::Job& job, const graph::Blueprint& blueprint,
                    const Settings& settings, std::chrono::system_clock::time_point opened,
                    report::Report& report) {
  const Paths code = code_files(blueprint);
  const Paths& inputs = blueprint.input_files;
  last_change_ = {};
  refresh(code);
  const bool is_small =
      refresh(inputs) <= most_bytes_checksummed && inputs.size() <= most_files_checksummed;

  std::string text = deciding_text(job, settings, report);
  for (const std::string& path : blueprint.output_paths) text += path + '\n';
  std::vector<report::Source>& sources = report.provenance.sources;
  sources = {{job.path, formats::checksum_of_bytes(job.text), 1, std::ssize(job.text)}};
  for (auto files : {describe(code, true), describe(inputs, is_small)}) {
    for (const report::Source& file : files) text += source_line(file);
    if (files.size() > most_files_listed) files = merged_by_folder(files);
    sources.insert(sources.end(), files.begin(), files.end());
  }
  if (last_change_ <= opened.time_since_epoch()) {
    report.provenance.fingerprint = formats::checksum_of_bytes(text);
  }
}

void Ledger::require_unchanged(const graph::Blueprint& blueprint) const {
  for (const fs::path& path : blueprint.input_files) {
    const Stamp& before = files_.at(path).stamp;
    const Stamp now = stamp_of(path);
    if (now.bytes == before.bytes && now.modified == before.modified) continue;
    throw invalid("this input changed while the job ran; run it again once the file is complete")
        .at({path});
  }
}

}  // namespace flowrun::batch
