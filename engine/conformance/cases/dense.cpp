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

struct ProductCase {
  DType dtype;
  const char* title;
  Shape full;  ///< batch, rows, depth, columns
  Shape small;
  bool left_is_transposed = false;
  bool right_is_transposed = false;
  bool is_symmetric = false;
};

/// Each operand is a corner of a larger array of int16, less a vector.
Problem computed_product(Samples& samples, const ProductCase& spec, const Shape& extents) {
  constexpr std::int64_t gap = 16;
  std::vector<HostArray> inputs;
  const auto factor = [&](std::size_t edge_axis, bool is_transposed, ir::ValueId& value) {
    const std::size_t inner = is_transposed == (edge_axis == 1) ? edge_axis : 2;
    const std::size_t outer = edge_axis + 2 - inner;
    const ArrayType whole{DType::int16, {extents[0] + 1, extents[outer], extents[inner] + gap}};
    if (inputs.empty() || !spec.is_symmetric) {
      inputs.push_back(samples.few(whole));
      inputs.push_back(samples.few({spec.dtype, {extents[edge_axis]}}));
    }
    const auto array = static_cast<ir::ArrayId>(inputs.size() - 2);
    const Strides dense = dense_strides(whole.shape);
    ir::Access matrix{array, dense[0] + gap, {dense[0], 0, 0, 0}};
    matrix.strides[outer] = dense[1];
    matrix.strides[inner] = 1;
    ir::Access vector{array + 1, 0, Strides(4)};
    vector.strides[edge_axis] = 1;
    Shape own = extents;
    own[4 - edge_axis] = 1;
    ir::ProgramBuilder builder(own);
    const ir::ValueId element = builder.cast(builder.load(DType::int16, matrix), spec.dtype);
    value = builder.apply(FLOWRUN_OP_SUB, element, builder.load(spec.dtype, vector));
    return builder.program();
  };
  ir::Product product;
  product.left = factor(1, spec.left_is_transposed, product.left_value);
  product.right = factor(3, spec.right_is_transposed, product.right_value);
  return {product,
          {{"the product", {spec.dtype, {extents[0], extents[1], extents[3]}}}},
          {{"", std::move(inputs)}}};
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

  const std::vector<ProductCase> products{
      {DType::float32, "odd sizes", {2, 131, 270, 77}, {2, 19, 21, 35}},
      {DType::float32, "large and transposed", {2, 256, 512, 256}, {1, 32, 32, 32}, true, true},
      {DType::float32,
       "a large covariance",
       {1, 256, 4608, 256},
       {1, 20, 70, 20},
       true,
       false,
       true},
      {DType::float64, "a Gram matrix", {2, 150, 1030, 150}, {2, 18, 9, 18}, false, true, true},
      {DType::float64, "many tiny ones", {1000, 3, 5, 2}, {50, 3, 5, 2}, true}};
  for (const ProductCase& each : products) {
    const Shape extents = list.sized(each.full, each.small);
    list.add("product", each.dtype, each.title,
             [=](Samples& samples) { return computed_product(samples, each, extents); });
  }
}

}  // namespace flowrun::conformance
