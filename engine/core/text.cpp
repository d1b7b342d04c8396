#include "core/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

namespace flowrun {
namespace {

/// Edits between two words, where swapping neighbours is one edit.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> before(to.size() + 1);
  std::vector<std::size_t> last(to.size() + 1);
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= from.size(); ++i) {
    before.swap(last);
    last.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      const std::size_t replaced = last[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1);
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, replaced});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        row[j] = std::min(row[j], before[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string joined_first(const std::vector<std::string>& parts, std::size_t count) {
  if (parts.size() <= count) return joined(parts);
  const auto end = parts.begin() + static_cast<std::ptrdiff_t>(count);
  return fmt::format("{} and {} more", joined({parts.begin(), end}), parts.size() - count);
}

std::string_view first_bytes(std::string_view text, std::size_t count) {
  while (count > 0 && count < text.size() && (text[count] & 0xC0) == 0x80) --count;
  return text.substr(0, count);
}

std::string did_you_mean(std::string_view typed, const std::vector<std::string>& known) {
  constexpr std::size_t longest_word = 100;
  if (typed.size() > longest_word) return {};
  const std::string word = lowercase(typed);
  std::size_t fewest = word.size() / 3 + 2;
  std::string hint;
  for (const std::string& candidate : known) {
    const std::size_t edits = edit_distance(word, lowercase(candidate));
    if (edits < fewest && edits < std::max(word.size(), candidate.size())) {
      fewest = edits;
      hint = fmt::format("; did you mean '{}'?", candidate);
    }
  }
  return hint;
}

std::string bytes_text(std::int64_t bytes) {
  static constexpr std::array units{"bytes", "KiB", "MiB", "GiB", "TiB", "PiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < units.size(); ++unit) amount /= 1024;
  return fmt::format("{:.4g} {}", amount, units.at(unit));
}

}  // namespace flowrun
