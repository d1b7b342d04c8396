// The hidden file beside summary.csv. It has each row with the stamp of the report that it came
// from, so that a shard reads only the reports that are new, and the checksums of the sweep's
// tables, so that a file of the user's is never replaced.
#pragma once

#include <array>
#include <map>

#include "batch/batch.hpp"
#include "batch/provenance.hpp"

namespace flowrun::batch {

struct SummaryRow {
  std::string stamp;      ///< of the point's reports; empty where the row did not come from them
  std::size_t basis = 0;  ///< in SummaryIndex::bases
  std::vector<std::array<std::string, 3>> swept;  ///< each name, as written, and as JSON
  std::string status;
  std::string seconds;
  std::string metrics;                ///< the cells, each after its comma
  std::vector<std::string> booleans;  ///< the metrics whose 1 or 0 is true or false
  std::vector<std::string> tables;    ///< the checksum of each output under `collect`
  std::size_t warnings = 0;
  bool is_stale = false;
};

struct SummaryIndex {
  std::string owner;    ///< a report of the job, as JSON
  std::string content;  ///< of the job that the rows' cells were laid out for
  /// The checksums that each table may have: as it was last written, and before that.
  std::map<std::string, std::vector<std::string>> tables;
  /// What rows depend on besides their swept params, as reports in JSON. Most rows share one.
  std::vector<std::string> bases;
  std::map<std::string, SummaryRow> rows;
  decltype(ChecksumCache::known) checksums;
};

/// Nothing where it is missing or damaged. It can be built again from the points' reports.
std::optional<SummaryIndex> read_index(const std::filesystem::path& folder);
void write_index(const std::filesystem::path& folder, const SummaryIndex& index);

/// Changes with each run of the point in that folder. Empty where it has no report.
std::string stamp_of_point(const std::filesystem::path& folder);

/// The points that the last summary in this folder found stale, and that have not run since.
std::unordered_set<std::string> stale_points(const std::filesystem::path& folder);

/// summary.csv, and the tables of `collect`.
std::vector<std::string> table_names(const job::Job& job);

/// Whether the table of that name is there as flowrun wrote it.
bool is_own_table(const std::filesystem::path& folder, const std::string& name,
                  const SummaryIndex& index);

/// Throws an Error where the sweep's folder is another job's, or has one of table_names that
/// flowrun did not write as it is. `fresh` is the first report of any of its points.
void require_own_tables(const Entry& sweep, report::Report fresh,
                        const std::optional<SummaryIndex>& index);

}  // namespace flowrun::batch
