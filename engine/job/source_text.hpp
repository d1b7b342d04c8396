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
  /// Evens out line ends and indentation. Throws an Error for a file that is not UTF-8, or that
  /// mixes tabs with spaces.
  SourceText(std::string_view bytes, std::string file);

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] int line_count() const { return static_cast<int>(starts_.size()); }
  /// Counted from 1, without its end; empty where there is no such line.
  [[nodiscard]] std::string_view line(int number) const;
  [[nodiscard]] Location place(int number) const { return {file_, number}; }

 private:
  std::string file_;
  std::string text_;
  std::vector<std::size_t> starts_;
};

/// Whether a byte can be part of a name.
[[nodiscard]] bool is_name_letter(char byte);

/// The bytes of a job or a kernel, which is `what` in messages. Reads no more than the limit on a
/// job's size, and throws an Error without a place.
std::string read_source(const std::filesystem::path& path, std::string_view what);

/// Without blanks at either end.
std::string_view trimmed(std::string_view text);

/// As much of a text as a message should repeat.
std::string clipped(std::string_view text, std::size_t most = 60);

}  // namespace flowrun::job
