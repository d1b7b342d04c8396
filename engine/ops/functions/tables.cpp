// A table is a Record of arrays, so whatever works on arrays works on its columns. Grouping and
// joining number the distinct keys, and are scatters and gathers by those numbers.
#include "ops/functions/tables.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/dates.hpp"
#include "core/text.hpp"
#include "ops/functions/complex.hpp"
#include "ops/functions/families.hpp"
#include "ops/functions/indexing.hpp"
#include "ops/lowering/promotion.hpp"
#include "ops/lowering/reduction.hpp"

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

bool is_text_list(const Value& value) {
  const auto* list = value.as<List>();
  return list != nullptr && !list->items.empty() &&
         std::ranges::all_of(list->items, &Value::is<std::string>);
}

/// A column's one array, whatever it stands for.
Value bare(const Value& column) { return {Array{arrays_of(column).front()}}; }

Shape column_shape(const Value& column, const Context& context) {
  return type_of(bare(column), context).shape;
}

/// False at NaN and at an empty text, which pandas calls missing.
Value is_present(const Value& column, Context& context) {
  const auto* text = column.as<TextArray>();
  const Value code = integer_value(text == nullptr ? 0 : code_of("", text->words));
  return expand(text == nullptr ? "x == x" : "x != code", {{"x", bare(column)}, {"code", code}},
                context);
}

bool may_be_missing(const Value& column, const Context& context) {
  if (const auto* text = column.as<TextArray>()) return code_of("", text->words) == 0;
  return is_float(type_of(column, context).dtype);
}

double seconds_in(const std::string& text) {
  if (const std::optional<double> seconds = date_in(text)) return *seconds;
  throw invalid("'{}' is no date; write the year first, as in \"2024-03-30 22:00\"", text);
}

// ---- Making tables

const Record& table_argument(const Call& call, std::string_view name) {
  if (const Record* table = call[name].table()) return *table;
  throw invalid("'{}' must be a table, not {}; table(...) makes one, and 'table: true' reads one",
                name, describe(call[name]));
}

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

// ---- Keys

std::vector<std::string> names_in(const Call& call, std::string_view parameter) {
  const Value& given = call[parameter];
  std::vector<std::string> names;
  if (const auto* one = given.as<std::string>()) return {*one};
  if (!is_text_list(given)) {
    throw invalid(
        "'{}' is a column's name in quotes, or a tuple of them, and not {}; table(t, key=...) adds "
        "a computed one",
        parameter, describe(given));
  }
  for (const Value& item : given.as<List>()->items) names.push_back(*item.as<std::string>());
  return names;
}

const Value& flat_column(const Record& table, const std::string& name, const Context& context) {
  const Value& column = table.at(name);
  if (column_shape(column, context).size() == 1) return column;
  throw invalid("the column '{}' has the shape {}, and here needs one axis", name,
                to_text(column_shape(column, context)));
}

/// One key of each table, in one dtype or one numbering of words.
std::vector<ir::ArrayId> comparable_keys(const std::vector<const Record*>& tables,
                                         const std::string& name, Context& context) {
  std::vector<Value> columns;
  columns.reserve(tables.size());
  for (const Record* table : tables) columns.push_back(flat_column(*table, name, context));
  if (columns.front().is<TextArray>() != columns.back().is<TextArray>()) {
    throw invalid("'{}' holds text in one table and numbers in the other, so no rows would match",
                  name);
  }
  std::vector<ir::ArrayId> keys;
  keys.reserve(columns.size());
  Vocabulary vocabulary;
  for (const Value& column : columns) {
    keys.push_back(column.is<TextArray>()
                       ? vocabulary.codes_of(*column.as<TextArray>(), context)
                       : cast_array(column, common_dtype(columns, context), context));
  }
  return keys;
}

/// Numbers the distinct tuples of those columns, through all of the tables.
KeyNumbers numbered_keys(const std::vector<const Record*>& tables,
                         const std::vector<std::string>& names, Context& context) {
  if (context.sizes == nullptr) throw invalid("the number of keys cannot be found here");
  KeyNumbers all = context.sizes->factorize(comparable_keys(tables, names[0], context), context);
  for (const std::string& name : std::span(names).subspan(1)) {
    const KeyNumbers next =
        context.sizes->factorize(comparable_keys(tables, name, context), context);
    std::vector<ir::ArrayId> pairs;
    for (std::size_t i = 0; i < tables.size(); ++i) {
      Body body(context, context.type_of(all.codes[i]).shape);
      pairs.push_back(body.store(body.load(all.codes[i]).as(DType::int64) * next.counts.back() +
                                 body.load(next.codes[i]).as(DType::int64)));
    }
    all = context.sizes->factorize(pairs, context);
  }
  return all;
}

// ---- groupby

/// The aggregations of one column, for the groups in the order of their first rows.
class Aggregator {
 public:
  Aggregator(const Value& column, const KeyNumbers& groups, Context& context)
      : column_(column),
        values_(bare(column)),
        groups_(groups),
        context_(context),
        dtype_(type_of(values_, context).dtype),
        keys_{Array{groups.codes[0]}} {
    if (may_be_missing(column, context)) {
      keys_ = expand("where(present, keys, -1)",
                     {{"present", is_present(column, context)}, {"keys", keys_}}, context);
    }
  }

  Value aggregate(const std::string& how) {
    if (how == "count") return count();
    if (how == "size") return combined(FLOWRUN_SUM, {Array{groups_.codes[0]}}, {});
    if (how == "first") return first();
    if (how == "min" || how == "max") return extreme(how == "min" ? FLOWRUN_MIN : FLOWRUN_MAX);
    if (column_.is<TextArray>())
      throw invalid("a column of text has no {}; it takes count, size, first, min and max", how);
    if (how == "sum") return sum();
    const bool is_middle = how == "mean" || how == "median";
    const Value real = how == "mean" ? mean() : how == "median" ? median() : spread(how);
    return {Array{cast_array(real, mean_dtype(dtype_), context_),
                  is_middle && column_.as<Array>()->is_date}};
  }

 private:
  Value with(std::string_view formula, std::map<std::string, Value> names) {
    names.emplace("x", values_);
    names.emplace("groups", Value{Array{groups_.codes[0]}});
    return expand(formula, names, context_);
  }

  /// A key of -1 is left out. Without values, it counts.
  Value combined(flowrun_combine combine, const Value& keys, const Value& values) {
    const bool counts = values.is<None>();
    const ArrayType type{counts ? DType::int64 : type_of(values, context_).dtype,
                         {groups_.counts[0]}};
    Body body(context_, type_of(keys, context_).shape);
    if (body.extents()[0] == 0) return {Array{filled(type, Integer{0}, context_)}};
    const ir::ValueId key = body.operand(keys, DType::int32).id;
    const ir::ValueId value = counts ? ir::none : body.operand(values, type.dtype).id;
    return {Array{
        emit(ir::Scatter{body.program(), combine, groups_.counts[0], key, value}, type, context_)}};
  }

  Value count() { return combined(FLOWRUN_SUM, keys_, {}); }
  Value real_sum() { return combined(FLOWRUN_SUM, keys_, with("float64(x)", {})); }
  Value mean() { return with("total / n", {{"total", real_sum()}, {"n", count()}}); }

  Value sum() {
    if (is_float(dtype_)) return {Array{cast_array(real_sum(), dtype_, context_)}};
    const DType dtype = sum_dtype(dtype_);
    Value total = combined(FLOWRUN_SUM, keys_, {Array{cast_array(values_, dtype, context_)}});
    if (size_of(dtype_) < 8 || context_.overflow == Overflow::wrap) return total;
    // A sum that has wrapped is off by a multiple of 2^64, which the sum of floats shows.
    const View estimate = view_of(real_sum(), context_);
    Body body(context_, estimate.shape);
    const Term exact = body.operand(total, dtype);
    return body.result(
        body.require(exact, magnitude(exact.as(DType::float64) - body.load(estimate)) < 0x1p63,
                     overflow_complaint(dtype, "sum")));
  }

  Value spread(const std::string& how) {
    const Value squares = combined(
        FLOWRUN_SUM, keys_, with("(float64(x) - middle[groups]) ** 2", {{"middle", mean()}}));
    const std::string formula = how == "var"   ? "squares / (n - 1)"
                                : how == "std" ? "sqrt(squares / (n - 1))"
                                               : "sqrt(squares / (n - 1) / n)";
    return with("where(n > 1, " + formula + ", nan)", {{"squares", squares}, {"n", count()}});
  }

  Value extreme(flowrun_combine combine) {
    const Value wide{
        Array{cast_array(values_, size_of(dtype_) < 4 ? DType::int32 : dtype_, context_)}};
    Value found = combined(combine, keys_, wide);
    if (may_be_missing(column_, context_)) {
      found = with(column_.is<TextArray>() ? "where(n > 0, found, 0)" : "where(n > 0, found, nan)",
                   {{"found", found}, {"n", count()}});
    }
    return with_arrays(column_, std::vector{cast_array(found, dtype_, context_)});
  }

  Value first() {
    Value rows{Array{groups_.first_rows}};
    if (may_be_missing(column_, context_)) {
      rows = with("where(n > 0, found, rows)",
                  {{"found", combined(FLOWRUN_MIN, keys_, with("arange(len(x))", {}))},
                   {"n", count()},
                   {"rows", rows}});
    }
    return apply_indices(column_, {rows}, context_);
  }

  /// Sorts are stable, and NaN comes last, so each group starts with its values in order.
  Value median() {
    const Value by_value = with("argsort(x)", {});
    const Value sorted = with("x[order][argsort(groups[order])]", {{"order", by_value}});
    const Value start = with("cumsum(rows) - rows", {{"rows", aggregate("size")}});
    return with(
        "0.5 * float64(sorted[start + maximum(n - 1, 0) // 2]) + 0.5 * float64(sorted[start + n // "
        "2])",
        {{"sorted", sorted}, {"start", start}, {"n", count()}});
  }

  const Value& column_;
  Value values_;
  const KeyNumbers& groups_;
  Context& context_;
  DType dtype_;
  Value keys_;  ///< the groups, but -1 where the value is missing
};

Value lower_groupby(const Call& call) {
  Context& context = call.context();
  const Record& table = table_argument(call, "t");
  const std::vector<std::string> keys = names_in(call, "by");
  const KeyNumbers groups = numbered_keys({&table}, keys, context);
  Record result{.is_table = true};
  for (const std::string& key : keys)
    result.set(key, apply_indices(table.at(key), {Value{Array{groups.first_rows}}}, context));

  const Record& wanted = *call["aggregations"].as<Record>();
  for (std::size_t i = 0; i < wanted.names.size(); ++i) {
    const std::string& name = wanted.names[i];
    if (!is_text_list(wanted.items[i]) || wanted.items[i].as<List>()->items.size() != 2) {
      throw invalid(R"('{0}' must name a column and an aggregation, as in {0}=("area", "mean"))",
                    name);
    }
    if (result.find(name) != nullptr)
      throw invalid("'{}' is the name of a key; give the new column another", name);
    const std::vector<Value>& pair = wanted.items[i].as<List>()->items;
    const std::string how = to_choice(
        pair[1], "an aggregation",
        {"count", "size", "sum", "mean", "std", "var", "sem", "min", "max", "median", "first"});
    result.set(name,
               Aggregator(flat_column(table, *pair[0].as<std::string>(), context), groups, context)
                   .aggregate(how));
  }

  Value order = expand("arange(n)", {{"n", integer_value(groups.counts[0])}}, context);
  for (auto key = keys.rbegin(); key != keys.rend(); ++key) {
    const Value& column = result.at(*key);
    order =
        expand("order[argsort(key[order])]", {{"order", order}, {"key", bare(column)}}, context);
    if (may_be_missing(column, context)) {
      order = expand("order[present[order]]",
                     {{"order", order}, {"present", is_present(column, context)}}, context);
    }
  }
  return apply_indices({std::move(result)}, {order}, context);
}

// ---- merge

/// For each row of the result: its row of the left table, and its row of the right one or -1.
struct Matches {
  Value left;
  Value right;
};

Matches matches_of_repeated_keys(const KeyNumbers& keys, bool keeps_unmatched, Context& context) {
  const Value left{Array{keys.codes[1]}};
  const Value right{Array{keys.codes[0]}};
  const Value length = integer_value(keys.counts[1]);
  const Value on_right = expand("bincount(right, n)", {{"right", right}, {"n", length}}, context);
  const View partners =
      view_of(expand("on_right[left]", {{"on_right", on_right}, {"left", left}}, context), context);
  const View twins =
      view_of(expand("bincount(left, n)[left]", {{"left", left}, {"n", length}}, context), context);
  Body body(context, partners.shape);
  const Term found = body.load(partners);
  const Value copies = body.result(body.commit(body.require(
      keeps_unmatched ? greatest(found, 1) : found, (found <= 1) | (body.load(twins) <= 1),
      {"merge() would multiply rows, since a key repeats in both tables, first in the left one",
       "add the column that tells those rows apart to 'on', or reduce one table with groupby()"})));
  const Value rows = expand("repeat(arange(len(copies)), copies)", {{"copies", copies}}, context);
  const Value place = expand(
      "(cumsum(on_right) - on_right)[left[rows]] + arange(len(rows)) - (cumsum(copies) - "
      "copies)[rows]",
      {{"on_right", on_right}, {"left", left}, {"rows", rows}, {"copies", copies}}, context);
  return {rows,
          expand("where(on_right[left[rows]] > 0, take(argsort(right), place, mode='clip'), -1)",
                 {{"on_right", on_right},
                  {"left", left},
                  {"rows", rows},
                  {"right", right},
                  {"place", place}},
                 context)};
}

/// As in pandas, a row without a partner has NaN or no text, so integers become floats.
Value column_or_missing(const Value& column, const Value& rows, Context& context) {
  Value source = column;
  Value missing{Number{std::nan("")}};
  if (const auto* text = column.as<TextArray>()) {
    std::vector<std::string> words = *text->words;
    words.emplace_back();
    source = {text_from(text->codes, words, context)};
    missing = integer_value(0);
  } else if (!is_float(type_of(column, context).dtype)) {
    source = {Array{cast_array(column, DType::float64, context)}};
  }
  ArrayType last = type_of(bare(source), context);
  last.shape[0] = 1;
  const Value padded = expand(
      "concatenate((x, last))[rows]",
      {{"x", bare(source)}, {"last", {Array{fit_array(missing, last, context)}}}, {"rows", rows}},
      context);
  return with_arrays(source, arrays_of(padded));
}

Value lower_merge(const Call& call) {
  Context& context = call.context();
  Record left = table_argument(call, "left");
  const Record& right = table_argument(call, "right");
  const bool keeps_unmatched = call.choice("how", {"inner", "left"}) == "left";
  std::vector<std::string> on;
  std::ranges::copy_if(left.names, std::back_inserter(on),
                       [&](const std::string& name) { return right.find(name) != nullptr; });
  if (call.has("on")) on = names_in(call, "on");
  if (on.empty())
    throw invalid(
        "the tables have no column in common; give both their key under one name, as in table(t, "
        "well=t.Well)");

  if (!keeps_unmatched && row_count(right, context) == 0)
    left = *expand("t[:0]", {{"t", {left}}}, context).table();

  // The right table comes first, so where its keys are distinct, a key's number is its row there.
  const KeyNumbers keys = numbered_keys({&right, &left}, on, context);
  Matches matches;
  if (keys.counts[0] < row_count(right, context)) {
    matches = matches_of_repeated_keys(keys, keeps_unmatched, context);
    left = Record(*apply_indices({left}, {matches.left}, context).table());
  } else {
    const std::map<std::string, Value> names{{"key", {Array{keys.codes[1]}}},
                                             {"n", integer_value(keys.counts[0])}};
    matches.right =
        keeps_unmatched ? expand("where(key < n, key, -1)", names, context) : names.at("key");
    if (!keeps_unmatched && keys.counts[1] != keys.counts[0]) {
      const Value both = apply_indices({Record{{"left", "right"}, {{left}, matches.right}, true}},
                                       {expand("key < n", names, context)}, context);
      left = *both.as<Record>()->items[0].table();
      matches.right = both.as<Record>()->items[1];
    }
  }

  Record merged{.is_table = true};
  const auto is_key = [&](const std::string& name) { return std::ranges::count(on, name) > 0; };
  const auto add = [&](std::string name, const Record& other, std::string_view suffix,
                       const Value& column) {
    if (!is_key(name) && other.find(name) != nullptr) name += suffix;
    if (merged.find(name) != nullptr)
      throw invalid("the result would have two columns '{}'; rename one first", name);
    merged.set(name, column);
  };
  for (std::size_t i = 0; i < left.names.size(); ++i)
    add(left.names[i], right, "_x", left.items[i]);
  for (std::size_t i = 0; i < right.names.size(); ++i) {
    if (is_key(right.names[i])) continue;
    add(right.names[i], left, "_y",
        keeps_unmatched ? column_or_missing(right.items[i], matches.right, context)
                        : apply_indices(right.items[i], {matches.right}, context));
  }
  return {std::move(merged)};
}

}  // namespace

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

Value date_beside(const Value& value, const Value& other) {
  const bool is_date = value.is<std::string>() && other.is<Array>() && other.as<Array>()->is_date;
  return is_date ? Value{Number{seconds_in(*value.as<std::string>())}} : value;
}

Family table_family() {
  return {"Tables",
          "A table is named columns of one length, of numbers, text or dates: `t.area` or "
          "`t[\"area\"]` is a column, and "
          "`t[t.area > 30]` are rows. NaN and an empty text are missing values, as in pandas.",
          {
              {"table(t=None, /, **columns)",
               "A table of these columns, or `t` with them added or replaced. A single value fills "
               "its column.",
               lower_table},
              {"len(a)", "The number of a table's rows, or the size of an array's first axis.",
               lower_len},
              {"groupby(t, /, by, **aggregations)",
               "A row for each key, or tuple of keys, in sorted order, as in `groupby(t, \"well\", "
               "size=(\"area\", \"mean\"))`. "
               "The aggregations are count, size, sum, mean, std, var, sem, min, max, median and "
               "first. Missing keys and values are left out, and std has `ddof=1`.",
               lower_groupby},
              {"merge(left, right, how='inner', on=None)",
               "The rows of `left` in order, each with the row of `right` that has its key. `on` "
               "is by default the columns that both have. "
               "With `how='left'` a row without a partner stays, and the integers of `right` "
               "become float64. Other columns that both have end in _x and _y. A key that repeats "
               "in both stops the run.",
               lower_merge},
              {"datetime(x)",
               "Seconds since 1970, or a text such as \"2024-03-30 22:00\", as dates: a table "
               "writes them as such.",
               lower_datetime},
          }};
}

}  // namespace flowrun::ops
