// Runs the body of an `each` for all items at once.
#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "ir/inlining.hpp"
#include "plan/rewrites.hpp"

namespace flowrun::plan {
namespace {

/// Why an `each` runs item by item.
struct CannotBatch {
  std::string reason;
};

/// Rewrites one body. It may add arrays to the graph, and changes nothing else in it.
class ItemBatcher final : public ir::Batcher {
 public:
  ItemBatcher(const ir::Node& node, ir::Graph& graph)
      : node_(node), each_(std::get<ir::Each>(node.operation)), graph_(graph) {}

  /// The nodes that take the place of the `each`.
  ir::Block batch() {
    for (const ir::Each::Item& item : each_.items) stacks_[item.current] = item.whole;
    for (std::size_t i = 0; i < each_.yields.size(); ++i) {
      results_.emplace(each_.yields[i], node_.results[i]);
    }
    ir::Block nodes;
    batch_block(each_.body, nodes);
    block_ = &nodes;
    stage_ = node_.stage;
    for (std::size_t i = 0; i < each_.yields.size(); ++i) {
      const ir::ArrayId yield = each_.yields[i];
      if (!differs(yield) || stacks_[yield] != node_.results[i]) copy(yield, node_.results[i]);
    }
    return nodes;
  }

  /// What has become of an array of the body.
  [[nodiscard]] ir::ArrayId renamed(ir::ArrayId array) const {
    return differs(array) ? stacks_.at(array) : array;
  }

  [[nodiscard]] std::int64_t count() const override { return each_.count; }
  [[nodiscard]] bool differs(ir::ArrayId array) const override { return stacks_.contains(array); }

  ir::ArrayId stacked(ir::ArrayId array) override {
    return differs(array) ? stacks_[array] : copy(array, add_stack(array));
  }

  void add_axis(const ir::ProgramUse& use) override {
    ir::Program program = *use.program;
    if (program.extents.size() == FLOWRUN_MAX_RANK - 1) throw CannotBatch{"it has too many axes"};
    program.extents.insert(program.extents.begin(), count());
    for (ir::Access& access : program.accesses) {
      const std::int64_t stride = differs(access.array) ? graph_.arrays[access.array].count() : 0;
      access.strides.insert(access.strides.begin(), stride);
      access.array = renamed(access.array);
    }
    ir::ProgramBuilder builder(program.extents);
    ir::Copier copier(program, builder);
    for (const ir::Instruction& each : program.instructions) {
      if (each.opcode == FLOWRUN_OP_PARAM && program.params[each.immediate].reads(each_.counter)) {
        copier.replace(load_table(program.params[each.immediate], each.dtype, builder));
      } else if (ir::has_access(each) &&
                 program.accesses[each.immediate].shift.reads(each_.counter)) {
        copier.replace(read_shifted(each, program.accesses[each.immediate], copier, builder));
      } else {
        copier.copy(each);
      }
    }
    copier.finish(use);
  }

 private:
  ir::ArrayId add_stack(ir::ArrayId item) {
    ArrayType type = graph_.arrays[item];
    type.shape.insert(type.shape.begin(), count());
    if (type.shape.size() > max_rank ||
        Integer{count()} * graph_.arrays[item].count() > max_elements) {
      throw CannotBatch{"its arrays would be beyond the limits"};
    }
    return graph_.add_array(std::move(type));
  }

  ir::ArrayId copy(ir::ArrayId item, ir::ArrayId stack) {
    const ArrayType type = graph_.arrays[item];
    ir::Map map = ir::Map::copying(type.dtype, {item, 0, dense_strides(type.shape)}, type.shape);
    map.batch(*this);
    block_->push_back({std::move(map), {stack}, stage_});
    return stack;
  }

  static HostArray required_table(const ir::Varying& number, DType dtype) {
    std::optional<HostArray> table = table_of(number, dtype);
    if (!table) throw CannotBatch{"`index` takes too many values"};
    return std::move(*table);
  }

  ir::ValueId load_table(const ir::Varying& number, DType dtype, ir::ProgramBuilder& builder) {
    const HostArray table = required_table(number, dtype);
    const ir::ArrayId array = graph_.add_array(table.type());
    block_->push_back({ir::Literal{table}, {array}, stage_});
    return builder.load(dtype,
                        table_access(number, array, each_.counter, 0, builder.extents().size()));
  }

  /// `x[2 * index]` is a stride, and `x[index ** 2]` a gather.
  ir::ValueId read_shifted(const ir::Instruction& read, ir::Access access, const ir::Copier& copier,
                           ir::ProgramBuilder& builder) {
    const ir::ValueId further = copier[read.a];
    const ir::Varying shift = std::exchange(access.shift, {});
    if (const std::optional<Integer> slope = shift.slope(each_.counter)) {
      access.strides[0] += static_cast<std::int64_t>(*slope);
      const ir::Varying rest = shift.with(each_.counter, Integer{0});
      if (rest.fixed() == nullptr) access.shift = rest;
      if (rest.fixed() != nullptr)
        access.offset += static_cast<std::int64_t>(ir::whole_of(*rest.fixed()));
      return builder.access(read.opcode, read.dtype, std::move(access), further, copier[read.b]);
    }
    if (access.array == ir::none) throw CannotBatch{"it assigns at places that follow no stride"};
    const HostArray shifts = required_table(shift, DType::int64);
    const auto [lowest, highest] = std::ranges::minmax(shifts.elements<std::int64_t>());
    access.offset += lowest;
    access.span += highest - lowest;
    ir::ValueId distance = load_table(shift - Integer{lowest}, DType::int64, builder);
    if (further != ir::none) {
      distance = builder.apply(FLOWRUN_OP_ADD, distance, builder.cast(further, DType::int64));
    }
    return builder.access(FLOWRUN_OP_GATHER, read.dtype, std::move(access), distance);
  }

  [[nodiscard]] bool depends_on_item(const ir::Node& node) const {
    const auto reads_index = [&](const ir::Program* program) {
      return program->reads_counter(each_.counter);
    };
    return std::ranges::any_of(ir::operands_of(node), [&](auto array) { return differs(array); }) ||
           (node.primitive() != nullptr &&
            std::ranges::any_of(ir::programs_of(*node.primitive()), reads_index));
  }

  void batch_block(const ir::Block& body, ir::Block& into) {
    for (ir::Node node : body) {
      block_ = &into;
      stage_ = node.stage;
      if (std::holds_alternative<ir::Loop>(node.operation)) {
        batch_loop(std::move(node), into);
        continue;
      }
      if (std::holds_alternative<ir::Assign>(node.operation))
        throw CannotBatch{"it assigns in place"};
      if (std::holds_alternative<ir::Kernel>(node.operation)) {
        node = alone_in_each(std::move(node));
      } else if (ir::body_of(node) != nullptr) {
        throw CannotBatch{"an `each` inside it is not batched"};
      } else if (!depends_on_item(node)) {
        into.push_back(std::move(node));
        continue;
      } else if (!std::visit([this](auto& kind) { return kind.batch(*this); }, *node.primitive())) {
        throw CannotBatch{
            fmt::format("its {} has no form for many items", name_of(*node.primitive()))};
      }
      for (ir::ArrayId& result : node.results) result = stack_for(result);
      into.push_back(std::move(node));
    }
  }

  /// A user's kernel gets an `each` of its own, which the executor launches in batches if it can.
  ir::Node alone_in_each(ir::Node node) {
    auto& kernel = std::get<ir::Kernel>(node.operation);
    ir::KernelCall call = *kernel.call;
    ir::Each each{.count = count(), .counter = each_.counter, .yields = node.results};
    for (ir::KernelArgument& argument : call.arguments) {
      if (!differs(argument.array)) continue;
      each.items.push_back({stacks_[argument.array], graph_.add_array(argument.type)});
      argument.array = each.items.back().current;
    }
    kernel.call = std::make_shared<const ir::KernelCall>(std::move(call));
    each.body.push_back(node);
    node.operation = std::move(each);
    return node;
  }

  ir::ArrayId stack_for(ir::ArrayId result) {
    return stacks_[result] = results_.contains(result) ? results_[result] : add_stack(result);
  }

  /// A record of all items has the passes first, and each item's has to be consecutive.
  ir::Node items_first(ir::ArrayId& record) {
    const ArrayType type = graph_.arrays[record];
    const std::int64_t passes = type.shape[0];
    const std::int64_t size = type.count() / passes;
    ArrayType made = type;
    made.shape.insert(made.shape.begin() + 1, count());
    const ir::ArrayId stack = stack_for(record);
    record = graph_.add_array(made);
    return {ir::Map::copying(type.dtype, {record, 0, {size, size * count(), 1}},
                             {count(), passes, size}),
            {stack},
            stage_};
  }

  /// All items make their passes together.
  void batch_loop(ir::Node node, ir::Block& into) {
    auto& loop = std::get<ir::Loop>(node.operation);
    if (loop.limit.reads(each_.counter)) throw CannotBatch{"each item's loop has its own `repeat`"};
    if (loop.until != ir::none) throw CannotBatch{"each item's loop ends by its own `until`"};
    for (ir::Loop::State& state : loop.states) {
      state.initial = stacked(state.initial);
      state.current = stacks_[state.current] = add_stack(state.current);
    }
    const ir::StageId stage = stage_;
    ir::Block body;
    batch_block(loop.body, body);
    block_ = &body;
    stage_ = stage;
    for (ir::Loop::State& state : loop.states) state.next = stacked(state.next);
    for (ir::Loop::Record& record : loop.records) record.value = stacked(record.value);
    loop.body = std::move(body);
    ir::Block after;
    for (std::size_t i = 0; i < node.results.size(); ++i) {
      if (i < loop.states.size()) {
        node.results[i] = stack_for(node.results[i]);
      } else {
        after.push_back(items_first(node.results[i]));
      }
    }
    into.push_back(std::move(node));
    std::ranges::move(after, std::back_inserter(into));
  }

  const ir::Node& node_;
  const ir::Each& each_;
  ir::Graph& graph_;
  std::unordered_map<ir::ArrayId, ir::ArrayId> stacks_;   ///< of the arrays that differ by item
  std::unordered_map<ir::ArrayId, ir::ArrayId> results_;  ///< of the `each`, by its yields
  ir::Block* block_ = nullptr;                            ///< where new nodes go
  ir::StageId stage_ = ir::none;
};

bool runs_kernel(const ir::Node& node) {
  bool found = false;
  ir::for_each_node(*ir::body_of(node), [&](const ir::Node& inner) {
    found |= std::holds_alternative<ir::Kernel>(inner.operation);
  });
  return found;
}

void require_worth_batching(const ir::Node& node, const Rewriting& rewriting) {
  // An item this large keeps a device busy by itself, and on the CPU stays in the cache alone.
  // A scatter also clears and merges its tables, which takes a larger item to pay for.
  constexpr std::int64_t largest_on_cpu = 1 << 15;
  const bool scatters = std::ranges::any_of(
      *ir::body_of(node), [](const ir::Node& inner) { return inner.as<ir::Scatter>() != nullptr; });
  const std::int64_t largest_on_gpu = scatters ? 1 << 24 : 1 << 21;
  const Placement& placement = rewriting.placements[node.stage];
  if (ir::turns_of(node) < 2) throw CannotBatch{"it has no second item"};
  if (placement.devices().size() > 1) throw CannotBatch{"its items are shared among devices"};
  if (!rewriting.graph.stages[node.stage].fuse) throw CannotBatch{"it has `fuse: false`"};
  // Between other steps, a kernel's items are copied to and from their stacks at each launch.
  constexpr std::int64_t fewest_around_kernel = 64;
  const bool has_kernel = runs_kernel(node);
  if (has_kernel && ir::turns_of(node) < fewest_around_kernel)
    throw CannotBatch{"it runs a kernel on few items"};
  const auto require_small = [&](const std::vector<ir::ArrayId>& arrays) {
    for (const ir::ArrayId array : arrays) {
      const std::int64_t count = rewriting.graph.arrays[array].count();
      if (count == 0) throw CannotBatch{"it has an empty array"};
      if (count > (placement.is_on_cpu() || has_kernel ? largest_on_cpu : largest_on_gpu)) {
        throw CannotBatch{"each item is enough work by itself"};
      }
    }
  };
  for (const ir::Each::Item& item : std::get<ir::Each>(node.operation).items) {
    require_small({item.current});
  }
  require_small(ir::exits_of(node));
  ir::for_each_node(*ir::body_of(node), [&](const ir::Node& inner) {
    if (rewriting.placements[inner.stage].constraint.stands_alone) {
      throw CannotBatch{"its backend has refused a launch"};
    }
    require_small(inner.results);
  });
}

void batch_in(ir::Block& block, Rewriting& rewriting) {
  ir::Graph& graph = rewriting.graph;
  ir::Block all;
  for (ir::Node& node : block) {
    if (ir::Block* body = ir::body_of(node)) batch_in(*body, rewriting);
    if (!std::holds_alternative<ir::Each>(node.operation) || rewriting.must_stay(node)) {
      all.push_back(std::move(node));
      continue;
    }
    try {
      require_worth_batching(node, rewriting);
      ItemBatcher batcher(node, graph);
      std::ranges::move(batcher.batch(), std::back_inserter(all));
      std::set<ir::StageId> inner_stages;
      ir::for_each_node(*ir::body_of(node),
                        [&](const auto& inner) { inner_stages.insert(inner.stage); });
      for (const ir::StageId stage : inner_stages) {
        for (ir::ArrayId& result : graph.stages[stage].results) result = batcher.renamed(result);
      }
      rewriting.batching[node.stage] =
          runs_kernel(node) ? "each step runs for all items in turn" : "all items run together";
    } catch (const CannotBatch& obstacle) {
      rewriting.batching[node.stage] = "item by item: " + obstacle.reason;
      all.push_back(std::move(node));
    }
  }
  block = std::move(all);
}

Shape counts_of(const ir::Varying& number) {
  Shape counts;
  for (const ir::Counter& counter : number.counters()) counts.push_back(counter.count);
  return counts;
}

}  // namespace

std::optional<HostArray> table_of(const ir::Varying& number, DType dtype) {
  constexpr std::int64_t most_values = 1 << 22;
  Integer total = 1;
  std::vector<std::int64_t> counters;
  for (const ir::Counter& counter : number.counters()) {
    total *= counter.count;
    if (total == 0 || total > most_values) return std::nullopt;
    counters.resize(std::max<std::size_t>(counters.size(), counter.id + std::size_t{1}));
  }
  const HostArray table({dtype, counts_of(number)});
  for (std::int64_t position = 0; position < total; ++position) {
    const Shape index = unravel(position, table.shape());
    for (std::size_t i = 0; i < index.size(); ++i) counters[number.counters()[i].id] = index[i];
    table.set(position, number.at(counters));
  }
  return table;
}

ir::Access table_access(const ir::Varying& number, ir::ArrayId table, std::uint32_t counter,
                        std::size_t axis, std::size_t rank) {
  ir::Access access{table, 0, Strides(rank)};
  const Strides strides = dense_strides(counts_of(number));
  for (std::size_t i = 0; i < strides.size(); ++i) {
    if (number.counters()[i].id == counter) {
      access.strides[axis] = strides[i];
    } else {
      const ir::Varying step = ir::Varying(number.counters()[i]) * Integer{strides[i]};
      access.shift = access.shift ? access.shift + step : step;
    }
  }
  return access;
}

/// Gives every node of the body a first axis over the items. No item's values reach another's.
///
///   y = each f in a { m = reduce(max f); yield f / m }
///   m = reduce(max a, along the inner axes); y = a / m[:, None]
void batch_items(Rewriting& rewriting) { batch_in(rewriting.graph.nodes, rewriting); }

}  // namespace flowrun::plan
