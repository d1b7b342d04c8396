// Policy `tune`: times the launches once, and remembers the fastest in the user's cache.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "kernel/prepared_kernel.hpp"

namespace flowrun::kernel {

class Tuner {
 public:
  /// `kernel` tells one kernel on one device from all others. There is at least one launch.
  Tuner(const std::string& kernel, std::vector<Launch> launches);

  /// What an earlier run found.
  [[nodiscard]] std::optional<Launch> recall() const;

  /// `seconds_of` runs the kernel once.
  Launch tune(const std::function<double(const Launch&)>& seconds_of) const;

 private:
  void remember(const Shape& local) const;

  std::vector<Launch> launches_;
  std::optional<std::filesystem::path> file_;
};

}  // namespace flowrun::kernel
