// The text of a job file, cleared of what editors add to it, and addressed by line.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"

namespace flowrun::job {

class SourceText {
 public:
  /// Drops a byte-order mark and evens out line ends, no-break spaces and indentation by tabs.
  /// Throws an Error for a file that is no text, or that mixes tabs with spaces.
  SourceText(std::string_view bytes, std::string file);

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] int line_count() const { return static_cast<int>(starts_.size()); }
  /// Counted from 1, without its end; empty where there is no such line.
  [[nodiscard]] std::string_view line(int number) const;
  [[nodiscard]] Location place(int number) const { return {file_, number}; }

 private:
  void index_lines();
  void expand_tabs();

  std::string file_;
  std::string text_;
  std::vector<std::size_t> starts_;
};

[[nodiscard]] bool is_utf8(std::string_view text);

/// Whether a byte can be part of a name.
[[nodiscard]] bool is_name_letter(char byte);

/// The bytes of a job or a kernel, which is `what` in messages. Reads no more than the limit on a
/// job's size, and throws an Error without a place.
std::string read_source(const std::filesystem::path& path, std::string_view what);

/// Without blanks at either end.
std::string_view trimmed(std::string_view text);

/// As much of a text as a message should repeat.
std::string clipped(std::string_view text, std::size_t most = 60);

std::string replaced(std::string_view text, std::string_view from, std::string_view to);

}  // namespace flowrun::job
