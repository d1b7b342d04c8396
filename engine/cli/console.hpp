// What a user sees of a batch: each task as it ends, and a closing summary.
#pragma once

#include <array>
#include <unordered_set>

#include "batch/execution.hpp"
#include "cli/progress_bar.hpp"

namespace flowrun::cli {

class Console : public batch::Listener {
 public:
  /// Under `json`, standard output has the reports and nothing else.
  Console(const batch::Batch& batch, bool json);

  void progress(const batch::Progress& progress) override;
  void finished(const batch::Task& task, const report::Report& report) override;
  void abandoned(const batch::Task& task, const report::Report& report) override;
  void complain(const Error& error) override;

  /// Sums up a batch of more than one task.
  void close();

 private:
  struct Tally {
    std::array<std::int64_t, 4> by_status{};
    std::int64_t resumed = 0;
    std::int64_t abandoned = 0;
    Status worst = Status::ok;
    bool has_shown_stages = false;
    std::unordered_set<std::string> warnings;  ///< a sweep gives each once
    std::vector<std::string> failures;
  };

  void show_outcome(const batch::Task& task, const report::Report& report, Tally& tally) const;
  [[nodiscard]] std::string heading(const batch::Task& task, const report::Report& report) const;
  [[nodiscard]] std::string closing_line(const batch::Entry& entry, const Tally& tally) const;

  const batch::Batch& batch_;
  bool json_;
  std::vector<Tally> tallies_;  ///< by entry
  std::int64_t tasks_done_ = 0;
  ProgressBar bar_;
};

}  // namespace flowrun::cli
