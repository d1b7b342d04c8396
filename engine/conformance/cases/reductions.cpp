// The cases of the primitives that combine values.
#include <array>
#include <cmath>
#include <flowrun/arithmetic.hpp>

#include "conformance/cases/builder.hpp"

namespace flowrun::conformance {

// Reduce: every way of combining, over every pattern of kept and reduced axes.

namespace {

struct Reduction {
  DType dtype;
  const char* title;
  std::uint32_t axes;
  Shape full;
  Shape small;
  std::int64_t misalignment = 0;
};

class Accumulators {
 public:
  Accumulators(ProblemBuilder& builder, std::uint32_t axes) : builder_(builder), axes_(axes) {}

  void add(const std::string& label, const ir::Accumulator& accumulator, Tolerance tolerance = {},
           Tolerance second_tolerance = {}) {
    accumulators_.push_back(accumulator);
    results_.push_back({.label = label, .tolerance = tolerance});
    if (!accumulator.wants_second) return;
    results_.push_back({.label = "the second result of " + label, .tolerance = second_tolerance});
  }

  Problem problem() {
    const ir::Reduce reduce{builder_.program(), axes_, accumulators_};
    Shape kept = builder_.extents();
    for (std::size_t axis = 0; axis < kept.size(); ++axis) {
      if ((axes_ >> axis & 1) != 0) kept[axis] = 1;
    }
    const std::vector<ArrayType> types = reduce.result_types();
    for (std::size_t i = 0; i < types.size(); ++i) results_[i].type = {types[i].dtype, kept};
    return builder_.problem(reduce, results_);
  }

 private:
  ProblemBuilder& builder_;
  std::uint32_t axes_;
  std::vector<ir::Accumulator> accumulators_;
  std::vector<Result> results_;
};

/// Over the inputs: values, factors, and a mask.
Problem every_combine(Samples& samples, const ArrayType& type, std::uint32_t axes) {
  ProblemBuilder builder(type.shape);
  const ir::ValueId x = builder.read(samples.few(type));
  const ir::ValueId factor = builder.read(samples.factors(type));
  const ir::ValueId mask = builder.read(samples.any({DType::boolean, type.shape}));
  Accumulators all(builder, axes);
  all.add("MAX", {FLOWRUN_MAX, x});
  all.add("masked MIN", {FLOWRUN_MIN, x, mask});
  if (type.dtype == DType::boolean) return all.problem();
  all.add("SUM", {FLOWRUN_SUM, x});
  all.add("masked PROD", {FLOWRUN_PROD, factor, mask});
  all.add("ARGMIN", {FLOWRUN_ARGMIN, x, ir::none, true});
  all.add("masked ARGMAX", {FLOWRUN_ARGMAX, x, mask});
  if (!is_float(type.dtype)) return all.problem();
  // Without infinities, whose mean depends on the method.
  const ir::ValueId below = builder.apply(FLOWRUN_OP_MIN, x, builder.constant(type.dtype, 2.0));
  const ir::ValueId finite =
      builder.apply(FLOWRUN_OP_MAX, below, builder.constant(type.dtype, -2.0));
  all.add("masked MOMENTS", {FLOWRUN_MOMENTS, finite, mask, true}, {256, 1}, {64, 1});
  return all.problem();
}

Problem reduction_with_edges(Samples& samples, const ArrayType& type, const Reduction& reduction) {
  Problem problem = every_combine(samples, type, reduction.axes);
  problem.misalignment = reduction.misalignment;
  const std::vector<HostArray> usual = problem.vectors[0].inputs;
  const auto with_values = [&](const char* label, const HostArray& values) {
    problem.vectors.push_back({label, {values, usual[1], usual[2]}});
  };
  with_values("only the lowest value",
              filled_with_bits(type, sdk::lowest_of(static_cast<flowrun_dtype>(type.dtype))));
  const HostArray nothing = filled({DType::boolean, type.shape}, false);
  if (is_float(type.dtype)) {
    const HostArray infinite = samples.sprinkle(samples.few(type), HUGE_VAL, 2);
    problem.vectors.push_back({"infinities, and an empty mask", {infinite, usual[1], nothing}});
    with_values("NaNs", samples.sprinkle(samples.few(type), std::nan(""), 3));
  } else {
    problem.vectors.push_back({"an empty mask", {samples.any(type), usual[1], nothing}});
    with_values("one peak", samples.sprinkle(filled(type, false), true, 1));
  }
  return problem;
}

Problem long_sums(Samples& samples, const ArrayType& type) {
  const bool narrow = type.dtype == DType::float32;
  const double far = narrow ? 1e4 : 1e9;
  ProblemBuilder builder(type.shape);
  Accumulators all(builder, 1);
  all.add("SUM", {FLOWRUN_SUM, builder.read(filled(type, 0.1))}, long_sum_tolerance);
  all.add("MOMENTS far from zero",
          {FLOWRUN_MOMENTS, builder.read(samples.between(type, far, far + 1)), ir::none, true},
          {.ulps = narrow ? 1e4 : 1e9}, long_sum_tolerance);
  return all.problem();
}

/// Each row or column has another magnitude, up to where float32 cannot hold its squares.
Problem scaled_moments(Samples& samples, const Shape& shape, std::size_t axis) {
  constexpr std::array sizes{1.0, 1e30, 1e-30, 1e19, 1e-15, 1e37, 1e10, 0.0};
  const HostArray scales({DType::float32, {shape[1 - axis]}});
  for (std::int64_t i = 0; i < shape[1 - axis]; ++i) scales.set(i, sizes.at(i % std::ssize(sizes)));
  ProblemBuilder builder(shape);
  const ArrayType type{DType::float32, shape};
  const ir::ValueId near_one = builder.read(samples.between(type, 1, 3));
  const ir::ValueId x = builder.apply(
      FLOWRUN_OP_MUL, near_one, builder.read(scales, axis == 0 ? Strides{0, 1} : Strides{1, 0}));
  const ir::ValueId mask = builder.read(samples.any({DType::boolean, shape}));
  Accumulators all(builder, 1U << axis);
  all.add("SCALED_MOMENTS", {FLOWRUN_SCALED_MOMENTS, x, ir::none, true}, {256});
  all.add("masked SCALED_MOMENTS", {FLOWRUN_SCALED_MOMENTS, x, mask, true}, {256});
  Problem problem = all.problem();
  problem.vectors.push_back(problem.vectors[0]);
  problem.vectors[1].label = "a NaN";
  problem.vectors[1].inputs[0] = samples.sprinkle(samples.between(type, -3, 3), std::nan(""), 1);
  return problem;
}

/// Positions count in the program's order, not in the order in which a backend visits them.
Problem reduction_traps(Samples& samples, const Shape& shape) {
  ProblemBuilder builder(shape);
  const ir::ValueId x = builder.read(samples.few({DType::int32, shape}), {1, shape[0]});
  const ir::ValueId wanted =
      builder.apply(FLOWRUN_OP_NE, builder.position(), builder.counter(4, DType::int64));
  Accumulators all(builder, 1);
  const ir::ValueId value = builder.poisoned(x, 0);
  all.add("SUM", {FLOWRUN_SUM, value, builder.poisoned(wanted, 2)});
  Problem problem = all.problem();
  const std::int64_t row = shape[1];
  const std::int64_t last = element_count(shape) - 1;
  try_counters(problem, {{row - 1, last - row + 1, -1, -1, -1},
                         {last, -1, -1, -1, last},
                         {row, last, -1, -1, row},
                         {-1, -1, row + 2, -1, row + 2}});
  return problem;
}

}  // namespace

void add_reduce_cases(CaseList& list) {
  const std::vector<Reduction> reductions{
      {DType::boolean, "all axes", 0b1, {70'001}, {601}},
      {DType::int8, "short rows", 0b10, {9001, 3}, {70, 3}},
      {DType::int16, "the middle axis", 0b010, {5, 301, 17}, {3, 21, 5}},
      {DType::int32, "the outer axes", 0b101, {41, 7, 129}, {5, 3, 33}, 1},
      {DType::int64, "long rows", 0b10, {3, 20'011}, {2, 521}},
      {DType::uint8, "wide columns", 0b01, {11, 4099}, {5, 131}},
      {DType::uint16, "blocks", 0b1010, {9, 8, 33, 16}, {2, 4, 3, 8}},
      {DType::uint32, "narrow columns", 0b01, {20'011, 3}, {301, 3}},
      {DType::uint64, "one element", 0b1, {1}, {1}},
      {DType::float32, "all axes", 0b1, {150'001}, {2053}},
      {DType::float32, "rows", 0b10, {500, 64}, {9, 64}},
      {DType::float32, "columns", 0b01, {300, 128}, {37, 16}},
      {DType::float64, "odd rows", 0b10, {37, 1001}, {3, 259}, 1}};
  for (const Reduction& each : reductions) {
    const ArrayType type{each.dtype, list.sized(each.full, each.small)};
    list.add("reduce", each.dtype, each.title,
             [=](Samples& samples) { return reduction_with_edges(samples, type, each); });
  }
  for (const ArrayType& type : {ArrayType{DType::float32, {list.sized(1 << 21, 1 << 11)}},
                                ArrayType{DType::float32, {list.sized(1 << 16, 1 << 8), 8}},
                                ArrayType{DType::float64, {list.sized(1 << 19, 1 << 10)}}}) {
    list.add("reduce", type.dtype, "accuracy over " + to_text(type.shape),
             [=](Samples& samples) { return long_sums(samples, type); });
  }
  const auto add_scaled = [&](const char* title, const Shape& shape, std::size_t axis) {
    list.add("reduce", DType::float32, title,
             [=](Samples& samples) { return scaled_moments(samples, shape, axis); });
  };
  add_scaled("scaled moments of short rows", {list.sized(200, 9), 37}, 1);
  add_scaled("scaled moments of long rows", {8, list.sized(1 << 15, 600)}, 1);
  add_scaled("scaled moments of columns", {list.sized(4096, 70), 16}, 0);
  const auto shape = list.sized<Shape>({257, 301}, {19, 21});
  list.add("reduce", DType::int32, "traps and masks",
           [=](Samples& samples) { return reduction_traps(samples, shape); });
}

// Scan: running sums and products along any axis, and their overflow.

namespace {

struct ScanCase {
  DType dtype;
  flowrun_combine combine;
  std::size_t axis;
  Shape full;
  Shape small;
};

Problem running_result(const ProblemBuilder& builder, ir::Scan scan, Tolerance tolerance = {}) {
  scan.program = builder.program();
  return builder.problem(
      scan, {{"the running result", {builder.dtype_of(scan.value), builder.extents()}, tolerance}});
}

Problem plain_scan(Samples& samples, const ArrayType& type, const ScanCase& running) {
  const bool multiplies = running.combine == FLOWRUN_PROD;
  const auto values = [&] {
    if (multiplies) return samples.factors(type);
    return is_float(type.dtype) ? samples.few(type) : samples.any(type);
  };
  ProblemBuilder builder(type.shape);
  Problem problem = running_result(
      builder, {.axis = running.axis, .combine = running.combine, .value = builder.read(values())});
  problem.misalignment = static_cast<std::int64_t>(running.axis);
  if (is_float(type.dtype)) {
    problem.vectors.push_back({"infinities", {samples.sprinkle(values(), HUGE_VAL, 2)}});
    problem.vectors.push_back({"NaNs", {samples.sprinkle(values(), std::nan(""), 2)}});
  }
  return problem;
}

Problem long_scan(const ArrayType& type) {
  ProblemBuilder builder(type.shape);
  return running_result(builder, {.value = builder.read(filled(type, 0.1))}, long_sum_tolerance);
}

/// Along the first axis. Only a running result may trap, never the sum or product of a part.
Problem checked_scan(const ArrayType& type, flowrun_combine combine) {
  const bool adds = combine == FLOWRUN_SUM;
  const std::int64_t step = type.count() / type.shape[0];
  const std::int64_t middle = type.shape[0] / 2 * step;
  const std::int64_t last = type.count() - 1;
  const auto dtype = static_cast<flowrun_dtype>(type.dtype);
  const flowrun_scalar most = sdk::highest_of(dtype);
  const auto values = [&](const std::vector<std::pair<std::int64_t, flowrun_scalar>>& exceptions) {
    const HostArray array = filled(type, !adds);
    for (const auto& [position, bits] : exceptions) set_bits(array, position, bits);
    return std::vector{array};
  };
  ProblemBuilder builder(type.shape);
  const ir::ValueId value = builder.poisoned(builder.read(HostArray(type)), 0);
  Problem problem = running_result(builder, {.combine = combine, .value = value, .site = checked});
  const flowrun_scalar undoing = adds ? sdk::lowest_of(dtype) : 0;
  problem.vectors = {
      {"a part that overflows",
       values({{0, undoing}, {middle, most}, {middle + step, most}}),
       {-1, -1}},
      {"an overflow that is undone",
       values({{0, most}, {middle, 2}, {middle + step, undoing}}),
       {-1, last}},
      {"an overflow at the end", values({{step - 1, most}, {last, 2}}), {-1, -1}},
      {"poison before an overflow", values({{0, most}, {middle, 2}}), {middle - 1, -1}}};
  return problem;
}

}  // namespace

void add_scan_cases(CaseList& list) {
  const std::vector<ScanCase> scans{{DType::int8, FLOWRUN_PROD, 0, {1}, {1}},
                                    {DType::int32, FLOWRUN_SUM, 0, {300'007}, {4099}},
                                    {DType::uint8, FLOWRUN_SUM, 1, {5003, 7}, {41, 7}},
                                    {DType::uint16, FLOWRUN_SUM, 0, {37, 2051}, {9, 67}},
                                    {DType::uint32, FLOWRUN_PROD, 1, {3, 9001, 3}, {2, 131, 3}},
                                    {DType::uint64, FLOWRUN_SUM, 1, {3, 30'011}, {2, 1031}},
                                    {DType::float32, FLOWRUN_SUM, 1, {70, 1000}, {3, 300}},
                                    {DType::float64, FLOWRUN_SUM, 0, {1001, 40}, {67, 8}},
                                    {DType::float64, FLOWRUN_PROD, 0, {70'001}, {1031}}};
  for (const ScanCase& each : scans) {
    const ArrayType type{each.dtype, list.sized(each.full, each.small)};
    list.add("scan", each.dtype,
             fmt::format("{} along axis {} of {}", each.combine == FLOWRUN_SUM ? "SUM" : "PROD",
                         each.axis, to_text(type.shape)),
             [=](Samples& samples) { return plain_scan(samples, type, each); });
  }
  const ArrayType tenths{DType::float32, {list.sized(1 << 20, 1 << 11)}};
  list.add("scan", DType::float32, "accuracy", [=](Samples&) { return long_scan(tenths); });

  const ArrayType line{DType::int64, {list.sized(150'001, 2053)}};
  list.add("scan", DType::int64, "checked SUM",
           [=](Samples&) { return checked_scan(line, FLOWRUN_SUM); });
  const ArrayType columns{DType::int16, {list.sized(9001, 131), 5}};
  list.add("scan", DType::int16, "checked PROD",
           [=](Samples&) { return checked_scan(columns, FLOWRUN_PROD); });
}

// Scatter: few bins and many, keys outside them, and all keys in one.

namespace {

struct ScatterCase {
  DType dtype;
  const char* title;
  flowrun_combine combine;
  std::int64_t length;
  DType key = DType::int32;
  bool counts = false;
};

Problem binned(Samples& samples, const ScatterCase& spec, std::int64_t count) {
  const ArrayType keys{spec.key, {count}};
  const ArrayType values{spec.dtype, {count}};
  const bool exact_sums = spec.combine == FLOWRUN_SUM && is_float(spec.dtype);
  const auto draw = [&] { return exact_sums ? samples.few(values) : samples.any(values); };
  const HostArray spread = samples.between(keys, -2, static_cast<double>(spec.length) + 2);
  if (spec.key == DType::int64) samples.sprinkle(spread, Integer{1} << 32, 5);

  ProblemBuilder builder({count});
  ir::Scatter scatter{.combine = spec.combine, .length = spec.length};
  scatter.key = builder.read(spread);
  if (spec.counts) {
    scatter.key = builder.poisoned(scatter.key, 0);
  } else {
    scatter.value = builder.read(draw());
  }
  scatter.program = builder.program();
  Problem problem = builder.problem(scatter, {{"the bins", {spec.dtype, {spec.length}}}});
  if (spec.counts) try_counters(problem, {{-1, -1}, {count - 1, count / 3}});

  TestVector crowded = problem.vectors[0];
  crowded.label = "all keys equal";
  crowded.inputs[0] = filled(keys, Integer{spec.length - 1});
  problem.vectors.push_back(crowded);
  crowded.label = "runs of equal keys";
  crowded.inputs[0] = HostArray(keys);
  for (std::int64_t position = 0, start = 0; position < count; ++position) {
    if (samples.below(9) == 0) start = position;
    crowded.inputs[0].set(position, spread.at(start));
  }
  problem.vectors.push_back(crowded);
  if (is_float(spec.dtype)) {
    const HostArray infinite = samples.sprinkle(draw(), -HUGE_VAL, 3);
    problem.vectors.push_back({"NaNs", {spread, samples.sprinkle(infinite, std::nan(""), 3)}});
  }
  return problem;
}

}  // namespace

void add_scatter_cases(CaseList& list) {
  const std::int64_t many = list.sized(70'001, 1031);
  const std::int64_t count = list.sized(100'003, 1201);
  const std::vector<ScatterCase> specs{
      {DType::int64, "counts in few bins", FLOWRUN_SUM, 256, DType::int32, true},
      {DType::int64, "counts in many bins", FLOWRUN_SUM, many, DType::int64, true},
      {DType::int64, "counts in 20001 bins", FLOWRUN_SUM, 20'001, DType::int32, true},
      {DType::int64, "MIN", FLOWRUN_MIN, 100},
      {DType::int32, "MAX", FLOWRUN_MAX, many},
      {DType::uint32, "MIN", FLOWRUN_MIN, 1},
      {DType::uint64, "SUM", FLOWRUN_SUM, 33, DType::int64},
      {DType::float32, "SUM", FLOWRUN_SUM, 100},
      {DType::float32, "MIN", FLOWRUN_MIN, many},
      {DType::float64, "SUM", FLOWRUN_SUM, many},
      {DType::float64, "MAX", FLOWRUN_MAX, 17, DType::int64}};
  for (const ScatterCase& each : specs) {
    list.add("scatter", each.dtype, each.title,
             [=](Samples& samples) { return binned(samples, each, count); });
  }
}

}  // namespace flowrun::conformance
