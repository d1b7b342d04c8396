#include "ir/verify.hpp"

#include <fmt/core.h>

#include <optional>
#include <stdexcept>

namespace flowrun::ir {
namespace {

using Operand = std::optional<DType>;

bool is_index(Operand type) { return type == DType::int32 || type == DType::int64; }
bool is_word(DType type) { return type == DType::uint32 || type == DType::uint64; }

bool has_valid_types(flowrun_opcode opcode, DType type, Operand a, Operand b, Operand c) {
  const bool unary = a == type && !b;
  const bool binary = a == type && b == type;
  switch (opcode) {
    case FLOWRUN_OP_CONST:
    case FLOWRUN_OP_PARAM:
    case FLOWRUN_OP_LOAD:
    case FLOWRUN_OP_FILTERED: return !a;
    case FLOWRUN_OP_INDEX: return is_index(type);
    case FLOWRUN_OP_GATHER: return is_index(a);
    case FLOWRUN_OP_RANDOM: return is_word(type) && a == DType::uint64 && b == DType::uint32;
    case FLOWRUN_OP_CAST: return a.has_value();
    case FLOWRUN_OP_BITCAST:
      return a && size_of(*a) == size_of(type) && a != DType::boolean && type != DType::boolean;
    case FLOWRUN_OP_SELECT: return a == DType::boolean && b == type && c == type;
    case FLOWRUN_OP_CHECK: return a == type && b == DType::boolean;
    case FLOWRUN_OP_COMMIT: return unary;
    case FLOWRUN_OP_NEG:
    case FLOWRUN_OP_ABS: return unary && type != DType::boolean;
    case FLOWRUN_OP_MULHI: return binary && is_word(type);
    case FLOWRUN_OP_NOT: return unary && !is_float(type);
    case FLOWRUN_OP_SHL:
    case FLOWRUN_OP_SHR: return binary && is_integer(type);
    case FLOWRUN_OP_DIV:
    case FLOWRUN_OP_ATAN2:
    case FLOWRUN_OP_HYPOT: return binary && is_float(type);
    default: break;
  }
  if (opcode >= FLOWRUN_OP_SQRT) return unary && is_float(type);
  if (opcode >= FLOWRUN_OP_LT) return type == DType::boolean && a && a == b;
  if (opcode >= FLOWRUN_OP_AND) return binary && !is_float(type);
  return binary && type != DType::boolean;
}

bool has_valid_access(const Program& program, const Instruction& instruction,
                      std::span<const ArrayType> arrays) {
  const Access& access = program.accesses.at(instruction.immediate);
  if (access.strides.size() != program.extents.size()) return false;
  if (instruction.opcode == FLOWRUN_OP_INDEX || instruction.opcode == FLOWRUN_OP_RANDOM) {
    return access.array == none;
  }
  if (access.array >= arrays.size() || arrays[access.array].dtype != instruction.dtype) {
    return false;
  }
  const Reach reach = reach_of(access, program.extents);
  return access.shift || (reach.lowest >= 0 && reach.highest < arrays[access.array].count());
}

}  // namespace

Reach reach_of(const Access& access, const Shape& extents) {
  Reach reach{access.offset, access.offset + access.span - 1};
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    const std::int64_t distance = access.strides[axis] * (extents[axis] - 1);
    (distance < 0 ? reach.lowest : reach.highest) += distance;
  }
  return reach;
}

void verify(const Program& program, std::span<const ArrayType> arrays) {
  if (element_count(program.extents) <= 0) throw std::logic_error("a program has no indices");
  for (ValueId value = 0; value < program.instructions.size(); ++value) {
    const Instruction& instruction = program.instructions[value];
    const auto operand = [&](ValueId other) -> Operand {
      return other < value ? Operand(program.dtype_of(other)) : std::nullopt;
    };
    const bool typed =
        has_valid_types(instruction.opcode, instruction.dtype, operand(instruction.a),
                        operand(instruction.b), operand(instruction.c));
    if (!typed || (has_access(instruction) && !has_valid_access(program, instruction, arrays))) {
      throw std::logic_error(fmt::format("instruction {} (opcode {}, {}) has a wrong {}", value,
                                         instruction.opcode, name_of(instruction.dtype),
                                         typed ? "access" : "operand"));
    }
  }
}

}  // namespace flowrun::ir
