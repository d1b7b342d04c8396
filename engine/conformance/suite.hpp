// The conformance suite: does a backend do what <flowrun/plugin.h> says? It can run in child
// processes, so that a plugin that crashes or hangs is only found wrong.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "backend/context.hpp"

namespace flowrun::conformance {

/// In the order in which one outweighs another when several cases share a primitive and a dtype.
enum class Verdict : std::uint8_t { refused, passed, wrong };

std::string_view name_of(Verdict verdict);

struct Finding {
  Verdict verdict = Verdict::passed;
  std::string detail;  ///< what was wrong, or what was refused and why
};

struct Case {
  std::string primitive;       ///< or "calls", for the rules that hold for every backend
  std::optional<DType> dtype;  ///< none for "calls"
  std::string title;
  std::function<Finding(backend::Context&)> attempt;

  /// "reduce float32: long sums"
  [[nodiscard]] std::string name() const;
  /// Whatever the backend throws becomes part of the finding.
  [[nodiscard]] Finding run(backend::Context& context) const;
};

/// `full` needs several work-groups and threads; `small` is for a simulator such as Oclgrind.
enum class Scale : std::uint8_t { full, small };

std::vector<Case> all_cases(Scale scale);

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
