#include "run/assembly.hpp"

#include <algorithm>
#include <cmath>

namespace flowrun::run {
namespace {

class Partial {
 public:
  /// Where a slab lies among the reduced indices, seen as [before, the cut axis, after].
  struct Place {
    const Shape& reduced;
    std::int64_t start;
    std::int64_t count;
  };

  explicit Partial(const ir::Accumulator& accumulator) : accumulator_(accumulator) {}

  /// How many arrays a slab gives; see ir::Reduce::cut.
  [[nodiscard]] std::size_t part_count() const;
  void merge(std::span<const HostArray> parts, const Place& place);

  /// The accumulator's results, once all is merged; float sums and products are in float64.
  [[nodiscard]] std::span<const HostArray> finish() {
    if (accumulator_.combine == FLOWRUN_SCALED_MOMENTS) {
      double* scale = totals_[1].elements<double>().data();
      for (double& squares : totals_[0].elements<double>()) {
        *scale = sdk::scale_for_squares(squares);
        squares *= *scale * *scale;
        ++scale;
      }
    }
    return std::span(totals_).first(accumulator_.wants_second ? 2 : 1);
  }

 private:
  ir::Accumulator accumulator_;
  std::vector<HostArray> totals_;
};

/// A new array that holds `value` everywhere.
HostArray filled(DType dtype, const Shape& shape, const Number& value) {
  HostArray array({dtype, shape});
  visit_dtype(dtype, [&](auto zero) {
    using Element = decltype(zero);
    std::ranges::fill(array.elements<Element>(), from_scalar<Element>(cast_to(value, dtype)));
  });
  return array;
}

HostArray copy_of(const HostArray& array) {
  HostArray copy(array.type());
  copy.paste(whole_slab(array.shape()), array);
  return copy;
}

/// Whether a minimum or maximum should take `value` in place of `best`.
template <class Element>
bool beats(Element value, Element best, bool least) {
  if constexpr (std::is_floating_point_v<Element>) {
    if (std::isnan(value) || std::isnan(best)) return !std::isnan(best);
  }
  return least ? value < best : value > best;
}

template <class Element>
void merge_arithmetic(bool adds, const HostArray& total, std::span<const Element> part) {
  // Integers wrap, which only unsigned ones may.
  constexpr bool is_real = std::is_floating_point_v<Element>;
  using Total = std::conditional_t<is_real, double, Element>;
  using Wide = std::conditional_t<is_real, double, std::uint64_t>;
  const std::span<Total> totals = total.elements<Total>();
  for (std::size_t i = 0; i < part.size(); ++i) {
    const auto left = static_cast<Wide>(totals[i]);
    const auto right = static_cast<Wide>(part[i]);
    totals[i] = static_cast<Total>(adds ? left + right : left * right);
  }
}

template <class Element>
void merge_extreme(bool least, std::span<Element> best, std::span<const Element> part) {
  for (std::size_t i = 0; i < part.size(); ++i) {
    if (beats(part[i], best[i], least)) best[i] = part[i];
  }
}

template <class Element>
void merge_positions(bool least, std::span<const HostArray> totals,
                     std::span<const HostArray> parts, const Partial::Place& place) {
  const auto positions = totals[0].elements<std::int64_t>();
  const auto best = totals[1].elements<Element>();
  const auto found = parts[0].elements<const std::int64_t>();
  const auto values = parts[1].elements<const Element>();
  const std::int64_t inner = place.reduced[2];
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::int64_t outer = found[i] / (place.count * inner);
    const std::int64_t position =
        (outer * place.reduced[1] + place.start) * inner + found[i] % (place.count * inner);
    const bool ties = !beats(best[i], values[i], least);
    if (beats(values[i], best[i], least) || (ties && position < positions[i])) {
      positions[i] = position;
      best[i] = values[i];
    }
  }
}

/// Chan, Golub and LeVeque's update. Totals and parts are squares, means and counts.
void merge_moments(std::span<const HostArray> totals, std::span<const HostArray> parts,
                   const Partial::Place& place) {
  const auto squares = totals[0].elements<double>();
  const auto means = totals[1].elements<double>();
  const auto counts = totals[2].elements<double>();
  const auto part_squares = parts[0].elements<const double>();
  const auto part_means = parts[1].elements<const double>();
  const auto masked =
      parts.size() > 2 ? parts[2].elements<const std::int64_t>() : std::span<const std::int64_t>();
  const std::int64_t unmasked = place.reduced[0] * place.count * place.reduced[2];
  for (std::size_t i = 0; i < squares.size(); ++i) {
    const auto count = static_cast<double>(masked.empty() ? unmasked : masked[i]);
    if (count == 0) continue;
    const double difference = part_means[i] - means[i];
    const double share = count / (counts[i] + count);
    squares[i] += part_squares[i] + difference * share * counts[i] * difference;
    means[i] += difference * share;
    counts[i] += count;
  }
}

std::vector<HostArray> initial_totals(flowrun_combine combine, std::span<const HostArray> parts) {
  const HostArray& first = parts[0];
  if (sdk::combine_traits(combine).gives_spread) {
    const auto zeros = [&] { return filled(DType::float64, first.shape(), 0.0); };
    return {zeros(), zeros(), zeros()};
  }
  if (combine == FLOWRUN_SUM || combine == FLOWRUN_PROD) {
    const DType dtype = is_float(first.dtype()) ? DType::float64 : first.dtype();
    return {filled(dtype, first.shape(), Integer{combine == FLOWRUN_SUM ? 0 : 1})};
  }
  if (parts.size() == 1) return {copy_of(first)};
  return {filled(DType::int64, first.shape(), Integer{max_elements}), copy_of(parts[1])};
}

std::size_t Partial::part_count() const {
  const sdk::CombineTraits& traits = sdk::combine_traits(accumulator_.combine);
  if (!traits.has_second()) return 1;
  return traits.gives_spread && accumulator_.mask != ir::none ? 3 : 2;
}

void Partial::merge(std::span<const HostArray> parts, const Place& place) {
  const flowrun_combine combine = accumulator_.combine;
  if (place.count == place.reduced[1] && parts.size() == 1) {  // there is nothing to merge it with
    totals_ = {copy_of(parts[0])};
    return;
  }
  if (totals_.empty()) totals_ = initial_totals(combine, parts);
  if (sdk::combine_traits(combine).gives_spread) {
    merge_moments(totals_, parts, place);
    return;
  }
  visit_dtype(parts.back().dtype(), [&](auto zero) {
    using Element = decltype(zero);
    const auto values = parts.back().elements<const Element>();
    if (combine == FLOWRUN_SUM || combine == FLOWRUN_PROD) {
      merge_arithmetic(combine == FLOWRUN_SUM, totals_[0], values);
    } else if (combine == FLOWRUN_MIN || combine == FLOWRUN_MAX) {
      merge_extreme(combine == FLOWRUN_MIN, totals_[0].elements<Element>(), values);
    } else {
      merge_positions<Element>(combine == FLOWRUN_ARGMIN, totals_, parts, place);
    }
  });
}

/// A total in its result's own shape and dtype.
HostArray narrowed(const HostArray& total, const ArrayType& type) {
  if (total.dtype() == type.dtype) return {type, total.block()};
  HostArray result(type);
  std::ranges::transform(total.elements<double>(), result.elements<float>().begin(),
                         [](double value) { return static_cast<float>(value); });
  return result;
}

/// Each chunk gives a slab of the results.
class SlabAssembly : public Assembly {
 public:
  SlabAssembly(const ir::Node& node, const ir::Domain& domain, std::optional<std::size_t> axis,
               std::span<const ArrayType> arrays) {
    if (axis) layout_axis_ = domain.in_results({*axis}).value().axis;
    for (const ir::ArrayId result : node.results) types_.push_back(arrays[result]);
    for (const ArrayType& type : ir::result_types(node, arrays)) layouts_.emplace_back(type);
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
  MergeAssembly(const ir::Node& node, const ir::Domain& domain, std::size_t axis,
                std::span<const ArrayType> arrays) {
    Shape reduced;
    for (std::size_t each = 0; each < domain.axes.size(); ++each) {
      reduced.push_back(domain.axes[each] == ir::Domain::Axis::merged ? domain.extents[each] : 1);
    }
    reduced_ = around_axis(reduced, axis);
    for (const ir::ArrayId result : node.results) types_.push_back(arrays[result]);
    for (const ir::Accumulator& each : domain.merged_by) partials_.emplace_back(each);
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
    for (Partial& partial : partials_) {
      for (const HostArray& total : partial.finish())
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
  const ir::Domain domain = ir::domain_of(node, arrays);
  if (axis && domain.axes[*axis] == ir::Domain::Axis::merged) {
    return std::make_unique<MergeAssembly>(node, domain, *axis, arrays);
  }
  return std::make_unique<SlabAssembly>(node, domain, axis, arrays);
}

}  // namespace flowrun::run
