#include "graph/sizes.hpp"

#include <algorithm>
#include <bit>
#include <boost/range/adaptor/reversed.hpp>
#include <cmath>
#include <cstring>
#include <deque>
#include <map>
#include <numeric>

#include "formats/io/parallel.hpp"
#include "ir/guards.hpp"
#include "ir/inlining.hpp"
#include "ops/lowering/body.hpp"

namespace flowrun::graph {
namespace {

using ArraySet = std::unordered_set<ir::ArrayId>;

constexpr std::int64_t always_held_bytes = 1 << 16;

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

/// Backends compile a program's integers in. Those that may stem from a size become params, so that
/// ten thousand sizes do not make ten thousand programs.
void unfix_integers(const ir::ProgramUse& use) {
  ir::ProgramBuilder builder(use.program->extents);
  ir::Copier copier(*use.program, builder);
  for (const ir::Instruction& instruction : use.program->instructions) {
    const bool is_index = instruction.dtype == DType::int32 || instruction.dtype == DType::int64;
    const Number value = number_from(instruction.immediate, instruction.dtype);
    if (instruction.opcode == FLOWRUN_OP_CONST && is_index && std::abs(to_double(value)) > 2) {
      copier.replace(builder.param(instruction.dtype, value));
    } else {
      copier.copy(instruction);
    }
  }
  copier.finish(use);
}

/// Writes what `element` gives for each of the `count` true places.
template <class Element, class Source>
void compact(std::span<const std::uint8_t> mask, std::int64_t count, Element* into,
             Source element) {
  const Element* const end = into + count;
  for (std::size_t place = 0; into != end; ++place) {
    for (std::uint64_t word = 0; place % 8 == 0 && place + 8 < mask.size(); place += 8) {
      std::memcpy(&word, &mask[place], sizeof word);
      if (word != 0) break;
    }
    // No branch, since a mask of noise would be mispredicted half the time.
    *into = element(place);
    into += mask[place];
  }
}

/// Keeps the parts of some arrays where a mask is true. The mask comes first in its delivery.
class Selection final : public Sink {
 public:
  /// A part has the type of one selected piece, or is nothing for the positions.
  Selection(std::vector<std::optional<ArrayType>> parts, std::int64_t room)
      : parts_(std::move(parts)) {
    for (const auto& part : parts_) {
      kept_.emplace_back(part ? part->dtype : DType::int64,
                         std::max(room / std::ssize(parts_), always_held_bytes));
    }
  }

  void take(std::int64_t /*first_row*/, std::span<const HostArray> rows) override {
    constexpr std::int64_t piece_size = 1 << 18;
    const auto mask = rows[0].elements<const std::uint8_t>();
    const std::int64_t pieces = (std::ssize(mask) + piece_size - 1) / piece_size;
    const auto piece_of = [&](std::int64_t piece) {
      return mask.subspan(piece * piece_size,
                          std::min(piece_size, std::ssize(mask) - piece * piece_size));
    };
    std::vector<std::int64_t> before(pieces + 1);
    formats::for_each_piece(pieces, [&](std::int64_t piece) {
      const auto own = piece_of(piece);
      before[piece + 1] = std::accumulate(own.begin(), own.end(), std::uint32_t{0});
    });
    std::partial_sum(before.begin(), before.end(), before.begin());
    auto source = rows.begin();
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      const ArrayType type = parts_[i].value_or(ArrayType{DType::int64});
      const std::byte* from = parts_[i] ? (++source)->data() : nullptr;
      const HostArray chosen({type.dtype, {before.back() * type.count()}});
      formats::for_each_piece(type.count() == 0 ? 0 : pieces, [&](std::int64_t piece) {
        copy_chosen(piece_of(piece), piece * piece_size, before[piece + 1] - before[piece], from,
                    type.bytes(), chosen.data() + before[piece] * type.bytes());
      });
      kept_[i].adopt(chosen);
    }
    count_ = count_.value_or(0) + before.back();
    seen_ += std::ssize(mask);
  }

  [[nodiscard]] StoredArray finish(std::size_t part) const {
    if (!count_) throw NotRun();
    Shape shape = parts_[part] ? parts_[part]->shape : Shape();
    shape.insert(shape.begin(), *count_);
    return kept_[part].finish(shape);
  }

 private:
  void copy_chosen(std::span<const std::uint8_t> mask, std::int64_t first, std::int64_t count,
                   const std::byte* from, std::int64_t bytes, std::byte* into) const {
    if (from == nullptr) {
      compact(mask, count, reinterpret_cast<std::int64_t*>(into),
              [&](std::size_t place) { return seen_ + first + static_cast<std::int64_t>(place); });
      return;
    }
    from += first * bytes;
    const auto as = [&]<std::size_t Bytes>(std::array<std::byte, Bytes> /*element*/) {
      const auto* elements = reinterpret_cast<const std::array<std::byte, Bytes>*>(from);
      compact(mask, count, reinterpret_cast<std::array<std::byte, Bytes>*>(into),
              [&](std::size_t place) { return elements[place]; });
    };
    switch (bytes) {
      case 1: as(std::array<std::byte, 1>()); break;
      case 2: as(std::array<std::byte, 2>()); break;
      case 4: as(std::array<std::byte, 4>()); break;
      case 8: as(std::array<std::byte, 8>()); break;
      default:
        for (std::int64_t place = 0; place < std::ssize(mask); ++place) {
          if (mask[place] != 0) into = std::copy_n(from + place * bytes, bytes, into);
        }
    }
  }

  std::vector<std::optional<ArrayType>> parts_;
  std::deque<GrowingArray> kept_;
  std::optional<std::int64_t> count_;
  std::int64_t seen_ = 0;
};

/// Numbers distinct elements through a hash table with open addressing.
class Factorizer final : public Sink {
 public:
  void take(std::int64_t /*first_row*/, std::span<const HostArray> rows) override {
    const HostArray numbers({DType::int32, {rows[0].type().count()}});
    std::int32_t* number = numbers.elements<std::int32_t>().data();
    visit_dtype(rows[0].dtype(), [&](auto zero) {
      for (const auto element : rows[0].elements<const decltype(zero)>())
        *number++ = number_of(bits_of(element));
    });
    codes->adopt(numbers);
  }

  std::optional<GrowingArray> codes;  ///< of the array at hand
  std::vector<std::int64_t> first_rows;

 private:
  struct Slot {
    std::uint64_t bits = 0;
    std::int32_t number = -1;
  };

  template <class Element>
  static std::uint64_t bits_of(Element element) {
    if constexpr (std::is_floating_point_v<Element>) {
      return std::isnan(element) ? UINT64_MAX
                                 : std::bit_cast<std::uint64_t>(static_cast<double>(element) + 0.0);
    } else {
      return static_cast<std::uint64_t>(static_cast<std::int64_t>(element));
    }
  }

  Slot& slot_for(std::uint64_t bits) {
    // Round floats differ only in their high bits, so those are folded in first.
    std::size_t place = (bits ^ (bits >> 32)) * 0x9e3779b97f4a7c15 >> shift_;
    while (slots_[place].number >= 0 && slots_[place].bits != bits)
      place = (place + 1) & (slots_.size() - 1);
    return slots_[place];
  }

  std::int32_t number_of(std::uint64_t bits) {
    const std::int64_t row = seen_++;
    Slot& slot = slot_for(bits);
    if (slot.number >= 0) return slot.number;
    if (first_rows.size() == INT32_MAX)
      throw cannot_run("a table has at most {} distinct keys", INT32_MAX);
    const auto number = static_cast<std::int32_t>(first_rows.size());
    slot = {bits, number};
    first_rows.push_back(row);
    if (2 * first_rows.size() > slots_.size()) {
      --shift_;
      for (const Slot& old : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
        if (old.number >= 0) slot_for(old.bits) = old;
      }
    }
    return number;
  }

  int shift_ = 64 - 13;
  std::vector<Slot> slots_ = std::vector<Slot>(1 << 13);
  std::int64_t seen_ = 0;
};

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

void ArrayKeeper::take(std::int64_t first_row, std::span<const HostArray> rows) {
  is_given_ = true;
  if (rows[0].type().count() == type_.count()) {
    elements_.adopt(rows[0]);
  } else {
    elements_.take(first_row, rows);
  }
}

StoredArray ArrayKeeper::finish() const {
  if (!is_given_) throw NotRun();
  return elements_.finish(type_.shape);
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

std::int64_t Cutter::largest_record() const {
  return std::min<std::int64_t>(budget_ / 8, 16 << 20);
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
  for (const ir::ArrayId array : arrays) {
    const ArrayType type{DType::int32, context.type_of(array).shape};
    if (stand_in) {
      factors.codes.push_back(placeholder(type, context));
      const std::int64_t before = factors.counts.empty() ? 0 : factors.counts.back();
      factors.counts.push_back(before + (type.count() == 0 ? 0 : *stand_in));
      continue;
    }
    factorizer.codes.emplace(DType::int32, room());
    run({{{array}, &factorizer}}, context);
    if (factorizer.codes->size() != type.count()) throw NotRun();
    factors.codes.push_back(add_stored(factorizer.codes->finish(type.shape), context));
    factors.counts.push_back(std::ssize(factorizer.first_rows));
    if (type.count() > 0) known_.ranges[factors.codes.back()] = {0, factors.counts.back() - 1};
  }
  const HostArray rows({DType::int64, {factors.counts.back()}});
  std::ranges::copy(factorizer.first_rows, rows.elements<std::int64_t>().begin());
  factors.first_rows = stand_in ? placeholder(rows.type(), context) : add_stored({rows}, context);
  return factors;
}

void Cutter::run(const std::vector<Request>& requests, ops::Context& context) {
  run_piece(requests, Piece::cut, context);
  if (turn_ != nullptr) {
    turn_->first_after_cut_ =
        std::min(turn_->first_after_cut_, static_cast<ir::ArrayId>(graph_.arrays.size()));
  }
}

void Cutter::run_around(const Request& request, ops::Context& context) {
  run_piece({request}, Piece::around, context);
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
  piece.nodes = ancestors(std::move(needed), graph_.nodes, context.block);
  if (std::ranges::all_of(piece.nodes, is_literal)) {
    deliver_literals(piece, sinks);
    return;
  }

  std::map<ir::ArrayId, ArrayKeeper> keepers;
  std::int64_t left = room();
  for (const ir::Node* node : nodes_to_keep(piece, kind)) {
    std::int64_t bytes = 0;
    for (const ir::ArrayId result : node->results) bytes += graph_.arrays[result].bytes();
    const bool fits = bytes <= std::max(left, always_held_bytes);
    // A kernel or a loop may have taken hours, and is worth a temporary file.
    const bool may_spill =
        node->primitive() == nullptr && !std::holds_alternative<ir::Read>(node->operation);
    if (!fits && (!may_spill || 2 * bytes > SpillFile::room())) continue;
    if (fits) left -= bytes;
    for (const ir::ArrayId result : node->results) {
      const ArrayType& type = graph_.arrays[result];
      const std::int64_t held = fits ? type.bytes() : always_held_bytes;
      sinks.push_back(&keepers.try_emplace(result, type, held).first->second);
      piece.deliveries.push_back({node->stage, {result}});
    }
  }
  ArraySet made;
  for (const ir::Node& node : piece.nodes) made.insert(node.results.begin(), node.results.end());
  const ir::ArrayId first_unfixed = turn_ == nullptr ? ir::none : turn_->first_after_cut_;
  ir::resolve_guards(piece);
  ir::for_each_node(piece.nodes, [&](ir::Node& node) {
    if (node.primitive() != nullptr && node.results[0] >= first_unfixed)
      std::ranges::for_each(ir::programs_of(*node.primitive()), unfix_integers);
  });
  run_piece_(piece, sinks, kind == Piece::around);

  std::map<ir::ArrayId, StoredArray> kept;
  for (const auto& [array, keeper] : keepers) kept.emplace(array, keeper.finish());
  finished_.merge(made);
  for (ir::Block* block : {&graph_.nodes, &context.block}) {
    for (std::size_t place = 0; place < block->size() && !kept.empty(); ++place) {
      if (!kept.contains((*block)[place].results[0])) continue;
      const ir::Node node = std::move((*block)[place]);
      auto next = block->erase(block->begin() + static_cast<std::ptrdiff_t>(place));
      for (const ir::ArrayId result : node.results) {
        next = block->insert(next, node_of(kept.extract(result).mapped(), result, node.stage)) + 1;
      }
    }
  }
}

Cutter::Turn::Turn(Cutter& cutter, std::size_t first_stage, std::int64_t count)
    : cutter_(cutter),
      outer_(std::exchange(cutter.turn_, this)),
      first_stage_(first_stage),
      first_array_(static_cast<ir::ArrayId>(cutter.graph_.arrays.size())),
      first_after_cut_(ir::none),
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
