// The file of --trace, which has all tasks of a batch on one time axis.
#pragma once

#include <filesystem>
#include <fstream>
#include <vector>

#include "batch/board.hpp"
#include "report/report.hpp"

namespace flowrun::batch {

class TraceFile {
 public:
  /// Opens it now, so that a bad path costs no run. Throws an Error rather than replace a file that
  /// is no trace, as in `flowrun --trace a.yaml b.yaml`.
  TraceFile(std::filesystem::path path, bool overwrite);

  /// For a task that began at `start`, as steady_seconds() counts, and has just ended.
  void add_task(const std::string& name, double start, const std::vector<report::Span>& spans);

  /// Throws an Error where the write fails.
  void close();

 private:
  std::filesystem::path path_;
  std::ofstream file_;
  double origin_ = steady_seconds();
  std::vector<report::Span> spans_;
};

}  // namespace flowrun::batch
