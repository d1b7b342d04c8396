// A typed dataflow graph. Every array is made by one node, and nodes stand in an order that runs.
#pragma once

#include <optional>
#include <string>

#include "core/error.hpp"
#include "core/streams.hpp"
#include "ir/kernel_call.hpp"
#include "ir/primitives.hpp"

namespace flowrun::ir {

using StageId = std::uint32_t;  ///< in Graph::stages

struct Node;
/// A block may use any array of the blocks around it.
using Block = std::vector<Node>;

struct Literal {
  HostArray value;
};

struct Read {
  std::shared_ptr<const ArraySource> source;
};

/// A user's kernel. Its results are the `out` and `inout` arguments, in order.
struct Kernel {
  std::shared_ptr<const KernelCall> call;
  /// Makes it a composite: this block makes the very same arrays, where the kernel cannot run.
  std::optional<Block> equivalent;
};

/// Its result is `whole` with runs of consecutive elements replaced, in order. Where nothing else
/// needs the old elements, only those runs are written.
struct Assign {
  ArrayId whole = none;
  ArrayId starts = none;  ///< int64: where each run begins in the flat array
  ArrayId values = none;  ///< the runs, which have one length
};

/// Its results are the states after the last pass, and then the stack of each record without a
/// sink.
struct Loop {
  struct State {
    ArrayId initial = none;  ///< made outside
    ArrayId current = none;  ///< what the body reads; no node makes it
    ArrayId next = none;     ///< any array of the same type that the body can see
  };
  /// A value of each pass whose index is a multiple of `every`.
  struct Record {
    ArrayId value = none;
    std::int64_t every = 1;
    std::shared_ptr<Sink> sink;  ///< takes each as a row; needed where the passes may end early
  };
  std::int64_t passes = 0;
  std::uint32_t counter = 0;
  std::vector<State> states;
  Block body;
  ArrayId until = none;      ///< one bool
  bool may_exhaust = false;  ///< otherwise it is a trap if `until` never holds
  /// Where a rewrite has given the body many passes to make at a time: the job's own number.
  std::optional<std::int64_t> stated_passes;
  std::vector<Record> records;
  Varying limit;  ///< optional: the passes this time, from 0 to `passes`
};

/// Its results are the yields, stacked along a new first axis.
struct Each {
  struct Item {
    ArrayId whole = none;    ///< made outside, with `count` rows
    ArrayId current = none;  ///< one row; no node makes it
  };
  std::int64_t count = 0;
  std::uint32_t counter = 0;
  std::vector<Item> items;
  Block body;
  std::vector<ArrayId> yields;
};

struct Node {
  std::variant<Primitive, Literal, Read, Kernel, Assign, Loop, Each> operation;
  std::vector<ArrayId> results;
  StageId stage = none;
  /// Its first result as lowered. It names the node in refusals, whatever rewrites make of it.
  ArrayId origin = none;

  /// The primitive of that kind, or null.
  template <class Kind>
  [[nodiscard]] const Kind* as() const {
    return std::get_if<Kind>(std::get_if<Primitive>(&operation));
  }
  [[nodiscard]] const Primitive* primitive() const { return std::get_if<Primitive>(&operation); }
  [[nodiscard]] Primitive* primitive() { return std::get_if<Primitive>(&operation); }
};

enum class Role {
  input,      ///< under `inputs`
  stage,      ///< under `stages`, at any depth
  derived,    ///< the expression of a check, a metric or an output; runs where its operands are
  reference,  ///< a comparison's `expected`; runs on eigen
  replica,    ///< a stage once more, for a cross-check; dropped where its one backend cannot run it
};

/// The unit of placement and of the report.
struct Stage {
  std::string name;  ///< "heat.next" inside a loop; "metrics.peak" where derived
  Role role = Role::stage;
  Location where;
  std::vector<std::string> backends;  ///< in order of preference; empty is `auto`
  std::string device;                 ///< as typed; empty is the first one
  bool fuse = true;
  std::optional<double> timeout;
  StageId parent = none;  ///< the loop or the group around it, or the stage that calls its function
  StageId original = none;  ///< what a replica repeats
  bool swept = false;       ///< depends on a swept param, directly or not
  /// What it names. A stage's are made by its own nodes, even for `y: x`, and are always computed.
  std::vector<ArrayId> results;
};

/// What to say where a checked instruction traps: "<cause> at position [3]; <remedy>".
struct TrapSite {
  StageId stage = none;
  std::string cause;
  std::string remedy;
  Varying number;  ///< optional: the one that fails there, and tells cause and remedy itself
};

/// Arrays that go to one Sink. Those that have axes agree in the length of the first.
struct Delivery {
  StageId stage = none;  ///< the delivery is dropped with it
  std::vector<ArrayId> arrays;
  bool is_condition = false;  ///< rows in which the first array is all true may be left out
};

struct Graph {
  std::vector<ArrayType> arrays;
  std::vector<Stage> stages;
  std::vector<TrapSite> sites;
  Block nodes;
  std::vector<Delivery> deliveries;
  std::uint32_t counter_count = 0;
  /// How many graphs like it the job runs, where an `each` or a loop has one for each turn.
  double repetitions = 1;

  /// Throws an Error where the shape is beyond the limits.
  ArrayId add_array(ArrayType type);
};

/// The arrays from outside that a node reads, each once. A body's count as its node's.
std::vector<ArrayId> operands_of(const Node& node);

/// The body of a loop or an `each`, or null.
Block* body_of(Node& node);
const Block* body_of(const Node& node);

/// The most passes of a loop, or the items of an `each`.
std::int64_t turns_of(const Node& node);

/// The arrays that a loop or an `each` takes from its body after each turn.
std::vector<ArrayId> exits_of(const Node& node);

/// Calls `visit` with each node, and then with those of its body.
template <class Nodes, class Visit>
void for_each_node(Nodes& block, const Visit& visit) {
  for (auto& node : block) {
    visit(node);
    if (auto* body = body_of(node)) for_each_node(*body, visit);
  }
}

/// Whether the node, or one in its body, may stop the run for the values that it meets.
bool can_trap(const Node& node);

/// The block that makes a composite's results from simpler primitives, or nothing for other nodes.
std::optional<Block> decomposition_of(const Node& node, Graph& graph);

// The rules of ir/rules.hpp for cutting, for a node of any kind.
Domain domain_of(const Node& node, Types arrays);
std::vector<ArrayType> result_types(const Node& node, Types arrays);
std::vector<OperandView> cut(Node& node, const Slab& slab, Types arrays);

/// Throws std::logic_error unless each array is made once, before it is read and where its readers
/// can see it, and every node keeps its own rules.
void verify(const Graph& graph);

/// The nodes with their programs, and then the deliveries.
std::string to_text(const Graph& graph);

}  // namespace flowrun::ir
