// What a varying number will do is foreseen from a sample of passes, and enforced in every pass.
#include "ops/lowering/weak.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace flowrun::ops {
namespace {

constexpr int max_varying_operations = 2000;
constexpr std::int64_t few_passes = 16;
constexpr std::int64_t many_passes = 1024;

ir::Varying varying_from(std::function<Number(ir::Counters)> compute) {
  return std::make_shared<ir::Varying::element_type>(std::move(compute));
}

/// Calls `visit` with the counters of every pass or, where those are over `limit`, of the first and
/// last ones of each loop.
void sample_passes(const std::vector<Counter>& counters, std::int64_t limit,
                   const std::function<void(ir::Counters)>& visit) {
  Shape taken;
  std::vector<std::int64_t> values;
  for (const Counter& counter : counters) {
    taken.push_back(std::clamp<std::int64_t>(counter.count, 1, limit));
    values.resize(std::max<std::size_t>(values.size(), counter.id + std::size_t{1}));
  }
  const auto total = [&] {
    double product = 1;
    for (const std::int64_t count : taken) product *= static_cast<double>(count);
    return product;
  };
  while (total() > static_cast<double>(limit)) *std::ranges::max_element(taken) /= 2;
  for (std::int64_t sample = 0; sample < element_count(taken); ++sample) {
    const Shape steps = unravel(sample, taken);
    for (std::size_t loop = 0; loop < counters.size(); ++loop) {
      const bool early = 2 * steps[loop] < taken[loop];
      values[counters[loop].id] = steps[loop] + (early ? 0 : counters[loop].count - taken[loop]);
    }
    visit(values);
  }
}

/// Has the counters, the cost and the highest kind of its operands, but computes nothing yet.
VaryingNumber depending_on(const std::vector<Value>& operands) {
  VaryingNumber result{.kind = NumberKind::boolean};
  for (const Value& operand : operands) {
    const VaryingNumber varying = as_varying(operand);
    result.kind = std::max(result.kind, varying.kind);
    result.operations += varying.operations;
    for (const Counter& counter : varying.counters) {
      if (std::ranges::count(result.counters, counter) == 0) result.counters.push_back(counter);
    }
  }
  if (result.operations > max_varying_operations) {
    throw invalid("over {} operations depend on a loop's index; start from int64(index) instead",
                  max_varying_operations);
  }
  return result;
}

std::optional<Number> attempt(const ir::Varying& compute, ir::Counters counters) {
  try {
    return (*compute)(counters);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Python's 2 ** -index is an integer in one pass and a float in the next; here it is a float.
VaryingNumber with_one_kind(VaryingNumber number) {
  std::optional<NumberKind> highest;
  sample_passes(number.counters, few_passes, [&](ir::Counters counters) {
    if (const std::optional<Number> result = attempt(number.compute, counters)) {
      highest = std::max(highest.value_or(NumberKind::boolean), kind_of(*result));
    }
  });
  number.kind = highest.value_or(number.kind);
  number.compute = varying_from([inner = number.compute,
                                 kind = number.kind](ir::Counters counters) {
    const Number result = (*inner)(counters);
    if (kind_of(result) > kind) {
      throw wrong("an integer that depends on a loop's index became {}; write 2.0 ** n for 2 ** n",
                  to_text(result));
    }
    return raised_to(kind, result);
  });
  return number;
}

}  // namespace

NumberKind weak_kind(const Value& weak) {
  const auto* number = weak.as<Number>();
  return number != nullptr ? kind_of(*number) : std::get<VaryingNumber>(weak.content).kind;
}

VaryingNumber as_varying(const Value& weak) {
  const auto* number = weak.as<Number>();
  if (number == nullptr) return std::get<VaryingNumber>(weak.content);
  return {.compute = varying_from([fixed = *number](ir::Counters) { return fixed; }),
          .kind = kind_of(*number)};
}

bool all_weak(std::span<const Value> values) { return std::ranges::all_of(values, is_weak); }

bool is_true(const Number& number) { return to_double(number) != 0; }

Integer whole_of(const Number& number) {
  return std::visit([](auto value) { return static_cast<Integer>(value); }, number);
}

Number raised_to(NumberKind kind, const Number& number) {
  if (kind <= kind_of(number)) return number;
  return kind == NumberKind::real ? Number{to_double(number)} : Number{whole_of(number)};
}

void require_64_bits(const Number& number) {
  const auto* whole = std::get_if<Integer>(&number);
  if (whole != nullptr && !fits(number, DType::int64) && !fits(number, DType::uint64)) {
    throw invalid("the integer {} is beyond 64 bits; use a float, as in 2.0 ** 64",
                  to_text(number));
  }
}

Value fold_weak(const std::vector<Value>& operands, const Fold& fold) {
  std::vector<Number> numbers;
  for (const Value& operand : operands) {
    if (const auto* number = operand.as<Number>()) numbers.push_back(*number);
  }
  if (numbers.size() == operands.size()) return {fold(numbers)};
  std::vector<ir::Varying> parts;
  parts.reserve(operands.size());
  for (const Value& operand : operands) parts.push_back(as_varying(operand).compute);
  VaryingNumber result = depending_on(operands);
  result.compute = varying_from([parts, fold](ir::Counters counters) {
    std::vector<Number> now;
    now.reserve(parts.size());
    for (const ir::Varying& part : parts) now.push_back((*part)(counters));
    try {
      return fold(now);
    } catch (const Error& error) {
      throw wrong("{}", error.what());
    }
  });
  return {with_one_kind(std::move(result))};
}

Value choose_weak(const Value& condition, const Value& yes, const Value& no) {
  const NumberKind kind = std::max(weak_kind(yes), weak_kind(no));
  if (const auto* fixed = condition.as<Number>()) {
    return fold_weak({is_true(*fixed) ? yes : no},
                     [kind](Numbers chosen) { return raised_to(kind, chosen[0]); });
  }
  VaryingNumber result = depending_on({condition, yes, no});
  result.kind = kind;
  result.compute =
      varying_from([kind, test = as_varying(condition).compute, first = as_varying(yes).compute,
                    second = as_varying(no).compute](ir::Counters counters) {
        return raised_to(kind, (*(is_true((*test)(counters)) ? first : second))(counters));
      });
  return {std::move(result)};
}

Run steady_run(const Value& start, const Value& length, std::string_view what) {
  const auto changes = [name = std::string(what)](Integer before, const Number& after) {
    return invalid(
        "{} has {} elements in one pass and {} in another; shapes cannot change with a loop's "
        "index, so pad the array or make the passes divide it evenly",
        name, before, to_text(after));
  };
  const VaryingNumber varying = as_varying(length);
  std::optional<Integer> first;
  sample_passes(varying.counters, many_passes, [&](ir::Counters counters) {
    const std::optional<Number> now = attempt(varying.compute, counters);
    if (now && first && whole_of(*now) != *first) throw changes(*first, *now);
    if (now) first = whole_of(*now);
  });
  if (!first) throw invalid("the length of {} cannot be computed in any pass", what);
  if (*first > max_elements) throw invalid("{} is too large: it has {} elements", what, *first);
  const Value checked = fold_weak({start, length}, [changes, fixed = *first](Numbers now) {
    if (whole_of(now[1]) != fixed) throw changes(fixed, now[1]);
    return now[0];
  });
  return {checked, static_cast<std::int64_t>(*first)};
}

Guarded guarded(const VaryingNumber& number) {
  Guarded result{.value = number.compute};
  sample_passes(number.counters, many_passes, [&](ir::Counters counters) {
    try {
      if (result.failure.empty()) (*number.compute)(counters);
    } catch (const Error& error) {
      result.failure = error.what();
    }
  });
  if (result.failure.empty()) return result;
  result.value = varying_from([compute = number.compute](ir::Counters counters) {
    return attempt(compute, counters).value_or(Integer{0});
  });
  result.succeeds = varying_from([compute = number.compute](ir::Counters counters) {
    return Number{attempt(compute, counters).has_value()};
  });
  return result;
}

}  // namespace flowrun::ops
