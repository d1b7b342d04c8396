#include "formats/glob.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <charconv>
#include <compare>
#include <deque>
#include <map>
#include <set>

#include "core/error.hpp"
#include "core/text.hpp"
#include "formats/io/file.hpp"

namespace flowrun::formats {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view wildcards = "*?[";
constexpr std::string_view name_digits = "0123456789";

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_letter(char letter) {
  return (letter & 0x80) != 0 || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z');
}

std::string_view without_extension(std::string_view path) {
  const std::size_t dot = path.find_last_of("./");
  const bool has_one = dot != path.npos && dot > 0 && path[dot] == '.' && path[dot - 1] != '/';
  return has_one ? path.substr(0, dot) : path;
}

// Matching

/// A folder that is not there is empty. One that cannot be listed is an Error, since its files
/// would otherwise just be missing from the stack.
template <class Visit>
void for_each_entry(const fs::path& folder, Visit visit) {
  std::error_code failure;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, failure), end; entry != end;
       entry.increment(failure)) {
    visit(*entry, entry->path().filename().string());
  }
  if (failure && failure != std::errc::no_such_file_or_directory &&
      failure != std::errc::not_a_directory) {
    throw invalid("cannot list the folder {}: {}", folder.string(), failure.message());
  }
}

/// `top` and the folders at any depth below it that are not hidden. Links are followed last, and
/// not to a folder that was seen or lies above `top`, so that no file comes twice.
std::vector<fs::path> folders_below(const fs::path& top) {
  std::error_code ignored;
  std::set<fs::path> seen;
  for (fs::path above = fs::canonical(top / ".", ignored); above.has_relative_path();) {
    seen.insert(above = above.parent_path());
  }
  std::vector<fs::path> folders;
  std::set<fs::path> links;
  for (std::vector waiting{top}; !waiting.empty() || !links.empty();) {
    if (waiting.empty()) waiting.push_back(links.extract(links.begin()).value());
    const fs::path folder = waiting.back();
    waiting.pop_back();
    if (!seen.insert(fs::canonical(folder / ".", ignored)).second) continue;
    folders.push_back(folder);
    for_each_entry(folder, [&](const fs::directory_entry& entry, const std::string& name) {
      if (name.starts_with('.') || !entry.is_directory(ignored)) return;
      if (entry.is_symlink(ignored)) {
        links.insert(folder / name);
      } else {
        waiting.push_back(folder / name);
      }
    });
  }
  return folders;
}

/// What one part of a pattern, which has no '/', matches in these folders.
std::vector<std::string> match_part(const std::vector<std::string>& folders,
                                    const std::string& part, bool takes_files, bool takes_folders) {
  std::vector<std::string> paths;
  std::error_code ignored;
  for (const fs::path folder : folders) {
    const auto take = [&](const fs::directory_entry& entry, const std::string& name) {
      const bool is_folder = entry.is_directory(ignored);
      if ((is_folder && takes_folders) || (takes_files && (!is_folder || is_store(entry.path()))))
        paths.push_back(folder / name);
    };
    if (part == "**") {
      for (const fs::path& below : folders_below(folder)) paths.push_back(below);
    } else if (part.find_first_of("*?[\\") == part.npos) {
      if (fs::exists(fs::symlink_status(folder / part, ignored)))
        take(fs::directory_entry(folder / part, ignored), part);
    } else {
      for_each_entry(folder, [&](const fs::directory_entry& entry, const std::string& name) {
        if (fnmatch(part.c_str(), name.c_str(), FNM_PERIOD) == 0) take(entry, name);
      });
    }
  }
  // Two `**` reach a folder in several ways.
  std::ranges::sort(paths);
  paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
  return paths;
}

/// Says what is there instead, which shows a wrong extension or letter case.
Error no_match(const fs::path& fixed, const std::string& pattern) {
  const fs::path place = fixed.empty() ? "." : fixed;
  std::error_code failure;
  std::vector<std::string> names;
  for (fs::directory_iterator entry(place, failure), end; entry != end && names.size() < 3;
       entry.increment(failure)) {
    names.push_back(entry->path().filename());
  }
  std::string found = names.empty() ? "it is empty" : "it has files such as " + joined(names);
  if (failure) found = failure.message();
  return invalid("no file matches {} (looked in {}: {}); paths start from the job file's folder",
                 pattern, place.string(), found);
}

// Order

/// Takes the digits that `text` starts with, and returns them without leading zeros.
std::string_view take_digits(std::string_view& text) {
  const std::size_t end = std::min(text.find_first_not_of(name_digits), text.size());
  const std::size_t start = std::min(text.find_first_not_of('0'), end - 1);
  const std::string_view digits = text.substr(start, end - start);
  text.remove_prefix(end);
  return digits;
}

/// Compares names by the values of their numbers, with signs, fractions and exponents.
class NumericOrder {
 public:
  /// A hyphen before digits mostly just joins them to a word, as in "f-1". It is a minus where it
  /// follows no word, where the word also has numbers without it, and after x, y or z unless those
  /// count from 0 or 1.
  explicit NumericOrder(const std::vector<std::string_view>& names) {
    for (const std::string_view name : names) {
      for (std::size_t at = 0; (at = name.find_first_of(name_digits, at)) != name.npos;) {
        const char sign =
            at > 0 && (name[at - 1] == '-' || name[at - 1] == '+') ? name[at - 1] : ' ';
        WordUse& use = words_[word_before(name, sign == ' ' ? at : at - 1)];
        std::string_view rest = name.substr(at);
        const std::string_view digits = take_digits(rest);
        use.lacks_hyphen |= sign != '-';
        use.counts |= (digits == "0" || digits == "1") && !rest.starts_with('.');
        at = name.size() - rest.size();
      }
    }
  }

  [[nodiscard]] std::partial_ordering compare(std::string_view one, std::string_view other) const {
    std::size_t left = 0;
    std::size_t right = 0;
    while (left < one.size() && right < other.size()) {
      if (starts_number(one, left) && starts_number(other, right)) {
        const auto order = take_number(one, left) <=> take_number(other, right);
        if (order != 0) return order;
      } else if (one[left] == other[right] && !starts_number(one, left) &&
                 !starts_number(other, right)) {
        ++left;
        ++right;
      } else {
        break;
      }
    }
    return rank_at(one, left) <=> rank_at(other, right);
  }

 private:
  struct WordUse {
    bool lacks_hyphen = false;
    bool counts = false;
  };

  static std::string_view word_before(std::string_view name, std::size_t end) {
    std::size_t start = end;
    while (start > 0 && is_letter(name[start - 1])) --start;
    return name.substr(start, end - start);
  }

  [[nodiscard]] bool starts_number(std::string_view name, std::size_t at) const {
    if (is_digit(name[at])) return true;
    const bool is_sign =
        (name[at] == '-' || name[at] == '+') && at + 1 < name.size() && is_digit(name[at + 1]);
    if (!is_sign || (at > 0 && is_digit(name[at - 1]))) return false;
    const std::string_view word = word_before(name, at);
    const WordUse& use = words_.at(word);
    const bool is_axis = word.size() == 1 && word.find_first_of("xyzXYZ") == 0;
    return word.empty() || use.lacks_hyphen || (is_axis && !use.counts);
  }

  /// The end of a name or a folder comes first, and every number stands where the digits do.
  [[nodiscard]] int rank_at(std::string_view name, std::size_t at) const {
    if (at == name.size()) return 0;
    return name[at] == '/'           ? 1
           : starts_number(name, at) ? '0'
                                     : static_cast<unsigned char>(name[at]);
  }

  /// A date such as "30.03.2024" or a version has no fraction.
  static long double take_number(std::string_view name, std::size_t& at) {
    const auto is = [&](std::size_t place, std::string_view letters) {
      return place < name.size() && letters.find(name[place]) != letters.npos;
    };
    const auto after_digits = [&](std::size_t place) {
      return std::min(name.find_first_not_of(name_digits, place), name.size());
    };
    const auto has_fraction = [&](std::size_t place) {
      return is(place, ".,") && is(place + 1, name_digits);
    };
    const bool follows_mark = at > 1 && is(at - 2, name_digits) && has_fraction(at - 1);
    std::size_t end = after_digits(at + 1);
    if (!follows_mark && has_fraction(end) && !has_fraction(after_digits(end + 1)))
      end = after_digits(end + 1);
    if (is(end, "eE") && is(end + 1, "+-") && is(end + 2, name_digits)) end = after_digits(end + 2);
    if (is(at, "+")) ++at;
    std::string number(name.substr(at, end - at));
    std::ranges::replace(number, ',', '.');
    long double value = 0;
    std::from_chars(number.data(), number.data() + number.size(), value);
    at = end;
    return value;
  }

  std::map<std::string_view, WordUse> words_;
};

/// Whether the two differ only from where one's name or folder ends, and the other goes on without
/// a number.
bool differ_in_words_only(std::string_view one, std::string_view other) {
  const auto [left, right] = std::ranges::mismatch(one, other);
  const auto has_digit = [](std::string_view rest) {
    return rest.substr(0, rest.find('/')).find_first_of(name_digits) != rest.npos;
  };
  const bool follows_digit = left != one.begin() && is_digit(left[-1]);
  const bool ends = left == one.end() || right == other.end() || *left == '/' || *right == '/';
  return (ends || !follows_digit) && !has_digit({left, one.end()}) &&
         !has_digit({right, other.end()});
}

void put_in_order(GlobMatches& matches, const InputSpec& spec) {
  const std::string order = lowercase(spec.order.value_or("natural"));
  if (order != "natural" && order != "numeric") {
    throw invalid("`order` is natural or numeric, not '{}'", *spec.order);
  }
  std::ranges::sort(matches.paths, naturally_before);
  if (spec.order && order == "natural") return;

  const std::vector<std::string> owned = matches.names();
  const NumericOrder numeric({owned.begin(), owned.end()});
  const auto name_of = [&](const std::string& path) {
    return without_extension(std::string_view(path).substr(matches.fixed_length));
  };
  const auto is_before = [&](std::string_view one, std::string_view other) {
    return numeric.compare(one, other) < 0;
  };
  if (spec.order) {
    std::ranges::stable_sort(matches.paths, is_before, name_of);
    return;
  }
  const auto doubt =
      std::ranges::adjacent_find(owned, [&](std::string_view one, std::string_view next) {
        return is_before(next, one) && !differ_in_words_only(one, next);
      });
  if (doubt == owned.end()) return;
  throw invalid(
      "the order of the files of {} is in doubt{}", spec.path,
      readings_hint(spec, {{"order: numeric", fmt::format("{} before {}", doubt[1], doubt[0])},
                           {"order: natural", fmt::format("{} before {}", doubt[0], doubt[1])}}));
}

// Pairing

using Tokens = std::vector<std::string>;

/// Each name's numbers, less those that all names have in the same place, such as a date.
std::vector<Tokens> changing_numbers(const std::vector<std::string>& names) {
  std::vector<Tokens> all;
  for (std::string_view rest : names) {
    Tokens& numbers = all.emplace_back();
    while (!rest.empty()) {
      is_digit(rest.front()) ? numbers.push_back(std::string(take_digits(rest)))
                             : rest.remove_prefix(1);
    }
  }
  for (std::size_t place = all.front().size(); place-- > 0;) {
    const bool is_constant = std::ranges::all_of(all, [&](const Tokens& numbers) {
      return place < numbers.size() && numbers[place] == all.front()[place];
    });
    if (!is_constant) continue;
    for (Tokens& numbers : all) numbers.erase(numbers.begin() + static_cast<std::ptrdiff_t>(place));
  }
  return all;
}

/// Each name's words in lower case, less those that all names have.
std::vector<Tokens> changing_words(const std::vector<std::string>& names) {
  std::vector<Tokens> all;
  std::map<std::string, std::size_t> counts;
  for (const std::string& name : names) {
    Tokens& words = all.emplace_back();
    for (auto end = name.begin(); end != name.end();) {
      const auto start = std::find_if(end, name.end(), is_letter);
      end = std::find_if_not(start, name.end(), is_letter);
      if (start != end) words.push_back(lowercase({start, end}));
    }
    for (const std::string& word : std::set(words.begin(), words.end())) ++counts[word];
  }
  for (Tokens& words : all) {
    std::erase_if(words, [&](const std::string& word) { return counts[word] == names.size(); });
  }
  return all;
}

/// Each list's words as one, less the letters that all start or end with: "rawheart" gives "heart".
std::vector<std::string> changing_letters(const std::vector<Tokens>& all) {
  std::vector<std::string> texts;
  texts.reserve(all.size());
  for (const Tokens& words : all) texts.push_back(joined(words, ""));
  for (int side = 0; side < 2; ++side) {
    const auto [least, greatest] = std::ranges::minmax(texts);
    const auto shared = std::ranges::mismatch(least, greatest).in1 - least.begin();
    for (std::string& text : texts)
      std::ranges::reverse(text.erase(0, static_cast<std::size_t>(shared)));
  }
  return texts;
}

/// Whether one list is the other with some tokens left out, such as the time of day.
bool agree(const Tokens& one, const Tokens& other) {
  if (one.size() > other.size()) return agree(other, one);
  auto next = one.begin();
  for (const std::string& token : other) {
    if (next != one.end() && *next == token) ++next;
  }
  return next == one.end();
}

}  // namespace

bool is_glob(const fs::path& folder, const std::string& path) {
  std::error_code ignored;
  return path.find_first_of(wildcards) != std::string::npos && !fs::exists(folder / path, ignored);
}

std::vector<std::string> GlobMatches::names() const {
  std::vector<std::string> all;
  all.reserve(paths.size());
  for (const std::string_view path : paths)
    all.emplace_back(without_extension(path.substr(fixed_length)));
  return all;
}

GlobMatches expand_glob(const InputSpec& spec, Matching matching) {
  std::deque<std::string> parts;
  for (const fs::path& part : fs::path(spec.path)) {
    if (!part.empty()) parts.push_back(part);
  }
  // `scan/**.tif` means `scan/**/*.tif`.
  if (const std::string last = parts.back(); last.starts_with("**")) {
    parts.back() = "**";
    parts.push_back(last.substr(1));
  }
  // A leading part that names a real folder, such as `run [1]`, is no pattern.
  fs::path fixed = spec.folder;
  std::error_code ignored;
  for (; parts.size() > 1 && (parts.front().find_first_of("*?[\\") == std::string::npos ||
                              fs::is_directory(fixed / parts.front(), ignored));
       parts.pop_front()) {
    fixed /= parts.front();
  }
  GlobMatches matches{{fixed}, (fixed / "").string().size()};
  for (; !parts.empty(); parts.pop_front()) {
    const bool is_last = parts.size() == 1;
    matches.paths = match_part(matches.paths, parts.front(), is_last && !spec.path.ends_with('/'),
                               !is_last || matching == Matching::files_and_folders);
  }
  if (matches.paths.empty()) throw no_match(fixed, spec.path);
  put_in_order(matches, spec);
  return matches;
}

bool naturally_before(std::string_view first, std::string_view second) {
  std::string_view left = first;
  std::string_view right = second;
  while (!left.empty() && !right.empty()) {
    if (is_digit(left.front()) && is_digit(right.front())) {
      const std::string_view one = take_digits(left);
      const std::string_view other = take_digits(right);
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

std::optional<std::size_t> first_out_of_step(const std::vector<std::string>& first,
                                             const std::vector<std::string>& second) {
  if (first == second) return std::nullopt;
  const std::array numbers{changing_numbers(first), changing_numbers(second)};
  const std::array words{changing_words(first), changing_words(second)};
  const bool letters_agree = changing_letters(words[0]) == changing_letters(words[1]);
  for (std::size_t item = 0; item < first.size(); ++item) {
    if (!agree(numbers[0][item], numbers[1][item])) return item;
    if (!letters_agree && !agree(words[0][item], words[1][item])) return item;
  }
  return std::nullopt;
}

}  // namespace flowrun::formats
