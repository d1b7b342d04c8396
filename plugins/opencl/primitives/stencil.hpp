// One pass of a stencil over memory. stencil.cpp makes the passes, and stencil_kernels.cpp runs
// one.
#pragma once

#include "primitives/primitives.hpp"

namespace flowrun::opencl {

/// The default leaves its axis alone.
struct Window {
  std::int64_t taps = 1;
  std::int64_t first = 0;
  flowrun_border border = FLOWRUN_BORDER_NEAREST;
  std::vector<double> weights = {1};  ///< of a separable sum
  bool is_active = false;
};

/// A place in the box that counts.
struct Tap {
  Extents index;
  double weight;
};

struct StencilPass {
  flowrun_filter filter;
  sdk::Program source;
  sdk::Program result;
  std::uint32_t source_value;
  flowrun_store store;
  flowrun_scalar outside;
  std::int64_t order;
  std::vector<Window> windows;
  std::vector<Tap> taps;   ///< none where the filter is separable
  std::uint32_t box_slot;  ///< where the taps' weights come with each launch, else FLOWRUN_NONE

  [[nodiscard]] flowrun_dtype dtype() const { return source.dtype_of(source_value); }
  [[nodiscard]] bool is_separable() const { return taps.empty(); }
};

/// Which axes the windows of stencil.cl lie on.
struct Orientation {
  Layout layout;  ///< of the result
  std::optional<std::size_t> plane, row, column;
  std::int64_t step = 1;
};

/// Puts the last active axis along the columns or down the rows, whichever keeps accesses together.
/// The axes before it follow. Nothing where that leaves out an active one.
std::optional<Orientation> orient(const StencilPass& pass, bool allows_columns);

/// Whether no window reaches a whole axis beyond an end.
bool is_near(const StencilPass& pass, std::size_t axis);

Window window_on(const StencilPass& pass, std::optional<std::size_t> axis);

/// Both programs and stencil.cl. On a GPU, a work-item has `run` results; see there for `fold`.
Module stencil_module(const Target& target, const Setting& setting, const StencilPass& pass,
                      const Orientation& orientation, const Layout& source_layout,
                      std::int64_t run = 1, std::int64_t fold = 0);

/// The weights of the taps, or of the rows' window and then the columns', in the pass's dtype.
std::shared_ptr<Buffer> weights_of(Context& context, const StencilPass& pass,
                                   const Orientation& orientation);

/// Whether a separable pass can take its window along the columns, and besides one down the rows.
struct SeparableFit {
  bool has_columns;
  bool has_both;
};
SeparableFit separable_fit(const Target& target, const StencilPass& pass);

/// A separable pass has at most the active axes that separable_fit allows, or else one.
std::unique_ptr<Prepared> prepare_pass(const Setting& setting, const StencilPass& pass);

}  // namespace flowrun::opencl
