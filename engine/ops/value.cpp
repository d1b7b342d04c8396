// Making and describing values.
#include "ops/value.hpp"

#include <fmt/core.h>

namespace flowrun::ops {

Value counter_value(const Counter& counter) {
  auto read = [id = counter.id](ir::Counters counters) { return Number{Integer{counters[id]}}; };
  return {VaryingNumber{.compute = std::make_shared<ir::Varying::element_type>(read),
                        .counters = {counter}}};
}

Value shape_value(const Shape& shape) {
  List tuple{.is_tuple = true};
  for (const std::int64_t extent : shape) tuple.items.push_back(integer_value(extent));
  return {std::move(tuple)};
}

bool is_weak(const Value& value) { return value.is<Number>() || value.is<VaryingNumber>(); }

std::size_t weight_of(const Value& value) {
  std::size_t weight = 1;
  if (const auto* list = value.as<List>()) {
    for (const Value& item : list->items) weight += weight_of(item);
  }
  return weight;
}

std::string describe(const Value& value) {
  if (const auto* number = value.as<Number>()) return to_text(*number);
  if (const auto* text = value.as<std::string>()) return fmt::format("the text '{}'", *text);
  if (const auto* dtype = value.as<DType>()) return fmt::format("the type {}", name_of(*dtype));
  if (const auto* list = value.as<List>()) {
    const std::size_t count = list->items.size();
    return fmt::format("a list of {} item{}", count, count == 1 ? "" : "s");
  }
  if (value.is<VaryingNumber>()) return "a number that changes with a loop's index";
  return value.is<Array>() ? "an array" : "None";
}

std::string describe_non_number(const Value& value) {
  if (!value.is<std::string>()) return describe(value);
  return describe(value) +
         "; a param is a plain value such as 2.5, 1e6 or true, and only a stage " + "is computed";
}

}  // namespace flowrun::ops
