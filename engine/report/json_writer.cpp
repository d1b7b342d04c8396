// Writes a report straight to text, since a list of 100,000 files would be large as a JSON tree.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "report/fields.hpp"
#include "report/json.hpp"

namespace flowrun::report {
namespace {

class JsonWriter {
 public:
  explicit JsonWriter(Layout layout) : is_indented_(layout == Layout::indented) {}

  std::string text_of(const Report& report) && {
    std::vector<std::string> swept;
    for (const Param& param : report.params) {
      if (param.swept) swept.push_back(param.name);
    }
    enclose('{', '}', [&] {
      (*this)("format", format_version);
      fields(*this, report);
      (*this)("swept", swept);
    });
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

}  // namespace

std::string to_json(const Report& report, Layout layout) {
  return JsonWriter(layout).text_of(report);
}

std::string json_string(std::string_view text) {
  const auto needs_no_escape = [](char letter) {
    return letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
  };
  if (std::ranges::all_of(text, needs_no_escape)) return fmt::format("\"{}\"", text);
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace flowrun::report
