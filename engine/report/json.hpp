// Reports as JSON: report.json in format 1, and Chrome's trace format, which Perfetto opens too.
#pragma once

#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "report/report.hpp"

namespace flowrun::report {

enum class Layout { one_line, indented };

/// Always valid JSON: NaN and the infinities become the strings "NaN", "Infinity" and "-Infinity",
/// and bytes that are not UTF-8 become U+FFFD. It ends without a newline.
std::string to_json(const Report& report, Layout layout = Layout::one_line);

std::string to_json(const Value& value);

/// Nothing where the text is no report of format 1. Unknown fields are ignored.
std::optional<Report> from_json(std::string_view text);

/// The text in quotes, with its escapes.
std::string json_string(std::string_view text);

/// What each of flowrun's traces begins with.
inline constexpr std::string_view trace_opening = R"({"displayTimeUnit":"ms","traceEvents":[)";

/// Each activity gets a track, and more of them where its spans overlap.
void write_trace(std::ostream& out, std::vector<Span> spans);

}  // namespace flowrun::report
