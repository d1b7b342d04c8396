// What tuning has found, kept in the user's cache. A file that is missing or damaged costs only the
// time to tune again.
#pragma once

#include <filesystem>

#include "kernel/trial_process.hpp"

namespace flowrun::kernel {

struct Trial {
  std::size_t candidate = 0;
  TrialResult result;

  [[nodiscard]] bool is_right() const { return result.status == Status::ok; }
};

/// The finished trials of a stage with the key `tune`.
class TrialLog {
 public:
  TrialLog(const ir::KernelCall& call, const backend::DeviceInfo& device);

  /// Reads what this or another run has found.
  void load(std::size_t candidates);
  void save() const;

  // These three save.

  void forget();
  /// The best trial is the choice from now on, and has yet to be checked.
  void finish();
  /// The choice has been right with the integer arguments that have this hash.
  void note_check(std::uint64_t integers);

  [[nodiscard]] bool was_checked_with(std::uint64_t integers) const;
  /// Null where none is right.
  [[nodiscard]] const Trial* best() const;

  std::vector<Trial> trials;
  bool is_finished = false;

 private:
  std::optional<std::filesystem::path> file_;
  std::vector<std::uint64_t> checks_;  ///< the latest last
};

/// Policy `tune`: times the launches once, and remembers the fastest.
class LocalSizeTuner {
 public:
  /// `kernel` tells one kernel on one device from all others. There is at least one launch.
  LocalSizeTuner(const std::string& kernel, std::vector<Launch> launches);

  /// What an earlier run found.
  [[nodiscard]] std::optional<Launch> recall() const;

  /// `seconds_of` runs the kernel once.
  Launch tune(const std::function<double(const Launch&)>& seconds_of) const;

 private:
  std::vector<Launch> launches_;
  std::optional<std::filesystem::path> file_;
};

}  // namespace flowrun::kernel
