// The text of a job file, addressed by line, and the limits on its size.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"

namespace flowrun::job {

// How large a job may be. docs/jobs.md states the same figures.
inline constexpr std::size_t max_file_bytes = std::size_t{4} << 20;
inline constexpr std::size_t max_nesting = 64;
/// Both count with every alias written out.
inline constexpr std::size_t max_values = 1'000'000;
inline constexpr std::size_t max_text_bytes = std::size_t{16} << 20;
inline constexpr std::size_t max_stages = 100'000;
inline constexpr std::size_t max_included_files = 256;
inline constexpr std::size_t max_call_depth = 32;
/// Of one call of a job's function, with the functions that it calls written out.
inline constexpr std::size_t max_call_operations = 100'000;
inline constexpr std::size_t max_swept_params = 64;
inline constexpr std::size_t max_sweep_points = 1'000'000;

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
