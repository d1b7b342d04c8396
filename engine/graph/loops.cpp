// `repeat`: states, updates, `until` and records.
#include <algorithm>

#include "graph/turns.hpp"
#include "ops/functions/complex.hpp"
#include "ops/lowering/body.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::graph {
namespace {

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

/// Arrays, or a record of them such as a kernel's structs.
ops::Value first_state(ops::Value value, ops::Context& context) {
  auto* record = std::get_if<ops::Record>(&value.content);
  if (record == nullptr) return ops::as_arrays(ops::numeric_from(value, context), context);
  for (ops::Value& item : record->items) item = first_state(std::move(item), context);
  return value;
}

/// As next_state, for a state that may be complex or a record, with an array for each part.
std::vector<ir::ArrayId> next_arrays(const ops::Value& value, const std::string& name,
                                     const ops::Value& current, bool began_weak,
                                     ops::Context& context) {
  if (const auto* record = current.as<ops::Record>()) {
    const auto* given = value.as<ops::Record>();
    if (given == nullptr || !std::ranges::is_permutation(given->names, record->names)) {
      throw invalid("the state '{}' has the parts {}, and its update needs the same", name,
                    joined(record->names));
    }
    std::vector<ir::ArrayId> arrays;
    for (const std::string& part : record->names) {
      std::ranges::copy(
          next_arrays(given->at(part), name + '.' + part, record->at(part), false, context),
          std::back_inserter(arrays));
    }
    return arrays;
  }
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

/// The stack of a record with one more yield at its end.
ops::Value appended(ops::Value stack, const ops::Value& yield, ops::Context& context) {
  auto* record = std::get_if<ops::Record>(&stack.content);
  if (record == nullptr || record->is_table) {
    return ops::expand(
        record == nullptr ? "concatenate((passes, last[None]))" : "concatenate((passes, last))",
        {{"passes", stack}, {"last", yield}}, context);
  }
  for (std::size_t i = 0; i < record->items.size(); ++i)
    record->items[i] = appended(record->items[i], yield.as<ops::Record>()->items[i], context);
  return stack;
}

bool has_table(ops::Value value) {
  bool found = false;
  for_each_part(value, [&](const ops::Value& part) {
    found |= part.table() != nullptr || part.is<ops::Masked>();
  });
  return found;
}

/// Whether the state's update is an assign() to the state itself, or names a stage that is.
bool is_only_assigned(const job::Loop& loop, const std::string& state) {
  using Kind = job::Expression::Kind;
  const auto name_of_entry = [](const auto& entry) { return entry.name.text; };
  const auto update = std::ranges::find(loop.updates, state, name_of_entry);
  if (update == loop.updates.end()) return false;
  const job::Expression* next = update->formula.tree.get();
  const auto stage = std::ranges::find(loop.stages, next->text, name_of_entry);
  if (next->kind == Kind::name && stage != loop.stages.end()) {
    if (const auto* formula = std::get_if<job::Formula>(&stage->body)) next = formula->tree.get();
  }
  return next->kind == Kind::call && next->text == "assign" && !next->operands.empty() &&
         next->operands[0].kind == Kind::subscript && next->operands[0].operands[0].text == state;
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
            return first_state(value, context);
          }));
    }
    initial_ = ops::arrays_of({forms_});
    for (const job::Record& record : loop.records) {
      periods_.push_back(record.every ? frame.read(*record.every, "'every'", ops::to_count) : 1);
      if (periods_.back() == 0) throw invalid("'every' is at least 1").at(record.every->where);
    }
  }

  Lowered lower() {
    return once_or_by_turn(
        frame_, passes_, [&] { return as_one_node(); }, [&] { return pass_by_pass(); });
  }

 private:
  struct Pass {
    std::vector<ir::ArrayId> next;
    ir::ArrayId until = ir::none;
    std::vector<ops::Value> records;
  };

  void read_repeat(const ops::Value& value, ops::Context& context) {
    const ir::Varying repeat = ops::to_varying(value, "'repeat'", context);
    if (repeat.fixed() == nullptr) {
      const ir::Varying whole = ir::converted(repeat, ir::NumberKind::integer);
      limit_ = ir::required(
          whole, ir::within(whole, 0, max_elements) & ir::compute(FLOWRUN_OP_EQ, whole, repeat),
          "'repeat' must be a whole number from 0 up, not {}", {repeat});
      if (const auto bounds = ops::bounds_of(limit_)) {
        passes_ = static_cast<std::int64_t>(bounds->high);
        return;
      }
      limit_ = {};
    }
    passes_ = ops::to_count(ops::weak_value(repeat), "'repeat'", context);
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
    for (auto state = loop_.states.begin(); const ops::Value& value : states_over(current)) {
      if (!is_only_assigned(loop_, (state++)->name.text)) continue;
      for (const ir::ArrayId array : ops::arrays_of(value))
        frame_.draft.known.assigned_states.insert(array);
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
    // The rows that `last` adds to a table have the number of passes as their index.
    ops::Value passes_made = ops::weak_value(limit_ ? limit_ : Integer{passes_});
    for (std::size_t i = 0; i < pass.records.size() && loop_.until; ++i) {
      if (!loop_.records[i].keeps_last || !has_table(pass.records[i])) continue;
      ops::Context outside = frame_.context();
      const Frame inner = frame_.within(frame_.scope, node.body);
      ops::Context inside = inner.context();
      const ir::Varying index(ir::Counter{node.counter, passes_});
      node.states.push_back({ops::to_array(ops::integer_value(0), outside),
                             graph.add_array({DType::int64}),
                             ops::to_array(ops::weak_value(index + Integer{1}), inside)});
      passes_made = {ops::Array{results.emplace_back(graph.add_array({DType::int64}))}};
      break;
    }

    // A record of a known, small size is stacked where the loop runs. Any other goes to the host.
    const bool is_counted = passes_ == 0 || (!loop_.until && !limit_);
    std::vector<std::vector<ir::ArrayId>> stacks(pass.records.size());
    std::vector<std::function<void(ops::Context&)>> on_host;
    for (std::size_t i = 0; i < pass.records.size(); ++i) {
      const std::int64_t count = records_in(passes_, i);
      for (const ir::ArrayId value : ops::arrays_of(pass.records[i])) {
        const ArrayType type = frame_.type_of(value);
        if (is_counted && Integer{count} * type.bytes() <= cutter_.largest_stack()) {
          node.records.push_back({value, periods_[i]});
          stacks[i].push_back(results.emplace_back(graph.add_array(stack_type(type, count))));
          continue;
        }
        const auto sink =
            std::make_shared<RecordSink>(type.dtype, is_counted ? 0 : cutter_.largest_stack() / 4);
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
      records.push_back(joined_yields(pass.records[i], stacks[i], frame_));
    return results_of(states, std::move(records), passes_made);
  }

  Lowered pass_by_pass() {
    const std::size_t first_stage = frame_.graph().stages.size();
    const StageCounts counts = frame_.counts();
    ops::Context context = frame_.context();
    std::vector<StoredArray> states;
    std::deque<YieldCollector> collectors;
    for (std::size_t i = 0; i < periods_.size(); ++i)
      collectors.emplace_back(cutter_.largest_stack() / std::ssize(periods_));
    const auto current_states = [&] {
      std::vector<ir::ArrayId> arrays = initial_;
      for (std::size_t i = 0; i < states.size(); ++i) arrays[i] = add_stored(states[i], context);
      return arrays;
    };
    bool has_settled = false;
    std::int64_t index = 0;
    for (; index < passes_ && !has_settled; ++index) try {
        frame_.counts() = counts;
        Cutter::Turn turn(cutter_, first_stage, loop_.until ? 1 : passes_);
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
    return results_of(current_states(), std::move(records), ops::integer_value(index));
  }

  /// With the value for the final states after those of the passes.
  ops::Value with_last(const ops::Value& stack, const job::Record& record,
                       const std::vector<ir::ArrayId>& states,
                       const ops::Value& passes_made) const {
    Scope scope(&frame_.scope);
    define_states(states, scope);
    constexpr std::string_view noun =
        "part of a pass, and 'last' is for the states after the last one";
    scope.declare(counter_, noun);
    for (const job::Stage& stage : loop_.stages) scope.declare(stage.name, noun);
    return frame_.within(scope, frame_.block)
        .read(record.value, [&](const ops::Value& value, ops::Context& context) {
          const ir::Varying index =
              has_table(value) ? ops::to_varying(passes_made, "the passes", context) : Integer{0};
          return appended(stack, yield_of(value, counter_.text, index, context), context);
        });
  }

  [[nodiscard]] Lowered results_of(const std::vector<ir::ArrayId>& states,
                                   std::vector<ops::Value> records,
                                   const ops::Value& passes_made) const {
    Lowered lowered;
    const std::vector<ops::Value> values = states_over(states);
    for (std::size_t i = 0; i < values.size(); ++i)
      lowered.add(loop_.states[i].name.text, values[i]);
    for (std::size_t i = 0; i < records.size(); ++i) {
      const job::Record& record = loop_.records[i];
      lowered.add(record.name.text,
                  record.keeps_last ? with_last(records[i], record, states, passes_made)
                                    : std::move(records[i]),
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

Lowered lower_loop(const job::Loop& loop, const job::Text& counter, const Frame& frame) {
  return LoopLowering(loop, counter, frame).lower();
}

}  // namespace flowrun::graph
