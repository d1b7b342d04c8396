#include "graph/sizes.hpp"

#include <algorithm>
#include <boost/range/adaptor/reversed.hpp>
#include <cmath>
#include <map>

#include "ir/guards.hpp"
#include "ir/inlining.hpp"
#include "ops/evaluate.hpp"
#include "ops/lowering/body.hpp"

namespace flowrun::graph {
namespace {

using ArraySet = std::unordered_set<ir::ArrayId>;

bool makes_any(const ir::Node& node, const ArraySet& arrays) {
  return std::ranges::any_of(node.results,
                             [&](ir::ArrayId array) { return arrays.contains(array); });
}

bool is_literal(const ir::Node& node) {
  return std::holds_alternative<ir::Literal>(node.operation);
}

ir::Node node_of(const StoredArray& stored, ir::ArrayId array, ir::StageId stage) {
  if (stored.file) return {ir::Read{stored.file}, {array}, stage};
  return {ir::Literal{stored.held}, {array}, stage};
}

/// Whether a node of a body does the same in every turn, given the same operands.
bool is_invariant(const ir::Node& node) {
  if (node.primitive() == nullptr) return is_literal(node);
  const auto varies = [](const ir::Varying& number) { return number && number.fixed() == nullptr; };
  return std::ranges::none_of(ir::programs_of(*node.primitive()), [&](const ir::Program* program) {
    return std::ranges::any_of(program->params, varies) ||
           std::ranges::any_of(program->accesses, varies, &ir::Access::shift);
  });
}

/// Copies of the nodes that make these arrays, in order. `block` is the one that is being lowered.
ir::Block ancestors(ArraySet needed, const ir::Block& outermost, const ir::Block& block) {
  ir::Block nodes;
  const auto search = [&](const ir::Block& among) {
    for (const ir::Node& node : boost::adaptors::reverse(among)) {
      if (needed.empty()) return;
      if (!makes_any(node, needed)) continue;
      if (&among != &outermost && !is_invariant(node)) throw DependsOnTurn();
      for (const ir::ArrayId result : node.results) needed.erase(result);
      for (const ir::ArrayId operand : ir::operands_of(node)) needed.insert(operand);
      nodes.push_back(node);
    }
  };
  if (&block != &outermost) search(block);
  search(outermost);
  if (!needed.empty()) throw DependsOnTurn();
  std::ranges::reverse(nodes);
  return nodes;
}

/// The `each` with only what one array of its body needs. Nothing where that is the same for all
/// items, or is too much work to do twice.
std::optional<ir::Each> part_that_makes(ir::ArrayId array, const ir::Each& each, ir::Types arrays) {
  constexpr std::int64_t largest_array = 1 << 16;
  if (each.count > ops::most_tried_turns) return std::nullopt;
  ir::Each part{.count = each.count, .counter = each.counter, .yields = {array}};
  ArraySet needed{array};
  for (const ir::Node& node : boost::adaptors::reverse(each.body)) {
    if (!makes_any(node, needed)) continue;
    if (node.primitive() == nullptr && !is_literal(node)) return std::nullopt;
    for (const ir::ArrayId operand : ir::operands_of(node)) needed.insert(operand);
    if (arrays[node.results[0]].count() > largest_array) return std::nullopt;
    part.body.push_back(node);
  }
  std::ranges::reverse(part.body);
  for (const ir::Each::Item& item : each.items) {
    if (!needed.contains(item.current)) continue;
    if (arrays[item.current].count() > largest_array) return std::nullopt;
    part.items.push_back(item);
  }
  if (part.items.empty() && std::ranges::all_of(part.body, is_invariant)) return std::nullopt;
  return part;
}

/// Backends compile a program's integers and divisors in. Those that may stem from a size become
/// params, so that ten thousand sizes do not make ten thousand programs.
void unfix_integers(const ir::ProgramUse& use) {
  ir::ProgramBuilder builder(use.program->extents);
  ir::Copier copier(*use.program, builder);
  std::unordered_set<ir::ValueId> divisors;
  for (const ir::Instruction& instruction : use.program->instructions) {
    if (instruction.opcode == FLOWRUN_OP_DIV) divisors.insert(instruction.b);
  }
  for (ir::ValueId id = 0; const ir::Instruction& instruction : use.program->instructions) {
    const bool is_size = divisors.contains(id++) || instruction.dtype == DType::int32 ||
                         instruction.dtype == DType::int64;
    const Number value = number_from(instruction.immediate, instruction.dtype);
    if (instruction.opcode == FLOWRUN_OP_CONST && is_size &&
        (is_float(instruction.dtype) || std::abs(to_double(value)) > 2)) {
      copier.replace(builder.param(instruction.dtype, value));
    } else {
      copier.copy(instruction);
    }
  }
  copier.finish(use);
}

/// Appends to the block the sum of an array that it makes, or that a body in it makes in each turn.
std::optional<ir::ArrayId> total_within(ir::Block& block, ir::ArrayId counts, ir::Graph& graph) {
  ops::KnownArrays known;
  const auto append = [&](std::string_view formula, ir::ArrayId a, ir::ArrayId b, ir::Block& to,
                          ir::StageId stage) {
    ops::Context context{graph, to, known, stage, ops::Overflow::wrap};
    return ops::copy_array(
        ops::to_array(
            ops::expand(formula, {{"a", {ops::Array{a}}}, {"b", {ops::Array{b}}}}, context),
            context),
        context);
  };
  for (std::size_t place = 0; place < block.size(); ++place) {
    ir::Node& node = block[place];
    const ir::StageId stage = node.stage;
    if (std::ranges::count(node.results, counts) > 0)
      return append("sum(a)", counts, counts, block, stage);
    ir::Block* body = ir::body_of(node);
    const auto inner = body == nullptr ? std::nullopt : total_within(*body, counts, graph);
    if (!inner) continue;
    if (auto* each = std::get_if<ir::Each>(&node.operation)) {
      each->yields.push_back(*inner);
      const ir::ArrayId stack =
          node.results.emplace_back(graph.add_array({DType::int64, {each->count}}));
      return append("sum(a)", stack, stack, block, stage);
    }
    auto& states = std::get<ir::Loop>(node.operation).states;
    const ir::ArrayId zero = graph.add_array({DType::int64});
    const ir::ArrayId current = graph.add_array({DType::int64});
    const ir::ArrayId last = graph.add_array({DType::int64});
    node.results.insert(node.results.begin() + std::ssize(states), last);
    states.push_back({zero, current, append("a + b", current, *inner, *body, stage)});
    block.insert(block.begin() + static_cast<std::ptrdiff_t>(place),
                 {ir::Literal{ops::literal_from(ops::integer_value(0))}, {zero}, stage});
    return append("a", last, last, block, stage);
  }
  return std::nullopt;
}

/// Where all that is wanted is on the host already, no backend has to be asked.
void deliver_literals(const ir::Graph& piece, std::span<Sink* const> sinks) {
  std::unordered_map<ir::ArrayId, HostArray> held;
  for (const ir::Node& node : piece.nodes)
    held[node.results[0]] = std::get<ir::Literal>(node.operation).value;
  for (std::size_t i = 0; i < sinks.size(); ++i) {
    std::vector<HostArray> arrays;
    for (const ir::ArrayId array : piece.deliveries[i].arrays) arrays.push_back(held.at(array));
    sinks[i]->take(0, arrays);
  }
}

}  // namespace

ir::ArrayId add_stored(const StoredArray& stored, ops::Context& context) {
  const ir::ArrayId array = context.graph.add_array(stored.type());
  context.block.push_back(node_of(stored, array, context.stage));
  return array;
}

Cutter::Cutter(ir::Graph& graph, ops::KnownArrays& known, std::int64_t budget, RunPiece run_piece)
    : graph_(graph), known_(known), budget_(budget), run_piece_(std::move(run_piece)) {}

void Cutter::require_outermost(const ir::Block& block) const {
  if (&block != &graph_.nodes) throw DependsOnTurn();
}

ir::ArrayId Cutter::placeholder(const ArrayType& type, ops::Context& context) {
  ++questions;
  const ir::ArrayId array = ops::filled(type, Integer{0}, context);
  known_.forget(array);
  return array;
}

std::int64_t Cutter::room() const {
  constexpr std::int64_t budget_per_held_byte = 4;
  std::int64_t left = budget_ / budget_per_held_byte;
  for (const ir::Node& node : graph_.nodes) {
    if (is_literal(node)) left -= graph_.arrays[node.results[0]].bytes();
  }
  return std::max(left, always_held_bytes);
}

std::int64_t Cutter::largest_stack() const { return std::min<std::int64_t>(budget_ / 8, 16 << 20); }

bool Cutter::is_in_body(const ops::Context& context) const {
  return &context.block != &graph_.nodes;
}

bool Cutter::is_in_turn(const ops::Context& context) const {
  return is_in_body(context) || turn_ != nullptr;
}

std::optional<ir::Varying> Cutter::number_by_item(ir::ArrayId array, ops::Context& context) {
  if (stand_in || items_ == nullptr || &context.block != &items_->each_.body) return std::nullopt;
  if (items_->numbers_.contains(array)) return items_->numbers_.at(array);
  std::optional<ir::Each> part = part_that_makes(array, items_->each_, graph_.arrays);
  if (!part) return std::nullopt;
  const ir::Counter counter{part->counter, part->count};
  const ArrayType type{context.type_of(array).dtype, {counter.count}};
  const ir::ArrayId stack = graph_.add_array(type);
  graph_.nodes.push_back({std::move(*part), {stack}, items_->stage_});
  read_last({stack});
  ArrayKeeper keeper(type, type.bytes());
  ops::Context outer{graph_, graph_.nodes, known_, items_->stage_};
  // The whole body runs later, and gives the warnings.
  auto warnings = std::exchange(known_.warnings, {});
  run({{{stack}, &keeper}}, outer);
  known_.warnings = std::move(warnings);
  const HostArray elements = keeper.finish().held;
  std::vector<Number> table;
  for (std::int64_t item = 0; item < counter.count; ++item) table.push_back(elements.at(item));
  const bool is_steady = std::ranges::count(table, table[0]) == counter.count;
  return items_->numbers_[array] = is_steady ? ir::Varying(table[0])
                                             : ir::look_up(std::move(table), ir::Varying(counter));
}

HostArray Cutter::elements_of(ir::ArrayId array, ops::Context& context) {
  ++questions;
  const ArrayType type = context.type_of(array);
  if (stand_in) {
    HostArray elements(type);
    const Integer most = is_float(type.dtype) ? *stand_in : interval_of(type.dtype).high;
    for (std::int64_t place = 0; place < type.count(); ++place)
      elements.set(place, std::min<Integer>(*stand_in, most));
    return elements;
  }
  ArrayKeeper keeper(type, type.bytes());
  run({{{array}, &keeper}}, context);
  return known_.values[array] = keeper.finish().held;
}

Number Cutter::number_of(const ir::Varying& number) {
  ++questions;
  if (!stand_in) throw DependsOnTurn();
  return *ir::converted(Integer{*stand_in}, number.kind()).fixed();
}

std::vector<ir::ArrayId> Cutter::select(ir::ArrayId mask, const std::vector<ir::ArrayId>& arrays,
                                        ops::Context& context) {
  ++questions;
  const std::ptrdiff_t mask_rank = std::ssize(context.type_of(mask).shape);
  std::vector<std::optional<ArrayType>> parts;
  Request request{{mask}};
  for (const ir::ArrayId array : arrays) {
    std::optional<ArrayType>& part = parts.emplace_back();
    if (array == ir::none) continue;
    part = context.type_of(array);
    part->shape.erase(part->shape.begin(), part->shape.begin() + mask_rank);
    request.arrays.push_back(array);
  }
  std::vector<ir::ArrayId> chosen;
  if (stand_in) {
    unwanted_.clear();
    for (const std::optional<ArrayType>& part : parts) {
      ArrayType type = part.value_or(ArrayType{DType::int64});
      type.shape.insert(type.shape.begin(), context.type_of(mask).count() == 0 ? 0 : *stand_in);
      chosen.push_back(placeholder(type, context));
    }
    return chosen;
  }
  Selection selection(parts, room());
  request.sink = &selection;
  run({request}, context);
  for (std::size_t part = 0; part < parts.size(); ++part)
    chosen.push_back(add_stored(selection.finish(part), context));
  return chosen;
}

ops::KeyNumbers Cutter::factorize(const std::vector<ir::ArrayId>& arrays, ops::Context& context) {
  ops::KeyNumbers factors;
  Factorizer factorizer;
  bool has_rows = false;
  for (const ir::ArrayId array : arrays) {
    const ArrayType type{DType::int32, context.type_of(array).shape};
    if (stand_in) {
      factors.codes.push_back(placeholder(type, context));
      has_rows |= type.count() > 0;
      continue;
    }
    factorizer.codes.emplace(DType::int32, room());
    run({{{array}, &factorizer}}, context);
    if (factorizer.codes->size() != type.count()) throw NotRun();
    factors.codes.push_back(add_stored(factorizer.codes->finish(type.shape), context));
  }
  const DType dtype = context.type_of(arrays.front()).dtype;
  factors.elements = stand_in ? placeholder({dtype, {has_rows ? *stand_in : 0}}, context)
                              : add_stored({factorizer.elements(dtype)}, context);
  const std::int64_t count = context.type_of(factors.elements).count();
  for (const ir::ArrayId codes : factors.codes)
    known_.ranges[codes] = {0, std::max<std::int64_t>(count - 1, 0)};
  return factors;
}

void Cutter::run(const std::vector<Request>& requests, ops::Context& context) {
  run_piece(requests, Piece::cut, context);
}

void Cutter::run_around(const Request& request, ops::Context& context) {
  run_piece({request}, Piece::around, context);
}

std::vector<std::pair<std::string, std::size_t>> Cutter::deliver_warnings(ops::Context& context) {
  for (const auto& [text, summed] : warnings_) {
    context.stage = summed.stage;
    known_.warnings.emplace_back(ops::to_array(ops::integer_value(summed.count), context), text);
  }
  std::vector<std::pair<std::string, std::size_t>> deliveries;
  for (const auto& [counts, text] : known_.warnings) {
    const auto total = total_within(graph_.nodes, counts, graph_);
    if (!total) continue;
    deliveries.emplace_back(text, graph_.deliveries.size());
    graph_.deliveries.push_back({graph_.nodes.back().stage, {*total}});
  }
  return deliveries;
}

std::vector<std::string> Cutter::deliver_own_warnings(ir::Graph& piece, Piece kind) {
  std::vector<std::string> texts;
  std::erase_if(known_.warnings, [&](const auto& warning) {
    const ArraySet counts{warning.first};
    const auto makes_counts = [&](const ir::Node& node) { return makes_any(node, counts); };
    const bool ends = kind == Piece::end_of_turn && warning.first >= turn_->first_array_;
    if (!ends && std::ranges::any_of(piece.nodes, makes_counts)) return false;
    const auto total = total_within(piece.nodes, warning.first, piece);
    if (!total) return false;
    ir::StageId stage = piece.nodes.back().stage;
    piece.deliveries.push_back({stage, {*total}});
    while (piece.stages[stage].parent != ir::none) stage = piece.stages[stage].parent;
    warnings_[texts.emplace_back(warning.second)].stage = stage;
    return true;
  });
  return texts;
}

void Cutter::drop_finished_results(ir::Graph& graph) const {
  for (ir::Stage& stage : graph.stages) {
    std::erase_if(stage.results, [&](ir::ArrayId array) { return finished_.contains(array); });
  }
}

/// A map is computed again by whoever reads it, so it still fuses. What is kept is the nearest work
/// of another kind behind each stage, each request and each request's own operands.
std::vector<const ir::Node*> Cutter::nodes_to_keep(const ir::Graph& piece, Piece kind) const {
  const ir::ArrayId first_own = turn_ == nullptr ? 0 : turn_->first_array_;
  ArraySet requested;
  for (const ir::Delivery& delivery : piece.deliveries)
    requested.insert(delivery.arrays.begin(), delivery.arrays.end());
  // What a turn reads from outside is kept whatever it is, for the turns to come.
  ArraySet captured = requested;
  ArraySet live;
  for (const ir::Stage& stage : graph_.stages)
    live.insert(stage.results.begin(), stage.results.end());
  std::vector<const ir::Node*> kept;
  for (const ir::Node& node : boost::adaptors::reverse(piece.nodes)) {
    const std::vector<ir::ArrayId> operands = ir::operands_of(node);
    const bool is_outer = node.results[0] < first_own;
    const bool is_map = node.as<ir::Map>() != nullptr;
    const bool is_requested = makes_any(node, requested);
    const bool is_live = is_requested || makes_any(node, live);
    if (!is_outer) captured.insert(operands.begin(), operands.end());
    if (is_requested && is_map) requested.insert(operands.begin(), operands.end());
    if (is_requested || (is_live && is_map)) live.insert(operands.begin(), operands.end());
    if (is_literal(node) || (kind == Piece::end_of_turn && !is_outer)) continue;
    const bool is_costly = node.primitive() != nullptr
                               ? is_live && !is_map
                               : !std::holds_alternative<ir::Read>(node.operation);
    if (is_costly || (is_outer && makes_any(node, captured))) kept.push_back(&node);
  }
  return kept;
}

void Cutter::run_piece(const std::vector<Request>& requests, Piece kind, ops::Context& context) {
  ArraySet needed;
  ir::Graph piece{.arrays = graph_.arrays,
                  .stages = graph_.stages,
                  .sites = graph_.sites,
                  .counter_count = graph_.counter_count,
                  .repetitions = turn_ == nullptr ? 1 : turn_->repetitions_};
  drop_finished_results(piece);
  std::vector<Sink*> sinks;
  for (const auto& [arrays, sink] : requests) {
    needed.insert(arrays.begin(), arrays.end());
    piece.deliveries.push_back({context.stage, arrays});
    sinks.push_back(sink);
  }
  for (std::size_t id = kind == Piece::end_of_turn ? turn_->first_stage_ : piece.stages.size();
       id < piece.stages.size(); ++id) {
    // The stages of a loop in this turn have results that only that loop's body makes.
    const ArraySet own(piece.stages[id].results.begin(), piece.stages[id].results.end());
    for (const ir::Node& node : graph_.nodes) {
      if (node.stage == id && makes_any(node, own)) needed.insert(node.results[0]);
    }
  }
  for (const auto& warning : known_.warnings) {
    const ArraySet counts{warning.first};
    const auto makes_counts = [&](const ir::Node& node) { return makes_any(node, counts); };
    if (kind == Piece::end_of_turn && warning.first >= turn_->first_array_ &&
        std::ranges::any_of(graph_.nodes, makes_counts)) {
      needed.insert(warning.first);
    }
  }
  const ArraySet unwanted = std::exchange(unwanted_, {});
  piece.nodes = ancestors(std::move(needed), graph_.nodes, context.block);
  if (std::ranges::all_of(piece.nodes, is_literal)) {
    deliver_literals(piece, sinks);
    return;
  }

  std::map<ir::ArrayId, ArrayKeeper> keepers;
  ArraySet replaced;
  std::int64_t left = room();
  for (const ir::Node* node : nodes_to_keep(piece, kind)) {
    std::vector<ir::ArrayId> wanted = node->results;
    std::erase_if(wanted, [&](ir::ArrayId result) { return unwanted.contains(result); });
    std::int64_t bytes = 0;
    for (const ir::ArrayId result : wanted) bytes += graph_.arrays[result].bytes();
    const bool fits = bytes <= std::max(left, always_held_bytes);
    // A kernel or a loop may have taken hours, and is worth a temporary file.
    const bool may_spill =
        node->primitive() == nullptr && !std::holds_alternative<ir::Read>(node->operation);
    if (!fits && (!may_spill || 2 * bytes > SpillFile::room())) continue;
    if (fits) left -= bytes;
    replaced.insert(node->results[0]);
    for (const ir::ArrayId result : wanted) {
      const ArrayType& type = graph_.arrays[result];
      const std::int64_t held = fits ? type.bytes() : always_held_bytes;
      sinks.push_back(&keepers.try_emplace(result, type, held).first->second);
      piece.deliveries.push_back({node->stage, {result}});
    }
  }
  ArraySet made;
  for (const ir::Node& node : piece.nodes) made.insert(node.results.begin(), node.results.end());
  const std::vector<std::string> warned = deliver_own_warnings(piece, kind);
  std::deque<ArrayKeeper> counts;
  while (counts.size() < warned.size())
    sinks.push_back(&counts.emplace_back(ArrayType{DType::int64}, always_held_bytes));
  const ir::ArrayId first_unfixed = turn_ == nullptr ? ir::none : turn_->first_array_;
  ir::resolve_guards(piece);
  ir::for_each_node(piece.nodes, [&](ir::Node& node) {
    if (node.primitive() != nullptr && node.results[0] >= first_unfixed)
      std::ranges::for_each(ir::programs_of(*node.primitive()), unfix_integers);
  });
  run_piece_(piece, sinks, kind == Piece::around);

  std::map<ir::ArrayId, StoredArray> kept;
  for (const auto& [array, keeper] : keepers) kept.emplace(array, keeper.finish());
  for (std::size_t i = 0; i < warned.size(); ++i)
    warnings_[warned[i]].count += ir::whole_of(counts[i].finish().held.at(0));
  finished_.merge(made);
  for (ir::Block* block : {&graph_.nodes, &context.block}) {
    ir::Block nodes;
    for (ir::Node& node : *block) {
      if (replaced.erase(node.results[0]) == 0) {
        nodes.push_back(std::move(node));
        continue;
      }
      for (const ir::ArrayId result : node.results) {
        if (kept.contains(result)) nodes.push_back(node_of(kept.at(result), result, node.stage));
      }
    }
    *block = std::move(nodes);
    if (replaced.empty()) break;
  }
}

Cutter::Turn::Turn(Cutter& cutter, std::size_t first_stage, std::int64_t count)
    : cutter_(cutter),
      outer_(std::exchange(cutter.turn_, this)),
      first_stage_(first_stage),
      first_array_(static_cast<ir::ArrayId>(cutter.graph_.arrays.size())),
      first_site_(cutter.graph_.sites.size()),
      first_counter_(cutter.graph_.counter_count),
      repetitions_(static_cast<double>(count) * (outer_ == nullptr ? 1 : outer_->repetitions_)),
      known_(cutter.known_) {
  cutter.graph_.stages.resize(first_stage);
}

Cutter::Turn::~Turn() {
  ir::Graph& graph = cutter_.graph_;
  const auto is_own = [&](ir::ArrayId array) { return array >= first_array_; };
  std::erase_if(graph.nodes, [&](const ir::Node& node) { return is_own(node.results[0]); });
  std::erase_if(cutter_.finished_, is_own);
  for (ir::Stage& stage : std::span(graph.stages).subspan(first_stage_)) stage.results.clear();
  graph.arrays.resize(first_array_);
  graph.sites.resize(first_site_);
  graph.counter_count = first_counter_;
  cutter_.known_ = std::move(known_);
  cutter_.turn_ = outer_;
}

void Cutter::Turn::finish(const std::vector<Request>& requests, ops::Context& context) {
  cutter_.run_piece(requests, Piece::end_of_turn, context);
}

}  // namespace flowrun::graph
