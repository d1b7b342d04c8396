// Turns the graph's many small nodes into few launches: a map goes into its readers, and nodes
// that run over the same indices become one.
#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "ir/inlining.hpp"
#include "plan/rewrites.hpp"
#include "plan/stage_facts.hpp"

namespace flowrun::plan {
namespace {

// ---- fuse

/// How the programs of some nodes read one array.
struct Reading {
  double elements = 0;
  bool in_step = true;   ///< each access takes every element once, at its own position
  bool may_trap = true;  ///< each of those programs may have checks
};

/// Whether a fault can reach the value without passing a COMMIT, which has trapped already.
bool is_poisonable(const ir::Program& program, ir::ValueId value) {
  std::vector<bool> poisonable;
  for (const ir::Instruction& each : program.instructions) {
    const auto of = [&](ir::ValueId operand) { return operand != ir::none && poisonable[operand]; };
    poisonable.push_back(each.opcode != FLOWRUN_OP_COMMIT &&
                         (each.site != ir::none || of(each.a) || of(each.b) || of(each.c)));
  }
  return poisonable[value];
}

class Fuser {
 public:
  /// With `recomputes`, a map may also go into readers that together want it several times over.
  Fuser(Rewriting& rewriting, bool recomputes)
      : rewriting_(rewriting),
        graph_(rewriting.graph),
        facts_(stage_facts(graph_)),
        recomputes_(recomputes) {}

  /// Goes from the last node to the first, so that each finds its readers in their final form.
  void fuse_block(ir::Block& block, const std::vector<ir::ArrayId>& exits) {
    const std::unordered_set<ir::ArrayId> needed(exits.begin(), exits.end());
    std::unordered_map<ir::ArrayId, Readers> readers;
    std::vector<ir::Node*> kept;
    for (auto node = block.rbegin(); node != block.rend(); ++node) {
      if (ir::Block* body = ir::body_of(*node)) fuse_block(*body, ir::exits_of(*node));
      const ir::ArrayId result = node->results[0];
      Readers hosts{&*node};
      if (node->results.size() == 1 && !needed.contains(result) && readers.contains(result) &&
          absorb(*node, readers[result])) {
        hosts = readers[result];
      } else {
        kept.push_back(&*node);
      }
      for (const ir::ArrayId operand : ir::operands_of(*node)) add_readers(readers[operand], hosts);
    }
    ir::Block fused;
    for (auto node = kept.rbegin(); node != kept.rend(); ++node) fused.push_back(std::move(**node));
    block = std::move(fused);
  }

  /// Goes from the first node to the last, so that a transform takes in a whole chain of maps.
  void extend_transforms(ir::Block& block, const std::vector<ir::ArrayId>& exits) {
    for (auto node = block.begin(); node != block.end();) {
      if (ir::Block* body = ir::body_of(*node)) extend_transforms(*body, ir::exits_of(*node));
      const bool is_taken =
          node->as<ir::Fft>() != nullptr &&
          std::ranges::find_first_of(node->results, exits) == node->results.end() &&
          extend(*node, {node + 1, block.end()});
      node = is_taken ? block.erase(node) : node + 1;
    }
  }

 private:
  using Readers = std::vector<ir::Node*>;
  static constexpr std::size_t most_readers = 16;

  static void add_readers(Readers& readers, const Readers& more) {
    for (ir::Node* reader : more) {
      // Past the limit nothing is fused, so the rest need not be known.
      if (readers.size() <= most_readers && std::ranges::count(readers, reader) == 0) {
        readers.push_back(reader);
      }
    }
  }

  [[nodiscard]] bool may_join(const ir::Node& node, const ir::Node& reader) const {
    if (reader.primitive() == nullptr) return false;
    if (node.stage == reader.stage) return true;
    const Placement& there = rewriting_.placements[reader.stage];
    if (!rewriting_.placements[node.stage].same_devices(there)) return false;
    const ir::Stage& from = graph_.stages[node.stage];
    const ir::Stage& to = graph_.stages[reader.stage];
    const bool is_input = from.role == ir::Role::input;
    if (there.constraint.stands_alone || (from.timeout != to.timeout && !is_input)) return false;
    if (!rewriting_.is_named(node)) return true;
    // Checks, metrics and outputs see a stage as it came out.
    const bool roles_allow = from.role == to.role || (is_input && to.role != ir::Role::reference);
    return roles_allow && from.fuse && facts_[node.stage].is_local &&
           from.results.size() == node.results.size();
  }

  /// The reader in the form that can take a map in.
  [[nodiscard]] ir::Primitive opened(const ir::Node& reader) const {
    const auto* matmul = reader.as<ir::Matmul>();
    if (matmul == nullptr || rewriting_.placements[reader.stage].constraint.stands_alone)
      return *reader.primitive();
    return ir::Product::of(*matmul, graph_.arrays[matmul->left].dtype);
  }

  [[nodiscard]] Reading reading_of(ir::ArrayId array, const Readers& readers) const {
    Reading reading;
    for (const ir::Node* reader : readers) {
      ir::Primitive primitive = opened(*reader);
      for (const ir::ProgramUse& use : ir::programs_of(primitive)) {
        const Shape& extents = use.program->extents;
        for (const ir::Access& access : use.program->accesses) {
          if (access.array != array) continue;
          reading.elements +=
              static_cast<double>(element_count(extents)) * static_cast<double>(use.evaluations);
          reading.in_step &=
              extents == graph_.arrays[array].shape && is_dense(extents, access.strides);
          reading.may_trap &= use.may_trap;
        }
      }
    }
    return reading;
  }

  /// Compares, in bytes moved, computing each element `times` over with storing it once.
  [[nodiscard]] bool is_cheaper_to_recompute(const ir::Node& node, const ir::Program& program,
                                             double times) const {
    const double additions_per_byte = rewriting_.placements[node.stage].is_on_cpu() ? 1 : 4;
    const ArrayType& result = graph_.arrays[node.results[0]];
    double computing = program.arithmetic() / additions_per_byte;
    for (const ir::ArrayId operand : ir::operands_of(node)) {
      const ArrayType& type = graph_.arrays[operand];
      computing +=
          static_cast<double>(std::min(type.count(), result.count()) * size_of(type.dtype)) /
          static_cast<double>(result.count());
    }
    const auto element = static_cast<double>(size_of(result.dtype));
    return times * computing <= computing + element + times * element;
  }

  [[nodiscard]] bool is_worth_inlining(const ir::Node& node, const ir::Program& program,
                                       const Reading& reading, std::size_t readers) const {
    const int arithmetic = program.arithmetic();
    const double times = reading.elements / static_cast<double>(element_count(program.extents));
    // A CPU would spread each operand along a short row first, and compute on all of the copies.
    const bool is_spread = rewriting_.placements[node.stage].is_on_cpu() && times >= 8 &&
                           element_count(program.extents) >= 1 << 12;
    // What very many elements read should be narrow already, as a float64 window cast to float32.
    const auto is_wider = [&](ir::ArrayId operand) {
      return size_of(graph_.arrays[operand].dtype) > size_of(graph_.arrays[node.results[0]].dtype);
    };
    const bool narrows = times >= 8 && reading.elements >= 1 << 24 &&
                         std::ranges::any_of(ir::operands_of(node), is_wider);
    const bool is_view = arithmetic <= 1 && program.accesses.size() <= 1;
    const bool is_cheap =
        arithmetic <= 4 && program.accesses.size() <= 2 && readers == 1 && !is_spread;
    return ((is_view || is_cheap) && !narrows) || times <= 1 ||
           (recomputes_ && is_cheaper_to_recompute(node, program, times));
  }

  /// Each reader with the map worked into it, or nothing.
  [[nodiscard]] std::vector<ir::Primitive> inlined(const ir::Node& node, const ir::Map& map,
                                                   const Readers& readers) const {
    const Reading reading = reading_of(node.results[0], readers);
    if ((map.program.can_trap() && !(reading.in_step && reading.may_trap)) ||
        !is_worth_inlining(node, map.program, reading, readers.size())) {
      return {};
    }
    ir::Definition definition(node.results[0], map.program, map.stores[0]);
    definition.commits = is_poisonable(map.program, map.stores[0]);
    std::vector<ir::Primitive> rewritten;
    for (const ir::Node* reader : readers) {
      auto joined = ir::substitute(opened(*reader), definition);
      if (!joined || !ir::is_within(*joined, largest_fused)) return {};
      rewritten.push_back(std::move(*joined));
    }
    return rewritten;
  }

  [[nodiscard]] static std::vector<ir::Primitive> appended(const ir::Node& node,
                                                           const ir::Stencil& stencil,
                                                           const Readers& readers) {
    const auto* map = readers[0]->as<ir::Map>();
    if (readers.size() != 1 || map == nullptr || stencil.result.can_trap()) return {};
    auto joined = ir::append_map(stencil, node.results[0], *map);
    if (!joined || !ir::is_within(*joined, largest_fused)) return {};
    return {std::move(*joined)};
  }

  /// Puts a transform in the place of the one map among the later nodes that reads its results.
  bool extend(const ir::Node& node, std::span<ir::Node> later) {
    const auto reads = [&](const ir::Node& other) {
      const std::vector<ir::ArrayId> operands = ir::operands_of(other);
      return std::ranges::find_first_of(operands, node.results) != operands.end();
    };
    const auto reader = std::ranges::find_if(later, reads);
    if (reader == later.end() || std::any_of(reader + 1, later.end(), reads)) return false;
    const auto* map = reader->as<ir::Map>();
    if (map == nullptr || !may_join(node, *reader)) return false;
    auto joined = ir::append_map(*node.as<ir::Fft>(), node.results, *map);
    if (!joined || !ir::is_within(*joined, largest_fused)) return false;
    reader->operation = std::move(*joined);
    reader->origin = node.origin;
    note_host(node, *reader);
    return true;
  }

  void note_host(const ir::Node& node, const ir::Node& reader) {
    const ir::StageId host = rewriting_.host_of(reader.stage);
    if (rewriting_.is_named(node) && rewriting_.fused_into[node.stage] == ir::none &&
        host != node.stage) {
      rewriting_.fused_into[node.stage] = host;
    }
  }

  /// Moves a node's work into all of its readers, or changes nothing.
  bool absorb(const ir::Node& node, const Readers& readers) {
    const auto allows = [&](const ir::Node* reader) { return may_join(node, *reader); };
    if (readers.size() > most_readers || rewriting_.must_stay(node) ||
        !std::ranges::all_of(readers, allows)) {
      return false;
    }
    std::vector<ir::Primitive> rewritten;
    if (const auto* map = node.as<ir::Map>()) {
      rewritten = inlined(node, *map, readers);
    } else if (const auto* stencil = node.as<ir::Stencil>()) {
      rewritten = appended(node, *stencil, readers);
    }
    if (rewritten.empty()) return false;
    for (std::size_t i = 0; i < readers.size(); ++i)
      readers[i]->operation = std::move(rewritten[i]);
    note_host(node, *readers.back());
    return true;
  }

  Rewriting& rewriting_;
  const ir::Graph& graph_;
  std::vector<StageFacts> facts_;
  bool recomputes_;
};

// ---- merge

/// Copies a program to the end of `builder`. Its loads of `arrays` become the values in `stores`,
/// which takes dense ones; false for any other.
bool append_program(ir::Copier& copier, const ir::Program& program,
                    const std::vector<ir::ArrayId>& arrays,
                    const std::vector<ir::ValueId>& stores) {
  for (const ir::Instruction& instruction : program.instructions) {
    const ir::Access* access =
        ir::has_access(instruction) ? &program.accesses[instruction.immediate] : nullptr;
    const auto made = access == nullptr ? arrays.end() : std::ranges::find(arrays, access->array);
    if (made == arrays.end()) {
      copier.copy(instruction);
    } else if (!stores.empty() && instruction.opcode == FLOWRUN_OP_LOAD && !access->shift &&
               access->offset == 0 && is_dense(program.extents, access->strides)) {
      copier.replace(stores[static_cast<std::size_t>(made - arrays.begin())]);
    } else {
      return false;
    }
  }
  return true;
}

/// One primitive with the results of both, or nothing.
std::optional<ir::Primitive> merged(const ir::Node& first, const ir::Node& second) {
  const auto* map = first.as<ir::Map>();
  const auto* other_map = second.as<ir::Map>();
  if (map != nullptr && other_map != nullptr) {
    ir::ProgramBuilder builder(map->program);
    ir::Copier copier(other_map->program, builder);
    if (!append_program(copier, other_map->program, first.results, map->stores)) return {};
    ir::Map both{builder.program(), map->stores};
    for (const ir::ValueId store : other_map->stores) both.stores.push_back(copier[store]);
    return both;
  }
  const auto* reduce = first.as<ir::Reduce>();
  const auto* other = second.as<ir::Reduce>();
  if (reduce == nullptr || other == nullptr || reduce->reduced_axes != other->reduced_axes) {
    return {};
  }
  ir::ProgramBuilder builder(reduce->program);
  ir::Copier copier(other->program, builder);
  if (!append_program(copier, other->program, first.results, {})) return {};
  ir::Reduce both{builder.program(), reduce->reduced_axes, reduce->accumulators};
  for (const ir::Accumulator& each : other->accumulators) {
    both.accumulators.push_back(
        {each.combine, copier[each.value], copier[each.mask], each.wants_second});
  }
  return both;
}

class Merger {
 public:
  explicit Merger(Rewriting& rewriting) : rewriting_(rewriting), graph_(rewriting.graph) {
    ir::for_each_node(graph_.nodes, [&](const ir::Node& node) {
      const bool has_time_of_its_own =
          ir::body_of(node) != nullptr || std::holds_alternative<ir::Kernel>(node.operation);
      if (has_time_of_its_own) never_guests_.insert(node.stage);
    });
  }

  void merge_block(ir::Block& block) {
    std::unordered_map<ir::StageId, double> work;
    for (ir::Node& node : block) {
      if (ir::Block* body = ir::body_of(node)) merge_block(*body);
      work[rewriting_.host_of(node.stage)] +=
          node.primitive() != nullptr ? ir::work_of(*node.primitive()) : 0;
    }
    work_ = std::move(work);
    kept_.clear();
    for (ir::Node& node : block) {
      Entry entry{std::move(node)};
      entry.operands = ir::operands_of(entry.node);
      if (!merge_with_earlier(entry)) kept_.push_back(std::move(entry));
    }
    block.clear();
    for (Entry& entry : kept_) block.push_back(std::move(entry.node));
  }

 private:
  struct Entry {
    ir::Node node;
    std::vector<ir::ArrayId> operands;

    [[nodiscard]] bool reads_any(const std::vector<ir::ArrayId>& arrays) const {
      return std::ranges::find_first_of(operands, arrays) != operands.end();
    }
  };

  /// Null for a node that cannot be merged, or that is better left alone.
  [[nodiscard]] const Shape* extents_of(const ir::Node& node) const {
    if (rewriting_.must_stay(node)) return nullptr;
    if (const auto* reduce = node.as<ir::Reduce>()) return &reduce->program.extents;
    const auto* map = node.as<ir::Map>();
    return map != nullptr && map->view() == nullptr ? &map->program.extents : nullptr;
  }

  /// Whether the report may charge all of the node's stage to another.
  [[nodiscard]] bool is_most_of_its_stage(const ir::Node& node, ir::StageId stage) const {
    const auto own = work_.find(stage);
    return own != work_.end() && 4 * ir::work_of(*node.primitive()) >= 3 * own->second &&
           !never_guests_.contains(stage);
  }

  /// Whether one launch saves a pass over memory: the second reads what the first makes or reads.
  [[nodiscard]] bool saves(const Entry& first, const Entry& second, const Shape& extents) const {
    const auto is_shared = [&](ir::ArrayId array) {
      return 4 * graph_.arrays[array].count() >= element_count(extents) &&
             std::ranges::binary_search(first.operands, array);
    };
    return second.reads_any(first.node.results) || std::ranges::any_of(second.operands, is_shared);
  }

  /// The merged node stands where the first one stood if the second needs nothing made since, and
  /// else where the second does, if nothing has read the first one since.
  bool merge_with_earlier(Entry& second) {
    constexpr std::size_t furthest = 32;
    const Shape* extents = extents_of(second.node);
    if (extents == nullptr) return false;
    bool can_rise = true;
    for (std::size_t place = kept_.size(); place-- > 0 && kept_.size() - place <= furthest;) {
      Entry& first = kept_[place];
      const auto reads_first = [&](const Entry& each) {
        return each.reads_any(first.node.results);
      };
      const Shape* other = extents_of(first.node);
      if (other != nullptr && *other == *extents && saves(first, second, *extents) &&
          (can_rise || std::ranges::none_of(std::span(kept_).subspan(place + 1), reads_first)) &&
          merge_into(first, second)) {
        const auto from = kept_.begin() + static_cast<std::ptrdiff_t>(place);
        if (!can_rise) std::rotate(from, from + 1, kept_.end());
        return true;
      }
      can_rise &= !reads_first(second);
    }
    return false;
  }

  bool merge_into(Entry& first, const Entry& second) {
    constexpr std::size_t most_results = 8;
    ir::StageId guest = rewriting_.host_of(first.node.stage);
    ir::StageId host = rewriting_.host_of(second.node.stage);
    if (!rewriting_.may_combine(guest, host) ||
        graph_.stages[guest].role != graph_.stages[host].role ||
        first.node.results.size() + second.node.results.size() > most_results) {
      return false;
    }
    if (guest != host && !is_most_of_its_stage(first.node, guest)) {
      if (!is_most_of_its_stage(second.node, host)) return false;
      std::swap(guest, host);
    }
    std::optional<ir::Primitive> both = merged(first.node, second.node);
    if (!both || !ir::is_within(*both, largest_fused)) return false;

    if (guest != host) {
      rewriting_.fused_into[guest] = host;
      work_[host] += work_[guest];
    }
    work_[host] += ir::work_of(*both) - ir::work_of(*first.node.primitive()) -
                   ir::work_of(*second.node.primitive());
    first.node.operation = std::move(*both);
    first.node.stage = host;
    std::ranges::copy(second.node.results, std::back_inserter(first.node.results));
    first.operands = ir::operands_of(first.node);
    return true;
  }

  Rewriting& rewriting_;
  const ir::Graph& graph_;
  std::unordered_map<ir::StageId, double> work_;  ///< in the block at hand
  std::set<ir::StageId> never_guests_;
  std::vector<Entry> kept_;
};

}  // namespace

/// Computes a map inside the launches that read it, and a map after a filter inside the filter's. A
/// map that can trap goes only where each element is read, and traps there whatever becomes of it.
///
///   t = a * b; y = reduce(t)
///   y = reduce(a * b)
void fuse(Rewriting& rewriting) {
  Fuser(rewriting, false).extend_transforms(rewriting.graph.nodes, rewriting.delivered());
  // Chains come first, so that the choice between recomputing and storing sees their whole cost.
  for (const bool recomputes : {false, true}) {
    Fuser(rewriting, recomputes).fuse_block(rewriting.graph.nodes, rewriting.delivered());
  }
}

/// Gives one launch several results, where maps or reductions run over the same indices.
///
///   low = reduce(min f); high = reduce(max f)
///   low, high = reduce(min f, max f)
void merge_siblings(Rewriting& rewriting) { Merger(rewriting).merge_block(rewriting.graph.nodes); }

}  // namespace flowrun::plan
