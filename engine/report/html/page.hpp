// report.html: one file that needs nothing beside it, and names no host, user or absolute path.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "report/report.hpp"

namespace flowrun::report::html {

struct Run {
  Report report;
  std::filesystem::path folder;  ///< of its outputs
  bool is_stale = false;  ///< a point from another version of the job, its kernels or its inputs
};

/// Each run in full, the latest first. There is at least one.
std::string run_page(std::vector<Run> runs);

/// A table and plots of a sweep's points, or of several jobs, and one of them in full.
/// `summary` is the run of a sweep's `summary`.
std::string batch_page(std::vector<Run> runs, std::optional<Run> summary = {});

}  // namespace flowrun::report::html
