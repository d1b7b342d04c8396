// The instructions that take their value from outside the program: memory, the index, the launch.
//
// On a GPU `fetch` loads them ahead of `compute`. On a CPU they are read where they are used.
#pragma once

#include "render/layout.hpp"
#include "render/module.hpp"

namespace flowrun::opencl {

class Leaves {
 public:
  /// Adds the functions that compute addresses, whose names start with `prefix`.
  Leaves(Module& module, const sdk::Program& program, const Layout& layout,
         const std::string& prefix);

  /// An expression for the value in `lane`, or nothing for other instructions. For GATHER, the
  /// address that its operand is added to.
  [[nodiscard]] const std::string& operator[](std::size_t value) const { return values_[value]; }
  /// The members of Fetched.
  [[nodiscard]] const std::string& members() const { return members_; }
  /// The body of `fetch`.
  [[nodiscard]] const std::string& fetches() const { return fetches_; }

 private:
  std::string constant(std::uint32_t value);
  std::string accessed(std::uint32_t value);
  std::string member(std::uint32_t value, const char* type);

  Module& module_;
  const sdk::Program& program_;
  const Layout& layout_;
  const std::string& prefix_;
  std::vector<std::string> values_;
  std::string members_;
  std::string fetches_;
};

}  // namespace flowrun::opencl
