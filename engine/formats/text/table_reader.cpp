// Reads a table in blocks of lines. The values of the first blocks are kept from the check of the
// file; the others are parsed again when they are asked for, so memory stays small.
#include <algorithm>
#include <atomic>

#include "core/dates.hpp"
#include "core/text.hpp"
#include "formats/io/parallel.hpp"
#include "formats/text/dialect.hpp"
#include "formats/text/rows.hpp"
#include "formats/text/table.hpp"

namespace flowrun::formats {
namespace {

constexpr std::int64_t table_block_bytes = 256 << 10;
constexpr std::int64_t most_kept_bytes = 32 << 20;

struct TableBlock {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::int64_t first_row = 0;
  std::int64_t rows = 0;
  std::vector<std::byte> values;  ///< none where they are not kept
};

/// Goes through all rows once, and refuses those that are bad or in doubt.
class TableCheck {
 public:
  TableCheck(const TableText& text, RowParser& parser, const InputSpec& spec)
      : text_(text),
        parser_(parser),
        layout_(parser.layout),
        spec_(spec),
        next_(layout_.rows_offset) {
    counts_.lines = layout_.rows_line;
    // Few blocks at first, since the first rows settle the decimal mark or are all that is wanted.
    for (std::size_t count = 1; end_ < text.size() && counts_.rows < wanted_rows();) {
      count = check_blocks(count) ? std::min<std::size_t>(8 * count, 512) : count;
    }
    require_no_row_below_closing(counts_, text_.path(), spec_);
    if (next_ < text.size() && counts_.rows < wanted_rows()) throw open_quote();
    require_no_doubt();
  }

  [[nodiscard]] std::int64_t rows() const { return spec_.rows.value_or(counts_.filled_rows); }

  [[nodiscard]] std::vector<std::string> warnings() const {
    std::vector<std::string> all = layout_.warnings;
    std::ranges::move(row_warnings(counts_, text_.path(), spec_), std::back_inserter(all));
    return all;
  }

  std::vector<TableBlock> blocks;

 private:
  [[nodiscard]] std::int64_t wanted_rows() const { return spec_.rows.value_or(all_rows); }

  /// Parses the next blocks at once, as if none began inside a quoted cell, and then again any that
  /// did. False where a cell has changed the notation, so that some are still to do.
  bool check_blocks(std::size_t count) {
    std::vector<std::int64_t> starts{std::max(next_, end_)};
    while (starts.size() <= count && starts.back() < text_.size()) {
      starts.push_back(text_.next_line_start(starts.back() + table_block_bytes));
    }
    std::vector<ParsedRows> parts(starts.size() - 1);
    std::atomic<std::int64_t> room = room_;
    for_each_piece(std::ssize(parts), [&](std::int64_t piece) {
      const auto k = static_cast<std::size_t>(piece);
      parts[k] = parser_.parse(text_.checked_text(starts[k], starts[k + 1] - starts[k], spec_));
      if ((room -= static_cast<std::int64_t>(parts[k].values.capacity())) < 0)
        parts[k].values = std::vector<std::byte>();
    });
    for (std::size_t k = 0; k < parts.size() && counts_.rows < wanted_rows(); ++k) {
      if (starts[k] - next_ > longest_line) throw open_quote();
      const auto lines = [&] { return text_.text(next_, starts[k + 1] - next_); };
      const std::int64_t rows_left = wanted_rows() - counts_.rows;
      ParsedRows& part = parts[k];
      if (starts[k] != next_ || part.counts.rows >= rows_left)
        part = parser_.parse(lines(), rows_left);
      if (part.counts.seen[RowCounts::fault]) {
        settle_notation_or_throw(part.counts, lines());
        end_ = next_;
        return false;
      }
      if ((room_ -= static_cast<std::int64_t>(part.values.capacity())) < 0)
        part.values = std::vector<std::byte>();
      blocks.push_back(
          {next_, next_ + part.bytes, counts_.rows, part.counts.rows, std::move(part.values)});
      counts_.append(part.counts);
      next_ += part.bytes;
      end_ = starts[k + 1];
    }
    return true;
  }

  [[nodiscard]] Error open_quote() const {
    return table_fault(text_.path(), counts_.lines,
                       "a quote opens in this row and is never closed");
  }

  [[nodiscard]] Error refusal(const Occurrences& at, const std::string& cause,
                              const std::vector<Reading>& readings) const {
    return table_fault(text_.path(), at.line, cause + readings_hint(spec_, readings));
  }

  void require_no_doubt() const {
    const Occurrences& blank = counts_.seen[RowCounts::blank_line];
    if (blank && blank.row < rows() && parser_.keeps_blanks && !is_float(layout_.cells.dtype())) {
      throw refusal(
          blank,
          fmt::format("this row is empty, and {} has no NaN", name_of(layout_.cells.dtype())),
          {{"dtype: float64", "as floats"}});
    }
    require_rows_beyond_doubt(counts_, layout_.numeric.size(), text_.path(), spec_);
  }

  /// A block has stopped at a row. Where only the notation kept it from being read, and the block
  /// shows the right one, takes that.
  void settle_notation_or_throw(const RowCounts& block, std::string_view lines) {
    const std::string& text = block.seen[RowCounts::fault].text;
    const std::int64_t line = counts_.lines + block.seen[RowCounts::fault].line;
    Record row;
    RecordReader(text, layout_.separator).next(row);
    std::size_t column = layout_.first_column;
    auto conversion = Conversion::exact;
    for (; parser_.has_width(row) && column < layout_.first_column + layout_.column_count;
         ++column) {
      std::array<std::byte, 8> unused{};
      conversion = layout_.cells.convert(row.cells[column], unused.data());
      if (!parser_.is_usable(conversion)) break;
    }
    if (conversion == Conversion::not_a_number && !spec_.decimal && number_in(row.cells[column])) {
      try {
        layout_.cells.notation = notation_for(row.cells[column], lines, layout_, spec_);
        return;
      } catch (const Error& error) {
        throw table_fault(text_.path(), line, error.what());
      }
    }
    counts_.append(block);
    require_no_row_below_closing(counts_, text_.path(), spec_);
    throw bad_row(row, column, conversion);
  }

  [[nodiscard]] Error bad_row(const Record& row, std::size_t column, Conversion conversion) const {
    const Occurrences& at = counts_.seen[RowCounts::fault];
    const auto has_cell = [&](auto test) { return std::ranges::any_of(row.cells, test); };
    const bool has_width = parser_.has_width(row);
    const bool has_numbers =
        has_cell([](std::string_view cell) { return number_in(cell).has_value(); });
    if (at.row > 0 &&
        has_cell([](std::string_view cell) { return summary_label(cell) > SummaryLabel::maybe; }) &&
        has_numbers) {
      return refusal(at, excerpt(row.text) + " looks like a summary of the other rows",
                     {ending_above(at)});
    }
    const auto* name = spec_.column ? std::get_if<std::string>(&*spec_.column) : nullptr;
    const bool has_name = name != nullptr && has_cell([&](std::string_view cell) {
                            return is_same_name(cell, *name);
                          });
    std::vector<Reading> tables;
    if (at.row > 0) tables.push_back(ending_above(at));
    if (at.row == 0) tables.push_back(starting_below(at.line, "the rows below this line"));
    if (at.row > 0 && (name == nullptr || has_name))
      tables.push_back(starting_below(at.line - 1, "the table that starts here"));
    const bool is_heading =
        !has_numbers && row.used_width() > 1 &&
        (!has_width || has_name ||
         (layout_.numeric[0] && layout_.cells.kind_of(row.cells[0]) == CellKind::text));
    if (at.row > 0 && (is_heading || has_name)) {
      return refusal(at, excerpt(row.text) + " is no row, so a second table may start here",
                     tables);
    }
    if (has_width && !parser_.is_usable(conversion))
      return bad_cell(row.cells[column], column, conversion);
    const bool is_short = row.cells.size() < layout_.fewest_cells;
    const std::size_t cells = is_short ? row.cells.size() : row.used_width();
    return refusal(at,
                   fmt::format("{} has {} cell{}, and the table has {}; correct the line, or start "
                               "it with # to leave it out",
                               excerpt(row.text), cells, cells == 1 ? "" : "s",
                               is_short ? layout_.fewest_cells : layout_.most_cells),
                   tables);
  }

  [[nodiscard]] Error bad_cell(std::string_view cell, std::size_t column,
                               Conversion conversion) const {
    const Occurrences& at = counts_.seen[RowCounts::fault];
    const std::string what =
        fmt::format("{} in column {}", cell.empty() ? "the empty cell" : excerpt(cell), column);
    const std::string_view dtype = name_of(layout_.cells.dtype());
    if (conversion == Conversion::missing) {
      return refusal(at, fmt::format("{} is a missing value, and {} has no NaN", what, dtype),
                     {{"dtype: float64", "as floats"}});
    }
    if (conversion == Conversion::inexact_integer) {
      return refusal(at, what + " is an integer that float64 cannot hold exactly",
                     {{"dtype: int64", "with every digit"}, {"dtype: float64", "rounded"}});
    }
    if (conversion == Conversion::out_of_range) {
      return refusal(
          at, fmt::format("{} does not fit {}; correct it, or choose another `dtype`", what, dtype),
          {});
    }
    std::vector<Reading> readings;
    if (is_formula(cell)) {
      if (at.row > 0) readings.push_back(ending_above(at));
      return refusal(at, fmt::format("{} is {}", what, uncomputed_formula), readings);
    }
    const bool is_date = looks_like_date(cell) || std::ranges::count(cell, ':') == 2;
    const std::string cause =
        what + (is_date ? " is a date or a time, not a number" : " is not a number");
    if (!spec_.column && !layout_.numeric[column]) {
      for (std::size_t other = 0; other < layout_.numeric.size() && readings.size() < 40; ++other) {
        const bool is_named = layout_.names.size() >= layout_.numeric.size() &&
                              !layout_.names[other].empty() && !number_in(layout_.names[other]);
        if (layout_.numeric[other])
          readings.push_back(
              {"column: " + (is_named ? yaml_text(layout_.names[other]) : std::to_string(other)),
               "a column of numbers"});
      }
      return refusal(
          at, cause + "; where a table has text, choose a `column`, or read all with `table: true`",
          readings);
    }
    if (number_in(cell))
      return refusal(at, what + " has another decimal mark than `decimal` says", {});
    if (at.row == 0) readings.push_back(starting_below(at.line, "the rows start below this line"));
    if (is_date) return refusal(at, cause + "; `table: true` reads dates and text", readings);
    if (const auto advice = respelling_advice(cell))
      return refusal(at, cause + "; " + *advice, readings);
    std::vector<std::string> words = spec_.missing.value_or(std::vector<std::string>());
    words.emplace_back(first_bytes(cell, 200));
    for (std::string& word : words) word = yaml_text(word);
    readings.insert(readings.begin(),
                    {fmt::format("missing: [{}]", joined(words)), "it is a missing value"});
    return refusal(at, cause + "; correct it, or start the line with # to leave it out", readings);
  }

  const TableText& text_;
  RowParser& parser_;
  TableLayout& layout_;
  const InputSpec& spec_;
  RowCounts counts_;      ///< of the blocks so far, with lines counted from the file's start
  std::int64_t next_;     ///< the first byte that is in no block
  std::int64_t end_ = 0;  ///< of the text that was looked at; beyond next_ inside a quoted cell
  std::int64_t room_ = most_kept_bytes;
};

class TableReader final : public Reader {
 public:
  TableReader(TableText text, const InputSpec& spec) : parser_(layout_of(text, spec), spec) {
    TableCheck check(text, parser_, spec);
    const TableLayout& layout = parser_.layout;
    type = {layout.cells.dtype(), {check.rows()}};
    if (layout.column_count > 1)
      type.shape.push_back(static_cast<std::int64_t>(layout.column_count));
    warnings = check.warnings();
    blocks_ = std::move(check.blocks);
    std::erase_if(blocks_, [](const TableBlock& block) { return block.rows == 0; });
    if (std::ranges::any_of(blocks_, [](const TableBlock& block) { return block.values.empty(); }))
      text_ = std::move(text);
  }

  void read(const Box& box, std::byte* into) const override {
    const auto is_before = [&](const TableBlock& block) {
      return block.first_row + block.rows <= box.start[0];
    };
    for (auto block = std::ranges::partition_point(blocks_, is_before);
         block != blocks_.end() && block->first_row < box.end(0); ++block) {
      ParsedRows again;
      if (block->values.empty()) {
        again = parser_.parse(text_->text(block->begin, block->end - block->begin));
        if (again.counts.rows != block->rows) throw unreadable(text_->path(), "it has changed");
      }
      copy_overlap((block->values.empty() ? again.values : block->values).data(),
                   box_of(type.shape, {0, block->first_row, block->rows}), into, box,
                   size_of(type.dtype));
    }
  }

 private:
  RowParser parser_;
  std::vector<TableBlock> blocks_;
  std::optional<TableText> text_;  ///< only where some values are not kept
};

}  // namespace

std::unique_ptr<Reader> open_table(TableText text, const InputSpec& spec) {
  return std::make_unique<TableReader>(std::move(text), spec);
}

}  // namespace flowrun::formats
