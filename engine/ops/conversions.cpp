// Turns values into arrays, numbers and shapes.
#include <algorithm>
#include <cmath>

#include "ops/evaluate.hpp"
#include "ops/functions/complex.hpp"
#include "ops/functions/joining.hpp"
#include "ops/lowering/body.hpp"
#include "ops/lowering/known.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

bool holds_only_numbers(const Value& value) {
  const auto* list = value.as<List>();
  return list == nullptr ? value.is<Number>()
                         : std::ranges::all_of(list->items, holds_only_numbers);
}

void flatten_literal(const Value& value, std::span<const std::int64_t> shape,
                     std::vector<Number>& numbers) {
  const auto* list = value.as<List>();
  if (list == nullptr && !value.is<Number>()) {
    throw invalid("a literal holds only numbers, not {}", describe(value));
  }
  if (shape.empty() ? list != nullptr : list == nullptr || std::ssize(list->items) != shape[0]) {
    throw invalid("the rows of a literal must be equally long, but {} stands where {} should",
                  describe(value), shape.empty() ? "a number" : fmt::format("{} items", shape[0]));
  }
  if (list == nullptr) {
    require_64_bits(*value.as<Number>());
    numbers.push_back(*value.as<Number>());
    return;
  }
  for (const Value& item : list->items) flatten_literal(item, shape.subspan(1), numbers);
}

DType natural_dtype(const std::vector<Number>& numbers) {
  NumberKind kind = numbers.empty() ? NumberKind::real : NumberKind::boolean;
  for (const Number& number : numbers) kind = std::max(kind, kind_of(number));
  if (kind != NumberKind::integer)
    return kind == NumberKind::real ? DType::float64 : DType::boolean;
  const bool all_signed =
      std::ranges::all_of(numbers, [](const Number& number) { return fits(number, DType::int64); });
  return all_signed ? DType::int64 : DType::uint64;
}

void require_fit(const Number& number, DType dtype) {
  if (!is_float(dtype)) require_64_bits(number);
  if (std::isnan(to_double(number)) && is_integer(dtype)) {
    throw invalid("overflow: no integer type holds nan; choose a float type");
  }
  if (!fits(number, dtype)) {
    throw invalid("overflow: {} does not fit in {}; choose a wider type", to_text(number),
                  name_of(dtype));
  }
}

Term cast_term(Body& body, const Value& operand, DType dtype) {
  const Context& context = body.context();
  const auto* number = operand.as<Number>();
  if (number != nullptr && context.overflow == Overflow::error) require_fit(*number, dtype);
  // A varying float goes straight to float32, which every device has.
  const bool direct = is_weak(operand) && is_float(dtype);
  return body.convert(body.operand(operand, direct ? dtype : type_of(operand, context).dtype),
                      dtype);
}

}  // namespace

HostArray literal_from(const Value& value, std::optional<DType> dtype) {
  Shape shape;
  for (const List* list = value.as<List>(); list != nullptr;) {
    shape.push_back(std::ssize(list->items));
    list = list->items.empty() ? nullptr : list->items.front().as<List>();
  }
  require_valid(shape);
  std::vector<Number> numbers;
  flatten_literal(value, shape, numbers);
  HostArray elements(ArrayType{dtype.value_or(natural_dtype(numbers)), shape});
  for (std::size_t place = 0; place < numbers.size(); ++place) {
    require_fit(numbers[place], elements.dtype());
    elements.set(static_cast<std::int64_t>(place), numbers[place]);
  }
  return elements;
}

ir::ArrayId add_literal(HostArray elements, Context& context) {
  const ir::ArrayId array = context.graph.add_array(elements.type());
  if (is_integer(elements.dtype()) && elements.type().count() > 0) {
    Interval range{whole_of(elements.at(0)), whole_of(elements.at(0))};
    for (std::int64_t place = 1; place < elements.type().count(); ++place) {
      const Integer whole = whole_of(elements.at(place));
      range = hull(range, {whole, whole});
    }
    context.known.ranges[array] = range;
  }
  context.known.values[array] = elements;
  context.block.push_back({ir::Literal{std::move(elements)}, {array}, context.stage});
  return array;
}

ir::ArrayId to_array(const Value& value, Context& context) {
  if (const auto* array = value.as<Array>()) return array->id;
  if (const auto* whole = value.as<Packed>()) {
    return whole->dtype == DType::float16 ? widened(*whole, context)
                                          : to_array(unpacked(value, context), context);
  }
  if (is_weak(value)) return cast_array(value, type_of(value, context).dtype, context);
  const auto* list = value.as<List>();
  if (list == nullptr)
    throw invalid("expected an array or a number, not {}", describe_non_number(value));
  if (holds_only_numbers(value)) return add_literal(literal_from(value), context);
  return stack_arrays(list->items, 0, context);
}

ir::ArrayId cast_array(const Value& value, DType dtype, Context& context) {
  if (value.is<List>() && holds_only_numbers(value) && context.overflow == Overflow::error) {
    return add_literal(literal_from(value, dtype), context);
  }
  const Value operand = operand_from(value, context);
  return fit_array(operand, {dtype, type_of(operand, context).shape}, context);
}

ir::ArrayId fit_array(const Value& value, const ArrayType& type, Context& context) {
  const Value operand = value.is<List>() ? Value{Array{cast_array(value, type.dtype, context)}}
                                         : operand_from(value, context);
  Body body(context, type.shape);
  return body.store(cast_term(body, operand, type.dtype));
}

ir::ArrayId copy_array(ir::ArrayId array, Context& context) {
  Body body(context, context.type_of(array).shape);
  return body.store_anew(body.load(array));
}

Number to_number(const Value& value, std::string_view what, Context& context) {
  if (const auto* number = value.as<Number>()) {
    require_64_bits(*number);
    return *number;
  }
  if (value.is<Varying>() && context.sizes != nullptr)
    return context.sizes->number_of(as_varying(value));
  const auto* array = value.as<Array>();
  if (array == nullptr)
    throw invalid("{} must be a fixed number, not {}", what, describe_non_number(value));
  const ArrayType type = context.type_of(array->id);
  if (!type.shape.empty()) throw invalid("{} must be one number, not {}", what, to_text(type));
  if (const auto elements = known_elements(array->id, context)) return elements->at(0);
  if (context.sizes != nullptr) return context.sizes->elements_of(array->id, context).at(0);
  throw invalid(
      "{} must be known before the run, so it cannot depend on an array's values; use params and "
      "shapes",
      what);
}

std::int64_t to_integer(const Value& value, std::string_view what, Context& context) {
  const Number number = to_number(value, what, context);
  if (to_double(number) != std::floor(to_double(number))) {
    throw invalid("{} must be a whole number, not {}; // divides without a fraction", what,
                  to_text(number));
  }
  if (!fits(number, DType::int64)) throw invalid("{} is too large: {}", what, to_text(number));
  return static_cast<std::int64_t>(whole_of(number));
}

std::int64_t to_count(const Value& value, std::string_view what, Context& context) {
  const std::int64_t count = to_integer(value, what, context);
  if (count < 0) throw invalid("{} must not be negative, but is {}", what, count);
  return count;
}

std::vector<Value> items_of(const Value& value, std::string_view what, Context& context) {
  if (const auto* list = value.as<List>()) return list->items;
  if (!value.is<Array>() || type_of(value, context).shape.size() != 1) return {value};
  const ir::ArrayId array = value.as<Array>()->id;
  std::optional<HostArray> elements = known_elements(array, context);
  if (!elements && (context.sizes == nullptr ||
                    type_of(value, context).count() > std::int64_t{max_tuple_items})) {
    throw invalid("{} must be known before the run; use params and shapes", what);
  }
  if (!elements) elements = context.sizes->elements_of(array, context);
  std::vector<Value> items;
  items.reserve(elements->type().count());
  for (std::int64_t place = 0; place < elements->type().count(); ++place)
    items.push_back({elements->at(place)});
  return items;
}

std::vector<std::int64_t> to_integers(const Value& value, std::string_view what, Context& context) {
  std::vector<std::int64_t> integers;
  for (const Value& item : items_of(value, what, context)) {
    integers.push_back(to_integer(item, what, context));
  }
  return integers;
}

Shape to_shape(const Value& value, std::string_view what, Context& context) {
  Shape shape = to_integers(value, what, context);
  require_valid(shape);
  return shape;
}

Varying to_varying(const Value& value, std::string_view what, Context& context) {
  if (value.is<Varying>()) return as_varying(value);
  const auto* array = value.as<Array>();
  if (array != nullptr && context.sizes != nullptr && context.type_of(array->id).shape.empty()) {
    if (const auto number = context.sizes->number_by_item(array->id, context)) return *number;
  }
  return to_number(value, what, context);
}

}  // namespace flowrun::ops
