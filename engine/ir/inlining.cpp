#include "ir/inlining.hpp"

#include <algorithm>

namespace flowrun::ir {
namespace {

/// One element of a map with these extents, as the reader finds it.
struct Element {
  ProgramBuilder& builder;
  const Shape& extents;
  const Access& access;
  ValueId further;

  [[nodiscard]] ValueId with(ValueId value, flowrun_opcode opcode, std::int64_t number) const {
    return builder.with(opcode, value, Integer{number});
  }

  [[nodiscard]] ValueId plus(ValueId value, ValueId more) const {
    if (more == none) return value;
    return builder.apply(FLOWRUN_OP_ADD, value, builder.cast(more, DType::int64));
  }

  [[nodiscard]] ValueId position() const {
    const ValueId start = builder.access(FLOWRUN_OP_INDEX, DType::int64,
                                         {.offset = access.offset, .strides = access.strides});
    return plus(plus(start, further),
                access.shift ? builder.param(DType::int64, access.shift) : none);
  }

  /// Where one of the map's own accesses points at this element, counted from `origin`.
  [[nodiscard]] ValueId address(const Access& own, std::int64_t origin) const {
    const Strides dense = dense_strides(extents);
    ValueId sum = builder.constant(DType::int64, Integer{own.offset - origin});
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      if (own.strides[axis] == 0) continue;
      ValueId index = position();
      if (dense[axis] > 1) index = with(index, FLOWRUN_OP_FLOORDIV, dense[axis]);
      if (axis > 0) index = with(index, FLOWRUN_OP_MOD, extents[axis]);
      sum = plus(sum, with(index, FLOWRUN_OP_MUL, own.strides[axis]));
    }
    return sum;
  }

  /// `beyond` is the operand of a gather in the map, or `none`.
  [[nodiscard]] ValueId read(DType dtype, const Access& own, ValueId beyond) const {
    if (is_dense(extents, own.strides) && beyond == none && !own.shift) {
      // Laid out as the map is, so it is read as the map was, without any division.
      Access alike = access;
      alike.array = own.array;
      alike.offset += own.offset;
      return builder.access(further == none ? FLOWRUN_OP_LOAD : FLOWRUN_OP_GATHER, dtype, alike,
                            further);
    }
    const Reach reach = reach_of(own, extents);
    const Access whole{own.array, reach.lowest, Strides(access.strides.size(), 0),
                       reach.highest - reach.lowest + 1, own.shift};
    return builder.access(FLOWRUN_OP_GATHER, dtype, whole,
                          plus(address(own, reach.lowest), beyond));
  }
};

/// The definition's value at the element that `access` reaches, and `further` (which may be `none`)
/// beyond it.
ValueId evaluate_at(const Definition& definition, const Access& access, ValueId further,
                    ProgramBuilder& builder) {
  const Program& program = definition.program;
  const Element element{builder, program.extents, access, further};
  Copier copied(program, builder);
  for (const Instruction& instruction : program.instructions) {
    if (!has_access(instruction)) {
      copied.copy(instruction);
      continue;
    }
    const Access& own = program.accesses[instruction.immediate];
    copied.replace(instruction.opcode == FLOWRUN_OP_INDEX
                       ? builder.cast(element.address(own, 0), instruction.dtype)
                       : element.read(instruction.dtype, own, copied[instruction.a]));
  }
  return copied[definition.value];
}

bool substitute_in(const ProgramUse& use, const Definition& definition) {
  const Program& reader = *use.program;
  ProgramBuilder builder(reader.extents);
  Copier outer(reader, builder);
  for (const Instruction& instruction : reader.instructions) {
    if (!has_access(instruction) ||
        reader.accesses[instruction.immediate].array != definition.array) {
      outer.copy(instruction);
      continue;
    }
    const Access& access = reader.accesses[instruction.immediate];
    const auto at = instruction.opcode == FLOWRUN_OP_GATHER || access.shift
                        ? std::nullopt
                        : coordinates_of(access, reader.extents, definition.program.extents);
    if (!at) {
      if (!definition.goes_anywhere) return false;
      outer.replace(evaluate_at(definition, access, outer[instruction.a], builder));
      continue;
    }
    Copier inner(definition.program, builder, &*at);
    inner.copy_all();
    const ValueId value = inner[definition.value];
    outer.replace(definition.commits ? builder.apply(FLOWRUN_OP_COMMIT, value) : value);
  }
  outer.finish(use);
  return true;
}

}  // namespace

ValueId Copier::copy(Instruction instruction) {
  for (ValueId* operand : {&instruction.a, &instruction.b, &instruction.c}) {
    *operand = (*this)[*operand];
  }
  if (instruction.opcode == FLOWRUN_OP_PARAM) {
    return replace(to_.param(instruction.dtype, from_.params[instruction.immediate]));
  }
  if (!has_access(instruction)) return replace(to_.add(instruction));
  Access access = from_.accesses[instruction.immediate];
  if (at_ != nullptr) {
    const Access address = address_from(*at_, access.strides);
    access.offset += address.offset;
    access.strides = address.strides;
  }
  return replace(to_.access(instruction.opcode, instruction.dtype, std::move(access), instruction.a,
                            instruction.b));
}

void Copier::copy_all() {
  for (const Instruction& instruction : from_.instructions) copy(instruction);
}

void Copier::finish(const ProgramUse& use) const {
  for (ValueId* value : use.values) *value = values_[*value];
  *use.program = to_.program();
}

Definition::Definition(ArrayId defined, Program computing, ValueId result)
    : array(defined), program(std::move(computing)), value(result) {
  join_axes(program);
}

std::optional<Primitive> substitute(Primitive reader, const Definition& definition) {
  for (const ArrayId* operand : dense_operands(reader)) {
    if (*operand == definition.array) return std::nullopt;
  }
  for (const ProgramUse& use : programs_of(reader)) {
    if (!substitute_in(use, definition)) return std::nullopt;
  }
  return reader;
}

std::optional<Primitive> append_map(Stencil stencil, ArrayId array, Map map) {
  const Shape& extents = map.program.extents;
  const bool in_step = std::ranges::all_of(map.program.accesses, [&](const Access& access) {
    return access.array != array || (access.offset == 0 && is_dense(extents, access.strides));
  });
  if (map.stores.size() != 1 || extents != stencil.result.extents || extents.empty() || !in_step ||
      !substitute_in(map.programs()[0], {array, stencil.result, stencil.store})) {
    return std::nullopt;
  }
  stencil.result = std::move(map.program);
  stencil.store = map.stores.front();
  return stencil;
}

std::optional<Primitive> append_map(Fft fft, std::span<const ArrayId> arrays, Map map) {
  const Shape extents = map.program.extents;
  const auto is_out_of_step = [&](const Access& access) {
    return std::ranges::count(arrays, access.array) > 0 &&
           (access.offset != 0 || !is_dense(extents, access.strides));
  };
  if (extents != fft.result.extents || map.program.can_trap() ||
      std::ranges::any_of(map.program.accesses, is_out_of_step)) {
    return std::nullopt;
  }
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    if (!substitute_in(map.programs()[0], {arrays[k], fft.result, fft.stores[k]}))
      return std::nullopt;
  }
  fft.result = std::move(map.program);
  fft.stores = std::move(map.stores);
  return fft;
}

bool is_within(const Primitive& primitive, ProgramSize limit) {
  ProgramSize size;
  for (const Program* program : programs_of(primitive)) {
    size.instructions += program->instructions.size();
    size.accesses += program->accesses.size();
  }
  return size.instructions <= limit.instructions && size.accesses <= limit.accesses;
}

}  // namespace flowrun::ir
