// A scalar program compiled to a list of loops over registers.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>

#include "interpreter/formula.hpp"
#include "interpreter/layout.hpp"

namespace flowrun::eigen {

/// Where one value lives: a register of a block's length, or a single element.
struct Cell {
  Count offset = 0;  ///< in a machine's memory
  bool is_scalar = false;
};

struct Step {
  enum class Kind : std::uint8_t {
    constant,
    param,
    filtered,
    load,
    shifted_load,  ///< by a scalar int64
    index,
    random,
    gather,           ///< from one address for the whole block
    absolute_gather,  ///< from the start of the slot's buffer
    repeat,           ///< its `immediate` is the number of a table
    spread,
    compute,
    chain
  };

  Kind kind = Kind::compute;
  std::uint32_t out = none;                                    ///< a cell
  std::array<std::uint32_t, 3> operands = {none, none, none};  ///< cells
  Count width = 0;                                             ///< of the result's elements
  std::uint64_t immediate = 0;
  Elementwise loop = nullptr;
  Fetch fetch = nullptr;
  std::optional<flowrun_opcode> arithmetic;  ///< where it can be part of a chain
};

/// A chain pauses after so many elements, to let the prefetcher ask for more.
inline constexpr Count chain_slice = 256;

/// Neighbouring steps of float arithmetic, as one loop. Its step's `immediate` is its number.
struct ChainOfCells {
  struct LinkOfCells {
    int code;
    std::uint32_t a;
    std::uint32_t b = none;
    std::uint32_t out = none;
  };

  Chain loop = nullptr;
  std::vector<LinkOfCells> links;
};

struct ScriptOptions {
  /// The primitive needs blocks of the length it asks for, and never calls `fit`.
  bool whole_blocks = false;
  /// The program's axes, outermost first, as positions count them. Empty for their own order.
  std::vector<std::size_t> axis_order;
  Poison poison = Poison::flag;
  /// The sinks after these are only checked.
  std::size_t needed_sinks = SIZE_MAX;
  /// What the slots from this one on hold changes during a launch.
  std::uint32_t first_given_slot = none;
};

/// Makes each GIVEN a load from the slot `first_slot` + its number, with the strides for that
/// number.
void load_givens(sdk::Program& program, std::uint32_t first_slot,
                 const std::function<std::vector<Count>(std::uint64_t)>& strides_of);

struct Script {
  Script(sdk::Program source, std::vector<Sink> taken, ScriptOptions how = {});

  /// How many of `count` elements from `position` on make a block.
  [[nodiscard]] Count fit(Count position, Count count) const {
    const Count in_row = row_length == 0 ? count : row_length - position % row_length;
    return std::min({count, in_row, block_length});
  }

  /// A rough count of the operations in evaluating it everywhere.
  [[nodiscard]] Count cost() const { return size * cost_per_element; }

  sdk::Program program;
  std::vector<Sink> sinks;
  ScriptOptions options;

  Count size = 0;
  std::vector<Layout> layouts;  ///< one per access
  Layout positions;             ///< gives a position's number in the program's own order
  Count row_length = 0;         ///< if not 0, no block crosses a multiple of it

  std::vector<Cell> cells;
  std::vector<Step> prologue;  ///< once per launch
  std::vector<Step> body;      ///< once per block
  std::vector<ChainOfCells> chains;
  std::vector<std::uint32_t> results;  ///< a cell per sink
  std::vector<Count> result_widths;
  std::uint32_t alarm = none;  ///< a cell
  std::vector<Step> streamed;  ///< the loads of the body that read long stretches of memory
  Count prefetch_turns = 0;    ///< the loops of the body; 0 where prefetching would not pay
  Count memory_bytes = 0;
  Count cost_per_element = 1;

  /// Values that repeat, as along the rows of a matrix, are looked up in tables that each machine
  /// makes first. They are the results of this script at the first `period` positions.
  std::shared_ptr<const Script> tables;
  Count period = 0;

 private:
  void compile(const Formula& formula, std::span<const std::uint32_t> tabulated);
};

}  // namespace flowrun::eigen
