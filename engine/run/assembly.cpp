#include "run/assembly.hpp"

#include "run/partials.hpp"

namespace flowrun::run {
namespace {

/// Each chunk gives a slab of the results.
class SlabAssembly : public Assembly {
 public:
  SlabAssembly(const ir::Node& node, const plan::Domain& domain, std::optional<std::size_t> axis,
               std::span<const ArrayType> arrays) {
    if (axis) layout_axis_ = plan::in_layout(domain, {*axis}).value().axis;
    for (const ir::ArrayId result : node.results) {
      types_.push_back(arrays[result]);
      layouts_.emplace_back(
          ArrayType{arrays[result].dtype, plan::layout_of(node, domain, arrays[result])});
    }
  }

  [[nodiscard]] bool is_ordered() const override { return false; }

  void add(std::int64_t start, std::int64_t count, std::span<const HostArray> parts) override {
    for (std::size_t i = 0; i < layouts_.size(); ++i) {
      layouts_[i].paste(
          layout_axis_ ? Slab{*layout_axis_, start, count} : whole_slab(layouts_[i].shape()),
          parts[i]);
    }
  }

  std::vector<HostArray> results() override {
    std::vector<HostArray> results;
    for (std::size_t i = 0; i < layouts_.size(); ++i)
      results.emplace_back(types_[i], layouts_[i].block());
    return results;
  }

 private:
  std::optional<std::size_t> layout_axis_;
  std::vector<ArrayType> types_;
  std::vector<HostArray> layouts_;
};

/// Each chunk gives partial results of a reduction or a scatter.
class MergeAssembly : public Assembly {
 public:
  MergeAssembly(const ir::Node& node, const plan::Domain& domain, std::size_t axis,
                std::span<const ArrayType> arrays) {
    Shape reduced;
    for (std::size_t each = 0; each < domain.axes.size(); ++each) {
      reduced.push_back(domain.axes[each] == plan::Domain::Axis::merged ? domain.extents[each] : 1);
    }
    reduced_ = around_axis(reduced, axis);
    for (const ir::ArrayId result : node.results) types_.push_back(arrays[result]);
    const auto& primitive = std::get<ir::Primitive>(node.operation);
    if (const auto* scatter = std::get_if<ir::Scatter>(&primitive)) {
      partials_.emplace_back(ir::Accumulator{scatter->combine});
      return;
    }
    for (const auto& accumulator : std::get<ir::Reduce>(primitive).accumulators)
      partials_.emplace_back(accumulator);
  }

  [[nodiscard]] bool is_ordered() const override { return true; }

  void add(std::int64_t start, std::int64_t count, std::span<const HostArray> parts) override {
    for (Partial& partial : partials_) {
      partial.merge(parts.first(partial.part_count()), {reduced_, start, count});
      parts = parts.subspan(partial.part_count());
    }
  }

  std::vector<HostArray> results() override {
    std::vector<HostArray> results;
    for (const Partial& partial : partials_) {
      for (const HostArray& total : partial.totals())
        results.push_back(narrowed(total, types_[results.size()]));
    }
    return results;
  }

 private:
  Shape reduced_;
  std::vector<ArrayType> types_;
  std::vector<Partial> partials_;
};

}  // namespace

std::unique_ptr<Assembly> assembly_for(const ir::Node& node, std::optional<std::size_t> axis,
                                       std::span<const ArrayType> arrays) {
  const plan::Domain domain = plan::domain_of(node, arrays);
  if (axis && domain.axes[*axis] == plan::Domain::Axis::merged) {
    return std::make_unique<MergeAssembly>(node, domain, *axis, arrays);
  }
  return std::make_unique<SlabAssembly>(node, domain, axis, arrays);
}

}  // namespace flowrun::run
