// groupby and merge. Both give each distinct key a number, and are scatters and gathers by those.
#include <algorithm>
#include <cmath>

#include "ops/functions/complex.hpp"
#include "ops/functions/indexing.hpp"
#include "ops/functions/tables.hpp"
#include "ops/lowering/promotion.hpp"
#include "ops/lowering/reduction.hpp"

namespace flowrun::ops {
namespace {

// ---- Keys

/// A column's one array, whatever it stands for.
Value bare(const Value& column) { return {Array{arrays_of(column).front()}}; }

/// An empty text sorts first.
bool may_be_missing(const Value& column, const Context& context) {
  if (const auto* text = column.as<TextArray>())
    return !text->words->empty() && text->words->front().empty();
  return is_float(type_of(column, context).dtype);
}

/// False at NaN and at an empty text, which pandas calls missing.
Value is_present(const Value& column, Context& context) {
  const bool has_empty_text = column.is<TextArray>() && may_be_missing(column, context);
  return expand(has_empty_text ? "x != 0" : "x == x", {{"x", bare(column)}}, context);
}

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

/// An Array or a TextArray with one axis.
Value flat_column(const Record& table, const std::string& name, Context& context) {
  Value column = without_halves(unpacked(table.at(name), context), context);
  if (column.is<Complex>()) {
    throw invalid(
        "the column '{0}' is complex; make columns of its parts, as in table(t, re=real(t.{0}), "
        "im=imag(t.{0}))",
        name);
  }
  const Shape shape = type_of(bare(column), context).shape;
  if (shape.size() == 1) return column;
  throw invalid("the column '{}' has the shape {}, and here needs one axis", name, to_text(shape));
}

/// As a float64, an integer beyond 2^53 would match its neighbours.
DType key_dtype(const std::vector<Value>& columns, Context& context) {
  const DType common = common_dtype(columns, context);
  const auto is_real = [&](const Value& column) {
    return is_float(type_of(column, context).dtype);
  };
  return is_float(common) && std::ranges::none_of(columns, is_real) ? DType::int64 : common;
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
                       : cast_array(column, key_dtype(columns, context), context));
  }
  return keys;
}

/// Numbers for the keys of one or two tables. Equal keys have equal numbers, and a key of the first
/// table shares its number with no other key.
struct Keys {
  std::vector<ir::ArrayId> codes;   ///< int32, for each table
  std::int64_t count = 0;           ///< of the numbers, of which some may be unused
  std::vector<ir::ArrayId> values;  ///< for each column: what the first table has for each number
  bool are_in_order = false;        ///< the numbers rise with the keys
};

/// The range of the first table's integers, where a number for each of them is affordable.
std::optional<Interval> narrow_range(ir::ArrayId key, const Value& column, std::int64_t most,
                                     Context& context) {
  const ArrayType type = context.type_of(key);
  if (is_float(type.dtype) || type.count() == 0) return std::nullopt;
  Interval range;
  if (const auto* text = column.as<TextArray>()) {
    range = {0, std::ssize(*text->words) - 1};
  } else {
    const std::vector<Value> ends = items_of(
        expand("stack((min(x), max(x)))", {{"x", {Array{key}}}}, context), "a key", context);
    range = {whole_of(*ends[0].as<Number>()), whole_of(*ends[1].as<Number>())};
  }
  return range.high - range.low < most ? std::optional(range) : std::nullopt;
}

/// Counts from the least key, which needs no table. The keys beyond the range get one more number.
Keys numbered_by_distance(const std::vector<ir::ArrayId>& arrays, const Interval& range,
                          Context& context) {
  const auto length = static_cast<std::int64_t>(range.high - range.low + 1);
  const DType dtype = context.type_of(arrays[0]).dtype;
  const DType wide = size_of(dtype) < 4 ? DType::int32 : dtype;
  Keys keys{.count = length + std::ssize(arrays) - 1, .are_in_order = true};
  for (const ir::ArrayId array : arrays) {
    Body body(context, context.type_of(array).shape);
    const Term key = body.load(array).as(wide);
    Term code = (key - range.low).as(DType::int32);
    if (!keys.codes.empty()) code = select((key >= range.low) & (key <= range.high), code, length);
    keys.codes.push_back(body.store(body.assume(code, {0, keys.count - 1})));
  }
  Body body(context, {keys.count});
  keys.values = {body.store((body.position().as(wide) + range.low).as(dtype))};
  return keys;
}

Keys numbered_by_host(const std::vector<ir::ArrayId>& arrays, Context& context) {
  const KeyNumbers found = context.sizes->factorize(arrays, context);
  return {found.codes, context.type_of(found.elements).count(), {found.elements}};
}

Keys paired(const Keys& first, const Keys& second, std::int64_t most, Context& context) {
  const Integer count = Integer{first.count} * second.count;
  const DType dtype = count <= most ? DType::int32 : DType::int64;
  std::vector<ir::ArrayId> pairs;
  for (std::size_t i = 0; i < first.codes.size(); ++i) {
    Body body(context, context.type_of(first.codes[i]).shape);
    pairs.push_back(body.store(body.load(first.codes[i]).as(dtype) * second.count +
                               body.load(second.codes[i]).as(dtype)));
  }
  Keys keys{pairs, static_cast<std::int64_t>(count), {}, first.are_in_order && second.are_in_order};
  if (count > most) keys = numbered_by_host(pairs, context);
  std::map<std::string, Value> names{{"n", integer_value(std::max<std::int64_t>(second.count, 1))},
                                     {"count", integer_value(keys.count)}};
  names["pair"] =
      count > most ? Value{Array{keys.values[0]}} : expand("arange(count)", names, context);
  keys.values.clear();
  for (const Keys* side : {&first, &second}) {
    for (const ir::ArrayId values : side->values) {
      names["x"] = {Array{values}};
      keys.values.push_back(to_array(
          expand(side == &first ? "x[pair // n]" : "x[pair % n]", names, context), context));
    }
  }
  return keys;
}

Keys numbered_keys(const std::vector<const Record*>& tables, const std::vector<std::string>& names,
                   Context& context) {
  if (context.sizes == nullptr) throw invalid("the number of keys cannot be found here");
  // So many numbers cost no more than the rows do.
  const std::int64_t most = std::clamp<std::int64_t>(
      std::max(row_count(*tables.front(), context), row_count(*tables.back(), context)), 1 << 12,
      1 << 30);
  std::optional<Keys> all;
  for (const std::string& name : names) {
    const std::vector<ir::ArrayId> arrays = comparable_keys(tables, name, context);
    const auto range = narrow_range(arrays[0], tables[0]->at(name), most, context);
    const Keys own =
        range ? numbered_by_distance(arrays, *range, context) : numbered_by_host(arrays, context);
    all = all ? paired(*all, own, most, context) : own;
  }
  return *all;
}

// ---- groupby

/// The aggregations of one column, for each number of a key. Some may have no rows.
class Aggregator {
 public:
  Aggregator(Value column, const Keys& groups, Context& context)
      : column_(std::move(column)),
        values_(bare(column_)),
        groups_(groups),
        context_(context),
        dtype_(type_of(values_, context).dtype),
        keys_{Array{groups.codes[0]}} {
    if (may_be_missing(column_, context)) {
      keys_ = expand("where(present, keys, -1)",
                     {{"present", is_present(column_, context)}, {"keys", keys_}}, context);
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
    const ArrayType type{counts ? DType::int64 : type_of(values, context_).dtype, {groups_.count}};
    Body body(context_, type_of(keys, context_).shape);
    if (body.extents()[0] == 0) return {Array{filled(type, Integer{0}, context_)}};
    const ir::ValueId key = body.operand(keys, DType::int32).id;
    const ir::ValueId value = counts ? ir::none : body.operand(values, type.dtype).id;
    return {Array{
        emit(ir::Scatter{body.program(), combine, groups_.count, key, value}, type, context_)}};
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

  /// A group of missing values has its first row all the same.
  Value first() {
    const Value places = with("arange(len(x))", {});
    Value rows = combined(FLOWRUN_MIN, {Array{groups_.codes[0]}}, places);
    if (may_be_missing(column_, context_)) {
      rows =
          with("where(n > 0, found, rows)",
               {{"found", combined(FLOWRUN_MIN, keys_, places)}, {"n", count()}, {"rows", rows}});
    }
    return apply_indices(column_, {with("minimum(rows, len(x) - 1)", {{"rows", rows}})}, context_);
  }

  /// Sorts are stable, and NaN comes last, so each group starts with its values in order.
  Value median() {
    const Value by_value = with("argsort(x)", {});
    const Value sorted = with("x[order][argsort(groups[order])]", {{"order", by_value}});
    const Value start = with("cumsum(rows) - rows", {{"rows", aggregate("size")}});
    return with(
        "0.5 * float64(take(sorted, start + maximum(n - 1, 0) // 2, mode='clip')) + "
        "0.5 * float64(take(sorted, start + n // 2, mode='clip'))",
        {{"sorted", sorted}, {"start", start}, {"n", count()}});
  }

  Value column_;
  Value values_;
  const Keys& groups_;
  Context& context_;
  DType dtype_;
  Value keys_;  ///< the groups, but -1 where the value is missing
};

// ---- merge

/// For each row of the result: its row of the left table, and its row of the right one or -1.
struct Matches {
  Value left;
  Value right;
};

Matches matches_of_repeated_keys(const Keys& keys, bool keeps_unmatched, Context& context) {
  const Value left{Array{keys.codes[1]}};
  const Value right{Array{keys.codes[0]}};
  const Value length = integer_value(keys.count);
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
  if (needs_planes(column)) {
    const auto padded = [&](const Value& part) { return column_or_missing(part, rows, context); };
    return cast_value(on_parts(numeric_from(column, context), padded, context),
                      visible_type(column, context).dtype, context);
  }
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

/// Before the run, some stand-ins say yes and one says no, so both cases are checked.
bool is_above_one(const Value& number, Context& context) {
  return to_integer(number, "a count", context) > 1;
}

/// For each row of the left table, its row of the right one or -1. A row that has several is first
/// repeated in `left`.
Value partners_in(const Record& right, Record& left, const std::vector<std::string>& on,
                  bool keeps_unmatched, Context& context) {
  const Keys keys = numbered_keys({&right, &left}, on, context);
  std::map<std::string, Value> names{{"right", {Array{keys.codes[0]}}},
                                     {"left", {Array{keys.codes[1]}}},
                                     {"n", integer_value(keys.count)}};
  if (row_count(right, context) == 0) return expand("full(len(left), -1)", names, context);
  if (is_above_one(expand("max(bincount(right, n))", names, context), context)) {
    const Matches matches = matches_of_repeated_keys(keys, keeps_unmatched, context);
    left = Record(*apply_indices({left}, {matches.left}, context).table());
    return matches.right;
  }
  names["rows"] = {Array{cast_array(expand("arange(len(right))", names, context),
                                    index_dtype(row_count(right, context)), context)}};
  return expand("maximum(group_max(rows, right, n), -1)[left]", names, context);
}

}  // namespace

Value lower_groupby(const Call& call) {
  Context& context = call.context();
  const Record& table = table_argument(call, "t");
  const std::vector<std::string> keys = names_in(call, "by");
  const Keys groups = numbered_keys({&table}, keys, context);
  Record result{.is_table = true};
  for (std::size_t i = 0; i < keys.size(); ++i)
    result.set(keys[i], with_arrays(flat_column(table, keys[i], context), {&groups.values[i], 1}));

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

  const Value sizes = Aggregator({Array{groups.codes[0]}}, groups, context).aggregate("size");
  Value is_kept = expand("n > 0", {{"n", sizes}}, context);
  for (const std::string& key : keys) {
    is_kept =
        expand("kept & present",
               {{"kept", is_kept}, {"present", is_present(result.at(key), context)}}, context);
  }
  Value rows = apply_indices({std::move(result)}, {is_kept}, context);
  if (groups.are_in_order) return rows;
  Value order = expand("arange(len(t))", {{"t", rows}}, context);
  for (auto key = keys.rbegin(); key != keys.rend(); ++key) {
    order = expand("order[argsort(key[order])]",
                   {{"order", order}, {"key", bare(rows.table()->at(*key))}}, context);
  }
  return apply_indices(rows, {order}, context);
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
  Value partners = partners_in(right, left, on, keeps_unmatched, context);
  // The results of all turns are joined, so there the dtypes must not follow the values.
  const bool has_gaps =
      (keeps_unmatched && context.sizes->is_in_turn(context)) ||
      is_above_one(expand("1 + any(rows < 0)", {{"rows", partners}}, context), context);
  if (has_gaps && !keeps_unmatched) {
    const Value both = apply_indices({Record{{"left", "right"}, {{left}, partners}, true}},
                                     {expand("rows >= 0", {{"rows", partners}}, context)}, context);
    left = *both.as<Record>()->items[0].table();
    partners = both.as<Record>()->items[1];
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
        keeps_unmatched && has_gaps ? column_or_missing(right.items[i], partners, context)
                                    : apply_indices(right.items[i], {partners}, context));
  }
  return {std::move(merged)};
}

}  // namespace flowrun::ops
