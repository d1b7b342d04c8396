#include "graph/path_template.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "job/source_text.hpp"

namespace flowrun::graph {
namespace {

constexpr std::size_t max_path_bytes = 4096;
constexpr std::int64_t max_item_files = 1'000'000;

/// Takes `name` or `{field}` from the start of `rest`.
std::string_view take_field(std::string_view& rest) {
  const bool has_braces = rest.starts_with('{');
  const auto* end = has_braces ? std::ranges::find(rest, '}')
                               : std::ranges::find_if_not(rest, job::is_name_letter);
  if (has_braces && end == rest.end()) throw invalid("a '${{' is never closed");
  const std::string_view field(rest.begin() + (has_braces ? 1 : 0), end);
  if (field.empty()) throw invalid("a name must follow '$'; write '$$' for a dollar sign");
  rest.remove_prefix(field.size() + (has_braces ? 2 : 0));
  return field;
}

int digits_of(std::string_view format) {
  if (format.ends_with('d')) format.remove_suffix(1);
  const bool is_width = format.size() <= 3 && format.find_first_not_of("0123456789") == format.npos;
  if (format.empty() || !is_width) throw invalid("a width is written as in '${{index:04}}'");
  return std::stoi(std::string(format));
}

bool serves_in_paths(const Binding* binding) {
  return binding != nullptr && (binding->param != nullptr || binding->stems != nullptr);
}

Error unknown_field(const std::string& name, const Scope& scope) {
  if (const Binding* binding = scope.find(name)) {
    return invalid(
        "'${}' must name a param or a glob input, and '{}' is {}; '${{index}}' numbers "
        "the items of any array",
        name, name, binding->noun);
  }
  std::vector<std::string> known = scope.names();
  std::erase_if(known, [&](const std::string& each) { return !serves_in_paths(scope.find(each)); });
  known.emplace_back("index");
  std::string hint = did_you_mean(name, known);
  for (const std::string& each : known) {
    if (!name.starts_with(each + '_')) continue;
    hint = fmt::format("; did you mean '${{{}}}{}'?", each, name.substr(each.size()));
  }
  return invalid("'${}' names no param or glob input{}", name,
                 hint.empty() ? "; write '$$' for a dollar sign" : hint);
}

}  // namespace

PathTemplate::PathTemplate(const job::Text& text, const Frame& frame) try {
  for (std::string_view rest = text.text; !rest.empty();) {
    const char letter = rest.front();
    const bool is_escape = rest.starts_with("$$");
    rest.remove_prefix(is_escape ? 2 : 1);
    if (letter == '$' && !is_escape) {
      add_field(take_field(rest), frame);
    } else {
      text_ += letter;
    }
    if (text_.size() > max_path_bytes) throw invalid("a path has at most {} bytes", max_path_bytes);
  }
} catch (const Error& error) {
  throw error.at(text.where);
}

void PathTemplate::add_field(std::string_view field, const Frame& frame) {
  const std::size_t colon = field.find(':');
  const std::string name(field.substr(0, colon));
  if (const Binding* path = field.ends_with(".stem") ? frame.find(head_of(name)) : nullptr;
      path != nullptr && path->param != nullptr && field == head_of(name) + ".stem") {
    text_ += std::filesystem::path(path->param->value.written).stem();
    return;
  }
  const Binding* binding = frame.find(name);
  const bool is_index = name == "index" && !serves_in_paths(binding);
  if (!is_index && !serves_in_paths(binding)) throw unknown_field(name, frame.scope);
  if (colon != field.npos && !is_index) {
    throw invalid("only '${{index}}' takes a width; a param stands in a path as it was written");
  }
  if (!is_index && binding->param != nullptr) {
    text_ += binding->param->value.written;
    return;
  }
  const std::size_t start = text_.size();
  text_ += fmt::format("${{{}}}", field);
  slots_.push_back({start, text_.size(), name, is_index ? nullptr : binding->stems,
                    colon == field.npos ? 0 : digits_of(field.substr(colon + 1))});
}

std::vector<std::string> PathTemplate::globs() const {
  std::vector<std::string> names;
  for (const Slot& slot : slots_) {
    if (slot.stems != nullptr) names.push_back(slot.name);
  }
  return names;
}

std::vector<std::string> PathTemplate::item_paths(std::int64_t count) const {
  if (count > max_item_files) {
    throw invalid("this would write {} files, and one output writes at most {}", count,
                  max_item_files);
  }
  for (const Slot& slot : slots_) {
    if (slot.stems == nullptr || std::ssize(*slot.stems) == count) continue;
    throw invalid("'${}' has {} files, but the array's first axis has {} items", slot.name,
                  slot.stems->size(), count);
  }
  std::vector<std::string> paths(count);
  for (std::size_t item = 0; item < paths.size(); ++item) {
    std::size_t copied = 0;
    for (const Slot& slot : slots_) {
      paths[item].append(text_, copied, slot.start - copied);
      paths[item] += slot.stems ? (*slot.stems)[item] : fmt::format("{:0{}}", item, slot.digits);
      copied = slot.end;
    }
    paths[item].append(text_, copied);
  }
  return paths;
}

std::string with_params(const job::Text& text, const Frame& frame) {
  const PathTemplate path(text, frame);
  if (!path.is_per_item()) return path.text();
  throw invalid("only a param can follow '$' here; '${{index}}' and a glob's name serve in outputs")
      .at(text.where);
}

}  // namespace flowrun::graph
