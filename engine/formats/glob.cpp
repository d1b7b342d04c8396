#include "formats/glob.hpp"

#include <glob.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <new>
#include <span>

#include "core/error.hpp"
#include "core/text.hpp"
#include "formats/input.hpp"

namespace flowrun::formats {
namespace {

constexpr std::string_view wildcards = "*?[";

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Takes the digits that `text` starts with, and returns them without leading zeros.
std::string_view take_number(std::string_view& text) {
  std::size_t end = 0;
  while (end < text.size() && is_digit(text[end])) ++end;
  const std::size_t start = std::min(text.find_first_not_of('0'), end - 1);
  const std::string_view digits = text.substr(start, end - start);
  text.remove_prefix(end);
  return digits;
}

std::string escaped_for_glob(const std::string& name) {
  std::string escaped;
  for (const char letter : name) {
    if (letter == '\\' || wildcards.find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

/// `pattern` from `folder`, where a leading part that names a real folder, such as `run [1]`, is no
/// pattern.
std::filesystem::path whole_pattern(std::filesystem::path folder,
                                    const std::filesystem::path& pattern) {
  std::error_code ignored;
  auto part = pattern.begin();
  while (std::next(part) != pattern.end() && is_directory(folder / *part, ignored)) {
    folder /= *part++;
  }
  std::filesystem::path whole = escaped_for_glob(folder.string());
  while (part != pattern.end()) whole /= *part++;
  return whole;
}

/// Says what is there instead, which shows a wrong extension or letter case.
Error no_match(const std::filesystem::path& folder, const std::string& pattern) {
  const auto fixed = (folder / pattern.substr(0, pattern.find_first_of(wildcards))).parent_path();
  const std::filesystem::path place = fixed.empty() ? "." : fixed;
  std::error_code failure;
  std::vector<std::string> names;
  for (std::filesystem::directory_iterator entry(place, failure), end;
       entry != end && names.size() < 3; entry.increment(failure)) {
    names.push_back(entry->path().filename());
  }
  std::string found = names.empty() ? "it is empty" : "it has files such as " + joined(names);
  if (failure) found = failure.message();
  return invalid("no file matches {} (looked in {}: {}); paths start from the job file's folder",
                 pattern, place.string(), found);
}

using Numbers = std::vector<std::string_view>;

/// Each stem's numbers, less those that all stems have in the same place, such as a date.
std::vector<Numbers> changing_numbers(const std::vector<std::string>& stems) {
  std::vector<Numbers> all;
  for (std::string_view rest : stems) {
    Numbers& numbers = all.emplace_back();
    while (!rest.empty()) {
      is_digit(rest.front()) ? numbers.push_back(take_number(rest)) : rest.remove_prefix(1);
    }
  }
  for (std::size_t place = all.front().size(); place-- > 0;) {
    const bool constant = std::ranges::all_of(all, [&](const Numbers& numbers) {
      return place < numbers.size() && numbers[place] == all.front()[place];
    });
    if (!constant) continue;
    for (Numbers& numbers : all)
      numbers.erase(numbers.begin() + static_cast<std::ptrdiff_t>(place));
  }
  return all;
}

}  // namespace

bool is_glob(const std::filesystem::path& folder, const std::string& path) {
  std::error_code ignored;
  return path.find_first_of(wildcards) != std::string::npos &&
         !std::filesystem::exists(folder / path, ignored);
}

std::vector<std::string> expand_glob(const std::filesystem::path& folder,
                                     const std::string& pattern) {
  const auto whole = whole_pattern(folder, pattern);
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  // A folder that cannot be listed would otherwise just be missing from the stack.
  const auto is_fatal = [](const char*, int code) {
    return code == ENOENT || code == ENOTDIR ? 0 : 1;
  };
  const int outcome = glob(whole.c_str(), GLOB_NOSORT | GLOB_MARK, is_fatal, &found);
  if (outcome == GLOB_NOSPACE) throw std::bad_alloc();
  if (outcome == GLOB_ABORTED) {
    throw invalid("cannot list a folder of {}; check its permissions", pattern);
  }
  std::vector<std::string> files;
  for (const std::string_view path : std::span(found.gl_pathv, found.gl_pathc)) {
    if (!path.ends_with('/')) files.emplace_back(path);
  }
  if (files.empty()) throw no_match(folder, pattern);
  std::ranges::sort(files, naturally_before);
  return files;
}

bool naturally_before(std::string_view first, std::string_view second) {
  std::string_view left = first;
  std::string_view right = second;
  while (!left.empty() && !right.empty()) {
    if (is_digit(left.front()) && is_digit(right.front())) {
      const std::string_view one = take_number(left);
      const std::string_view other = take_number(right);
      if (one != other) return std::pair(one.size(), one) < std::pair(other.size(), other);
    } else if (left.front() == right.front()) {
      left.remove_prefix(1);
      right.remove_prefix(1);
    } else {
      break;
    }
  }
  return left.empty() && right.empty() ? first < second : left < right;
}

std::optional<std::string> numbering_warning(std::string_view first_name,
                                             const std::vector<std::string>& first_stems,
                                             std::string_view second_name,
                                             const std::vector<std::string>& second_stems) {
  if (first_stems.empty() || first_stems.size() != second_stems.size()) return std::nullopt;
  const std::vector<Numbers> first = changing_numbers(first_stems);
  const std::vector<Numbers> second = changing_numbers(second_stems);
  for (std::size_t item = 0; item < first.size(); ++item) {
    if (first[item].empty() || second[item].empty() || first[item] == second[item]) continue;
    return fmt::format(
        "the files of '{}' and '{}' differ in their numbering: item {} pairs {} with {}; look for "
        "a missing or an extra file",
        first_name, second_name, item, first_stems[item], second_stems[item]);
  }
  return std::nullopt;
}

}  // namespace flowrun::formats
