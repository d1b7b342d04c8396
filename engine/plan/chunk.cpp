#include "plan/chunk.hpp"

#include <algorithm>
#include <deque>
#include <map>

#include "core/interval.hpp"
#include "ir/inlining.hpp"

namespace flowrun::plan {

/// The slab of a streamed array that one access needs.
struct Demand {
  ir::Access* access;
  Shape extents;
  std::int64_t motion = 0;   ///< how far the address moves from one index of the pass to the next
  std::optional<Slab> slab;  ///< of the array's layout; nothing means all of it
};

namespace {

std::optional<Slab> slab_along(const Demand& demand, const Shape& layout, std::size_t axis) {
  const Shape parts = around_axis(layout, axis);
  ir::Reach reach = ir::reach_of(*demand.access, demand.extents);
  if (parts[0] == 1) {
    reach = {reach.lowest / parts[2], reach.highest / parts[2]};
  } else if (const auto coordinates = ir::coordinates_of(*demand.access, demand.extents, parts)) {
    reach = ir::reach_of((*coordinates)[1], demand.extents);
  } else {
    return std::nullopt;
  }
  return Slab{axis, reach.lowest, reach.highest - reach.lowest + 1};
}

/// Along the outermost axis, or the one along which the demand moves, where the maker can be cut.
std::optional<Slab> smallest_slab(const Demand& demand, const Shape& layout,
                                  const ir::Domain& maker) {
  const std::vector<std::size_t> axes = maker.result_axes();
  const Strides strides = dense_strides(layout);
  const std::int64_t motion = std::abs(demand.motion);
  std::optional<Slab> smallest;
  double least_share = 1;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (maker.axes[axes[axis]] != ir::Domain::Axis::kept) continue;
    const bool is_outermost = around_axis(layout, axis)[0] == 1;
    const bool moves = motion >= strides[axis] && motion < strides[axis] * layout[axis];
    if (!is_outermost && !moves && smallest) continue;
    const std::optional<Slab> slab = slab_along(demand, layout, axis);
    if (!slab) continue;
    const double share = static_cast<double>(slab->count) / static_cast<double>(layout[axis]);
    if (share < least_share) {
      least_share = share;
      smallest = slab;
    }
  }
  return smallest;
}

struct Cluster {
  std::optional<Slab> slab;
  std::vector<const Demand*> demands;
};

/// Demands that lie close share a slab. Distant ones, as in `x - x[0]`, each get their own.
std::vector<Cluster> cluster_demands(std::vector<Demand>& demands) {
  const bool needs_all =
      std::ranges::any_of(demands, [](const Demand& each) { return !each.slab; });
  std::ranges::sort(demands, {}, [](const Demand& each) {
    const Slab slab = each.slab.value_or(Slab{});
    return std::pair(slab.axis, slab.start);
  });
  std::vector<Cluster> clusters;
  for (const Demand& demand : demands) {
    const std::optional<Slab> slab = needs_all ? std::nullopt : demand.slab;
    if (clusters.empty()) clusters.push_back({slab, {}});
    if (std::optional<Slab>& shared = clusters.back().slab; shared && slab) {
      if (shared->axis == slab->axis && slab->start <= shared->start + shared->count) {
        shared->count = std::max(shared->count, slab->start + slab->count - shared->start);
      } else {
        clusters.push_back({slab, {}});
      }
    }
    clusters.back().demands.push_back(&demand);
  }
  return clusters;
}

/// Makes the access address a dense copy of the slab in place of the whole array.
void address_within(const Demand& demand, const Shape& layout, const Slab& slab) {
  ir::Access& access = *demand.access;
  const Shape parts = around_axis(layout, slab.axis);
  if (parts[0] > 1) {
    const ir::Access address =
        ir::address_from(ir::coordinates_of(access, demand.extents, parts).value(),
                         {slab.count * parts[2], parts[2], 1});
    access.offset = address.offset;
    access.strides = address.strides;
  }
  access.offset -= slab.start * parts[2];
}

Interval unwrapped_range(const ir::Program& program, const ir::Instruction& instruction,
                         const std::vector<Interval>& ranges) {
  if (!is_integer(instruction.dtype)) return interval_of(instruction.dtype);
  if (instruction.opcode == FLOWRUN_OP_CONST) {
    const auto value = std::get<Integer>(number_from(instruction.immediate, instruction.dtype));
    return {value, value};
  }
  if (instruction.opcode == FLOWRUN_OP_INDEX && !program.accesses[instruction.immediate].shift) {
    const ir::Reach reach = ir::reach_of(program.accesses[instruction.immediate], program.extents);
    return {reach.lowest, reach.highest};
  }
  if (instruction.a == ir::none) return interval_of(instruction.dtype);
  const Interval& a = ranges[instruction.a];
  if (instruction.opcode == FLOWRUN_OP_CAST) return a;
  return exact_interval(instruction.opcode, a,
                        instruction.b == ir::none ? a : ranges[instruction.b]);
}

std::vector<Interval> value_ranges(const ir::Program& program) {
  std::vector<Interval> ranges;
  for (const ir::Instruction& instruction : program.instructions) {
    const Interval range = unwrapped_range(program, instruction, ranges);
    const Interval all = interval_of(instruction.dtype);
    ranges.push_back(range.within(all) ? range : all);
  }
  return ranges;
}

/// Narrows a gather to the addresses that a slab of its program can reach, so that it can stream.
void narrow_gathers(const ir::ProgramUse& use) {
  const ir::Program& program = *use.program;
  if (std::ranges::count(program.instructions, FLOWRUN_OP_GATHER, &ir::Instruction::opcode) == 0) {
    return;
  }
  const std::vector<Interval> ranges = value_ranges(program);
  ir::ProgramBuilder builder(program.extents);
  ir::Copier copied(program, builder);
  for (const ir::Instruction& instruction : program.instructions) {
    if (instruction.opcode != FLOWRUN_OP_GATHER) {
      copied.copy(instruction);
      continue;
    }
    ir::Access access = program.accesses[instruction.immediate];
    const auto within_span = [&](Integer distance) {
      return static_cast<std::int64_t>(std::clamp<Integer>(distance, 0, access.span - 1));
    };
    const std::int64_t lowest = within_span(ranges[instruction.a].low);
    access.span = within_span(ranges[instruction.a].high) - lowest + 1;
    access.offset += lowest;
    // A param, so that one compiled program serves every chunk.
    const ir::ValueId further =
        builder.apply(FLOWRUN_OP_SUB, copied[instruction.a],
                      builder.param(program.dtype_of(instruction.a), Integer{lowest}));
    copied.replace(builder.access(FLOWRUN_OP_GATHER, instruction.dtype, access, further));
  }
  copied.finish(use);
}

/// Makes the source of a cut stencil read the two parts of its wrapped halo from arrays.
void read_wrapped_halo(ir::Stencil& stencil, std::size_t axis, const std::array<Slab, 2>& parts,
                       const std::array<ir::ArrayId, 2>& arrays) {
  const DType dtype = stencil.source.dtype_of(stencil.source_value);
  const Shape whole = stencil.source.extents;
  ir::ProgramBuilder joined(slab_shape(whole, {axis, 0, parts[0].count + parts[1].count}));
  const auto number = [&](std::int64_t value) {
    return joined.constant(DType::int64, Integer{value});
  };
  const auto element = [&](std::size_t part, ir::ValueId row) {
    ir::Access access{.array = arrays[part],
                      .strides = dense_strides(slab_shape(whole, parts[part]))};
    const std::int64_t stride = std::exchange(access.strides[axis], 0);
    access.span = (parts[part].count - 1) * stride + 1;
    return joined.access(FLOWRUN_OP_GATHER, dtype, access,
                         joined.apply(FLOWRUN_OP_MUL, row, number(stride)));
  };
  const ir::ValueId row = joined.index(axis);
  const ir::ValueId seam = number(parts[0].count);
  const ir::ValueId before =
      element(0, joined.apply(FLOWRUN_OP_MIN, row, number(parts[0].count - 1)));
  const ir::ValueId after =
      element(1, joined.apply(FLOWRUN_OP_SUB, joined.apply(FLOWRUN_OP_MAX, row, seam), seam));
  stencil.source_value = joined.select(joined.apply(FLOWRUN_OP_LT, row, seam), before, after);
  stencil.source = joined.program();
  stencil.windows[axis].first = 0;
}

}  // namespace

/// Adds nodes last to first. Each leaves demands on the nodes before it, whose own copies then
/// cover those demands and redirect them.
class Chunker::Builder {
 public:
  explicit Builder(const Chunker& chunker) : chunker_(chunker), graph_(chunker.graph_) {}

  void add_target(const Target& target, std::int64_t start, std::int64_t count) {
    std::optional<Slab> slab;
    if (target.axis) slab = Slab{*target.axis, start, count};
    if (target.kind != Target::Kind::delivery) {
      chunk_.products.push_back({.arrays = add_part(graph_.nodes[target.index], slab)});
      return;
    }
    ir::Delivery rows = graph_.deliveries[target.index];
    for (ir::ArrayId& array : rows.arrays) {
      ir::OperandView view{nullptr,
                           {array, 0, dense_strides(graph_.arrays[array].shape)},
                           graph_.arrays[array].shape,
                           std::nullopt};
      if (slab && !view.extents.empty()) {
        view.access.offset = start * view.access.strides[0];
        view.extents[0] = count;
        view.cut_axis = 0;
      }
      array = add_view(view, graph_.nodes[chunker_.maker_of(array).value()].stage);
    }
    chunk_.products.push_back(std::move(rows));
  }

  Chunk finish() && {
    while (!demands_.empty()) {
      auto last = demands_.extract(std::prev(demands_.end()));
      meet(last.key(), last.mapped());
    }
    chunk_.nodes.assign(std::make_move_iterator(reversed_.rbegin()),
                        std::make_move_iterator(reversed_.rend()));
    std::ranges::reverse(chunk_.origins);
    return std::move(chunk_);
  }

 private:
  ir::ArrayId add_array(ArrayType type) {
    chunk_.arrays.push_back(std::move(type));
    return static_cast<ir::ArrayId>(graph_.arrays.size() + chunk_.arrays.size() - 1);
  }

  ir::Node& add_node(ir::Node node, const std::optional<Slab>& origin) {
    chunk_.origins.push_back(origin);
    return reversed_.emplace_back(std::move(node));
  }

  void note_demands(ir::Node& node, std::optional<std::size_t> cut_axis) {
    auto* primitive = std::get_if<ir::Primitive>(&node.operation);
    if (primitive == nullptr) return;
    for (const ir::ProgramUse& use : ir::programs_of(*primitive)) {
      if (cut_axis) narrow_gathers(use);
      for (ir::Access& access : use.program->accesses) {
        const auto maker = chunker_.maker_of(access.array);
        if (!maker || !chunker_.storage_.streamed[*maker]) continue;
        const std::int64_t motion = cut_axis ? access.strides[*cut_axis] : 0;
        demands_[*maker].push_back({&access, use.program->extents, motion});
      }
    }
  }

  ir::ArrayId add_view(const ir::OperandView& view, ir::StageId stage) {
    const DType dtype = graph_.arrays[view.access.array].dtype;
    const ir::ArrayId result = add_array({dtype, view.extents});
    if (element_count(view.extents) == 0) {
      add_node({ir::Literal{HostArray({dtype, view.extents})}, {result}, stage}, {});
      return result;
    }
    const ir::Map copy = ir::Map::copying(dtype, view.access, view.extents);
    note_demands(add_node({copy, {result}, stage}, {}), view.cut_axis);
    return result;
  }

  /// Returns the part's results.
  std::vector<ir::ArrayId> add_part(const ir::Node& whole, std::optional<Slab> slab) {
    ir::Node& part = add_node(whole, slab);
    const ir::Domain domain = ir::domain_of(whole, graph_.arrays);
    std::optional<std::size_t> cut_axis;
    if (slab) cut_axis = slab->axis;
    const auto kept = std::ranges::find(domain.axes, ir::Domain::Axis::kept);
    if (!slab && kept != domain.axes.end()) {
      // Cutting nothing off still gives the views through which dense operands are demanded.
      const auto axis = static_cast<std::size_t>(kept - domain.axes.begin());
      slab = Slab{axis, 0, domain.extents[axis]};
    }
    std::vector<ir::OperandView> views;
    if (slab) views = ir::cut(part, *slab, graph_.arrays);
    std::vector<ArrayType> types = ir::result_types(part, graph_.arrays);
    part.results.clear();
    for (ArrayType& type : types) {
      if (slab && part.primitive() == nullptr) type.shape = slab_shape(type.shape, *slab);
      part.results.push_back(add_array(std::move(type)));
    }
    if (cut_axis) add_wrapped_halo(whole, part, *slab);
    note_demands(part, cut_axis);
    for (const ir::OperandView& view : views) *view.operand = add_view(view, whole.stage);
    return part.results;
  }

  /// Spares a stencil's first and last chunk the whole axis, where they need just its two ends.
  void add_wrapped_halo(const ir::Node& whole, ir::Node& part, const Slab& slab) {
    const auto* stencil = whole.as<ir::Stencil>();
    const auto ends = stencil == nullptr ? std::nullopt : stencil->wrapped_halo_of(slab);
    if (!ends) return;
    const auto add_end = [&](const Slab& end) {
      ir::Map map{stencil->source, {stencil->source_value}};
      map.program.cut(end);
      const ir::ArrayId result =
          add_array({map.program.dtype_of(map.stores[0]), map.program.extents});
      note_demands(add_node({std::move(map), {result}, whole.stage}, end), slab.axis);
      return result;
    };
    read_wrapped_halo(std::get<ir::Stencil>(std::get<ir::Primitive>(part.operation)), slab.axis,
                      *ends, {add_end((*ends)[0]), add_end((*ends)[1])});
  }

  void meet(std::size_t index, std::vector<Demand>& demands) {
    const ir::Node& node = graph_.nodes[index];
    chunk_.producers.insert(index);
    if (!chunker_.storage_.spilled.contains(node.results[0])) {
      meet_by(node, index, demands);
      return;
    }
    std::map<ir::ArrayId, std::vector<Demand>> by_result;
    for (Demand& demand : demands) by_result[demand.access->array].push_back(std::move(demand));
    for (auto& [result, own] : by_result) {
      meet_by({ir::Read{chunker_.storage_.spilled.at(result)}, {result}, node.stage}, index, own);
    }
  }

  void meet_by(const ir::Node& node, std::size_t index, std::vector<Demand>& demands) {
    const ir::Domain domain = ir::domain_of(node, graph_.arrays);
    const std::vector<ArrayType> types = ir::result_types(node, graph_.arrays);
    const auto place_of = [&](const Demand& demand) {
      return static_cast<std::size_t>(std::ranges::find(node.results, demand.access->array) -
                                      node.results.begin());
    };
    for (Demand& demand : demands) {
      demand.slab = smallest_slab(demand, types[place_of(demand)].shape, domain);
    }
    for (const Cluster& cluster : cluster_demands(demands)) {
      std::optional<Slab> slab = cluster.slab;
      if (slab && slab->count == types[0].shape[slab->axis]) slab.reset();
      if (!slab) chunk_.uncut.insert(index);
      if (const auto* read = std::get_if<ir::Read>(&node.operation); read != nullptr && slab) {
        const Shape around = around_axis(types[0].shape, slab->axis);
        if (around[0] > 1) chunk_.crosswise.insert(index);
        const auto block = static_cast<double>(read->source->block_length(slab->axis));
        if (block > 1)
          chunk_.block_share = std::max(chunk_.block_share, block / static_cast<double>(around[1]));
      }
      std::optional<Slab> in_domain = slab;
      if (slab) in_domain->axis = domain.result_axes()[slab->axis];
      const std::vector<ir::ArrayId> results = add_part(node, in_domain);
      for (const Demand* demand : cluster.demands) {
        const std::size_t place = place_of(*demand);
        if (slab) address_within(*demand, types[place].shape, *slab);
        demand->access->array = results[place];
      }
    }
  }

  const Chunker& chunker_;
  const ir::Graph& graph_;
  Chunk chunk_;
  std::deque<ir::Node> reversed_;  ///< demands point into it
  std::map<std::size_t, std::vector<Demand>> demands_;
};

std::vector<ir::ArrayId> Chunk::all_products() const {
  std::vector<ir::ArrayId> all;
  for (const ir::Delivery& some : products) std::ranges::copy(some.arrays, std::back_inserter(all));
  return all;
}

Chunker::Chunker(const ir::Graph& graph, const Storage& storage)
    : graph_(graph), storage_(storage), makers_(graph.arrays.size()) {
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const ir::ArrayId result : graph.nodes[index].results) makers_[result] = index;
  }
}

Chunk Chunker::chunk(std::span<const Target> targets, std::int64_t start,
                     std::int64_t count) const {
  Builder builder(*this);
  for (const Target& target : targets) builder.add_target(target, start, count);
  return std::move(builder).finish();
}

std::int64_t Chunker::extent_of(const Target& target) const {
  if (!target.axis) return 1;
  if (target.kind != Target::Kind::delivery) {
    return ir::domain_of(graph_.nodes[target.index], graph_.arrays).extents[*target.axis];
  }
  for (const ir::ArrayId array : graph_.deliveries[target.index].arrays) {
    if (!graph_.arrays[array].shape.empty()) return graph_.arrays[array].shape.front();
  }
  return 1;
}

std::optional<std::size_t> Chunker::maker_of(ir::ArrayId array) const {
  return array < makers_.size() ? makers_[array] : std::nullopt;
}

}  // namespace flowrun::plan
