// Each primitive at the large, round sizes where fast paths begin, on batches of slices of larger
// arrays. Code that forgets an offset or a stride there is right on small and odd arrays.
#include "conformance/cases/builder.hpp"

namespace flowrun::conformance {
namespace {

/// Reads the far corner of a larger array, which has one more item and longer rows.
ir::ValueId read_corner(ProblemBuilder& builder, DType dtype,
                        const std::function<HostArray(const ArrayType&)>& draw) {
  constexpr std::int64_t gap = 64;
  Shape whole = builder.extents();
  whole.front() += 1;
  whole.back() += gap;
  const Strides strides = dense_strides(whole);
  return builder.read(draw({dtype, whole}), strides, strides.front() + gap);
}

ir::ValueId read_corner(ProblemBuilder& builder, Samples& samples, DType dtype) {
  return read_corner(builder, dtype, [&](const ArrayType& type) { return samples.few(type); });
}

/// `strides` are those of the second operand.
Problem large_map(Samples& samples, const Shape& shape, const Strides& strides) {
  ProblemBuilder builder(shape);
  const ir::ValueId a = read_corner(builder, samples, DType::float32);
  const ir::ValueId b =
      builder.read(samples.few({DType::float32, {element_count(shape) + 256}}), strides, 256);
  builder.store("SUB", builder.apply(FLOWRUN_OP_SUB, a, b));
  return builder.map();
}

Problem large_reduce(Samples& samples, const Shape& shape, std::uint32_t axes) {
  ProblemBuilder builder(shape);
  const ir::ValueId x = read_corner(builder, samples, DType::float32);
  Shape kept = shape;
  for (std::size_t axis = 0; axis < kept.size(); ++axis) {
    if ((axes >> axis & 1) != 0) kept[axis] = 1;
  }
  return builder.problem(
      ir::Reduce{builder.program(), axes, {{FLOWRUN_SUM, x}, {FLOWRUN_ARGMAX, x}}},
      {{"SUM", {DType::float32, kept}}, {"ARGMAX", {DType::int64, kept}}});
}

Problem large_scan(Samples& samples, const Shape& shape, std::size_t axis) {
  ProblemBuilder builder(shape);
  const ir::ValueId x = read_corner(builder, samples, DType::int32);
  return builder.problem(ir::Scan{.program = builder.program(), .axis = axis, .value = x},
                         {{"the running result", {DType::int32, shape}}});
}

Problem large_scatter(Samples& samples, const Shape& shape, std::int64_t length, bool counts,
                      std::size_t batch_rank = 0) {
  ProblemBuilder builder(shape);
  ir::Scatter scatter{.length = length, .batch_rank = batch_rank};
  if (batch_rank > 0) scatter.name = "batched_scatter";
  scatter.key = read_corner(builder, DType::int32, [&](const ArrayType& type) {
    return samples.between(type, -1, static_cast<double>(length + 1));
  });
  if (!counts) scatter.value = read_corner(builder, samples, DType::float32);
  scatter.program = builder.program();
  return builder.problem(scatter, {{"the bins", scatter.result_types({})[0]}});
}

/// A mean or a median over a centred box.
Problem large_stencil(Samples& samples, const ArrayType& type, flowrun_filter filter,
                      const Shape& box) {
  ProblemBuilder source(type.shape);
  ir::Stencil stencil{.filter = filter, .order = element_count(box) / 2};
  stencil.source_value = read_corner(
      source, type.dtype, [&](const ArrayType& whole) { return samples.between(whole, 0, 4096); });
  stencil.source = source.program();
  ProblemBuilder result(type.shape);
  stencil.store = result.add({.opcode = FLOWRUN_OP_FILTERED, .dtype = type.dtype});
  stencil.result = result.program();
  const bool is_mean = filter == FLOWRUN_FILTER_SEPARABLE;
  for (const std::int64_t taps : box) {
    stencil.windows.push_back({taps, -(taps / 2)});
    if (is_mean && taps > 1)
      stencil.windows.back().weights.assign(taps, 1 / static_cast<double>(taps));
  }
  return source.problem(stencil, {{"the filtered array", type, {is_mean ? 32.0 : 0.0}}});
}

}  // namespace

void add_large_cases(CaseList& list) {
  const auto stack = list.sized<Shape>({4, 512, 512}, {2, 16, 32});
  const std::int64_t plane = stack[1] * stack[2];
  list.add("map", DType::float32, "a large stack and one frame", [=](Samples& samples) {
    return large_map(samples, stack, {0, stack[2], 1});
  });
  list.add("map", DType::float32, "a large stack, transposed", [=](Samples& samples) {
    return large_map(samples, stack, {plane, 1, stack[1]});
  });
  list.add("reduce", DType::float32, "large frames",
           [=](Samples& samples) { return large_reduce(samples, stack, 0b110); });
  list.add("reduce", DType::float32, "large columns",
           [=](Samples& samples) { return large_reduce(samples, stack, 0b010); });
  const Shape lines{2, 2 * plane};
  list.add("scan", DType::int32, "large rows",
           [=](Samples& samples) { return large_scan(samples, lines, 1); });
  list.add("scan", DType::int32, "large columns",
           [=](Samples& samples) { return large_scan(samples, stack, 1); });
  list.add("scatter", DType::int64, "large counts",
           [=](Samples& samples) { return large_scatter(samples, stack, plane / 4, true); });
  list.add("scatter", DType::float32, "large sums",
           [=](Samples& samples) { return large_scatter(samples, stack, 1024, false); });
  const auto add_batched = [&](const char* title, const Shape& shape, std::int64_t length,
                               bool counts, std::size_t batch_rank) {
    list.add("batched_scatter", counts ? DType::int64 : DType::float32, title,
             [=](Samples& samples) {
               return large_scatter(samples, shape, length, counts, batch_rank);
             });
  };
  add_batched("sums of large frames", stack, 1500, false, 1);
  add_batched("counts of large frames", stack, plane / 4 + 1, true, 1);
  add_batched("counts of short rows", {3, list.sized(400, 5), 37}, 5, true, 2);

  const auto add_stencil = [&](const char* title, const ArrayType& type, flowrun_filter filter,
                               const Shape& box) {
    list.add("stencil", type.dtype, title,
             [=](Samples& samples) { return large_stencil(samples, type, filter, box); });
  };
  add_stencil("large frames", {DType::float32, stack}, FLOWRUN_FILTER_SEPARABLE, {1, 9, 9});
  add_stencil("a large volume", {DType::float32, list.sized<Shape>({64, 64, 128}, {8, 8, 16})},
              FLOWRUN_FILTER_SEPARABLE, {5, 5, 5});
  add_stencil("a large median", {DType::uint16, list.sized<Shape>({2, 64, 256}, {2, 4, 16})},
              FLOWRUN_FILTER_RANK, {1, 15, 15});
}

}  // namespace flowrun::conformance
