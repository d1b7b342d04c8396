// The OpenCL C for instructions that compute from their operands.
#pragma once

#include <flowrun/program.hpp>

namespace flowrun::opencl {

/// Patterns in which {0}, {1} and {2} stand for the operands.
struct Operation {
  std::string value;
  std::string fails;  ///< where a checked instruction poisons; empty for never
};

Operation operation_of(const sdk::Program& program, const flowrun_instruction& instruction);

/// The name of the built-in function for a float instruction that takes many steps, or null.
const char* library_function(const sdk::Program& program, const flowrun_instruction& instruction);

}  // namespace flowrun::opencl
