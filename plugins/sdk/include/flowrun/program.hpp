// Copies of what a primitive points to, which outlive the call that carried it.
#pragma once

#include <flowrun/plugin.h>

#include <flowrun/dtype.hpp>
#include <flowrun/status.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace flowrun::sdk {

template <class T>
std::vector<T> copy_of(const T* first, size_t count) {
  return {first, first + count};
}

// The primitive's own struct: detail_of<flowrun_map>(primitive) where its name is "map".
template <class Detail>
const Detail& detail_of(const flowrun_primitive& primitive) {
  return *static_cast<const Detail*>(primitive.detail);
}

inline bool is_named(const flowrun_primitive& primitive, std::string_view name) {
  return primitive.name == name;
}

constexpr bool is_known(flowrun_opcode opcode) { return !opcode_traits(opcode).name.empty(); }

struct Program {
  std::vector<int64_t> extents;
  std::vector<flowrun_instruction> instructions;
  std::vector<flowrun_access> accesses;

  Program() = default;
  // Refuses a program with an opcode, a flag or a dtype that is newer than this header.
  explicit Program(const flowrun_program& program)
      : extents(copy_of(program.extents, program.rank)),
        instructions(copy_of(program.instructions, program.instruction_count)),
        accesses(copy_of(program.accesses, program.access_count)) {
    for (const flowrun_instruction& instruction : instructions) {
      require_known(instruction.dtype);
      if (!is_known(instruction.opcode) || (instruction.flags & ~FLOWRUN_CHECKED) != 0) {
        throw Refused("opcode " + std::to_string(instruction.opcode) + " with flags " +
                      std::to_string(instruction.flags) + " is unknown here");
      }
    }
  }

  size_t rank() const { return extents.size(); }
  flowrun_dtype dtype_of(uint32_t value) const { return instructions[value].dtype; }

  // The number of indices in the space.
  int64_t size() const {
    int64_t count = 1;
    for (const int64_t extent : extents) count *= extent;
    return count;
  }

  bool has_checks() const {
    for (const flowrun_instruction& instruction : instructions) {
      if ((instruction.flags & FLOWRUN_CHECKED) != 0) return true;
    }
    return false;
  }
};

}  // namespace flowrun::sdk
