#include "job/yaml_errors.hpp"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

namespace flowrun::job {
namespace {

constexpr auto nowhere = std::string_view::npos;

bool is_one_of(char letter, std::string_view letters) { return letters.find(letter) != nowhere; }

/// Whether `text` starts with `sign` and then a blank or the line's end.
bool starts_with_sign(std::string_view text, char sign) {
  return text.starts_with(sign) && (text.size() == 1 || is_one_of(text[1], " \t"));
}

/// The length of the quoted text that `text` starts with, or `nowhere`.
std::size_t quoted_length(std::string_view text) {
  for (std::size_t i = 1; i < text.size(); ++i) {
    const bool escapes = text[0] == '"' ? text[i] == '\\' : text.substr(i).starts_with("''");
    if (escapes) {
      ++i;
    } else if (text[i] == text[0]) {
      return i + 1;
    }
  }
  return nowhere;
}

bool needs_quotes(std::string_view text, bool in_braces) {
  if (text.empty()) return false;
  if (text[0] == '*') return text.size() == 1 || text.find_first_of(".*/? ", 1) != nowhere;
  if (is_one_of(text[0], "|>")) return text.find_first_not_of("+-0123456789", 1) != nowhere;
  if (is_one_of(text[0], "!@%`[{") || starts_with_sign(text, '-')) return true;
  if (text.find(": ") != nowhere || text.ends_with(':')) return true;
  return in_braces && text.find_first_of(",[]{}?") != nowhere;
}

std::string in_quotes(std::string_view text) {
  if (text.find_first_of("\"\\") == nowhere) return '"' + std::string(text) + '"';
  return '\'' + boost::replace_all_copy(std::string(text), "'", "''") + '\'';
}

/// Copies a line and adds the quotes that it lacks. Unlike YAML, it does not end a text at a comma
/// or a colon that stands within the text's own brackets.
class LineQuoter {
 public:
  LineQuoter(std::string_view line, bool in_braces) : rest_(line), depth_(in_braces ? 1 : 0) {
    while (!rest_.empty()) copy_piece();
  }

  [[nodiscard]] const std::string& line() const { return copy_; }
  [[nodiscard]] bool quote_is_open() const { return quote_is_open_; }

 private:
  void copy(std::size_t length) {
    copy_ += rest_.substr(0, length);
    rest_.remove_prefix(std::min(length, rest_.size()));
  }

  void copy_piece() {
    const char first = rest_.front();
    if (first == '#') {
      copy(nowhere);
    } else if (is_one_of(first, " \t,") || (!after_key_ && starts_with_sign(rest_, '-'))) {
      copy(1);
    } else if (first == ':') {
      after_key_ = true;
      copy(1);
    } else if (first == '&') {
      copy(rest_.find(' '));
    } else if (is_one_of(first, "\"'")) {
      quote_is_open_ = quoted_length(rest_) == nowhere;
      copy(quoted_length(rest_));
    } else if (is_one_of(first, "]}")) {
      depth_ = std::max(depth_ - 1, 0);
      copy(1);
    } else if (is_one_of(first, "[{") && (depth_ > 0 || first == '{' || is_whole_list())) {
      ++depth_;
      copy(1);
    } else {
      copy_text();
    }
  }

  /// `[1, 2]`, as against `[1, 2] * x[0]`.
  [[nodiscard]] bool is_whole_list() const {
    const std::size_t length = text_length();
    if (length == nowhere) return true;
    int depth = 0;
    const std::string_view text = trimmed(rest_.substr(0, length));
    const auto* closer = std::ranges::find_if(text, [&](char letter) {
      if (is_one_of(letter, "[]")) depth += letter == '[' ? 1 : -1;
      return depth == 0;
    });
    return text.end() - closer <= 1;
  }

  /// Of the unquoted text that comes next; `nowhere` where its brackets do not pair up.
  [[nodiscard]] std::size_t text_length() const {
    std::string closers;
    for (std::size_t i = 0; i < rest_.size(); ++i) {
      const char letter = rest_[i];
      if (closers.empty() && i > 0 && ends_text(rest_.substr(i))) return i;
      if (is_one_of(letter, "([{")) {
        closers += letter == '(' ? ')' : letter == '[' ? ']' : '}';
      } else if (!closers.empty() && letter == closers.back()) {
        closers.pop_back();
      }
    }
    return closers.empty() ? rest_.size() : nowhere;
  }

  [[nodiscard]] bool ends_text(std::string_view after) const {
    if (after.starts_with(" #")) return true;
    if (starts_with_sign(after, ':')) return depth_ > 0 || !after_key_;
    return depth_ > 0 && is_one_of(after.front(), ",]}");
  }

  void copy_text() {
    const std::size_t length = text_length();
    const std::string_view text = trimmed(rest_.substr(0, length));
    if (length == nowhere || !needs_quotes(text, depth_ > 0)) return copy(length);
    copy_ += in_quotes(text);
    rest_.remove_prefix(text.size());
  }

  std::string_view rest_;
  std::string copy_;
  int depth_;
  bool after_key_ = false;
  bool quote_is_open_ = false;
};

/// The last line up to `line` that opens a quote and does not close it, or 0.
int line_of_open_quote(const SourceText& source, int line) {
  while (line > 0 && !LineQuoter(source.line(line), false).quote_is_open()) --line;
  return line;
}

bool is_indented_by_tab(std::string_view line) {
  return line.substr(0, line.find_first_not_of(" \t")).find('\t') != std::string_view::npos;
}

std::string shown(std::string_view line) { return "\n    " + clipped(trimmed(line), 200); }

}  // namespace

std::optional<std::string> with_quotes(std::string_view line, bool in_braces) {
  const LineQuoter quoter(line, in_braces);
  if (quoter.line() == line) return std::nullopt;
  return quoter.line();
}

std::string with_straight_quotes(std::string_view text) {
  std::string straight(text);
  for (const char* curly : {"\u201c", "\u201d", "\u201e"})
    boost::replace_all(straight, curly, "\"");
  for (const char* curly : {"\u2018", "\u2019", "\u201a"}) boost::replace_all(straight, curly, "'");
  return straight;
}

std::string corrected_line_hint(std::string_view line) {
  return "; write the line as\n    " + clipped(trimmed(line), 500);
}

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
