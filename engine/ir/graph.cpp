#include "ir/graph.hpp"

#include <algorithm>
#include <stdexcept>
#include <unordered_set>
#include <utility>

#include "core/text.hpp"

namespace flowrun::ir {
namespace {

/// Adds what a body and its `exits` read, less what the body makes and its `entries`.
void add_captured(const Block& body, const std::vector<ArrayId>& entries,
                  const std::vector<ArrayId>& exits, std::vector<ArrayId>& operands) {
  std::unordered_set<ArrayId> inner(entries.begin(), entries.end());
  const auto capture = [&](const std::vector<ArrayId>& arrays) {
    for (const ArrayId array : arrays) {
      if (!inner.contains(array)) operands.push_back(array);
    }
  };
  for (const Node& node : body) {
    capture(operands_of(node));
    inner.insert(node.results.begin(), node.results.end());
  }
  capture(exits);
}

/// What a primitive's `decompose` adds to.
struct Decomposition {
  Graph& graph;
  StageId stage;
  Block nodes;

  [[nodiscard]] ArrayType type_of(ArrayId array) const { return graph.arrays[array]; }
  ArrayId add_array(ArrayType type) { return graph.add_array(std::move(type)); }
  void add(Primitive primitive, std::vector<ArrayId> results) {
    nodes.push_back({std::move(primitive), std::move(results), stage});
  }
};

/// The arrays that a body is given, which no node makes.
std::vector<ArrayId> entries_of(const Node& node) {
  std::vector<ArrayId> entries;
  if (const auto* loop = std::get_if<Loop>(&node.operation)) {
    for (const Loop::State& state : loop->states) entries.push_back(state.current);
  } else {
    for (const Each::Item& item : std::get<Each>(node.operation).items) {
      entries.push_back(item.current);
    }
  }
  return entries;
}

class Verifier {
 public:
  explicit Verifier(const Graph& graph) : graph_(graph), visible_(graph.arrays.size()) {}

  void verify_graph() {
    for (const Node& node : graph_.nodes) verify_node(node);
    for (const Delivery& delivery : graph_.deliveries) {
      for (const ArrayId array : delivery.arrays) read(array);
    }
  }

 private:
  static void require(bool holds, ArrayId array, const char* fault) {
    if (!holds) throw std::logic_error(fmt::format("the array a{} {}", array, fault));
  }

  void read(ArrayId array) const { require(visible_.at(array), array, "is read where it is not"); }

  void make(const std::vector<ArrayId>& arrays) {
    for (const ArrayId array : arrays) {
      require(!visible_.at(array), array, "is made twice");
      visible_[array] = true;
    }
  }

  void require_type(ArrayId array, const ArrayType& type) const {
    require(graph_.arrays[array] == type, array, "has another type than its place asks for");
  }

  void require_stack(ArrayId stack, std::int64_t count, ArrayId item) const {
    ArrayType type = graph_.arrays[item];
    type.shape.insert(type.shape.begin(), count);
    require_type(stack, type);
  }

  void verify_block(const Block& block, const std::vector<ArrayId>& entries,
                    const std::vector<ArrayId>& exits) {
    make(entries);
    for (const Node& node : block) verify_node(node);
    for (const ArrayId array : exits) read(array);
    for (const ArrayId array : entries) visible_[array] = false;
    for (const Node& node : block) {
      for (const ArrayId array : node.results) visible_[array] = false;
    }
  }

  void verify_node(const Node& node) {
    require(node.stage < graph_.stages.size(), node.results.at(0), "is made by no stage");
    for (const ArrayId operand : operands_of(node)) read(operand);
    if (const Block* body = body_of(node)) verify_block(*body, entries_of(node), exits_of(node));
    std::visit([&](const auto& operation) { verify_own(operation, node.results); }, node.operation);
    make(node.results);
  }

  using Results = const std::vector<ArrayId>&;

  void verify_own(const Primitive& primitive, Results results) const {
    verify(primitive, results, graph_.arrays);
  }
  void verify_own(const Literal& literal, Results results) const {
    require_type(results[0], literal.value.type());
  }
  void verify_own(const Read& file, Results results) const {
    require_type(results[0], file.source->type());
  }
  void verify_own(const Kernel& kernel, Results results) {
    if (kernel.equivalent) verify_block(*kernel.equivalent, {}, results);
  }
  void verify_own(const Loop& loop, Results results) const {
    for (std::size_t i = 0; i < loop.states.size(); ++i) {
      const Loop::State& state = loop.states[i];
      for (const ArrayId array : {state.initial, state.next, results.at(i)}) {
        require_type(array, graph_.arrays[state.current]);
      }
    }
    std::size_t next = loop.states.size();
    for (const Loop::Record& record : loop.records) {
      if (record.sink) continue;
      require_stack(results.at(next++), (loop.passes + record.every - 1) / record.every,
                    record.value);
    }
  }
  void verify_own(const Assign& assign, Results results) const {
    require_type(results[0], graph_.arrays[assign.whole]);
  }
  void verify_own(const Each& each, Results results) const {
    for (const Each::Item& item : each.items) require_stack(item.whole, each.count, item.current);
    for (std::size_t i = 0; i < each.yields.size(); ++i) {
      require_stack(results.at(i), each.count, each.yields[i]);
    }
  }

  const Graph& graph_;
  std::vector<bool> visible_;
};

class Printer {
 public:
  explicit Printer(const Graph& graph) : graph_(graph) {}

  void print(const Block& block) {
    for (const Node& node : block) {
      std::vector<std::string> results;
      for (const ArrayId array : node.results) {
        results.push_back(fmt::format("a{} {}", array, flowrun::to_text(graph_.arrays[array])));
      }
      head_ = fmt::format("{}: {} = ", graph_.stages[node.stage].name, joined(results));
      std::visit([this](const auto& operation) { this->print_own(operation); }, node.operation);
    }
  }

  /// The first line of a node begins with its stage and its results.
  void line(std::string_view words) {
    text += fmt::format("{:{}}{}{}\n", "", 2 * depth_, std::exchange(head_, {}), words);
  }

  static std::string names_of(const std::vector<ArrayId>& arrays) {
    std::vector<std::string> names;
    for (const ArrayId array : arrays) names.push_back(fmt::format("a{}", array));
    return joined(names);
  }

  std::string text;

 private:
  void print_own(const Primitive& primitive) {
    const auto programs = programs_of(primitive);
    line(fmt::format("{}{} {}", name_of(primitive),
                     programs.empty() ? "" : " over " + flowrun::to_text(programs[0]->extents),
                     std::visit([](const auto& kind) { return kind.attributes(); }, primitive)));
    for (const Program* program : programs) {
      if (program != programs[0]) line("  then");
      for (const std::string& instruction : lines_of(*program)) line("    " + instruction);
    }
  }
  void print_own(const Literal& /*literal*/) { line("literal"); }
  void print_own(const Read& /*read*/) { line("read"); }
  void print_own(const Kernel& kernel) {
    std::vector<std::string> arguments;
    for (const KernelArgument& argument : kernel.call->arguments) {
      arguments.push_back(argument.array == none
                              ? argument.name
                              : fmt::format("{}=a{}", argument.name, argument.array));
    }
    line(fmt::format("{} kernel({}){}", kernel.call->language, joined(arguments),
                     kernel.equivalent ? ", or else" : ""));
    if (kernel.equivalent) print_body(*kernel.equivalent);
  }
  void print_own(const Assign& assign) {
    line(fmt::format("a{} with a{} at a{}", assign.whole, assign.values, assign.starts));
  }
  void print_own(const Loop& loop) {
    std::string words = fmt::format("repeat index{} < {}", loop.counter, loop.passes);
    for (const Loop::State& state : loop.states) {
      words += fmt::format(", a{} from a{} to a{}", state.current, state.initial, state.next);
    }
    for (const Loop::Record& record : loop.records) {
      words += fmt::format(", records a{} every {}", record.value, record.every);
    }
    if (loop.limit) words += ", at most " + to_text(loop.limit);
    line(loop.until == none ? words : fmt::format("{}, until a{}", words, loop.until));
    print_body(loop.body);
  }
  void print_own(const Each& each) {
    std::string words = fmt::format("each index{} < {}", each.counter, each.count);
    for (const Each::Item& item : each.items) {
      words += fmt::format(", a{} in a{}", item.current, item.whole);
    }
    line(fmt::format("{}, yields {}", words, names_of(each.yields)));
    print_body(each.body);
  }

  void print_body(const Block& body) {
    ++depth_;
    print(body);
    --depth_;
  }

  const Graph& graph_;
  std::string head_;
  int depth_ = 1;
};

}  // namespace

ArrayId Graph::add_array(ArrayType type) {
  require_valid(type.shape);
  arrays.push_back(std::move(type));
  return static_cast<ArrayId>(arrays.size() - 1);
}

std::vector<ArrayId> operands_of(const Node& node) {
  std::vector<ArrayId> operands;
  if (const Primitive* primitive = node.primitive()) {
    for (const ArrayId* place : operand_places(const_cast<Primitive&>(*primitive))) {
      operands.push_back(*place);
    }
  } else if (const auto* kernel = std::get_if<Kernel>(&node.operation)) {
    for (const auto& argument : kernel->call->arguments) operands.push_back(argument.array);
    if (kernel->equivalent) add_captured(*kernel->equivalent, {}, {}, operands);
  } else if (const auto* assign = std::get_if<Assign>(&node.operation)) {
    operands = {assign->whole, assign->starts, assign->values};
  } else if (const auto* loop = std::get_if<Loop>(&node.operation)) {
    for (const Loop::State& state : loop->states) operands.push_back(state.initial);
  } else if (const auto* each = std::get_if<Each>(&node.operation)) {
    for (const Each::Item& item : each->items) operands.push_back(item.whole);
  }
  if (const Block* body = body_of(node)) {
    add_captured(*body, entries_of(node), exits_of(node), operands);
  }
  std::erase(operands, none);
  std::ranges::sort(operands);
  operands.erase(std::unique(operands.begin(), operands.end()), operands.end());
  return operands;
}

std::vector<ArrayId> exits_of(const Node& node) {
  if (const auto* each = std::get_if<Each>(&node.operation)) return each->yields;
  const auto& loop = std::get<Loop>(node.operation);
  std::vector<ArrayId> exits;
  for (const Loop::State& state : loop.states) exits.push_back(state.next);
  if (loop.until != none) exits.push_back(loop.until);
  for (const Loop::Record& record : loop.records) exits.push_back(record.value);
  return exits;
}

std::int64_t turns_of(const Node& node) {
  const auto* each = std::get_if<Each>(&node.operation);
  return each != nullptr ? each->count : std::get<Loop>(node.operation).passes;
}

Block* body_of(Node& node) {
  if (auto* loop = std::get_if<Loop>(&node.operation)) return &loop->body;
  if (auto* each = std::get_if<Each>(&node.operation)) return &each->body;
  return nullptr;
}

const Block* body_of(const Node& node) { return body_of(const_cast<Node&>(node)); }

bool can_trap(const Node& node) {
  if (const Primitive* primitive = node.primitive()) return can_trap(*primitive);
  const auto* loop = std::get_if<Loop>(&node.operation);
  if (loop != nullptr && loop->until != none && !loop->may_exhaust) return true;
  const Block* body = body_of(node);
  return body != nullptr &&
         std::ranges::any_of(*body, [](const Node& inner) { return can_trap(inner); });
}

std::optional<Block> decomposition_of(const Node& node, Graph& graph) {
  if (const auto* kernel = std::get_if<Kernel>(&node.operation)) return kernel->equivalent;
  Decomposition block{graph, node.stage};
  const auto decompose = [&](const auto& kind) { return kind.decompose(block, node.results); };
  if (node.primitive() == nullptr || !std::visit(decompose, *node.primitive())) return std::nullopt;
  return std::move(block.nodes);
}

Domain domain_of(const Node& node, Types arrays) {
  if (const Primitive* primitive = node.primitive()) {
    return std::visit([](const auto& kind) { return kind.domain(); }, *primitive);
  }
  if (const auto* each = std::get_if<Each>(&node.operation)) return Domain::of({each->count});
  const bool reads = std::holds_alternative<Read>(node.operation);
  return Domain::of(reads ? arrays[node.results[0]].shape : Shape{});
}

std::vector<ArrayType> result_types(const Node& node, Types arrays) {
  if (const Primitive* primitive = node.primitive()) return result_types(*primitive, arrays);
  std::vector<ArrayType> types;
  for (const ArrayId result : node.results) types.push_back(arrays[result]);
  return types;
}

std::vector<OperandView> cut(Node& node, const Slab& slab, Types arrays) {
  if (Primitive* primitive = node.primitive()) {
    return std::visit([&](auto& kind) { return kind.cut(slab); }, *primitive);
  }
  std::vector<OperandView> views;
  if (auto* each = std::get_if<Each>(&node.operation)) {
    each->count = slab.count;
    for (Each::Item& item : each->items) {
      views.push_back(OperandView::of(item.whole, arrays[item.whole].shape, slab));
    }
  }
  return views;
}

void verify(const Graph& graph) { Verifier(graph).verify_graph(); }

std::string to_text(const Graph& graph) {
  Printer printer(graph);
  printer.print(graph.nodes);
  for (const Delivery& delivery : graph.deliveries) {
    if (!delivery.arrays.empty()) printer.line("deliver " + Printer::names_of(delivery.arrays));
  }
  return std::move(printer.text);
}

}  // namespace flowrun::ir
