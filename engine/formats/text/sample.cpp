#include "formats/text/sample.hpp"

#include <algorithm>
#include <map>

#include "core/text.hpp"

namespace flowrun::formats {
namespace {

constexpr std::int64_t sample_bytes = 128 << 10;

char separator_named(const std::string& name) {
  static const std::map<std::string, char> names{{"comma", ','},    {"semicolon", ';'},
                                                 {"tab", '\t'},     {"\\t", '\t'},
                                                 {"space", blanks}, {"spaces", blanks}};
  if (const auto known = names.find(lowercase(name)); known != names.end()) return known->second;
  if (name.size() == 1 && std::string_view("\t ,;:|!$%&*/=@\\^_~").find(name[0]) != name.npos) {
    return name[0];
  }
  throw invalid("`separator` is comma, semicolon, tab, space, or one sign such as \"|\", not '{}'",
                name);
}

Notation notation_named(const std::string& name) {
  const std::string mark = lowercase(name);
  if (mark == "," || mark == "comma") return {',', true};
  if (mark == "." || mark == "point") return {'.', true};
  throw invalid("`decimal` is \".\" or \",\", not '{}'", name);
}

/// The offset after any byte-order mark.
std::int64_t text_start(const InFile& file) {
  const std::string start = file.text(0, 512);
  if (start.empty()) throw unreadable(file.path(), "it is empty");
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) {
    throw unreadable(file.path(),
                     "it is UTF-16 text; save it as UTF-8, such as Excel's \"CSV UTF-8\"");
  }
  if (start.find('\0') != std::string::npos) {
    throw unreadable(file.path(),
                     "it is not UTF-8 text; for binary data, write `format: raw` with "
                     "a `dtype` and a `shape`");
  }
  return start.starts_with("\xef\xbb\xbf") ? 3 : 0;
}

std::string whole_lines(const InFile& file, std::int64_t offset) {
  return file.text(offset, next_line_start(file, offset + sample_bytes) - offset);
}

/// Removes the first line, with its end, and returns it without.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
  return line;
}

void skip_lines(const InFile& file, std::int64_t count, Sample& sample) {
  while (count > 0 && sample.offset < file.size()) {
    sample.skipped = whole_lines(file, sample.offset);
    std::string_view rest = sample.skipped;
    for (; count > 0 && !rest.empty(); --count, ++sample.first_line) take_line(rest);
    sample.skipped.resize(sample.skipped.size() - rest.size());
    sample.offset += std::ssize(sample.skipped);
  }
}

struct Vote {
  char separator = no_separator;
  int weight = 0;
};

/// A separator that leaves nothing but numbers counts most. Spaces between words count least,
/// since titles have them too.
Vote vote_of(std::string_view line, const std::optional<Notation>& notation) {
  constexpr int only_numbers = 16;
  constexpr int some_numbers = 4;
  const bool commas_are_decimal =
      notation && notation->decimal == ',' && line.find('"') == line.npos;
  Vote vote;
  Record record;
  for (const char separator : {'\t', ';', '|', ',', blanks}) {
    if (separator == ',' && commas_are_decimal) continue;
    if (separator != blanks && line.find(separator) == line.npos) continue;
    if (!RecordReader(line, separator).next(record) || record.is_comment) continue;
    std::size_t numbers = 0;
    std::size_t others = 0;
    for (const std::string_view cell : record.cells) {
      if (!cell.empty()) ++(kind_of(cell, notation) == CellKind::number ? numbers : others);
    }
    if (numbers == 0) continue;
    if (others == 0) return {record.cells.size() == 1 ? no_separator : separator, only_numbers};
    if (vote.weight == 0) vote = {separator, separator == blanks ? 1 : some_numbers};
  }
  return vote;
}

/// Shortens the sample to the lines that it has looked at.
char likeliest_separator(Sample& sample) {
  constexpr int enough_lines = 400;
  std::map<char, int> weights;
  std::string_view rest = sample.text;
  for (int voters = 0; voters < enough_lines && !rest.empty();) {
    const Vote vote = vote_of(take_line(rest), sample.notation);
    weights[vote.separator] += vote.weight;
    if (vote.weight > 0) ++voters;
  }
  sample.text.resize(sample.text.size() - rest.size());
  const auto best = std::ranges::max_element(weights, {}, &std::pair<const char, int>::second);
  return best == weights.end() ? no_separator : best->first;
}

}  // namespace

Sample sample_of(const InFile& file, const InputSpec& spec) {
  if (spec.skip.value_or(0) < 0) throw invalid("`skip` counts lines, so it cannot be negative");
  Sample sample{.offset = text_start(file)};
  if (spec.decimal) sample.notation = notation_named(*spec.decimal);
  std::optional<std::string> separator = spec.separator;
  const std::string excel_hint = file.text(sample.offset, 6);
  const bool has_hint = excel_hint.starts_with("sep=") && excel_hint.find_first_of("\r\n") == 5;
  if (has_hint && !separator) separator = excel_hint.substr(4, 1);
  skip_lines(file, std::max<std::int64_t>(spec.skip.value_or(0), has_hint ? 1 : 0), sample);

  // Twice, since the first helping of a very wide table may be its header alone.
  sample.text = whole_lines(file, sample.offset);
  sample.text += whole_lines(file, sample.offset + std::ssize(sample.text));
  sample.separator = likeliest_separator(sample);
  sample.separator_is_guess = !separator;
  if (separator) sample.separator = separator_named(*separator);
  return sample;
}

}  // namespace flowrun::formats
