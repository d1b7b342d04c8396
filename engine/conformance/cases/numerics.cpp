// The primitives of <flowrun/numerics.h>.
#include <array>
#include <cmath>

#include "conformance/cases/builder.hpp"

namespace flowrun::conformance {
namespace {

/// Of a primitive that has only dense operands, and one tolerance for all its results.
Problem dense_problem(const ir::Primitive& primitive, const std::vector<HostArray>& inputs,
                      Tolerance tolerance) {
  std::vector<ArrayType> types;
  types.reserve(inputs.size());
  for (const HostArray& input : inputs) types.push_back(input.type());
  Problem problem{primitive, {}, {{"", inputs}}, 1};
  for (const ArrayType& type : ir::result_types(primitive, types)) {
    problem.results.push_back({fmt::format("output {}", problem.results.size()), type, tolerance});
  }
  return problem;
}

struct FftCase {
  const char* title;
  DType dtype;
  flowrun_fft_kind kind;
  Shape full;  ///< outer, length, inner
  Shape small;
  bool is_fused = false;  ///< with programs that compute, and stop short of the length
};

Problem transformed(Samples& samples, const FftCase& spec, const Shape& shape) {
  const std::int64_t length = shape[1];
  const auto extents = [&](flowrun_fft_kind halved) {
    const std::int64_t whole = spec.kind == halved ? length / 2 + 1 : length;
    return Shape{shape[0], spec.is_fused ? whole - whole / 3 : whole, shape[2]};
  };
  ProblemBuilder source(extents(FLOWRUN_FFT_TO_REAL));
  ir::Fft fft{spec.kind, length, 1};
  for (int part = spec.kind == FLOWRUN_FFT_FROM_REAL ? 1 : 2; part > 0; --part) {
    fft.parts.push_back(source.read(samples.between({spec.dtype, source.extents()}, -1, 1)));
  }
  if (spec.is_fused) {
    const HostArray window = samples.between({spec.dtype, {source.extents()[1]}}, 0.5, 1);
    fft.parts[0] = source.apply(FLOWRUN_OP_MUL, fft.parts[0], source.read(window, {0, 1, 0}));
  }
  fft.source = source.program();
  ir::ProgramBuilder result(extents(FLOWRUN_FFT_FROM_REAL));
  std::vector<Result> results;
  for (std::uint64_t part = 0; part < (spec.kind == FLOWRUN_FFT_TO_REAL ? 1 : 2); ++part) {
    ir::ValueId value =
        result.add({.opcode = FLOWRUN_OP_FILTERED, .dtype = spec.dtype, .immediate = part});
    if (spec.is_fused) {
      const ir::ValueId odd = result.with(FLOWRUN_OP_AND, result.index(1), Integer{1});
      value = result.apply(FLOWRUN_OP_SUB, result.cast(odd, spec.dtype), value);
    }
    fft.stores.push_back(value);
    results.push_back({part == 0 ? "the real part" : "the imaginary part",
                       {spec.dtype, result.extents()},
                       {32, std::sqrt(static_cast<double>(length))}});
  }
  fft.result = result.program();
  Problem problem = source.problem(std::move(fft), std::move(results));
  problem.misalignment = shape[0] % 2;
  return problem;
}

void add_fft_cases(CaseList& list) {
  using enum DType;
  const std::vector<FftCase> specs{
      {"rows", float32, FLOWRUN_FFT_COMPLEX, {19, 2048, 1}, {3, 128, 1}},
      {"odd factors", float64, FLOWRUN_FFT_COMPLEX, {3, 7 * 5 * 3 * 17, 3}, {2, 7 * 3, 3}, true},
      {"long columns", float32, FLOWRUN_FFT_COMPLEX, {2, 1536, 333}, {1, 96, 5}, true},
      {"one long line", float32, FLOWRUN_FFT_COMPLEX, {1, 5 << 18, 1}, {1, 1280, 1}},
      {"long lines", float64, FLOWRUN_FFT_COMPLEX, {18, 9000, 1}, {2, 600, 1}, true},
      {"real rows", float32, FLOWRUN_FFT_FROM_REAL, {33, 4096, 1}, {3, 64, 1}},
      {"real columns", float64, FLOWRUN_FFT_FROM_REAL, {1, 1000, 70}, {1, 90, 6}, true},
      {"real pairs", float32, FLOWRUN_FFT_FROM_REAL, {100, 2, 1}, {9, 2, 1}},
      {"to real rows", float32, FLOWRUN_FFT_TO_REAL, {18, 1200, 1}, {4, 60, 1}},
      {"to real columns", float64, FLOWRUN_FFT_TO_REAL, {3, 8192, 5}, {1, 100, 5}, true}};
  for (const FftCase& spec : specs) {
    list.add("fft", spec.dtype, spec.title,
             [spec, shape = list.sized(spec.full, spec.small)](Samples& samples) {
               return transformed(samples, spec, shape);
             });
  }
}

/// Its diagonal rises, which keeps it regular and definite, and its eigenvalues apart.
Problem decomposed(Samples& samples, DType dtype, ir::Linalg linalg) {
  const std::int64_t n = linalg.columns;
  const double noise = 0.5 / static_cast<double>(linalg.rows);
  std::vector inputs{samples.between({dtype, {linalg.batch_size, linalg.rows, n}}, -noise, noise)};
  const bool eliminates = linalg.kind == FLOWRUN_LINALG_SOLVE || linalg.kind == FLOWRUN_LINALG_DET;
  for (std::int64_t k = 0; k < linalg.batch_size * n; ++k) {
    // An elimination finds its pivots off the diagonal.
    const std::int64_t row = k / n * linalg.rows + (eliminates ? k + k / n : k) % n;
    inputs[0].set(row * n + k % n, 1 + static_cast<double>(k % n) / static_cast<double>(n));
  }
  if (linalg.sides != ir::none)
    inputs.push_back(samples.between({dtype, {linalg.batch_size, n, linalg.width}}, -1, 1));
  // A vector's error also grows as the gaps between the values, of 1 / n, close.
  return dense_problem(linalg, inputs, {static_cast<double>(n * (64 + 16 * n)), 1});
}

void add_linalg_cases(CaseList& list) {
  const auto add = [&](DType dtype, const char* title, const ir::Linalg& linalg) {
    list.add("linalg", dtype, title,
             [=](Samples& samples) { return decomposed(samples, dtype, linalg); });
  };
  const std::int64_t many = list.sized(1100, 19);
  const std::int64_t large = list.sized(90, 10);
  add(DType::float32, "small systems", {FLOWRUN_LINALG_SOLVE, 0, 1, many, 5, 5, 2});
  add(DType::float64, "large systems", {FLOWRUN_LINALG_SOLVE, 0, 1, 2, large, large, 3});
  add(DType::float32, "determinants", {FLOWRUN_LINALG_DET, 0, ir::none, 21, 12, 12});
  add(DType::float64, "Cholesky factors", {FLOWRUN_LINALG_CHOLESKY, 0, ir::none, 3, 13, 13});
  add(DType::float32, "small eigensystems", {FLOWRUN_LINALG_EIGH, 0, ir::none, many, 3, 3});
  add(DType::float64, "a large eigensystem",
      {FLOWRUN_LINALG_EIGH, 0, ir::none, 1, large - 1, large - 1});
  add(DType::float32, "tall singular vectors",
      {FLOWRUN_LINALG_SVD, 0, ir::none, 2, 4 * large, 5, 5});
}

Problem filtered_lines(Samples& samples, const ArrayType& type, std::int64_t sections,
                       bool backward) {
  const HostArray coefficients = samples.between({DType::float64, {sections, 6}}, 0, 0.05);
  for (std::int64_t k = 0; k < sections; ++k) {
    coefficients.set(6 * k + 3, 1.0);
    coefficients.set(6 * k + 4, -1.9);
    coefficients.set(6 * k + 5, 0.97);
  }
  const ir::Sosfilt filter{0, 1, 2, type.shape, 1, sections, backward};
  // Each section resonates, and so raises the level at which all later ones round.
  const double gain = std::pow(5.0, static_cast<double>(sections));
  Problem problem = dense_problem(filter,
                                  {samples.between(type, -1, 1), coefficients,
                                   samples.between({DType::float64, filter.state_shape()}, -1, 1)},
                                  {1 << 16, std::max(100.0, gain)});
  if (type.dtype == DType::float32) problem.results[0].tolerance = {2, 1};
  return problem;
}

Problem measured_peaks(Samples& samples, flowrun_peaks_kind kind, std::int64_t length) {
  std::vector inputs{samples.few({DType::float32, {length}})};
  // A long slope of peaks is the worst case for settling them in parallel.
  for (std::int64_t k = 0; k < length / 2; k += 2) inputs[0].set(k, static_cast<double>(100 + k));
  const bool finds = kind == FLOWRUN_PEAKS_PLATEAUS;
  if (!finds) inputs.push_back(filled({DType::boolean, {length}}, false));
  for (std::int64_t k = 0; !finds && k < length; k += 2) inputs[1].set(k, true);
  return dense_problem(ir::Peaks{kind, 0, finds ? ir::none : 1, length, 5, 0.5}, inputs, {8, 1});
}

Problem mended(Samples& samples, const Shape& extents, const Shape& taps) {
  const ir::Mend mend{0, 1, 2, extents, taps};
  const HostArray values = samples.few({DType::float32, extents});
  const HostArray source =
      samples.sprinkle(samples.few({DType::float32, mend.source_extents()}), HUGE_VAL, 2);
  return dense_problem(mend,
                       {samples.sprinkle(values, std::nan(""), values.type().count() / 8), source,
                        samples.few({DType::float32, taps})},
                       {});
}

/// The slice is wider than the projections. Their ends are 0, so that rounding cannot matter there.
Problem back_projected(Samples& samples, DType dtype, std::int64_t side) {
  const ir::BackProject back{0, 1, 2, 2, 13, side, side};
  const HostArray projections = samples.between({dtype, {2, back.angles, side + 1}}, -1, 1);
  for (std::int64_t row = 0; row < 2 * back.angles; ++row) {
    for (const std::int64_t end : {std::int64_t{0}, side - 1})
      projections.set(row * (side + 1) + end, 0.0);
  }
  const HostArray directions({dtype, {back.angles, 2}});
  for (std::int64_t angle = 0; angle < back.angles; ++angle) {
    directions.set(2 * angle, std::cos(0.5 * static_cast<double>(angle)));
    directions.set(2 * angle + 1, std::sin(0.5 * static_cast<double>(angle)));
  }
  const auto middle = static_cast<double>(side) / 2;
  return dense_problem(
      back, {projections, directions, samples.between({dtype, {2}}, middle - 3, middle + 3)},
      {static_cast<double>(32 * side), 1});
}

/// Fits a exp(b x) to noisy decays. Every third fit has a bound in its way.
Problem fitted(Samples& samples, DType dtype, std::int64_t fits, std::int64_t points) {
  const HostArray x = samples.between({dtype, {points}}, 0, 2);
  const HostArray y = samples.between({dtype, {fits, points}}, -0.01, 0.01);
  const HostArray start({dtype, {fits, 3, 2}});
  for (std::int64_t at = 0; at < fits * points; ++at) {
    y.set(at, to_double(y.at(at)) + std::exp(-to_double(x.at(at % points))));
  }
  for (std::int64_t at = 0; at < 6 * fits; ++at) {
    const std::array<double, 6> row{0.3,     -3, -HUGE_VAL, -HUGE_VAL, at / 6 % 3 == 1 ? 0.9 : 9,
                                    HUGE_VAL};
    start.set(at, row.at(at % 6));
  }
  ProblemBuilder builder(Shape{fits, points});
  const auto parameter = [&](std::uint64_t number) {
    return builder.add({.opcode = FLOWRUN_OP_FILTERED, .dtype = dtype, .immediate = number});
  };
  const ir::ValueId at = builder.read(x, {0, 1});
  const ir::ValueId decay =
      builder.apply(FLOWRUN_OP_EXP, builder.apply(FLOWRUN_OP_MUL, parameter(1), at));
  const ir::ValueId model = builder.apply(FLOWRUN_OP_MUL, parameter(0), decay);
  const std::vector values{builder.apply(FLOWRUN_OP_SUB, model, builder.read(y)), decay,
                           builder.apply(FLOWRUN_OP_MUL, model, at)};
  // A search ends anywhere within about the root of the rounding error.
  const Tolerance tolerance{dtype == DType::float32 ? 0x1p13 : 0x1p29, 0.01};
  return builder.problem(ir::Fit{builder.program(), values, builder.input(start), 200},
                         {{"the optimum", {dtype, {fits, 2}}, tolerance},
                          {"the inverse", {dtype, {fits, 4}}, tolerance},
                          {"the sum of squares", {dtype, {fits, 1}}, tolerance}});
}

}  // namespace

void add_numeric_cases(CaseList& list) {
  add_fft_cases(list);
  add_linalg_cases(list);
  const std::int64_t length = list.sized(20'011, 301);
  list.add("sosfilt", DType::float32, "one long line, backward", [=](Samples& samples) {
    return filtered_lines(samples, {DType::float32, {1, length, 1}}, 3, true);
  });
  list.add("sosfilt", DType::float64, "three long lines", [=](Samples& samples) {
    return filtered_lines(samples, {DType::float64, {1, length, 3}}, 9, false);
  });
  list.add("sosfilt", DType::float64, "columns", [=](Samples& samples) {
    return filtered_lines(samples, {DType::float64, {2, length / 20, 43}}, 2, false);
  });
  for (flowrun_peaks_kind kind = 0;
       const char* title : {"plateaus", "spaced", "prominences", "widths"}) {
    list.add("peaks", DType::float32, title,
             [=](Samples& samples) { return measured_peaks(samples, kind, length); });
    ++kind;
  }
  list.add("mend", DType::float32, "a stack", [=](Samples& samples) {
    return mended(samples, {2, 5, length / 16}, {1, 4, 7});
  });
  for (const DType dtype : {DType::float32, DType::float64}) {
    list.add("backproject", dtype, "two slices",
             [dtype, side = list.sized(101, 19)](Samples& samples) {
               return back_projected(samples, dtype, side);
             });
  }
  list.add("fit", DType::float32, "many short fits",
           [](Samples& samples) { return fitted(samples, DType::float32, 100, 21); });
  list.add("fit", DType::float64, "two long fits",
           [=](Samples& samples) { return fitted(samples, DType::float64, 2, length / 4); });
}

}  // namespace flowrun::conformance
