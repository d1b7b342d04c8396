#include "job/yaml_faults.hpp"

#include <algorithm>

#include "job/quoting.hpp"

namespace flowrun::job {
namespace {

/// The last line up to `line` that opens a quote and does not close it, or 0.
int line_of_open_quote(const SourceText& source, int line) {
  while (line > 0 && !leaves_quote_open(source.line(line))) --line;
  return line;
}

bool is_indented_by_tab(std::string_view line) {
  return line.substr(0, line.find_first_not_of(" \t")).find('\t') != std::string_view::npos;
}

std::string shown(std::string_view line) { return "\n    " + clipped(trimmed(line), 200); }

}  // namespace

Error syntax_fault(const SourceText& source, int line, bool in_braces, std::string_view cause) {
  const std::string_view text = source.line(line);
  const Location where = source.place(line);
  if (is_indented_by_tab(text)) {
    return invalid("this line is indented with a tab; use spaces").at(where);
  }
  if (const std::string straight = with_straight_quotes(text); straight != text) {
    return invalid("YAML does not take curly quotes as quotes{}", corrected_line_hint(straight))
        .at(where);
  }
  if (const auto quoted = with_quotes(text, in_braces)) {
    return invalid("YAML takes part of this line for its own syntax unless it has quotes{}",
                   corrected_line_hint(*quoted))
        .at(where);
  }
  const int quote = line_of_open_quote(source, line);
  const std::string doubt =
      quote == 0 ? "" : fmt::format("; is the quote on line {} left open?", quote);
  return invalid("not valid YAML: {}{}{}", cause, doubt, shown(text)).at(where);
}

Error unclosed_quote(const SourceText& source, int line) {
  const int quote = line_of_open_quote(source, line);
  return invalid("a quote is never closed{}", quote == 0 ? "" : shown(source.line(quote)))
      .at(source.place(quote == 0 ? std::min(line, source.line_count()) : quote));
}

Error stray_document(const SourceText& source, int line) {
  if (source.line(line).starts_with("---")) {
    return invalid("a second YAML document begins here; a job file holds one job")
        .at(source.place(line));
  }
  return syntax_fault(source, std::min(line, source.line_count()), false,
                      "this stands outside the job: check its indentation and the brackets");
}

}  // namespace flowrun::job
