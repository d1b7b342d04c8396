// Progress on standard error: a bar on a terminal, and elsewhere a line now and then.
#pragma once

#include <string>

#include "batch/worker.hpp"

namespace flowrun::cli {

/// Follows one count, and learns its rate.
class Meter {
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

class ProgressBar {
 public:
  ProgressBar();

  /// Of the tasks of the batch, and within the current one.
  void show(const batch::Progress& tasks, const batch::Progress& within);
  /// Call before anything else is printed.
  void erase();

 private:
  void draw(const Meter& meter);

  bool on_terminal_;
  bool is_drawn_ = false;
  double next_showing_;
  Meter tasks_;
  Meter within_;
};

}  // namespace flowrun::cli
