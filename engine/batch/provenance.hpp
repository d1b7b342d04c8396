// Which files a run depends on, and the fingerprint by which --resume knows the same work again.
#pragma once

#include <chrono>
#include <string>
#include <unordered_map>

#include "batch/settings.hpp"
#include "formats/io/file.hpp"
#include "graph/blueprint.hpp"
#include "report/report.hpp"

namespace flowrun::batch {

/// Remembers files from one task to the next, so that a sweep reads each for its checksum once.
class Ledger {
 public:
  /// Fills the report's sources and fingerprint. Its params must be there already. A file that has
  /// changed since `opened`, when the blueprint began to read, leaves it without a fingerprint.
  void record(const job::Job& job, const graph::Blueprint& blueprint, const Settings& settings,
              std::chrono::system_clock::time_point opened, report::Report& report);

  /// Throws an Error for an input that is no longer as the last `record` found it.
  void require_unchanged(const graph::Blueprint& blueprint) const;

  /// Counts the changes to files that were read for their checksums before.
  [[nodiscard]] std::int64_t changes() const { return changes_; }

 private:
  struct Known {
    formats::Stamp stamp;
    std::string checksum;
  };

  const std::string& checksum_of(const std::string& path, const formats::Stamp& stamp);

  std::unordered_map<std::string, Known> checksummed_;
  std::vector<formats::Stamp> input_stamps_;
  std::int64_t changes_ = 0;
};

}  // namespace flowrun::batch
