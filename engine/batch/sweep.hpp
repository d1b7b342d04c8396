// The points of a sweep, and the names of their folders.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <unordered_set>

#include "job/job.hpp"
#include "report/report.hpp"

namespace flowrun::batch {

/// "sigma=2,cut=0.1": one path component whatever the values hold, and another for other values,
/// also on a Windows share or an exFAT disk.
class PointNames {
 public:
  PointNames() = default;
  /// `other_axes` has further values, of points that other runs may put into the same folder.
  PointNames(const job::Job& job, const std::vector<job::SweepAxis>& other_axes,
             std::filesystem::path folder);

  /// For these values of the axes, as they were written. Empty where nothing is swept.
  [[nodiscard]] std::string of(const std::vector<std::string>& values) const;

 private:
  struct Axis {
    std::string name;
    std::size_t hidden = 0;  ///< the length of a glob's fixed folders, which names leave out
    std::unordered_set<std::string> case_twins;  ///< values that differ from another only in case
  };

  std::vector<Axis> axes_;
  std::filesystem::path folder_;
  mutable std::optional<std::unordered_set<std::string>> existing_;  ///< listed on first need
};

/// Sets the `written` of its swept params from the name of its point, where that has them whole.
void take_spellings_from_name(report::Report& report);

/// The names in a folder, in no order. None where it is missing.
std::vector<std::string> names_in(const std::filesystem::path& folder);

}  // namespace flowrun::batch
