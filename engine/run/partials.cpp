#include "run/partials.hpp"

#include <algorithm>
#include <cmath>

namespace flowrun::run {
namespace {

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
  if (combine == FLOWRUN_MOMENTS) {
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

}  // namespace

std::size_t Partial::part_count() const {
  if (accumulator_.combine < FLOWRUN_ARGMIN) return 1;
  return accumulator_.combine == FLOWRUN_MOMENTS && accumulator_.mask != ir::none ? 3 : 2;
}

void Partial::merge(std::span<const HostArray> parts, const Place& place) {
  const flowrun_combine combine = accumulator_.combine;
  if (totals_.empty()) totals_ = initial_totals(combine, parts);
  if (combine == FLOWRUN_MOMENTS) {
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

HostArray narrowed(const HostArray& total, const ArrayType& type) {
  if (total.dtype() == type.dtype) return {type, total.block()};
  HostArray result(type);
  std::ranges::transform(total.elements<double>(), result.elements<float>().begin(),
                         [](double value) { return static_cast<float>(value); });
  return result;
}

}  // namespace flowrun::run
