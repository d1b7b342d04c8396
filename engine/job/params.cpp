// Reads `params` and `sweep`, and the values that --set gives them.
#include "job/params.hpp"

#include <algorithm>
#include <charconv>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "core/encoding.hpp"
#include "core/text.hpp"
#include "job/fields.hpp"

namespace flowrun::job {
namespace {

/// Drops each underscore that stands between two digits.
std::string without_grouping(std::string_view text) {
  const auto is_hex = [](char c) { return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f'); };
  std::string digits;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool inside = i > 0 && i + 1 < text.size();
    if (text[i] != '_' || !inside || !is_hex(text[i - 1]) || !is_hex(text[i + 1])) {
      digits += text[i];
    }
  }
  return digits;
}

std::optional<Integer> unsigned_integer_in(std::string_view digits) {
  int base = 10;
  if (digits.starts_with("0x")) base = 16;
  if (digits.starts_with("0o")) base = 8;
  if (digits.starts_with("0b")) base = 2;
  if (base != 10) digits.remove_prefix(2);
  std::uint64_t value = 0;
  const auto [end, fault] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (fault == std::errc::invalid_argument || end != digits.end()) return std::nullopt;
  return fault == std::errc() ? Integer{value} : Integer{1} << 64;
}

std::optional<double> unsigned_float_in(std::string_view digits) {
  if (digits == ".inf" || digits == ".nan") digits.remove_prefix(1);
  if (digits.starts_with('-') || digits.starts_with("nan(")) return std::nullopt;
  double value = 0;
  const auto [end, fault] = std::from_chars(digits.begin(), digits.end(), value);
  if (fault == std::errc::invalid_argument || end != digits.end()) return std::nullopt;
  if (fault == std::errc()) return value;
  const bool is_tiny = digits.find("e-") != std::string_view::npos;
  return is_tiny ? 0 : std::numeric_limits<double>::infinity();
}

using ParamList = std::vector<ParamValue>;

/// "007" is a label as much as a number.
bool is_zero_padded(std::string_view text) {
  return text.size() > 1 && text[0] == '0' && text.find_first_not_of("0123456789") == text.npos;
}

ParamValue scalar_param(const std::string& text) {
  if (const auto number = number_in(trimmed(text))) return {*number, text};
  return {text, text};
}

ParamValue read_value(const Entry& entry) {
  const YamlNode& node = *entry.value;
  if (node.is_mapping()) {
    throw invalid("a param is a number, a boolean, a text or a list, and '{}' is a mapping",
                  clipped(entry.key->text))
        .at(entry.key->where());
  }
  if (node.is_list()) {
    ParamList items;
    std::vector<std::string> written;
    for (const YamlNode* item : node.items) {
      written.push_back(items.emplace_back(read_value({entry.key, item})).written);
    }
    return {std::move(items), '[' + joined(written) + ']'};
  }
  const Text text = text_of(entry);
  if (node.is_quoted && is_zero_padded(text.text)) return {text.text, text.text};
  try {
    return scalar_param(text.text);
  } catch (const Error& error) {
    if (node.is_quoted) return {text.text, text.text};  // a long serial number
    throw error.at(text.where);
  }
}

bool holds_floats(const ParamValue& value) {
  if (const auto* list = std::get_if<ParamList>(&value.value)) {
    return std::ranges::any_of(*list, holds_floats);
  }
  const auto* number = std::get_if<Number>(&value.value);
  return number != nullptr && std::holds_alternative<double>(*number);
}

void make_floats(ParamValue& value) {
  if (auto* list = std::get_if<ParamList>(&value.value)) std::ranges::for_each(*list, make_floats);
  auto* number = std::get_if<Number>(&value.value);
  if (number != nullptr && std::holds_alternative<Integer>(*number)) *number = to_double(*number);
}

bool is_text(const ParamValue& value) { return std::holds_alternative<std::string>(value.value); }
bool is_list(const ParamValue& value) { return std::holds_alternative<ParamList>(value.value); }

/// A new value for a param, of the kind that the param has in the job.
ParamValue converted_for(ParamValue value, const Param& param) {
  if (is_text(param.value) && !is_list(value)) return {value.written, value.written};
  if (is_text(value) && !is_zero_padded(param.value.written)) {
    const bool has_comma = value.written.find(',') != std::string::npos;
    throw invalid("the param '{}' is {} in the job, so it cannot be the text '{}'{}", param.name,
                  clipped(param.value.written), clipped(value.written),
                  has_comma ? "; a number has a decimal point, and a list has brackets" : "");
  }
  if (holds_floats(param.value)) make_floats(value);
  return value;
}

/// `param` is null where only the sweep declares it.
ParamList sweep_values(const ParamValue& list, const Param* param) {
  ParamList values;
  std::unordered_set<std::string_view> seen;
  for (const ParamValue& value : std::get<ParamList>(list.value)) {
    if (!seen.insert(value.written).second) {
      throw invalid("the sweep lists {} twice", clipped(value.written));
    }
    values.push_back(param == nullptr ? value : converted_for(value, *param));
  }
  if (values.empty()) throw invalid("a sweep needs at least one value for each of its params");
  return values;
}

void require_few_points(const Job& job) {
  std::size_t points = 1;
  for (const SweepAxis& axis : job.sweep) {
    points *= axis.values.size();
    if (points > max_sweep_points) throw invalid("a sweep has at most {} points", max_sweep_points);
  }
}

std::size_t position_of(const Job& job, std::string_view name) {
  return std::ranges::find(job.params, name, &Param::name) - job.params.begin();
}

Error no_such_param(const Job& job, std::string_view name) {
  std::vector<std::string> names;
  for (const Param& param : job.params) names.push_back(param.name);
  std::string hint = did_you_mean(name, names);
  if (hint.empty() && !names.empty()) hint = "; its params are " + clipped(joined(names), 200);
  return invalid("the job has no param '{}'{}", clipped(name), hint);
}

bool has_word(std::string_view text, std::string_view word) {
  for (auto at = text.find(word); at != text.npos; at = text.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    const bool starts = at == 0 || !is_name_letter(text[at - 1]);
    if (starts && (end == text.size() || !is_name_letter(text[end]))) return true;
  }
  return false;
}

/// Whether a value, or a key with a `$`, has this word.
bool mentions(const YamlNode& node, std::string_view word) {
  const auto in_item = [&](const YamlNode* item) { return mentions(*item, word); };
  const auto in_entry = [&](const Entry& entry) {
    return in_item(entry.value) || (entry.key->text.find('$') != word.npos && in_item(entry.key));
  };
  return has_word(node.text, word) || std::ranges::any_of(node.items, in_item) ||
         std::ranges::any_of(node.entries, in_entry);
}

bool is_used(const Fields& root, std::string_view name) {
  static constexpr std::array sections{"inputs",  "stages", "validate", "metrics",
                                       "outputs", "plots",  "range"};
  return std::ranges::any_of(sections, [&](const char* section) {
    return root.has(section) && mentions(*root[section].value, name);
  });
}

SweepSource read_source_of_axis(const Entry& entry) {
  const Fields fields(entry, sweep_forms());
  const auto text = [&](const char* key) {
    return fields.has(key) ? std::optional(text_of(fields[key]).text) : std::nullopt;
  };
  SweepSource source{.path = text_of(fields[fields.has("glob") ? "glob" : "rows"]),
                     .is_glob = fields.has("glob"),
                     .separator = text("separator"),
                     .decimal = text("decimal"),
                     .encoding = text("encoding"),
                     .sheet = text("sheet")};
  if (const auto skip = text("skip")) {
    const Number count = number_in(*skip).value_or(-1.0);
    const auto* lines = std::get_if<Integer>(&count);
    if (lines == nullptr || *lines < 0 || !fits(count, DType::int32)) {
      throw invalid("'skip' takes a number of lines, not '{}'", clipped(*skip));
    }
    source.skip = static_cast<std::int64_t>(*lines);
  }
  return source;
}

/// A param may stand in the sweep alone, but one that nothing uses is a misspelling.
void add_axis(const Fields& root, const Entry& entry, Job& job) {
  const Text name = name_of(entry);
  const std::size_t position = position_of(job, name.text);
  const bool is_declared = position < job.params.size();
  if (entry.value->is_mapping()) {
    if (!is_declared) job.params.push_back({name.text, name.where, {std::string()}});
    job.params[position].swept = true;
    job.sweep.push_back({position, {{std::string()}}, read_source_of_axis(entry)});
    return;
  }
  if (!is_declared && !is_used(root, name.text)) throw no_such_param(job, name.text);
  if (!entry.value->is_list()) {
    throw invalid(
        "a sweep takes a list of values, as in '{}: [1, 2, 3]', or {{glob: data/*.tif}}, or "
        "{{rows: samples.csv}}",
        name.text);
  }
  ParamList values = sweep_values(read_value(entry), is_declared ? &job.params[position] : nullptr);
  if (!is_declared) job.params.push_back({name.text, name.where, values.front()});
  job.params[position].swept = true;
  job.sweep.push_back({position, std::move(values)});
  require_few_points(job);
}

ParamValue typed_value(std::string_view typed, const Param& param) {
  const std::string text(typed);
  if (is_text(param.value) && !(param.swept && text.starts_with('['))) return {text, text};
  const bool lacks_brackets = is_list(param.value) && !text.starts_with('[');
  if (!lacks_brackets && !text.starts_with('[')) return scalar_param(text);
  try {
    const YamlDocument list(lacks_brackets ? '[' + text + ']' : text, "");
    const YamlNode key{.source = list.root().source, .text = param.name};
    return read_value({&key, &list.root()});
  } catch (const Error&) {
    throw invalid("'{}' is not a list like [1, 2, 3]", clipped(text));
  }
}

/// A column is of one kind as far as its cells allow. An empty cell has the job's value, if any.
ParamList column_values(const SheetColumn& column, const Param* declared) {
  ParamList values;
  for (const std::string& cell : column.cells) {
    ParamValue value{cell, cell};
    try {
      value = scalar_param(cell);
    } catch (const Error&) {
      // A long serial number stays a text.
    }
    if (declared != nullptr) {
      value =
          cell.empty() ? declared->value : converted_for(typed_value(cell, *declared), *declared);
    }
    values.push_back(std::move(value));
  }
  if (std::ranges::any_of(values, holds_floats)) std::ranges::for_each(values, make_floats);
  return values;
}

/// "exposure time" is `exposure_time`. A heading that cannot be a name serves in tables and paths.
std::string param_name_for(const std::string& heading) {
  std::string name = heading;
  std::ranges::replace_if(
      name, [](char c) { return c == ' ' || c == '-' || c == '.'; }, '_');
  return is_name(name) ? name : heading;
}

/// Keeps the matches or rows that are given, each by its value or as its folder is named.
void narrow(SweepAxis& axis, const Param& param, std::string_view typed) {
  std::unordered_map<std::string_view, std::size_t> positions;
  for (const std::size_t hidden : {std::size_t{0}, axis.fixed_length}) {
    for (std::size_t k = 0; k < axis.values.size(); ++k) {
      positions.emplace(std::string_view(axis.values[k].written).substr(hidden), k);
    }
  }
  ParamList wanted{{std::string(typed), std::string(typed)}};
  if (!positions.contains(typed) && typed.starts_with('[')) {
    wanted = sweep_values(typed_value(typed, param), nullptr);
  }
  std::vector<std::size_t> kept;
  for (const ParamValue& value : wanted) {
    const auto found = positions.find(value.written);
    if (found == positions.end()) {
      throw invalid("{} has no '{}'; its first is '{}'", axis.source->path.text,
                    clipped(value.written), clipped(axis.values.front().written));
    }
    if (std::ranges::count(kept, found->second) == 0) kept.push_back(found->second);
  }
  const auto keep = [&](ParamList& values) {
    ParamList chosen;
    for (const std::size_t position : kept) chosen.push_back(values[position]);
    values = std::move(chosen);
  };
  keep(axis.values);
  for (SweepColumn& column : axis.columns) keep(column.values);
}

}  // namespace

std::optional<Number> number_in(std::string_view text) {
  const std::string spelled = without_grouping(lowercase(text));
  if (spelled == "true" || spelled == "false") return Number{spelled == "true"};
  std::string_view digits = spelled;
  const bool negative = digits.starts_with('-');
  if (negative || digits.starts_with('+')) digits.remove_prefix(1);
  if (const auto magnitude = unsigned_integer_in(digits)) {
    const Integer whole = negative ? -*magnitude : *magnitude;
    if (!fits(whole, DType::int64) && !fits(whole, DType::uint64)) {
      throw invalid("the integer {:.60} does not fit in 64 bits; add '.0' to make it a float",
                    text);
    }
    return Number{whole};
  }
  if (const auto real = unsigned_float_in(digits)) return Number{negative ? -*real : *real};
  return std::nullopt;
}

void read_params(const Fields& root, Job& job) {
  for (const Entry& entry : root.entries("params")) {
    Text name = name_of(entry);
    job.params.push_back({std::move(name.text), name.where, read_value(entry)});
  }
  if (root.entries("sweep").size() > max_swept_params) {
    throw invalid("a sweep has at most {} params", max_swept_params).at(root["sweep"].key->where());
  }
  for (const Entry& entry : root.entries("sweep")) {
    try {
      add_axis(root, entry, job);
    } catch (const Error& error) {
      throw error.at(entry.key->where());
    }
  }
}

bool has_param(const Job& job, std::string_view name) {
  return position_of(job, name) < job.params.size();
}

void set_param(Job& job, std::string_view name, std::string_view value) try {
  if (!has_param(job, name)) throw no_such_param(job, name);
  if (utf8_length(value) < value.size()) throw invalid("the value is not UTF-8");
  const std::size_t position = position_of(job, name);
  Param& param = job.params[position];
  const auto axis = std::ranges::find(job.sweep, position, &SweepAxis::param);
  if (axis != job.sweep.end() && axis->source) return narrow(*axis, param, value);
  const ParamValue given = typed_value(value, param);
  if (axis == job.sweep.end()) {
    param.value = converted_for(given, param);
    param.swept = false;  // where it was a column of a sample sheet
  } else if (is_list(given) && !is_list(axis->values.front())) {
    axis->values = sweep_values(given, &param);
    require_few_points(job);
  } else {
    axis->values = {converted_for(given, param)};
  }
} catch (const Error& error) {
  throw invalid("--set {}: {}", clipped(name), error.what()).at({job.path.string()});
}

void set_matches(Job& job, std::size_t axis, const std::vector<std::string>& paths,
                 std::size_t fixed_length) {
  job.sweep[axis].values.clear();
  for (const std::string& path : paths) job.sweep[axis].values.push_back({path, path});
  job.sweep[axis].fixed_length = fixed_length;
  require_few_points(job);
}

void set_rows(Job& job, std::size_t axis, const std::vector<SheetColumn>& columns) {
  set_matches(job, axis, columns.front().cells, 0);
  SweepAxis& sheet = job.sweep[axis];
  std::unordered_map<std::string, std::size_t> positions;
  for (const Param& param : job.params) positions.emplace(param.name, positions.size());
  for (const SheetColumn& column : columns) try {
      const std::string name = param_name_for(column.name.text);
      if (name.empty()) continue;
      const auto [entry, is_new] = positions.try_emplace(name, job.params.size());
      const std::size_t position = entry->second;
      if (position == sheet.param && &column == &columns.front()) {
        sheet.values = column_values(column, nullptr);
        continue;
      }
      if (!is_new && job.params[position].swept) {
        throw invalid("the column '{}' has the name of another column or swept param; rename one",
                      name);
      }
      ParamList values = column_values(column, is_new ? nullptr : &job.params[position]);
      if (is_new) {
        const auto filled =
            std::ranges::find_if(values, [](const auto& v) { return !v.written.empty(); });
        job.params.push_back(
            {name, column.name.where, filled == values.end() ? values[0] : *filled});
      }
      job.params[position].swept = true;
      sheet.columns.push_back({position, std::move(values)});
    } catch (const Error& error) {
      throw error.at(column.name.where);
    }
}

std::int64_t point_count(const Job& job) {
  std::int64_t points = 1;
  for (const SweepAxis& axis : job.sweep) points *= std::ssize(axis.values);
  return points;
}

Params swept_params_at(const Job& job, const std::vector<SweepAxis>& axes, std::int64_t point) {
  std::vector<std::size_t> places(axes.size());
  for (std::size_t k = axes.size(); k-- > 0; point /= std::ssize(axes[k].values)) {
    places[k] = static_cast<std::size_t>(point) % axes[k].values.size();
  }
  Params params;
  const auto add = [&](const auto& varying, std::size_t place) {
    const Param& param = job.params[varying.param];
    params.push_back({param.name, param.where, varying.values[place], true});
  };
  for (std::size_t k = 0; k < axes.size(); ++k) add(axes[k], places[k]);
  for (std::size_t k = 0; k < axes.size(); ++k) {
    for (const SweepColumn& column : axes[k].columns) add(column, places[k]);
  }
  return params;
}

Params params_with(const Job& job, const Params& replacements) {
  std::unordered_map<std::string_view, const Param*> given;
  for (const Param& param : replacements) given[param.name] = &param;
  Params params;
  for (const Param& own : job.params) {
    const auto replacement = given.extract(own.name);
    params.push_back(replacement ? *replacement.mapped() : own);
  }
  for (const Param& param : replacements) {
    if (given.contains(param.name)) params.push_back(param);
  }
  return params;
}

}  // namespace flowrun::job
