// Scalar programs over the arrays of a graph. <flowrun/plugin.h> says what each opcode means.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/shape.hpp"
#include "ir/varying.hpp"

namespace flowrun::ir {

using ArrayId = std::uint32_t;  ///< in Graph::arrays
using ValueId = std::uint32_t;  ///< in Program::instructions
using SiteId = std::uint32_t;   ///< in Graph::sites
inline constexpr std::uint32_t none = FLOWRUN_NONE;

/// The type of each ArrayId.
using Types = std::span<const ArrayType>;

/// The element of a dense array at offset + shift + the sum of strides[d] * index[d].
struct Access {
  ArrayId array = none;  ///< none for INDEX and RANDOM
  std::int64_t offset = 0;
  Strides strides;        ///< one per axis of the program
  std::int64_t span = 1;  ///< GATHER: keep it tight, since streaming must hold all that it spans
  Varying shift;          ///< optional; an integer that keeps every address inside the array

  bool operator==(const Access&) const = default;
};

struct Instruction {
  flowrun_opcode opcode = FLOWRUN_OP_CONST;
  DType dtype = DType::boolean;
  ValueId a = none;
  ValueId b = none;
  ValueId c = none;
  std::uint64_t immediate = 0;
  SiteId site = none;  ///< makes the instruction checked, and explains its trap

  /// Two checks of one operation trap together, whatever their sites would say.
  bool operator==(const Instruction& other) const {
    return opcode == other.opcode && dtype == other.dtype && a == other.a && b == other.b &&
           c == other.c && immediate == other.immediate && (site == none) == (other.site == none);
  }
};

struct Program {
  Shape extents;  ///< may have no axes, or an empty one
  std::vector<Instruction> instructions;
  std::vector<Access> accesses;
  std::vector<Varying> params;  ///< each is cast to the dtype of its PARAM

  bool operator==(const Program&) const = default;

  [[nodiscard]] DType dtype_of(ValueId value) const { return instructions[value].dtype; }
  [[nodiscard]] bool can_trap() const;
  [[nodiscard]] bool reads_counter(std::uint32_t counter) const;
  /// The arithmetic for one index, where an addition is 1.
  [[nodiscard]] int arithmetic() const;
  /// That and a load and a store, for all indices.
  [[nodiscard]] double work() const;
  /// Keeps the indices of the slab, counted from 0.
  void cut(const Slab& slab);
};

/// Whether the instruction's immediate names an access.
inline bool has_access(const Instruction& instruction) {
  return sdk::is_a(instruction.opcode, sdk::OpcodeKind::access);
}

/// Builds a program in which no instruction or access stands twice.
class ProgramBuilder {
 public:
  explicit ProgramBuilder(Shape extents) { program_.extents = std::move(extents); }
  /// Goes on with a program, whose values keep their numbers.
  explicit ProgramBuilder(Program program) : program_(std::move(program)) {}

  [[nodiscard]] const Shape& extents() const { return program_.extents; }
  [[nodiscard]] DType dtype_of(ValueId value) const { return program_.dtype_of(value); }
  [[nodiscard]] const Program& program() const { return program_; }

  ValueId constant(DType dtype, const Number& value);
  ValueId param(DType dtype, const Varying& value);
  /// INDEX, LOAD, GATHER or RANDOM.
  ValueId access(flowrun_opcode opcode, DType dtype, Access access, ValueId a = none,
                 ValueId b = none);
  ValueId load(DType dtype, Access from) { return access(FLOWRUN_OP_LOAD, dtype, std::move(from)); }
  /// Of an array with one element for each index.
  ValueId load_dense(DType dtype, ArrayId array) {
    return load(dtype, {array, 0, dense_strides(extents())});
  }
  /// A value that the primitive supplies.
  ValueId given(DType dtype, std::size_t number) {
    return add({.opcode = FLOWRUN_OP_GIVEN, .dtype = dtype, .immediate = number});
  }
  /// The index along one axis.
  ValueId index(std::size_t axis, DType dtype = DType::int64);
  /// Changes nothing where `value` has that dtype already.
  ValueId cast(ValueId value, DType dtype, SiteId site = none);
  ValueId select(ValueId condition, ValueId yes, ValueId no);
  /// An operation whose dtype follows from its operands.
  ValueId apply(flowrun_opcode opcode, ValueId a, ValueId b = none, SiteId site = none);
  /// The same with a constant of the first operand's dtype.
  ValueId with(flowrun_opcode opcode, ValueId a, const Number& b) {
    return apply(opcode, a, constant(dtype_of(a), b));
  }
  ValueId add(const Instruction& instruction);

 private:
  Program program_;
};

// ---- Addresses

/// The lowest and highest address of an access, before any shift.
struct Reach {
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
};
Reach reach_of(const Access& access, const Shape& extents);

/// Whether an access reads every one of an array's `count` elements.
bool covers(const Access& access, const Shape& extents, std::int64_t count);

/// One access per axis of an array, whose address is the index along that axis.
using Coordinates = std::vector<Access>;

/// Nothing where they are not affine, as when one axis of `extents` runs over two of `shape`. A
/// gather's span must stay within the last axis.
std::optional<Coordinates> coordinates_of(const Access& access, const Shape& extents,
                                          const Shape& shape);

/// The offset and strides of the address that has these strides along the coordinates' axes.
Access address_from(const Coordinates& coordinates, const Strides& strides);

// ---- Fewer and longer axes, for the backends

/// Only neighbours of one kind join, and a `fixed` axis stays as it is.
enum class AxisKind : std::uint8_t { plain, reduced, fixed };

/// Drops axes of one index and joins neighbours that every access of every program walks as one.
/// Positions keep their numbers. Returns, for each axis that is left, the innermost old axis in it.
std::vector<std::size_t> join_axes(const std::vector<Program*>& programs,
                                   const std::vector<AxisKind>& kinds);

/// The same for a lone program, which keeps at least one axis.
void join_axes(Program& program);

void append_unit_axis(Program& program);

// ---- Checking and printing

/// Throws std::logic_error for an ill-typed instruction, or an access that leaves its array.
void verify(const Program& program, Types arrays);

/// A line for each instruction, as in "v2 = add! int32 v0 v1". A ! marks a checked one.
std::vector<std::string> lines_of(const Program& program);

}  // namespace flowrun::ir
