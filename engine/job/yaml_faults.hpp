// Finds the slip behind a fault of YAML syntax, which is often not where the parser stops.
#pragma once

#include "job/source_text.hpp"

namespace flowrun::job {

/// For a parser that stopped on `line`. `cause` serves where nothing better is found.
Error syntax_fault(const SourceText& source, int line, bool in_braces, std::string_view cause);

/// For a quoted text that is still open on `line`.
Error unclosed_quote(const SourceText& source, int line);

/// For whatever begins on `line` after the job has ended.
Error stray_document(const SourceText& source, int line);

}  // namespace flowrun::job
