#include "ir/primitives.hpp"

#include <stdexcept>

namespace flowrun::ir {
namespace {

/// The rules that give places within a primitive change nothing in it.
std::vector<ProgramUse> uses_of(const Primitive& primitive) {
  return programs_of(const_cast<Primitive&>(primitive));
}

}  // namespace

Domain Domain::of(const Shape& extents, std::optional<std::size_t> needed) {
  Domain domain{extents, std::vector(extents.size(), Axis::kept)};
  if (needed) domain.axes[*needed] = Axis::needed;
  return domain;
}

bool Domain::has_kept_axis() const { return std::ranges::count(axes, Axis::kept) != 0; }

std::vector<std::size_t> Domain::result_axes() const {
  std::vector<std::size_t> found;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] != Axis::merged) found.push_back(axis);
  }
  return found;
}

std::optional<Slab> Domain::in_results(const Slab& slab) const {
  if (axes[slab.axis] == Axis::merged) return std::nullopt;
  const auto merged = std::ranges::count(std::span(axes).first(slab.axis), Axis::merged);
  return Slab{slab.axis - static_cast<std::size_t>(merged), slab.start, slab.count};
}

OperandView OperandView::of(ArrayId& operand, const Shape& shape, const std::optional<Slab>& slab) {
  OperandView view{&operand, {.array = operand, .strides = dense_strides(shape)}, shape, {}};
  if (slab) {
    view.access.offset = slab->start * view.access.strides[slab->axis];
    view.extents[slab->axis] = slab->count;
    view.cut_axis = slab->axis;
  }
  return view;
}

const char* name_of(const Primitive& primitive) {
  return std::visit([](const auto& kind) { return kind.name; }, primitive);
}

std::vector<ProgramUse> programs_of(Primitive& primitive) {
  return std::visit([](auto& kind) { return kind.programs(); }, primitive);
}

std::vector<const Program*> programs_of(const Primitive& primitive) {
  std::vector<const Program*> programs;
  for (const ProgramUse& use : uses_of(primitive)) programs.push_back(use.program);
  return programs;
}

std::vector<ArrayId*> dense_operands(Primitive& primitive) {
  return std::visit([](auto& kind) { return kind.dense_operands(); }, primitive);
}

std::vector<ArrayId> dense_operands(const Primitive& primitive) {
  std::vector<ArrayId> operands;
  for (const ArrayId* place : dense_operands(const_cast<Primitive&>(primitive))) {
    operands.push_back(*place);
  }
  return operands;
}

std::vector<ArrayType> result_types(const Primitive& primitive, Types arrays) {
  return std::visit([&](const auto& kind) { return kind.result_types(arrays); }, primitive);
}

double work_of(const Primitive& primitive) {
  return std::visit([](const auto& kind) { return kind.work(); }, primitive);
}

std::vector<ArrayId*> operand_places(Primitive& primitive) {
  std::vector<ArrayId*> places = dense_operands(primitive);
  for (const ProgramUse& use : programs_of(primitive)) {
    for (Access& access : use.program->accesses) {
      if (access.array != none) places.push_back(&access.array);
    }
  }
  return places;
}

bool can_trap(const Primitive& primitive) {
  return std::ranges::any_of(uses_of(primitive), [](const ProgramUse& use) {
    return use.site != none || use.program->can_trap();
  });
}

void verify(const Primitive& primitive, std::span<const ArrayId> results, Types arrays) {
  const auto require = [&](bool holds, const char* fault) {
    if (!holds) throw std::logic_error(fmt::format("a {} {}", name_of(primitive), fault));
  };
  for (const ProgramUse& use : uses_of(primitive)) {
    verify(*use.program, arrays);
    require(use.may_trap || !use.program->can_trap(), "has a check where there can be none");
    for (const ValueId* value : use.values) {
      require(*value < use.program->instructions.size(), "names a value that is not computed");
    }
  }
  const auto is_alike = [&](const ArrayType& type, ArrayId result) {
    return type.dtype == arrays[result].dtype && type.count() == arrays[result].count();
  };
  require(std::ranges::equal(result_types(primitive, arrays), results, is_alike),
          "has results of other types than it makes");
}

std::uint32_t Encoder::add_slot(DType dtype, Argument argument) {
  slots_.push_back({static_cast<flowrun_dtype>(dtype), 1});
  arguments_.push_back(std::move(argument));
  return count_of(slots_) - 1;
}

std::uint32_t Encoder::add_param(DType dtype, const Varying& value) {
  params_.emplace_back(dtype, value);
  return count_of(params_) - 1;
}

const flowrun_program* Encoder::add(const Program& program) {
  std::vector<flowrun_instruction> instructions;
  std::vector<flowrun_access> accesses;
  for (const Instruction& instruction : program.instructions) {
    std::uint64_t immediate = instruction.immediate;
    if (has_access(instruction)) {
      const Access& access = program.accesses[immediate];
      immediate = accesses.size();
      flowrun_access& added = accesses.emplace_back();
      added.slot = add_slot(instruction.dtype, {access.array, access.offset, access.shift});
      added.span = access.span;
      std::ranges::copy(access.strides, std::begin(added.strides));
    } else if (instruction.opcode == FLOWRUN_OP_PARAM) {
      immediate = add_param(instruction.dtype, program.params[immediate]);
    }
    instructions.push_back({instruction.opcode, flags_for(instruction.site),
                            static_cast<flowrun_dtype>(instruction.dtype), instruction.a,
                            instruction.b, instruction.c, 0, immediate});
  }
  identify(program.extents, instructions, accesses);
  flowrun_program encoded{.size = sizeof encoded,
                          .rank = count_of(program.extents),
                          .extents = keep(program.extents),
                          .instruction_count = count_of(instructions),
                          .access_count = count_of(accesses)};
  encoded.instructions = keep(std::move(instructions));
  encoded.accesses = keep(std::move(accesses));
  return keep(std::vector{encoded});
}

Descriptor::Descriptor(Primitive primitive, std::span<const ArrayId> results, Types arrays) {
  verify(primitive, results, arrays);
  for (const ProgramUse& use : programs_of(primitive)) {
    if (!use.may_trap) continue;
    for (const Instruction& each : use.program->instructions) sites_.push_back(each.site);
    sites_.push_back(use.site);
  }
  identity_ = name_of(primitive);
  results_ = static_cast<std::uint32_t>(results.size());
  for (const ArrayId array : results) add_slot(arrays[array].dtype, {array});
  for (const ArrayId* array : dense_operands(primitive)) add_slot(arrays[*array].dtype, {*array});
  std::visit([&](auto& kind) { kind.encode(*this); }, primitive);
  identify(slots_);
  encoded_ = {.size = sizeof encoded_,
              .slot_count = count_of(slots_),
              .name = name_of(primitive),
              .detail = detail_,
              .slots = slots_.data(),
              .param_count = count_of(params_)};
}

std::vector<flowrun_binding> Descriptor::nominal_bindings() const {
  std::vector<flowrun_binding> bindings;
  bindings.reserve(arguments_.size());
  for (const Argument& argument : arguments_) bindings.push_back({nullptr, argument.offset});
  return bindings;
}

const flowrun_primitive& Descriptor::aligned_like(std::span<const flowrun_binding> bindings) {
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    slots_[slot].alignment = alignment_of(bindings[slot].offset);
  }
  return encoded_;
}

std::vector<flowrun_scalar> Descriptor::params(Counters counters) const {
  std::vector<flowrun_scalar> values;
  values.reserve(params_.size());
  for (const auto& [dtype, value] : params_) values.push_back(cast_to(value.at(counters), dtype));
  return values;
}

std::uint32_t alignment_of(std::int64_t offset) {
  if (offset % 16 == 0) return 16;
  return offset % 4 == 0 ? 4 : 1;
}

}  // namespace flowrun::ir
