// Each element of the result selects the piece that it lies in.
#include "ops/functions/joining.hpp"

#include <algorithm>

#include "ops/functions/families.hpp"
#include "ops/functions/tables.hpp"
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

/// The tuple's items in the dtype that was asked for, or nothing where one array holds them all.
std::optional<std::vector<Value>> listed_arrays(const Call& call) {
  if (call["arrays"].is<Array>() && !call["axis"].is<Array>()) return std::nullopt;
  const auto* list = call["arrays"].as<List>();
  if (list == nullptr || list->items.empty()) {
    throw invalid("the arrays go into one tuple, with parentheses of its own: ((a, b), axis=0)");
  }
  std::vector<Value> items = list->items;
  if (const std::optional<DType> dtype = call.dtype()) {
    for (Value& item : items) item = {Array{cast_array(item, *dtype, call.context())}};
  }
  return items;
}

/// The array whose items are to be joined, with its first axis moved to `axis`.
View items_along(const Call& call, std::size_t axis) {
  const View items = call.view("arrays").with_first_axis_at(axis);
  Body body(call.context(), items.shape);
  const Term element = body.convert(body.load(items), call.dtype().value_or(items.dtype));
  return view_of(body.store(element), call.context());
}

Value concatenate_items(const Call& call) {
  const std::size_t rank = call.view("arrays").rank();
  if (rank < 2) throw invalid("one array is joined item by item, so it needs two axes or more");
  const std::size_t axis = call.has("axis") ? call.axis(rank - 1) : 0;
  const View items = items_along(call, axis);
  Shape shape = items.without_axis(axis).shape;
  shape[axis] *= items.shape[axis];
  const View joined = call.has("axis") ? items.reshaped(shape) : items.flattened();
  return value_of(joined, call.context());
}

Value lower_concatenate(const Call& call) {
  const auto items = listed_arrays(call);
  if (!items) return concatenate_items(call);
  const bool is_along_rows = call["axis"].is<Number>() && !is_true(call.number("axis"));
  if (is_along_rows &&
      (std::ranges::any_of(*items, is_text_or_table) || std::ranges::all_of(*items, holds_dates))) {
    return concatenate_columns(*items, call.context());
  }
  std::vector<View> pieces;
  for (const Value& item : *items) {
    const View piece = view_of(item, call.context());
    pieces.push_back(call.has("axis") ? piece : piece.flattened());
  }
  const std::size_t axis = call.has("axis") ? call.axis(pieces[0].rank()) : 0;
  return {Array{concatenate_views(std::move(pieces), axis, call.context())}};
}

Value lower_stack(const Call& call) {
  const auto items = listed_arrays(call);
  if (!items) return {Array{items_along(call, call.axis(call.view("arrays").rank())).array}};
  const std::int64_t axis = to_integer(call["axis"], "'axis'", call.context());
  return {Array{stack_arrays(*items, axis, call.context())}};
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
      "Joining",
      "The arrays are one tuple, or the items of one array's first axis, as `each` gives them. The "
      "result has their common type unless `dtype` says otherwise.",
      {
          {"concatenate(arrays, axis=0, *, dtype=None)",
           "The arrays one after another along an axis that they have; flat where it is None. "
           "Tables with the same columns are put end to end.",
           lower_concatenate},
          {"stack(arrays, axis=0, *, dtype=None)",
           "Arrays of one shape, side by side along a new axis.", lower_stack},
      }};
}

}  // namespace flowrun::ops
