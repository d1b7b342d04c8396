#include "plan/substitute.hpp"

#include <algorithm>

#include "plan/evaluate_at.hpp"
#include "plan/transcriber.hpp"

namespace flowrun::plan {
namespace {

bool substitute_in(const ir::ProgramUse& use, const Definition& definition) {
  const ir::Program& reader = *use.program;
  ir::ProgramBuilder builder(reader.extents);
  Transcriber outer(reader, builder);
  for (const ir::Instruction& instruction : reader.instructions) {
    if (!ir::has_access(instruction) ||
        reader.accesses[instruction.immediate].array != definition.array) {
      outer.copy(instruction);
      continue;
    }
    const ir::Access& access = reader.accesses[instruction.immediate];
    const bool gathers = instruction.opcode == FLOWRUN_OP_GATHER;
    const auto at = gathers || access.shift
                        ? std::nullopt
                        : coordinates_of(access, reader.extents, definition.program.extents);
    if (!at) {
      if (!definition.carries_traps) return false;
      const ir::ValueId further = gathers ? outer[instruction.a] : ir::none;
      outer.stand_in(evaluate_at(definition, access, further, builder));
      continue;
    }
    Transcriber inner(definition.program, builder, &*at);
    for (const ir::Instruction& each : definition.program.instructions) inner.copy(each);
    const ir::ValueId value = inner[definition.value];
    outer.stand_in(definition.commits ? builder.apply(FLOWRUN_OP_COMMIT, value) : value);
  }
  for (ir::ValueId* value : use.values) *value = outer[*value];
  *use.program = builder.program();
  return true;
}

}  // namespace

std::optional<ir::Primitive> substitute(ir::Primitive reader, const Definition& definition) {
  if (std::ranges::count(ir::dense_operands(reader), definition.array) != 0) return std::nullopt;
  for (const ir::ProgramUse& use : ir::programs_of(reader)) {
    if (!substitute_in(use, definition)) return std::nullopt;
  }
  return reader;
}

std::optional<ir::Primitive> append_map(ir::Stencil stencil, ir::ArrayId array, ir::Map map) {
  const Shape& extents = map.program.extents;
  const bool in_step = std::ranges::all_of(map.program.accesses, [&](const ir::Access& access) {
    return access.array != array || (access.offset == 0 && is_dense(access, extents));
  });
  if (map.stores.size() != 1 || extents != stencil.result.extents || extents.empty() || !in_step) {
    return std::nullopt;
  }
  if (!substitute_in({&map.program, {map.stores.data()}}, {array, stencil.result, stencil.store})) {
    return std::nullopt;
  }
  stencil.result = std::move(map.program);
  stencil.store = map.stores.front();
  return stencil;
}

}  // namespace flowrun::plan
