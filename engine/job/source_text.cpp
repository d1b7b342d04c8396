#include "job/source_text.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <fstream>

#include "core/text.hpp"
#include "job/limits.hpp"

namespace flowrun::job {
namespace {

bool continues_a_character(char byte) {
  return std::countl_one(static_cast<std::uint8_t>(byte)) == 1;
}

bool has_content(std::string_view line) {
  const std::string_view content = trimmed(line);
  return !content.empty() && !content.starts_with('#');
}

}  // namespace

SourceText::SourceText(std::string_view bytes, std::string file) : file_(std::move(file)) {
  if (bytes.find('\0') != std::string_view::npos) {
    throw invalid("this is UTF-16 or no text at all; a job is a YAML file saved as UTF-8")
        .at(place(0));
  }
  constexpr std::string_view byte_order_mark = "\ufeff";
  if (bytes.starts_with(byte_order_mark)) bytes.remove_prefix(byte_order_mark.size());
  text_ = replaced(replaced(replaced(bytes, "\r\n", "\n"), "\r", "\n"), "\u00a0", " ");
  if (!text_.ends_with('\n')) text_ += '\n';
  index_lines();
  expand_tabs();
}

std::string_view SourceText::line(int number) const {
  if (number < 1 || number > line_count()) return {};
  const std::string_view rest = std::string_view(text_).substr(starts_[number - 1]);
  return rest.substr(0, rest.find('\n'));
}

void SourceText::index_lines() {
  starts_.clear();
  for (std::size_t start = 0; start < text_.size(); start = text_.find('\n', start) + 1) {
    starts_.push_back(start);
  }
}

// YAML forbids tabs there, but their meaning is plain as long as no line is indented by spaces.
void SourceText::expand_tabs() {
  int by_tab = 0;
  int by_space = 0;
  for (int number = line_count(); number > 0; --number) {
    const std::string_view text = line(number);
    if (has_content(text) && text.starts_with('\t')) by_tab = number;
    if (has_content(text) && text.starts_with(' ')) by_space = number;
  }
  if (by_tab != 0 && by_space != 0) {
    throw invalid(
        "this line is indented with a tab, and line {} with spaces; use spaces throughout",
        by_space)
        .at(place(by_tab));
  }
  std::string expanded;
  for (int number = 1; number <= line_count(); ++number) {
    const std::string_view text = line(number);
    const std::size_t tabs = std::min(text.find_first_not_of('\t'), text.size());
    expanded.append(2 * tabs, ' ').append(text.substr(tabs)) += '\n';
  }
  text_ = std::move(expanded);
  index_lines();
}

bool is_utf8(std::string_view text) {
  int owed = 0;
  for (const char byte : text) {
    if (continues_a_character(byte) != (owed > 0)) return false;
    const int length = std::countl_one(static_cast<std::uint8_t>(byte));
    if (length > 4) return false;
    owed = owed > 0 ? owed - 1 : std::max(length - 1, 0);
  }
  return owed == 0;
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
  constexpr std::string_view blanks = " \t\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::string clipped(std::string_view text, std::size_t most) {
  if (text.size() <= most) return std::string(text);
  while (most > 0 && continues_a_character(text[most])) --most;
  return std::string(text.substr(0, most)) + "...";
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (auto at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

}  // namespace flowrun::job
