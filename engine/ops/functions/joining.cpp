// Functions that make a larger array: each element selects the piece or the border that it lies in.
#include "ops/functions/joining.hpp"

#include <algorithm>

#include "ops/functions/families.hpp"
#include "ops/lowering/body.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

/// Every element reads all pieces of its program, so many pieces are joined as a tree.
constexpr std::size_t pieces_per_program = 8;

ir::ArrayId join_few(std::span<const View> pieces, std::size_t axis, DType dtype,
                     Context& context) {
  Shape shape = pieces[0].shape;
  for (const View& piece : pieces.subspan(1)) shape[axis] += piece.shape[axis];
  Body body(context, shape);
  Term result = body.constant(dtype, Integer{0});
  std::int64_t start = 0;
  for (const View& piece : pieces) {
    if (piece.count() == 0) continue;
    const std::int64_t length = piece.shape[axis];
    const auto index = [&] { return body.index(axis, 0); };
    const Term element = length == 1 || length == shape[axis]
                             ? body.load(piece)
                             : body.gather(piece, axis, clamped(index() - start, {0, length - 1}));
    result = start == 0 ? element.as(dtype) : select(index() < start, result, element.as(dtype));
    start += length;
  }
  return body.store(result);
}

const List& list_argument(const Call& call) {
  const auto* list = call["arrays"].as<List>();
  if (list == nullptr || list->items.empty()) {
    throw invalid("the arrays go into one tuple, with parentheses of its own: ((a, b), axis=0)");
  }
  return *list;
}

Value lower_concatenate(const Call& call) {
  std::vector<View> pieces;
  for (const Value& item : list_argument(call).items) {
    const View piece = view_of(item, call.context());
    pieces.push_back(call.has("axis") ? piece : piece.flattened());
  }
  const std::size_t axis = call.has("axis") ? call.axis(pieces[0].rank()) : 0;
  return {Array{concatenate_views(std::move(pieces), axis, call.context())}};
}

Value lower_stack(const Call& call) {
  const List& list = list_argument(call);
  const std::int64_t axis = to_integer(call["axis"], "'axis'", call.context());
  return {Array{stack_arrays(list.items, axis, call.context())}};
}

/// The value for one end of one axis, from a number, a pair, or a pair per axis.
Value value_for_end(const Call& call, std::string_view name, std::size_t rank, std::size_t axis,
                    std::size_t end) {
  Context& context = call.context();
  const std::string what = fmt::format("'{}'", name);
  const auto pick = [&](const std::vector<Value>& items, std::size_t place, std::size_t count) {
    if (items.size() != 1 && items.size() != count) {
      throw invalid(
          "{} must be a number, a pair (before, after), or a pair for each of the {} axes", what,
          rank);
    }
    return items[place % items.size()];
  };
  const std::vector<Value> outer = items_of(call[name], what, context);
  const bool nested = std::ranges::any_of(outer, &Value::is<List>);
  return pick(nested ? items_of(pick(outer, axis, rank), what, context) : outer, end, 2);
}

/// Where in an axis the element at `offset` from its start comes from.
Term padded_source(Term offset, std::int64_t length, std::string_view mode) {
  if (mode == "wrap") return wrapped(offset, length);
  if (mode == "constant" || mode == "edge") return clamped(offset, {0, length - 1});
  const std::int64_t period = mode == "reflect" ? 2 * length - 2 : 2 * length;
  const Term phase = wrapped(offset, period);
  return least(phase, phase.like(Integer{mode == "reflect" ? period : period - 1}) - phase);
}

Value lower_pad(const Call& call) {
  Context& context = call.context();
  const View whole = call.view("array");
  const std::size_t rank = whole.rank();
  const std::string mode =
      call.choice("mode", {"constant", "edge", "reflect", "symmetric", "wrap"});
  Shape before;
  Shape shape = whole.shape;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const auto width = [&](std::size_t end) {
      const Value given = value_for_end(call, "pad_width", rank, axis, end);
      return std::min(to_count(given, "'pad_width'", context), max_elements);
    };
    before.push_back(width(0));
    shape[axis] += before.back() + width(1);
    if (whole.shape[axis] == 0 && shape[axis] > 0 && mode != "constant") {
      throw invalid("axis {} is empty, so only the mode 'constant' can pad it", axis);
    }
  }
  Body body(context, shape);
  const auto offset_along = [&](std::size_t axis) { return body.index(axis, 0) - before[axis]; };
  View base = whole;
  std::vector<Pick> picks;
  for (std::size_t axis = 0; axis < rank && whole.count() > 0; ++axis) {
    const std::int64_t length = whole.shape[axis];
    if (shape[axis] == length || length == 1) continue;
    picks.push_back({padded_source(offset_along(axis), length, mode), length, whole.strides[axis]});
    base = base.sliced(axis, 0, 1);
  }
  Term result =
      whole.count() > 0 ? body.gather(base, picks) : body.constant(whole.dtype, Integer{0});
  for (std::size_t axis = 0; axis < rank && mode == "constant"; ++axis) {
    const auto border = [&](std::size_t end) {
      const Value given = value_for_end(call, "constant_values", rank, axis, end);
      return body.load(fit_array(given, {whole.dtype, {}}, context));
    };
    if (before[axis] > 0) result = select(offset_along(axis) < 0, border(0), result);
    if (before[axis] + whole.shape[axis] < shape[axis]) {
      result = select(offset_along(axis) >= whole.shape[axis], border(1), result);
    }
  }
  return body.result(result);
}

}  // namespace

ir::ArrayId concatenate_views(std::vector<View> pieces, std::size_t axis, Context& context) {
  DType dtype = DType::boolean;
  for (const View& piece : pieces) {
    if (piece.rank() != pieces[0].rank() ||
        piece.without_axis(axis).shape != pieces[0].without_axis(axis).shape) {
      throw invalid("the shapes {} and {} cannot be joined: they must agree except along axis {}",
                    to_text(pieces[0].shape), to_text(piece.shape), axis);
    }
    dtype = promote(dtype, piece.dtype);
  }
  while (pieces.size() > pieces_per_program) {
    std::vector<View> groups;
    for (std::span<const View> rest = pieces; !rest.empty();) {
      const std::span group = rest.first(std::min(rest.size(), pieces_per_program));
      groups.push_back(view_of(join_few(group, axis, dtype, context), context));
      rest = rest.subspan(group.size());
    }
    pieces = std::move(groups);
  }
  return join_few(pieces, axis, dtype, context);
}

ir::ArrayId stack_arrays(const std::vector<Value>& items, std::int64_t axis, Context& context) {
  std::vector<View> pieces;
  pieces.reserve(items.size());
  for (const Value& item : items) pieces.push_back(view_of(item, context));
  const Shape shape = pieces[0].shape;
  const std::size_t new_axis = resolve_axis(axis, shape.size() + 1);
  for (View& piece : pieces) {
    if (piece.shape != shape) {
      throw invalid("the shapes {} and {} cannot be stacked: they must be equal", to_text(shape),
                    to_text(piece.shape));
    }
    piece = piece.with_axis(new_axis);
  }
  return concatenate_views(std::move(pieces), new_axis, context);
}

Family joining_family() {
  return {
      "Joining and padding",
      "Several arrays are given as one tuple, and the result has their common type.",
      {
          {"concatenate(arrays, axis=0)",
           "The arrays one after another along an axis that they have; flat where it is None.",
           lower_concatenate},
          {"stack(arrays, axis=0)", "Arrays of one shape, side by side along a new axis.",
           lower_stack},
          {"pad(array, pad_width, mode='constant', *, constant_values=0)",
           "With a border. `pad_width` and `constant_values` are a number, a pair (before, "
           "after), or a pair per axis. Before `a b c d`, the mode 'edge' puts `a a`, 'reflect' "
           "`c b`, 'symmetric' `b a` and 'wrap' `c d`.",
           lower_pad},
      }};
}

}  // namespace flowrun::ops
