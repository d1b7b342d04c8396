// The lines of a text that is put together from several files, between #line marks.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace flowrun::opencl {

/// Without their line ends.
std::vector<std::string_view> lines_of(std::string_view text);

std::string_view trimmed(std::string_view text);

/// `#line 3 "file"` and a line end.
std::string line_mark(unsigned line, std::string_view file);

struct SourceLine {
  std::string file;
  unsigned number = 0;
  std::string_view text;
};

class SourceLines {
 public:
  /// `text` must outlive this.
  explicit SourceLines(std::string_view text);

  /// The user's line that a compiler means. Some obey #line marks, while others count the lines of
  /// the whole text, under a name of their own. Null for a line of the compiler's own headers.
  [[nodiscard]] const SourceLine* find(std::string_view file, unsigned number) const;

 private:
  std::vector<SourceLine> lines_;
};

}  // namespace flowrun::opencl
