// A table is a Record of arrays, so whatever works on arrays works on its columns.
#include "ops/functions/tables.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "core/dates.hpp"
#include "core/text.hpp"
#include "ops/functions/complex.hpp"
#include "ops/functions/families.hpp"
#include "ops/lowering/body.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

// ---- Text

/// table[codes], for codes that are known to lie within it.
ir::ArrayId recoded(ir::ArrayId codes, const std::vector<std::int32_t>& table, Context& context) {
  const HostArray elements({DType::int32, {std::ssize(table)}});
  std::ranges::copy(table, elements.elements<std::int32_t>().begin());
  const View lookup = view_of(add_literal(elements, context), context);
  Body body(context, context.type_of(codes).shape);
  return body.store(
      body.look_up(lookup, body.assume(body.load(codes), {0, std::ssize(table) - 1})));
}

/// -1 where it is not among them.
std::int32_t code_of(const std::string& word, const Words& words) {
  const auto found = std::ranges::lower_bound(*words, word);
  return found != words->end() && *found == word ? static_cast<std::int32_t>(found - words->begin())
                                                 : -1;
}

Shape column_shape(const Value& column, const Context& context) {
  return context.type_of(arrays_of(column).front()).shape;
}

double seconds_in(const std::string& text) {
  if (const std::optional<double> seconds = date_in(text)) return *seconds;
  throw invalid("'{}' is no date; write the year first, as in \"2024-03-30 22:00\"", text);
}

// ---- Making tables

Value lower_table(const Call& call) {
  Record all;
  if (call.has("t"))
    all = call["t"].is<Record>() ? *call["t"].as<Record>() : table_argument(call, "t");
  const Record& added = *call["columns"].as<Record>();
  for (std::size_t i = 0; i < added.names.size(); ++i) all.set(added.names[i], added.items[i]);
  if (all.names.empty()) throw invalid("a table needs a column, as in table(area=a)");
  return make_table(all.names, all.items, call.context());
}

Value lower_len(const Call& call) {
  const Value& value = call["a"];
  if (const Record* table = value.table()) return integer_value(row_count(*table, call.context()));
  if (const auto* list = value.as<List>()) return integer_value(std::ssize(list->items));
  const Shape shape = value.is<TextArray>() ? column_shape(value, call.context())
                                            : type_of(call.operand("a"), call.context()).shape;
  if (shape.empty()) throw invalid("a single value has no length");
  return integer_value(shape.front());
}

Value lower_datetime(const Call& call) {
  const auto* text = call["x"].as<std::string>();
  const Value seconds = text == nullptr ? call.operand("x") : Value{Number{seconds_in(*text)}};
  return {Array{cast_array(seconds, DType::float64, call.context()), true}};
}

}  // namespace

const Record& table_argument(const Call& call, std::string_view name) {
  if (const Record* table = call[name].table()) return *table;
  throw invalid("'{}' must be a table, not {}; table(...) makes one, and 'table: true' reads one",
                name, describe(call[name]));
}

bool is_text_list(const Value& value) {
  const auto* list = value.as<List>();
  return list != nullptr && !list->items.empty() &&
         std::ranges::all_of(list->items, &Value::is<std::string>);
}

Value as_arrays(const Value& value, Context& context) {
  if (value.is<Array>() || value.is<TextArray>() || value.table() != nullptr) return value;
  if (const auto* text = value.as<std::string>()) {
    return {TextArray{filled({DType::int32, {}}, Integer{0}, context),
                      std::make_shared<const std::vector<std::string>>(1, *text)}};
  }
  if (is_text_list(value)) {
    std::vector<std::string> texts;
    for (const Value& item : value.as<List>()->items) texts.push_back(*item.as<std::string>());
    Body body(context, {std::ssize(texts)});
    return {text_from(body.store(body.position()), texts, context)};
  }
  if (value.is<Packed>()) return value;
  if (needs_planes(value)) {
    const Value numeric = numeric_from(value, context);
    return cast_value(numeric, visible_type(numeric, context).dtype, context);
  }
  if (!value.is<Record>()) return {Array{to_array(value, context)}};
  Record record = *value.as<Record>();
  for (Value& item : record.items) item = as_arrays(item, context);
  return {std::move(record)};
}

Value make_table(const std::vector<std::string>& names, const std::vector<Value>& columns,
                 Context& context) {
  Record table{.names = names, .is_table = true};
  std::optional<std::size_t> first;
  std::int64_t rows = 1;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].is<Record>())
      throw invalid("the column '{}' must be one array, not {}", names[i],
                    describe_non_number(columns[i]));
    const Shape shape =
        column_shape(table.items.emplace_back(as_arrays(columns[i], context)), context);
    if (shape.empty()) continue;
    if (first && shape.front() != rows) {
      throw invalid("the columns '{}' and '{}' differ in length, {} and {}", names[*first],
                    names[i], rows, shape.front());
    }
    first = first.value_or(i);
    rows = shape.front();
  }
  return map_arrays({std::move(table)}, [&](ir::ArrayId array) {
    const View column = view_of(array, context);
    return column.rank() > 0 ? array : materialize(column.broadcast({rows}), context);
  });
}

std::int64_t row_count(const Record& table, const Context& context) {
  return column_shape(table.items.front(), context).front();
}

TextArray text_from(ir::ArrayId positions, const std::vector<std::string>& texts,
                    Context& context) {
  std::vector<std::string> sorted = texts;
  std::ranges::sort(sorted);
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  const auto words = std::make_shared<const std::vector<std::string>>(std::move(sorted));
  std::vector<std::int32_t> table;
  table.reserve(texts.size());
  for (const std::string& text : texts) table.push_back(code_of(text, words));
  return {recoded(positions, table, context), words};
}

ir::ArrayId Vocabulary::codes_of(const TextArray& text, Context& context) {
  if (!first_) first_ = text.words;
  if (text.words == first_ || *text.words == *first_) return text.codes;
  const auto code = [&](const std::string& word) {
    const auto [entry, is_new] = codes_.try_emplace(word, static_cast<std::int32_t>(words_.size()));
    if (is_new) words_.push_back(word);
    return entry->second;
  };
  if (words_.empty()) std::ranges::for_each(*first_, code);
  std::vector<std::int32_t> table(text.words->size());
  std::ranges::transform(*text.words, table.begin(), code);
  return recoded(text.codes, table, context);
}

TextArray Vocabulary::text_of(ir::ArrayId codes, Context& context) const {
  return words_.empty() ? TextArray{codes, first_} : text_from(codes, words_, context);
}

bool is_text_or_table(const Value& value) {
  return value.is<std::string>() || value.is<TextArray>() || value.table() != nullptr;
}

Value concatenate_columns(const std::vector<Value>& pieces, Context& context) {
  if (const Record* first = pieces[0].table()) {
    Record all = *first;
    for (std::size_t i = 0; i < all.names.size(); ++i) {
      std::vector<Value> columns;
      for (const Value& piece : pieces) {
        if (piece.table() == nullptr || piece.table()->names.size() != all.names.size())
          throw invalid("a table is joined only to tables with its columns, {}", joined(all.names));
        columns.push_back(piece.table()->at(all.names[i]));
      }
      all.items[i] = concatenate_columns(columns, context);
    }
    return {std::move(all)};
  }
  Vocabulary vocabulary;
  List arrays{.is_tuple = true};
  const bool is_text = as_arrays(pieces[0], context).is<TextArray>();
  bool are_dates = true;
  for (const Value& given : pieces) {
    const Value piece = as_arrays(given, context);
    if (piece.is<TextArray>() != is_text) throw invalid("text cannot be joined to numbers");
    are_dates &= holds_dates(piece);
    arrays.items.push_back(
        is_text ? Value{Array{vocabulary.codes_of(*piece.as<TextArray>(), context)}} : piece);
    if (auto* array = std::get_if<Array>(&arrays.items.back().content)) array->is_date = false;
  }
  Value all = expand("concatenate(arrays)", {{"arrays", {arrays}}}, context);
  if (is_text) return {vocabulary.text_of(to_array(all, context), context)};
  return are_dates ? Value{Array{to_array(all, context), true}} : all;
}

Value choose_text(const Value& condition, const Value& yes, const Value& no, Context& context) {
  Vocabulary vocabulary;
  std::map<std::string, Value> names{{"condition", condition}};
  for (const auto& [name, given] : {std::pair("yes", yes), std::pair("no", no)}) {
    const Value text = as_arrays(given, context);
    if (!text.is<TextArray>())
      throw invalid("'x' and 'y' are both text or both numbers, and one is {}", describe(given));
    names[name] = {Array{vocabulary.codes_of(*text.as<TextArray>(), context)}};
  }
  const Value codes = expand("where(condition, yes, no)", names, context);
  return {vocabulary.text_of(to_array(codes, context), context)};
}

Value compare_texts(std::string_view symbol, const Value& left, const Value& right,
                    Context& context) {
  const TextArray& text = *(left.is<TextArray>() ? left : right).as<TextArray>();
  const Value& other = left.is<TextArray>() ? right : left;
  Value codes;
  if (const auto* word = other.as<std::string>()) {
    codes = integer_value(code_of(*word, text.words));
  } else if (other.is<TextArray>() || is_text_list(other)) {
    const TextArray second = *as_arrays(other, context).as<TextArray>();
    std::vector<std::int32_t> table;
    for (const std::string& each : *second.words) table.push_back(code_of(each, text.words));
    codes = {Array{recoded(second.codes, table, context)}};
  } else {
    throw invalid("a column of text is compared with {}; a text needs quotes, as in \"B2\"",
                  describe(other));
  }
  return expand(fmt::format("a {} b", symbol), {{"a", {Array{text.codes}}}, {"b", codes}}, context);
}

Value with_dates_kept(Value result, std::string_view function, const Context& context) {
  static const std::set<std::string_view> choosers{
      "sort", "unique", "repeat", "tile",    "take",    "take_along_axis",
      "flip", "roll",   "where",  "ravel",   "reshape", "min",
      "max",  "nanmin", "nanmax", "minimum", "maximum"};
  if (!choosers.contains(function) || result.table() != nullptr) return result;
  auto* record = std::get_if<Record>(&result.content);
  auto* array = std::get_if<Array>(&(record != nullptr ? record->items.front() : result).content);
  if (array != nullptr) array->is_date = context.type_of(array->id).dtype == DType::float64;
  return result;
}

Value date_beside(const Value& value, const Value& other) {
  const bool is_date = value.is<std::string>() && holds_dates(other);
  return is_date ? Value{Number{seconds_in(*value.as<std::string>())}} : value;
}

Family table_family() {
  return {"Tables",
          "A table is named columns of one length, of numbers, text or dates: `t.area` or "
          "`t[\"area\"]` is a column, and `t[t.area > 30]` are rows. NaN and an empty text are "
          "missing values, as in pandas.",
          {
              {"table(t=None, /, **columns)",
               "A table of these columns, or `t` with them added or replaced. A single value fills "
               "its column.",
               lower_table},
              {"len(a)", "The number of a table's rows, or the size of an array's first axis.",
               lower_len},
              {"groupby(t, /, by, **aggregations)",
               "A row for each key, or tuple of keys, in sorted order, as in `groupby(t, \"well\", "
               "size=(\"area\", \"mean\"))`. The aggregations are count, size, sum, mean, std, "
               "var, sem, min, max, median and first. Missing keys and values are left out, and "
               "std has `ddof=1`.",
               lower_groupby},
              {"merge(left, right, how='inner', on=None)",
               "The rows of `left` in order, each with the row of `right` that has its key. `on` "
               "is by default the columns that both have. With `how='left'` a row without a "
               "partner stays, and the integers of `right` then become float64, to hold NaN. Other "
               "columns that both have end in _x and _y. A key that repeats in both stops the run.",
               lower_merge},
              {"datetime(x)",
               "Seconds since 1970, or a text such as \"2024-03-30 22:00\", as dates: a table "
               "writes them as such.",
               lower_datetime},
          }};
}

}  // namespace flowrun::ops
