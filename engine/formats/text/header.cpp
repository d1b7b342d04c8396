#include "formats/text/header.hpp"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <map>
#include <unordered_map>

#include "core/text.hpp"
#include "formats/text/dialect.hpp"

namespace flowrun::formats {
namespace {

/// The number of cells that most lines have, and how many have it.
std::pair<std::size_t, std::size_t> usual_width(const std::vector<TableLine>& lines) {
  std::map<std::size_t, std::size_t, std::greater<>> counts{{1, 0}};
  for (const TableLine& line : lines) {
    if (!line.starts_with_hash) ++counts[line.cells.size()];
  }
  // Lone cells are titles and notes, unless there is little else.
  counts[1] /= 8;
  return *std::ranges::max_element(counts, {}, &std::pair<const std::size_t, std::size_t>::second);
}

/// The one that splits most lines alike, among those that leave a line of names.
char separator_of(const Sample& sample, const InputSpec& spec, char decimal) {
  if (sample.separator_is_given) return sample.separator;
  std::pair<char, std::size_t> best{no_separator, 0};
  for (const char separator : {'\t', ';', '|', ',', blanks}) {
    const std::vector<TableLine> lines = filled_lines(sample.text, separator, 0);
    const auto [width, count] = usual_width(lines);
    const auto is_names = [&, width = width](const TableLine& line) {
      return line.cells.size() + 1 >= width && line.cells.size() > 1 && !has_number(line);
    };
    const bool has_names = std::ranges::any_of(lines, is_names);
    const auto is_one_number = [&](const TableLine& line) {
      return line.cells.size() == 1 || number_in(line.text, {',', true});
    };
    if (width == 1 || count <= best.second) continue;
    if (separator == blanks && (best.second > 0 || std::ranges::none_of(lines, has_number) ||
                                (!has_names && sample.separator != blanks && !spec.skip)))
      continue;
    if (separator == ',' && (decimal == ',' || lines[0].cells.size() == 1) &&
        std::ranges::all_of(lines, is_one_number))
      continue;
    best = {separator, count};
  }
  return best.first;
}

class HeaderFinder {
 public:
  HeaderFinder(const Sample& sample, char separator, const std::string& path, const InputSpec& spec)
      : sample_(sample),
        separator_(separator),
        path_(path),
        spec_(spec),
        lines_(filled_lines(sample.text, separator, sample.first_line)),
        width_(usual_width(lines_).first) {
    for (const TableLine& line : lines_) {
      if (!line.starts_with_hash && line.cells.size() == width_)
        used_ = std::max(used_, line.used_width());
    }
  }

  /// Fills in the names, and where the rows start.
  void find(TableLayout& layout) const {
    const auto fills_width = [&](const TableLine& line) { return is_wide(line) && !is_note(line); };
    auto top = std::ranges::find_if(lines_, fills_width);
    if (top == lines_.end())
      throw unreadable(path_,
                       "it has no header; check `skip`, `separator` and `encoding`, and that every "
                       "quote is closed");
    const auto starts_table = [&](const TableLine& line) {
      return fills_width(line) && line.follows_gap && !has_number(line);
    };
    const auto next = std::find_if(top + 1, lines_.end(), starts_table);
    // Notes such as "Gain,3" end at an empty line.
    if (!spec_.skip && has_number(*top) && next != lines_.end()) top = next;
    if (has_number(*top) && find_above(top, layout)) return;
    if (has_number(*top) && !spec_.skip) {
      throw table_fault(path_, top->line,
                        fmt::format("{} has numbers, so it may be a row and not the header that "
                                    "`table: true` needs; add a line of names{}",
                                    excerpt(top->text),
                                    readings_hint(spec_, {{fmt::format("skip: {}", top->line - 1),
                                                           "if this line is the header"}})));
    }
    if (const std::vector<std::string> names = names_of_two_lines(top); !names.empty()) {
      take({names.begin(), names.end()}, (top++)->line, layout);
    } else {
      take(top->cells, top->line, layout);
    }
    layout.rows_offset = sample_.offset + top->end;
    layout.rows_line = top->next_line;
  }

 private:
  /// R leaves out the name above its row names, and a spreadsheet pads a title with empty cells.
  [[nodiscard]] bool is_wide(const TableLine& line) const {
    const bool lacks_first =
        line.cells.size() + 1 == width_ && line.text.starts_with('"') && width_ > 2;
    const auto filled =
        line.cells.size() - static_cast<std::size_t>(std::ranges::count(line.cells, ""));
    return (line.cells.size() >= width_ || lacks_first || line.cells.size() == used_) &&
           (2 * filled > used_ || line.used_width() == used_);
  }

  /// "#" alone may head a column of numbers.
  static bool is_note(const TableLine& line) {
    return line.starts_with_hash && (line.cells[0] != "#" || line.text.starts_with("# "));
  }

  /// A name that stands above several columns, as a merged cell does, goes with the names in the
  /// line below: Signal_mean, Signal_sd. Nothing for a header of one line.
  [[nodiscard]] std::vector<std::string> names_of_two_lines(
      std::vector<TableLine>::const_iterator top) const {
    const auto is_repeated = [](std::string_view one, std::string_view next) {
      return !one.empty() && one == next;
    };
    if (lines_.end() - top < 3 || top[1].follows_gap || has_number(top[1]) || !has_number(top[2]) ||
        top[1].cells.size() != top->cells.size() ||
        std::ranges::adjacent_find(top->cells, is_repeated) == top->cells.end())
      return {};
    std::vector<std::string> names;
    for (std::size_t column = 0; column < top->cells.size(); ++column) {
      const std::string_view above = top->cells[column];
      const std::string_view below = top[1].cells[column];
      const bool needs_both = !above.empty() && !below.empty() && above != below;
      names.push_back(needs_both ? fmt::format("{}_{}", above, below)
                                 : std::string(above.empty() ? below : above));
    }
    return names;
  }

  /// The header may be a comment, as numpy.savetxt writes it, or among the skipped lines, above
  /// units.
  bool find_above(std::vector<TableLine>::const_iterator top, TableLayout& layout) const {
    std::vector<TableLine> above = filled_lines(sample_.skipped, separator_, 1);
    if (top != lines_.begin() && top[-1].starts_with_hash) {
      above = filled_lines(
          top[-1].text.substr(std::min(top[-1].text.find_first_not_of("# "), top[-1].text.size())),
          separator_, top[-1].line);
    }
    const auto header = std::ranges::find_if(above, [&](const TableLine& line) {
      return is_wide(line) && line.used_width() <= width_ && !has_number(line) && width_ > 1;
    });
    if (header == above.end()) return false;
    take(header->cells, header->line, layout);
    layout.rows_offset = sample_.offset + (top->text.data() - sample_.text.data());
    layout.rows_line = top->line;
    return true;
  }

  void take(std::vector<std::string_view> cells, std::int64_t line, TableLayout& layout) const {
    if (cells.size() < used_) cells.insert(cells.begin(), "");
    while (cells.size() > std::max<std::size_t>(used_, 1) && cells.back().empty()) cells.pop_back();
    std::unordered_map<std::string, std::size_t> places;
    for (const std::string_view cell : cells) {
      const std::size_t place = layout.names.size();
      const std::string& name = layout.names.emplace_back(
          cell.empty() ? fmt::format("column_{}", place) : unescaped(cell));
      if (places.emplace(name, place).second) continue;
      throw table_fault(
          path_, line,
          fmt::format("the columns {} and {} are both called {}{}; rename one, or read "
                      "them apart with `column`",
                      places[name], place, excerpt(name),
                      places[name] + 1 == place ? ", as under a merged cell" : ""));
    }
  }

  const Sample& sample_;
  char separator_;
  const std::string& path_;
  const InputSpec& spec_;
  std::vector<TableLine> lines_;
  std::size_t width_;
  std::size_t used_ = 0;  ///< without the columns at the end that are empty throughout
};

}  // namespace

std::vector<TableLine> filled_lines(std::string_view text, char separator,
                                    std::int64_t first_line) {
  constexpr std::size_t most_lines = 1000;
  std::vector<TableLine> lines;
  RecordReader reader(text, separator, first_line);
  bool follows_gap = false;
  for (Record record; lines.size() < most_lines && reader.next(record);) {
    if (!record.is_blank())
      lines.push_back(
          {record, follows_gap, static_cast<std::int64_t>(reader.position()), reader.line()});
    follows_gap = record.is_blank();
  }
  return lines;
}

bool has_number(const Record& line) {
  return std::ranges::any_of(line.cells,
                             [](std::string_view cell) { return number_in(cell).has_value(); });
}

std::string unescaped(std::string_view cell) {
  // flowrun's own tables keep a spreadsheet from running a text with this apostrophe.
  if (cell.size() > 1 && cell[0] == '\'' && std::string_view("=+-@").find(cell[1]) != cell.npos)
    cell.remove_prefix(1);
  return boost::replace_all_copy(std::string(cell), "\"\"", "\"");
}

TableLayout layout_by_header(const TableText& text, const InputSpec& spec, CellReader cells) {
  TableLayout layout{.cells = std::move(cells)};
  const Sample sample = sample_of(text, spec, layout.cells.notation.decimal);
  layout.separator = separator_of(sample, spec, layout.cells.notation.decimal);
  HeaderFinder(sample, layout.separator, text.path(), spec).find(layout);
  layout.column_count = layout.names.size();
  return layout;
}

}  // namespace flowrun::formats
