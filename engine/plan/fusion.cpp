#include "plan/fusion.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/merge_axes.hpp"
#include "plan/coordinates.hpp"
#include "plan/cost.hpp"
#include "plan/selection.hpp"
#include "plan/stage_facts.hpp"
#include "plan/substitute.hpp"

namespace flowrun::plan {
namespace {

struct ProgramSize {
  std::size_t instructions;
  std::size_t accesses;
};
constexpr ProgramSize largest_for_speed{200, 28};
/// A trap that `where` may discard has to be in one program with it, so there the limit is only
/// what backends can bind and compile.
constexpr ProgramSize largest_for_meaning{4000, 56};

bool is_within(const ir::Primitive& primitive, ProgramSize limit) {
  ProgramSize size{0, 0};
  for (const ir::Program* program : ir::programs_of(primitive)) {
    size.instructions += program->instructions.size();
    size.accesses += program->accesses.size();
  }
  return size.instructions <= limit.instructions && size.accesses <= limit.accesses;
}

/// How the programs of some nodes read one array.
struct Reading {
  double elements = 0;
  bool in_step = true;  ///< each access takes every element once, at its own position
  bool by_stencil_source = false;
};

class Fuser {
 public:
  Fuser(const ir::Graph& graph, const std::vector<Placement>& placements)
      : carriers(graph.stages.size(), ir::none),
        graph_(graph),
        placements_(placements),
        facts_(stage_facts(graph)) {
    for (const ir::Stage& stage : graph.stages)
      named_.insert(stage.results.begin(), stage.results.end());
  }

  /// Goes from the last node to the first, so that each finds its readers in their final form.
  void fuse_block(ir::Block& block, const std::vector<ir::ArrayId>& exits) {
    const std::unordered_set<ir::ArrayId> needed(exits.begin(), exits.end());
    std::unordered_map<ir::ArrayId, Readers> readers;
    std::vector<ir::Node*> kept;
    for (const ir::Node& node : block) note_traps(node);
    for (auto node = block.rbegin(); node != block.rend(); ++node) {
      const auto is_needed = [&](ir::ArrayId array) { return needed.contains(array); };
      const auto is_read = [&](ir::ArrayId array) { return readers.contains(array); };
      const bool must_exist = std::ranges::any_of(node->results, is_needed);
      const bool has_readers = std::ranges::any_of(node->results, is_read);
      if (!must_exist && !has_readers && !always_runs(*node)) continue;
      if (ir::Block* body = ir::body_of(*node)) fuse_block(*body, ir::exits_of(*node));

      Readers hosts{&*node};
      if (!must_exist && has_readers && node->results.size() == 1 &&
          absorb(*node, readers[node->results[0]])) {
        hosts = readers[node->results[0]];
      } else {
        kept.push_back(&*node);
      }
      for (const ir::ArrayId operand : ir::operands_of(*node)) add_readers(readers[operand], hosts);
    }
    ir::Block fused;
    for (auto node = kept.rbegin(); node != kept.rend(); ++node) fused.push_back(std::move(**node));
    block = std::move(fused);
  }

  /// What remains of a fused stage counts as its carrier's.
  void hand_over_leftovers(ir::Block& block) const {
    for (ir::Node& node : block) {
      if (ir::Block* body = ir::body_of(node)) hand_over_leftovers(*body);
      if (carriers[node.stage] != ir::none &&
          std::holds_alternative<ir::Primitive>(node.operation)) {
        node.stage = carriers[node.stage];
      }
    }
  }

  std::vector<ir::StageId> carriers;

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

  [[nodiscard]] bool is_named(const ir::Node& node) const {
    return std::ranges::any_of(node.results, [&](ir::ArrayId id) { return named_.contains(id); });
  }

  void note_traps(const ir::Node& node) {
    const auto* map = std::get_if<ir::Map>(std::get_if<ir::Primitive>(&node.operation));
    if (map == nullptr || is_named(node)) return;
    const auto carries = [&](const ir::Access& read) { return carry_traps_.contains(read.array); };
    if (map->program.can_trap() || std::ranges::any_of(map->program.accesses, carries)) {
      carry_traps_.insert(node.results[0]);
    }
  }

  [[nodiscard]] bool always_runs(const ir::Node& node) const {
    const ir::Role role = graph_.stages[node.stage].role;
    return (role == ir::Role::stage || role == ir::Role::replica) &&
           (is_named(node) || ir::body_of(node) != nullptr);
  }

  [[nodiscard]] ir::StageId carrier_or_self(ir::StageId stage) const {
    return carriers[stage] == ir::none ? stage : carriers[stage];
  }

  [[nodiscard]] bool may_join(const ir::Node& node, const ir::Node& reader) const {
    if (!std::holds_alternative<ir::Primitive>(reader.operation)) return false;
    const Placement& there = placements_[reader.stage];
    if (!placements_[node.stage].same_devices(there)) return false;
    if (!is_named(node) || node.stage == reader.stage) return true;

    const ir::Stage& from = graph_.stages[node.stage];
    const ir::Stage& to = graph_.stages[reader.stage];
    // Checks, metrics and outputs see a stage as it came out.
    const bool roles_allow =
        from.role == to.role || (from.role == ir::Role::input && to.role != ir::Role::reference);
    return from.fuse && facts_[node.stage].is_local && from.results.size() == 1 && roles_allow &&
           there.absorbs && (from.timeout == to.timeout || from.role == ir::Role::input);
  }

  [[nodiscard]] Reading reading_of(ir::ArrayId array, const Readers& readers) const {
    Reading reading;
    for (const ir::Node* reader : readers) {
      const auto& primitive = std::get<ir::Primitive>(reader->operation);
      const auto* stencil = std::get_if<ir::Stencil>(&primitive);
      for (const ir::Program* program : ir::programs_of(primitive)) {
        const std::int64_t count = element_count(program->extents);
        for (const ir::Access& access : program->accesses) {
          if (access.array != array) continue;
          reading.elements += static_cast<double>(count);
          reading.in_step &=
              program->extents == graph_.arrays[array].shape && is_dense(access, program->extents);
          reading.by_stencil_source |= stencil != nullptr && program == &stencil->source;
        }
      }
    }
    return reading;
  }

  [[nodiscard]] bool is_worth_inlining(const ir::Program& program, const Reading& reading,
                                       std::size_t readers) const {
    const int arithmetic = arithmetic_of(program);
    const bool is_view = arithmetic <= 1 && program.accesses.size() <= 1;
    const bool is_cheap = arithmetic <= 4 && program.accesses.size() <= 2 && readers == 1;
    return is_view || is_cheap ||
           reading.elements <= static_cast<double>(element_count(program.extents));
  }

  /// Each reader with the map worked into it, or nothing.
  [[nodiscard]] std::vector<ir::Primitive> inlined(const ir::Node& node, const ir::Map& map,
                                                   const Readers& readers) const {
    const ir::ArrayId array = node.results[0];
    const Reading reading = reading_of(array, readers);
    const bool commits = is_named(node) && facts_[node.stage].can_trap;
    const bool traps_discardably = !is_named(node) && facts_[node.stage].can_trap;
    if ((commits && !reading.in_step) ||
        ((commits || map.program.can_trap()) && reading.by_stencil_source) ||
        !(traps_discardably || is_worth_inlining(map.program, reading, readers.size()))) {
      return {};
    }
    Definition definition{array, map.program, map.stores[0], commits, carry_traps_.contains(array)};
    ir::merge_axes(definition.program);
    std::vector<ir::Primitive> rewritten;
    for (const ir::Node* reader : readers) {
      auto joined = substitute(std::get<ir::Primitive>(reader->operation), definition);
      if (!joined ||
          !is_within(*joined, traps_discardably ? largest_for_meaning : largest_for_speed)) {
        return {};
      }
      rewritten.push_back(std::move(*joined));
    }
    return rewritten;
  }

  [[nodiscard]] static std::vector<ir::Primitive> appended(const ir::Node& node,
                                                           const ir::Stencil& stencil,
                                                           const Readers& readers) {
    const auto* map = std::get_if<ir::Map>(&std::get<ir::Primitive>(readers[0]->operation));
    if (readers.size() != 1 || map == nullptr || stencil.result.can_trap()) return {};
    auto joined = append_map(stencil, node.results[0], *map);
    if (!joined || !is_within(*joined, largest_for_speed)) return {};
    return {std::move(*joined)};
  }

  /// Moves a node's work into all of its readers, or changes nothing.
  bool absorb(const ir::Node& node, const Readers& readers) {
    const auto* primitive = std::get_if<ir::Primitive>(&node.operation);
    const auto allows = [&](const ir::Node* reader) { return may_join(node, *reader); };
    if (primitive == nullptr || graph_.arrays[node.results[0]].count() == 0 ||
        readers.size() > most_readers || !std::ranges::all_of(readers, allows)) {
      return false;
    }
    std::vector<ir::Primitive> rewritten;
    if (const auto* map = std::get_if<ir::Map>(primitive)) {
      rewritten = inlined(node, *map, readers);
    } else if (const auto* stencil = std::get_if<ir::Stencil>(primitive)) {
      rewritten = appended(node, *stencil, readers);
    }
    if (rewritten.empty()) return false;
    for (std::size_t i = 0; i < readers.size(); ++i)
      readers[i]->operation = std::move(rewritten[i]);
    const ir::StageId carrier = carrier_or_self(readers.back()->stage);
    if (is_named(node) && carrier != node.stage) carriers[node.stage] = carrier;
    return true;
  }

  const ir::Graph& graph_;
  const std::vector<Placement>& placements_;
  std::vector<StageFacts> facts_;
  std::unordered_set<ir::ArrayId> named_;
  std::unordered_set<ir::ArrayId> carry_traps_;  ///< unnamed maps with a check in or before them
};

}  // namespace

Fused fuse(const ir::Graph& graph, const std::vector<Placement>& placements) {
  ir::Block nodes = nodes_to_run(graph, placements);
  std::vector<ir::ArrayId> delivered;
  for (const ir::Delivery& delivery : graph.deliveries) {
    if (is_dropped(delivery, placements)) continue;
    delivered.insert(delivered.end(), delivery.arrays.begin(), delivery.arrays.end());
  }
  Fuser fuser(graph, placements);
  fuser.fuse_block(nodes, delivered);
  fuser.hand_over_leftovers(nodes);
  return {std::move(nodes), std::move(fuser.carriers)};
}

}  // namespace flowrun::plan
