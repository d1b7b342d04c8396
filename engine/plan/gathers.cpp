#include "plan/gathers.hpp"

#include <algorithm>

#include "core/interval.hpp"
#include "ir/verify.hpp"
#include "plan/transcriber.hpp"

namespace flowrun::plan {
namespace {

Interval unwrapped_range(const ir::Program& program, const ir::Instruction& instruction,
                         const std::vector<Interval>& ranges) {
  if (!is_integer(instruction.dtype)) return interval_of(instruction.dtype);
  if (instruction.opcode == FLOWRUN_OP_CONST) {
    const auto value = std::get<Integer>(number_from(instruction.immediate, instruction.dtype));
    return {value, value};
  }
  if (instruction.opcode == FLOWRUN_OP_INDEX && !program.accesses[instruction.immediate].shift) {
    const ir::Reach reach = ir::reach_of(program.accesses[instruction.immediate], program.extents);
    return {reach.lowest, reach.highest};
  }
  if (instruction.a == ir::none) return interval_of(instruction.dtype);
  const Interval& a = ranges[instruction.a];
  if (instruction.opcode == FLOWRUN_OP_CAST) return a;
  return exact_interval(instruction.opcode, a,
                        instruction.b == ir::none ? a : ranges[instruction.b]);
}

std::vector<Interval> value_ranges(const ir::Program& program) {
  std::vector<Interval> ranges;
  for (const ir::Instruction& instruction : program.instructions) {
    const Interval range = unwrapped_range(program, instruction, ranges);
    const Interval all = interval_of(instruction.dtype);
    ranges.push_back(range.within(all) ? range : all);
  }
  return ranges;
}

}  // namespace

void narrow_gathers(const ir::ProgramUse& use) {
  const ir::Program& program = *use.program;
  if (std::ranges::count(program.instructions, FLOWRUN_OP_GATHER, &ir::Instruction::opcode) == 0) {
    return;
  }
  const std::vector<Interval> ranges = value_ranges(program);
  ir::ProgramBuilder builder(program.extents);
  Transcriber copied(program, builder);
  for (const ir::Instruction& instruction : program.instructions) {
    if (instruction.opcode != FLOWRUN_OP_GATHER) {
      copied.copy(instruction);
      continue;
    }
    ir::Access access = program.accesses[instruction.immediate];
    const auto within_span = [&](Integer distance) {
      return static_cast<std::int64_t>(std::clamp<Integer>(distance, 0, access.span - 1));
    };
    const std::int64_t lowest = within_span(ranges[instruction.a].low);
    access.span = within_span(ranges[instruction.a].high) - lowest + 1;
    access.offset += lowest;
    // A param, so that one compiled program serves every chunk.
    const auto start = std::make_shared<const ir::Varying::element_type>(
        [lowest](ir::Counters) { return Number(Integer{lowest}); });
    const ir::ValueId further =
        builder.apply(FLOWRUN_OP_SUB, copied[instruction.a],
                      builder.param(program.dtype_of(instruction.a), start));
    copied.stand_in(builder.access(FLOWRUN_OP_GATHER, instruction.dtype, access, further));
  }
  for (ir::ValueId* value : use.values) *value = copied[*value];
  *use.program = builder.program();
}

}  // namespace flowrun::plan
