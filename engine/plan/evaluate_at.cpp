#include "plan/evaluate_at.hpp"

#include "ir/verify.hpp"
#include "plan/transcriber.hpp"

namespace flowrun::plan {
namespace {

/// One element of a map with these extents, as the reader finds it.
struct Element {
  ir::ProgramBuilder& builder;
  const Shape& extents;
  const ir::Access& access;
  ir::ValueId further;

  [[nodiscard]] ir::ValueId with(ir::ValueId value, flowrun_opcode opcode,
                                 std::int64_t number) const {
    return builder.apply(opcode, value, builder.constant(DType::int64, Integer{number}));
  }

  [[nodiscard]] ir::ValueId plus(ir::ValueId value, ir::ValueId more) const {
    if (more == ir::none) return value;
    return builder.apply(FLOWRUN_OP_ADD, value, builder.cast(more, DType::int64));
  }

  [[nodiscard]] ir::ValueId position() const {
    const ir::ValueId start = builder.access(FLOWRUN_OP_INDEX, DType::int64,
                                             {.offset = access.offset, .strides = access.strides});
    return plus(plus(start, further),
                access.shift ? builder.param(DType::int64, access.shift) : ir::none);
  }

  /// Where one of the map's own accesses points at this element, counted from `origin`.
  [[nodiscard]] ir::ValueId address(const ir::Access& own, std::int64_t origin) const {
    const Strides dense = dense_strides(extents);
    ir::ValueId sum = builder.constant(DType::int64, Integer{own.offset - origin});
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      if (own.strides[axis] == 0) continue;
      ir::ValueId index = position();
      if (dense[axis] > 1) index = with(index, FLOWRUN_OP_FLOORDIV, dense[axis]);
      if (axis > 0) index = with(index, FLOWRUN_OP_MOD, extents[axis]);
      sum = plus(sum, with(index, FLOWRUN_OP_MUL, own.strides[axis]));
    }
    return sum;
  }

  /// `beyond` is the operand of a gather in the map, or `none`.
  [[nodiscard]] ir::ValueId read(DType dtype, const ir::Access& own, ir::ValueId beyond) const {
    if (is_dense(own, extents) && beyond == ir::none && !own.shift) {
      // Laid out as the map is, so it is read as the map was, without any division.
      ir::Access alike = access;
      alike.array = own.array;
      alike.offset += own.offset;
      return builder.access(further == ir::none ? FLOWRUN_OP_LOAD : FLOWRUN_OP_GATHER, dtype, alike,
                            further);
    }
    const ir::Reach reach = ir::reach_of(own, extents);
    const ir::Access whole{own.array, reach.lowest, Strides(access.strides.size(), 0),
                           reach.highest - reach.lowest + 1, own.shift};
    return builder.access(FLOWRUN_OP_GATHER, dtype, whole,
                          plus(address(own, reach.lowest), beyond));
  }
};

}  // namespace

ir::ValueId evaluate_at(const Definition& definition, const ir::Access& access, ir::ValueId further,
                        ir::ProgramBuilder& builder) {
  const ir::Program& program = definition.program;
  const Element element{builder, program.extents, access, further};
  Transcriber copied(program, builder);
  for (const ir::Instruction& instruction : program.instructions) {
    if (!ir::has_access(instruction)) {
      copied.copy(instruction);
      continue;
    }
    const ir::Access& own = program.accesses[instruction.immediate];
    const bool gathers = instruction.opcode == FLOWRUN_OP_GATHER;
    copied.stand_in(
        instruction.opcode == FLOWRUN_OP_INDEX
            ? builder.cast(element.address(own, 0), instruction.dtype)
            : element.read(instruction.dtype, own, gathers ? copied[instruction.a] : ir::none));
  }
  return copied[definition.value];
}

}  // namespace flowrun::plan
