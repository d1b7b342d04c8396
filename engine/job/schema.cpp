// Describes the keys of a job: as a JSON schema for editors, and for `flowrun help`.
#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "core/dtype.hpp"
#include "core/text.hpp"
#include "job/entries.hpp"
#include "job/keys.hpp"

namespace flowrun::job {
namespace {

using Json = nlohmann::ordered_json;

Json reference_to(std::string_view definition) {
  return {{"$ref", fmt::format("#/definitions/{}", definition)}};
}

Json any_of(const std::vector<Json>& alternatives) { return {{"anyOf", alternatives}}; }
Json of_types(const std::vector<std::string>& types) { return {{"type", types}}; }
Json list_of(const Json& item) { return {{"type", "array"}, {"items", item}}; }

Json mapping_of(const Json& value) {
  Json schema = of_types({"object", "null"});
  schema["additionalProperties"] = value;
  return schema;
}

Json schema_of(const Form& form) {
  Json schema{{"type", "object"}, {"additionalProperties", false}};
  for (const Key& key : form.keys) {
    const std::string name(key.name);
    // Draft 7 ignores whatever stands beside a reference.
    schema["properties"][name] = {{"description", key.help},
                                  {"allOf", Json::array({reference_to(key.type)})}};
    if (key.is_required) schema["required"].push_back(name);
  }
  return schema;
}

/// Entries that each have one of these forms, or else the short one.
Json entries_of(const Forms& forms, std::string_view short_form) {
  std::vector<Json> alternatives{reference_to(short_form)};
  for (const Form& form : forms.forms) alternatives.push_back(schema_of(form));
  return mapping_of(any_of(alternatives));
}

Json definitions() {
  const Json expression = reference_to("expression");
  const Json text = of_types({"string", "number", "boolean"});
  Json dtypes = Json::array();
  for (const DType dtype : all_dtypes) dtypes.push_back(name_of(dtype));
  for (const DType dtype : packed_dtypes) dtypes.push_back(name_of(dtype));

  Json all;
  all["format"] = {{"const", 1}};
  all["text"] = text;
  all["texts"] = any_of({text, list_of(any_of({text, of_types({"null"})}))});
  all["flag"] = {{"type", "boolean"}};
  all["expression"] = any_of({text, list_of(expression)});
  all["expressions"] = mapping_of(expression);
  all["dtype"] = {{"type", "string"}, {"examples", dtypes}};
  all["overflow"] = {{"enum", overflow_names}};
  all["exhausted"] = {{"enum", exhausted_names}};
  all["policy"] = {{"enum", policy_names}};
  all["backends"] = any_of({of_types({"string"}), list_of(of_types({"string"}))});
  all["params"] = mapping_of(expression);
  all["values"] = list_of(expression);
  all["sweep"] = entries_of(sweep_forms(), "values");
  all["range"] = schema_of(range_forms().forms.front());
  all["inputs"] = entries_of(input_forms(), "text");
  all["stages"] = entries_of(stage_forms(), "expression");
  all["records"] = entries_of(record_forms(), "expression");
  all["results"] = any_of({expression, reference_to("expressions")});
  all["defines"] = mapping_of(any_of({expression, of_types({"null"})}));
  all["arguments"] = entries_of(argument_forms(), "expression");
  all["arguments"]["additionalProperties"]["anyOf"].push_back(of_types({"null"}));
  all["fields"] = mapping_of(reference_to("struct"));
  all["struct"] = any_of({expression, reference_to("fields"), list_of(reference_to("struct"))});
  all["start"] = any_of({expression, reference_to("fields")});
  all["sampler"] = schema_of(sampler_forms().forms.front());
  all["filter"] = {{"enum", filter_names}};
  all["address"] = {{"enum", address_names}};
  all["tuning"] = schema_of(tuning_forms().forms.front());
  all["checks"] = entries_of(check_forms(), "expression");
  all["outputs"] = mapping_of(
      any_of({expression, schema_of(image_forms().forms.front()), reference_to("expressions")}));
  all["series"] = any_of({expression, reference_to("expressions")});
  all["plot_kind"] = {{"enum", plot_kinds}};
  all["plot_log"] = {{"enum", plot_log_axes}};
  all["plots"] = mapping_of(schema_of(plot_forms().forms.front()));
  all["summary"] = schema_of(summary_forms().forms.front());
  return all;
}

/// By the type of the key that holds them.
const std::map<std::string_view, const Forms*>& forms_by_type() {
  static const std::map<std::string_view, const Forms*> all{
      {"job", &job_forms()},         {"sweep", &sweep_forms()},    {"inputs", &input_forms()},
      {"stages", &stage_forms()},    {"records", &record_forms()}, {"arguments", &argument_forms()},
      {"sampler", &sampler_forms()}, {"tuning", &tuning_forms()},  {"range", &range_forms()},
      {"checks", &check_forms()},    {"outputs", &image_forms()},  {"plots", &plot_forms()},
      {"summary", &summary_forms()}};
  return all;
}

std::string key_lines(const Form& form) {
  std::string text = fmt::format("The keys of {}\n", form.noun);
  for (const Key& key : form.keys) text += fmt::format("  {:<12} {}\n", key.name, key.help);
  return text;
}

}  // namespace

std::string key_overview() { return key_lines(job_forms().forms.front()); }

std::string key_help(std::string_view name) {
  std::map<std::string_view, std::vector<std::string>> owners;  // by the help
  std::vector<const Forms*> below;
  for (const auto& entry : forms_by_type()) {
    for (const Form& form : entry.second->forms) {
      const auto key = std::ranges::find(form.keys, name, &Key::name);
      if (key == form.keys.end()) continue;
      owners[key->help].emplace_back(form.noun);
      const auto inner = forms_by_type().find(key->type);
      if (inner != forms_by_type().end() && std::ranges::count(below, inner->second) == 0)
        below.push_back(inner->second);
    }
  }
  std::vector<std::string> parts;
  parts.reserve(owners.size());
  for (const auto& [help, nouns] : owners)
    parts.push_back(fmt::format("{}, a key of {}\n  {}\n", name, joined(nouns), help));
  for (const Forms* forms : below) {
    parts.push_back(fmt::format("Example of {}\n  {}\n", forms->noun, forms->example));
    for (const Form& form : forms->forms) parts.push_back(key_lines(form));
  }
  return joined(parts, "\n");
}

std::string schema_text() {
  Json schema{{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", "flowrun job"}};
  schema.update(schema_of(job_forms().forms.front()));
  schema["definitions"] = definitions();
  return schema.dump(2) + '\n';
}

}  // namespace flowrun::job
