#include "interpreter/formula.hpp"

namespace flowrun::eigen {
namespace {

bool cast_keeps_bits(flowrun_dtype from, flowrun_dtype to) {
  return from == to ||
         (!sdk::is_float(from) && sdk::is_integer(to) && sdk::size_of(from) == sdk::size_of(to));
}

bool cast_can_fail(flowrun_dtype from, flowrun_dtype to) {
  if (!sdk::is_integer(to) || from == FLOWRUN_BOOL || from == to) return false;
  if (sdk::is_float(from) || sdk::size_of(to) <= sdk::size_of(from)) return true;
  return sdk::is_signed_integer(from) && sdk::is_unsigned_integer(to);
}

class FormulaBuilder {
 public:
  FormulaBuilder(const sdk::Program& program, Poison poison) : program_(program), poison_(poison) {}

  Formula run(std::span<const Sink> sinks) {
    for (const flowrun_instruction& instruction : program_.instructions) {
      // Operands are still in the first cache, and the value may then overwrite one of them.
      poisons_.push_back(either(inherited_poison(instruction), own_poison(instruction)));
      values_.push_back(value_of(instruction));
      if (instruction.opcode == FLOWRUN_OP_COMMIT) raise(poisons_.back());
    }
    for (const Sink& sink : sinks) formula_.results.push_back(take(sink));
    return std::move(formula_);
  }

 private:
  std::uint32_t add(const Node& node) {
    formula_.nodes.push_back(node);
    return static_cast<std::uint32_t>(formula_.nodes.size() - 1);
  }
  std::uint32_t constant(flowrun_dtype dtype, flowrun_scalar bits) {
    return add({.operation = {FLOWRUN_OP_CONST, dtype}, .immediate = bits});
  }
  std::uint32_t apply(flowrun_opcode opcode, flowrun_dtype dtype, std::uint32_t a,
                      std::uint32_t b = none, std::uint32_t c = none) {
    return add({{opcode, dtype, dtype}, {a, b, c}});
  }

  [[nodiscard]] Node node_of(const flowrun_instruction& instruction) const {
    const auto value = [this](std::uint32_t id) { return id == none ? none : values_[id]; };
    const flowrun_dtype operand =
        instruction.a == none ? instruction.dtype : program_.dtype_of(instruction.a);
    return {{instruction.opcode, instruction.dtype, operand},
            {value(instruction.a), value(instruction.b), value(instruction.c)},
            instruction.immediate};
  }

  std::uint32_t value_of(const flowrun_instruction& instruction) {
    const Node node = node_of(instruction);
    switch (instruction.opcode) {
      case FLOWRUN_OP_BITCAST:
      case FLOWRUN_OP_CHECK:
      case FLOWRUN_OP_COMMIT: return node.operands[0];
      case FLOWRUN_OP_CAST:
        return cast_keeps_bits(node.operation.operand, node.dtype()) ? node.operands[0] : add(node);
      default: return add(node);
    }
  }

  /// The bool that says where the instruction poisons its result.
  std::uint32_t fault_of(const flowrun_instruction& instruction) {
    if ((instruction.flags & FLOWRUN_CHECKED) == 0) return none;
    Node node = node_of(instruction);
    if (instruction.opcode == FLOWRUN_OP_CHECK) {
      return apply(FLOWRUN_OP_NOT, FLOWRUN_BOOL, node.operands[1]);
    }
    node.operation.fault = true;
    const bool can_fail =
        instruction.opcode == FLOWRUN_OP_CAST
            ? cast_can_fail(node.operation.operand, instruction.dtype)
            : sdk::opcode_traits(instruction.opcode).takes != sdk::Takes::anything &&
                  instruction.opcode != FLOWRUN_OP_BITCAST &&
                  loops().elementwise(node.operation, Form::arrays) != nullptr;
    return can_fail ? add(node) : none;
  }

  // In the following, `none` stands for a value that is never poisoned.

  std::uint32_t own_poison(const flowrun_instruction& instruction) {
    const std::uint32_t fault = fault_of(instruction);
    if (fault == none || poison_ == Poison::flag) return fault;
    return chosen(fault, constant(FLOWRUN_UINT32, values_.size()), none);
  }

  std::uint32_t inherited_poison(const flowrun_instruction& instruction) {
    const auto of = [this](std::uint32_t id) { return id == none ? none : poisons_[id]; };
    if (instruction.opcode != FLOWRUN_OP_SELECT)
      return either(of(instruction.a), of(instruction.b));
    return either(of(instruction.a),
                  chosen(values_[instruction.a], of(instruction.b), of(instruction.c)));
  }

  std::uint32_t either(std::uint32_t a, std::uint32_t b) {
    if (a == none || b == none || a == b) return std::min(a, b);
    return poison_ == Poison::flag ? apply(FLOWRUN_OP_OR, FLOWRUN_BOOL, a, b)
                                   : apply(FLOWRUN_OP_MIN, FLOWRUN_UINT32, a, b);
  }

  std::uint32_t chosen(std::uint32_t condition, std::uint32_t yes, std::uint32_t no) {
    if (yes == no) return yes;
    const bool flag = poison_ == Poison::flag;
    const flowrun_dtype dtype = flag ? FLOWRUN_BOOL : FLOWRUN_UINT32;
    const std::uint32_t clean = constant(dtype, flag ? 0 : none);
    return apply(FLOWRUN_OP_SELECT, dtype, condition, yes == none ? clean : yes,
                 no == none ? clean : no);
  }

  void raise(std::uint32_t poison) { formula_.alarm = either(formula_.alarm, poison); }

  std::uint32_t take(const Sink& sink) {
    const std::uint32_t value = values_[sink.value];
    if (sink.mask == none) {
      raise(poisons_[sink.value]);
      return value;
    }
    raise(either(poisons_[sink.mask], chosen(values_[sink.mask], poisons_[sink.value], none)));
    if (!sink.filler) return value;
    const flowrun_dtype dtype = program_.dtype_of(sink.value);
    return apply(FLOWRUN_OP_SELECT, dtype, values_[sink.mask], value,
                 constant(dtype, *sink.filler));
  }

  const sdk::Program& program_;
  Poison poison_;
  Formula formula_;
  std::vector<std::uint32_t> values_;   // the node of each instruction
  std::vector<std::uint32_t> poisons_;  // and of its poison
};

}  // namespace

Formula spell_out(const sdk::Program& program, std::span<const Sink> sinks, Poison poison) {
  return FormulaBuilder(program, poison).run(sinks);
}

}  // namespace flowrun::eigen
