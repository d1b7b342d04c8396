// The built-in primitives, as <flowrun/plugin.h> defines them but over the arrays of a graph.
//
// A primitive's results are dense, and may have any shape with the right number of elements. One
// whose results are all empty is never launched; no other may have an empty index space.
#pragma once

#include <optional>
#include <variant>

#include "ir/program.hpp"

namespace flowrun::ir {

/// A result per store.
struct Map {
  Program program;
  std::vector<ValueId> stores;
};

struct Accumulator {
  flowrun_combine combine = FLOWRUN_SUM;
  ValueId value = none;
  ValueId mask = none;
  bool wants_second = false;
};

/// A result per accumulator, each followed by its second one where that is wanted.
struct Reduce {
  Program program;
  std::uint32_t reduced_axes = 0;  ///< a bit per axis; with none, each element is reduced alone
  std::vector<Accumulator> accumulators;
};

struct Scan {
  Program program;
  std::size_t axis = 0;
  flowrun_combine combine = FLOWRUN_SUM;
  ValueId value = none;
  SiteId site = none;  ///< makes it checked
};

struct Scatter {
  Program program;
  flowrun_combine combine = FLOWRUN_SUM;
  std::int64_t length = 0;
  ValueId key = none;
  ValueId value = none;  ///< none counts
};

/// The default leaves its axis alone.
struct Window {
  std::int64_t taps = 1;
  std::int64_t first = 0;
  flowrun_border border = FLOWRUN_BORDER_REFLECT;
  std::vector<double> weights;
};

/// In a graph, both programs have the same extents; only a chunk's differ.
struct Stencil {
  flowrun_filter filter = FLOWRUN_FILTER_SEPARABLE;
  Program source;
  ValueId source_value = none;
  Program result;
  ValueId store = none;
  std::vector<Window> windows;
  std::vector<double> box;
  ArrayId box_array = none;
  flowrun_scalar outside = 0;
  std::int64_t order = 0;
};

struct Sort {
  ArrayId input = none;
  Shape shape;  ///< how to see the input and the result
  std::size_t axis = 0;
  bool positions = false;
};

struct Matmul {
  ArrayId left = none;
  ArrayId right = none;
  std::int64_t batch = 1;
  std::int64_t rows = 0;
  std::int64_t depth = 0;
  std::int64_t columns = 0;
  bool left_is_shared = false;  ///< one matrix serves the whole batch
  bool right_is_shared = false;
};

using Primitive = std::variant<Map, Reduce, Scan, Scatter, Stencil, Sort, Matmul>;

/// The dtype of each result, in order.
std::vector<DType> result_dtypes(const Reduce& reduce);

/// One of a primitive's programs, with every place where the primitive names a value of it.
struct ProgramUse {
  Program* program;
  std::vector<ValueId*> values;
};
std::vector<ProgramUse> programs_of(Primitive& primitive);
std::vector<const Program*> programs_of(const Primitive& primitive);

/// The arrays that it reads whole and dense, rather than through a program.
std::vector<ArrayId> dense_operands(const Primitive& primitive);

/// "map", "reduce" and so on.
const char* name_of(const Primitive& primitive);

}  // namespace flowrun::ir
