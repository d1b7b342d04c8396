#include "ops/functions/images.hpp"

#include <algorithm>
#include <cmath>

#include "ops/lowering/known.hpp"

namespace flowrun::ops {
namespace {

/// The small items of an `each` take the highest of them all, and so stay together.
Integer highest_label(const View& labels, Context& context) {
  const Value highest = expand("max(x)", {{"x", whole_array(labels)}}, context);
  const Varying by_item = to_varying(highest, "a label", context);
  if (const Number* fixed = by_item.fixed()) return whole_of(*fixed);
  const std::optional<Interval> bounds = bounds_of(by_item);
  if (bounds && bounds->high <= labels.count()) return bounds->high;
  return whole_of(to_number(highest, "a label", context));
}

}  // namespace

// ---- Masks and footprints

View nonzero_mask(const View& whole, Context& context) {
  Body body(context, whole.shape);
  return view_of(body.store(body.load(whole).as(DType::boolean)), context);
}

View inverted(const View& mask, Context& context) {
  Body body(context, mask.shape);
  return view_of(body.store(~body.load(mask)), context);
}

View mask_argument(const Call& call, std::string_view name, const Shape& shape) {
  const View mask = call.view(name);
  if (mask.shape != shape) {
    throw invalid("'{}' has the shape {}, but needs the image's, {}", name, to_text(mask.shape),
                  to_text(shape));
  }
  return nonzero_mask(mask, call.context());
}

View border_mask(const Shape& shape, const Shape& widths, Context& context) {
  Body body(context, shape);
  Term is_near = body.constant(DType::boolean, false);
  for (std::size_t axis = 0; axis < widths.size(); ++axis) {
    const std::int64_t width = std::min(widths[axis], shape[axis]);
    if (width == 0) continue;
    const Term index = body.index(axis, 0);
    is_near = is_near | (index < width) | (index >= shape[axis] - width);
  }
  return view_of(body.store(is_near), context);
}

std::vector<bool> members_of(const View& footprint, std::string_view name, Context& context) {
  std::optional<HostArray> elements = known_elements(footprint.array, context);
  if (!elements && context.sizes == nullptr) {
    throw invalid("'{}' must be known before the run: a literal, or made of them", name);
  }
  if (!elements) elements = context.sizes->elements_of(footprint.array, context);
  std::vector<bool> members(footprint.count());
  for (std::int64_t place = 0; place < footprint.count(); ++place) {
    members[place] = is_true(elements->at(place));
  }
  return members;
}

HostArray round_footprint(const ArrayType& type, double first, double step, double limit) {
  HostArray footprint(type);
  for (std::int64_t position = 0; position < type.count(); ++position) {
    double square = 0;
    for (const std::int64_t index : unravel(position, type.shape)) {
      square += std::pow(static_cast<double>(index) * step + first, 2);
    }
    footprint.set(position, Integer{square <= limit ? 1 : 0});
  }
  return footprint;
}

Value connectivity_structure(std::size_t rank, std::int64_t connectivity, Context& context) {
  const auto limit = static_cast<double>(std::max<std::int64_t>(connectivity, 1));
  return {
      Array{add_literal(round_footprint({DType::boolean, Shape(rank, 3)}, -1, 1, limit), context)}};
}

Value structure_argument(const Call& call, std::size_t rank) {
  return call.has("structure") ? call.operand("structure")
                               : connectivity_structure(rank, 1, call.context());
}

// ---- Labels

View labels_argument(const Call& call, std::string_view name) {
  View labels = call.view(name);
  if (is_float(labels.dtype)) {
    throw invalid("'{}' must be bools or integers, not {}; compare it, as in x > 0", name,
                  name_of(labels.dtype));
  }
  return labels;
}

TableLabels table_labels(const View& labels, Context& context) {
  constexpr std::int64_t most_unused_labels = 1 << 16;
  std::map<std::string, Value> names{{"x", whole_array(labels)}};
  const Integer top = labels.count() == 0 ? 0 : highest_label(labels, context);
  if (top <= labels.count() + most_unused_labels) {
    const auto highest = static_cast<std::int64_t>(std::max<Integer>(top, 1));
    names["n"] = integer_value(highest);
    return {labels, highest, to_array(expand("arange(1, n + 1)", names, context), context)};
  }
  names["given"] = expand("unique(x[x > 0])", names, context);
  const ir::ArrayId given = to_array(names["given"], context);
  return {view_of(expand("int32(searchsorted(given, x, side='right'))", names, context), context),
          context.type_of(given).count(), given};
}

// ---- The primitives on whole images

ImageStack::ImageStack(const Call& call, const Shape& shape)
    : context_(call.context()),
      shape_(shape),
      axes_(call.axes("axes", shape.size())),
      spans_items_(!call.has("axes") && shape.size() > 1) {
  if (axes_.size() > most_axes) {
    throw invalid(
        "an image has at most {} axes, not {}; treat the others one at a time, with 'axes' or "
        "'each'",
        most_axes, axes_.size());
  }
  // The primitives work along rows. An axis of length 1 can go first without moving an element.
  std::ranges::sort(axes_, {}, [&](std::size_t axis) { return std::pair(shape[axis] > 1, axis); });
  const Shape all = images();
  if (const std::int64_t size = all[1] * all[2] * all[3]; size > INT32_MAX) {
    throw invalid("an image has at most {} elements, and this one has {}; cut it into parts",
                  INT32_MAX, size);
  }
}

void ImageStack::lengthen_rows() {
  constexpr std::int64_t shortest_row = 16;
  if (axes_.empty() || shape_[axes_.back()] >= shortest_row) return;
  std::ranges::stable_sort(axes_, {}, [&](std::size_t axis) { return shape_[axis]; });
}

std::size_t ImageStack::place_of(std::size_t axis) const {
  return most_axes - static_cast<std::size_t>(axes_.end() - std::ranges::find(axes_, axis));
}

Shape ImageStack::border_of(std::int64_t width) const {
  Shape widths(shape_.size());
  for (const std::size_t axis : axes_) widths[axis] = width;
  return widths;
}

std::optional<flowrun_neighbours> ImageStack::find_neighbours(const View& structure) const {
  const auto is_short = [](std::int64_t length) { return length == 1 || length == 3; };
  if (structure.rank() != rank() || !std::ranges::all_of(structure.shape, is_short)) return {};
  const std::vector<bool> members = members_of(structure, "structure", context_);
  if (!std::equal(members.begin(), members.end(), members.rbegin())) return {};
  // As in SciPy, the structure's axes go with the image's in the array's own order.
  std::vector<std::size_t> ascending = axes_;
  std::ranges::sort(ascending);
  constexpr std::int64_t middle = 13;
  constexpr std::array<std::int64_t, most_axes> bits_apart{9, 3, 1};
  flowrun_neighbours neighbours = 0;
  for (std::int64_t place = 0; place < structure.count(); ++place) {
    const Shape index = unravel(place, structure.shape);
    std::int64_t bit = middle;
    for (std::size_t own = 0; own < rank(); ++own) {
      bit += (index[own] - structure.shape[own] / 2) * bits_apart[place_of(ascending[own])];
    }
    if (members[place] && bit != middle) neighbours |= 1U << bit;
  }
  return neighbours;
}

flowrun_neighbours ImageStack::neighbours_in(const Value& structure, std::string_view name) const {
  const View given = view_of(structure, context_);
  if (given.shape.size() != rank() ||
      std::cmp_not_equal(std::ranges::count(given.shape, 3), rank())) {
    throw invalid("'{}' has the shape {}, but needs a length of 3 along each of {} axes", name,
                  to_text(given.shape), rank());
  }
  if (const auto neighbours = find_neighbours(given)) return *neighbours;
  throw invalid("'{}' must be symmetric about its middle", name);
}

flowrun_neighbours ImageStack::neighbours_within(std::int64_t connectivity) const {
  if (connectivity < 1) throw invalid("'connectivity' must be at least 1");
  return neighbours_in(connectivity_structure(rank(), connectivity, context_), "connectivity");
}

View ImageStack::as_rows(const View& array) const {
  const Shape all = images();
  return view_of(materialize(array.transposed(order()), context_), context_)
      .reshaped({all[0], all[1] * all[2] * all[3]});
}

View ImageStack::from_rows(ir::ArrayId rows) const {
  Shape turned;
  std::vector<std::size_t> back(shape_.size());
  for (const std::size_t axis : order()) {
    back[axis] = turned.size();
    turned.push_back(shape_[axis]);
  }
  const View array = view_of(rows, context_).reshaped(turned).transposed(back);
  return view_of(materialize(array, context_), context_);
}

View ImageStack::label(flowrun_neighbours neighbours, const std::vector<View>& operands) const {
  return run(ir::Label{{}, neighbours}, DType::int32, operands);
}

std::vector<std::size_t> ImageStack::order() const {
  std::vector<std::size_t> all;
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    if (std::ranges::count(axes_, axis) == 0) all.push_back(axis);
  }
  all.insert(all.end(), axes_.begin(), axes_.end());
  return all;
}

Shape ImageStack::images() const {
  Shape all{1, 1, 1, 1};
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    all[std::ranges::count(axes_, axis) == 0 ? 0 : 1 + place_of(axis)] *= shape_[axis];
  }
  return all;
}

}  // namespace flowrun::ops
