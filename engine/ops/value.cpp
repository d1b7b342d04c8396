// Making and describing values.
#include "ops/value.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "ops/context.hpp"

namespace flowrun::ops {

const Value* Record::find(std::string_view name) const {
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? nullptr : &items[found - names.begin()];
}

const Value& Record::at(std::string_view name) const {
  if (const Value* item = find(name)) return *item;
  constexpr std::size_t most_shown = 30;
  throw invalid("there is no {0} '{1}'; the {0}s are {2}{3}", is_table ? "column" : "result", name,
                joined_first(names, most_shown), did_you_mean(name, names));
}

void Record::set(const std::string& name, Value item) {
  const auto place = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
  if (place == names.size()) names.push_back(name);
  items.resize(names.size());
  items[place] = std::move(item);
}

const Value& Masked::whole() const { return parts.front(); }

Value map_arrays(Value value, const std::function<ir::ArrayId(ir::ArrayId)>& replace) {
  if (auto* array = std::get_if<Array>(&value.content)) array->id = replace(array->id);
  if (auto* text = std::get_if<TextArray>(&value.content)) text->codes = replace(text->codes);
  if (auto* packed = std::get_if<Packed>(&value.content)) packed->array = replace(packed->array);
  if (auto* complex = std::get_if<Complex>(&value.content)) {
    for (Value& part : complex->parts) part = map_arrays(std::move(part), replace);
  }
  if (auto* masked = std::get_if<Masked>(&value.content)) {
    masked->parts = {map_arrays(masked->whole(), replace)};
    masked->mask = replace(masked->mask);
  }
  if (auto* record = std::get_if<Record>(&value.content)) {
    for (Value& item : record->items) item = map_arrays(std::move(item), replace);
  }
  return value;
}

bool holds_dates(const Value& value) {
  if (const auto* masked = value.as<Masked>()) return holds_dates(masked->whole());
  return value.is<Array>() && value.as<Array>()->is_date;
}

Value with_arrays(const Value& value, std::span<const ir::ArrayId> arrays) {
  return map_arrays(value, [next = arrays.begin()](ir::ArrayId) mutable { return *next++; });
}

std::vector<ir::ArrayId> arrays_of(const Value& value) {
  std::vector<ir::ArrayId> arrays;
  map_arrays(value, [&](ir::ArrayId array) { return arrays.emplace_back(array); });
  return arrays;
}

Value attribute_of(Value owner, std::string_view name) {
  while (!name.empty()) {
    if (auto* masked = std::get_if<Masked>(&owner.content)) {
      masked->parts = {attribute_of(masked->whole(), name)};
      break;
    }
    const auto* record = owner.as<Record>();
    // A header may have a dot of its own, as in "Sepal.Length".
    const bool is_whole = record != nullptr && record->find(name) != nullptr;
    const std::string_view first = is_whole ? name : name.substr(0, name.find('.'));
    if (first == "T" && record == nullptr) throw invalid("write transpose(x) for x.T");
    if (record == nullptr) {
      throw invalid("{} has no '.{}'; write a function, as in shape(x) for x.shape",
                    describe(owner), first);
    }
    owner = Value(record->at(first));
    name.remove_prefix(std::min(first.size() + 1, name.size()));
  }
  return owner;
}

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

std::optional<Interval> bounds_of(const Varying& number) {
  Integer total = 1;
  std::vector<std::int64_t> counters;
  for (const ir::Counter& counter : number.counters()) {
    if ((total *= std::max<std::int64_t>(counter.count, 1)) > most_tried_turns) return std::nullopt;
    counters.resize(std::max<std::size_t>(counters.size(), counter.id + std::size_t{1}));
  }
  const Varying harmless = number.can_fail() ? ir::or_zero(number) : number;
  const Integer first = whole_of(harmless.at(counters));
  Interval bounds{first, first};
  for (Integer turn = 1; turn < total; ++turn) {
    for (const ir::Counter& counter : number.counters()) {
      if (++counters[counter.id] < counter.count) break;
      counters[counter.id] = 0;
    }
    const Integer value = whole_of(harmless.at(counters));
    bounds = hull(bounds, {value, value});
  }
  return bounds;
}

Run steady_run(const Varying& start, const Varying& length, std::string_view what,
               Context& context) {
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
  const auto differs = [&](const Number& other) { return whole_of(other) != first; };
  const auto other = std::ranges::find_if(lengths, differs);
  if (other != lengths.end() && context.sizes == nullptr) steady(*other);
  const auto differs_between_samples = [&] {
    const auto bounds = bounds_of(ir::choose(ir::succeeds(length), length, first));
    return bounds && bounds->low != bounds->high;
  };
  if (context.sizes != nullptr && length.fixed() == nullptr &&
      (other != lengths.end() || differs_between_samples())) {
    return {Integer{0}, static_cast<std::int64_t>(whole_of(context.sizes->number_of(length)))};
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
  if (const auto* record = value.as<Record>()) {
    for (const Value& item : record->items) weight += weight_of(item);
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
  if (const auto* record = value.as<Record>())
    return record->is_table ? "a table" : "several results";
  if (const Callable* function = value.callable())
    return fmt::format("the function {}", function->name);
  if (const auto* masked = value.as<Masked>()) return describe(masked->whole());
  if (value.is<Complex>()) return "complex numbers";
  if (const auto* packed = value.as<Packed>())
    return fmt::format("an array of {}", name_of(packed->dtype));
  if (value.is<TextArray>()) return "a column of text";
  if (value.is<Varying>()) return "a number that changes with a loop's index";
  return value.is<Array>() ? "an array" : "None";
}

std::string describe_non_number(const Value& value) {
  if (value.is<Complex>()) return "complex numbers; take abs(z), angle(z), real(z) or imag(z)";
  if (const auto* record = value.as<Record>()) {
    constexpr std::size_t most_shown = 12;
    std::vector<std::string> names;
    for (const std::string& name : record->names) names.push_back(record->owner + '.' + name);
    return fmt::format("{}; name one of {}", describe(value), joined_first(names, most_shown));
  }
  if (value.is<TextArray>())
    return describe(value) + "; text takes ==, !=, isin, where, unique and argsort";
  if (value.callable() != nullptr) return describe(value) + "; call it with (...)";
  if (!value.is<std::string>()) return describe(value);
  return describe(value) +
         "; a param is a plain value such as 2.5, 1e6 or true, and only a stage " + "is computed";
}

}  // namespace flowrun::ops
