// Which files a run depends on, and the fingerprint by which --resume knows the same work again.
#pragma once

#include <chrono>
#include <string>
#include <unordered_map>

#include "batch/settings.hpp"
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

  /// Throws an Error for an input that is no longer as it was recorded.
  void require_unchanged(const graph::Blueprint& blueprint) const;

  /// Counts the changes to files that were recorded before; each one outdates kept results.
  [[nodiscard]] std::int64_t changes() const { return changes_; }

 private:
  struct Stamp {
    std::int64_t bytes = -1;
    std::chrono::nanoseconds modified{};
    std::chrono::nanoseconds changed{};  ///< which no program can set back
    bool operator==(const Stamp&) const = default;
  };
  struct Known {
    Stamp stamp;
    std::string checksum;  ///< empty until the file is read
  };
  using Paths = std::vector<std::filesystem::path>;

  static Stamp stamp_of(const std::filesystem::path& path);
  std::int64_t refresh(const Paths& paths);
  std::vector<report::Source> describe(const Paths& paths, bool by_content);

  std::unordered_map<std::string, Known> files_;
  std::chrono::nanoseconds last_change_{};
  std::int64_t changes_ = 0;
};

}  // namespace flowrun::batch
