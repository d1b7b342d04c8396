#include "conformance/cases/builder.hpp"

#include <algorithm>
#include <cmath>
#include <flowrun/philox.hpp>
#include <limits>

namespace flowrun::conformance {
namespace {

template <class Draw>
HostArray drawn(const ArrayType& type, const Draw& draw) {
  HostArray array(type);
  const std::int64_t count = type.count();
  for (std::int64_t position = 0; position < count; ++position) set_bits(array, position, draw());
  return array;
}

template <class Real>
std::vector<Number> float_edges() {
  using Limits = std::numeric_limits<Real>;
  std::vector<Number> values{std::nan(""), 0.1,    1.5,    2.5,    -0.75,  127.5,
                             255.5,        -128.5, 32768., 65536., 0x1p32, 0x1p64};
  for (const double value :
       std::initializer_list<double>{0, 0.5, 1, 2, 3, 0x1p31, 0x1p63, Limits::denorm_min(),
                                     Limits::max(), Limits::infinity()}) {
    values.insert(values.end(), {value, -value});
  }
  values.emplace_back(double{Limits::min()});
  return values;
}

std::vector<Number> integer_edges(DType dtype) {
  const int width = 8 * static_cast<int>(size_of(dtype));
  const Integer half = Integer{1} << (width - 1);
  const Integer root = Integer{1} << (width / 2);
  std::vector<Number> values;
  for (const Integer value : std::initializer_list<Integer>{
           0, 1, 2, 3, -1, -2, -7, width - 1, width, root - 1, root, root / 2, -root, half - 1,
           half, half + 1, half / 2 + (half >> 25) + 1}) {  // the last tempts to round twice
    values.emplace_back(value);
  }
  return values;
}

}  // namespace

std::vector<flowrun_scalar> edge_values(DType dtype) {
  if (dtype == DType::boolean) return {0, 1};
  const std::vector<Number> numbers = dtype == DType::float32   ? float_edges<float>()
                                      : dtype == DType::float64 ? float_edges<double>()
                                                                : integer_edges(dtype);
  std::vector<flowrun_scalar> values(numbers.size());
  std::ranges::transform(numbers, values.begin(),
                         [dtype](const Number& number) { return cast_to(number, dtype); });
  return values;
}

void set_bits(const HostArray& array, std::int64_t position, flowrun_scalar bits) {
  const std::int64_t width = size_of(array.dtype());
  std::memcpy(array.data() + position * width, &bits, width);
}

HostArray filled_with_bits(const ArrayType& type, flowrun_scalar bits) {
  return drawn(type, [bits] { return bits; });
}

HostArray filled(const ArrayType& type, const Number& value) {
  return filled_with_bits(type, cast_to(value, type.dtype));
}

std::uint64_t Samples::next() { return sdk::random_bits(0, 0, drawn_++, true); }

double Samples::fraction() { return static_cast<double>(next() >> 11) * 0x1p-53; }

std::int64_t Samples::below(std::int64_t limit) {
  return static_cast<std::int64_t>(next() % limit);
}

HostArray Samples::between(const ArrayType& type, double low, double high) {
  return drawn(type, [&] {
    const double value = low + (high - low) * fraction();
    return cast_to(is_float(type.dtype) ? value : std::floor(value), type.dtype);
  });
}

HostArray Samples::any(const ArrayType& type) {
  if (type.dtype == DType::boolean) return between(type, 0, 2);
  return drawn(type, [&] {
    if (is_float(type.dtype)) {
      const std::int64_t reach = below(4) == 0 ? 120 : 8;
      const auto exponent = static_cast<int>(below(2 * reach) - reach);
      return cast_to(std::ldexp(2 * fraction() - 1, exponent), type.dtype);
    }
    const std::int64_t dropped = 64 - 1 - below(8 * size_of(type.dtype));
    return static_cast<flowrun_scalar>(static_cast<std::int64_t>(next()) >> dropped);
  });
}

HostArray Samples::few(const ArrayType& type) {
  if (!is_float(type.dtype)) {
    return type.dtype == DType::boolean ? any(type) : between(type, -4, 5);
  }
  return drawn(type, [&] { return cast_to(static_cast<double>(below(9) - 4) / 4, type.dtype); });
}

HostArray Samples::factors(const ArrayType& type) {
  if (type.dtype == DType::boolean) return filled(type, true);
  if (!is_float(type.dtype)) return drawn(type, [&] { return next() | 1; });
  const HostArray signs =
      drawn(type, [&] { return cast_to(below(2) == 0 ? 1. : -1., type.dtype); });
  return sprinkle(sprinkle(signs, 2.0, 30), 0.5, 30);
}

HostArray Samples::edges(const ArrayType& type) {
  const std::vector<flowrun_scalar> values = edge_values(type.dtype);
  return drawn(type, [&] { return values[below(std::ssize(values))]; });
}

HostArray Samples::sprinkle(HostArray array, const Number& value, std::int64_t count) {
  while (count-- > 0) array.set(below(array.type().count()), value);
  return array;
}

void CaseList::add(const char* primitive, DType dtype, std::string title,
                   std::function<Problem(Samples&)> make) {
  add({primitive, dtype, std::move(title), [make = std::move(make)](backend::Context& context) {
         Samples samples;
         return solve(make(samples), context);
       }});
}

ir::ArrayId ProblemBuilder::input(HostArray array) {
  inputs_.push_back(std::move(array));
  return static_cast<ir::ArrayId>(inputs_.size() - 1);
}

ir::ValueId ProblemBuilder::read(const HostArray& array) {
  return read(array, dense_strides(extents()));
}

ir::ValueId ProblemBuilder::read(const HostArray& array, Strides strides, std::int64_t offset) {
  return load(array.dtype(), {input(array), offset, std::move(strides)});
}

ir::ValueId ProblemBuilder::counter(std::size_t number, DType dtype) {
  return param(dtype, ir::Varying(ir::Counter{static_cast<std::uint32_t>(number), max_elements}));
}

ir::ValueId ProblemBuilder::position() {
  return access(FLOWRUN_OP_INDEX, DType::int64, {.strides = dense_strides(extents())});
}

ir::ValueId ProblemBuilder::poisoned(ir::ValueId value, std::size_t number) {
  const ir::ValueId not_first = apply(FLOWRUN_OP_NE, position(), counter(number, DType::int64));
  const ir::ValueId not_second =
      apply(FLOWRUN_OP_NE, position(), counter(number + 1, DType::int64));
  return apply(FLOWRUN_OP_CHECK, value, apply(FLOWRUN_OP_AND, not_first, not_second), checked);
}

void ProblemBuilder::store(std::string label, ir::ValueId value, Tolerance tolerance) {
  stores_.push_back(value);
  results_.push_back({std::move(label), {dtype_of(value), extents()}, tolerance});
}

Problem ProblemBuilder::map() const { return problem(ir::Map{program(), stores_}, results_); }

Problem ProblemBuilder::problem(ir::Primitive primitive, std::vector<Result> results) const {
  return {std::move(primitive), std::move(results), {TestVector{.inputs = inputs_}}};
}

void try_counters(Problem& problem, const std::vector<std::vector<std::int64_t>>& counters) {
  const std::vector<HostArray> inputs = problem.vectors.at(0).inputs;
  problem.vectors.clear();
  for (const std::vector<std::int64_t>& each : counters) {
    problem.vectors.push_back({"with the params " + to_text(each), inputs, each});
  }
}

}  // namespace flowrun::conformance
