#include "report/json.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "report/fields.hpp"
#include "report/text.hpp"

namespace flowrun::report {
namespace {

/// Writes straight to text, since a list of 100,000 files would be large as a JSON tree.
class JsonWriter {
 public:
  explicit JsonWriter(Layout layout) : is_indented_(layout == Layout::indented) {}

  std::string text_of(const Report& report) && {
    std::vector<std::string> swept;
    std::vector<Param> written;
    for (const Param& param : report.params) {
      if (param.swept) swept.push_back(param.name);
      if (param.written.empty() || param.written == value_text(param.value)) continue;
      written.push_back({param.name, {param.written}});
    }
    enclose('{', '}', [&] {
      (*this)("format", format_version);
      fields(*this, report);
      (*this)("swept", swept);
      (*this)("written", written);
    });
    return std::move(text_);
  }

  std::string text_of(const Value& value) && {
    write(value);
    return std::move(text_);
  }

  template <class Field>
  void operator()(std::string_view key, const Field& field) {
    begin_entry();
    (text_ += json_string(key)) += is_indented_ ? ": " : ":";
    write(field);
  }

 private:
  void enclose(char opening, char closing, const auto& write_entries) {
    text_ += opening;
    ++depth_;
    write_entries();
    --depth_;
    if (text_.back() != opening) break_line();
    text_ += closing;
  }

  void begin_entry() {
    if (text_.back() != '{' && text_.back() != '[') text_ += ',';
    break_line();
  }

  void break_line() {
    if (is_indented_) (text_ += '\n').append(depth_, ' ');
  }

  template <class Struct>
  void write(const Struct& item) {
    enclose('{', '}', [&] { fields(*this, item); });
  }

  template <Plain Item>
  void write(const Item& item) {
    if constexpr (std::is_integral_v<Item>) {
      text_ += fmt::format("{}", item);
    } else if constexpr (std::is_floating_point_v<Item>) {
      text_ += nlohmann::json(item).dump();
    } else {
      text_ += json_string(item);
    }
  }

  template <class Item>
  void write(const std::vector<Item>& items) {
    enclose(NamedValue<Item> ? '{' : '[', NamedValue<Item> ? '}' : ']', [&] {
      for (const Item& item : items) {
        if constexpr (NamedValue<Item>) {
          (*this)(item.name, item.value);
        } else {
          begin_entry();
          write(item);
        }
      }
    });
  }

  template <class Item>
  void write(const std::optional<Item>& item) {
    if (item) {
      write(*item);
    } else {
      text_ += "null";
    }
  }

  void write(DType type) { text_ += json_string(name_of(type)); }
  void write(Status status) { text_ += json_string(name_of(status)); }

  void write(const Error& error) {
    const Location& where = error.where();
    write(Fault{error.what(), error.stage(), where.file,
                where.line > 0 ? std::optional(where.line) : std::nullopt});
  }

  void write(const Number& number) {
    const auto* real = std::get_if<double>(&number);
    if (real == nullptr || std::isfinite(*real)) {
      std::visit([this](auto value) { this->write_exactly(value); }, number);
    } else {
      text_ += json_string(std::isnan(*real) ? "NaN" : *real > 0 ? "Infinity" : "-Infinity");
    }
  }
  void write_exactly(Integer whole) { text_ += to_text(Number{whole}); }
  void write_exactly(bool flag) { write(flag); }
  void write_exactly(double real) { write(real); }

  void write(const Value& value) {
    std::visit([this](const auto& content) { this->write(content); }, value.content);
  }

  bool is_indented_;
  std::size_t depth_ = 0;
  std::string text_;
};

/// Keeps an object's keys in order. Unlike ordered_map it does not search them for each new one,
/// which would take quadratic time for a job with many params.
template <class Key, class Item, class Less, class Allocator>
struct AppendingMap : nlohmann::ordered_map<Key, Item, Less, Allocator> {
  using nlohmann::ordered_map<Key, Item, Less, Allocator>::ordered_map;

  Item& operator[](const Key& key) { return this->emplace_back(key, Item()).second; }
};

using Json = nlohmann::basic_json<AppendingMap>;

/// A field that is missing or null keeps its default.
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
  std::vector<std::string> swept_names;
  std::vector<Param> spellings;
  reader.read(report);
  reader("swept", swept_names);
  reader("written", spellings);
  const std::unordered_set<std::string> swept(swept_names.begin(), swept_names.end());
  std::unordered_map<std::string, Value> written;
  for (Param& param : spellings) written[param.name] = std::move(param.value);
  for (Param& param : report.params) {
    param.swept = swept.contains(param.name);
    param.written = value_text(written.contains(param.name) ? written[param.name] : param.value);
  }
  if (const std::optional<Error> error = report.error) {
    report.error = Error(report.status, error->what()).at(error->where()).in_stage(error->stage());
  }
  return report;
}

struct Track {
  int id = 0;
  double busy_until = 0;
};

}  // namespace

std::string to_json(const Report& report, Layout layout) {
  return JsonWriter(layout).text_of(report);
}

std::string to_json(const Value& value) { return JsonWriter(Layout::one_line).text_of(value); }

std::string json_string(std::string_view text) {
  const auto needs_no_escape = [](char letter) {
    return letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
  };
  if (std::ranges::all_of(text, needs_no_escape)) return fmt::format("\"{}\"", text);
  // JSON lets some control codes stand as they are, unless all is written in ASCII.
  return nlohmann::json(text).dump(-1, ' ', has_control_codes(text),
                                   nlohmann::json::error_handler_t::replace);
}

std::optional<Report> from_json(std::string_view text) {
  if (text.empty()) return std::nullopt;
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

void write_trace(std::ostream& out, std::vector<Span> spans) {
  std::ranges::stable_sort(spans, {}, &Span::start);
  out << trace_opening
      << R"({"name":"process_name","ph":"M","pid":1,"tid":0,"args":{"name":"flowrun"}})";
  std::map<std::string, std::vector<Track>> tracks;
  int track_count = 0;
  for (const Span& span : spans) {
    std::vector<Track>& own = tracks[span.activity];
    auto track = std::ranges::find_if(own, [&](Track t) { return t.busy_until <= span.start; });
    if (track == own.end()) {
      track = own.insert(own.end(), {.id = ++track_count});
      const std::string suffix = own.size() > 1 ? fmt::format(" {}", own.size()) : "";
      out << ",\n"
          << fmt::format(
                 R"({{"name":"thread_name","ph":"M","pid":1,"tid":{},"args":{{"name":{}}}}})",
                 track->id, json_string(span.activity + suffix));
    }
    track->busy_until = span.start + span.duration;
    out << ",\n"
        << fmt::format(
               R"({{"name":{},"cat":{},"ph":"X","pid":1,"tid":{},"ts":{:.3f},"dur":{:.3f}}})",
               json_string(span.name), json_string(span.activity), track->id, span.start * 1000,
               span.duration * 1000);
  }
  out << "]}\n";
}

}  // namespace flowrun::report
