// What a run's results depend on: recorded in its report, and compared by --resume and summary.csv.
#pragma once

#include <chrono>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "formats/io/file.hpp"
#include "graph/blueprint.hpp"
#include "report/report.hpp"

namespace flowrun::batch {

/// "stat:...", of a file's size and times. No program can set its change time back.
std::string checksum_of_stamp(const formats::Stamp& stamp);

/// Remembers files' checksums, so that each is read again only once it has changed.
struct ChecksumCache {
  /// By path: the checksum of the stamp, and that of the content.
  std::unordered_map<std::string, std::pair<std::string, std::string>> known;
  std::int64_t changes = 0;  ///< to files that were known

  std::string checksum_of(const std::string& path, const formats::Stamp& stamp, bool by_content);
};

/// Adds kernels, headers and inputs to a first report, and gives it a fingerprint unless one of
/// them has changed since `opened`, when the blueprint began to read. Returns the inputs' stamps.
std::vector<formats::Stamp> record_sources(const job::Job& job, const graph::Blueprint& blueprint,
                                           std::chrono::system_clock::time_point opened,
                                           ChecksumCache& cache, report::Report& report);

/// Throws an Error for a file that no longer has the size and date of its stamp.
void require_unchanged(const std::vector<std::string>& paths,
                       const std::vector<formats::Stamp>& stamps);

/// One source for all files of a glob, in whatever order they come.
report::Source glob_source(const std::string& pattern, std::span<const std::string> paths,
                           bool by_content, ChecksumCache& cache);

/// The params that the job writes into a path or a name, where `1.1` is not `1.10`.
std::unordered_set<std::string> params_in_names(const job::Job& job);

bool is_same_param(const report::Param& first, const report::Param& second,
                   const std::unordered_set<std::string>& in_names);

/// Whether the job's stages, inputs, checks and outputs are the same in both.
bool is_same_content(const report::Report& stored, const report::Report& fresh);

/// What the report's command gives for a flag such as "--out", in order.
std::vector<std::string> flag_values(const report::Report& report, std::string_view flag);

/// Says what decides the results and differs between a stored report and that of a run about to
/// start: "the input x.npy has changed". Empty where nothing does.
std::string first_difference(const report::Report& stored, const report::Report& fresh,
                             const job::Job& job);

}  // namespace flowrun::batch
