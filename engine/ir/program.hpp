// Scalar programs over the arrays of a graph. <flowrun/plugin.h> says what each opcode means.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/number.hpp"
#include "core/shape.hpp"

namespace flowrun::ir {

using ArrayId = std::uint32_t;  ///< in Graph::arrays
using ValueId = std::uint32_t;  ///< in Program::instructions
using SiteId = std::uint32_t;   ///< in Graph::sites
inline constexpr std::uint32_t none = FLOWRUN_NONE;

/// The current `index` of every loop and `each` in the graph, by their `counter`.
using Counters = std::span<const std::int64_t>;

/// A number that the host works out before each launch. It may throw an Error.
using Varying = std::shared_ptr<const std::function<Number(Counters)>>;

/// The element of a dense array at offset + shift + the sum of strides[d] * index[d].
struct Access {
  ArrayId array = none;  ///< none for INDEX and RANDOM
  std::int64_t offset = 0;
  Strides strides;        ///< one per axis of the program
  std::int64_t span = 1;  ///< GATHER: keep it tight, since streaming must hold all that it spans
  Varying shift;          ///< optional; an Integer that keeps every address inside the array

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

  bool operator==(const Instruction&) const = default;
};

struct Program {
  Shape extents;  ///< may have no axes, or an empty one
  std::vector<Instruction> instructions;
  std::vector<Access> accesses;
  std::vector<Varying> params;  ///< each is cast to the dtype of its PARAM

  [[nodiscard]] DType dtype_of(ValueId value) const { return instructions[value].dtype; }
  [[nodiscard]] bool can_trap() const;
};

/// Whether the instruction's immediate names an access.
bool has_access(const Instruction& instruction);

/// Builds a program in which no instruction or access stands twice.
class ProgramBuilder {
 public:
  explicit ProgramBuilder(Shape extents) { program_.extents = std::move(extents); }

  [[nodiscard]] const Shape& extents() const { return program_.extents; }
  [[nodiscard]] DType dtype_of(ValueId value) const { return program_.dtype_of(value); }
  [[nodiscard]] const Program& program() const { return program_; }

  ValueId constant(DType dtype, const Number& value);
  ValueId param(DType dtype, const Varying& value);
  /// INDEX, LOAD, GATHER or RANDOM.
  ValueId access(flowrun_opcode opcode, DType dtype, Access access, ValueId a = none,
                 ValueId b = none);
  ValueId load(DType dtype, Access from) { return access(FLOWRUN_OP_LOAD, dtype, std::move(from)); }
  /// The index along one axis.
  ValueId index(std::size_t axis, DType dtype = DType::int64);
  /// Changes nothing where `value` has that dtype already.
  ValueId cast(ValueId value, DType dtype, SiteId site = none);
  ValueId select(ValueId condition, ValueId yes, ValueId no);
  /// An operation whose dtype follows from its operands.
  ValueId apply(flowrun_opcode opcode, ValueId a, ValueId b = none, SiteId site = none);
  ValueId add(const Instruction& instruction);

 private:
  Program program_;
};

}  // namespace flowrun::ir
