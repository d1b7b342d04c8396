// Explains errors of YAML syntax. The cause is often not where the parser stops, and the remedy is
// mostly a pair of quotes, so the message shows the corrected line.
#pragma once

#include <optional>

#include "job/source_text.hpp"

namespace flowrun::job {

/// For a parser that stopped on `line`. `cause` serves where nothing better is found.
Error syntax_fault(const SourceText& source, int line, bool in_braces, std::string_view cause);

/// For a quoted text that is still open on `line`.
Error unclosed_quote(const SourceText& source, int line);

/// For whatever begins on `line` after the job has ended.
Error stray_document(const SourceText& source, int line);

/// The line with quotes around each text that YAML would cut or take for syntax, or nothing where
/// it needs none. `in_braces` says that a `{` or `[` of an earlier line is still open.
std::optional<std::string> with_quotes(std::string_view line, bool in_braces);

/// The text with a keyboard's quotes in place of a word processor's.
std::string with_straight_quotes(std::string_view text);

/// "; write the line as\n    LINE"
std::string corrected_line_hint(std::string_view line);

}  // namespace flowrun::job
