// Reads a line of YAML as its writer meant it, to show the quotes that it lacks.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace flowrun::job {

/// The line with quotes around each text that YAML would cut or take for syntax, or nothing where
/// it needs none. `in_braces` says that a `{` or `[` of an earlier line is still open.
std::optional<std::string> with_quotes(std::string_view line, bool in_braces);

/// Whether a quoted text begins on this line and does not end on it.
bool leaves_quote_open(std::string_view line);

/// The text with a keyboard's quotes in place of a word processor's.
std::string with_straight_quotes(std::string_view text);

/// "; write the line as\n    LINE"
std::string corrected_line_hint(std::string_view line);

}  // namespace flowrun::job
