#include "job/fields.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "job/params.hpp"
#include "job/yaml_errors.hpp"

namespace flowrun::job {
namespace {

/// What most likely went wrong where `n:1000` or `n = 1000` stands for an entry.
std::string entry_hint(std::string_view text) {
  if (text.find("\u00a0") != text.npos) return "; retype the no-break spaces of this line";
  if (text.find(':') != std::string_view::npos) return "; put a space after the ':'";
  if (text.find('=') != std::string_view::npos) return "; write 'name: value', without '='";
  return {};
}

void require_straight_quotes(const YamlNode& node, std::string_view part) {
  if (with_straight_quotes(part) == part) return;
  throw invalid("curly quotes are not quotes here{}",
                corrected_line_hint(with_straight_quotes(node.source->line(node.line))))
      .at(node.where());
}

/// A curly quote inside a text may be meant, as in a file's name.
Text checked_text(const YamlNode& node) {
  constexpr std::size_t quote_bytes = 3;
  if (!node.is_quoted) require_straight_quotes(node, node.text.substr(0, quote_bytes));
  // YAML trims only plain spaces.
  return {node.is_quoted ? node.text : std::string(trimmed(node.text)), node.where()};
}

Expression scalar_expression(const YamlNode& node) {
  const std::string_view text = trimmed(node.text);
  try {
    // YAML has numbers that Python lacks, such as `.inf` and `010`.
    if (const auto number = is_name(text) ? std::nullopt : number_in(text)) {
      return {.kind = Expression::Kind::number, .number = *number};
    }
    require_straight_quotes(node, text);
    return parse_expression(text);
  } catch (const Error& error) {
    throw error.at(node.where());
  }
}

Expression expression_of(const YamlNode& node, const YamlNode& key) {
  if (node.is_scalar()) return scalar_expression(node);
  if (node.is_nothing()) throw missing_value(key);
  if (node.is_mapping()) {
    throw invalid("'{}' takes an expression, not a mapping; an expression with ': ' needs quotes",
                  clipped(key.text))
        .at(node.where());
  }
  Expression list{.kind = Expression::Kind::list};
  list.operands.reserve(node.items.size());
  for (const YamlNode* item : node.items) list.operands.push_back(expression_of(*item, key));
  return list;
}

bool takes(const Form& form, std::string_view key) {
  return std::ranges::find(form.keys, key, &Key::name) != form.keys.end();
}

Error unknown_key(const Entry& entry, std::string_view noun, std::span<const Form> forms) {
  std::vector<std::string> known;
  for (const Form& form : forms) {
    for (const Key& key : form.keys) {
      if (std::ranges::find(known, key.name) == known.end()) known.emplace_back(key.name);
    }
  }
  const std::string& typed = entry.key->text;
  std::string hint = entry.value->is_nothing() ? entry_hint(typed) : "";
  if (hint.empty()) hint = did_you_mean(typed, known);
  if (hint.empty() && entry.value->is_nothing()) {
    hint = "; inside {...}, a comma ends a value unless the value has quotes";
  }
  if (hint.empty()) hint = "; its keys are " + joined(known);
  return invalid("unknown key '{}' in {}{}", clipped(typed), noun, hint).at(entry.key->where());
}

void require_known_keys(const YamlNode& mapping, std::string_view noun,
                        std::span<const Form> forms) {
  for (const Entry& entry : mapping.entries) {
    const auto has_key = [&](const Form& form) { return takes(form, entry.key->text); };
    if (std::ranges::none_of(forms, has_key)) throw unknown_key(entry, noun, forms);
  }
}

const Form& form_of(const YamlNode& mapping, const Location& owner, const Forms& forms) {
  if (forms.forms.size() == 1) return forms.forms.front();
  const Form* chosen = nullptr;
  std::vector<std::string> leads;
  for (const Form& form : forms.forms) {
    leads.push_back(fmt::format("'{}'", form.keys.front().name));
    const Entry* lead = mapping.find(form.keys.front().name);
    if (lead == nullptr) continue;
    if (chosen != nullptr) {
      throw invalid("{} takes '{}' or {}, not both", forms.noun, chosen->keys.front().name,
                    leads.back())
          .at(lead->key->where());
    }
    chosen = &form;
  }
  if (chosen != nullptr) return *chosen;
  require_known_keys(mapping, forms.noun, forms.forms);
  throw invalid("{} needs one of the keys {}", forms.noun, joined(leads)).at(owner);
}

}  // namespace

Error missing_value(const YamlNode& key) {
  return invalid("'{}' lacks a value{}", clipped(key.text), entry_hint(key.text)).at(key.where());
}

Text key_of(const Entry& entry) { return checked_text(*entry.key); }

Text name_of(const Entry& entry) {
  Text name = key_of(entry);
  require_name(name);
  return name;
}

void require_name(const Text& name) {
  if (is_name(name.text)) return;
  std::string hint = entry_hint(name.text);
  std::string mended = name.text;
  std::ranges::replace_if(
      mended, [](char letter) { return letter == '-' || letter == ' ' || letter == '.'; }, '_');
  if (hint.empty() && is_name(mended)) hint = fmt::format("; call it '{}'", clipped(mended));
  throw invalid(
      "'{}' cannot be a name: a name has letters, digits and '_', starts with no digit, "
      "and is no keyword{}",
      clipped(name.text), hint)
      .at(name.where);
}

Text text_of(const Entry& entry) {
  if (entry.value->is_scalar()) return checked_text(*entry.value);
  if (entry.value->is_nothing()) throw missing_value(*entry.key);
  throw invalid("'{}' takes a text; one that starts with a bracket or holds ': ' needs quotes",
                clipped(entry.key->text))
      .at(entry.value->where());
}

Formula formula_of(const Entry& entry) {
  return {std::string(trimmed(entry.value->text)), entry.value->where(),
          std::make_shared<const Expression>(expression_of(*entry.value, *entry.key))};
}

std::span<const Entry> entries_of(const Entry& entry) {
  const YamlNode& value = *entry.value;
  if (value.is_mapping() || value.is_nothing()) return value.entries;
  throw invalid("'{}' takes entries of the form 'name: value'{}", entry.key->text,
                value.is_list() ? ", without '-' or brackets" : entry_hint(value.text))
      .at(value.where());
}

Fields::Fields(const YamlNode& mapping, const Location& owner, const Forms& forms)
    : mapping_(mapping) {
  if (!mapping.is_mapping()) {
    throw invalid("{} is written like {}{}", forms.noun, forms.example, entry_hint(mapping.text))
        .at(owner);
  }
  const Form& form = form_of(mapping, owner, forms);
  require_known_keys(mapping, form.noun, {&form, 1});
  for (const Key& key : form.keys) {
    if (!key.is_required || has(key.name)) continue;
    throw invalid("{} needs the key '{}' ({})", form.noun, key.name, lowercase(key.help)).at(owner);
  }
}

std::optional<Text> Fields::text(std::string_view key) const {
  return has(key) ? std::optional(text_of((*this)[key])) : std::nullopt;
}

std::optional<Formula> Fields::formula(std::string_view key) const {
  return has(key) ? std::optional(formula_of((*this)[key])) : std::nullopt;
}

std::optional<bool> Fields::flag(std::string_view key) const {
  static constexpr std::array<std::string_view, 6> words{"false", "true", "no", "yes", "off", "on"};
  const auto position = choice(key, words);
  return position ? std::optional(*position % 2 == 1) : std::nullopt;
}

std::optional<std::size_t> Fields::choice(std::string_view key,
                                          std::span<const std::string_view> choices) const {
  const auto typed = text(key);
  if (!typed) return std::nullopt;
  const auto found = std::ranges::find(choices, lowercase(trimmed(typed->text)));
  if (found != choices.end()) return found - choices.begin();
  const std::vector<std::string> known(choices.begin(), choices.end());
  throw invalid("'{}' cannot be '{}': it is one of {}{}", key, clipped(typed->text), joined(known),
                did_you_mean(typed->text, known))
      .at(typed->where);
}

std::span<const Entry> Fields::entries(std::string_view key) const {
  return has(key) ? entries_of((*this)[key]) : std::span<const Entry>();
}

std::vector<Named> Fields::named(std::string_view key) const {
  std::vector<Named> all;
  for (const Entry& entry : entries(key)) all.push_back({name_of(entry), formula_of(entry)});
  return all;
}

}  // namespace flowrun::job
