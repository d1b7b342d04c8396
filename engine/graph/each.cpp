// `each`. Where its items have sizes of their own, the stages before the first such size still run
// for all items together, and only the rest runs item by item.
#include <algorithm>
#include <set>

#include "graph/order.hpp"
#include "graph/turns.hpp"
#include "ops/functions/complex.hpp"
#include "ops/masked.hpp"

namespace flowrun::graph {
namespace {

/// Calls an action for each row of a delivery, with the row of each array.
class ItemSink final : public Sink {
 public:
  using Action = std::function<void(std::int64_t index, std::span<const HostArray> item)>;
  explicit ItemSink(Action action) : action_(std::move(action)) {}

  void take(std::int64_t first_row, std::span<const HostArray> rows) override {
    for (std::int64_t row = 0; row < rows[0].shape()[0]; ++row) {
      std::vector<HostArray> item;
      for (const HostArray& whole : rows) {
        const ArrayType type{whole.dtype(), {whole.shape().begin() + 1, whole.shape().end()}};
        item.emplace_back(type, whole.block(), whole.offset() + row * type.count());
      }
      action_(first_row + row, item);
    }
  }

 private:
  Action action_;
};

/// One stage of a group that runs item by item.
struct Step {
  enum class Way : std::uint8_t {
    lowered,  ///< for each item
    handed,   ///< it has run for all items, and each gets its own results
    done,     ///< it has run for all items, and none needs its results
  };
  const job::Stage* stage = nullptr;
  Way way = Way::lowered;
  std::vector<Result> results;  ///< as they are in the body for all items
};

class EachLowering {
 public:
  EachLowering(const job::Stage& stage, const Frame& frame) : stage_(stage), frame_(frame) {
    for (const job::Named& entry : stage.each) add_entry(entry);
  }

  Lowered lower() {
    const Lowered joined = once_or_by_turn(
        frame_, count_, [&] { return as_one_node(); }, [&] { return item_by_item(); });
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

  /// Defines the entries and the counter, and takes their arrays from the front of `items`.
  Frame begin_item(std::span<const ir::ArrayId>& items, const ir::Varying& index, Scope& scope,
                   ir::Block& block) const {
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
    return inner;
  }

  [[nodiscard]] std::vector<Result> yields_of(Lowered lowered, const ir::Varying& index,
                                              const Frame& inner) const {
    ops::Context context = inner.context();
    for (Result& result : lowered.results)
      result.value = yield_of(result.value, stage_.item_counter.text, index, context);
    return std::move(lowered.results);
  }

  /// A node with an empty body, and the frame in which that is lowered.
  Frame begin_node(ir::Each& each, Scope& scope) const {
    ir::Graph& graph = frame_.graph();
    each = {.count = count_, .counter = graph.counter_count++};
    std::vector<ir::ArrayId> currents;
    for (const ir::ArrayId whole : arrays_) {
      ArrayType type = frame_.type_of(whole);
      type.shape.erase(type.shape.begin());
      each.items.push_back({whole, currents.emplace_back(graph.add_array(std::move(type)))});
    }
    std::span<const ir::ArrayId> items = currents;
    return begin_item(items, ir::Varying(ir::Counter{each.counter, count_}), scope, each.body);
  }

  /// Appends the node, and returns the stacks of the results' arrays.
  std::vector<ir::ArrayId> end_node(ir::Each& each, const std::vector<Result>& results) const {
    std::vector<ir::ArrayId> stacks;
    for (const Result& result : results) {
      for (const ir::ArrayId yield : ops::arrays_of(result.value)) {
        each.yields.push_back(yield);
        stacks.push_back(frame_.graph().add_array(stack_type(frame_.type_of(yield), count_)));
      }
    }
    if (!stacks.empty()) frame_.block.push_back({std::move(each), stacks, frame_.stage});
    return stacks;
  }

  Lowered as_one_node() {
    ir::Each each;
    Scope scope(&frame_.scope);
    const Frame inner = begin_node(each, scope);
    std::vector<Result> results;
    {
      const Cutter::Items items(frame_.draft.cutter, each, frame_.stage, frame_.block);
      results = yields_of(lower_body(stage_, inner), inner.inheritance.items.back().first, inner);
    }
    const std::vector<ir::ArrayId> stacks = end_node(each, results);
    Lowered lowered;
    for (auto next = stacks.begin(); const Result& result : results) {
      const auto first = std::exchange(next, next + std::ssize(ops::arrays_of(result.value)));
      lowered.add(result.name, joined_yields(result.value, {first, next}, frame_),
                  result.is_record);
    }
    return lowered;
  }

  // ---- Item by item

  /// Whether an item loses nothing by getting the value as arrays. Plain numbers would be lost, and
  /// so would elements that are known before the run, such as a filter's weights.
  [[nodiscard]] bool can_be_handed(ops::Value value) const {
    bool is_plain = false;
    for_each_part(value, [&](const ops::Value& part) {
      is_plain |= ops::is_weak(ops::real_of(part)) || ops::arrays_of(part).empty();
    });
    const ops::KnownArrays& known = frame_.draft.known;
    return !is_plain && std::ranges::none_of(ops::arrays_of(value), [&](ir::ArrayId array) {
      return known.values.contains(array) || known.recipes.contains(array) ||
             frame_.type_of(array).shape.size() == max_rank;
    });
  }

  /// Lowers the first steps into the body, up to one that needs a size, and returns their number.
  std::size_t lower_before_cut(std::vector<Step>& steps, const Frame& inner, Scope& scope) const {
    for (const Step& step : steps) scope.declare(step.stage->name, "a stage");
    for (std::size_t place = 0; place < steps.size(); ++place) {
      const std::size_t first_stage = frame_.graph().stages.size();
      try {
        steps[place].results = lower_stage(*steps[place].stage, inner).results;
        scope[steps[place].stage->name.text].results = steps[place].results;
      } catch (const DependsOnTurn&) {
        std::erase_if(inner.block, [&](const ir::Node& node) { return node.stage >= first_stage; });
        frame_.graph().stages.resize(first_stage);
        return place;
      }
    }
    return steps.size();
  }

  /// Chooses the way of each step, and returns the stacks that are handed to the items.
  std::vector<ir::ArrayId> batch_before_cut(const job::Group& group,
                                            std::vector<Step>& steps) const {
    const std::size_t first_stage = frame_.graph().stages.size();
    ir::Each each;
    Scope outer(&frame_.scope);
    Scope scope(&outer);
    const Frame inner = begin_node(each, outer).within(scope, each.body);
    const std::size_t batched = lower_before_cut(steps, inner, scope);

    std::set<std::string> of_item;
    for (const job::Named& entry : stage_.each) of_item.insert(entry.name.text);
    for (const Step& step : steps) {
      const auto is_of_item = [&](const std::string& name) { return of_item.contains(name); };
      if (std::ranges::any_of(names_read(*step.stage), is_of_item))
        of_item.insert(step.stage->name.text);
    }
    std::set<std::string> wanted;
    const auto want = [&](const std::vector<std::string>& names) {
      wanted.insert(names.begin(), names.end());
    };
    for (const job::Named& result : group.results) want(names_read(result.formula));
    std::vector<Result> handed;
    for (std::size_t place = steps.size(); place-- > 0;) {
      Step& step = steps[place];
      const std::string& name = step.stage->name.text;
      const auto is_arrays = [&](const Result& result) { return can_be_handed(result.value); };
      if (place < batched && !wanted.contains(name)) {
        step.way = Step::Way::done;
      } else if (place < batched && of_item.contains(name) &&
                 std::ranges::all_of(step.results, is_arrays)) {
        step.way = Step::Way::handed;
        handed.insert(handed.begin(), step.results.begin(), step.results.end());
      } else {
        want(names_read(*step.stage));
      }
    }
    if (handed.empty()) {
      for (Step& step : steps) step.way = Step::Way::lowered;
      frame_.graph().stages.resize(first_stage);
    }
    return end_node(each, handed);
  }

  /// `handed` has the arrays of those steps, in order.
  static Lowered lower_steps(const job::Group& group, const std::vector<Step>& steps,
                             std::span<const ir::ArrayId> handed, const Frame& frame) {
    Scope scope(&frame.scope);
    const Frame inner = frame.within(scope, frame.block);
    ops::Context context = inner.context();
    for (const Step& step : steps) scope.declare(step.stage->name, "a stage");
    for (const Step& step : steps) {
      std::vector<Result>& results = scope[step.stage->name.text].results;
      if (step.way == Step::Way::lowered) results = lower_stage(*step.stage, inner).results;
      if (step.way != Step::Way::handed) continue;
      results = step.results;
      for (Result& result : results) {
        result.value = ops::with_arrays(result.value, handed);
        handed = handed.subspan(ops::arrays_of(result.value).size());
        for_each_part(result.value, [&](ops::Value& part) {
          if (const auto* masked = part.as<ops::Masked>()) part = ops::pick_rows(*masked, context);
        });
      }
    }
    return lower_returns(group, inner);
  }

  /// The items arrive as any delivery does, so a stack of files is read while they are worked on.
  Lowered item_by_item() {
    Cutter& cutter = frame_.draft.cutter;
    const auto* group = std::get_if<job::Group>(&stage_.body);
    std::vector<Step> steps;
    std::vector<ir::ArrayId> delivered = arrays_;
    if (group != nullptr) {
      for (const std::size_t position : dependency_order({}, group->stages))
        steps.push_back({&group->stages[position]});
      const std::vector<ir::ArrayId> stacks = batch_before_cut(*group, steps);
      cutter.read_last(stacks);
      delivered.insert(delivered.end(), stacks.begin(), stacks.end());
    }

    ops::Context context = frame_.context();
    const std::size_t first_stage = frame_.graph().stages.size();
    const StageCounts counts = frame_.counts();
    std::vector<Result> results;
    std::deque<YieldCollector> collectors;
    const auto run_item = [&](const ir::Varying& index, std::span<const HostArray> item) {
      frame_.counts() = counts;
      Cutter::Turn turn(cutter, first_stage, count_);
      std::vector<ir::ArrayId> arrays;
      for (const HostArray& array : item) arrays.push_back(add_stored({array}, context));
      std::span<const ir::ArrayId> left = arrays;
      Scope scope(&frame_.scope);
      const Frame inner = begin_item(left, index, scope, frame_.block);
      results = yields_of(
          group != nullptr ? lower_steps(*group, steps, left, inner) : lower_body(stage_, inner),
          index, inner);
      std::vector<Request> requests;
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (collectors.size() == i) collectors.emplace_back(cutter.largest_stack());
        collectors[i].add(results[i].value, requests, context);
      }
      turn.finish(requests, context);
    };
    ItemSink sink([&](std::int64_t index, std::span<const HostArray> item) {
      try {
        run_item(Integer{index}, item);
      } catch (const Error& error) {
        throw in_turn(error, fmt::format("item {}{}", index,
                                         stems() == nullptr ? "" : " (" + (*stems())[index] + ")"));
      }
    });
    cutter.run_around({delivered, &sink}, context);
    if (results.empty()) throw NotRun();
    Lowered lowered;
    for (std::size_t i = 0; i < results.size(); ++i)
      lowered.add(results[i].name, collectors[i].finish(context), results[i].is_record);
    frame_.description().batching =
        delivered.size() > arrays_.size()
            ? "all items up to the first size that depends on the item, then item by item"
            : "item by item: a size in it depends on the item";
    return lowered;
  }

  const job::Stage& stage_;
  const Frame& frame_;
  std::vector<ops::Value> wholes_;
  std::vector<ir::ArrayId> arrays_;  ///< of all wholes
  std::int64_t count_ = 0;
};

}  // namespace

Lowered lower_each(const job::Stage& stage, const Frame& frame) {
  return EachLowering(stage, frame).lower();
}

}  // namespace flowrun::graph
