// Runs the suite in child processes, so that a plugin that crashes or hangs is only found wrong.
#pragma once

#include <filesystem>

#include "conformance/suite.hpp"

namespace flowrun::conformance {

struct Identity {
  std::string name;
  std::vector<std::string> devices;
};

/// Throws an Error where the library is no plugin, or has no device.
Identity identify(const std::filesystem::path& library);

/// A finding for each case, in order; `progress` is told how many there are so far. After a crash
/// it goes on with the next case. After a hang it gives up, and returns fewer.
std::vector<Finding> run_isolated(const std::filesystem::path& library, std::size_t device,
                                  const std::vector<Case>& cases,
                                  const std::function<void(std::size_t)>& progress);

}  // namespace flowrun::conformance
