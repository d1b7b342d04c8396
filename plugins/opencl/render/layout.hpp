// How a skeleton's three coordinates stand for a program's axes, and the addresses that follow.
#pragma once

#include <flowrun/program.hpp>
#include <optional>

#include "render/module.hpp"

namespace flowrun::opencl {

class Module;

using Axes = std::vector<std::size_t>;  ///< ascending
using Extents = std::vector<std::int64_t>;
using Strides = std::vector<std::int64_t>;

Axes axes_between(std::size_t first, std::size_t end);
Strides dense_strides(const Extents& extents);
Strides strides_of(const sdk::Program& program, const flowrun_access& access);

/// Each coordinate counts through its axes in row-major order.
struct Layout {
  Extents extents;
  Axes outer, row, column;
  std::int64_t lanes = 1;
  bool starts_anywhere = false;  ///< else the first lane's column is a multiple of `lanes`

  [[nodiscard]] std::int64_t extent(const Axes& axes) const;
  [[nodiscard]] std::int64_t outers() const { return extent(outer); }
  [[nodiscard]] std::int64_t rows() const { return extent(row); }
  [[nodiscard]] std::int64_t columns() const { return extent(column); }

  /// Defines `name(outer, row, column)`. It divides only where the strides have a gap.
  [[nodiscard]] std::string address_function(const std::string& name, const Strides& strides,
                                             Module* module = nullptr) const;
  /// From one lane's address to the next, where that is always the same.
  [[nodiscard]] std::optional<std::int64_t> lane_step(const Strides& strides) const;
  /// Whether lanes are consecutive elements that start at a multiple of `multiple`.
  [[nodiscard]] bool is_packed(const Strides& strides, std::int64_t alignment,
                               std::int64_t multiple) const;
};

/// An array that a kernel goes through once, rather than again and again.
struct Stream {
  Strides strides;
  flowrun_slot slot;
  bool is_read = false;
};
std::vector<Stream> streams_of(const sdk::Program& program, const std::vector<flowrun_slot>& slots);

/// For a GPU: as many lanes as 16-byte accesses allow in all of these, up to `most`.
std::int64_t widest_lanes(Layout layout, const std::vector<Stream>& streams,
                          std::int64_t most = 16);
/// For a GPU: how many packs a work-item takes to have `bytes` of loads under way.
std::int64_t packs_for(const sdk::Program& program, const std::vector<Stream>& streams,
                       std::int64_t lanes, std::int64_t bytes);

/// For a CPU: takes from the end of `axes` those that its inner loop should run over.
Axes take_inner_axes(const sdk::Program& program, Axes& axes);

}  // namespace flowrun::opencl
