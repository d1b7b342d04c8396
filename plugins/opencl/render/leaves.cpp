#include "render/leaves.hpp"

#include <algorithm>

namespace flowrun::opencl {
namespace {

std::int64_t reach_of(const sdk::Program& program, const flowrun_access& access) {
  std::int64_t reach = access.span;
  for (std::size_t axis = 0; axis < program.rank(); ++axis) {
    reach += std::abs(access.strides[axis]) * (program.extents[axis] - 1);
  }
  return reach;
}

}  // namespace

Leaves::Leaves(Module& module, const sdk::Program& program, const Layout& layout,
               const std::string& prefix)
    : module_(module), program_(program), layout_(layout), prefix_(prefix) {
  for (std::size_t number = 0; number < program.accesses.size(); ++number) {
    const flowrun_access& access = program.accesses[number];
    module.cover(reach_of(program, access));
    module.add(layout.address_function(fmt::format("{}address_{}", prefix, number),
                                       strides_of(program, access)));
  }
  for (const flowrun_instruction& instruction : program.instructions) {
    const auto value = static_cast<std::uint32_t>(values_.size());
    switch (instruction.opcode) {
      case FLOWRUN_OP_CONST: values_.push_back(constant(value)); break;
      case FLOWRUN_OP_PARAM:
        values_.push_back(module.param(instruction.dtype, instruction.immediate));
        break;
      case FLOWRUN_OP_FILTERED: values_.emplace_back("in->filtered[lane]"); break;
      case FLOWRUN_OP_INDEX:
      case FLOWRUN_OP_LOAD:
      case FLOWRUN_OP_GATHER:
      case FLOWRUN_OP_RANDOM: values_.push_back(accessed(value)); break;
      default: values_.emplace_back();
    }
  }
}

// Integers, divisors and exponents are worth the compiler's knowing. Floats and seeds are not.
std::string Leaves::constant(std::uint32_t value) {
  const auto is_used_so = [&](const auto& predicate) {
    return std::ranges::any_of(program_.instructions, predicate);
  };
  const bool is_divisor_or_exponent = is_used_so([&](const flowrun_instruction& user) {
    return user.b == value && sdk::is_a(user.opcode, sdk::OpcodeKind::division);
  });
  const bool is_seed = is_used_so([&](const flowrun_instruction& user) {
    return user.opcode == FLOWRUN_OP_RANDOM && user.a == value;
  });
  const flowrun_instruction& instruction = program_.instructions[value];
  if (is_divisor_or_exponent || !(is_seed || sdk::is_float(instruction.dtype))) {
    return literal(instruction.dtype, instruction.immediate);
  }
  return module_.constant(instruction.dtype, instruction.immediate);
}

std::string Leaves::member(std::uint32_t value, const char* type) {
  members_ += fmt::format("  {} v{}[LANES];\n", type, value);
  return fmt::format("in->v{}", value);
}

std::string Leaves::accessed(std::uint32_t value) {
  const flowrun_instruction& instruction = program_.instructions[value];
  const flowrun_access& access = program_.accesses[instruction.immediate];
  const Strides strides = strides_of(program_, access);
  const std::int64_t alignment = module_.slots()[access.slot].alignment;
  const bool is_cpu = module_.target().is_cpu;
  const char* type = type_name(instruction.dtype);

  // Lanes past a row's end repeat the first, so that they compute nothing but what exists.
  const std::string lane = is_cpu ? "lane" : "(whole || lane < at.count ? lane : 0)";
  const std::string start =
      fmt::format("{}address_{}(at.outer, at.row, at.column", prefix_, instruction.immediate);
  const std::optional<std::int64_t> step = layout_.lane_step(strides);
  const std::string address = step ? fmt::format("{}) + (Index){} * {}", start, lane, *step)
                                   : fmt::format("{} + {})", start, lane);
  std::string element = address;
  std::string whole_pack;
  if (instruction.opcode == FLOWRUN_OP_INDEX) {
    element = fmt::format("({})((ulong){} + ({}))", type, module_.offset(access.slot), address);
  } else if (instruction.opcode == FLOWRUN_OP_GATHER) {
    type = "Index";
  } else if (instruction.opcode == FLOWRUN_OP_LOAD) {
    const std::string input = module_.input(access.slot);
    element = fmt::format("{}[{}]", input, address);
    if (!is_cpu && layout_.lanes > 1 && layout_.is_packed(strides, alignment, layout_.lanes)) {
      whole_pack = fmt::format("LOAD_PACK({}, in->v{}, {} + {}))", type, value, input, start);
    }
  } else {
    module_.require("random.cl");
    const std::string seed = fmt::format("{}, {}, {}", values_[instruction.a],
                                         values_[instruction.b], module_.offset(access.slot));
    element = fmt::format("random_{}({} + {})", type, seed, address);
    if (layout_.is_packed(strides, alignment, 16 / bytes_of(instruction.dtype))) {
      whole_pack =
          fmt::format("random_lanes_{}(in->v{}, {} + {}), at.count);", type, value, seed, start);
    }
  }
  if (is_cpu && whole_pack.empty()) return element;
  const std::string lanes = member(value, type);
  if (!whole_pack.empty()) fetches_ += fmt::format("  if (whole) {{ {} }} else\n", whole_pack);
  fetches_ += fmt::format("  EACH_LANE(lane, at) {}[lane] = {};\n", lanes, element);
  return lanes + "[lane]";
}

}  // namespace flowrun::opencl
