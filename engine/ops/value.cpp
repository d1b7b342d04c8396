// Making and describing values.
#include "ops/value.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"

namespace flowrun::ops {

Value weak_value(const Varying& number) {
  return number.fixed() != nullptr ? Value{*number.fixed()} : Value{number};
}

Varying as_varying(const Value& weak) {
  return weak.is<Number>() ? Varying(*weak.as<Number>()) : std::get<Varying>(weak.content);
}

NumberKind weak_kind(const Value& weak) {
  return weak.is<Number>() ? kind_of(*weak.as<Number>()) : as_varying(weak).kind();
}

NumberKind kind_of(DType dtype) {
  if (dtype == DType::boolean) return NumberKind::boolean;
  return is_float(dtype) ? NumberKind::real : NumberKind::integer;
}

bool all_weak(std::span<const Value> values) { return std::ranges::all_of(values, is_weak); }

void require_64_bits(const Number& number) {
  const auto* whole = std::get_if<Integer>(&number);
  if (whole != nullptr && !fits(number, DType::int64) && !fits(number, DType::uint64)) {
    throw invalid("the integer {} is beyond 64 bits; use a float, as in 2.0 ** 64",
                  to_text(number));
  }
}

Run steady_run(const Varying& start, const Varying& length, std::string_view what) {
  const std::vector<Number> lengths = ir::sample_values(length);
  if (lengths.empty()) throw invalid("the length of {} cannot be computed in any pass", what);
  const Integer first = whole_of(lengths[0]);
  const auto steady = [&](const Varying& now) {
    return ir::required(
        start, ir::compute(FLOWRUN_OP_EQ, now, first),
        fmt::format("{} has {} elements in one pass and {{}} in another; shapes cannot change with "
                    "a loop's index, so pad the array or make the passes divide it evenly",
                    what, first),
        {now});
  };
  for (const Number& other : lengths) {
    if (whole_of(other) != first) steady(other);
  }
  if (first > max_elements) throw invalid("{} is too large: it has {} elements", what, first);
  return {steady(length), static_cast<std::int64_t>(first)};
}

Value shape_value(const Shape& shape) {
  List tuple{.is_tuple = true};
  for (const std::int64_t extent : shape) tuple.items.push_back(integer_value(extent));
  return {std::move(tuple)};
}

bool is_weak(const Value& value) { return value.is<Number>() || value.is<Varying>(); }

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
  if (value.is<Varying>()) return "a number that changes with a loop's index";
  return value.is<Array>() ? "an array" : "None";
}

std::string describe_non_number(const Value& value) {
  if (!value.is<std::string>()) return describe(value);
  return describe(value) +
         "; a param is a plain value such as 2.5, 1e6 or true, and only a stage " + "is computed";
}

}  // namespace flowrun::ops
