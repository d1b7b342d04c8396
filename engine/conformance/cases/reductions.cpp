// Reduce: every way of combining, over every pattern of kept and reduced axes.
#include <cmath>
#include <flowrun/arithmetic.hpp>

#include "conformance/cases/catalogue.hpp"

namespace flowrun::conformance {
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
  Accumulators(Draft& draft, std::uint32_t axes) : draft_(draft), axes_(axes) {}

  void add(const std::string& label, const ir::Accumulator& accumulator, Tolerance tolerance = {},
           Tolerance second_tolerance = {}) {
    accumulators_.push_back(accumulator);
    results_.push_back({.label = label, .tolerance = tolerance});
    if (!accumulator.wants_second) return;
    results_.push_back({.label = "the second result of " + label, .tolerance = second_tolerance});
  }

  Problem problem() {
    const ir::Reduce reduce{draft_.program(), axes_, accumulators_};
    Shape kept = draft_.extents();
    for (std::size_t axis = 0; axis < kept.size(); ++axis) {
      if ((axes_ >> axis & 1) != 0) kept[axis] = 1;
    }
    const std::vector<DType> dtypes = ir::result_dtypes(reduce);
    for (std::size_t i = 0; i < dtypes.size(); ++i) results_[i].type = {dtypes[i], kept};
    return draft_.problem(reduce, results_);
  }

 private:
  Draft& draft_;
  std::uint32_t axes_;
  std::vector<ir::Accumulator> accumulators_;
  std::vector<Result> results_;
};

/// Over the inputs: values, factors, and a mask.
Problem every_combine(Samples& samples, const ArrayType& type, std::uint32_t axes) {
  Draft draft(type.shape);
  const ir::ValueId x = draft.read(samples.few(type));
  const ir::ValueId factor = draft.read(samples.factors(type));
  const ir::ValueId mask = draft.read(samples.any({DType::boolean, type.shape}));
  Accumulators all(draft, axes);
  all.add("MAX", {FLOWRUN_MAX, x});
  all.add("masked MIN", {FLOWRUN_MIN, x, mask});
  if (type.dtype == DType::boolean) return all.problem();
  all.add("SUM", {FLOWRUN_SUM, x});
  all.add("masked PROD", {FLOWRUN_PROD, factor, mask});
  all.add("ARGMIN", {FLOWRUN_ARGMIN, x, ir::none, true});
  all.add("masked ARGMAX", {FLOWRUN_ARGMAX, x, mask});
  if (!is_float(type.dtype)) return all.problem();
  // Without infinities, whose mean depends on the method.
  const ir::ValueId below = draft.apply(FLOWRUN_OP_MIN, x, draft.constant(type.dtype, 2.0));
  const ir::ValueId finite = draft.apply(FLOWRUN_OP_MAX, below, draft.constant(type.dtype, -2.0));
  all.add("masked MOMENTS", {FLOWRUN_MOMENTS, finite, mask, true}, {256, 1}, {64, 1});
  return all.problem();
}

Problem reduction_trials(Samples& samples, const ArrayType& type, const Reduction& reduction) {
  Problem problem = every_combine(samples, type, reduction.axes);
  problem.misalignment = reduction.misalignment;
  const std::vector<HostArray> usual = problem.trials[0].inputs;
  const auto with_values = [&](const char* label, const HostArray& values) {
    problem.trials.push_back({label, {values, usual[1], usual[2]}});
  };
  with_values("only the lowest value",
              filled_with_bits(type, sdk::lowest_of(static_cast<flowrun_dtype>(type.dtype))));
  const HostArray nothing = filled({DType::boolean, type.shape}, false);
  if (is_float(type.dtype)) {
    const HostArray infinite = samples.sprinkle(samples.few(type), HUGE_VAL, 2);
    problem.trials.push_back({"infinities, and an empty mask", {infinite, usual[1], nothing}});
    with_values("NaNs", samples.sprinkle(samples.few(type), std::nan(""), 3));
  } else {
    problem.trials.push_back({"an empty mask", {samples.any(type), usual[1], nothing}});
    with_values("one peak", samples.sprinkle(filled(type, false), true, 1));
  }
  return problem;
}

Problem long_sums(Samples& samples, const ArrayType& type) {
  const bool narrow = type.dtype == DType::float32;
  const double far = narrow ? 1e4 : 1e9;
  Draft draft(type.shape);
  Accumulators all(draft, 1);
  all.add("SUM", {FLOWRUN_SUM, draft.read(filled(type, 0.1))}, long_sum_tolerance);
  all.add("MOMENTS far from zero",
          {FLOWRUN_MOMENTS, draft.read(samples.between(type, far, far + 1)), ir::none, true},
          {.ulps = narrow ? 1e4 : 1e9}, long_sum_tolerance);
  return all.problem();
}

/// Positions count in the program's order, not in the order in which a backend visits them.
Problem reduction_traps(Samples& samples, const Shape& shape) {
  Draft draft(shape);
  const ir::ValueId x = draft.read(samples.few({DType::int32, shape}), {1, shape[0]});
  const ir::ValueId wanted =
      draft.apply(FLOWRUN_OP_NE, draft.position(), draft.counter(4, DType::int64));
  Accumulators all(draft, 1);
  const ir::ValueId value = draft.poisoned(x, 0);
  all.add("SUM", {FLOWRUN_SUM, value, draft.poisoned(wanted, 2)});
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

void add_reduce_cases(Catalogue& catalogue) {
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
    const ArrayType type{each.dtype, catalogue.sized(each.full, each.small)};
    catalogue.add("reduce", each.dtype, each.title,
                  [=](Samples& samples) { return reduction_trials(samples, type, each); });
  }
  for (const ArrayType& type : {ArrayType{DType::float32, {catalogue.sized(1 << 21, 1 << 11)}},
                                ArrayType{DType::float32, {catalogue.sized(1 << 16, 1 << 8), 8}},
                                ArrayType{DType::float64, {catalogue.sized(1 << 19, 1 << 10)}}}) {
    catalogue.add("reduce", type.dtype, "accuracy over " + to_text(type.shape),
                  [=](Samples& samples) { return long_sums(samples, type); });
  }
  const auto shape = catalogue.sized<Shape>({257, 301}, {19, 21});
  catalogue.add("reduce", DType::int32, "traps and masks",
                [=](Samples& samples) { return reduction_traps(samples, shape); });
}

}  // namespace flowrun::conformance
