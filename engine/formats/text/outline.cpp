#include "formats/text/outline.hpp"

#include <algorithm>
#include <map>

#include "core/text.hpp"

namespace flowrun::formats {
namespace {

std::vector<SampleLine> lines_of(std::string_view text, const Sample& sample) {
  std::vector<SampleLine> lines;
  RecordReader reader(text, sample.separator, sample.first_line);
  for (SampleLine line; reader.next(line);) {
    // A lone "" is how a table of one column keeps an empty cell.
    if (line.used_width() == 0 && line.text != "\"\"") continue;
    line.kinds.clear();
    for (const std::string_view cell : line.cells)
      line.kinds.push_back(kind_of(cell, sample.notation));
    lines.push_back(line);
  }
  return lines;
}

bool has_numbers(const SampleLine& line) { return !line.is_comment && line.has(CellKind::number); }

/// Where columns are lined up with spaces, names such as "time (s)" stand two or more apart; and
/// numpy.savetxt puts whatever it is given above them.
std::vector<std::string_view> names_in(const Record& line, char separator, std::size_t width) {
  if (separator != blanks || line.cells.size() == width) return line.cells;
  for (const std::string_view gap : {"  ", "\t", ",", ";"}) {
    std::vector<std::string_view> names;
    for (std::size_t at = 0; (at = line.text.find_first_not_of("# \t,;", at)) != line.text.npos;) {
      const std::string_view name = line.text.substr(at, line.text.find(gap, at) - at);
      names.push_back(name.substr(0, name.find_last_not_of(" \t") + 1));
      at += name.size();
    }
    if (names.size() == width) return names;
  }
  return line.cells;
}

class Outliner {
 public:
  Outliner(const Sample& sample, const std::string& path, const InputSpec& spec)
      : sample_(sample), path_(path), spec_(spec) {}

  Outline run() {
    outline_.lines = lines_of(sample_.text, sample_);
    find_columns();
    outline_.first_row = first_clean_row();
    const auto* name = spec_.column ? std::get_if<std::string>(&*spec_.column) : nullptr;
    if (name == nullptr || !start_below_name(*name)) start_below_text();
    if (name != nullptr && !outline_.named_column) outline_.named_column = position_typed_as(*name);
    return std::move(outline_);
  }

 private:
  void find_columns() {
    std::map<std::size_t, std::size_t> widths;
    for (const SampleLine& line : outline_.lines) {
      const std::size_t width = line.cells.size();
      if (has_numbers(line) && ++widths[width] >= widths[outline_.width]) outline_.width = width;
    }
    if (outline_.width == 0) {
      throw unreadable(
          path_, "it has no rows of numbers{}",
          outline_.lines.empty()
              ? ""
              : "; check `skip`, `separator` and `decimal`, and that every quote is closed");
    }
    std::vector<int> numbers(outline_.width);
    std::vector<int> texts(outline_.width);
    for (const SampleLine& line : outline_.lines) {
      for (std::size_t column = 0; is_full(line) && column < outline_.width; ++column) {
        if (line.kinds[column] == CellKind::number) ++numbers[column];
        if (line.kinds[column] == CellKind::text) ++texts[column];
      }
    }
    for (std::size_t column = 0; column < outline_.width; ++column) {
      outline_.numeric.push_back(numbers[column] > 0 && numbers[column] >= texts[column]);
    }
  }

  [[nodiscard]] bool is_full(const SampleLine& line) const {
    return has_numbers(line) && line.cells.size() == outline_.width;
  }

  /// The first cell of that kind in a column of numbers.
  [[nodiscard]] std::optional<std::string_view> among_numbers(const SampleLine& line,
                                                              CellKind kind) const {
    for (std::size_t column = 0; column < std::min(outline_.width, line.cells.size()); ++column) {
      if (outline_.numeric[column] && line.kinds[column] == kind) return line.cells[column];
    }
    return std::nullopt;
  }

  [[nodiscard]] std::size_t first_clean_row() const {
    const auto& lines = outline_.lines;
    auto row = std::ranges::find_if(lines, [&](const SampleLine& line) {
      return is_full(line) && !among_numbers(line, CellKind::text);
    });
    if (row == lines.end())
      row = std::ranges::find_if(lines, [&](const auto& line) { return is_full(line); });
    return static_cast<std::size_t>(row - lines.begin());
  }

  /// Makes `line` the header if it has the name, in this letter case or else in any.
  bool adopt_header(const Record& line, const std::string& name) {
    Record header = line;
    header.cells = names_in(line, sample_.separator, outline_.width);
    const bool is_exact = std::ranges::count(header.cells, name) > 0;
    const auto matches = [&](std::string_view cell) {
      return is_exact ? cell == name
                      : cell.size() == name.size() && lowercase(cell) == lowercase(name);
    };
    const auto count = std::ranges::count_if(header.cells, matches);
    if (count == 0 || (line.is_comment && header.cells.size() < outline_.width)) return false;
    if (count > 1) {
      throw table_fault(
          path_, line.line,
          fmt::format("{} columns are called '{}'; give `column` as a position from 0", count,
                      name));
    }
    outline_.named_column = std::ranges::find_if(header.cells, matches) - header.cells.begin();
    outline_.header = std::move(header);
    return true;
  }

  /// Looks above the first clean row, then below it, since a note such as "Gain,10" can pass for a
  /// row, and last among the skipped lines.
  bool start_below_name(const std::string& name) {
    const auto& lines = outline_.lines;
    for (const bool in_comments : {false, true}) {
      for (std::size_t above = outline_.first_row; above-- > 0;) {
        if (lines[above].is_comment != in_comments || !adopt_header(lines[above], name)) continue;
        start_below(above);
        return true;
      }
    }
    for (std::size_t below = outline_.first_row; below < lines.size(); ++below) {
      if (lines[below].is_comment || has_numbers(lines[below]) || !adopt_header(lines[below], name))
        continue;
      start_below(below);
      return true;
    }
    const std::vector<SampleLine> skipped = lines_of(sample_.skipped, sample_);
    if (std::none_of(skipped.rbegin(), skipped.rend(),
                     [&](const Record& line) { return adopt_header(line, name); })) {
      return false;
    }
    outline_.header->line = 0;
    outline_.first_row = 0;
    return true;
  }

  void start_below(std::size_t header) {
    const auto& lines = outline_.lines;
    outline_.first_row = header + 1;
    while (outline_.first_row < lines.size() && lines[outline_.first_row].is_comment)
      ++outline_.first_row;
    if (outline_.first_row + 1 < lines.size() && is_units(lines[outline_.first_row])) {
      note_skipped(lines[outline_.first_row++], "units");
    }
    if (outline_.first_row == lines.size())
      throw unreadable(path_, "it has no rows below its header");
  }

  /// A word in the one column of numbers could just as well be a bad cell, unless it is bracketed.
  [[nodiscard]] bool is_units(const SampleLine& line) const {
    const auto word = among_numbers(line, CellKind::text);
    if (!word || line.has(CellKind::number)) return false;
    return std::ranges::count(outline_.numeric, true) > 1 || word->starts_with('(') ||
           word->starts_with('[');
  }

  /// The rows reach up to the nearest line of plain text, so that a bad first row is not lost.
  void start_below_text() {
    const auto& lines = outline_.lines;
    for (std::size_t above = outline_.first_row; above-- > 0;) {
      if (lines[above].is_comment) continue;
      if (!belongs_to_rows(lines[above], lines[outline_.first_row])) break;
      outline_.first_row = above;
    }
    if (outline_.first_row == 0) return;
    outline_.header = lines[outline_.first_row - 1];
    outline_.header->cells = names_in(*outline_.header, sample_.separator, outline_.width);
    if (outline_.first_row < 2) return;
    const SampleLine& near = lines[outline_.first_row - 1];
    const SampleLine& far = lines[outline_.first_row - 2];
    const auto fills_columns = [&](const SampleLine& line) {
      return !line.is_comment && line.used_width() == outline_.width && !line.has(CellKind::number);
    };
    if (fills_columns(near) && fills_columns(far) && far.line + 1 == near.line)
      note_skipped(near, "a heading");
  }

  bool belongs_to_rows(const SampleLine& line, const SampleLine& row_below) {
    const auto word = among_numbers(line, CellKind::text);
    const bool has_values =
        among_numbers(line, CellKind::number) || among_numbers(line, CellKind::unusable);
    if (!word) return has_values || line.used_width() == 0 || line.cells.size() == outline_.width;
    if (!among_numbers(line, CellKind::number) || line.cells.size() != outline_.width) return false;
    if (spec_.skip) return true;
    if (line.line + 1 < row_below.line) {
      note_skipped(line, "a title");
      return false;
    }
    throw table_fault(
        path_, line.line,
        fmt::format("{} is not a number, though others in this line are; correct it, or set "
                    "`skip: {}` if the rows start below this line",
                    excerpt(*word), line.line));
  }

  void note_skipped(const SampleLine& line, std::string_view role) {
    if (spec_.skip) return;
    outline_.warnings.push_back(
        fmt::format("{}:{}: {} is taken as {}, not as a row; `skip: {}` confirms that", path_,
                    line.line, excerpt(line.text), role, line.line));
  }

  /// `column: "2"`, where no column has that name.
  [[nodiscard]] std::size_t position_typed_as(const std::string& name) const {
    if (!name.empty() && name.size() < 9 && name.find_first_not_of("0123456789") == name.npos)
      return std::stoul(name);
    if (!outline_.header) {
      throw invalid("{} has no header, so no column '{}'; give `column` as a position from 0",
                    path_, name);
    }
    constexpr std::size_t most_listed = 40;
    std::vector<std::string> names(outline_.header->cells.begin(), outline_.header->cells.end());
    const std::string hint = did_you_mean(name, names);
    names.resize(std::min(names.size(), most_listed));
    for (std::string& known : names) known = excerpt(known);
    throw invalid("{} has no column '{}'; its header, line {}, has {}{}", path_, name,
                  outline_.header->line, joined(names), hint);
  }

  const Sample& sample_;
  const std::string& path_;
  const InputSpec& spec_;
  Outline outline_;
};

}  // namespace

bool SampleLine::has(CellKind kind) const { return std::ranges::find(kinds, kind) != kinds.end(); }

Outline outline_of(const Sample& sample, const std::string& path, const InputSpec& spec) {
  return Outliner(sample, path, spec).run();
}

}  // namespace flowrun::formats
