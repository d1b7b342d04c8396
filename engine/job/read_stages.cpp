#include <algorithm>

#include "core/text.hpp"
#include "job/fields.hpp"

namespace flowrun::job {
namespace {

/// One name, a list, or names between commas as `--backend` takes them.
std::vector<std::string> read_backends(const Entry& entry) {
  std::vector<std::string> names;
  const YamlNode& value = *entry.value;
  for (const YamlNode* item : value.is_list() ? value.items : std::vector{&value}) {
    const std::string text = text_of({entry.key, item}).text + ',';
    for (std::size_t start = 0; start < text.size(); start = text.find(',', start) + 1) {
      names.emplace_back(trimmed(text.substr(start, text.find(',', start) - start)));
    }
  }
  const bool lists_auto = names.size() > 1 && std::ranges::count(names, "auto") > 0;
  if (names.empty() || lists_auto || std::ranges::count(names, "") > 0) {
    throw invalid("'backend' is 'auto' alone, one backend's name, or a list of names")
        .at(value.where());
  }
  return names;
}

std::vector<Named> read_struct(const Entry& entry);

/// A list of structs becomes one struct whose fields are lists.
std::vector<Named> read_struct_list(const Entry& entry) {
  std::vector<Named> columns = read_struct({entry.key, entry.value->items.front()});
  std::vector<Expression> lists(columns.size(), {.kind = Expression::Kind::list});
  for (const YamlNode* item : entry.value->items) {
    const std::vector<Named> row = read_struct({entry.key, item});
    for (std::size_t at = 0; at < columns.size(); ++at) {
      const auto field = std::ranges::find_if(
          row, [&](const Named& one) { return one.name.text == columns[at].name.text; });
      if (field == row.end() || row.size() != columns.size()) {
        throw invalid("the structs of a list must all have the same fields").at(item->where());
      }
      lists[at].operands.push_back(*field->formula.tree);
    }
  }
  for (std::size_t at = 0; at < columns.size(); ++at) {
    columns[at].formula = {"", entry.value->where(),
                           std::make_shared<const Expression>(std::move(lists[at]))};
  }
  return columns;
}

bool holds_struct(const YamlNode& node) {
  return node.is_mapping() ||
         (node.is_list() && !node.items.empty() && holds_struct(*node.items[0]));
}

/// The fields of a nested struct get dotted names. `struct`, being C's keyword, names no field.
std::vector<Named> read_struct(const Entry& entry) {
  const YamlNode& value = *entry.value;
  if (!holds_struct(value) || (value.is_mapping() && value.entries.empty())) {
    throw invalid("a struct is written like {{struct: {{width: 640, origin: [0, 1]}}}}")
        .at(value.where());
  }
  if (value.is_list()) return read_struct_list(entry);
  if (value.entries.size() == 1 && value.find("struct") != nullptr)
    return read_struct(value.entries[0]);
  std::vector<Named> fields;
  for (const Entry& member : value.entries) {
    if (!holds_struct(*member.value)) {
      fields.push_back({key_of(member), formula_of(member)});
      continue;
    }
    for (Named& inner : read_struct(member)) {
      inner.name.text.insert(0, member.key->text + '.');
      fields.push_back(std::move(inner));
    }
  }
  return fields;
}

Sampler read_sampler(const Entry& entry) {
  const Fields fields(entry, sampler_forms());
  const Sampler sampler{.is_linear = fields.choice("filter", filter_names).value_or(0) == 1,
                        .address = fields.choice("address", address_names).value_or(1),
                        .is_normalized = fields.flag("normalized").value_or(false)};
  if (address_names.at(sampler.address).ends_with("repeat") && !sampler.is_normalized) {
    throw invalid("OpenCL repeats only coordinates from 0 to 1; add `normalized: true`")
        .at(entry.key->where());
  }
  return sampler;
}

/// By field, or as an expression for a table or another kernel's structs.
Argument struct_argument(const Text& name, Argument::Kind kind, const Entry& entry) {
  const YamlNode& value = *entry.value;
  if (value.is_mapping() || value.is_list() || value.is_nothing()) {
    return {.name = name, .kind = kind, .fields = read_struct(entry)};
  }
  return {name, kind, formula_of(entry)};
}

Argument read_argument(const Entry& entry) {
  using Kind = Argument::Kind;
  const Text name = key_of(entry);
  if (entry.value->is_null) return {name, Kind::null};
  if (!entry.value->is_mapping()) return {name, Kind::value, formula_of(entry)};
  const Fields fields(entry, argument_forms());
  if (fields.has("struct")) return struct_argument(name, Kind::value, fields["struct"]);
  if (fields.has("sampler")) {
    return {.name = name, .kind = Kind::sampler, .sampler = read_sampler(fields["sampler"])};
  }
  if (fields.has("inout") && fields["inout"].value->find("struct") != nullptr) {
    const Fields inner(fields["inout"], argument_forms());
    return struct_argument(name, Kind::inout, inner["struct"]);
  }
  if (fields.has("inout")) return {name, Kind::inout, formula_of(fields["inout"])};
  if (fields.has("local")) return {name, Kind::local, formula_of(fields["local"])};
  return {name, Kind::out, formula_of(fields["shape"]), text_of(fields["out"]),
          fields.formula("fill")};
}

/// `0.5f`, `1UL` and `unsigned int`, which are no expressions.
bool is_c_text(std::string_view text) {
  const std::string_view number = text.substr(0, text.find_last_not_of("fFuUlL") + 1);
  if (text.starts_with("unsigned ")) return text.find('\'') == text.npos;
  return !number.empty() && number != text &&
         number.find_first_not_of("0123456789.eE+-") == number.npos &&
         number.find_first_of("eE") != 0 && number.find_last_of("0123456789.") == number.size() - 1;
}

/// A define without a value is 1, as after `-D`.
Named read_define(const Entry& entry) {
  const YamlNode& value = *entry.value;
  if (!value.is_nothing() && !is_c_text(value.text)) return {name_of(entry), formula_of(entry)};
  const std::string text = value.is_nothing() ? "1" : "'" + value.text + "'";
  return {name_of(entry),
          {text, entry.key->where(), std::make_shared<const Expression>(parse_expression(text))}};
}

/// Throws for a name under `key` that is none of the `known` ones, which are called `noun`.
void require_among(const Text& name, std::string_view key, std::string_view noun,
                   const std::vector<std::string>& known) {
  if (std::ranges::count(known, name.text) > 0) return;
  throw invalid("'{}' names '{}', which is not among {}: {}{}", key, clipped(name.text), noun,
                joined(known), did_you_mean(name.text, known))
      .at(name.where);
}

/// A struct's fields are known only once it is compiled, so those are checked later.
std::vector<Named> read_equivalent(const Fields& fields, const std::vector<std::string>& results) {
  if (!fields.has("equivalent")) return {};
  std::vector<Named> equivalent;
  if (!fields.entries("equivalent").empty()) equivalent = read_struct(fields["equivalent"]);
  std::vector<std::string> missing = results;
  for (const Named& entry : equivalent) {
    const std::string result = entry.name.text.substr(0, entry.name.text.find('.'));
    require_among({result, entry.name.where}, "equivalent", "the kernel's results", results);
    std::erase(missing, result);
  }
  if (missing.empty()) return equivalent;
  throw invalid("'equivalent' needs an expression for every result, and has none for '{}'",
                missing.front())
      .at(fields["equivalent"].key->where());
}

Tuning read_tuning(const Entry& entry) {
  const Fields fields(entry, tuning_forms());
  Tuning tuning{.where = fields.formula("where"),
                .trials = fields.formula("trials"),
                .tolerances = {fields.formula("rtol"), fields.formula("atol")}};
  for (const Entry& axis : fields.entries("values")) {
    if (axis.value->is_nothing()) throw missing_value(*axis.key);
    std::vector<Formula>& values = tuning.axes.emplace_back(Tuning::Axis{name_of(axis)}).values;
    for (const YamlNode* item :
         axis.value->is_list() ? axis.value->items : std::vector{axis.value}) {
      values.push_back(read_define({axis.key, item}).formula);
    }
  }
  if (tuning.axes.empty()) {
    throw invalid("'values' needs at least one entry, such as TILE: [8, 16, 32]")
        .at(entry.key->where());
  }
  return tuning;
}

Kernel read_kernel(const Fields& fields, const Range& range) {
  const auto text_or = [&](std::string_view key, const char* fallback) {
    return fields.text(key).value_or(Text{fallback}).text;
  };
  Kernel kernel{.is_inline = fields.has("source"),
                .entry = text_or("entry", ""),
                .language = lowercase(text_or("language", "opencl-c")),
                .options = text_or("options", ""),
                .range = read_range(fields, range)};
  const Entry& code = fields[kernel.is_inline ? "source" : "kernel"];
  kernel.code = text_of(code);
  if (kernel.is_inline && code.value->is_block) ++kernel.code.where.line;
  for (const Entry& entry : fields.entries("defines")) kernel.defines.push_back(read_define(entry));

  std::vector<std::string> results;
  for (const Entry& entry : fields.entries("args")) {
    const Argument& argument = kernel.arguments.emplace_back(read_argument(entry));
    if (argument.is_result()) results.push_back(argument.name.text);
  }
  if (results.empty()) {
    throw invalid(
        "the kernel has no result; mark an argument as {{out: DTYPE, shape: [...]}} or "
        "{{inout: EXPRESSION}}")
        .at(fields["args"].key->where());
  }
  kernel.equivalent = read_equivalent(fields, results);
  if (fields.has("tune")) kernel.tuning = read_tuning(fields["tune"]);
  return kernel;
}

void require_entries(const Fields& fields, std::string_view key) {
  if (!fields.has(key) || !fields.entries(key).empty()) return;
  throw invalid("'{}' needs at least one entry of the form 'name: expression'", key)
      .at(fields[key].key->where());
}

Record read_record(const Entry& entry, const std::vector<std::string>& states) {
  const Text name = name_of(entry);
  if (std::ranges::count(states, name.text) > 0) {
    throw invalid("the record '{0}' has a state's name; call it '{0}_history', for example",
                  name.text)
        .at(name.where);
  }
  if (!entry.value->is_mapping()) return {name, formula_of(entry)};
  const Fields fields(entry, record_forms());
  return {name, formula_of(fields["value"]), fields.formula("every"),
          fields.flag("last").value_or(false)};
}

Group read_group(const Fields& fields, const Range& range) {
  Group group{read_stages(fields, range)};
  const Entry& results = fields["return"];
  if (results.value->is_mapping()) {
    require_entries(fields, "return");
    group.results = fields.named("return");
  } else {
    group.results.push_back({{"", results.key->where()}, formula_of(results)});
  }
  return group;
}

Loop read_loop(const Fields& fields, const Range& range) {
  require_entries(fields, "state");
  require_entries(fields, "update");
  Loop loop{.repeat = formula_of(fields["repeat"]),
            .states = fields.named("state"),
            .stages = read_stages(fields, range),
            .until = fields.formula("until")};
  if (const auto outcome = fields.choice("exhausted", exhausted_names)) {
    loop.may_exhaust = exhausted_names.at(*outcome) == "ok";
  }
  std::vector<std::string> states;
  for (const Named& state : loop.states) states.push_back(state.name.text);
  for (const Entry& entry : fields.entries("update")) {
    require_among(key_of(entry), "update", "the loop's states", states);
    loop.updates.push_back({key_of(entry), formula_of(entry)});
  }
  for (const Entry& entry : fields.entries("record"))
    loop.records.push_back(read_record(entry, states));
  return loop;
}

}  // namespace

Stage read_stage(const Text& name, const Entry& entry, const Range& range) {
  Stage stage{.name = name};
  stage.item_counter = stage.pass_counter = {"index", stage.name.where};
  if (!entry.value->is_mapping()) {
    stage.body = formula_of(entry);
    return stage;
  }
  const Fields fields(entry, stage_forms());
  stage.settings = read_settings(fields);
  require_entries(fields, "each");
  stage.each = fields.named("each");
  if (const auto counter = fields.text("counter")) {
    require_name(*counter);
    if (!fields.has("each") && !fields.has("repeat")) {
      throw invalid("'counter' needs 'each' or 'repeat', whose index it renames")
          .at(counter->where);
    }
    (fields.has("each") ? stage.item_counter : stage.pass_counter) = *counter;
  }
  if (fields.has("expr")) {
    stage.body = formula_of(fields["expr"]);
  } else if (fields.has("repeat")) {
    stage.body = read_loop(fields, range);
  } else if (fields.has("return")) {
    stage.body = read_group(fields, range);
  } else {
    stage.body = read_kernel(fields, range);
  }
  return stage;
}

Settings read_settings(const Fields& fields) {
  Settings settings{.fuse = fields.flag("fuse"), .timeout = fields.formula("timeout")};
  if (fields.has("backend")) settings.backends = read_backends(fields["backend"]);
  if (const auto device = fields.text("device")) settings.device = device->text;
  if (const auto mode = fields.choice("overflow", overflow_names)) {
    settings.wraps = overflow_names.at(*mode) == "wrap";
  }
  return settings;
}

Range read_range(const Fields& fields, Range defaults) {
  if (!fields.has("range")) return defaults;
  const Fields range(fields["range"], range_forms());
  if (range.has("global")) defaults.global = range.formula("global");
  if (range.has("local")) defaults.local = range.formula("local");
  if (range.has("offset")) defaults.offset = range.formula("offset");
  defaults.policy = range.choice("policy", policy_names).value_or(defaults.policy);
  defaults.where = fields["range"].key->where();
  return defaults;
}

std::vector<Stage> read_stages(const Fields& fields, const Range& range) {
  std::vector<Stage> stages;
  stages.reserve(fields.entries("stages").size());
  for (const Entry& entry : fields.entries("stages")) {
    try {
      stages.push_back(read_stage(name_of(entry), entry, range));
    } catch (const Error& error) {
      throw error.in_stage(clipped(entry.key->text));
    }
  }
  return stages;
}

}  // namespace flowrun::job
