#include "graph/scope.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace flowrun::graph {

Binding& Scope::declare(const job::Text& name, std::string_view noun) {
  const auto [entry, is_new] = bindings_.try_emplace(name.text, Binding{noun, name.where});
  if (is_new) return entry->second;
  throw invalid("'{}' is {} here, and {} on line {}; they share one namespace, so rename one",
                name.text, noun, entry->second.noun, entry->second.where.line)
      .at(name.where);
}

void Scope::define(const job::Text& name, std::string_view noun, ops::Value value) {
  declare(name, noun).results.push_back({"", std::move(value)});
}

const Binding* Scope::find(const std::string& name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    const auto entry = scope->bindings_.find(name);
    if (entry != scope->bindings_.end()) return &entry->second;
  }
  return nullptr;
}

std::vector<std::string> Scope::names() const {
  std::vector<std::string> names = outer_ == nullptr ? std::vector<std::string>() : outer_->names();
  for (const auto& entry : bindings_) names.push_back(entry.first);
  std::ranges::sort(names);
  return names;
}

std::string head_of(std::string_view name) { return std::string(name.substr(0, name.find('.'))); }

ops::Value value_of(const std::vector<Result>& results, const std::string& owner) {
  const bool is_single = std::ranges::count(results, false, &Result::is_record) == 1;
  if (is_single && results[0].name.find('.') == std::string::npos) {
    ops::Value value = results[0].value;
    if (auto* record = std::get_if<ops::Record>(&value.content)) record->owner = owner;
    return value;
  }
  ops::Record record{.owner = owner};
  for (const Result& result : results) record.set(result.name, result.value);
  return {std::move(record)};
}

std::optional<ops::Value> select_result(const Binding& binding, const std::string& name) {
  const std::string head = head_of(name);
  const std::vector<Result>& results = binding.results;
  if (results.empty()) throw invalid("'{}' is {}, so it cannot be read here", head, binding.noun);
  if (head == name) return value_of(results, head);
  const std::string rest = name.substr(head.size() + 1);
  std::vector<std::string> known;
  for (const Result& result : results) {
    known.push_back(head + '.' + result.name);
    if (!(rest + '.').starts_with(result.name + '.')) continue;
    return ops::attribute_of(result.value,
                             rest.substr(std::min(result.name.size() + 1, rest.size())));
  }
  if (results.size() == 1 &&
      (results[0].value.is<ops::Record>() || results[0].value.is<ops::Masked>()))
    return ops::attribute_of(results[0].value, rest);
  if (results[0].name.empty()) return std::nullopt;
  throw invalid(
      "there is no '{}': the results are a kernel's 'out' and 'inout' arguments, a loop's states "
      "and records, or what a group returns, here {}",
      name, joined(known));
}

}  // namespace flowrun::graph
