#include "formats/text/records.hpp"

#include <algorithm>
#include <limits>

#include "core/text.hpp"

namespace flowrun::formats {
namespace {

constexpr std::size_t never = std::string_view::npos;

bool is_line_end(char letter) { return letter == '\n' || letter == '\r'; }

}  // namespace

RecordReader::RecordReader(std::string_view text, char separator, std::int64_t first_line)
    : text_(text), separator_(separator), line_(first_line) {
  for (const char letter : {separator, '\n', '\r', separator == blanks ? '\t' : separator}) {
    ends_cell_[static_cast<unsigned char>(letter)] = true;
  }
}

inline bool RecordReader::is_padding(std::size_t at) const {
  return text_[at] == ' ' || (text_[at] == '\t' && separator_ != '\t');
}

inline bool RecordReader::ends_cell(std::size_t at) const {
  return at == text_.size() || ends_cell_[static_cast<unsigned char>(text_[at])];
}

inline std::size_t RecordReader::after_padding(std::size_t at) const {
  while (at < text_.size() && is_padding(at)) ++at;
  return at;
}

std::size_t RecordReader::closing_quote(std::size_t opening) const {
  std::size_t quote = text_.find('"', opening + 1);
  while (quote != never && text_.substr(quote).starts_with("\"\"")) {
    quote = text_.find('"', quote + 2);
  }
  return quote;
}

/// Returns where the record ends, or `never` for a quote that stays open.
inline std::size_t RecordReader::split(std::size_t at, Record& record) const {
  for (;; ++at) {
    std::size_t start = at = after_padding(at);
    std::size_t end = never;
    if (at < text_.size() && text_[at] == '"') {
      const std::size_t closing = closing_quote(at);
      // A quote with more text behind it was just a letter, and must not swallow the rows between.
      if (closing == never && !record.is_comment) return never;
      const bool encloses =
          closing != never && (ends_cell(closing + 1) || ends_cell(after_padding(closing + 1))) &&
          !(record.is_comment && count_line_ends(text_.substr(at, closing - at)) > 0);
      if (encloses) {
        start = after_padding(at + 1);
        at = end = closing;
      }
    }
    while (!ends_cell(at)) ++at;
    end = std::min(end, at);
    while (end > start && is_padding(end - 1)) --end;
    record.cells.emplace_back(text_.data() + start, end - start);
    const std::size_t next = separator_ == blanks ? after_padding(at) : at;
    if (next == text_.size() || is_line_end(text_[next])) return next;
  }
}

bool RecordReader::next(Record& record) {
  if (position_ == text_.size()) return false;
  std::size_t start = after_padding(position_);
  record.is_comment =
      text_.substr(start).starts_with('#') && !is_spreadsheet_error(text_.substr(start));
  if (record.is_comment) start = std::min(text_.find_first_not_of('#', start), text_.size());
  record.cells.clear();
  const std::size_t end = split(start, record);
  if (end == never) return false;
  record.text = text_.substr(position_, end - position_);
  record.line = line_++;
  if (record.text.find('"') != never) line_ += count_line_ends(record.text);
  position_ = std::min(text_.size(), end + (text_.substr(end).starts_with("\r\n") ? 2 : 1));
  return true;
}

bool is_spreadsheet_error(std::string_view text) {
  // Each language has its own words, all in capitals.
  if (!text.starts_with('#')) return false;
  const std::string_view word = text.substr(0, text.substr(0, 12).find_first_of(",;| \t\r\n"));
  if (word == "#N/A" || word == "#NV") return true;
  return word.size() > 4 && (word.ends_with('!') || word.ends_with('?')) &&
         std::ranges::none_of(word, [](char letter) { return letter >= 'a' && letter <= 'z'; });
}

std::int64_t count_line_ends(std::string_view text) {
  std::int64_t count = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (is_line_end(text[at]) && !text.substr(at).starts_with("\r\n")) ++count;
  }
  return count;
}

std::int64_t next_line_start(const InFile& file, std::int64_t offset) {
  for (std::int64_t at = offset, reach = 256; at < file.size(); at += reach, reach *= 2) {
    if (at - offset > longest_line) {
      throw unreadable(file.path(),
                       "it has a line of more than 16 MiB, so it is not a table; name "
                       "its `format`");
    }
    const std::string text = file.text(at, reach + 1);
    const std::size_t end = text.find_first_of("\r\n");
    if (end < static_cast<std::size_t>(reach)) {
      return at + static_cast<std::int64_t>(end) + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
    }
  }
  return file.size();
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 60;
  std::string shown(first_bytes(text, std::min(longest, text.find_first_of("\r\n"))));
  std::ranges::replace_if(
      shown, [](unsigned char letter) { return letter < ' '; }, ' ');
  return fmt::format("'{}{}'", shown, shown.size() < text.size() ? "..." : "");
}

Error table_fault(const std::string& path, std::int64_t line, const std::string& message) {
  const auto shown = std::min<std::int64_t>(line, std::numeric_limits<int>::max());
  return Error(Status::invalid, message).at({path, static_cast<int>(shown)});
}

}  // namespace flowrun::formats
