#include "source/lines.hpp"

#include <algorithm>
#include <iomanip>
#include <sstream>

namespace flowrun::opencl {

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
  }
  return lines;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r") + 1);
}

std::string line_mark(unsigned line, std::string_view file) {
  std::ostringstream mark;
  mark << "#line " << std::to_string(line) << ' ' << std::quoted(file) << '\n';
  return mark.str();
}

SourceLines::SourceLines(std::string_view text) {
  SourceLine next{.number = 1};
  for (const std::string_view line : lines_of(text)) {
    if (line.starts_with("#line ")) {
      lines_.emplace_back();
      std::istringstream(std::string(line.substr(6))) >> next.number >> std::quoted(next.file);
    } else {
      next.text = line;
      lines_.push_back(next);
      ++next.number;
    }
  }
}

const SourceLine* SourceLines::find(std::string_view file, unsigned number) const {
  bool is_marked = false;
  for (const SourceLine& line : lines_) {
    if (line.file != file) continue;
    if (line.number == number) return &line;
    is_marked = true;
  }
  if (is_marked || file.ends_with(".h") || number == 0 || number > lines_.size()) return nullptr;
  return &lines_[number - 1];
}

}  // namespace flowrun::opencl
