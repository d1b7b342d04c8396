// Reads every column of a table by its header: `table: true`.
//
// The first rows suggest what each column holds. Where a later cell says otherwise, as a fraction
// among integers does, the table is read again with that knowledge.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <deque>
#include <map>
#include <numeric>
#include <unordered_map>

#include "core/dates.hpp"
#include "core/spill_file.hpp"
#include "core/text.hpp"
#include "formats/io/parallel.hpp"
#include "formats/text/dialect.hpp"
#include "formats/text/header.hpp"
#include "formats/text/rows.hpp"
#include "formats/text/table.hpp"

namespace flowrun::formats {
namespace {

/// A column may turn from `unknown` into any other kind, and from the next two into `real`.
enum class ColumnKind : std::uint8_t { unknown, boolean, integer, real, date, text };

DType dtype_of(ColumnKind kind) {
  if (kind == ColumnKind::boolean) return DType::boolean;
  return kind == ColumnKind::integer ? DType::int64
         : kind == ColumnKind::text  ? DType::int32
                                     : DType::float64;
}

std::optional<std::int64_t> plain_integer(std::string_view cell) {
  std::int64_t value = 0;
  const auto [end, fault] =
      std::from_chars(cell.begin() + (cell.starts_with('+') ? 1 : 0), cell.end(), value);
  return fault == std::errc() && end == cell.end() ? std::optional(value) : std::nullopt;
}

std::optional<bool> plain_flag(std::string_view cell) {
  if (cell == "true" || cell == "True" || cell == "TRUE") return true;
  return cell == "false" || cell == "False" || cell == "FALSE" ? std::optional(false)
                                                               : std::nullopt;
}

/// The values of a stretch of lines, by column.
struct ColumnBlock {
  struct Values {
    std::string bytes;
    std::vector<std::string> words;  ///< that a text's codes stand for, in this block
  };

  RowCounts counts;
  std::vector<Values> columns;
  std::int64_t bytes = 0;      ///< less than the text has where it ends inside a quoted cell
  std::size_t bad_column = 0;  ///< where `counts` has a fault
};

class ColumnReader {
 public:
  ColumnReader(const TableText& text, const InputSpec& spec)
      : text_(text),
        spec_(spec),
        layout_(layout_by_header(text, spec, CellReader(plain(spec)))),
        keeps_blanks_(fills_blanks(spec)) {
    guess_kinds();
  }

  TableColumns read() {
    while (!read_rows()) {
    }
    require_no_doubt();
    TableColumns table;
    const std::int64_t rows = spec_.rows.value_or(counts_.filled_rows);
    for (std::size_t column = 0; column < kinds_.size(); ++column)
      table.columns.push_back(finish(column, rows));
    table.warnings = row_warnings(counts_, text_.path(), spec_);
    return table;
  }

 private:
  /// A column as the run reads it. The codes of a text are renumbered in the order of its words.
  class Source final : public ArraySource {
   public:
    Source(StoredArray stored, std::vector<std::int32_t> ranks)
        : stored_(std::move(stored)), ranks_(std::move(ranks)) {}
    [[nodiscard]] const ArrayType& type() const override { return stored_.type(); }
    void read(const Slab& slab, const HostArray& into) const override {
      if (slab.count == 0) return;
      if (stored_.file) {
        stored_.file->read(slab, into);
      } else {
        std::memcpy(into.data(), stored_.held.slab(slab).data(), into.type().bytes());
      }
      if (ranks_.empty()) return;
      for (std::int32_t& code : into.elements<std::int32_t>()) code = ranks_[code];
    }

   private:
    StoredArray stored_;
    std::vector<std::int32_t> ranks_;
  };

  /// The caller casts the columns of numbers.
  static InputSpec plain(InputSpec spec) {
    if (spec.dtype) spec.dtype = DType::float64;
    return spec;
  }

  [[nodiscard]] bool is_listed_missing(std::string_view cell) const {
    return spec_.missing && std::ranges::count(*spec_.missing, cell) > 0;
  }

  [[nodiscard]] std::optional<double> seconds_in(std::string_view cell) const {
    return spec_.time_format ? date_in(cell, *spec_.time_format) : date_in(cell);
  }

  [[nodiscard]] ColumnKind kind_of(std::string_view cell) const {
    if (cell.empty() || layout_.cells.is_missing(cell)) return ColumnKind::unknown;
    if (seconds_in(cell) || looks_like_date(cell)) return ColumnKind::date;
    if (plain_flag(cell)) return ColumnKind::boolean;
    if (plain_integer(cell)) return ColumnKind::integer;
    const bool is_uncomputed = text_.separator && cell.starts_with(uncomputed_mark);
    return number_in(cell) || is_spreadsheet_error(cell) || is_uncomputed ? ColumnKind::real
                                                                          : ColumnKind::text;
  }

  /// A column is of numbers or dates unless most of its first cells are words.
  void guess_kinds() {
    const std::int64_t start = layout_.rows_offset;
    const std::string lines =
        text_.checked_text(start, text_.next_line_start(start + (128 << 10)) - start, spec_);
    std::vector<std::map<ColumnKind, int>> seen(layout_.names.size());
    std::int64_t rows = 0;
    for (const TableLine& line : filled_lines(lines, layout_.separator, 0)) {
      if (line.text.starts_with("# ") || (line.starts_with_hash && line.cells.size() < seen.size()))
        continue;
      if (rows++ == spec_.rows) break;
      for (std::size_t column = 0; column < std::min(seen.size(), line.cells.size()); ++column)
        ++seen[column][kind_of(line.cells[column])];
    }
    for (std::map<ColumnKind, int>& own : seen) {
      using enum ColumnKind;
      const int numbers = own[boolean] + own[integer] + own[real];
      ColumnKind kind =
          numbers == 0                                                                  ? unknown
          : own[real] > 0 || own[unknown] > 0 || (own[boolean] > 0 && own[integer] > 0) ? real
          : own[boolean] > 0                                                            ? boolean
                                                                                        : integer;
      if (own[date] > numbers) kind = date;
      kinds_.push_back(own[text] > std::max(numbers, own[date]) ? text : kind);
    }
    for (const std::string& name : spec_.text.value_or(std::vector<std::string>())) {
      const auto found = std::ranges::find(layout_.names, name);
      if (found == layout_.names.end()) {
        throw invalid("`text` names '{}', and the columns of {} are {}{}", name, text_.path(),
                      joined_first(layout_.names, 40), did_you_mean(name, layout_.names));
      }
      kinds_[found - layout_.names.begin()] = ColumnKind::text;
    }
  }

  [[nodiscard]] std::string word_in(std::string_view cell) const {
    std::string word = is_listed_missing(cell) ? "" : unescaped(cell);
    if (!text_.separator) return word;
    std::ranges::replace(word, exported_line_end, '\n');
    std::ranges::replace(word, exported_tab, '\t');
    return word;
  }

  [[nodiscard]] bool is_comment(const Record& row) const {
    if (!row.starts_with_hash || is_spreadsheet_error(row.cells[0])) return false;
    return kinds_[0] != ColumnKind::text || row.cells.size() < kinds_.size() ||
           row.text.starts_with("# ");
  }

  /// False for a cell that the column cannot hold.
  bool store(std::string_view cell, ColumnKind kind, const Record& row, std::string& bytes,
             RowCounts& counts) const {
    const auto put = [&](auto value) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    };
    if (kind == ColumnKind::integer || kind == ColumnKind::boolean) {
      const auto whole = kind == ColumnKind::integer ? plain_integer(cell) : std::nullopt;
      const auto flag = kind == ColumnKind::boolean ? plain_flag(cell) : std::nullopt;
      if (whole) put(*whole);
      if (flag) put(*flag);
      return (whole || flag) && !is_listed_missing(cell);
    }
    double value = NAN;
    Conversion conversion = Conversion::exact;
    if (kind == ColumnKind::real) {
      conversion = layout_.cells.convert(cell, reinterpret_cast<std::byte*>(&value));
    } else if (const auto seconds = kind == ColumnKind::date ? seconds_in(cell) : std::nullopt) {
      value = *seconds;
    } else {
      conversion = cell.empty() || layout_.cells.is_missing(cell) ? Conversion::missing
                                                                  : Conversion::not_a_number;
    }
    put(value);
    if (conversion == Conversion::missing && kind != ColumnKind::unknown && !row.is_blank()) {
      counts.note(cell.empty() ? RowCounts::empty_cell : RowCounts::missing_word, row.line, cell);
    }
    return conversion == Conversion::exact || conversion == Conversion::missing;
  }

  void count_row(const Record& row, RowCounts& counts) const {
    const bool may_summarise = kinds_[0] == ColumnKind::text && has_numbers_;
    counts.note_row(row, may_summarise ? summary_label(row.cells[0]) : SummaryLabel::none);
  }

  /// `lines` are whole, and are counted from 0.
  [[nodiscard]] ColumnBlock parse(std::string_view lines, std::int64_t most_rows) const {
    const std::size_t width = kinds_.size();
    ColumnBlock block{.columns = std::vector<ColumnBlock::Values>(width)};
    RowCounts& counts = block.counts;
    std::vector<std::unordered_map<std::string_view, std::int32_t>> codes(width);
    RecordReader reader(lines, layout_.separator);
    for (Record row; counts.rows < most_rows && reader.next(row);) {
      const bool is_blank = row.is_blank();
      if (is_blank) counts.note(RowCounts::blank_line, row.line, {});
      if (is_blank && keeps_blanks_) row.cells.resize(width);
      if (is_blank && !keeps_blanks_) continue;
      if (is_comment(row)) {
        if (row.cells.size() == width && has_number(row))
          counts.note(RowCounts::commented_row, row.line, {});
        continue;
      }
      if (row.used_width() == 1 && (row.cells.size() < width || kinds_[0] != ColumnKind::text) &&
          ends_table(row.text)) {
        counts.note(RowCounts::closing_line, row.line, row.text);
        continue;
      }
      std::size_t column = row.cells.size() < width || row.used_width() > width ||
                                   (width > 1 && std::ranges::equal(row.cells, layout_.names))
                               ? width + 1
                               : 0;
      for (; column < width; ++column) {
        ColumnBlock::Values& values = block.columns[column];
        const std::string_view cell = row.cells[column];
        if (kinds_[column] != ColumnKind::text) {
          if (!store(cell, kinds_[column], row, values.bytes, counts)) break;
          continue;
        }
        const auto [entry, is_new] =
            codes[column].try_emplace(cell, static_cast<std::int32_t>(values.words.size()));
        if (is_new && text_.separator && cell.starts_with(uncomputed_mark)) break;
        if (is_new) values.words.push_back(word_in(cell));
        values.bytes.append(reinterpret_cast<const char*>(&entry->second), sizeof entry->second);
      }
      if (column != width) {
        counts.note(RowCounts::fault, row.line, row.text);
        block.bad_column = column;
        break;
      }
      if (!is_blank) count_row(row, counts);
      ++counts.rows;
    }
    counts.lines = reader.line();
    block.bytes = static_cast<std::int64_t>(reader.position());
    return block;
  }

  void append(ColumnBlock& block) {
    for (std::size_t column = 0; column < kinds_.size() && block.counts.rows > 0; ++column) {
      const ColumnBlock::Values& own = block.columns[column];
      const HostArray values({dtype_of(kinds_[column]), {block.counts.rows}});
      std::memcpy(values.data(), own.bytes.data(), values.type().bytes());
      std::vector<std::int32_t> codes;
      codes.reserve(own.words.size());
      for (const std::string& word : own.words) {
        codes.push_back(words_[column]
                            .try_emplace(word, static_cast<std::int32_t>(words_[column].size()))
                            .first->second);
      }
      if (!codes.empty()) {
        for (std::int32_t& code : values.elements<std::int32_t>()) code = codes[code];
      }
      values_[column].append(values);
    }
    counts_.append(block.counts);
  }

  /// Parses some blocks at once, as if none began inside a quoted cell, and then again any that
  /// did. False where a cell has changed how the table is read.
  bool read_rows() {
    constexpr std::int64_t block_bytes = 256 << 10;
    constexpr std::int64_t most_held_bytes = 32 << 20;
    const std::int64_t wanted = spec_.rows.value_or(all_rows);
    has_numbers_ = std::ranges::count(kinds_, ColumnKind::text) < std::ssize(kinds_);
    counts_ = {.lines = layout_.rows_line};
    words_.assign(kinds_.size(), {});
    values_.clear();
    // Each column that outgrows its share takes a temporary file, so very many stay in memory.
    for (const ColumnKind kind : kinds_)
      values_.emplace_back(dtype_of(kind), kinds_.size() > 256
                                               ? max_elements
                                               : most_held_bytes / std::ssize(kinds_));
    std::int64_t next = layout_.rows_offset;
    std::vector<std::int64_t> starts{next};
    for (std::size_t count = 1; starts.back() < text_.size() && counts_.rows < wanted;
         count = std::min<std::size_t>(8 * count, 64)) {
      starts = {starts.back()};
      while (starts.size() <= count && starts.back() < text_.size())
        starts.push_back(text_.next_line_start(starts.back() + block_bytes));
      std::vector<ColumnBlock> blocks(starts.size() - 1);
      for_each_piece(std::ssize(blocks), [&](std::int64_t k) {
        blocks[k] =
            parse(text_.checked_text(starts[k], starts[k + 1] - starts[k], spec_), all_rows);
      });
      for (std::size_t k = 0;
           k < blocks.size() && counts_.rows < wanted && starts[k] - next <= longest_line; ++k) {
        const auto lines = [&] { return text_.text(next, starts[k + 1] - next); };
        if (starts[k] != next || blocks[k].counts.rows >= wanted - counts_.rows)
          blocks[k] = parse(lines(), wanted - counts_.rows);
        if (blocks[k].counts.seen[RowCounts::fault]) {
          learn_or_throw(blocks[k], lines());
          return false;
        }
        append(blocks[k]);
        next += blocks[k].bytes;
      }
    }
    if (next < text_.size() && counts_.rows < wanted)
      throw table_fault(text_.path(), counts_.lines,
                        "a quote opens in this row and is never closed");
    return true;
  }

  void learn_or_throw(const ColumnBlock& block, std::string_view lines) {
    counts_.append(block.counts);
    const Occurrences& at = counts_.seen[RowCounts::fault];
    Record row;
    RecordReader(at.text, layout_.separator).next(row);
    row.cells.resize(std::max(row.cells.size(), row.is_blank() ? kinds_.size() : 0));
    std::vector<Reading> readings;
    if (at.row > 0) readings.push_back(ending_above(at));
    if (at.row == 0) readings.push_back(starting_below(at.line, "the rows start below this line"));
    if (block.bad_column > kinds_.size()) {
      const std::string cause =
          std::ranges::equal(row.cells, layout_.names)
              ? "repeats the header, so a second table may start here"
              : fmt::format(
                    "has {} cell{}, and the table has {}; correct the line, or start it with # to "
                    "leave it out",
                    row.cells.size(), row.cells.size() == 1 ? "" : "s", kinds_.size());
      throw refusal(at, excerpt(row.text) + ' ' + cause, readings);
    }
    ColumnKind& kind = kinds_[block.bad_column];
    const std::string_view cell = row.cells[block.bad_column];
    if (kind < ColumnKind::real) {
      kind = kind == ColumnKind::unknown ? kind_of(cell) : ColumnKind::real;
      if (kind < ColumnKind::real) kind = ColumnKind::real;
      return;
    }
    std::array<std::byte, 8> unused{};
    const Conversion conversion = layout_.cells.convert(cell, unused.data());
    if (kind == ColumnKind::real && conversion == Conversion::not_a_number && !spec_.decimal &&
        number_in(cell)) {
      try {
        layout_.cells.notation = notation_for(cell, lines, layout_, spec_);
        return;
      } catch (const Error& error) {
        throw table_fault(text_.path(), at.line, error.what());
      }
    }
    throw bad_cell(cell, block.bad_column, conversion, std::move(readings));
  }

  [[nodiscard]] Error bad_cell(std::string_view cell, std::size_t column, Conversion conversion,
                               std::vector<Reading> readings) const {
    const Occurrences& at = counts_.seen[RowCounts::fault];
    const std::string& name = layout_.names[column];
    if (text_.separator && cell.starts_with(uncomputed_mark))
      return refusal(at, fmt::format("the column {} has {}", excerpt(name), uncomputed_formula),
                     readings);
    const auto with = [](const std::optional<std::vector<std::string>>& given,
                         std::string_view more) {
      std::vector<std::string> words = given.value_or(std::vector<std::string>());
      words.emplace_back(first_bytes(more, 200));
      for (std::string& word : words) word = yaml_text(word);
      return joined(words);
    };
    std::string cause = kinds_[column] == ColumnKind::date ? "is not a date, as the others are"
                                                           : "is not a number, as the others are";
    if (kinds_[column] == ColumnKind::date && (looks_like_date(cell) || spec_.time_format)) {
      cause = spec_.time_format ? "does not match `time_format`"
                                : "is a date in an order that the file does not tell";
      readings = format_readings(cell);
    } else if (conversion == Conversion::inexact_integer ||
               conversion == Conversion::out_of_range) {
      cause = "is a number that float64 cannot hold exactly";
    } else if (const auto advice = respelling_advice(cell)) {
      cause += "; " + *advice;
    } else {
      readings.insert(readings.begin(), {fmt::format("missing: [{}]", with(spec_.missing, cell)),
                                         "it is a missing value"});
    }
    readings.push_back({fmt::format("text: [{}]", with(spec_.text, name)), "the column is text"});
    return refusal(at, fmt::format("{} in the column {} {}", excerpt(cell), excerpt(name), cause),
                   readings);
  }

  /// The usual formats that read the cell.
  static std::vector<Reading> format_readings(std::string_view cell) {
    std::vector<Reading> readings;
    for (const std::string_view order :
         {"%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d/%b/%y", "%d/%m/%Y", "%m/%d/%Y"}) {
      for (const std::string_view time :
           {"", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"}) {
        std::string format = fmt::format("{}{}", order, time);
        std::ranges::replace(format, '/',
                             cell[std::min(cell.find_first_of("-/."), cell.size() - 1)]);
        const std::string date = date_text(date_in(cell, format).value_or(NAN));
        if (date > "1") readings.push_back({"time_format: " + yaml_text(format), "it is " + date});
      }
    }
    return readings;
  }

  [[nodiscard]] Error refusal(const Occurrences& at, const std::string& cause,
                              const std::vector<Reading>& readings) const {
    return table_fault(text_.path(), at.line, cause + readings_hint(spec_, readings));
  }

  void require_no_doubt() const {
    require_no_row_below_closing(counts_, text_.path(), spec_);
    require_rows_beyond_doubt(counts_, kinds_.size(), text_.path(), spec_);
    if (spec_.time_format && counts_.filled_rows > 0 &&
        std::ranges::count(kinds_, ColumnKind::date) == 0) {
      throw invalid("no column of {} has dates that match `time_format: {}`", text_.path(),
                    yaml_text(*spec_.time_format));
    }
  }

  TableColumn finish(std::size_t column, std::int64_t rows) {
    TableColumn result{.name = layout_.names[column],
                       .is_date = kinds_[column] == ColumnKind::date};
    std::vector<std::int32_t> ranks;
    if (kinds_[column] == ColumnKind::text) {
      if (words_[column].empty()) words_[column].emplace("", 0);
      std::vector<std::pair<std::string, std::int32_t>> sorted(words_[column].begin(),
                                                               words_[column].end());
      words_[column] = {};
      std::ranges::sort(sorted);
      std::vector<std::string> words;
      ranks.resize(sorted.size());
      for (auto& [word, code] : sorted) {
        ranks[code] = static_cast<std::int32_t>(words.size());
        words.push_back(std::move(word));
      }
      result.words = std::make_shared<const std::vector<std::string>>(std::move(words));
    }
    result.source = std::make_shared<Source>(values_[column].finish({rows}), std::move(ranks));
    return result;
  }

  const TableText& text_;
  const InputSpec& spec_;
  TableLayout layout_;
  bool keeps_blanks_;
  std::vector<ColumnKind> kinds_;
  bool has_numbers_ = false;
  RowCounts counts_;
  std::deque<GrowingArray> values_;
  std::vector<std::unordered_map<std::string, std::int32_t>> words_;
};

}  // namespace

TableColumns read_columns(const TableText& text, const InputSpec& spec) {
  return ColumnReader(text, spec).read();
}

}  // namespace flowrun::formats
