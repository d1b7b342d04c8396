// Stencil: each filter, each border, footprints, and windows wider than their axis.
#include <cmath>

#include "conformance/cases/builder.hpp"

namespace flowrun::conformance {
namespace {

enum class Box : std::uint8_t { absent, with_holes, in_an_array };

struct StencilCase {
  DType dtype;
  const char* title;
  flowrun_filter filter;
  Shape full;
  Shape small;
  std::vector<ir::Window> windows;
  Box box = Box::absent;
  std::int64_t order = 0;
  std::int64_t trimmed = 0;  ///< rows that only the source has, as in a chunk
};

/// Lopsided, with a sum of magnitudes near 1.
std::vector<double> uneven_weights(Samples& samples, std::int64_t taps, bool holes) {
  std::vector<double> weights(taps);
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    const auto weight = static_cast<double>(2 * samples.below(100) - 61) / 55;
    weights[tap] = holes && tap % 3 == 1 ? 0 : weight / static_cast<double>(taps);
  }
  return weights;
}

void add_weights(Samples& samples, const StencilCase& spec, ProblemBuilder& source,
                 ir::Stencil& stencil) {
  std::int64_t taps = 1;
  for (ir::Window& window : stencil.windows) {
    taps *= window.taps;
    if (stencil.filter != FLOWRUN_FILTER_SEPARABLE || window.taps == 1) continue;
    window.weights = uneven_weights(samples, window.taps, false);
  }
  if (spec.box == Box::absent) return;
  const std::vector<double> weights = uneven_weights(samples, taps, true);
  if (spec.box == Box::with_holes) {
    stencil.box = weights;
    return;
  }
  const HostArray array({spec.dtype, {taps}});
  for (std::int64_t tap = 0; tap < taps; ++tap) array.set(tap, weights[tap]);
  stencil.box_array = source.input(array);
}

Problem filtered(Samples& samples, const StencilCase& spec, const ArrayType& type) {
  const DType dtype = type.dtype;
  const auto draw = [&] {
    return is_float(dtype) ? samples.between(type, -1, 1) : samples.any(type);
  };
  ir::Stencil stencil{.filter = spec.filter,
                      .windows = spec.windows,
                      .outside = cast_to(is_float(dtype) ? 0.75 : 9.0, dtype),
                      .order = spec.order};
  ProblemBuilder source(type.shape);
  stencil.source_value = source.apply(FLOWRUN_OP_NEG, source.read(draw()));
  stencil.source = source.program();

  // The result sees its own index and the source's array, and may trap.
  Shape extents = type.shape;
  extents[0] -= spec.trimmed;
  ProblemBuilder result(extents);
  const ir::ValueId here = result.load(dtype, {0, 0, dense_strides(type.shape)});
  stencil.store = result.apply(FLOWRUN_OP_SUB,
                               result.add({.opcode = FLOWRUN_OP_FILTERED, .dtype = dtype}), here);
  const bool traps = dtype == DType::int32;
  if (traps) stencil.store = result.poisoned(stencil.store, 0);
  stencil.result = result.program();
  add_weights(samples, spec, source, stencil);

  const Tolerance tolerance{
      spec.filter == FLOWRUN_FILTER_SEPARABLE || spec.filter == FLOWRUN_FILTER_WEIGHTED ? 32.0
                                                                                        : 0.0,
      1};
  Problem problem = source.problem(stencil, {{"the filtered array", {dtype, extents}, tolerance}});
  if (traps) try_counters(problem, {{-1, -1}, {type.count() - 1, type.shape.back() - 1}});
  if (is_float(dtype)) {
    problem.vectors.push_back(problem.vectors[0]);
    problem.vectors[1].label = "a NaN";
    problem.vectors[1].inputs[0] = samples.sprinkle(draw(), std::nan(""), 1);
  }
  return problem;
}

}  // namespace

void add_stencil_cases(CaseList& list) {
  constexpr flowrun_border reflect = FLOWRUN_BORDER_REFLECT;
  constexpr flowrun_border constant = FLOWRUN_BORDER_CONSTANT;
  constexpr flowrun_border nearest = FLOWRUN_BORDER_NEAREST;
  constexpr flowrun_border mirror = FLOWRUN_BORDER_MIRROR;
  constexpr flowrun_border wrap = FLOWRUN_BORDER_WRAP;
  constexpr flowrun_filter separable = FLOWRUN_FILTER_SEPARABLE;
  constexpr flowrun_filter weighted = FLOWRUN_FILTER_WEIGHTED;
  constexpr flowrun_filter least = FLOWRUN_FILTER_MIN;
  constexpr flowrun_filter greatest = FLOWRUN_FILTER_MAX;
  constexpr flowrun_filter rank = FLOWRUN_FILTER_RANK;
  // clang-format off
  const std::vector<StencilCase> specs{
      {DType::float32, "a blur of each image", separable, {2, 131, 263}, {2, 11, 37},
       {{}, {9, -4, reflect}, {9, -4, reflect}}},
      {DType::float32, "a blur of a volume, with a constant outside", separable, {19, 21, 35}, {5, 6, 9},
       {{3, -1, constant}, {4, -2, constant}, {5, -1, constant}}},
      {DType::float32, "windows wider than their axes", separable, {4, 3, 5}, {4, 3, 5},
       {{21, -10, mirror}, {17, -9, wrap}, {31, -15, reflect}}},
      {DType::float32, "a chunk with its halo", separable, {70, 128}, {12, 32},
       {{5, 0, nearest}, {5, -2, nearest}}, Box::absent, 0, 4},
      {DType::float64, "a long line", separable, {20'011}, {523}, {{41, -20, mirror}}},
      {DType::float32, "a box with holes", weighted, {150, 256}, {9, 32},
       {{3, -1, nearest}, {3, -1, nearest}}, Box::with_holes},
      {DType::float64, "a box from an array", weighted, {67, 91}, {7, 19},
       {{4, -1, wrap}, {5, -3, constant}}, Box::in_an_array},
      {DType::float32, "a median of 3 by 3", rank, {101, 203}, {9, 21},
       {{3, -1, reflect}, {3, -1, reflect}}, Box::absent, 4},
      {DType::float64, "a maximum", greatest, {53, 67}, {7, 13}, {{2, -1, mirror}, {7, -3, wrap}}},
      {DType::int8, "a minimum on an axis of one", least, {1, 301}, {1, 67},
       {{3, -1, mirror}, {5, -2, constant}}},
      {DType::int16, "a maximum over a footprint", greatest, {45, 77}, {7, 15},
       {{3, -1, constant}, {4, -2, reflect}}, Box::with_holes},
      {DType::int32, "a minimum that traps", least, {131, 259}, {9, 23},
       {{3, -1, nearest}, {3, -1, wrap}}},
      {DType::int64, "a rank in a wide window", rank, {7, 40}, {3, 10},
       {{9, -4, wrap}, {11, -5, mirror}}, Box::absent, 70},
      {DType::uint8, "a rank over a footprint", rank, {61, 67}, {7, 13},
       {{3, -1, mirror}, {5, -2, constant}}, Box::with_holes, 3},
      {DType::uint16, "a median of 5 by 5", rank, {2, 67, 131}, {2, 7, 17},
       {{}, {5, -2, nearest}, {5, -2, nearest}}, Box::absent, 12},
      {DType::float32, "a median of 9 by 11", rank, {70, 133}, {35, 9},
       {{9, -4, reflect}, {11, -5, constant}}, Box::absent, 49},
      {DType::int16, "a rank over a wide footprint, with channels", rank, {45, 37, 3}, {6, 5, 2},
       {{13, -6, nearest}, {10, -4, wrap}, {}}, Box::with_holes, 20},
      {DType::uint8, "a median down a stack", rank, {150, 70}, {40, 3},
       {{67, -33, mirror}, {}}, Box::absent, 33},
      {DType::float64, "a median of a volume", rank, {9, 12, 70}, {3, 4, 5},
       {{5, -2, reflect}, {5, -2, reflect}, {5, -2, reflect}}, Box::absent, 62},
      {DType::uint16, "a rank in a huge window", rank, {5, 20}, {2, 2},
       {{135, -67, reflect}, {130, -60, wrap}}, Box::absent, 5000},
      {DType::float32, "a wide blur of a volume", separable, {2, 30, 21, 35}, {2, 5, 4, 9},
       {{}, {9, -4, constant}, {7, -3, reflect}, {8, -3, constant}}},
      {DType::uint32, "a window beside its element", greatest, {301, 3}, {41, 3},
       {{4, 2, reflect}, {}}},
      {DType::uint64, "a minimum of a line", least, {10'007}, {301}, {{15, -7, nearest}}}};
  // clang-format on
  for (const StencilCase& each : specs) {
    const ArrayType type{each.dtype, list.sized(each.full, each.small)};
    list.add("stencil", each.dtype, each.title,
             [=](Samples& samples) { return filtered(samples, each, type); });
  }
}

}  // namespace flowrun::conformance
