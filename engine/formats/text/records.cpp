#include "formats/text/records.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "core/encoding.hpp"
#include "core/text.hpp"

namespace flowrun::formats {
namespace {

constexpr std::size_t never = std::string_view::npos;
constexpr std::int64_t text_piece_bytes = 256 << 10;

bool is_line_end(char letter) { return letter == '\n' || letter == '\r'; }

/// Of the line end that `text` starts with. Python's csv module writes CR CR LF on Windows.
inline std::size_t line_end_length(std::string_view text) {
  if (text.empty() || text[0] == '\n') return std::min<std::size_t>(text.size(), 1);
  if (text.size() > 1 && text[1] == '\n') return 2;
  return text.starts_with("\r\r\n") ? 3 : 1;
}

std::int64_t count_line_ends(std::string_view text) {
  std::int64_t count = !text.empty() && is_line_end(text.back()) ? 0 : -1;
  for (; !text.empty(); ++count) take_line(text);
  return std::max<std::int64_t>(count, 0);
}

/// The runs of bytes beyond ASCII, each after a space, less those that repeat the one before. They
/// are UTF-8 if the text is, and iconv is several times slower than parsing.
std::string beyond_ascii(std::string_view text) {
  std::string runs;
  const auto is_high = [](char letter) { return (letter & 0x80) != 0; };
  std::string_view last;
  for (const char* at = text.begin(); at != text.end();) {
    for (std::uint64_t word = 0; text.end() - at >= 8; at += 8) {
      std::memcpy(&word, at, 8);
      if ((word & 0x8080'8080'8080'8080U) != 0) break;
    }
    const char* start = std::find_if(at, text.end(), is_high);
    at = std::find_if_not(start, text.end(), is_high);
    if (const std::string_view run(start, at); run != last) (runs += ' ') += last = run;
  }
  return runs;
}

Error wrong_encoding(const std::string& path, std::int64_t line, const InputSpec& spec) {
  return table_fault(
      path, line,
      fmt::format("this line is not {} text; save the file as UTF-8, or name its `encoding`{}",
                  spec.encoding.value_or("UTF-8"),
                  readings_hint(spec, {{"encoding: windows-1252", "as Western Windows saves text"},
                                       {"encoding: utf-16", "as Excel saves \"Unicode Text\""}})));
}

}  // namespace

TableText::TableText(InFile file) : path_(file.path()) {
  if (file.size() <= text_piece_bytes) {
    held_ = file.text(0, file.size());
  } else {
    file_ = std::move(file);
  }
}

TableText::TableText(std::string path, const std::function<void(const Append&)>& produce)
    : path_(std::move(path)) {
  constexpr std::size_t most_held = 4 << 20;
  std::optional<TemporaryFile> spilled;
  produce([&](std::string_view text) {
    if ((held_ += text).size() < most_held) return;
    if (!spilled) spilled.emplace("a temporary copy of " + path_);
    spilled->append(held_);
    held_.clear();
  });
  if (!spilled) return;
  spilled->append(held_);
  std::string().swap(held_);
  file_.emplace(spilled->path());
}

TableText TableText::of_file(const std::string& path, const InputSpec& spec) {
  InFile file(path);
  if (lowercase(spec.encoding.value_or("utf-8")) == "utf-8") return TableText(std::move(file));
  TextDecoder decoder(*spec.encoding);
  std::int64_t offset = 0;
  TableText decoded(path, [&](const Append& append) {
    std::string text;
    while (const auto taken = decoder.decode(file.text(offset, text_piece_bytes), text)) {
      offset += static_cast<std::int64_t>(taken);
      append(std::exchange(text, {}));
    }
  });
  if (offset < file.size()) throw wrong_encoding(path, decoded.line_at(decoded.size()), spec);
  return decoded;
}

std::string TableText::text(std::int64_t offset, std::int64_t bytes) const {
  if (file_) return file_->text(offset, bytes);
  return held_.substr(static_cast<std::size_t>(offset), static_cast<std::size_t>(bytes));
}

std::string TableText::checked_text(std::int64_t offset, std::int64_t bytes,
                                    const InputSpec& spec) const {
  std::string lines = text(offset, bytes);
  const std::string runs = beyond_ascii(lines);
  if (runs.empty() || utf8_length(runs) == runs.size()) return lines;
  throw wrong_encoding(path_, line_at(offset + static_cast<std::int64_t>(utf8_length(lines))),
                       spec);
}

std::int64_t TableText::next_line_start(std::int64_t offset) const {
  for (std::int64_t at = offset, reach = 256; at < size(); at += reach, reach *= 2) {
    if (at - offset > longest_line) {
      throw unreadable(
          path_, "it has a line of more than 16 MiB, so it is not a table; name its `format`");
    }
    const std::string ahead = text(at, reach + 2);
    const std::size_t end = ahead.find_first_of("\r\n");
    if (end < static_cast<std::size_t>(reach)) {
      return at +
             static_cast<std::int64_t>(end + line_end_length(std::string_view(ahead).substr(end)));
    }
  }
  return size();
}

std::int64_t TableText::line_at(std::int64_t offset) const {
  std::int64_t line = 1;
  for (std::int64_t begin = 0, end = 0; begin < offset; begin = end) {
    end = std::min(offset, next_line_start(begin + text_piece_bytes));
    line += count_line_ends(text(begin, end - begin));
  }
  return line;
}

RecordReader::RecordReader(std::string_view text, char separator, std::int64_t first_line)
    : text_(text), separator_(separator), line_(first_line) {
  if (separator != blanks)
    plain_end_ = static_cast<std::size_t>(
        std::find_if(text.rbegin(), text.rend(), is_line_end).base() - text.begin());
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
      if (closing == never && !record.starts_with_hash) return never;
      const bool encloses =
          closing != never && (ends_cell(closing + 1) || ends_cell(after_padding(closing + 1))) &&
          !(record.starts_with_hash && count_line_ends(text_.substr(at, closing - at)) > 0);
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

/// Most lines have no quotes and no padding, and this is all that they need. Returns where the
/// record ends, or `never` for any other line.
inline std::size_t RecordReader::split_plain(Record& record) const {
  const char* at = text_.data() + position_;
  if (position_ >= plain_end_) return never;
  for (;; ++at) {
    const char* start = at;
    while (!ends_cell_[static_cast<unsigned char>(*at)]) ++at;
    if (at != start &&
        (static_cast<unsigned char>(*start) <= '#' || static_cast<unsigned char>(at[-1]) <= ' '))
      return never;
    record.cells.emplace_back(start, static_cast<std::size_t>(at - start));
    if (is_line_end(*at)) return static_cast<std::size_t>(at - text_.data());
  }
}

bool RecordReader::next(Record& record) {
  if (position_ == text_.size()) return false;
  record.cells.clear();
  record.starts_with_hash = false;
  record.line = line_;
  std::size_t end = split_plain(record);
  if (end == never) {
    const std::size_t start = after_padding(position_);
    record.starts_with_hash = start < text_.size() && text_[start] == '#';
    record.cells.clear();
    end = split(start, record);
    if (end == never) return false;
    const std::string_view text(text_.data() + position_, end - position_);
    if (text.find('"') != never) line_ += count_line_ends(text);
  }
  record.text = {text_.data() + position_, end - position_};
  ++line_;
  position_ = end + line_end_length({text_.data() + end, text_.size() - end});
  return true;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line(text.begin(), std::ranges::find_if(text, is_line_end));
  text.remove_prefix(line.size() + line_end_length(text.substr(line.size())));
  return line;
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
