// rowwise and iterate, at odd sizes and at the round ones where whole packs and tiles begin.
#include "conformance/cases/builder.hpp"
#include "core/text.hpp"

namespace flowrun::conformance {
namespace {

/// Each row less its greatest value, times weights and a number of the row's own, and its moments.
Problem row_program(Samples& samples, DType dtype, const Shape& shape, std::int64_t misalignment) {
  const std::size_t row_axes = shape.size() / 2;
  ir::Rowwise rowwise{row_axes};
  const HostArray values = samples.few({dtype, shape});
  const HostArray weights = samples.few({dtype, {shape.back()}});
  const auto add_step = [&](const auto& build, bool per_row = false) {
    ir::ProgramBuilder step(shape);
    std::vector<ir::Accumulator> results = build(step);
    rowwise.steps.push_back({step.program(), std::move(results), per_row});
  };
  add_step([&](ir::ProgramBuilder& step) {
    const ir::ValueId value = step.load_dense(dtype, 0);
    const ir::ValueId is_early = step.with(FLOWRUN_OP_LT, step.index(shape.size() - 1), Integer{3});
    return std::vector<ir::Accumulator>{{FLOWRUN_ARGMAX, value, ir::none, true},
                                        {FLOWRUN_SUM, value, is_early}};
  });
  add_step(
      [&](ir::ProgramBuilder& step) {
        const ir::ValueId own =
            step.cast(step.with(FLOWRUN_OP_MOD, step.index(0), Integer{3}), dtype);
        return std::vector<ir::Accumulator>{
            {ir::none, step.apply(FLOWRUN_OP_ADD, step.given(dtype, 2), own)}};
      },
      true);
  add_step([&](ir::ProgramBuilder& step) {
    Strides along(shape.size());
    along.back() = 1;
    ir::ValueId value = step.apply(FLOWRUN_OP_SUB, step.load_dense(dtype, 0), step.given(dtype, 1));
    value = step.apply(FLOWRUN_OP_MUL, value, step.load(dtype, {1, 0, along}));
    return std::vector<ir::Accumulator>{
        {ir::none, step.apply(FLOWRUN_OP_ADD, value, step.given(dtype, 4))}};
  });
  add_step([&](ir::ProgramBuilder& step) {
    const ir::ValueId value = step.cast(step.given(dtype, 6), DType::float32);
    return std::vector<ir::Accumulator>{{FLOWRUN_MOMENTS, value, ir::none, true}};
  });
  rowwise.stored = {0, 4, 6, 8, 9};
  const std::vector<ArrayType> types = rowwise.result_types({});
  const Tolerance close{.ulps = 64, .magnitude = 64};
  return {rowwise,
          {{"ARGMAX", types[0]},
           {"a row's value", types[1]},
           {"the map", types[2]},
           {"MOMENTS", types[3], close},
           {"the mean", types[4], close}},
          {{"", {values, weights}}},
          misalignment};
}

/// The sum overflows at one place, or at none.
Problem checked_rows(Samples& samples) {
  const Shape shape{9, 70};
  ir::ProgramBuilder first(shape);
  const ir::ValueId value = first.load_dense(DType::uint8, 0);
  ir::ProgramBuilder second(shape);
  const ir::ValueId sum = second.apply(FLOWRUN_OP_ADD, second.load_dense(DType::uint8, 0),
                                       second.given(DType::uint8, 0), checked);
  const ir::Rowwise rowwise{
      1, {{first.program(), {{FLOWRUN_MIN, value}}}, {second.program(), {{ir::none, sum}}}}, {2}};
  const ArrayType type{DType::uint8, shape};
  return {rowwise,
          {{"the sum", type}},
          {{"", {samples.between(type, 5, 99)}},
           {"an overflow", {samples.sprinkle(samples.between(type, 5, 99), Integer{255}, 1)}}}};
}

using Offsets = std::vector<std::array<std::int32_t, 3>>;

/// Two states that mix their taps with a fixed array and the pass. With `limit`, it is checked that
/// a cell's position times the pass stays below the launch's second counter.
Problem iterated(Samples& samples, DType dtype, const Shape& grid, const Offsets& offsets,
                 bool has_limit, std::int64_t misalignment) {
  constexpr std::int64_t most_passes = 23;
  const ArrayType type{dtype, grid};
  ir::Iterate iterate{.passes = ir::Varying(ir::Counter{0, most_passes + 1})};
  ir::ProgramBuilder fixed(grid);
  iterate.fixed_values = {
      fixed.load_dense(dtype, 2),
      fixed.access(FLOWRUN_OP_INDEX, DType::int32, {.strides = dense_strides(grid)})};
  ir::ProgramBuilder step({most_passes});
  ir::ValueId sum = step.load(dtype, {3, 0, {1}});
  for (const auto& offset : offsets) {
    const auto state = static_cast<std::uint32_t>(iterate.taps.size() % 2);
    sum = step.apply(state == 0 ? FLOWRUN_OP_ADD : FLOWRUN_OP_SUB, sum,
                     step.given(dtype, iterate.taps.size()));
    iterate.taps.push_back({state, offset});
  }
  const ir::ValueId scaled =
      step.with(FLOWRUN_OP_MUL, sum, is_float(dtype) ? Number{0.375} : Number{Integer{3}});
  iterate.states = {
      {0, scaled},
      {1, step.apply(FLOWRUN_OP_ADD, step.given(dtype, 0), step.given(dtype, offsets.size()))}};
  if (has_limit) {
    const ir::ValueId product = step.apply(
        FLOWRUN_OP_MUL, step.given(DType::int32, offsets.size() + 1), step.index(0, DType::int32));
    const ir::ValueId holds =
        step.apply(FLOWRUN_OP_LT, product,
                   step.param(DType::int32, ir::Varying(ir::Counter{1, max_elements})));
    iterate.checks = {step.add(
        {.opcode = FLOWRUN_OP_CHECK, .dtype = dtype, .a = sum, .b = holds, .site = checked})};
  }
  iterate.fixed = fixed.program();
  iterate.step = step.program();
  Problem problem{iterate,
                  {{"the first state", type}, {"the second state", type}},
                  {{"",
                    {samples.few(type), samples.few(type), samples.few(type),
                     samples.few({dtype, {most_passes}})}}},
                  misalignment};
  try_counters(problem,
               {{1, 1}, {most_passes, most_passes * type.count()}, {12, 9 * type.count()}});
  return problem;
}

}  // namespace

void add_block_cases(CaseList& list) {
  const auto add_rows = [&](DType dtype, const Shape& shape, std::int64_t misalignment) {
    list.add("rowwise", dtype, "rows of " + to_text(shape),
             [=](Samples& samples) { return row_program(samples, dtype, shape, misalignment); });
  };
  add_rows(DType::float32, {67, 5}, 1);
  add_rows(DType::float32, list.sized(Shape{64, 4096}, Shape{4, 256}), 0);
  add_rows(DType::float64, {3, 4, 7, 30}, 0);
  add_rows(DType::int16, list.sized(Shape{11, 1500}, Shape{3, 150}), 3);
  list.add("rowwise", DType::uint8, "a check in a later step", checked_rows);

  const auto add_grid = [&](DType dtype, const Shape& grid, const Offsets& offsets, bool has_limit,
                            std::int64_t misalignment) {
    list.add("iterate", dtype, "a grid of " + to_text(grid), [=](Samples& samples) {
      return iterated(samples, dtype, grid, offsets, has_limit, misalignment);
    });
  };
  const Offsets cross{{0, -1, 0}, {0, 1, 0}, {0, 0, -1}, {0, 0, 1}, {0, 1, 1}};
  add_grid(DType::float32, list.sized(Shape{1, 192, 256}, Shape{1, 12, 16}), cross, false, 0);
  add_grid(DType::uint8, list.sized(Shape{2, 3, 37, 45}, Shape{2, 1, 7, 9}), cross, true, 1);
  add_grid(DType::float64, list.sized(Shape{1, 1, 20011}, Shape{1, 1, 211}),
           {{0, 0, 0}, {0, 0, -3}, {0, 0, 2}}, false, 1);
  add_grid(DType::int32, list.sized(Shape{20, 24, 32}, Shape{5, 6, 8}),
           {{-1, 0, 0}, {1, 0, 0}, {0, 1, -1}}, false, 0);
  add_grid(DType::int16, list.sized(Shape{1, 9, 555}, Shape{1, 3, 55}), {{0, 0, 0}, {0, 0, 0}},
           true, 0);
}

}  // namespace flowrun::conformance
