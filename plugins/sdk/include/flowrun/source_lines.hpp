// Splits C text into the lines that its preprocessor sees.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace flowrun::sdk {

// One or more lines of a file, joined by backslashes or by a comment.
struct LogicalLine {
  std::string_view raw;   // as in the file, with its line ends
  std::string directive;  // such as "include"; empty for a line of code
  std::string text;       // what follows that, trimmed, with a space for each comment
};

// The length of the string or character literal that `text` begins with. One that is not closed
// ends with its line.
inline std::size_t literal_length(std::string_view text) {
  std::size_t at = 1;
  while (at < text.size() && text[at] != text[0] && text[at] != '\n') {
    at += text[at] == '\\' ? 2 : 1;
  }
  return at < text.size() && text[at] == text[0] ? at + 1 : std::min(at, text.size());
}

namespace detail {

// The text after trigraphs and backslashes have done their work.
struct SplicedText {
  std::string text;
  std::vector<std::size_t> line_ends;  // in the original, for each line end that is left

  explicit SplicedText(std::string_view raw) {
    constexpr std::string_view trigraphs = "=/'()!<>-";
    for (std::size_t at = 0; at < raw.size(); ++at) {
      char letter = raw[at];
      if (raw.substr(at, 2) == "??" && at + 2 < raw.size() &&
          trigraphs.find(raw[at + 2]) != raw.npos) {
        at += 2;
        letter = "#\\^[]|{}~"[trigraphs.find(raw[at])];
      }
      const std::size_t next = letter == '\\' ? raw.find_first_not_of(" \t\r", at + 1) : raw.npos;
      if (next != raw.npos && raw[next] == '\n') {
        at = next;
        continue;
      }
      text += letter;
      if (letter == '\n') line_ends.push_back(at + 1);
    }
  }
};

inline LogicalLine logical_line(std::string_view raw, std::string_view text) {
  const auto skip = [&](std::size_t count) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\f\v", count), text.size()));
  };
  skip(0);
  std::string directive;
  if (text.starts_with('#') || text.starts_with("%:")) {
    skip(text.starts_with('#') ? 1 : 2);
    const std::string_view word =
        text.substr(0, text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_"));
    directive = word.empty() ? "#" : word;
    skip(word.size());
  }
  return {raw, directive, std::string(text.substr(0, text.find_last_not_of(" \t\r\f\v") + 1))};
}

}  // namespace detail

// Together, their `raw` parts are all of `source`.
inline std::vector<LogicalLine> logical_lines(std::string_view source) {
  const detail::SplicedText spliced(source);
  std::vector<LogicalLine> lines;
  std::string text;
  std::size_t start = 0;
  std::size_t ends_seen = 0;
  for (std::string_view rest = spliced.text; !rest.empty();) {
    std::size_t length = 1;
    if (rest.starts_with("//")) {
      length = std::min(rest.find('\n'), rest.size());
    } else if (rest.starts_with("/*")) {
      length = std::min(rest.find("*/", 2), rest.size() - 2) + 2;
      text += ' ';
    } else if (rest[0] == '\n') {
      const std::size_t end = spliced.line_ends[ends_seen];
      lines.push_back(detail::logical_line(source.substr(start, end - start), text));
      start = end;
      text.clear();
    } else {
      if (rest[0] == '"' || rest[0] == '\'') length = literal_length(rest);
      text += rest.substr(0, length);
    }
    ends_seen += static_cast<std::size_t>(std::ranges::count(rest.substr(0, length), '\n'));
    rest.remove_prefix(length);
  }
  if (start < source.size()) lines.push_back(detail::logical_line(source.substr(start), text));
  return lines;
}

}  // namespace flowrun::sdk
