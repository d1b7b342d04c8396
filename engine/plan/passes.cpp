// Makes one launch of the passes of a loop whose cells see only their near neighbours.
#include <algorithm>
#include <set>
#include <utility>

#include "plan/cell_program.hpp"
#include "plan/rewrites.hpp"

namespace flowrun::plan {
namespace {

// ---- Filters as maps

/// Spells out small filters tap by tap, as the cell program can follow them.
class FilterWriter {
 public:
  FilterWriter(const ir::Stencil& stencil, ir::Graph& graph, ir::Block& maps)
      : stencil_(stencil),
        extents_(stencil.result.extents),
        dtype_(stencil.source.dtype_of(stencil.source_value)),
        graph_(graph),
        maps_(maps) {}

  void write(ir::ArrayId result) {
    constexpr std::int64_t most_taps = 125;
    if (stencil_.filter == FLOWRUN_FILTER_RANK || element_count(stencil_.box_shape()) > most_taps) {
      throw CannotJoin{"it has a rank filter, or a wide one"};
    }
    ir::ArrayId filtered = add({stencil_.source, {stencil_.source_value}});
    if (!stencil_.box.empty() || stencil_.box_array != ir::none) {
      filtered = add(filter(filtered, stencil_.windows, stencil_.box));
    }
    for (std::size_t axis = 0; axis < extents_.size() && is_separable(); ++axis) {
      std::vector<ir::Window> windows(extents_.size());
      windows[axis] = stencil_.windows[axis];
      filtered = add(filter(filtered, windows, windows[axis].weights));
    }
    ir::ProgramBuilder builder(extents_);
    ir::Copier copier(stencil_.result, builder);
    for (const ir::Instruction& each : stencil_.result.instructions) {
      if (each.opcode == FLOWRUN_OP_FILTERED) {
        copier.replace(builder.load_dense(dtype_, filtered));
      } else {
        copier.copy(each);
      }
    }
    maps_.push_back({ir::Map{builder.program(), {copier[stencil_.store]}}, {result}});
  }

 private:
  [[nodiscard]] bool is_separable() const {
    return stencil_.box.empty() && stencil_.box_array == ir::none;
  }

  ir::ArrayId add(ir::Map map) {
    maps_.push_back({std::move(map), {graph_.add_array({dtype_, extents_})}});
    return maps_.back().results[0];
  }

  static ir::ValueId bordered(ir::ProgramBuilder& builder, ir::ValueId index, std::int64_t length,
                              flowrun_border border) {
    const auto with = [&](flowrun_opcode opcode, ir::ValueId a, std::int64_t b) {
      return builder.with(opcode, a, Integer{b});
    };
    if (border == FLOWRUN_BORDER_WRAP) return with(FLOWRUN_OP_MOD, index, length);
    if (border == FLOWRUN_BORDER_CONSTANT || border == FLOWRUN_BORDER_NEAREST || length == 1) {
      return with(FLOWRUN_OP_MIN, with(FLOWRUN_OP_MAX, index, 0), length - 1);
    }
    const bool repeats_edge = border == FLOWRUN_BORDER_REFLECT;
    const std::int64_t period = repeats_edge ? 2 * length : 2 * length - 2;
    const ir::ValueId phase = with(FLOWRUN_OP_MOD, index, period);
    const ir::ValueId back =
        with(FLOWRUN_OP_ADD, builder.apply(FLOWRUN_OP_NEG, phase), period - (repeats_edge ? 1 : 0));
    return builder.apply(FLOWRUN_OP_MIN, phase, back);
  }

  ir::ValueId tap(ir::ProgramBuilder& builder, ir::ArrayId source,
                  std::span<const ir::Window> windows, const Shape& place) const {
    const Strides strides = dense_strides(extents_);
    ir::ValueId address = builder.constant(DType::int64, Integer{0});
    std::vector<ir::ValueId> insides;
    for (std::size_t axis = 0; axis < extents_.size(); ++axis) {
      const ir::ValueId wanted = builder.with(FLOWRUN_OP_ADD, builder.index(axis),
                                              Integer{windows[axis].first + place[axis]});
      const ir::ValueId index = bordered(builder, wanted, extents_[axis], windows[axis].border);
      address = builder.apply(FLOWRUN_OP_ADD, address,
                              builder.with(FLOWRUN_OP_MUL, index, Integer{strides[axis]}));
      if (windows[axis].border == FLOWRUN_BORDER_CONSTANT)
        insides.push_back(builder.apply(FLOWRUN_OP_EQ, wanted, index));
    }
    ir::ValueId value =
        builder.access(FLOWRUN_OP_GATHER, dtype_,
                       {source, 0, Strides(extents_.size()), element_count(extents_)}, address);
    for (const ir::ValueId inside : insides) {
      value = builder.select(inside, value,
                             builder.add({.dtype = dtype_, .immediate = stencil_.outside}));
    }
    return value;
  }

  /// `weights` is empty where all are 1, or where an array has them.
  [[nodiscard]] ir::Map filter(ir::ArrayId source, std::span<const ir::Window> windows,
                               const std::vector<double>& weights) const {
    const flowrun_opcode join = stencil_.is_weighted()                  ? FLOWRUN_OP_ADD
                                : stencil_.filter == FLOWRUN_FILTER_MIN ? FLOWRUN_OP_MIN
                                                                        : FLOWRUN_OP_MAX;
    Shape box;
    for (const ir::Window& window : windows) box.push_back(window.taps);
    ir::ProgramBuilder builder(extents_);
    ir::ValueId total = ir::none;
    for (std::int64_t number = 0; number < element_count(box); ++number) {
      const double weight = weights.empty() ? 1 : weights[static_cast<std::size_t>(number)];
      if (weight == 0 && !is_separable()) continue;
      ir::ValueId value = tap(builder, source, windows, unravel(number, box));
      if (stencil_.box_array != ir::none) {
        const ir::Access own{stencil_.box_array, number, Strides(extents_.size())};
        value = builder.apply(FLOWRUN_OP_MUL, value, builder.load(dtype_, own));
      } else if (stencil_.is_weighted() && weight != 1) {
        value = builder.with(FLOWRUN_OP_MUL, value, weight);
      }
      total = total == ir::none ? value : builder.apply(join, total, value);
    }
    if (total == ir::none) throw CannotJoin{"it has a filter without taps"};
    return {builder.program(), {total}};
  }

  const ir::Stencil& stencil_;
  const Shape& extents_;
  DType dtype_;
  ir::Graph& graph_;
  ir::Block& maps_;
};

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
    if (!loop_.records.empty()) throw CannotJoin{"it has `record`"};
    if (loop_.limit) throw CannotJoin{"its `repeat` depends on `index`"};
    if (loop_.passes < 2) throw CannotJoin{"it has no second pass"};
    choose_host();
    choose_grid();
    ir::Iterate iterate = cell_program(as_maps(), grid_, graph_, body_, host_);
    split_step(iterate);
    require_worth_it(iterate);

    loop_.stated_passes = loop_.passes;
    share_among_turns(iterate);
    add_launch(std::move(iterate));
    for (const ir::Node& inner : loop_.body) {
      const ir::StageId guest = rewriting_.host_of(inner.stage);
      if (guest != host_ && inner.primitive() != nullptr) rewriting_.fused_into[guest] = host_;
    }
    loop_.body = std::move(body_);
  }

 private:
  void choose_host() {
    std::set<ir::StageId> stages;
    for (const ir::Node& node : loop_.body) {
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
      if (grid_.empty()) grid_ = planes.plane_shape();
      if (!planes.plane_shape().empty() && planes.plane_shape() != grid_) {
        throw CannotJoin{"its states differ in shape"};
      }
    }
    if (count > most_planes) throw CannotJoin{"it has too many states"};
    while (grid_.size() < 3) grid_.insert(grid_.begin(), 1);
  }

  ir::Loop as_maps() {
    constexpr std::size_t most_nodes = 300;
    if (loop_.body.size() > most_nodes) throw CannotJoin{"a cell's update is too long"};
    ir::Loop loop{.passes = loop_.passes, .counter = loop_.counter, .states = loop_.states};
    for (const ir::Node& node : loop_.body) {
      if (const auto* stencil = node.as<ir::Stencil>()) {
        FilterWriter(*stencil, graph_, loop.body).write(node.results[0]);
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
    for (const ir::Node& node : loop_.body)
      work += node.primitive() != nullptr ? ir::work_of(*node.primitive()) : 0;
    const double allowed = 2 * work / static_cast<double>(element_count(grid_)) + 8;
    if (iterate.step.arithmetic() > allowed ||
        iterate.taps.size() + iterate.fixed_values.size() > most_given ||
        !ir::is_within(iterate, {2 * largest_fused.instructions, largest_fused.accesses})) {
      throw CannotJoin{"a cell's update is too long"};
    }
  }

  /// The loop stays, with a turn for about each second of work, so that progress shows.
  void share_among_turns(ir::Iterate& iterate) {
    const bool is_on_cpu = rewriting_.placements[host_].is_on_cpu();
    const std::int64_t cells =
        std::max<std::int64_t>(element_count(grid_), is_on_cpu ? 1 << 14 : 1 << 20);
    const std::int64_t work = std::int64_t{1} << (is_on_cpu ? 36 : 42);
    const std::int64_t all = loop_.passes;
    const std::int64_t most =
        std::min(all, std::max<std::int64_t>(work / cells / (iterate.step.arithmetic() + 8), 32));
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

  ir::ArrayId add(ir::Map map, ArrayType type) {
    body_.push_back({std::move(map), {graph_.add_array(std::move(type))}, host_});
    return body_.back().results[0];
  }

  void add_launch(ir::Iterate iterate) {
    std::vector<ir::ArrayId> results;
    for (const ir::Loop::State& state : loop_.states) {
      const ArrayType type = graph_.arrays[state.current];
      const Planes planes = planes_of(type.shape);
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
      state.next = graph_.arrays[own[0]] == type && own.size() == 1
                       ? own[0]
                       : add(planes.joining(type.dtype, own), type);
    }
  }

  ir::Loop& loop_;
  ir::StageId own_;
  Rewriting& rewriting_;
  ir::Graph& graph_;
  ir::StageId host_ = ir::none;
  Shape grid_;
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
