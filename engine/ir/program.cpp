#include "ir/program.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

namespace flowrun::ir {
namespace {

template <class Item>
std::uint32_t find_or_append(std::vector<Item>& items, Item item) {
  const auto place = static_cast<std::uint32_t>(std::ranges::find(items, item) - items.begin());
  if (place == items.size()) items.push_back(std::move(item));
  return place;
}

bool walks_as_one(const Program& program, std::size_t outer, std::size_t inner) {
  return std::ranges::all_of(program.accesses, [&](const Access& access) {
    return access.strides[outer] == access.strides[inner] * program.extents[inner];
  });
}

template <class Item>
std::vector<Item> picked(const std::vector<Item>& items, const std::vector<std::size_t>& places) {
  std::vector<Item> chosen;
  chosen.reserve(places.size());
  for (const std::size_t place : places) chosen.push_back(items[place]);
  return chosen;
}

using Operand = std::optional<DType>;

bool is_index(Operand type) { return type == DType::int32 || type == DType::int64; }

bool is_among(DType type, sdk::Takes takes) {
  switch (takes) {
    case sdk::Takes::numbers: return type != DType::boolean;
    case sdk::Takes::floats: return is_float(type);
    case sdk::Takes::integers: return is_integer(type);
    case sdk::Takes::integers_or_bool: return !is_float(type);
    case sdk::Takes::words: return type == DType::uint32 || type == DType::uint64;
    case sdk::Takes::anything: break;
  }
  return true;
}

bool has_valid_types(flowrun_opcode opcode, DType type, Operand a, Operand b, Operand c) {
  const sdk::OpcodeTraits& traits = sdk::opcode_traits(opcode);
  const int given = (a ? 1 : 0) + (b ? 1 : 0) + (c ? 1 : 0);
  if (traits.name.empty() || given != traits.operands || (given > 0 && !a)) return false;
  if (a && !is_among(*a, traits.takes)) return false;
  switch (opcode) {
    case FLOWRUN_OP_INDEX: return is_index(type);
    case FLOWRUN_OP_GATHER: return is_index(a);
    case FLOWRUN_OP_RANDOM:
      return is_among(type, sdk::Takes::words) && a == DType::uint64 && b == DType::uint32;
    case FLOWRUN_OP_CAST: return true;
    case FLOWRUN_OP_BITCAST: return size_of(*a) == size_of(type) && type != DType::boolean;
    case FLOWRUN_OP_SELECT: return a == DType::boolean && b == type && c == type;
    case FLOWRUN_OP_CHECK: return a == type && b == DType::boolean;
    default: break;
  }
  if (traits.kind == sdk::OpcodeKind::comparison) return type == DType::boolean && a == b;
  return a.value_or(type) == type && b.value_or(type) == type;
}

bool has_valid_access(const Program& program, const Instruction& instruction, Types arrays) {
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

std::string access_text(const Access& access) {
  std::string text = access.array == none ? "" : fmt::format("a{} ", access.array);
  text += "by " + flowrun::to_text(access.strides);
  if (access.offset != 0) text += fmt::format(" from {}", access.offset);
  if (access.shift) text += " moved " + to_text(access.shift);
  if (access.span != 1) text += fmt::format(" over {}", access.span);
  return text;
}

}  // namespace

bool Program::can_trap() const {
  return std::ranges::any_of(instructions, [](const auto& each) { return each.site != none; });
}

bool Program::reads_counter(std::uint32_t counter) const {
  const auto reads = [&](const Varying& number) { return number.reads(counter); };
  return std::ranges::any_of(params, reads) || std::ranges::any_of(accesses, reads, &Access::shift);
}

int Program::arithmetic() const {
  int sum = 0;
  for (const Instruction& each : instructions) sum += sdk::opcode_traits(each.opcode).cost;
  return sum;
}

double Program::work() const {
  return (2 + arithmetic()) * static_cast<double>(element_count(extents));
}

void Program::cut(const Slab& slab) {
  extents[slab.axis] = slab.count;
  for (Access& access : accesses) access.offset += slab.start * access.strides[slab.axis];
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
  const bool compares = sdk::is_a(opcode, sdk::OpcodeKind::comparison);
  const DType dtype = compares ? DType::boolean : dtype_of(a);
  return add({.opcode = opcode, .dtype = dtype, .a = a, .b = b, .site = site});
}

ValueId ProgramBuilder::add(const Instruction& instruction) {
  return find_or_append(program_.instructions, instruction);
}

Reach reach_of(const Access& access, const Shape& extents) {
  Reach reach{access.offset, access.offset + access.span - 1};
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    const std::int64_t distance = access.strides[axis] * (extents[axis] - 1);
    (distance < 0 ? reach.lowest : reach.highest) += distance;
  }
  return reach;
}

std::optional<Coordinates> coordinates_of(const Access& access, const Shape& extents,
                                          const Shape& shape) {
  // Walk from the lowest address, where every step is forward: the digits of each step then add up
  // to the index, provided that no axis ever carries into the next.
  Shape highest = unravel(reach_of(access, extents).lowest, shape);
  Coordinates coordinates;
  for (const std::int64_t start : highest) {
    coordinates.push_back({.offset = start, .strides = Strides(extents.size(), 0)});
  }
  for (std::size_t along = 0; along < extents.size(); ++along) {
    const std::int64_t steps = extents[along] - 1;
    if (steps == 0) continue;
    const bool backward = access.strides[along] < 0;
    const Shape digits = unravel(std::abs(access.strides[along]), shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      highest[axis] += digits[axis] * steps;
      coordinates[axis].strides[along] = backward ? -digits[axis] : digits[axis];
      if (backward) coordinates[axis].offset += digits[axis] * steps;
    }
  }
  highest.back() += access.span - 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (highest[axis] >= shape[axis]) return std::nullopt;
  }
  return coordinates;
}

Access address_from(const Coordinates& coordinates, const Strides& strides) {
  Access address{.strides = Strides(coordinates.front().strides.size(), 0)};
  for (std::size_t axis = 0; axis < coordinates.size(); ++axis) {
    address.offset += strides[axis] * coordinates[axis].offset;
    for (std::size_t along = 0; along < address.strides.size(); ++along) {
      address.strides[along] += strides[axis] * coordinates[axis].strides[along];
    }
  }
  return address;
}

bool covers(const Access& access, const Shape& extents, std::int64_t count) {
  if (access.shift || access.span != 1) return false;
  std::vector<std::pair<std::int64_t, std::int64_t>> steps;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    steps.emplace_back(std::abs(access.strides[axis]), extents[axis]);
  }
  std::ranges::sort(steps);
  std::int64_t covered = 1;
  for (const auto& [stride, extent] : steps) {
    if (stride <= covered) covered += stride * (extent - 1);
  }
  return covered >= count;
}

std::vector<std::size_t> join_axes(const std::vector<Program*>& programs,
                                   const std::vector<AxisKind>& kinds) {
  std::vector<std::size_t> kept;
  for (std::size_t axis = 0; axis < kinds.size(); ++axis) {
    const bool fixed = kinds[axis] == AxisKind::fixed;
    if (!fixed && programs[0]->extents[axis] == 1) continue;
    const bool joins = !fixed && !kept.empty() && kinds[kept.back()] == kinds[axis] &&
                       std::ranges::all_of(programs, [&](const Program* program) {
                         return walks_as_one(*program, kept.back(), axis);
                       });
    if (joins) {
      for (Program* program : programs) program->extents[axis] *= program->extents[kept.back()];
      kept.pop_back();
    }
    kept.push_back(axis);
  }
  for (Program* program : programs) {
    program->extents = picked(program->extents, kept);
    for (Access& access : program->accesses) access.strides = picked(access.strides, kept);
  }
  return kept;
}

void join_axes(Program& program) {
  const std::vector kinds(program.extents.size(), AxisKind::plain);
  if (join_axes({&program}, kinds).empty()) append_unit_axis(program);
}

void append_unit_axis(Program& program) {
  program.extents.push_back(1);
  for (Access& access : program.accesses) access.strides.push_back(0);
}

void verify(const Program& program, Types arrays) {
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

std::vector<std::string> lines_of(const Program& program) {
  std::vector<std::string> lines;
  for (const Instruction& instruction : program.instructions) {
    std::string line =
        fmt::format("v{} = {}{} {}", lines.size(), sdk::opcode_traits(instruction.opcode).name,
                    instruction.site == none ? "" : "!", name_of(instruction.dtype));
    if (has_access(instruction)) {
      line += ' ' + access_text(program.accesses[instruction.immediate]);
    } else if (instruction.opcode == FLOWRUN_OP_PARAM) {
      line += ' ' + to_text(program.params[instruction.immediate]);
    } else if (instruction.opcode == FLOWRUN_OP_GIVEN) {
      line += fmt::format(" {}", instruction.immediate);
    } else if (instruction.opcode == FLOWRUN_OP_CONST) {
      line += ' ' + flowrun::to_text(number_from(instruction.immediate, instruction.dtype));
    }
    for (const ValueId operand : {instruction.a, instruction.b, instruction.c}) {
      if (operand != none) line += fmt::format(" v{}", operand);
    }
    lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace flowrun::ir
