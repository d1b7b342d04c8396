// Scan: running sums and products along any axis, and their overflow.
#include <cmath>
#include <flowrun/arithmetic.hpp>

#include "conformance/cases/catalogue.hpp"

namespace flowrun::conformance {
namespace {

struct Running {
  DType dtype;
  flowrun_combine combine;
  std::size_t axis;
  Shape full;
  Shape small;
};

Problem running_result(const Draft& draft, ir::Scan scan, Tolerance tolerance = {}) {
  scan.program = draft.program();
  return draft.problem(
      scan, {{"the running result", {draft.dtype_of(scan.value), draft.extents()}, tolerance}});
}

Problem plain_scan(Samples& samples, const ArrayType& type, const Running& running) {
  const bool multiplies = running.combine == FLOWRUN_PROD;
  const auto values = [&] {
    if (multiplies) return samples.factors(type);
    return is_float(type.dtype) ? samples.few(type) : samples.any(type);
  };
  Draft draft(type.shape);
  Problem problem = running_result(
      draft, {.axis = running.axis, .combine = running.combine, .value = draft.read(values())});
  problem.misalignment = static_cast<std::int64_t>(running.axis);
  if (is_float(type.dtype)) {
    problem.trials.push_back({"infinities", {samples.sprinkle(values(), HUGE_VAL, 2)}});
    problem.trials.push_back({"NaNs", {samples.sprinkle(values(), std::nan(""), 2)}});
  }
  return problem;
}

Problem long_scan(const ArrayType& type) {
  Draft draft(type.shape);
  return running_result(draft, {.value = draft.read(filled(type, 0.1))}, long_sum_tolerance);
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
  Draft draft(type.shape);
  const ir::ValueId value = draft.poisoned(draft.read(HostArray(type)), 0);
  Problem problem = running_result(draft, {.combine = combine, .value = value, .site = checked});
  const flowrun_scalar relief = adds ? sdk::lowest_of(dtype) : 0;
  problem.trials = {
      {"a part that overflows",
       values({{0, relief}, {middle, most}, {middle + step, most}}),
       {-1, -1}},
      {"an overflow that is undone",
       values({{0, most}, {middle, 2}, {middle + step, relief}}),
       {-1, last}},
      {"an overflow at the end", values({{step - 1, most}, {last, 2}}), {-1, -1}},
      {"poison before an overflow", values({{0, most}, {middle, 2}}), {middle - 1, -1}}};
  return problem;
}

}  // namespace

void add_scan_cases(Catalogue& catalogue) {
  const std::vector<Running> scans{{DType::int8, FLOWRUN_PROD, 0, {1}, {1}},
                                   {DType::int32, FLOWRUN_SUM, 0, {300'007}, {4099}},
                                   {DType::uint8, FLOWRUN_SUM, 1, {5003, 7}, {41, 7}},
                                   {DType::uint16, FLOWRUN_SUM, 0, {37, 2051}, {9, 67}},
                                   {DType::uint32, FLOWRUN_PROD, 1, {3, 9001, 3}, {2, 131, 3}},
                                   {DType::uint64, FLOWRUN_SUM, 1, {3, 30'011}, {2, 1031}},
                                   {DType::float32, FLOWRUN_SUM, 1, {70, 1000}, {3, 300}},
                                   {DType::float64, FLOWRUN_SUM, 0, {1001, 40}, {67, 8}},
                                   {DType::float64, FLOWRUN_PROD, 0, {70'001}, {1031}}};
  for (const Running& each : scans) {
    const ArrayType type{each.dtype, catalogue.sized(each.full, each.small)};
    catalogue.add(
        "scan", each.dtype,
        fmt::format("{} along axis {} of {}", each.combine == FLOWRUN_SUM ? "SUM" : "PROD",
                    each.axis, to_text(type.shape)),
        [=](Samples& samples) { return plain_scan(samples, type, each); });
  }
  const ArrayType tenths{DType::float32, {catalogue.sized(1 << 20, 1 << 11)}};
  catalogue.add("scan", DType::float32, "accuracy", [=](Samples&) { return long_scan(tenths); });

  const ArrayType line{DType::int64, {catalogue.sized(150'001, 2053)}};
  catalogue.add("scan", DType::int64, "checked SUM",
                [=](Samples&) { return checked_scan(line, FLOWRUN_SUM); });
  const ArrayType columns{DType::int16, {catalogue.sized(9001, 131), 5}};
  catalogue.add("scan", DType::int16, "checked PROD",
                [=](Samples&) { return checked_scan(columns, FLOWRUN_PROD); });
}

}  // namespace flowrun::conformance
