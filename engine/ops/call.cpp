// Reads a call's arguments.
#include <algorithm>
#include <numeric>

#include "core/text.hpp"
#include "ops/function.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

std::string in_quotes(std::string_view name) { return fmt::format("'{}'", name); }

}  // namespace

const Value& Call::operator[](std::string_view name) const {
  return arguments_.at(std::string(name));
}

bool Call::has(std::string_view name) const {
  return arguments_.contains(name) && !(*this)[name].is<None>();
}

Value Call::operand(std::string_view name) const {
  const Value& value = (*this)[name];
  if (value.is<None>() || value.is<std::string>() || value.is<DType>() || value.is<Record>() ||
      value.is<TextArray>()) {
    throw invalid("'{}' must be an array or a number, not {}", name, describe_non_number(value));
  }
  return operand_from(value, context_);
}

View Call::view(std::string_view name) const { return view_of(operand(name), context_); }

Number Call::number(std::string_view name) const {
  return to_number((*this)[name], in_quotes(name), context_);
}

std::int64_t Call::count(std::string_view name) const {
  return to_count((*this)[name], in_quotes(name), context_);
}

bool Call::flag(std::string_view name) const { return is_true(number(name)); }

std::string Call::choice(std::string_view name, const std::vector<std::string>& options) const {
  return to_choice((*this)[name], in_quotes(name), options);
}

std::optional<DType> Call::dtype() const {
  if (!has("dtype")) return std::nullopt;
  if (const auto* given = (*this)["dtype"].as<DType>()) return *given;
  std::vector<std::string> names;
  names.reserve(all_dtypes.size());
  for (const DType each : all_dtypes) names.emplace_back(name_of(each));
  for (const DType each : packed_dtypes) names.emplace_back(name_of(each));
  return dtype_named(choice("dtype", names));
}

std::size_t Call::axis(std::size_t rank) const {
  return resolve_axis(to_integer((*this)["axis"], "'axis'", context_), rank);
}

std::vector<std::size_t> Call::axes(std::string_view name, std::size_t rank) const {
  std::vector<std::size_t> resolved;
  if (!has(name)) {
    resolved.resize(rank);
    std::iota(resolved.begin(), resolved.end(), 0);
    return resolved;
  }
  for (const std::int64_t given : to_integers((*this)[name], in_quotes(name), context_)) {
    resolved.push_back(resolve_axis(given, rank));
    if (std::ranges::count(resolved, resolved.back()) > 1) {
      throw invalid("'{}' names axis {} twice", name, resolved.back());
    }
  }
  return resolved;
}

std::vector<Value> Call::per_axis(std::string_view name, std::size_t count) const {
  const Value& value = (*this)[name];
  std::vector<Value> items = items_of(value, in_quotes(name), context_);
  if (!value.is<List>() && items.size() == 1)
    items.resize(count, value.is<Array>() ? items[0] : value);
  if (items.size() != count) {
    throw invalid("'{}' has {} values for {} axes; give one for each, or one for all", name,
                  items.size(), count);
  }
  return items;
}

std::pair<View, std::size_t> Call::along_axis(std::string_view name) const {
  const View whole = view(name);
  if (!has("axis")) return {whole.flattened(), 0};
  return {whole, axis(whole.rank())};
}

Value Call::expand(std::string_view formula, std::map<std::string, Value> names) const {
  names.insert(arguments_.begin(), arguments_.end());
  return ops::expand(formula, names, context_);
}

std::string to_choice(const Value& value, std::string_view what,
                      const std::vector<std::string>& options) {
  const auto* text = value.as<std::string>();
  if (text != nullptr && std::ranges::count(options, *text) > 0) return *text;
  if (text != nullptr && std::ranges::count(options, lowercase(*text)) > 0) return lowercase(*text);
  throw invalid("{} must be one of '{}', not {}{}", what, joined(options, "', '"), describe(value),
                text == nullptr ? "" : did_you_mean(*text, options));
}

}  // namespace flowrun::ops
