#include "job/source_text.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>

#include "core/encoding.hpp"
#include "core/text.hpp"

namespace flowrun::job {
namespace {

constexpr std::string_view no_break_space = "\u00a0";

/// YAML indents by spaces only. Editors also use tabs, and text from a web page has no-break spaces
/// there and after the key. Those further along the line are the user's own and stay.
std::string with_plain_indentation(std::string_view line) {
  std::string plain;
  while (line.starts_with('\t')) {
    plain += "  ";
    line.remove_prefix(1);
  }
  while (line.starts_with(' ') || line.starts_with(no_break_space)) {
    plain += ' ';
    line.remove_prefix(line.starts_with(' ') ? 1 : no_break_space.size());
  }
  const std::size_t colon = line.find_first_of(":\"'");
  if (colon == line.npos || !line.substr(colon).starts_with(":\u00a0")) return plain.append(line);
  return plain.append(line.substr(0, colon)).append(": ").append(line.substr(colon + 3));
}

}  // namespace

SourceText::SourceText(std::string_view bytes, std::string file) : file_(std::move(file)) {
  bytes = without_byte_order_mark(bytes);
  const std::size_t valid = std::min(utf8_length(bytes), bytes.find('\0'));
  int by_tab = 0;
  int by_space = 0;
  std::size_t start = 0;
  do {
    const std::size_t end = std::min(bytes.find_first_of("\r\n", start), bytes.size());
    const std::string_view line = bytes.substr(start, end - start);
    starts_.push_back(text_.size());
    if (valid < end) {
      throw invalid("this line is not UTF-8 text; save the job as UTF-8, not as UTF-16 or Latin-1")
          .at(place(line_count()));
    }
    // A job that was copied from Markdown may have brought its fences along.
    if (!line.starts_with("```")) text_ += with_plain_indentation(line);
    text_ += '\n';
    if (!trimmed(line).empty() && !trimmed(line).starts_with('#')) {
      if (by_tab == 0 && line.starts_with('\t')) by_tab = line_count();
      if (by_space == 0 && line.starts_with(' ')) by_space = line_count();
    }
    start = end + (bytes.substr(end).starts_with("\r\n") ? 2 : 1);
  } while (start < bytes.size());
  if (by_tab != 0 && by_space != 0) {
    throw invalid(
        "this line is indented with a tab, and line {} with spaces; use spaces throughout",
        by_space)
        .at(place(by_tab));
  }
}

std::string_view SourceText::line(int number) const {
  if (number < 1 || number > line_count()) return {};
  const std::string_view rest = std::string_view(text_).substr(starts_[number - 1]);
  return rest.substr(0, rest.find('\n'));
}

bool is_name_letter(char byte) {
  const bool is_letter = (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z');
  const bool is_ascii = static_cast<std::uint8_t>(byte) < 0x80;
  return is_letter || (byte >= '0' && byte <= '9') || byte == '_' || !is_ascii;
}

std::string read_source(const std::filesystem::path& path, std::string_view what) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  for (std::array<char, 4096> block{}; file && bytes.size() <= max_file_bytes;) {
    bytes.append(block.data(), file.read(block.data(), block.size()).gcount());
  }
  if (bytes.size() > max_file_bytes) {
    throw invalid("the {} '{}' is larger than {}; tables belong in input files", what,
                  path.string(), bytes_text(max_file_bytes));
  }
  if (!file.eof()) {
    throw invalid("cannot read the {} '{}': {}", what, path.string(),
                  std::generic_category().message(errno));
  }
  return bytes;
}

std::string_view trimmed(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : {" ", "\t", "\n", "\u00a0"}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

std::string clipped(std::string_view text, std::size_t most) {
  return std::string(first_bytes(text, most)) + (text.size() > most ? "..." : "");
}

}  // namespace flowrun::job
