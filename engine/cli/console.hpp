// What a user sees of a batch: its progress, each task as it ends, and a closing summary.
#pragma once

#include <array>
#include <string>
#include <unordered_set>

#include "batch/batch.hpp"

namespace flowrun::cli {

/// Follows one count, and learns its rate.
class RateMeter {
 public:
  /// Starts afresh where this is another count than the last. `now` is in seconds.
  void update(const batch::Progress& progress, double now);

  [[nodiscard]] double fraction() const;
  /// For how long this count has been followed.
  [[nodiscard]] double seconds() const { return now_ - start_; }
  /// "clean 120/1000, 35.2/s, 25 s left"
  [[nodiscard]] std::string text() const;

 private:
  batch::Progress progress_;
  std::int64_t done_at_start_ = 0;
  double start_ = 0;
  double now_ = 0;
};

/// On standard error: a bar on a terminal, and elsewhere a line now and then.
class ProgressBar {
 public:
  ProgressBar();

  /// Of the tasks of the batch, and within the current one.
  void show(const batch::Progress& tasks, const batch::Progress& within);
  /// Call before anything else is printed.
  void erase();

 private:
  void draw(const RateMeter& meter);

  bool on_terminal_;
  bool is_drawn_ = false;
  double next_showing_;
  RateMeter tasks_;
  RateMeter within_;
};

class Console : public batch::Listener {
 public:
  /// Under `json`, standard output has the reports and nothing else.
  Console(const batch::Batch& batch, bool json);

  void progress(const batch::Progress& progress) override;
  void finished(const batch::Task& task, const report::Report& report) override;
  void abandoned(const batch::Task& task, const report::Report& report) override;
  void summarized(const batch::Entry& sweep, const report::Report& report) override;
  void complain(const Error& error) override;
  void warn(const std::string& warning) override;

  /// Sums up a batch of more than one task.
  void close();

 private:
  struct JobCounts {
    std::array<std::int64_t, 4> by_status{};
    std::int64_t resumed = 0;
    std::int64_t abandoned = 0;
    Status worst = Status::ok;
    bool has_shown_stages = false;
    bool has_shown_files = false;
    bool has_untold_errors = false;
    std::string places;                        ///< where the last point ran
    std::unordered_set<std::string> warnings;  ///< a sweep gives each once
    std::unordered_set<std::string> errors;    ///< likewise
    std::vector<std::string> failures;
  };

  [[nodiscard]] bool is_check() const { return batch_.settings.action != batch::Action::run; }
  void show_outcome(const batch::Entry& entry, const report::Report& report, JobCounts& job) const;
  [[nodiscard]] std::string heading(const report::Report& report) const;
  void log_warning(const std::string& warning) const;
  void log_warnings(const report::Report& report, JobCounts& job) const;
  [[nodiscard]] std::string closing_line(const batch::Entry& entry, const JobCounts& job) const;

  const batch::Batch& batch_;
  bool json_;
  std::vector<JobCounts> counts_;  ///< by entry
  std::int64_t tasks_done_ = 0;
  ProgressBar bar_;
};

}  // namespace flowrun::cli
