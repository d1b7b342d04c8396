// Reads a table in blocks of lines. The values of the first blocks are kept from the check of the
// file; the others are parsed again when they are asked for, so memory stays small.
#include <algorithm>
#include <atomic>

#include "formats/io/parallel.hpp"
#include "formats/text/records.hpp"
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
  std::int64_t first_line = 0;
  ParsedRows parsed;
};

class TableReader final : public Reader {
 public:
  TableReader(const std::string& path, const InputSpec& spec) : path_(path) {
    const InFile file(path);
    layout_ = layout_of(file, spec);
    std::optional<RowFault> fault = scan(file);
    if (fault && fault->is_decimal_comma && layout_.decimal_is_guess) {
      layout_.notation.decimal = ',';
      fault = scan(file);
    }
    if (fault) throw table_fault(path, fault->line, fault->message);
    type = {layout_.dtype.value_or(DType::float64),
            {blocks_.back().first_row + blocks_.back().parsed.rows}};
    if (layout_.column_count > 1)
      type.shape.push_back(static_cast<std::int64_t>(layout_.column_count));
    warnings = std::move(layout_.warnings);
    warn_of_rows();
  }

  void read(const Box& box, std::byte* into) const override {
    const InFile file(path_);
    const auto is_before = [&](const TableBlock& block) {
      return block.first_row + block.parsed.rows <= box.start[0];
    };
    for (auto block = std::ranges::partition_point(blocks_, is_before);
         block != blocks_.end() && block->first_row < box.end(0); ++block) {
      const bool is_kept = !block->parsed.values.empty();
      const ParsedRows again = is_kept ? ParsedRows{} : parse(file, *block);
      const ParsedRows& parsed = is_kept ? block->parsed : again;
      if (parsed.rows != block->parsed.rows) throw unreadable(path_, "it has changed");
      copy_overlap(parsed.values.data(), box_of(type.shape, {0, block->first_row, parsed.rows}),
                   into, box, size_of(type.dtype));
    }
  }

 private:
  [[nodiscard]] ParsedRows parse(const InFile& file, const TableBlock& block) const {
    return parse_rows(file.text(block.begin, block.end - block.begin), layout_);
  }

  /// Parses all blocks at once, as if none began inside a quoted cell, and then redoes any that
  /// did.
  std::optional<RowFault> scan(const InFile& file) {
    blocks_.clear();
    for (std::int64_t begin = layout_.rows_offset; begin < file.size();
         begin = blocks_.back().end) {
      blocks_.push_back({begin, next_line_start(file, begin + table_block_bytes)});
    }
    std::atomic<std::int64_t> room = most_kept_bytes;
    const auto check = [&](TableBlock& block) {
      block.parsed = parse(file, block);
      const auto bytes = static_cast<std::int64_t>(block.parsed.values.capacity());
      if ((room -= bytes) < 0) block.parsed.values = std::vector<std::byte>();
    };
    for_each_piece(std::ssize(blocks_),
                   [&](std::int64_t block) { check(blocks_[static_cast<std::size_t>(block)]); });

    TableBlock next{.begin = layout_.rows_offset, .first_line = layout_.rows_line};
    for (TableBlock& block : blocks_) {
      if (block.begin - next.begin > longest_line) break;
      if (std::exchange(block.begin, next.begin) != next.begin) check(block);
      block.first_row = next.first_row;
      block.first_line = next.first_line;
      if (block.parsed.fault) {
        block.parsed.fault->line += block.first_line;
        return block.parsed.fault;
      }
      block.end = next.begin += block.parsed.bytes;
      next.first_row += block.parsed.rows;
      next.first_line += block.parsed.lines;
    }
    if (next.begin == file.size()) return std::nullopt;
    return RowFault{next.first_line, "a quote opens in this row and is never closed"};
  }

  [[nodiscard]] Tally total(Tally ParsedRows::*kind) const {
    Tally sum;
    for (const TableBlock& block : blocks_) {
      const Tally& part = block.parsed.*kind;
      sum.add(block.first_line + part.first_line, part.count);
    }
    return sum;
  }

  void warn(const Tally& tally, std::string_view text) {
    if (tally.count == 0) return;
    const std::string more = tally.count > 1 ? fmt::format(" ({} in all)", tally.count) : "";
    warnings.push_back(fmt::format("{}:{}: {}{}", path_, tally.first_line, text, more));
  }

  void warn_of_rows() {
    warn(total(&ParsedRows::empty_cells), "an empty cell is read as NaN");
    warn(total(&ParsedRows::cut_fractions),
         fmt::format("a fraction is cut off to make {}", name_of(type.dtype)));
    warn(total(&ParsedRows::commented_rows), "a row that starts with # is left out as a comment");
    const auto last = std::find_if(blocks_.rbegin(), blocks_.rend(),
                                   [](const TableBlock& block) { return block.parsed.rows > 0; });
    if (last == blocks_.rend()) return;
    const std::int64_t last_line = last->first_line + last->parsed.last_row_line;
    if (last->parsed.ends_in_summary) {
      warn({1, last_line},
           "this row looks like a total, and is read with the others; start it with # to leave it "
           "out");
    }
    const Tally blank = total(&ParsedRows::blank_lines);
    if (layout_.most_cells == 1 && blank.first_line < last_line) {
      warn(blank,
           "an empty line in the one column is left out; write nan there for a missing value");
    }
  }

  std::string path_;
  TableLayout layout_;
  std::vector<TableBlock> blocks_;
};

}  // namespace

std::unique_ptr<Reader> open_table(const std::string& path, const InputSpec& spec) {
  return std::make_unique<TableReader>(path, spec);
}

}  // namespace flowrun::formats
