// Scatter: few bins and many, keys outside them, and all keys in one.
#include <cmath>

#include "conformance/cases/catalogue.hpp"

namespace flowrun::conformance {
namespace {

struct Binning {
  DType dtype;
  const char* title;
  flowrun_combine combine;
  std::int64_t length;
  DType key = DType::int32;
  bool counts = false;
};

Problem binned(Samples& samples, const Binning& binning, std::int64_t count) {
  const ArrayType keys{binning.key, {count}};
  const ArrayType values{binning.dtype, {count}};
  const bool exact_sums = binning.combine == FLOWRUN_SUM && is_float(binning.dtype);
  const auto draw = [&] { return exact_sums ? samples.few(values) : samples.any(values); };
  const HostArray spread = samples.between(keys, -2, static_cast<double>(binning.length) + 2);
  if (binning.key == DType::int64) samples.sprinkle(spread, Integer{1} << 32, 5);

  Draft draft({count});
  ir::Scatter scatter{.combine = binning.combine, .length = binning.length};
  scatter.key = draft.read(spread);
  if (binning.counts) {
    scatter.key = draft.poisoned(scatter.key, 0);
  } else {
    scatter.value = draft.read(draw());
  }
  scatter.program = draft.program();
  Problem problem = draft.problem(scatter, {{"the bins", {binning.dtype, {binning.length}}}});
  if (binning.counts) try_counters(problem, {{-1, -1}, {count - 1, count / 3}});

  Trial crowded = problem.trials[0];
  crowded.label = "all keys equal";
  crowded.inputs[0] = filled(keys, Integer{binning.length - 1});
  problem.trials.push_back(crowded);
  if (is_float(binning.dtype)) {
    const HostArray infinite = samples.sprinkle(draw(), -HUGE_VAL, 3);
    problem.trials.push_back({"NaNs", {spread, samples.sprinkle(infinite, std::nan(""), 3)}});
  }
  return problem;
}

}  // namespace

void add_scatter_cases(Catalogue& catalogue) {
  const std::int64_t many = catalogue.sized(70'001, 1031);
  const std::int64_t count = catalogue.sized(100'003, 1201);
  const std::vector<Binning> binnings{
      {DType::int64, "counts in few bins", FLOWRUN_SUM, 256, DType::int32, true},
      {DType::int64, "counts in many bins", FLOWRUN_SUM, many, DType::int64, true},
      {DType::int64, "MIN", FLOWRUN_MIN, 100},
      {DType::int32, "MAX", FLOWRUN_MAX, many},
      {DType::uint32, "MIN", FLOWRUN_MIN, 1},
      {DType::uint64, "SUM", FLOWRUN_SUM, 33, DType::int64},
      {DType::float32, "SUM", FLOWRUN_SUM, 100},
      {DType::float32, "MIN", FLOWRUN_MIN, many},
      {DType::float64, "SUM", FLOWRUN_SUM, many},
      {DType::float64, "MAX", FLOWRUN_MAX, 17, DType::int64}};
  for (const Binning& each : binnings) {
    catalogue.add("scatter", each.dtype, each.title,
                  [=](Samples& samples) { return binned(samples, each, count); });
  }
}

}  // namespace flowrun::conformance
