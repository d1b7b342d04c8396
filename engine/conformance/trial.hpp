// Launches a problem on one device, with guard bytes around every array.
#pragma once

#include "conformance/problem.hpp"
#include "ir/descriptor.hpp"

namespace flowrun::conformance {

/// What lies around each array, and in a result before the launch.
inline constexpr std::byte guard_byte{0xA5};

struct Observation {
  std::vector<HostArray> results;
  std::optional<flowrun_trap> trap;
  std::string misconduct;  ///< what was wrong whatever the right results are
};

class Launcher {
 public:
  /// Throws backend::Refusal where the backend does not take the primitive.
  Launcher(const Problem& problem, backend::Context& context);

  /// Launches that many times before it waits, each time into new arrays, which must all agree.
  Observation observe(const Trial& trial, int launches);

 private:
  /// One per slot, given the buffer of each ArrayId.
  std::vector<flowrun_binding> bind(const std::vector<void*>& buffers, ir::Counters counters) const;

  const Problem& problem_;
  backend::Context& context_;
  std::int64_t margin_;  ///< in elements, on both sides
  std::vector<ArrayType> arrays_;
  ir::Descriptor descriptor_;
  backend::Prepared prepared_;
};

}  // namespace flowrun::conformance
