#include "formats/joined_tables.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <tuple>

#include "core/error.hpp"
#include "core/spill_file.hpp"
#include "core/text.hpp"

namespace flowrun::formats {
namespace {

/// One column of several tables, end to end. Integers stay as they were read until a slab is asked
/// for, since a later table may make them floats, and so do the numbers of words.
class JoinedColumn final : public ArraySource {
 public:
  explicit JoinedColumn(TableColumn first) : column_(std::move(first)) {}

  /// False where it holds another kind of values than the tables before.
  bool add(const TableColumn& part) {
    constexpr std::int64_t most_held_bytes = 4 << 20;
    constexpr std::int64_t rows_at_once = 1 << 18;
    const ArrayType type = part.source->type();
    if (type.count() == 0) return true;
    const auto kind_of = [](const TableColumn& column) {
      return std::tuple(column.words != nullptr, column.is_date,
                        size_of(column.source->type().dtype));
    };
    if (!elements_) {
      column_ = part;
      elements_.emplace(type.dtype, most_held_bytes);
    }
    if (kind_of(part) != kind_of(column_)) return false;
    has_floats_ |= is_float(type.dtype);
    if (type.dtype == DType::int64) integer_rows_.push_back({0, elements_->size(), type.count()});
    std::vector<std::int32_t> codes;
    for (std::size_t word = 0; part.words && word < part.words->size(); ++word)
      codes.push_back(codes_.try_emplace((*part.words)[word], std::ssize(codes_)).first->second);
    for (std::int64_t start = 0; start < type.count(); start += rows_at_once) {
      const HostArray rows({type.dtype, {std::min(rows_at_once, type.count() - start)}});
      part.source->read({0, start, rows.type().count()}, rows);
      if (part.words) recode(rows, codes);
      elements_->append(rows);
    }
    return true;
  }

  static TableColumn finish(const std::shared_ptr<JoinedColumn>& joined) {
    TableColumn column = std::move(joined->column_);
    if (!joined->elements_) return column;
    joined->stored_ = joined->elements_->finish({joined->elements_->size()});
    joined->type_ = joined->stored_.type();
    if (joined->has_floats_) joined->type_.dtype = DType::float64;
    std::vector<std::string> words;
    joined->sorted_codes_.resize(joined->codes_.size());
    for (const auto& [word, code] : joined->codes_) {
      joined->sorted_codes_[code] = static_cast<std::int32_t>(words.size());
      words.push_back(word);
    }
    if (column.words)
      column.words = std::make_shared<const std::vector<std::string>>(std::move(words));
    column.source = joined;
    return column;
  }

  [[nodiscard]] const ArrayType& type() const override { return type_; }

  void read(const Slab& slab, const HostArray& into) const override {
    if (stored_.file) {
      stored_.file->read(slab, into);
    } else {
      std::memcpy(into.data(), stored_.held.slab(slab).data(), into.type().bytes());
    }
    if (!codes_.empty()) recode(into, sorted_codes_);
    if (!has_floats_) return;
    for (const Slab& integers : integer_rows_) {
      const std::int64_t end = std::min(integers.start + integers.count - slab.start, slab.count);
      for (std::int64_t row = std::max<std::int64_t>(integers.start - slab.start, 0); row < end;
           ++row) {
        double& cell = into.elements<double>()[row];
        cell = static_cast<double>(std::bit_cast<std::int64_t>(cell));
      }
    }
  }

 private:
  static void recode(const HostArray& rows, const std::vector<std::int32_t>& codes) {
    for (std::int32_t& code : rows.elements<std::int32_t>()) code = codes[code];
  }

  TableColumn column_;  ///< of the first table with rows
  std::optional<GrowingArray> elements_;
  std::vector<Slab> integer_rows_;
  bool has_floats_ = false;
  std::map<std::string, std::int32_t> codes_;  ///< of the words, in the order of their tables
  std::vector<std::int32_t> sorted_codes_;
  StoredArray stored_;
  ArrayType type_;
};

TableColumn column_of_one_word(std::string name, const std::string& word, std::int64_t rows) {
  struct Zeros final : ArraySource {
    explicit Zeros(std::int64_t count) : all{DType::int32, {count}} {}
    [[nodiscard]] const ArrayType& type() const override { return all; }
    void read(const Slab& /*slab*/, const HostArray& into) const override {
      std::ranges::fill(into.elements<std::int32_t>(), 0);
    }
    ArrayType all;
  };
  return {std::move(name), std::make_shared<Zeros>(rows),
          std::make_shared<const std::vector<std::string>>(1, word)};
}

}  // namespace

void join_tables(const InputSpec& spec,
                 const std::function<TableColumns(const std::string& path)>& read_table,
                 Input& input) {
  std::vector<std::string> names;
  std::vector<std::shared_ptr<JoinedColumn>> columns;
  for (std::size_t file = 0; file < input.files.size(); ++file) {
    const std::string& path = input.files[file];
    TableColumns table = read_table(path);
    std::ranges::move(table.warnings, std::back_inserter(input.warnings));
    if (std::ranges::count(table.columns, "file", &TableColumn::name) > 0)
      throw invalid("the joined table gains the column 'file', and {} has one already", path);
    table.columns.insert(table.columns.begin(),
                         column_of_one_word("file", input.stems[file],
                                            table.columns.front().source->type().count()));
    std::vector<std::string> own;
    for (const TableColumn& column : table.columns) own.push_back(column.name);
    if (file == 0) {
      names = own;
      for (const TableColumn& column : table.columns)
        columns.push_back(std::make_shared<JoinedColumn>(column));
    }
    if (!std::ranges::is_permutation(own, names)) {
      throw invalid("{} has the columns {}, and {} has {}; the tables of a glob need the same ones",
                    path, joined(std::vector(own.begin() + 1, own.end())), input.files[0],
                    joined(std::vector(names.begin() + 1, names.end())));
    }
    for (const TableColumn& column : table.columns) {
      if (columns[std::ranges::find(names, column.name) - names.begin()]->add(column)) continue;
      throw invalid(
          "the column '{}' holds another kind of values in {} than in the files before it{}",
          column.name, path,
          readings_hint(spec, {{fmt::format("text: [{}]", yaml_text(column.name)),
                                "as text in all of them"}}));
    }
  }
  for (const auto& column : columns) input.columns.push_back(JoinedColumn::finish(column));
}

}  // namespace flowrun::formats
