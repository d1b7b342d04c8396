// Makes one launch of the passes of a loop whose cells see only their near neighbours.
#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "plan/cell_program.hpp"
#include "plan/rewrites.hpp"

namespace flowrun::plan {
namespace {

// ---- What changes from pass to pass, and what does not

/// Takes from the draft's `step` what differs between cells but not between passes, and what
/// nothing needs.
void split_step(ir::Iterate& iterate) {
  const ir::Program all = std::move(iterate.step);
  const Shape grid(all.extents.begin(), all.extents.end() - 1);
  const std::size_t count = all.instructions.size();
  std::vector<bool> by_pass(count);
  std::vector<bool> by_cell(count);
  for (std::size_t id = 0; id < count; ++id) {
    const ir::Instruction& each = all.instructions[id];
    by_pass[id] = each.opcode == FLOWRUN_OP_GIVEN || each.site != ir::none;
    if (ir::has_access(each)) {
      const Strides& strides = all.accesses[each.immediate].strides;
      by_pass[id] = strides.back() != 0;
      by_cell[id] =
          std::any_of(strides.begin(), strides.end() - 1, [](auto stride) { return stride != 0; });
    }
    for (const ir::ValueId operand : {each.a, each.b, each.c}) {
      if (operand != ir::none && by_pass[operand]) by_pass[id] = true;
      if (operand != ir::none && by_cell[operand]) by_cell[id] = true;
    }
  }

  const std::vector<ir::ValueId*> roots = iterate.programs()[1].values;
  std::vector<bool> in_step(count);
  std::vector<bool> in_fixed(count);
  const auto is_given = [&](std::size_t id) { return in_step[id] && by_cell[id] && !by_pass[id]; };
  for (const ir::ValueId* root : roots) in_step[*root] = true;
  std::size_t tap_count = 0;
  for (std::size_t id = count; id-- > 0;) {
    const ir::Instruction& each = all.instructions[id];
    if (is_given(id)) in_fixed[id] = true;
    if (in_step[id] && each.opcode == FLOWRUN_OP_GIVEN) ++tap_count;
    for (const ir::ValueId operand : {each.a, each.b, each.c}) {
      if (operand != ir::none && in_fixed[id]) in_fixed[operand] = true;
      if (operand != ir::none && in_step[id] && !is_given(id)) in_step[operand] = true;
    }
  }

  ir::Coordinates at_cell(grid.size() + 1, {.strides = Strides(grid.size())});
  for (std::size_t axis = 0; axis < grid.size(); ++axis) at_cell[axis].strides[axis] = 1;
  ir::Coordinates at_pass(grid.size() + 1, {.strides = {0}});
  at_pass.back().strides = {1};
  ir::ProgramBuilder fixed(grid);
  ir::ProgramBuilder step({all.extents.back()});
  ir::Copier to_fixed(all, fixed, &at_cell);
  ir::Copier to_step(all, step, &at_pass);
  const std::vector<ir::Iterate::Tap> taps = std::exchange(iterate.taps, {});
  for (std::size_t id = 0; id < count; ++id) {
    const ir::Instruction& each = all.instructions[id];
    const ir::ValueId per_cell = in_fixed[id] ? to_fixed.copy(each) : to_fixed.replace(ir::none);
    if (!in_step[id]) {
      to_step.replace(ir::none);
    } else if (is_given(id)) {
      to_step.replace(step.given(each.dtype, tap_count + iterate.fixed_values.size()));
      iterate.fixed_values.push_back(per_cell);
    } else if (each.opcode == FLOWRUN_OP_GIVEN) {
      to_step.replace(step.given(each.dtype, iterate.taps.size()));
      iterate.taps.push_back(taps[each.immediate]);
    } else {
      to_step.copy(each);
    }
  }
  for (ir::ValueId* root : roots) *root = to_step[*root];
  iterate.fixed = fixed.program();
  iterate.step = step.program();
}

// ---- States a little smaller than the grid, as on a staggered one

/// `shape` has as many axes as the grid, and the cells beyond it are 0.
ir::Map padding(ir::ArrayId array, DType dtype, const Shape& shape, const Shape& grid) {
  ir::ProgramBuilder builder(grid);
  const Strides strides = dense_strides(shape);
  ir::ValueId address = builder.constant(DType::int64, Integer{0});
  for (std::size_t axis = 0; axis < grid.size(); ++axis) {
    const ir::ValueId index =
        builder.with(FLOWRUN_OP_MIN, builder.index(axis), Integer{shape[axis] - 1});
    address = builder.apply(FLOWRUN_OP_ADD, address,
                            builder.with(FLOWRUN_OP_MUL, index, Integer{strides[axis]}));
  }
  ir::ValueId value = builder.access(
      FLOWRUN_OP_GATHER, dtype, {array, 0, Strides(grid.size()), element_count(shape)}, address);
  for (std::size_t axis = 0; axis < grid.size(); ++axis) {
    if (shape[axis] == grid[axis]) continue;
    value = builder.select(builder.with(FLOWRUN_OP_LT, builder.index(axis), Integer{shape[axis]}),
                           value, builder.constant(dtype, Integer{0}));
  }
  return {builder.program(), {value}};
}

ir::Map cropping(ir::ArrayId padded, const ArrayType& type, const Shape& grid) {
  return ir::Map::copying(type.dtype, {padded, 0, dense_strides(grid)}, type.shape);
}

// ---- The loop

class PassJoiner {
 public:
  PassJoiner(ir::Node& node, Rewriting& rewriting)
      : loop_(std::get<ir::Loop>(node.operation)),
        own_(node.stage),
        rewriting_(rewriting),
        graph_(rewriting.graph) {}

  /// Changes nothing where it throws CannotJoin.
  void join() {
    if (loop_.until != ir::none) throw CannotJoin{"it has `until`"};
    if (loop_.limit) throw CannotJoin{"its `repeat` depends on `index`"};
    if (loop_.passes < 2) throw CannotJoin{"it has no second pass"};
    divide_body();
    choose_host();
    choose_grid();
    ir::Iterate iterate = cell_program(as_maps(), grid_, graph_, body_, host_);
    split_step(iterate);
    require_worth_it(iterate);

    loop_.stated_passes = loop_.passes;
    const std::int64_t per_turn = turn_length(iterate);
    share_among_turns(iterate, per_turn);
    add_records(per_turn);
    add_launch(std::move(iterate));
    for (const ir::Node& inner : updating_) {
      const ir::StageId guest = rewriting_.host_of(inner.stage);
      if (guest != host_ && inner.primitive() != nullptr) rewriting_.fused_into[guest] = host_;
    }
    loop_.body = std::move(body_);
  }

 private:
  /// The passes between two records are joined. A node that both need goes to both lists.
  void divide_body() {
    constexpr std::int64_t shortest_period = 4;
    std::set<ir::ArrayId> for_updates;
    std::set<ir::ArrayId> for_records;
    for (const ir::Loop::State& state : loop_.states) for_updates.insert(state.next);
    for (const ir::Loop::Record& record : loop_.records) {
      for_records.insert(record.value);
      period_ = std::gcd(period_, record.every);
    }
    if (period_ > 0 && period_ < shortest_period) throw CannotJoin{"it records too often"};
    for (auto node = loop_.body.rbegin(); node != loop_.body.rend(); ++node) {
      const auto is_in = [&](const std::set<ir::ArrayId>& needed) {
        return std::ranges::find_first_of(node->results, needed) != node->results.end();
      };
      const auto keep = [&](ir::Block& block, std::set<ir::ArrayId>& needed) {
        block.push_back(*node);
        for (const ir::ArrayId operand : ir::operands_of(*node)) needed.insert(operand);
      };
      const bool records = node->primitive() != nullptr && is_in(for_records);
      // An inner stage counts in every pass where it can trap.
      const bool checks = ir::can_trap(*node) && graph_.stages[node->stage].parent == own_;
      if (!records || checks || is_in(for_updates)) keep(updating_, for_updates);
      if (records) keep(recording_, for_records);
    }
    std::ranges::reverse(updating_);
    std::ranges::reverse(recording_);
  }

  void choose_host() {
    std::set<ir::StageId> stages;
    for (const ir::Node& node : updating_) {
      if (std::holds_alternative<ir::Literal>(node.operation)) continue;
      if (node.as<ir::Map>() == nullptr && node.as<ir::Stencil>() == nullptr) {
        throw CannotJoin{node.primitive() != nullptr
                             ? fmt::format("it has a {}", ir::name_of(*node.primitive()))
                             : "it has more than expressions"};
      }
      stages.insert(host_ = node.stage);
    }
    if (stages.empty()) throw CannotJoin{"it computes nothing"};
    if (stages.contains(own_)) host_ = own_;
    const Constraint& constraint = rewriting_.placements[host_].constraint;
    if (const auto found = constraint.lacking.find(ir::Iterate::name);
        found != constraint.lacking.end()) {
      throw CannotJoin{found->second};
    }
    const auto may_join = [&](ir::StageId stage) { return rewriting_.may_combine(stage, host_); };
    if (!graph_.stages[own_].fuse || !std::ranges::all_of(stages, may_join)) {
      throw CannotJoin{"its stages may not be fused"};
    }
  }

  /// A state without large axes, such as a clock, is repeated for every cell.
  void choose_grid() {
    constexpr std::int64_t most_planes = 24;
    std::int64_t count = 0;
    for (const ir::Loop::State& state : loop_.states) {
      const Planes planes = planes_of(graph_.arrays[state.current].shape);
      if (planes.count() == 0) throw CannotJoin{"it has an empty state"};
      count += planes.count();
      const Shape shape = planes.plane_shape();
      if (own_grid_.empty()) own_grid_ = shape;
      if (shape.size() != own_grid_.size()) continue;
      std::ranges::transform(shape, own_grid_, own_grid_.begin(), std::ranges::max);
    }
    for (const ir::Loop::State& state : loop_.states) {
      const Shape& shape = graph_.arrays[state.current].shape;
      const auto is_near = [](std::int64_t own, std::int64_t whole) {
        return own > small_extent && whole - own <= small_extent;
      };
      if (is_padded(state) && !std::ranges::equal(shape, own_grid_, is_near))
        throw CannotJoin{"its states differ in shape"};
    }
    if (count > most_planes) throw CannotJoin{"it has too many states"};
    grid_ = own_grid_;
    while (grid_.size() < 3) grid_.insert(grid_.begin(), 1);
  }

  [[nodiscard]] bool is_padded(const ir::Loop::State& state) const {
    const Shape plane = planes_of(graph_.arrays[state.current].shape).plane_shape();
    return !plane.empty() && plane != own_grid_;
  }

  ir::Loop as_maps() {
    constexpr std::size_t most_nodes = 300;
    if (updating_.size() > most_nodes) throw CannotJoin{"a cell's update is too long"};
    ir::Loop loop{.passes = loop_.passes, .counter = loop_.counter, .states = loop_.states};
    for (ir::Loop::State& state : loop.states) {
      if (!is_padded(state)) continue;
      const ArrayType type = graph_.arrays[state.current];
      const ir::ArrayId padded = graph_.add_array({type.dtype, own_grid_});
      loop.body.push_back({cropping(padded, type, own_grid_), {state.current}});
      const ir::ArrayId next = graph_.add_array({type.dtype, own_grid_});
      loop.body.push_back({padding(state.next, type.dtype, type.shape, own_grid_), {next}});
      state = {state.initial, padded, next};
    }
    for (const ir::Node& node : updating_) {
      if (const auto* stencil = node.as<ir::Stencil>()) {
        write_filter_as_maps(*stencil, node.results[0], graph_, loop.body);
      } else if (node.results.size() > 1) {
        throw CannotJoin{"it has a map with several results"};
      } else {
        (node.primitive() != nullptr ? loop.body : body_).push_back(node);
      }
    }
    return loop;
  }

  /// A cell computes for itself what the body shares between neighbours, as in a filter of a
  /// filter.
  void require_worth_it(const ir::Iterate& iterate) const {
    constexpr std::size_t most_given = 64;
    double work = 0;
    for (const ir::Node& node : updating_)
      work += node.primitive() != nullptr ? ir::work_of(*node.primitive()) : 0;
    // So little arithmetic takes less time than a pass over memory or a launch.
    constexpr double always_allowed = 64;
    const double allowed =
        std::max(2 * work / static_cast<double>(element_count(grid_)) + 8, always_allowed);
    if (iterate.step.arithmetic() > allowed ||
        iterate.taps.size() + iterate.fixed_values.size() > most_given ||
        !ir::is_within(iterate, {2 * largest_fused.instructions, largest_fused.accesses})) {
      throw CannotJoin{"a cell's update is too long"};
    }
  }

  /// The loop stays, with a turn for each record or for about each second of work, so that progress
  /// shows.
  [[nodiscard]] std::int64_t turn_length(const ir::Iterate& iterate) const {
    constexpr std::int64_t fewest = 32;
    const bool is_on_cpu = rewriting_.placements[host_].is_on_cpu();
    const std::int64_t cells =
        std::max<std::int64_t>(element_count(grid_), is_on_cpu ? 1 << 14 : 1 << 20);
    const std::int64_t work = std::int64_t{1} << (is_on_cpu ? 36 : 42);
    const std::int64_t most = std::max(work / cells / (iterate.step.arithmetic() + 8), fewest);
    if (period_ == 0) return most;
    for (std::int64_t length = std::min(most, period_); 2 * length >= fewest; --length) {
      if (period_ % length == 0) return length;
    }
    return period_;
  }

  void share_among_turns(ir::Iterate& iterate, std::int64_t per_turn) {
    const std::int64_t all = loop_.passes;
    const std::int64_t most = std::min(all, per_turn);
    loop_.passes = (all + most - 1) / most;
    iterate.step.extents = {most};
    iterate.passes = Integer{all};
    if (loop_.passes == 1) return;
    const ir::Varying done = ir::Varying(ir::Counter{loop_.counter, loop_.passes}) * Integer{most};
    iterate.passes = ir::compute(FLOWRUN_OP_MIN, iterate.passes - done, Integer{most});
    for (ir::Access& access : iterate.step.accesses) {
      if (access.strides[0] == 0) continue;
      const ir::Varying moved = done * Integer{access.strides[0]};
      access.shift = access.shift ? access.shift + moved : moved;
    }
  }

  /// Records are taken at the start of a turn, as in its first pass.
  void add_records(std::int64_t per_turn) {
    const ir::Varying turn(ir::Counter{loop_.counter, loop_.passes});
    const auto renumber = [&](ir::Varying& number) {
      if (number.reads(loop_.counter))
        number = number.with(loop_.counter, turn * Integer{per_turn});
    };
    for (ir::Node& node : recording_) {
      for (const ir::ProgramUse& use : ir::programs_of(*node.primitive())) {
        std::ranges::for_each(use.program->params, renumber);
        for (ir::Access& access : use.program->accesses) renumber(access.shift);
      }
      body_.push_back(std::move(node));
    }
    for (ir::Loop::Record& record : loop_.records) record.every /= per_turn;
  }

  ir::ArrayId add(ir::Map map, ArrayType type) {
    body_.push_back({std::move(map), {graph_.add_array(std::move(type))}, host_});
    return body_.back().results[0];
  }

  void add_launch(ir::Iterate iterate) {
    std::vector<ir::ArrayId> results;
    for (const ir::Loop::State& state : loop_.states) {
      const ArrayType type = graph_.arrays[state.current];
      const Planes planes = planes_of(type.shape);
      if (is_padded(state)) {
        Shape shape = type.shape;
        shape.insert(shape.begin(), grid_.size() - shape.size(), 1);
        iterate.states[results.size()].initial =
            add(padding(state.current, type.dtype, shape, grid_), {type.dtype, grid_});
        results.push_back(graph_.add_array({type.dtype, grid_}));
        continue;
      }
      const bool is_whole = planes.count() == 1 && type.count() == element_count(grid_);
      for (std::int64_t plane = 0; plane < planes.count(); ++plane) {
        ir::Access access = planes.access(state.current, plane);
        access.strides.insert(access.strides.begin(), grid_.size() - access.strides.size(), 0);
        iterate.states[results.size()].initial =
            is_whole ? state.current
                     : add(ir::Map::copying(type.dtype, access, grid_), {type.dtype, grid_});
        results.push_back(graph_.add_array(is_whole ? type : ArrayType{type.dtype, grid_}));
      }
    }
    body_.push_back({std::move(iterate), results, host_, results[0]});
    std::span<const ir::ArrayId> rest = results;
    for (ir::Loop::State& state : loop_.states) {
      const ArrayType type = graph_.arrays[state.current];
      const Planes planes = planes_of(type.shape);
      const auto own = rest.first(static_cast<std::size_t>(planes.count()));
      rest = rest.subspan(own.size());
      if (graph_.arrays[own[0]] == type && own.size() == 1) {
        state.next = own[0];
      } else {
        state.next = add(
            is_padded(state) ? cropping(own[0], type, own_grid_) : planes.joining(type.dtype, own),
            type);
      }
    }
  }

  ir::Loop& loop_;
  ir::StageId own_;
  Rewriting& rewriting_;
  ir::Graph& graph_;
  ir::StageId host_ = ir::none;
  ir::Block updating_;
  ir::Block recording_;
  std::int64_t period_ = 0;  ///< divides every record's `every`; 0 without records
  Shape own_grid_;           ///< of the largest states
  Shape grid_;               ///< that with three axes or more
  ir::Block body_;
};

}  // namespace

/// Keeps each cell's states on the chip for many passes. Its arithmetic stays as it is, but for the
/// order of a filter's sum, and it traps if the loop would.
///
///   repeat 100 { a = u[:-2]; b = u[2:]; u = pad(a + b, 1) }
///   u = iterate(100 passes, inside ? u[-1] + u[+1] : 0)
void join_passes(Rewriting& rewriting) {
  ir::for_each_node(rewriting.graph.nodes, [&](ir::Node& node) {
    if (!std::holds_alternative<ir::Loop>(node.operation) || rewriting.must_stay(node)) return;
    try {
      PassJoiner(node, rewriting).join();
      rewriting.batching[node.stage] = "many passes run in each launch";
    } catch (const CannotJoin& obstacle) {
      rewriting.batching[node.stage] = "pass by pass: " + obstacle.reason;
    }
  });
}

}  // namespace flowrun::plan
