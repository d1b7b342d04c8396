#include "plan/chunk.hpp"

#include <algorithm>
#include <deque>

#include "plan/demand.hpp"
#include "plan/gathers.hpp"
#include "plan/halo.hpp"

namespace flowrun::plan {

/// Adds nodes last to first. Each leaves demands on the nodes before it, whose own copies then
/// cover those demands and redirect them.
class Chunker::Builder {
 public:
  explicit Builder(const Chunker& chunker) : chunker_(chunker), graph_(chunker.graph_) {}

  void add_target(const Target& target, std::int64_t start, std::int64_t count) {
    std::optional<Slab> slab;
    if (target.axis) slab = Slab{*target.axis, start, count};
    if (target.kind != Target::Kind::delivery) {
      chunk_.products.push_back(add_part(chunker_.nodes_[target.index], slab));
      return;
    }
    std::vector<ir::ArrayId> rows;
    for (const ir::ArrayId array : graph_.deliveries[target.index].arrays) {
      OperandView view{nullptr,
                       {array, 0, dense_strides(graph_.arrays[array].shape)},
                       graph_.arrays[array].shape,
                       std::nullopt};
      if (slab && !view.extents.empty()) {
        view.access.offset = start * view.access.strides[0];
        view.extents[0] = count;
        view.cut_axis = 0;
      }
      rows.push_back(add_view(view, chunker_.nodes_[chunker_.maker_of(array).value()].stage));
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
        if (!maker || !chunker_.streamed_[*maker]) continue;
        const std::int64_t motion = cut_axis ? access.strides[*cut_axis] : 0;
        demands_[*maker].push_back({&access, use.program->extents, motion});
      }
    }
  }

  ir::ArrayId add_view(const OperandView& view, ir::StageId stage) {
    const DType dtype = graph_.arrays[view.access.array].dtype;
    const ir::ArrayId result = add_array({dtype, view.extents});
    if (element_count(view.extents) == 0) {
      add_node({ir::Literal{HostArray({dtype, view.extents})}, {result}, stage}, {});
      return result;
    }
    const ir::Program program{view.extents, {{FLOWRUN_OP_LOAD, dtype}}, {view.access}, {}};
    note_demands(add_node({ir::Map{program, {0}}, {result}, stage}, {}), view.cut_axis);
    return result;
  }

  /// Returns the part's results.
  std::vector<ir::ArrayId> add_part(const ir::Node& whole, std::optional<Slab> slab) {
    ir::Node& part = add_node(whole, slab);
    const Domain domain = domain_of(whole, graph_.arrays);
    std::optional<std::size_t> cut_axis;
    if (slab) cut_axis = slab->axis;
    const auto kept = std::ranges::find(domain.axes, Domain::Axis::kept);
    if (!slab && kept != domain.axes.end()) {
      // Cutting nothing off still gives the views through which dense operands are demanded.
      const auto axis = static_cast<std::size_t>(kept - domain.axes.begin());
      slab = Slab{axis, 0, domain.extents[axis]};
    }
    const auto views = slab ? cut(part, *slab, graph_.arrays) : std::vector<OperandView>{};
    part.results = add_results(whole, part, domain, slab);
    if (cut_axis) add_wrapped_halo(whole, part, *slab);
    note_demands(part, cut_axis);
    for (const OperandView& view : views) *view.operand = add_view(view, whole.stage);
    return part.results;
  }

  /// Spares a stencil's first and last chunk the whole axis, where they need just its two ends.
  void add_wrapped_halo(const ir::Node& whole, ir::Node& part, const Slab& slab) {
    const auto* stencil = std::get_if<ir::Stencil>(std::get_if<ir::Primitive>(&whole.operation));
    const auto ends = stencil == nullptr ? std::nullopt : wrapped_halo(*stencil, slab);
    if (!ends) return;
    const auto add_end = [&](const Slab& end) {
      ir::Map map{stencil->source, {stencil->source_value}};
      cut_program(map.program, end);
      const ir::ArrayId result =
          add_array({map.program.dtype_of(map.stores[0]), map.program.extents});
      note_demands(add_node({std::move(map), {result}, whole.stage}, end), slab.axis);
      return result;
    };
    read_wrapped_halo(std::get<ir::Stencil>(std::get<ir::Primitive>(part.operation)), slab.axis,
                      *ends, {add_end((*ends)[0]), add_end((*ends)[1])});
  }

  std::vector<ir::ArrayId> add_results(const ir::Node& whole, const ir::Node& part,
                                       const Domain& domain, const std::optional<Slab>& slab) {
    std::vector<ArrayType> types;
    const auto* primitive = std::get_if<ir::Primitive>(&part.operation);
    if (const auto* reduce = primitive != nullptr ? std::get_if<ir::Reduce>(primitive) : nullptr) {
      for (const DType dtype : ir::result_dtypes(*reduce)) types.push_back({dtype, domain.layout});
    } else {
      for (const ir::ArrayId array : whole.results) {
        const ArrayType& type = graph_.arrays[array];
        types.push_back({type.dtype, layout_of(whole, domain, type)});
      }
    }
    std::vector<ir::ArrayId> results;
    for (ArrayType& type : types) {
      if (const auto within = slab ? in_layout(domain, *slab) : std::nullopt) {
        type.shape = slab_shape(type.shape, *within);
      }
      results.push_back(add_array(std::move(type)));
    }
    return results;
  }

  void meet(std::size_t index, std::vector<Demand>& demands) {
    const ir::Node& node = chunker_.nodes_[index];
    const Domain domain = domain_of(node, graph_.arrays);
    const auto layout = [&](const Demand& demand) {
      return layout_of(node, domain, graph_.arrays[demand.access->array]);
    };
    for (Demand& demand : demands) demand.slab = smallest_slab(demand, layout(demand), domain);
    chunk_.producers.insert(index);
    for (const Cluster& cluster : cluster_demands(demands)) {
      std::optional<Slab> slab = cluster.slab;
      if (slab && slab->count == domain.layout[slab->axis]) slab.reset();
      if (!slab) chunk_.uncut.insert(index);
      if (slab && std::holds_alternative<ir::Read>(node.operation) &&
          around_axis(domain.layout, slab->axis)[0] > 1) {
        chunk_.crosswise.insert(index);
      }
      const std::vector<ir::ArrayId> results = add_part(
          node, slab ? std::optional(Slab{domain.layout_axes[slab->axis], slab->start, slab->count})
                     : std::nullopt);
      for (const Demand* demand : cluster.demands) {
        if (slab) address_within(*demand, layout(*demand), *slab);
        const auto place = std::ranges::find(node.results, demand->access->array);
        demand->access->array = results[static_cast<std::size_t>(place - node.results.begin())];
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
  for (const auto& some : products) all.insert(all.end(), some.begin(), some.end());
  return all;
}

Chunker::Chunker(const ir::Graph& graph, const ir::Block& nodes, const std::vector<bool>& streamed)
    : graph_(graph), nodes_(nodes), streamed_(streamed), makers_(graph.arrays.size()) {
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    for (const ir::ArrayId result : nodes[index].results) makers_[result] = index;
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
    return domain_of(nodes_[target.index], graph_.arrays).extents[*target.axis];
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
