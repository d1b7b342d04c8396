// The primitives without a program: sort and matmul.
#include <cmath>

#include "conformance/cases/builder.hpp"

namespace flowrun::conformance {
namespace {

struct SortCase {
  DType dtype;
  bool positions;
  Shape full;  ///< outer, length, inner
  Shape small;
};

Problem sorted(Samples& samples, const ArrayType& type, bool positions) {
  const Result result{positions ? "the positions" : "the values",
                      {positions ? DType::int64 : type.dtype, type.shape}};
  return {ir::Sort{0, type.shape, 1, positions},
          {result},
          {{"values of all sizes", {samples.any(type)}}, {"edge values", {samples.edges(type)}}},
          type.shape[0] > 1 ? 1 : 0};
}

Problem multiplied(Samples& samples, DType dtype, const ir::Matmul& matmul) {
  const ArrayType left{dtype,
                       {matmul.left_is_shared ? 1 : matmul.batch_size, matmul.rows, matmul.depth}};
  const ArrayType right{
      dtype, {matmul.right_is_shared ? 1 : matmul.batch_size, matmul.depth, matmul.columns}};
  const Tolerance tolerance{32, std::sqrt(static_cast<double>(matmul.depth))};
  Problem problem{
      matmul,
      {{"the product", {dtype, {matmul.batch_size, matmul.rows, matmul.columns}}, tolerance}},
      {{"", {samples.between(left, -1, 1), samples.between(right, -1, 1)}}},
      matmul.batch_size % 2 != 0 && matmul.batch_size > 1 ? 1 : 0};
  // The reference takes a second for the largest.
  if (left.count() * matmul.columns < 1 << 26) {
    const HostArray holed =
        samples.sprinkle(samples.sprinkle(samples.few(left), HUGE_VAL, 1), std::nan(""), 1);
    problem.vectors.push_back({"a NaN and an infinity", {holed, samples.few(right)}});
  }
  return problem;
}

Problem long_product(std::int64_t edge, std::int64_t depth) {
  return {ir::Matmul{0, 1, 1, edge, depth, edge},
          {{"the product", {DType::float32, {edge, edge}}, long_sum_tolerance}},
          {{"",
            {filled({DType::float32, {edge, depth}}, 0.1),
             filled({DType::float32, {depth, edge}}, 1.0)}}}};
}

}  // namespace

void add_sort_cases(CaseList& list) {
  const std::vector<SortCase> specs{{DType::boolean, true, {1, 5003, 1}, {1, 301, 1}},
                                    {DType::int8, false, {700, 5, 1}, {40, 5, 1}},
                                    {DType::int16, true, {3, 101, 7}, {2, 21, 3}},
                                    {DType::int32, false, {1, 131'072, 1}, {1, 2048, 1}},
                                    {DType::int64, true, {2, 20'011, 1}, {2, 523, 1}},
                                    {DType::uint8, false, {5, 1, 3}, {5, 1, 3}},
                                    {DType::uint16, false, {1, 31, 2000}, {1, 15, 33}},
                                    {DType::uint32, true, {40, 1000, 1}, {3, 100, 1}},
                                    {DType::uint64, false, {1, 9001, 3}, {1, 301, 2}},
                                    {DType::float32, false, {1, 200'003, 1}, {1, 2503, 1}},
                                    {DType::float32, true, {1, 70'001, 1}, {1, 1031, 1}},
                                    {DType::float64, false, {33, 257, 1}, {3, 65, 1}},
                                    {DType::uint32, false, {4, 65'536, 1}, {2, 1024, 1}},
                                    {DType::float32, true, {4, 1024, 64}, {2, 32, 4}}};
  for (const SortCase& each : specs) {
    const ArrayType type{each.dtype, list.sized(each.full, each.small)};
    list.add("sort", each.dtype,
             fmt::format("{} of {}", each.positions ? "positions" : "values", to_text(type.shape)),
             [=](Samples& samples) { return sorted(samples, type, each.positions); });
  }
}

void add_matmul_cases(CaseList& list) {
  const auto add = [&](DType dtype, const char* title, const ir::Matmul& matmul) {
    list.add("matmul", dtype, title,
             [=](Samples& samples) { return multiplied(samples, dtype, matmul); });
  };
  const std::int64_t edge = list.sized(131, 17);
  add(DType::float32, "odd sizes", {0, 1, 1, edge, edge + 8, edge + 30});
  add(DType::float32, "a batch with one left matrix", {0, 1, 5, 3, 7, 2, true, false});
  add(DType::float64, "a batch with one right matrix", {0, 1, 3, edge / 2, 16, 9, false, true});
  add(DType::float64, "a batch of dot products", {0, 1, 2, 1, 8 * edge, 1});
  const std::int64_t round = list.sized(1024, 32);
  add(DType::float32, "a large batch with one left matrix",
      {0, 1, 2, round, round, round, true, false});
  add(DType::float32, "a large batch of small matrices", {0, 1, 4 * round, 4, 4, 4});
  add(DType::float32, "a large, thin matrix", {0, 1, 1, 2 * round + 1, round / 2 + 4, 5});
  add(DType::float64, "a large batch", {0, 1, 2, round / 4, round + 256, round / 4});
  for (const auto& [size, depth] :
       {std::pair(2, list.sized(1 << 20, 1 << 11)), std::pair(20, list.sized(1 << 17, 600))}) {
    list.add("matmul", DType::float32, fmt::format("accuracy over [{}, {}]", size, depth),
             [size = size, depth = depth](Samples&) { return long_product(size, depth); });
  }
}

}  // namespace flowrun::conformance
