#include "ir/program.hpp"

#include <algorithm>

namespace flowrun::ir {
namespace {

template <class Item>
std::uint32_t find_or_append(std::vector<Item>& items, Item item) {
  const auto place = static_cast<std::uint32_t>(std::ranges::find(items, item) - items.begin());
  if (place == items.size()) items.push_back(std::move(item));
  return place;
}

}  // namespace

bool Program::can_trap() const {
  return std::ranges::any_of(instructions, [](const auto& each) { return each.site != none; });
}

bool has_access(const Instruction& instruction) {
  return instruction.opcode >= FLOWRUN_OP_INDEX && instruction.opcode <= FLOWRUN_OP_RANDOM;
}

ValueId ProgramBuilder::constant(DType dtype, const Number& value) {
  return add({.opcode = FLOWRUN_OP_CONST, .dtype = dtype, .immediate = cast_to(value, dtype)});
}

ValueId ProgramBuilder::param(DType dtype, const Varying& value) {
  return add({.opcode = FLOWRUN_OP_PARAM,
              .dtype = dtype,
              .immediate = find_or_append(program_.params, value)});
}

ValueId ProgramBuilder::access(flowrun_opcode opcode, DType dtype, Access access, ValueId a,
                               ValueId b) {
  for (std::size_t axis = 0; axis < extents().size(); ++axis) {
    if (extents()[axis] == 1) access.strides.at(axis) = 0;  // so that equal accesses compare equal
  }
  const std::uint32_t place = find_or_append(program_.accesses, std::move(access));
  return add({.opcode = opcode, .dtype = dtype, .a = a, .b = b, .immediate = place});
}

ValueId ProgramBuilder::index(std::size_t axis, DType dtype) {
  Strides strides(extents().size(), 0);
  strides.at(axis) = 1;
  return access(FLOWRUN_OP_INDEX, dtype, {.strides = std::move(strides)});
}

ValueId ProgramBuilder::cast(ValueId value, DType dtype, SiteId site) {
  if (dtype_of(value) == dtype) return value;
  return add({.opcode = FLOWRUN_OP_CAST, .dtype = dtype, .a = value, .site = site});
}

ValueId ProgramBuilder::select(ValueId condition, ValueId yes, ValueId no) {
  return add(
      {.opcode = FLOWRUN_OP_SELECT, .dtype = dtype_of(yes), .a = condition, .b = yes, .c = no});
}

ValueId ProgramBuilder::apply(flowrun_opcode opcode, ValueId a, ValueId b, SiteId site) {
  const bool compares = opcode >= FLOWRUN_OP_LT && opcode <= FLOWRUN_OP_NE;
  const DType dtype = compares ? DType::boolean : dtype_of(a);
  return add({.opcode = opcode, .dtype = dtype, .a = a, .b = b, .site = site});
}

ValueId ProgramBuilder::add(const Instruction& instruction) {
  return find_or_append(program_.instructions, instruction);
}

}  // namespace flowrun::ir
