// Evaluates a scalar program in host memory, one index after another, with poison and traps.
//
//   sdk::Evaluator evaluator(program, launch);
//   return evaluator.for_each([&](int64_t position) { output.set(position, evaluator.take(value));
//   });
#pragma once

#include <flowrun/plugin.h>

#include <algorithm>
#include <flowrun/arithmetic.hpp>
#include <flowrun/philox.hpp>
#include <flowrun/plugin.hpp>
#include <functional>
#include <span>
#include <vector>

namespace flowrun::sdk {

// The elements of a bound slot, counted from its offset.
class HostSlot {
 public:
  HostSlot(const flowrun_launch& launch, uint32_t slot, flowrun_dtype dtype)
      : width_(static_cast<int64_t>(size_of(dtype))),
        first_(static_cast<char*>(launch.bindings[slot].buffer) +
               launch.bindings[slot].offset * width_) {}

  flowrun_scalar get(int64_t place) const {
    flowrun_scalar bits = 0;
    std::memcpy(&bits, first_ + place * width_, width_);
    return bits;
  }
  void set(int64_t place, flowrun_scalar bits) const {
    std::memcpy(first_ + place * width_, &bits, width_);
  }

 private:
  int64_t width_;
  char* first_;
};

// Steps to the next index in row-major order. False after the last, where it starts over.
inline bool advance(std::vector<int64_t>& index, const std::vector<int64_t>& extents) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < extents[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

class Evaluator {
 public:
  // `filtered` holds what FILTERED gives at each position, one part after another.
  Evaluator(const Program& program, const flowrun_launch& launch,
            std::span<const flowrun_scalar> filtered = {})
      : program_(program),
        launch_(launch),
        filtered_(filtered),
        index_(program.rank()),
        values_(program.instructions.size()) {}

  // Says what GIVEN gives, by its number and the position.
  void give(std::function<flowrun_scalar(uint64_t, int64_t)> given) { given_ = std::move(given); }

  // Evaluates each index in turn and calls `visit` with its position. Stops at the first trap.
  template <class Visit>
  Trap for_each(const Visit& visit) {
    do {
      for (uint32_t id = 0; id < values_.size(); ++id) values_[id] = evaluate(id);
      visit(position_);
      if (arrived_ != FLOWRUN_NONE) return {arrived_, position_};
      ++position_;
    } while (advance(index_, program_.extents));
    return {};
  }

  const std::vector<int64_t>& index() const { return index_; }

  // A value at the current index. It reaches the primitive, so it traps if it is poisoned.
  flowrun_scalar take(uint32_t value) {
    trap_as(values_[value].poison);
    return values_[value].bits;
  }

  void trap_as(uint32_t instruction) { arrived_ = std::min(arrived_, instruction); }

 private:
  struct Value {
    flowrun_scalar bits = 0;
    uint32_t poison = FLOWRUN_NONE;
  };

  Value operand(uint32_t id) const { return id == FLOWRUN_NONE ? Value{} : values_[id]; }

  Value evaluate(uint32_t id) {
    const flowrun_instruction& instruction = program_.instructions[id];
    const Value a = operand(instruction.a);
    const bool chooses_c = instruction.opcode == FLOWRUN_OP_SELECT && a.bits == 0;
    const Value b = operand(chooses_c ? instruction.c : instruction.b);
    if (instruction.opcode == FLOWRUN_OP_COMMIT) trap_as(a.poison);
    const Computed result = apply(instruction, a.bits, b.bits);
    const bool poisons = result.faulty && (instruction.flags & FLOWRUN_CHECKED) != 0;
    return {result.bits, std::min({a.poison, b.poison, poisons ? id : FLOWRUN_NONE})};
  }

  Computed apply(const flowrun_instruction& instruction, flowrun_scalar a, flowrun_scalar b) const {
    const auto dtype_of_a = [&] { return program_.dtype_of(instruction.a); };
    switch (instruction.opcode) {
      case FLOWRUN_OP_CONST: return {instruction.immediate};
      case FLOWRUN_OP_PARAM: return {launch_.params[instruction.immediate]};
      case FLOWRUN_OP_INDEX: return wrapped(address(instruction), instruction.dtype);
      case FLOWRUN_OP_LOAD: return {load(instruction, 0)};
      case FLOWRUN_OP_GATHER: return {load(instruction, static_cast<int64_t>(a))};
      case FLOWRUN_OP_RANDOM:
        return {random_bits(a, static_cast<uint32_t>(b), address(instruction),
                            instruction.dtype == FLOWRUN_UINT64)};
      case FLOWRUN_OP_FILTERED:
        return {filtered_[instruction.immediate * program_.size() + position_]};
      case FLOWRUN_OP_GIVEN: return {given_(instruction.immediate, position_)};
      case FLOWRUN_OP_CAST: return cast(a, dtype_of_a(), instruction.dtype);
      case FLOWRUN_OP_BITCAST:
      case FLOWRUN_OP_COMMIT: return {a};
      case FLOWRUN_OP_SELECT: return {b};
      case FLOWRUN_OP_CHECK: return {a, b == 0};
      default: return compute(instruction.opcode, dtype_of_a(), a, b);
    }
  }

  int64_t displacement(const flowrun_access& access) const {
    int64_t sum = 0;
    for (size_t axis = 0; axis < index_.size(); ++axis) sum += access.strides[axis] * index_[axis];
    return sum;
  }

  int64_t address(const flowrun_instruction& instruction) const {
    const flowrun_access& access = program_.accesses[instruction.immediate];
    return launch_.bindings[access.slot].offset + displacement(access);
  }

  flowrun_scalar load(const flowrun_instruction& instruction, int64_t further) const {
    const flowrun_access& access = program_.accesses[instruction.immediate];
    return HostSlot(launch_, access.slot, instruction.dtype).get(displacement(access) + further);
  }

  const Program& program_;
  const flowrun_launch& launch_;
  std::span<const flowrun_scalar> filtered_;
  std::function<flowrun_scalar(uint64_t, int64_t)> given_;
  std::vector<int64_t> index_;
  int64_t position_ = 0;
  std::vector<Value> values_;
  uint32_t arrived_ = FLOWRUN_NONE;
};

}  // namespace flowrun::sdk
