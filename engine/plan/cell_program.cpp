// Follows each state's update back through the body's maps, with every address an exact function of
// the cell. So slices, `roll`, `pad` and filters all end as taps on a grid that wraps around, and
// any other border as a choice between taps by the cell's index.
#include "plan/cell_program.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "plan/piecewise.hpp"
#include "plan/rewrites.hpp"

namespace flowrun::plan {
namespace {

constexpr const char* reads_afar = "it reads a state at more than a cell's near neighbours";

/// Where a map is evaluated: its indices, for the cells whose results depend on it.
struct Visit {
  const ir::Map* map;
  std::vector<Piecewise> indices;
  Piecewise cells;
  bool is_checked = false;

  auto operator<=>(const Visit&) const = default;

  [[nodiscard]] Visit within(const Piecewise& fewer) const {
    Visit part{map, {}, fewer, is_checked};
    for (const Piecewise& index : indices) part.indices.push_back(index.within(fewer));
    return part;
  }
};

/// A value of the program under way, or an integer or a bool that is known for each cell.
using CellValue = std::variant<ir::ValueId, Piecewise>;

/// The extents of the elements that a visit reaches, and where they begin, if they are a box that
/// is whole or one index thick along each axis.
std::optional<std::pair<Shape, Shape>> box_of(const Visit& visit) {
  const Shape& extents = visit.map->program.extents;
  std::pair<Shape, Shape> box;
  std::set<std::size_t> used;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    const Piecewise& index = visit.indices[axis];
    box.first.push_back(index.fixed() ? 1 : extents[axis]);
    box.second.push_back(index.fixed().value_or(0));
    if (index.fixed()) continue;
    const std::optional<std::size_t> along = index.only_axis();
    if (!along || !used.insert(*along).second) return std::nullopt;
    std::vector<std::pair<std::int64_t, std::int64_t>> runs;
    const Line line = index.along(*along).value();
    for (const Piece& piece : line) {
      if (std::abs(piece.slope) > 1) return std::nullopt;
      runs.emplace_back(std::min(piece.first, piece.last()), std::max(piece.first, piece.last()));
    }
    std::ranges::sort(runs);
    std::int64_t reached = 0;
    for (const auto& [low, high] : runs)
      reached = low <= reached ? std::max(reached, high + 1) : reached;
    if (reached < extents[axis]) return std::nullopt;
  }
  return box;
}

/// Builds one program over the grid and, as a last axis, the passes.
class CellBuilder {
 public:
  CellBuilder(const ir::Loop& loop, const Shape& grid, ir::Graph& graph, ir::Block& tables,
              ir::StageId stage)
      : loop_(loop), grid_(grid), graph_(graph), tables_(tables), stage_(stage), builder_(space()) {
    for (const ir::Node& node : loop.body) makers_[node.results[0]] = node.as<ir::Map>();
    std::uint32_t planes = 0;
    for (const ir::Loop::State& state : loop.states) {
      first_planes_[state.current] = planes;
      planes += planes_of(graph.arrays[state.current].shape).count();
    }
  }

  ir::Iterate build() && {
    const Piecewise all(grid_);
    for (const ir::Loop::State& state : loop_.states) {
      const ArrayType type = graph_.arrays[state.current];
      const Planes planes = planes_of(type.shape);
      for (std::int64_t plane = 0; plane < planes.count(); ++plane) {
        const ir::Access access = planes.access(state.next, plane);
        Piecewise address = all.constant(access.offset);
        for (std::size_t back = 1; back <= access.strides.size(); ++back) {
          address = address +
                    all.index(grid_.size() - back) * access.strides[access.strides.size() - back];
        }
        iterate_.states.push_back(
            {.next = id_of(read({state.next}, address, ir::none), type.dtype)});
      }
    }
    for (const ir::Node& node : loop_.body) {
      if (ir::can_trap(node)) add_checks(*node.as<ir::Map>());
    }
    iterate_.step = builder_.program();
    return std::move(iterate_);
  }

 private:
  [[nodiscard]] Shape space() const {
    Shape extents = grid_;
    extents.push_back(loop_.passes);
    return extents;
  }

  // ---- Known values as instructions

  ir::ValueId is_below(std::size_t axis, std::int64_t bound) {
    const DType dtype = grid_[axis] <= INT32_MAX ? DType::int32 : DType::int64;
    return *by_index_
                .insert(builder_.with(FLOWRUN_OP_LT, builder_.index(axis, dtype), Integer{bound}))
                .first;
  }

  ir::ValueId logic(flowrun_opcode opcode, ir::ValueId a, ir::ValueId b = ir::none) {
    return *by_index_.insert(builder_.apply(opcode, a, b)).first;
  }

  /// A choice by the cell's index. Borders with one value on several sides become one choice.
  ir::ValueId choice(ir::ValueId condition, ir::ValueId yes, ir::ValueId no) {
    if (yes == no) return yes;
    for (const bool is_yes : {true, false}) {
      const ir::ValueId border = is_yes ? yes : no;
      const ir::Instruction inner = builder_.program().instructions[is_yes ? no : yes];
      if (inner.opcode != FLOWRUN_OP_SELECT || !by_index_.contains(inner.a) ||
          (inner.b != border && inner.c != border)) {
        continue;
      }
      const ir::ValueId outside =
          logic(FLOWRUN_OP_OR, is_yes ? condition : logic(FLOWRUN_OP_NOT, condition),
                inner.b == border ? inner.a : logic(FLOWRUN_OP_NOT, inner.a));
      return builder_.select(outside, border, inner.b == border ? inner.c : inner.b);
    }
    return builder_.select(condition, yes, no);
  }

  /// Between pieces, and beyond them, it has the value of one that is near.
  template <class ValueOf>
  ir::ValueId by_pieces(std::size_t axis, const Line& line, const ValueOf& value_of) {
    ir::ValueId value = value_of(line[0]);
    for (const Piece& piece : std::span(line).subspan(1)) {
      value = choice(is_below(axis, piece.start), value, value_of(piece));
    }
    return value;
  }

  /// For a bool that varies along one axis: it turns over wherever a piece has the other value.
  ir::ValueId truth_of(const Piecewise& known) {
    const std::size_t axis = known.only_axis().value();
    bool holds = known.first() != 0;
    ir::ValueId turns = ir::none;
    const Line line = known.along(axis).value();
    for (const Piece& piece : line) {
      for (const std::int64_t at : {piece.start, piece.end - 1}) {
        if ((piece.at(at) != 0) == holds) continue;
        holds = !holds;
        turns = turns == ir::none ? is_below(axis, at)
                                  : logic(FLOWRUN_OP_XOR, turns, is_below(axis, at));
      }
    }
    return holds ? logic(FLOWRUN_OP_NOT, turns) : turns;
  }

  /// Outside its domain a known value stays within its range, so that addresses stay valid.
  ir::ValueId id_of(const CellValue& value, DType dtype) {
    const auto* known = std::get_if<Piecewise>(&value);
    if (known == nullptr) return std::get<ir::ValueId>(value);
    if (known->fixed()) return builder_.constant(dtype, Integer{known->first()});
    if (dtype == DType::boolean && known->only_axis()) return truth_of(*known);
    const std::int64_t size = std::max(-known->range().lowest, known->range().highest);
    const DType wide = std::max(size, element_count(grid_)) < 1 << 29 ? DType::int32 : DType::int64;
    ir::ValueId sum = ir::none;
    for (std::size_t axis = 0; axis < grid_.size(); ++axis) {
      if (axis != 0 && !known->varies_along(axis)) continue;
      const ir::ValueId term = by_pieces(axis, known->lines()[axis], [&](const Piece& piece) {
        if (piece.slope == 0) return builder_.constant(wide, Integer{piece.first});
        ir::ValueId steps =
            builder_.with(FLOWRUN_OP_SUB, builder_.index(axis, wide), Integer{piece.start});
        steps = builder_.with(FLOWRUN_OP_MAX, steps, Integer{0});
        steps = builder_.with(FLOWRUN_OP_MIN, steps, Integer{piece.end - piece.start - 1});
        steps = builder_.with(FLOWRUN_OP_MUL, steps, Integer{piece.slope});
        return builder_.with(FLOWRUN_OP_ADD, steps, Integer{piece.first});
      });
      sum = sum == ir::none ? term : builder_.apply(FLOWRUN_OP_ADD, sum, term);
    }
    return *by_index_.insert(builder_.cast(sum, dtype)).first;
  }

  // ---- Reading

  ir::ValueId tap(const ir::Iterate::Tap& wanted, DType dtype) {
    std::vector<ir::Iterate::Tap>& taps = iterate_.taps;
    const auto number = static_cast<std::size_t>(std::ranges::find(taps, wanted) - taps.begin());
    if (number == taps.size()) taps.push_back(wanted);
    return builder_.given(dtype, number);
  }

  /// How far from each cell an index along an axis lies, the short way round.
  [[nodiscard]] Line distances(const Piecewise& index, std::size_t axis) const {
    constexpr std::int64_t furthest = 4;
    const std::optional<Line> line = (index - index.index(axis)).along(axis);
    if (!line) throw CannotJoin{reads_afar};
    Line flat;
    for (const Piece& piece : *line) {
      for (std::int64_t at = piece.start; at < piece.end; at = flat.back().end) {
        std::int64_t distance = piece.at(at);
        if (2 * std::abs(distance) > grid_[axis])
          distance -= distance > 0 ? grid_[axis] : -grid_[axis];
        if (std::abs(distance) > (axis + 3 < grid_.size() ? 0 : furthest) ||
            flat.size() > 4 * furthest) {
          throw CannotJoin{reads_afar};
        }
        flat.push_back({at, piece.slope == 0 ? piece.end : at + 1, distance, 0});
      }
    }
    return flat;
  }

  /// `lines` has the distances along the grid's last axes.
  ir::ValueId taps_by(std::span<const Line> lines, ir::Iterate::Tap wanted, DType dtype) {
    if (lines.empty()) return tap(wanted, dtype);
    return by_pieces(grid_.size() - lines.size(), lines[0], [&](const Piece& piece) {
      if (lines.size() <= 3)
        wanted.offsets.at(3 - lines.size()) = static_cast<std::int32_t>(piece.first);
      return taps_by(lines.subspan(1), wanted, dtype);
    });
  }

  ir::ValueId read_state(ir::ArrayId state, const Piecewise& address) {
    const ArrayType type = graph_.arrays[state];
    const auto indices = address.coordinates_in(type.shape);
    if (!indices) throw CannotJoin{reads_afar};
    std::size_t axis = grid_.size() - planes_of(type.shape).plane_shape().size();
    std::int64_t plane = 0;
    std::vector<Line> lines;
    for (std::size_t own = 0; own < type.shape.size(); ++own) {
      const Piecewise& index = (*indices)[own];
      if (type.shape[own] > small_extent) {
        lines.push_back(distances(index, axis++));
      } else if (index.fixed()) {
        plane = plane * type.shape[own] + index.first();
      } else {
        throw CannotJoin{reads_afar};
      }
    }
    return taps_by(lines, {first_planes_.at(state) + static_cast<std::uint32_t>(plane)},
                   type.dtype);
  }

  /// The address as strides, where they stay inside the array for all cells of the grid.
  [[nodiscard]] std::optional<ir::Access> strided(ir::Access access,
                                                  const Piecewise& address) const {
    for (std::size_t axis = 0; axis < grid_.size(); ++axis) {
      const Line& line = address.lines()[axis];
      if (line.size() > 1) return std::nullopt;
      access.offset += line[0].at(0);
      access.strides[axis] = line[0].slope;
    }
    const ir::Reach reach = ir::reach_of(access, builder_.extents());
    const bool is_whole = address * 0 == Piecewise(grid_);
    const bool fits = reach.lowest >= 0 && reach.highest < graph_.arrays[access.array].count();
    return is_whole || (fits && !access.shift) ? std::optional(access) : std::nullopt;
  }

  /// Of an array that is the same in all passes, though the place may move with them.
  ir::ValueId read_invariant(const ir::Access& own, const Piecewise& address, ir::ValueId further) {
    const DType dtype = graph_.arrays[own.array].dtype;
    ir::Access access{own.array, 0, Strides(grid_.size() + 1), own.span, own.shift};
    if (own.shift.reads(loop_.counter)) {
      const std::optional<Integer> slope = own.shift.slope(loop_.counter);
      if (!slope)
        throw CannotJoin{"it reads an array at a place that does not move evenly with `index`"};
      access.strides.back() = static_cast<std::int64_t>(*slope);
      access.shift = own.shift.with(loop_.counter, Integer{0});
    }
    if (further == ir::none && (access.strides.back() == 0 || address.fixed())) {
      if (const auto plain = strided(access, address)) return builder_.load(dtype, *plain);
    }
    const ir::Reach range = address.range();
    access.offset = range.lowest;
    access.span += range.highest - range.lowest;
    const DType wide = access.span <= INT32_MAX ? DType::int32 : DType::int64;
    ir::ValueId distance = id_of(address + -range.lowest, wide);
    if (further != ir::none) {
      further = builder_.cast(further, wide);
      distance = address.fixed() ? further : builder_.apply(FLOWRUN_OP_ADD, distance, further);
    }
    return builder_.access(FLOWRUN_OP_GATHER, dtype, std::move(access), distance);
  }

  /// `further` is what a gather adds that is not known beforehand.
  CellValue read(const ir::Access& access, const Piecewise& address, ir::ValueId further) {
    const bool is_state = first_planes_.contains(access.array);
    if (!is_state && !makers_.contains(access.array))
      return read_invariant(access, address, further);
    if (further != ir::none || access.shift)
      throw CannotJoin{"it reads at places that it computes"};
    if (is_state) return read_state(access.array, address);
    const ir::Map* map = makers_[access.array];
    auto indices = address.coordinates_in(map->program.extents);
    if (!indices) throw CannotJoin{reads_afar};
    const Visit visit{map, std::move(*indices), address * 0};
    if (map->program.can_trap()) visits_[map].insert(visit);
    return evaluate(visit, map->stores[0]);
  }

  ir::ValueId read_param(const ir::Varying& number, DType dtype) {
    if (!number.reads(loop_.counter)) return builder_.param(dtype, number);
    auto found = std::ranges::find_if(tabulated_, [&](const auto& each) {
      return each.first == number && graph_.arrays[each.second].dtype == dtype;
    });
    if (found == tabulated_.end()) {
      const std::optional<HostArray> table =
          number.can_fail() ? std::nullopt : table_of(number, dtype);
      if (!table) throw CannotJoin{"`index` takes too many values"};
      found = tabulated_.emplace(found, number, graph_.add_array(table->type()));
      tables_.push_back({ir::Literal{*table}, {found->second}, stage_});
    }
    return builder_.load(
        dtype, table_access(number, found->second, loop_.counter, grid_.size(), grid_.size() + 1));
  }

  // ---- Evaluating

  ir::ValueId id_of(const Visit& visit, ir::ValueId value) {
    if (value == ir::none) return ir::none;
    return id_of(evaluate(visit, value), visit.map->program.dtype_of(value));
  }

  CellValue evaluate(const Visit& visit, ir::ValueId value) {
    constexpr int most_evaluations = 8000;
    std::map<ir::ValueId, CellValue>& values = values_[visit];
    if (const auto found = values.find(value); found != values.end()) return found->second;
    if (++evaluations_ > most_evaluations) throw CannotJoin{"a cell's update is too long"};
    const ir::Instruction& instruction = visit.map->program.instructions[value];
    return values.emplace(value, compute(visit, instruction)).first->second;
  }

  /// Each side of a choice that is known is followed only for the cells that take it.
  CellValue select(const Visit& visit, const ir::Instruction& instruction) {
    const CellValue condition = evaluate(visit, instruction.a);
    const auto* known = std::get_if<Piecewise>(&condition);
    if (known != nullptr && known->fixed()) {
      return evaluate(visit, known->first() != 0 ? instruction.b : instruction.c);
    }
    if (known == nullptr || !known->only_axis()) return select_by_parts(visit, instruction);
    const CellValue yes = evaluate(visit.within(known->where(true).value()), instruction.b);
    const CellValue no = evaluate(visit.within(known->where(false).value()), instruction.c);
    if (yes.index() == 1 && no.index() == 1) {
      if (auto both = known->choose(std::get<1>(yes), std::get<1>(no))) return *both;
    }
    return choice(id_of(condition, DType::boolean), id_of(yes, instruction.dtype),
                  id_of(no, instruction.dtype));
  }

  /// A box is an AND of conditions along several axes, which are taken one by one.
  CellValue select_by_parts(const Visit& visit, const ir::Instruction& instruction) {
    const ir::Instruction& condition = visit.map->program.instructions[instruction.a];
    if (condition.opcode == FLOWRUN_OP_AND || condition.opcode == FLOWRUN_OP_OR) {
      for (const auto& [part, rest] :
           {std::pair(condition.b, condition.a), std::pair(condition.a, condition.b)}) {
        const CellValue first = evaluate(visit, part);
        const auto* known = std::get_if<Piecewise>(&first);
        if (known == nullptr || !known->only_axis()) continue;
        const bool decides = condition.opcode == FLOWRUN_OP_OR;
        if (visit.is_checked && known->where(decides)) continue;  // `rest` may have a fault there
        ir::Instruction inner = instruction;
        inner.a = rest;
        const auto side = [&](bool holds) {
          const Visit there = visit.within(known->where(holds).value());
          return id_of(
              holds == decides ? evaluate(there, holds ? inner.b : inner.c) : select(there, inner),
              inner.dtype);
        };
        if (known->fixed()) return side(known->first() != 0);
        return choice(id_of(first, DType::boolean), side(true), side(false));
      }
    }
    return builder_.select(id_of(visit, instruction.a), id_of(visit, instruction.b),
                           id_of(visit, instruction.c));
  }

  CellValue access(const Visit& visit, const ir::Instruction& instruction) {
    const ir::Access& own = visit.map->program.accesses[instruction.immediate];
    if (instruction.opcode == FLOWRUN_OP_RANDOM) throw CannotJoin{"it draws random numbers"};
    Piecewise address = visit.cells.constant(own.offset);
    for (std::size_t axis = 0; axis < own.strides.size(); ++axis) {
      if (own.strides[axis] != 0) address = address + visit.indices[axis] * own.strides[axis];
    }
    if (instruction.opcode == FLOWRUN_OP_INDEX) {
      if (own.shift) throw CannotJoin{"it reads at places that it computes"};
      return address;
    }
    if (instruction.opcode == FLOWRUN_OP_LOAD) return read(own, address, ir::none);
    const CellValue further = evaluate(visit, instruction.a);
    if (further.index() == 0) return read(own, address, std::get<0>(further));
    return read({.array = own.array, .shift = own.shift}, address + std::get<1>(further), ir::none);
  }

  std::optional<Piecewise> known_value(const Visit& visit, const ir::Instruction& instruction) {
    if (is_float(instruction.dtype) || instruction.opcode == FLOWRUN_OP_BITCAST)
      return std::nullopt;
    if (instruction.opcode == FLOWRUN_OP_CONST) {
      const Integer number = ir::whole_of(number_from(instruction.immediate, instruction.dtype));
      if (number < -Piecewise::largest || number > Piecewise::largest) return std::nullopt;
      return visit.cells.constant(static_cast<std::int64_t>(number));
    }
    const CellValue left = evaluate(visit, instruction.a);
    const CellValue right = instruction.b == ir::none ? left : evaluate(visit, instruction.b);
    if (left.index() == 0 || right.index() == 0) return std::nullopt;
    const Piecewise& a = std::get<1>(left);
    const Piecewise& b = std::get<1>(right);
    const bool is_bool = instruction.dtype == DType::boolean;
    switch (instruction.opcode) {
      case FLOWRUN_OP_CAST: return is_bool ? a.apply(FLOWRUN_OP_NE, a * 0) : a;
      case FLOWRUN_OP_CHECK: return b.fixed() == 1 ? std::optional(a) : std::nullopt;
      case FLOWRUN_OP_NOT: return a * -1 + (is_bool ? 1 : -1);
      case FLOWRUN_OP_AND: return is_bool ? a.apply(FLOWRUN_OP_MIN, b) : std::nullopt;
      case FLOWRUN_OP_OR: return is_bool ? a.apply(FLOWRUN_OP_MAX, b) : std::nullopt;
      default: return a.apply(instruction.opcode, b);
    }
  }

  CellValue compute(const Visit& visit, ir::Instruction instruction) {
    const flowrun_opcode opcode = instruction.opcode;
    if (opcode == FLOWRUN_OP_PARAM) {
      return read_param(visit.map->program.params[instruction.immediate], instruction.dtype);
    }
    if (ir::has_access(instruction)) return access(visit, instruction);
    if (opcode == FLOWRUN_OP_SELECT) return select(visit, instruction);
    if (opcode == FLOWRUN_OP_COMMIT || (opcode == FLOWRUN_OP_CHECK && !visit.is_checked)) {
      return evaluate(visit, instruction.a);
    }
    if (const std::optional<Piecewise> known = known_value(visit, instruction)) {
      const auto holds = [&](std::int64_t end) {
        return std::abs(end) <= Piecewise::largest &&
               (instruction.dtype == DType::boolean || fits(Integer{end}, instruction.dtype));
      };
      if (holds(known->range().lowest) && holds(known->range().highest)) return *known;
    }
    for (ir::ValueId* operand : {&instruction.a, &instruction.b}) *operand = id_of(visit, *operand);
    if (!visit.is_checked) instruction.site = ir::none;
    return builder_.add(instruction);
  }

  // ---- Checking

  /// So far all is unchecked, since cells outside a visit's domain compute nonsense. Now visits
  /// that together reach each element of the map are repeated with its checks, for their own cells.
  void add_checks(const ir::Map& map) {
    std::map<Shape, std::map<Shape, Visit>> by_size;
    for (const Visit& visit : visits_[&map]) {
      const auto box = box_of(visit);
      if (!box) continue;
      std::map<Shape, Visit>& boxes = by_size[box->first];
      boxes.emplace(box->second, visit);
      if (std::ssize(boxes) * element_count(box->first) < element_count(map.program.extents))
        continue;
      for (const auto& [corner, own] : boxes) add_checks({&map, own.indices, own.cells, true});
      return;
    }
    throw CannotJoin{"it checks elements that no update reads"};
  }

  void add_checks(const Visit& visit) {
    std::vector<ir::ValueId> counted = visit.map->stores;
    for (const ir::Instruction& each : visit.map->program.instructions) {
      if (each.opcode == FLOWRUN_OP_COMMIT) counted.push_back(each.a);
    }
    for (const ir::ValueId value : counted) {
      ir::ValueId checked = id_of(visit, value);
      const ir::ValueId nothing = builder_.constant(builder_.dtype_of(checked), Integer{0});
      for (std::size_t axis = 0; axis < grid_.size(); ++axis) {
        const Line& line = visit.cells.lines()[axis];
        ir::ValueId inside = nothing;
        for (auto piece = line.rbegin(); piece != line.rend(); ++piece) {
          inside = piece->end == grid_[axis] ? checked
                                             : choice(is_below(axis, piece->end), checked, inside);
          if (piece->start > 0) inside = choice(is_below(axis, piece->start), nothing, inside);
        }
        checked = inside;
      }
      iterate_.checks.push_back(checked);
    }
  }

  const ir::Loop& loop_;
  const Shape& grid_;
  ir::Graph& graph_;
  ir::Block& tables_;
  ir::StageId stage_;
  ir::ProgramBuilder builder_;
  ir::Iterate iterate_;
  std::map<ir::ArrayId, const ir::Map*> makers_;
  std::map<ir::ArrayId, std::uint32_t> first_planes_;
  std::vector<std::pair<ir::Varying, ir::ArrayId>> tabulated_;
  std::map<Visit, std::map<ir::ValueId, CellValue>> values_;
  std::map<const ir::Map*, std::set<Visit>> visits_;  ///< of the maps that can trap
  std::set<ir::ValueId> by_index_;                    ///< what depends on the cell's index alone
  int evaluations_ = 0;
};

}  // namespace

Planes planes_of(const Shape& state) {
  std::uint32_t axes = 0;
  for (std::size_t axis = 0; axis < state.size(); ++axis) {
    if (state[axis] <= small_extent) axes |= 1U << axis;
  }
  return {state, axes};
}

ir::Iterate cell_program(const ir::Loop& loop, const Shape& grid, ir::Graph& graph,
                         ir::Block& tables, ir::StageId stage) {
  return CellBuilder(loop, grid, graph, tables, stage).build();
}

}  // namespace flowrun::plan
