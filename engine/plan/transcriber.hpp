// Copies instructions from one program into another.
#pragma once

#include "plan/coordinates.hpp"

namespace flowrun::plan {

using Coordinates = std::vector<ir::Access>;

/// `at` gives the index at which to evaluate the copies, where that is not the same one.
class Transcriber {
 public:
  Transcriber(const ir::Program& from, ir::ProgramBuilder& to, const Coordinates* at = nullptr)
      : from_(from), to_(to), at_(at) {}

  void copy(ir::Instruction instruction) {
    for (ir::ValueId* operand : {&instruction.a, &instruction.b, &instruction.c}) {
      if (*operand != ir::none) *operand = values_[*operand];
    }
    if (ir::has_access(instruction)) {
      stand_in(to_.access(instruction.opcode, instruction.dtype,
                          moved(from_.accesses[instruction.immediate]), instruction.a,
                          instruction.b));
    } else if (instruction.opcode == FLOWRUN_OP_PARAM) {
      stand_in(to_.param(instruction.dtype, from_.params[instruction.immediate]));
    } else {
      stand_in(to_.add(instruction));
    }
  }

  /// Takes a value of the new program for the next instruction.
  void stand_in(ir::ValueId value) { values_.push_back(value); }

  [[nodiscard]] ir::ValueId operator[](ir::ValueId old) const { return values_[old]; }

 private:
  [[nodiscard]] ir::Access moved(ir::Access access) const {
    if (at_ == nullptr) return access;
    const ir::Access address = address_from(*at_, access.strides);
    access.offset += address.offset;
    access.strides = address.strides;
    return access;
  }

  const ir::Program& from_;
  ir::ProgramBuilder& to_;
  const Coordinates* at_;
  std::vector<ir::ValueId> values_;
};

}  // namespace flowrun::plan
