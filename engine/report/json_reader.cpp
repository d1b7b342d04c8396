// Reads a report back. A field that is missing or null keeps its default.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "report/fields.hpp"
#include "report/json.hpp"

namespace flowrun::report {
namespace {

using Json = nlohmann::ordered_json;

class JsonReader {
 public:
  explicit JsonReader(const Json& json) : json_(json) {}

  template <class Field>
  void operator()(const char* key, Field& field) const {
    const auto entry = json_.find(key);
    if (entry != json_.end() && !entry->is_null()) JsonReader(*entry).read(field);
  }

  template <class Struct>
  void read(Struct& item) const {
    fields(*this, item);
  }

 private:
  template <Plain Item>
  void read(Item& item) const {
    json_.get_to(item);
  }

  template <class Item>
  void read(std::vector<Item>& items) const {
    items.reserve(json_.size());
    for (auto entry = json_.begin(); entry != json_.end(); ++entry) {
      Item& item = items.emplace_back();
      if constexpr (NamedValue<Item>) {
        item.name = entry.key();
        JsonReader(*entry).read(item.value);
      } else {
        JsonReader(*entry).read(item);
      }
    }
  }

  template <class Item>
  void read(std::optional<Item>& item) const {
    read(item.emplace());
  }

  void read(DType& type) const { type = dtype_named(json_.get<std::string>()).value_or(type); }

  void read(Status& status) const {
    status = Status::error;
    for (const Status known : {Status::ok, Status::wrong, Status::invalid}) {
      if (json_.get<std::string>() == name_of(known)) status = known;
    }
  }

  void read(std::optional<Error>& error) const {
    Fault fault;
    read(fault);
    error = Error(Status::error, fault.message)
                .at({fault.file, fault.line.value_or(0)})
                .in_stage(fault.stage);
  }

  void read(Number& number) const {
    if (json_.is_boolean()) {
      number = json_.get<bool>();
    } else if (json_.is_number_unsigned()) {
      number = Integer{json_.get<std::uint64_t>()};
    } else if (json_.is_number_integer()) {
      number = Integer{json_.get<std::int64_t>()};
    } else if (json_.is_string()) {
      number = std::strtod(json_.get<std::string>().c_str(), nullptr);
    } else {
      number = json_.get<double>();
    }
  }

  void read(Value& value) const {
    if (json_.is_array()) {
      read(value.content.emplace<std::vector<Value>>());
    } else if (json_.is_string()) {
      value.content = json_.get<std::string>();
    } else {
      read(value.content.emplace<Number>());
    }
  }

  const Json& json_;
};

Report decode_report(const JsonReader& reader) {
  Report report;
  std::vector<std::string> swept;
  reader.read(report);
  reader("swept", swept);
  for (Param& param : report.params) param.swept = std::ranges::count(swept, param.name) > 0;
  if (const std::optional<Error> error = report.error) {
    report.error = Error(report.status, error->what()).at(error->where()).in_stage(error->stage());
  }
  return report;
}

}  // namespace

std::optional<Report> from_json(std::string_view text) {
  try {
    const Json json = Json::parse(text);
    const bool is_report =
        json.at("format") == format_version && json.contains("status") && json.contains("job");
    if (is_report) return decode_report(JsonReader(json));
    return std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace flowrun::report
