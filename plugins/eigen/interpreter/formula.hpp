// A scalar program with its poison spelled out as ordinary values, so that checks run in vectors.
#pragma once

#include <array>
#include <flowrun/program.hpp>
#include <optional>
#include <span>
#include <vector>

#include "loops.hpp"

namespace flowrun::eigen {

inline constexpr std::uint32_t none = FLOWRUN_NONE;

/// A value of the program that its primitive takes.
struct Sink {
  std::uint32_t value = none;
  std::uint32_t mask = none;             ///< where this is false, the value's poison is ignored
  std::optional<flowrun_scalar> filler;  ///< and this, if given, takes the value's place
};

/// How poison is represented: as a bool, which is quick, or as the uint32 number of its origin.
enum class Poison : std::uint8_t { flag, origin };

/// No node is CHECK, COMMIT or BITCAST.
struct Node {
  Operation operation;
  std::array<std::uint32_t, 3> operands = {none, none, none};
  std::uint64_t immediate = 0;

  [[nodiscard]] flowrun_dtype dtype() const {
    return operation.fault ? flowrun_dtype{FLOWRUN_BOOL} : operation.dtype;
  }
};

struct Formula {
  std::vector<Node> nodes;             ///< each after its operands; some are not needed
  std::vector<std::uint32_t> results;  ///< one per sink
  std::uint32_t alarm = none;          ///< the poison that traps; none if there can be none
};

Formula spell_out(const sdk::Program& program, std::span<const Sink> sinks, Poison poison);

}  // namespace flowrun::eigen
