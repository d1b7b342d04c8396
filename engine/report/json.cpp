// Each struct lists its fields once, in `fields`; writing and reading both walk that list.
#include "report/json.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace flowrun::report {
namespace {

using Json = nlohmann::ordered_json;

constexpr int format_version = 1;

/// A text that the format shows as null where it is empty.
struct OrNull {
  std::string& text;
};

/// Takes an object's fields from a struct.
struct FieldWriter {
  Json::object_t object;
  /// An ordered object copies its values deeply whenever it grows.
  FieldWriter() { object.reserve(24); }
  template <class Field>
  void operator()(const char* key, Field&& field);
};

/// Gives a struct those of its fields that an object has.
struct FieldReader {
  const Json& object;
  template <class Field>
  void operator()(const char* key, Field&& field);
};

void fields(auto& field, Skipped& skipped) {
  field("backend", skipped.backend);
  field("reason", skipped.reason);
}

void fields(auto& field, Range& range) {
  field("policy", range.policy);
  field("global", range.global);
  field("local", range.local);
  field("launched", range.launched);
  field("reason", range.reason);
}

void fields(auto& field, Milliseconds& time) {
  field("compile", time.compile);
  field("transfer", time.transfer);
  field("run", time.run);
  field("read", time.read);
}

void fields(auto& field, DeviceShare& share) {
  field("device", share.name);
  field("driver", share.driver);
  field("items", share.items);
}

void fields(auto& field, ArrayType& type) {
  field("dtype", type.dtype);
  field("shape", type.shape);
}

void fields(auto& field, Stage& stage) {
  std::vector<std::string> device_names;
  for (const DeviceShare& share : stage.devices) device_names.push_back(share.name);
  field("name", stage.name);
  field("backend", OrNull{stage.backend});
  field("mode", OrNull{stage.mode});
  field("devices", device_names);
  field("shares", stage.devices);
  for (std::size_t k = stage.devices.size(); k < device_names.size(); ++k) {
    stage.devices.push_back({.name = device_names[k]});
  }
  field("reason", stage.reason);
  field("skipped", stage.skipped);
  field("range", stage.range);
  field("fused_into", OrNull{stage.fused_into});
  field("uses", stage.uses);
  field("results", stage.results);
  field("launches", stage.launches);
  field("iterations", stage.iterations);
  field("used_equivalent", stage.used_equivalent);
  field("reused", stage.reused);
  field("time_ms", stage.time_ms);
  field("bytes_touched", stage.bytes_touched);
  field("bytes_transferred", stage.bytes_transferred);
}

void fields(auto& field, Pass& pass) {
  field("stages", pass.stages);
  field("extent", pass.extent);
  field("chunk", pass.chunk);
  field("along", pass.along);
}

void fields(auto& field, Memory& memory) {
  field("budget_bytes", memory.budget_bytes);
  field("planned_peak_bytes", memory.planned_peak_bytes);
  field("process_peak_bytes", memory.process_peak_bytes);
  field("passes", memory.passes);
}

void fields(auto& field, Validation& validation) {
  field("name", validation.name);
  field("passed", validation.passed);
  field("mismatches", validation.mismatches);
  field("message", validation.message);
}

void fields(auto& field, File& file) {
  field("path", file.path);
  field("checksum", file.checksum);
}

void fields(auto& field, Source& source) {
  field("path", source.path);
  field("checksum", source.checksum);
  field("files", source.files);
  field("bytes", source.bytes);
}

void fields(auto& field, Provenance& provenance) {
  field("version", provenance.version);
  field("started", provenance.started);
  field("host", provenance.host);
  field("directory", provenance.directory);
  field("command", provenance.command);
  field("sources", provenance.sources);
  field("fingerprint", provenance.fingerprint);
}

void fields(auto& field, Span& span) {
  field("name", span.name);
  field("activity", span.activity);
  field("start_ms", span.start);
  field("duration_ms", span.duration);
}

void fields(auto& field, Report& report) {
  field("job", report.job);
  field("point", OrNull{report.point});
  field("description", report.description);
  field("status", report.status);
  field("error", report.error);
  field("warnings", report.warnings);
  field("resumed", report.resumed);
  field("seconds", report.seconds);
  field("params", report.params);
  field("metrics", report.metrics);
  field("stages", report.stages);
  field("validations", report.validations);
  field("outputs", report.outputs);
  field("inputs", report.inputs);
  field("derived", report.derived);
  field("memory", report.memory);
  field("timeline", report.timeline);
  field("provenance", report.provenance);
}

/// Converts each kind of value both ways. Members of a class can call one another in any order.
struct Codec {
  template <class Plain>
  static constexpr bool is_plain =
      std::is_arithmetic_v<Plain> || std::is_same_v<Plain, std::string>;

  template <class Item>
  static Json write(Item& item) {
    if constexpr (is_plain<Item>) {
      return item;
    } else {
      FieldWriter writer;
      fields(writer, item);
      return std::move(writer.object);
    }
  }
  template <class Item>
  static void read(const Json& json, Item& item) {
    if constexpr (is_plain<Item>) {
      json.get_to(item);
    } else {
      FieldReader reader{json};
      fields(reader, item);
    }
  }

  /// Lists of named values are objects.
  template <class Item>
  static constexpr bool is_named = std::is_same_v<Item, Param> || std::is_same_v<Item, Metric>;

  template <class Item>
  static Json write(std::vector<Item>& items) {
    Json json = is_named<Item> ? Json::object() : Json::array();
    for (Item& item : items) {
      if constexpr (is_named<Item>) {
        json.get_ref<Json::object_t&>().emplace_back(item.name, write(item.value));
      } else {
        json.push_back(write(item));
      }
    }
    return json;
  }
  template <class Item>
  static void read(const Json& json, std::vector<Item>& items) {
    for (auto entry = json.begin(); entry != json.end(); ++entry) {
      Item& item = items.emplace_back();
      if constexpr (is_named<Item>) {
        item.name = entry.key();
        read(*entry, item.value);
      } else {
        read(*entry, item);
      }
    }
  }

  template <class Item>
  static Json write(std::optional<Item>& item) {
    return item ? write(*item) : Json();
  }
  template <class Item>
  static void read(const Json& json, std::optional<Item>& item) {
    read(json, item.emplace());
  }

  static Json write(OrNull& field) { return or_null(field.text); }
  static void read(const Json& json, OrNull& field) { json.get_to(field.text); }

  static Json write(DType& type) { return name_of(type); }
  static void read(const Json& json, DType& type) {
    type = dtype_named(json.get<std::string>()).value_or(type);
  }

  static Json write(Status& status) { return name_of(status); }
  static void read(const Json& json, Status& status) {
    status = Status::error;
    for (const Status known : {Status::ok, Status::wrong, Status::invalid}) {
      if (json.get<std::string>() == name_of(known)) status = known;
    }
  }

  static Json write(Error& error) {
    const Location& where = error.where();
    return {{"message", error.what()},
            {"stage", or_null(error.stage())},
            {"file", or_null(where.file)},
            {"line", where.line > 0 ? Json(where.line) : Json()}};
  }
  /// Without its status, which is the report's.
  static void read(const Json& json, std::optional<Error>& error) {
    std::string message;
    std::string stage;
    Location where;
    FieldReader field{json};
    field("message", message);
    field("stage", stage);
    field("file", where.file);
    field("line", where.line);
    error = Error(Status::error, message).at(where).in_stage(stage);
  }

  static Json write(Number& number) {
    if (const auto* flag = std::get_if<bool>(&number)) return *flag;
    if (const auto* whole = std::get_if<Integer>(&number)) {
      return *whole < 0 ? Json(static_cast<std::int64_t>(*whole))
                        : Json(static_cast<std::uint64_t>(*whole));
    }
    const double real = std::get<double>(number);
    if (std::isnan(real)) return "NaN";
    if (std::isinf(real)) return real > 0 ? "Infinity" : "-Infinity";
    return real;
  }
  static void read(const Json& json, Number& number) {
    if (json.is_boolean()) {
      number = json.get<bool>();
    } else if (json.is_number_unsigned()) {
      number = Integer{json.get<std::uint64_t>()};
    } else if (json.is_number_integer()) {
      number = Integer{json.get<std::int64_t>()};
    } else if (json.is_string()) {
      number = std::strtod(json.get<std::string>().c_str(), nullptr);
    } else {
      number = json.get<double>();
    }
  }

  static Json write(Value& value) {
    return std::visit([](auto& content) { return write(content); }, value.content);
  }
  static void read(const Json& json, Value& value) {
    if (json.is_array()) {
      read(json, value.content.emplace<std::vector<Value>>());
    } else if (json.is_string()) {
      value.content = json.get<std::string>();
    } else {
      read(json, value.content.emplace<Number>());
    }
  }

  static Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }
};

template <class Field>
void FieldWriter::operator()(const char* key, Field&& field) {
  object.emplace_back(key, Codec::write(field));
}

template <class Field>
void FieldReader::operator()(const char* key, Field&& field) {
  const auto entry = object.find(key);
  if (entry != object.end() && !entry->is_null()) Codec::read(*entry, field);
}

std::vector<std::string> swept_names(const Report& report) {
  std::vector<std::string> names;
  for (const Param& param : report.params) {
    if (param.swept) names.push_back(param.name);
  }
  return names;
}

std::string dumped(const Json& json, Layout layout) {
  return json.dump(layout == Layout::indented ? 1 : -1, ' ', false, Json::error_handler_t::replace);
}

Report decode_report(const Json& json) {
  Report report;
  std::vector<std::string> swept;
  Codec::read(json, report);
  FieldReader{json}("swept", swept);
  for (Param& param : report.params) param.swept = std::ranges::count(swept, param.name) > 0;
  if (const std::optional<Error> error = report.error) {
    report.error = Error(report.status, error->what()).at(error->where()).in_stage(error->stage());
  }
  return report;
}

}  // namespace

std::string to_json(const Report& report, Layout layout) {
  Report written = report;
  FieldWriter field;
  field("format", int{format_version});
  fields(field, written);
  field("swept", swept_names(report));
  return dumped(std::move(field.object), layout);
}

std::optional<Report> from_json(std::string_view text) {
  try {
    const Json json = Json::parse(text);
    const bool is_report =
        json.at("format") == format_version && json.contains("status") && json.contains("job");
    if (is_report) return decode_report(json);
    return std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

std::string json_string(std::string_view text) { return dumped(text, Layout::one_line); }

}  // namespace flowrun::report
