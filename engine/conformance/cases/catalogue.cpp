#include "conformance/cases/catalogue.hpp"

namespace flowrun::conformance {

void Catalogue::add(const char* primitive, DType dtype, std::string title,
                    std::function<Problem(Samples&)> make) {
  add({primitive, dtype, std::move(title), [make = std::move(make)](backend::Context& context) {
         Samples samples;
         return solve(make(samples), context);
       }});
}

ir::ArrayId Draft::input(HostArray array) {
  inputs_.push_back(std::move(array));
  return static_cast<ir::ArrayId>(inputs_.size() - 1);
}

ir::ValueId Draft::read(const HostArray& array) { return read(array, dense_strides(extents())); }

ir::ValueId Draft::read(const HostArray& array, Strides strides, std::int64_t offset) {
  return load(array.dtype(), {input(array), offset, std::move(strides)});
}

ir::ValueId Draft::counter(std::size_t number, DType dtype) {
  return param(dtype, std::make_shared<const std::function<Number(ir::Counters)>>(
                          [number](ir::Counters counters) { return Integer{counters[number]}; }));
}

ir::ValueId Draft::position() {
  return access(FLOWRUN_OP_INDEX, DType::int64, {.strides = dense_strides(extents())});
}

ir::ValueId Draft::poisoned(ir::ValueId value, std::size_t number) {
  const ir::ValueId not_first = apply(FLOWRUN_OP_NE, position(), counter(number, DType::int64));
  const ir::ValueId not_second =
      apply(FLOWRUN_OP_NE, position(), counter(number + 1, DType::int64));
  return apply(FLOWRUN_OP_CHECK, value, apply(FLOWRUN_OP_AND, not_first, not_second), checked);
}

void Draft::store(std::string label, ir::ValueId value, Tolerance tolerance) {
  stores_.push_back(value);
  results_.push_back({std::move(label), {dtype_of(value), extents()}, tolerance});
}

Problem Draft::map() const { return problem(ir::Map{program(), stores_}, results_); }

Problem Draft::problem(ir::Primitive primitive, std::vector<Result> results) const {
  return {std::move(primitive), std::move(results), {Trial{.inputs = inputs_}}};
}

void try_counters(Problem& problem, const std::vector<std::vector<std::int64_t>>& counters) {
  const std::vector<HostArray> inputs = problem.trials.at(0).inputs;
  problem.trials.clear();
  for (const std::vector<std::int64_t>& each : counters) {
    problem.trials.push_back({"with the params " + to_text(each), inputs, each});
  }
}

}  // namespace flowrun::conformance
