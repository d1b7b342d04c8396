// `each` and `repeat`. The body is lowered once, as one node, unless a size in it may differ from
// turn to turn. Then each turn is lowered and run by itself.
#include <algorithm>
#include <deque>

#include "graph/stages.hpp"
#include "ops/functions/complex.hpp"
#include "ops/functions/joining.hpp"
#include "ops/functions/tables.hpp"
#include "ops/lowering/body.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::graph {
namespace {

// ---- What the turns give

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

/// Calls `visit` with the value, and then with those that it holds.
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

/// What one turn adds to a result: arrays, and tables whose first column is the turn's index.
ops::Value yield_of(const ops::Value& value, const std::string& counter, const ir::Varying& index,
                    ops::Context& context) {
  ops::Value yield = ops::as_arrays(value, context);
  for_each_part(yield, [&](ops::Value& part) {
    if (part.table() == nullptr) return;
    if (part.table()->find(counter) != nullptr) {
      throw invalid(
          "the joined table gains the column '{}', and has one already; rename that, or this one "
          "with 'counter'",
          counter);
    }
    const ArrayType type{DType::int64, {ops::row_count(*part.table(), context)}};
    put_first(part, counter, {ops::Array{ops::fit_array(ops::weak_value(index), type, context)}});
  });
  return yield;
}

ArrayType stack_type(ArrayType item, std::int64_t count) {
  item.shape.insert(item.shape.begin(), count);
  return item;
}

/// The yield with the stacks of its arrays, in which tables are put end to end.
ops::Value joined_yields(const ops::Value& yield, std::vector<ir::ArrayId> stacks,
                         ops::Context& context) {
  const std::vector<bool> columns = columns_of(yield);
  for (std::size_t i = 0; i < stacks.size(); ++i) {
    if (!columns[i]) continue;
    const ops::View stack = ops::view_of(stacks[i], context);
    Shape shape = stack.without_axis(0).shape;
    shape[0] *= stack.shape[0];
    stacks[i] = ops::materialize(stack.reshaped(shape), context);
  }
  return ops::with_arrays(yield, stacks);
}

/// Gathers on the host what turns yield that run one by one.
class YieldCollector {
 public:
  explicit YieldCollector(std::int64_t room) : room_(room) {}

  /// Adds the requests for one turn's yield.
  void add(ops::Value yield, std::vector<Request>& requests, ops::Context& context) {
    std::size_t texts = 0;
    for_each_part(yield, [&](ops::Value& part) {
      if (!part.is<ops::TextArray>()) return;
      if (vocabularies_.size() == texts) vocabularies_.emplace_back();
      part = {ops::TextArray{vocabularies_[texts++].codes_of(*part.as<ops::TextArray>(), context)}};
    });
    const std::vector<ir::ArrayId> arrays = ops::arrays_of(yield);
    if (turns_++ == 0) {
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

  [[nodiscard]] bool is_empty() const { return turns_ == 0; }

  ops::Value finish(ops::Context& context) {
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

 private:
  class Part final : public Sink {
   public:
    Part(ArrayType type, bool is_column, std::int64_t room)
        : type_(std::move(type)), is_column_(is_column), elements_(type_.dtype, room) {}

    void expect(const ArrayType& type) {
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

    void take(std::int64_t /*first_row*/, std::span<const HostArray> rows) override {
      elements_.append(rows[0]);
    }

    [[nodiscard]] StoredArray finish() const {
      Shape shape = stack_type(type_, rows_).shape;
      if (is_column_) shape.erase(shape.begin() + 1);
      if (elements_.size() != element_count(shape)) throw NotRun();
      return elements_.finish(shape);
    }

   private:
    ArrayType type_;
    bool is_column_;
    GrowingArray elements_;
    std::int64_t rows_ = 0;
  };

  std::int64_t room_;
  std::int64_t turns_ = 0;
  ops::Value first_;
  std::deque<Part> parts_;
  std::vector<ops::Vocabulary> vocabularies_;
};

/// Adds the turn to a message's cause.
Error in_turn(const Error& error, std::string_view turn) {
  std::string message = error.what();
  message.insert(std::min({message.find("; "), message.find('\n'), message.size()}),
                 fmt::format(" in {}", turn));
  return Error(error.status(), message).at(error.where()).in_stage(error.stage());
}

/// Lowers the body once where it can, and otherwise turn by turn.
template <class Once, class TurnByTurn>
Lowered once_or_by_turn(const Frame& frame, const Once& once, const TurnByTurn& by_turn) {
  const std::size_t first_stage = frame.graph().stages.size();
  const StageCounts before = frame.counts();
  try {
    return once();
  } catch (const DependsOnTurn&) {
    frame.draft.cutter.require_outermost(frame.block);
  }
  return by_turn([&, first_stage](std::int64_t count) {
    frame.counts() = before;
    return Cutter::Turn(frame.draft.cutter, first_stage, count);
  });
}

/// A body that never runs still has dtypes and ranks, for which stand-ins serve.
template <class Action>
auto with_stand_in(Cutter& cutter, const Action& action) {
  const std::optional<std::int64_t> before = cutter.stand_in;
  for (std::size_t attempt = 0;; ++attempt) {
    cutter.stand_in = before.value_or(stand_ins.at(attempt));
    try {
      auto result = action();
      cutter.stand_in = before;
      return result;
    } catch (const Error&) {
      cutter.stand_in = before;
      if (before || attempt + 1 == stand_ins.size()) throw;
    }
  }
}

// ---- each

class EachLowering {
 public:
  EachLowering(const job::Stage& stage, const Frame& frame) : stage_(stage), frame_(frame) {
    for (const job::Named& entry : stage.each) add_entry(entry);
  }

  Lowered lower() {
    const auto once = [&] { return as_one_node(); };
    const Lowered joined = count_ == 0 ? with_stand_in(frame_.draft.cutter, once)
                                       : once_or_by_turn(frame_, once, [&](const auto& begin_turn) {
                                           return item_by_item(begin_turn);
                                         });
    Lowered named;
    for (Result result : joined.results) {
      name_files(result.value);
      named.add(result.name, result.value, result.is_record);
    }
    return named;
  }

 private:
  /// The entries advance together, so all must have the first one's number of items.
  void add_entry(const job::Named& entry) {
    const ops::Value& whole = wholes_.emplace_back(frame_.read(entry.formula, ops::as_arrays));
    for (const ir::ArrayId array : ops::arrays_of(whole)) {
      const Shape shape = frame_.type_of(array).shape;
      if (shape.empty()) {
        throw invalid("'each' runs over a first axis, and '{}' is a scalar; arange(n) counts to n",
                      entry.name.text)
            .at(entry.formula.where);
      }
      if (arrays_.empty()) count_ = shape.front();
      if (shape.front() != count_) {
        throw invalid(
            "the entries of 'each' advance together, but the first has {} items and '{}' has {}",
            count_, entry.name.text, shape.front())
            .at(entry.formula.where);
      }
      arrays_.push_back(array);
    }
  }

  /// Those of the first entry, where that is a glob with a file for each item.
  [[nodiscard]] const std::vector<std::string>* stems() const {
    const auto found = frame_.draft.stems.find(arrays_.front());
    return found != frame_.draft.stems.end() && std::ssize(*found->second) == count_
               ? found->second.get()
               : nullptr;
  }

  void name_files(ops::Value& value) const {
    if (stems() == nullptr) return;
    ops::Context context = frame_.context();
    for_each_part(value, [&](ops::Value& part) {
      if (part.table() == nullptr) return;
      if (part.table()->find("file") != nullptr)
        throw invalid("the joined table gains the column 'file', and has one already; rename that");
      put_first(
          part, "file",
          {ops::text_from(ops::to_array(part.table()->items[0], context), *stems(), context)});
    });
  }

  /// `items` has one array for each of arrays_.
  std::vector<Result> lower_item(std::span<const ir::ArrayId> items, const ir::Varying& index,
                                 ir::Block& block) {
    Scope scope(&frame_.scope);
    for (std::size_t i = 0; i < wholes_.size(); ++i) {
      ops::Value item = ops::with_arrays(wholes_[i], items);
      items = items.subspan(ops::arrays_of(item).size());
      for_each_part(item, [](ops::Value& part) {
        if (part.table() != nullptr) std::get<ops::Record>(part.content).is_table = false;
      });
      scope.define(stage_.each[i].name, "an item", std::move(item));
    }
    scope.define(stage_.item_counter, "the counter", ops::weak_value(index));
    Frame inner = frame_.within(scope, block);
    inner.inheritance.items.emplace_back(index, count_);
    std::vector<Result> results = lower_body(stage_, inner).results;
    ops::Context context = inner.context();
    for (Result& result : results)
      result.value = yield_of(result.value, stage_.item_counter.text, index, context);
    return results;
  }

  Lowered as_one_node() {
    ir::Graph& graph = frame_.graph();
    ir::Each each{.count = count_, .counter = graph.counter_count++};
    std::vector<ir::ArrayId> items;
    for (const ir::ArrayId whole : arrays_) {
      ArrayType type = frame_.type_of(whole);
      type.shape.erase(type.shape.begin());
      each.items.push_back({whole, items.emplace_back(graph.add_array(std::move(type)))});
    }
    const std::vector<Result> results =
        lower_item(items, ir::Varying(ir::Counter{each.counter, count_}), each.body);
    std::vector<ir::ArrayId> all;
    std::vector<std::vector<ir::ArrayId>> stacks;
    for (const Result& result : results) {
      stacks.emplace_back();
      for (const ir::ArrayId yield : ops::arrays_of(result.value)) {
        each.yields.push_back(yield);
        stacks.back().push_back(
            all.emplace_back(graph.add_array(stack_type(frame_.type_of(yield), count_))));
      }
    }
    frame_.block.push_back({std::move(each), std::move(all), frame_.stage});
    ops::Context context = frame_.context();
    Lowered lowered;
    for (std::size_t i = 0; i < results.size(); ++i) {
      lowered.add(results[i].name, joined_yields(results[i].value, stacks[i], context),
                  results[i].is_record);
    }
    return lowered;
  }

  /// The items arrive as any delivery does, so a stack of files is read while they are worked on.
  template <class BeginTurn>
  Lowered item_by_item(const BeginTurn& begin_turn) {
    Cutter& cutter = frame_.draft.cutter;
    ops::Context context = frame_.context();
    std::vector<Result> results;
    std::deque<YieldCollector> collectors;
    const std::int64_t room = cutter.room();
    const auto run_item = [&](std::int64_t index, std::int64_t row,
                              std::span<const HostArray> rows) {
      Cutter::Turn turn = begin_turn(count_);
      std::vector<ir::ArrayId> items;
      for (const HostArray& whole : rows) {
        const ArrayType type{whole.dtype(), {whole.shape().begin() + 1, whole.shape().end()}};
        items.push_back(add_stored(
            {HostArray(type, whole.block(), whole.offset() + row * type.count())}, context));
      }
      results = lower_item(items, Integer{index}, frame_.block);
      std::vector<Request> requests;
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (collectors.size() == i) collectors.emplace_back(room / std::ssize(results));
        collectors[i].add(results[i].value, requests, context);
      }
      turn.finish(requests, context);
    };
    ItemSink sink([&](std::int64_t index, std::int64_t row, std::span<const HostArray> rows) {
      try {
        run_item(index, row, rows);
      } catch (const Error& error) {
        throw in_turn(error, fmt::format("item {}{}", index,
                                         stems() == nullptr ? "" : " (" + (*stems())[index] + ")"));
      }
    });
    cutter.run_around({arrays_, &sink}, context);
    if (results.empty()) throw NotRun();
    Lowered lowered;
    for (std::size_t i = 0; i < results.size(); ++i)
      lowered.add(results[i].name, collectors[i].finish(context), results[i].is_record);
    frame_.description().batching = "item by item: a size in it depends on the item";
    return lowered;
  }

  class ItemSink final : public Sink {
   public:
    using Action =
        std::function<void(std::int64_t index, std::int64_t row, std::span<const HostArray>)>;
    explicit ItemSink(Action action) : action_(std::move(action)) {}
    void take(std::int64_t first_row, std::span<const HostArray> rows) override {
      for (std::int64_t row = 0; row < rows[0].shape()[0]; ++row)
        action_(first_row + row, row, rows);
    }

   private:
    Action action_;
  };

  const job::Stage& stage_;
  const Frame& frame_;
  std::vector<ops::Value> wholes_;
  std::vector<ir::ArrayId> arrays_;  ///< of all wholes
  std::int64_t count_ = 0;
};

// ---- repeat

/// A state keeps its type. Only a plain number bends to it, or it to a scalar where it began as a
/// plain number, and never from float to integer.
ir::ArrayId next_state(const ops::Value& value, const std::string& name, const ArrayType& type,
                       bool began_weak, ops::Context& context) {
  if (ops::is_weak(value) && ops::weak_kind(value) <= ops::kind_of(type.dtype)) {
    return ops::fit_array(value, type, context);
  }
  const ir::ArrayId array = ops::to_array(value, context);
  const ArrayType next = context.type_of(array);
  if (next == type) return array;
  if (next.shape != type.shape) {
    throw invalid(
        "the state '{}' is {}, but its update is {}; a state keeps its shape, so start it "
        "from an array of the final one",
        name, to_text(type), to_text(next));
  }
  if (began_weak && ops::kind_of(next.dtype) <= ops::kind_of(type.dtype)) {
    return ops::cast_array({ops::Array{array}}, type.dtype, context);
  }
  throw invalid(
      "the state '{}' is {}, but its update is {}; a state keeps its dtype, so write "
      "{}(...) around the update, or {}(...) around the first value",
      name, to_text(type), to_text(next), name_of(type.dtype), name_of(next.dtype));
}

/// The same for a state that may be complex, with an array for each part.
std::vector<ir::ArrayId> next_arrays(const ops::Value& value, const std::string& name,
                                     const ops::Value& current, bool began_weak,
                                     ops::Context& context) {
  const ArrayType type = ops::visible_type(current, context);
  const ops::Value update = ops::needs_planes(value) ? ops::numeric_from(value, context) : value;
  if (!current.is<ops::Complex>() && !update.is<ops::Complex>())
    return {next_state(update, name, type, began_weak, context)};
  const ops::Value numeric = ops::numeric_from(update, context);
  const ArrayType next = ops::visible_type(numeric, context);
  const bool is_weak = ops::is_weak(ops::real_of(numeric));
  if (!current.is<ops::Complex>() ||
      (next != type && !is_weak && !(began_weak && next.shape == type.shape))) {
    throw invalid(
        "the state '{}' is {}, but its update is {}; a state keeps its type, so write {}(...) "
        "around a first value of that shape",
        name, to_text(type), to_text(next), name_of(next.dtype));
  }
  std::vector<ir::ArrayId> planes = ops::arrays_of(ops::cast_value(numeric, type.dtype, context));
  for (ir::ArrayId& plane : planes)
    plane = ops::fit_array({ops::Array{plane}}, {part_dtype(type.dtype), type.shape}, context);
  return planes;
}

ir::ArrayId stop_condition(const ops::Value& value, ops::Context& context) {
  const ir::ArrayId array = ops::to_array(value, context);
  const ArrayType type = context.type_of(array);
  if (type.dtype == DType::boolean && type.count() == 1) return array;
  throw invalid("'until' must be one true or false value, not {}; {}", to_text(type),
                type.dtype == DType::boolean ? "wrap it in all(...) or any(...)"
                                             : "compare it, as in 'change < 1e-6'");
}

/// The greatest value of a `repeat` that depends on `index`. Nothing where there are too many to
/// try.
std::optional<std::int64_t> most_passes(const ir::Varying& repeat, std::uint32_t counter_count) {
  constexpr std::int64_t most_tried = 1 << 22;
  Shape counts;
  Integer total = 1;
  for (const ir::Counter& counter : repeat.counters()) {
    if ((total *= counts.emplace_back(counter.count)) > most_tried) return std::nullopt;
  }
  const ir::Varying harmless = ir::or_zero(repeat);
  std::vector<std::int64_t> counters(counter_count);
  Integer most = 0;
  for (std::int64_t position = 0; position < total; ++position) {
    const Shape index = unravel(position, counts);
    for (std::size_t i = 0; i < index.size(); ++i) counters[repeat.counters()[i].id] = index[i];
    most = std::max(most, ir::whole_of(harmless.at(counters)));
  }
  return static_cast<std::int64_t>(most);
}

class LoopLowering {
 public:
  LoopLowering(const job::Loop& loop, const job::Text& counter, const Frame& frame)
      : loop_(loop), counter_(counter), frame_(frame), cutter_(frame.draft.cutter) {
    frame.read(loop.repeat, [&](const ops::Value& value, ops::Context& context) {
      read_repeat(value, context);
    });
    for (const job::Named& state : loop.states) {
      forms_.items.push_back(
          frame.read(state.formula, [&](const ops::Value& value, ops::Context& context) {
            began_weak_.push_back(ops::is_weak(ops::real_of(value)));
            return ops::as_arrays(ops::numeric_from(value, context), context);
          }));
    }
    initial_ = ops::arrays_of({forms_});
    for (const job::Record& record : loop.records) {
      periods_.push_back(record.every ? frame.read(*record.every, "'every'", ops::to_count) : 1);
      if (periods_.back() == 0) throw invalid("'every' is at least 1").at(record.every->where);
    }
  }

  Lowered lower() {
    const auto once = [&] { return as_one_node(); };
    if (passes_ == 0) return with_stand_in(cutter_, once);
    return once_or_by_turn(frame_, once,
                           [&](const auto& begin_turn) { return pass_by_pass(begin_turn); });
  }

 private:
  struct Pass {
    std::vector<ir::ArrayId> next;
    ir::ArrayId until = ir::none;
    std::vector<ops::Value> records;
  };

  void read_repeat(const ops::Value& value, ops::Context& context) {
    if (const auto* repeat = value.as<ir::Varying>()) {
      const ir::Varying whole = ir::converted(*repeat, ir::NumberKind::integer);
      limit_ = ir::required(
          whole, ir::within(whole, 0, max_elements) & ir::compute(FLOWRUN_OP_EQ, whole, *repeat),
          "'repeat' must be a whole number from 0 up, not {}", {*repeat});
      if (const auto most = most_passes(limit_, context.graph.counter_count)) {
        passes_ = *most;
        return;
      }
      limit_ = {};
    }
    passes_ = ops::to_count(value, "'repeat'", context);
  }

  void define_states(const std::vector<ir::ArrayId>& states, Scope& scope) const {
    const std::vector<ops::Value> values = states_over(states);
    for (std::size_t i = 0; i < values.size(); ++i)
      scope.define(loop_.states[i].name, "a state", values[i]);
  }

  [[nodiscard]] std::vector<ops::Value> states_over(const std::vector<ir::ArrayId>& arrays) const {
    return ops::with_arrays({forms_}, arrays).as<ops::Record>()->items;
  }

  Pass lower_pass(const std::vector<ir::ArrayId>& current, const ir::Varying& index,
                  ir::Block& block) {
    Scope scope(&frame_.scope);
    scope.define(counter_, "the counter", ops::weak_value(index));
    define_states(current, scope);
    Frame inner = frame_.within(scope, block);
    inner.inheritance.passes.push_back(index);
    lower_inner_stages(loop_.stages, inner, scope);
    ops::Record next{.items = states_over(current)};
    for (const job::Named& update : loop_.updates) {
      const auto is_updated = [&](const job::Named& state) {
        return state.name.text == update.name.text;
      };
      const auto i = std::ranges::find_if(loop_.states, is_updated) - loop_.states.begin();
      ops::Value& state = next.items[i];
      state =
          ops::with_arrays(state, inner.read(update.formula, [&](const auto& value, auto& context) {
            return next_arrays(value, update.name.text, state, began_weak_[i], context);
          }));
    }
    Pass pass{ops::arrays_of({next})};
    if (loop_.until) pass.until = inner.read(*loop_.until, stop_condition);
    for (const job::Record& record : loop_.records) {
      pass.records.push_back(
          inner.read(record.value, [&](const ops::Value& value, ops::Context& context) {
            return yield_of(value, counter_.text, index, context);
          }));
    }
    return pass;
  }

  [[nodiscard]] std::int64_t records_in(std::int64_t passes, std::size_t record) const {
    return passes == 0 ? 0 : (passes - 1) / periods_[record] + 1;
  }

  /// Takes a record's values from the run, and counts them.
  class RecordSink final : public Sink {
   public:
    RecordSink(DType dtype, std::int64_t room) : elements(dtype, room) {}
    void take(std::int64_t first_row, std::span<const HostArray> rows) override {
      elements.take(first_row, rows);
      count = first_row + 1;
    }

    GrowingArray elements;
    std::int64_t count = 0;
  };

  Lowered as_one_node() {
    ir::Graph& graph = frame_.graph();
    ir::Loop node{.passes = passes_,
                  .counter = graph.counter_count++,
                  .may_exhaust = loop_.may_exhaust,
                  .limit = limit_};
    std::vector<ir::ArrayId> current;
    for (const ir::ArrayId initial : initial_) {
      frame_.draft.known.states.insert(
          current.emplace_back(graph.add_array(frame_.type_of(initial))));
    }
    const Pass pass =
        lower_pass(current, ir::Varying(ir::Counter{node.counter, passes_}), node.body);
    node.until = pass.until;
    std::vector<ir::ArrayId> results;
    for (std::size_t i = 0; i < current.size(); ++i) {
      node.states.push_back({initial_[i], current[i], pass.next[i]});
      results.push_back(graph.add_array(frame_.type_of(current[i])));
    }
    const std::vector<ir::ArrayId> states = results;

    // A record of a known, small size is stacked where the loop runs. Any other goes to the host.
    const bool is_counted = passes_ == 0 || (!loop_.until && !limit_);
    std::vector<std::vector<ir::ArrayId>> stacks(pass.records.size());
    std::vector<std::function<void(ops::Context&)>> on_host;
    for (std::size_t i = 0; i < pass.records.size(); ++i) {
      const std::int64_t count = records_in(passes_, i);
      for (const ir::ArrayId value : ops::arrays_of(pass.records[i])) {
        const ArrayType type = frame_.type_of(value);
        if (is_counted && Integer{count} * type.bytes() <= cutter_.largest_record()) {
          node.records.push_back({value, periods_[i]});
          stacks[i].push_back(results.emplace_back(graph.add_array(stack_type(type, count))));
          continue;
        }
        const auto sink = std::make_shared<RecordSink>(
            type.dtype, std::min(cutter_.room(), cutter_.largest_record()));
        node.records.push_back({value, periods_[i], sink});
        on_host.emplace_back([&, i, type, sink, count,
                              place = stacks[i].size()](ops::Context& context) {
          stacks[i][place] =
              cutter_.stand_in
                  ? cutter_.placeholder(stack_type(type, is_counted ? count : *cutter_.stand_in),
                                        context)
                  : add_stored(sink->elements.finish(stack_type(type, sink->count).shape), context);
        });
        stacks[i].push_back(ir::none);
      }
    }
    if (!on_host.empty() && !cutter_.stand_in) cutter_.require_outermost(frame_.block);
    frame_.block.push_back({std::move(node), std::move(results), frame_.stage});
    ops::Context context = frame_.context();
    if (!on_host.empty() && !cutter_.stand_in) {
      ArrayKeeper keeper(frame_.type_of(states[0]), max_elements);
      cutter_.run({{{states[0]}, &keeper}}, context);
      static_cast<void>(keeper.finish());
    }
    for (const auto& finish : on_host) finish(context);
    std::vector<ops::Value> records;
    for (std::size_t i = 0; i < stacks.size(); ++i)
      records.push_back(joined_yields(pass.records[i], stacks[i], context));
    return results_of(states, std::move(records));
  }

  template <class BeginTurn>
  Lowered pass_by_pass(const BeginTurn& begin_turn) {
    ops::Context context = frame_.context();
    std::vector<StoredArray> states;
    std::deque<YieldCollector> collectors;
    for (std::size_t i = 0; i < periods_.size(); ++i)
      collectors.emplace_back(cutter_.room() / std::ssize(periods_));
    const auto current_states = [&] {
      std::vector<ir::ArrayId> arrays = initial_;
      for (std::size_t i = 0; i < states.size(); ++i) arrays[i] = add_stored(states[i], context);
      return arrays;
    };
    bool has_settled = false;
    std::int64_t index = 0;
    for (; index < passes_ && !has_settled; ++index) try {
        Cutter::Turn turn = begin_turn(loop_.until ? 1 : passes_);
        Pass pass = lower_pass(current_states(), Integer{index}, frame_.block);
        if (loop_.until) pass.next.push_back(pass.until);
        std::vector<Request> requests;
        std::deque<ArrayKeeper> keepers;
        for (const ir::ArrayId next : pass.next)
          requests.push_back({{next}, &keepers.emplace_back(frame_.type_of(next), max_elements)});
        for (std::size_t i = 0; i < periods_.size(); ++i) {
          if (index % periods_[i] == 0) collectors[i].add(pass.records[i], requests, context);
        }
        turn.finish(requests, context);
        has_settled = loop_.until && ir::is_true(keepers.back().finish().held.at(0));
        states.clear();
        for (std::size_t i = 0; i < initial_.size(); ++i) states.push_back(keepers[i].finish());
      } catch (const Error& error) {
        throw in_turn(error, fmt::format("pass {}", index));
      }
    frame_.description().iterations = frame_.description().iterations.value_or(0) + index;
    if (loop_.until && !has_settled && !loop_.may_exhaust) {
      throw wrong(
          "`until` never held in {} passes; raise `repeat`, or add `exhausted: ok` to accept the "
          "last state",
          passes_);
    }
    std::vector<ops::Value> records;
    records.reserve(collectors.size());
    for (YieldCollector& collector : collectors) records.push_back(collector.finish(context));
    return results_of(current_states(), std::move(records));
  }

  /// With the value for the final states after those of the passes.
  ops::Value with_last(const ops::Value& stack, const job::Record& record,
                       const std::vector<ir::ArrayId>& states) const {
    Scope scope(&frame_.scope);
    define_states(states, scope);
    constexpr std::string_view noun =
        "part of a pass, and 'last' is for the states after the last one";
    scope.declare(counter_, noun);
    for (const job::Stage& stage : loop_.stages) scope.declare(stage.name, noun);
    return frame_.within(scope, frame_.block)
        .read(record.value, [&](const ops::Value& value, ops::Context& context) {
          return ops::expand("concatenate((passes, last[None]))",
                             {{"passes", stack}, {"last", value}}, context);
        });
  }

  [[nodiscard]] Lowered results_of(const std::vector<ir::ArrayId>& states,
                                   std::vector<ops::Value> records) const {
    Lowered lowered;
    const std::vector<ops::Value> values = states_over(states);
    for (std::size_t i = 0; i < values.size(); ++i)
      lowered.add(loop_.states[i].name.text, values[i]);
    for (std::size_t i = 0; i < records.size(); ++i) {
      const job::Record& record = loop_.records[i];
      lowered.add(record.name.text,
                  record.keeps_last ? with_last(records[i], record, states) : std::move(records[i]),
                  true);
    }
    return lowered;
  }

  const job::Loop& loop_;
  const job::Text& counter_;
  const Frame& frame_;
  Cutter& cutter_;
  std::int64_t passes_ = 0;  ///< the most
  ir::Varying limit_;
  ops::Record forms_;  ///< the states, over their first arrays
  std::vector<ir::ArrayId> initial_;
  std::vector<bool> began_weak_;
  std::vector<std::int64_t> periods_;  ///< of the records
};

}  // namespace

Lowered lower_each(const job::Stage& stage, const Frame& frame) {
  return EachLowering(stage, frame).lower();
}

Lowered lower_loop(const job::Loop& loop, const job::Text& counter, const Frame& frame) {
  return LoopLowering(loop, counter, frame).lower();
}

}  // namespace flowrun::graph
