// report.json, format 1.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "report/report.hpp"

namespace flowrun::report {

enum class Layout { one_line, indented };

/// Always valid JSON: NaN and the infinities become the strings "NaN", "Infinity" and "-Infinity",
/// and bytes that are not UTF-8 become U+FFFD. It ends without a newline.
std::string to_json(const Report& report, Layout layout = Layout::one_line);

/// Nothing where the text is no report of format 1. Unknown fields are ignored.
std::optional<Report> from_json(std::string_view text);

/// The text in quotes, with its escapes.
std::string json_string(std::string_view text);

}  // namespace flowrun::report
