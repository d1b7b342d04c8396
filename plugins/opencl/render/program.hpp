// Renders a scalar program as the functions that skeletons call:
//
//   fetch(PARAMETERS, Place at, bool whole, Fetched* in)   starts the loads; `whole`: of all lanes
//   compute(PARAMETERS, Place at, const Fetched* in, Values* out)   also reports traps
//   position_of(outer, row, column), and the extents OUTERS, ROWS and COLUMNS
#pragma once

#include "render/layout.hpp"
#include "render/module.hpp"

namespace flowrun::opencl {

/// A value that reaches the primitive, unless its mask is false.
struct Sink {
  std::uint32_t value;
  std::uint32_t mask = FLOWRUN_NONE;
};

struct Rendering {
  std::vector<Sink> sinks;
  std::string prefix;               ///< of every name, where a module has two programs
  std::string filtered;             ///< the type of Fetched's member `filtered`, in a stencil
  std::int64_t filtered_parts = 1;  ///< how many values FILTERED chooses among
  bool adds_traps = false;          ///< the skeleton reports a poison of its own
  std::string members;              ///< more of Fetched, which the skeleton sets
  std::vector<std::string> givens;  ///< an expression in `in` and `lane` for each GIVEN
  std::uint32_t first_poison = 0;   ///< the number that a trap gives the first instruction
};

/// The extents and position_of. Unless `poisons` is 0, kernels may report those below it.
void render_space(Module& module, const Layout& layout, std::string prefix, std::uint32_t poisons);
/// The types, and `fetch` and `compute`.
void render_functions(Module& module, const sdk::Program& program, const Layout& layout,
                      const Rendering& rendering);
/// Both.
void render_program(Module& module, const sdk::Program& program, const Layout& layout,
                    const Rendering& rendering);

/// Renders the program, and adds prelude.cl#packs to evaluate it at `packs` places at once.
void render_packs(Module& module, const sdk::Program& program, const Layout& layout,
                  std::int64_t packs, const Rendering& rendering);

/// The member of Values that has a sink's value or mask.
std::string value_name(std::uint32_t value);

}  // namespace flowrun::opencl
