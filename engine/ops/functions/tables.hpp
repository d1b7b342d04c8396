// Tables, and the texts and dates in their columns.
#pragma once

#include <unordered_map>

#include "ops/function.hpp"

namespace flowrun::ops {

/// Whether it is a list of one text or more.
bool is_text_list(const Value& value);

/// The value with an Array or a TextArray in the place of each number, text and list.
Value as_arrays(const Value& value, Context& context);

/// A single value fills its column. Throws an Error where the others differ in length.
Value make_table(const std::vector<std::string>& names, const std::vector<Value>& columns,
                 Context& context);
std::int64_t row_count(const Record& table, const Context& context);

/// Throws an Error for any other value.
const Record& table_argument(const Call& call, std::string_view name);

// In ops/functions/grouping.cpp.
Value lower_groupby(const Call& call);
Value lower_merge(const Call& call);

/// `positions` are integers that choose among texts in any order, which may repeat.
TextArray text_from(ir::ArrayId positions, const std::vector<std::string>& texts, Context& context);

/// Gives the words of several TextArrays one numbering.
class Vocabulary {
 public:
  ir::ArrayId codes_of(const TextArray& text, Context& context);
  /// For codes that codes_of has given.
  [[nodiscard]] TextArray text_of(ir::ArrayId codes, Context& context) const;

 private:
  Words first_;
  std::vector<std::string> words_;  ///< once there are others than the first
  std::unordered_map<std::string, std::int32_t> codes_;
};

/// Whether it is a text, a TextArray or a table.
bool is_text_or_table(const Value& value);

/// Puts tables with the same columns end to end, or columns of text or of dates.
Value concatenate_columns(const std::vector<Value>& pieces, Context& context);

/// where(condition, yes, no) for texts.
Value choose_text(const Value& condition, const Value& yes, const Value& no, Context& context);

/// `==` or `!=`, where at least one side is a TextArray.
Value compare_texts(std::string_view symbol, const Value& left, const Value& right,
                    Context& context);

/// The result of a function that was given dates: dates too, where it only chooses among them.
Value with_dates_kept(Value result, std::string_view function, const Context& context);

/// A text as its seconds, where it is compared with dates. Any other value stays as it is.
Value date_beside(const Value& value, const Value& other);

}  // namespace flowrun::ops
