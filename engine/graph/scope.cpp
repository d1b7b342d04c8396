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

std::size_t select_result(const Binding& binding, const std::string& name) {
  const std::string head = head_of(name);
  if (binding.results.empty())
    throw invalid("'{}' is {}, so it cannot be read here", head, binding.noun);
  if (head == name && binding.results.size() == 1) return 0;
  if (binding.results.front().name.empty()) {
    throw invalid("there is no '{}': write '{}' alone, since it is neither a kernel nor a loop",
                  name, head);
  }
  std::vector<std::string> known;
  for (const Result& result : binding.results) {
    known.push_back(head + '.' + result.name);
    if (known.back() == name) return known.size() - 1;
  }
  if (head == name) throw invalid("'{}' has several results; name one of {}", head, joined(known));
  throw invalid(
      "there is no '{}': the results are a kernel's 'out' and 'inout' arguments or a "
      "loop's states, here {}",
      name, joined(known));
}

}  // namespace flowrun::graph
