// What a sanitizer saw in one launch, grouped by fault, argument and line.
#pragma once

#include "kernel/arguments.hpp"

namespace flowrun::kernel {

class Findings {
 public:
  explicit Findings(std::span<const Argument> arguments);
  Findings(const Findings&) = delete;
  Findings& operator=(const Findings&) = delete;

  [[nodiscard]] const flowrun_finding_list& list() const { return list_; }

  /// Throws an Error that describes them, at the line of the first.
  void require_none() const;

 private:
  struct Group {
    std::string subject;  ///< "read out of bounds in 'samples'"
    Location where;
    bool may_follow = false;  ///< from another fault, as a stray read gives an uninitialised value
    std::int64_t count = 0;
    std::vector<std::string> examples;
  };

  void add(const flowrun_finding& finding);
  [[nodiscard]] std::string example_of(const flowrun_finding& finding) const;

  std::span<const Argument> arguments_;
  flowrun_finding_list list_;
  std::vector<Group> groups_;
};

}  // namespace flowrun::kernel
