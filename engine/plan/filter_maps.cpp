// Spells out small filters tap by tap, as a cell program can follow them.
#include "plan/cell_program.hpp"

namespace flowrun::plan {
namespace {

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

}  // namespace

void write_filter_as_maps(const ir::Stencil& stencil, ir::ArrayId result, ir::Graph& graph,
                          ir::Block& maps) {
  FilterWriter(stencil, graph, maps).write(result);
}

}  // namespace flowrun::plan
