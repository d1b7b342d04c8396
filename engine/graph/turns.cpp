#include "graph/turns.hpp"

#include <algorithm>

#include "ops/lowering/body.hpp"
#include "ops/masked.hpp"

namespace flowrun::graph {
namespace {

/// Above this, the rows that a mask leaves out cost more than a cut in each turn.
constexpr std::int64_t most_masked_rows = 1 << 17;

/// For each of a value's arrays, whether it is a table's column.
void note_columns(const ops::Value& value, bool is_in_table, std::vector<bool>& columns) {
  const auto* record = value.as<ops::Record>();
  if (record == nullptr) {
    columns.resize(columns.size() + ops::arrays_of(value).size(), is_in_table);
    return;
  }
  for (const ops::Value& item : record->items) note_columns(item, record->is_table, columns);
}

std::vector<bool> columns_of(const ops::Value& value) {
  std::vector<bool> columns;
  note_columns(value, false, columns);
  return columns;
}

/// A body that never runs still has dtypes and ranks, for which stand-ins serve.
Lowered with_stand_in(Cutter& cutter, const std::function<Lowered()>& lower) {
  const std::optional<std::int64_t> before = cutter.stand_in;
  for (std::size_t attempt = 0;; ++attempt) {
    cutter.stand_in = before.value_or(stand_ins.at(attempt));
    try {
      Lowered result = lower();
      cutter.stand_in = before;
      return result;
    } catch (const Error&) {
      cutter.stand_in = before;
      if (before || attempt + 1 == stand_ins.size()) throw;
    }
  }
}

void add_index(ops::Value& table, const std::string& counter, const ir::Varying& index,
               ops::Context& context) {
  if (table.table()->find(counter) != nullptr) {
    throw invalid(
        "the joined table gains the column '{}', and has one already; rename that, or this one "
        "with 'counter'",
        counter);
  }
  const ArrayType type{DType::int64, {ops::row_count(*table.table(), context)}};
  put_first(table, counter, {ops::Array{ops::fit_array(ops::weak_value(index), type, context)}});
}

}  // namespace

void for_each_part(ops::Value& value, const std::function<void(ops::Value&)>& visit) {
  visit(value);
  if (auto* record = std::get_if<ops::Record>(&value.content)) {
    for (ops::Value& item : record->items) for_each_part(item, visit);
  }
}

void put_first(ops::Value& table, const std::string& name, ops::Value column) {
  auto& record = std::get<ops::Record>(table.content);
  record.names.insert(record.names.begin(), name);
  record.items.insert(record.items.begin(), std::move(column));
}

ops::Value yield_of(ops::Value value, const std::string& counter, const ir::Varying& index,
                    ops::Context& context) {
  for_each_part(value, [&](ops::Value& part) {
    auto* masked = std::get_if<ops::Masked>(&part.content);
    if (masked != nullptr && masked->whole().table() != nullptr &&
        context.type_of(masked->mask).count() <= most_masked_rows) {
      add_index(masked->parts[0], counter, index, context);
    } else if (part.table() != nullptr) {
      add_index(part, counter, index, context);
    } else if (!part.is<ops::Record>()) {
      part = ops::as_arrays(ops::selected(part, context), context);
      if (part.table() != nullptr) add_index(part, counter, index, context);
    }
  });
  return value;
}

ArrayType stack_type(ArrayType item, std::int64_t count) {
  item.shape.insert(item.shape.begin(), count);
  return item;
}

ops::Value joined_yields(const ops::Value& yield, const std::vector<ir::ArrayId>& stacks,
                         const Frame& frame) {
  ops::Context context = frame.context();
  ops::Value all = ops::with_arrays(yield, stacks);
  for_each_part(all, [&](ops::Value& part) {
    if (const auto* masked = part.as<ops::Masked>()) {
      frame.draft.cutter.read_last(ops::arrays_of(part));
      part = ops::pick_rows(*masked, context);
    } else if (part.table() != nullptr) {
      part = ops::map_arrays(part, [&](ir::ArrayId array) {
        const ops::View stack = ops::view_of(array, context);
        Shape shape = stack.without_axis(0).shape;
        shape[0] *= stack.shape[0];
        return ops::materialize(stack.reshaped(shape), context);
      });
    }
  });
  return all;
}

void YieldCollector::add(ops::Value yield, std::vector<Request>& requests, ops::Context& context) {
  std::size_t texts = 0;
  for_each_part(yield, [&](ops::Value& part) {
    if (!part.is<ops::TextArray>()) return;
    if (vocabularies_.size() == texts) vocabularies_.emplace_back();
    part = {ops::TextArray{vocabularies_[texts++].codes_of(*part.as<ops::TextArray>(), context)}};
  });
  const std::vector<ir::ArrayId> arrays = ops::arrays_of(yield);
  if (first_.is<ops::None>()) {
    first_ = yield;
    const std::vector<bool> columns = columns_of(yield);
    for (std::size_t i = 0; i < arrays.size(); ++i)
      parts_.emplace_back(context.type_of(arrays[i]), columns[i], room_ / std::ssize(arrays));
  }
  if (arrays.size() != parts_.size())
    throw invalid("it gives other results than the first one did");
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    parts_[i].expect(context.type_of(arrays[i]));
    requests.push_back({{arrays[i]}, &parts_[i]});
  }
}

ops::Value YieldCollector::finish(ops::Context& context) {
  std::vector<ir::ArrayId> arrays;
  for (const Part& part : parts_) arrays.push_back(add_stored(part.finish(), context));
  ops::Value all = ops::with_arrays(first_, arrays);
  auto vocabulary = vocabularies_.begin();
  for_each_part(all, [&](ops::Value& part) {
    if (const auto* text = part.as<ops::TextArray>())
      part = {(vocabulary++)->text_of(text->codes, context)};
  });
  return all;
}

void YieldCollector::Part::expect(const ArrayType& type) {
  ArrayType alike = type;
  if (is_column_) alike.shape[0] = type_.shape[0];
  if (alike != type_) {
    throw invalid(
        "the result is {} here and was {} at first; arrays are stacked, so they need one "
        "shape: return a table, as in table(value=x), and its rows are joined",
        to_text(type), to_text(type_));
  }
  rows_ += is_column_ ? type.shape[0] : 1;
}

StoredArray YieldCollector::Part::finish() const {
  Shape shape = stack_type(type_, rows_).shape;
  if (is_column_) shape.erase(shape.begin() + 1);
  if (elements_.size() != element_count(shape)) throw NotRun();
  return elements_.finish(shape);
}

Error in_turn(const Error& error, std::string_view turn) {
  std::string message = error.what();
  message.insert(std::min({message.find("; "), message.find('\n'), message.size()}),
                 fmt::format(" in {}", turn));
  return Error(error.status(), message).at(error.where()).in_stage(error.stage());
}

Lowered once_or_by_turn(const Frame& frame, std::int64_t turns,
                        const std::function<Lowered()>& once,
                        const std::function<Lowered()>& by_turn) {
  if (turns == 0) return with_stand_in(frame.draft.cutter, once);
  const std::size_t first_stage = frame.graph().stages.size();
  const StageCounts before = frame.counts();
  try {
    return once();
  } catch (const DependsOnTurn&) {
    frame.draft.cutter.require_outermost(frame.block);
  }
  frame.graph().stages.resize(first_stage);
  frame.counts() = before;
  return by_turn();
}

}  // namespace flowrun::graph
