// Functions that read a shape or rearrange one array's elements.
#include <algorithm>
#include <numeric>

#include "ops/functions/families.hpp"
#include "ops/functions/indexing.hpp"
#include "ops/functions/joining.hpp"
#include "ops/functions/operators.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

Shape shape_argument(const Call& call) {
  if (const auto* text = call["a"].as<TextArray>())
    return call.context().type_of(text->codes).shape;
  return type_of(call.operand("a"), call.context()).shape;
}

Value lower_size(const Call& call) {
  const Shape shape = shape_argument(call);
  Integer count = 1;
  for (const std::size_t axis : call.axes("axis", shape.size())) count *= shape[axis];
  return integer_value(count);
}

Value lower_spacing(const Call& call) {
  Context& context = call.context();
  const auto* array = call["input"].as<Array>();
  const auto found = context.known.file_axes.find(array == nullptr ? ir::none : array->id);
  if (found == context.known.file_axes.end())
    throw invalid("it takes the name of a file input, and nothing that is computed from one");
  const formats::Axes& axes = found->second;
  if (axes.spacing.empty())
    throw invalid("the file does not say its pixel size; give it as a param instead");
  if (axes.spacing_differs())
    throw invalid("the files of the glob differ in their pixel size; `flowrun info` shows each");
  const auto* unit = call["unit"].as<std::string>();
  if (call.has("unit") && unit == nullptr)
    throw invalid("'unit' is a text such as \"um\", not {}", describe(call["unit"]));
  const std::vector<double> sizes =
      unit == nullptr ? axes.spacing : axes.spacing_in(formats::length_unit(*unit));
  HostArray elements({DType::float64, {std::ssize(sizes)}});
  std::ranges::copy(sizes, elements.elements<double>().begin());
  return {Array{add_literal(std::move(elements), context)}};
}

Value lower_reshape(const Call& call) {
  const View whole = call.view("a");
  const Shape wanted = to_integers(call["shape"], "'shape'", call.context());
  if (std::ranges::count(wanted, -1) > 1) throw invalid("only one size can be -1");
  Shape shape = wanted;
  const auto unknown = std::ranges::find(shape, -1);
  if (unknown != shape.end()) *unknown = 1;
  require_valid(shape);
  const std::int64_t given = element_count(shape);
  if (unknown != shape.end() && given > 0) *unknown = whole.count() / given;
  if (element_count(shape) != whole.count() || (unknown != shape.end() && given == 0)) {
    throw invalid("the {} elements of {} do not make the shape {}; slice or pad the array first",
                  whole.count(), to_text(whole.shape), to_text(wanted));
  }
  if (call.choice("order", {"C", "F"}) == "C")
    return value_of(whole.reshaped(shape), call.context());
  const View columns = view_of(value_of(whole.transposed(), call.context()), call.context());
  return value_of(columns.reshaped({shape.rbegin(), shape.rend()}).transposed(), call.context());
}

Value lower_broadcast(const Call& call) {
  const Shape shape = to_shape(call["shape"], "'shape'", call.context());
  return value_of(call.view("array").broadcast(shape), call.context());
}

Value lower_transpose(const Call& call) {
  const View whole = call.view("a");
  if (!call.has("axes")) return value_of(whole.transposed(), call.context());
  const std::vector<std::size_t> order = call.axes("axes", whole.rank());
  if (order.size() != whole.rank()) {
    throw invalid("'axes' must name each of the {} axes of {}", whole.rank(), to_text(whole.shape));
  }
  return value_of(whole.transposed(order), call.context());
}

Value lower_flip(const Call& call) {
  View view = call.view("m");
  for (const std::size_t axis : call.axes("axis", view.rank())) view = view.flipped(axis);
  return value_of(view, call.context());
}

Value lower_squeeze(const Call& call) {
  View view = call.view("a");
  std::vector<std::size_t> axes = call.axes("axis", view.rank());
  std::ranges::sort(axes, std::greater());
  for (const std::size_t axis : axes) {
    if (view.shape[axis] != 1 && call.has("axis"))
      throw invalid("axis {} has the size {}, not 1", axis, view.shape[axis]);
    if (view.shape[axis] == 1) view = view.without_axis(axis);
  }
  return value_of(view, call.context());
}

Value lower_expand_dims(const Call& call) {
  View view = call.view("a");
  std::vector<std::size_t> axes =
      call.axes("axis", view.rank() + to_integers(call["axis"], "'axis'", call.context()).size());
  std::ranges::sort(axes);
  for (const std::size_t axis : axes) view = view.with_axis(axis);
  return value_of(view, call.context());
}

Value lower_moveaxis(const Call& call) {
  const View whole = call.view("a");
  const std::vector<std::size_t> from = call.axes("source", whole.rank());
  const std::vector<std::size_t> to = call.axes("destination", whole.rank());
  if (from.size() != to.size())
    throw invalid("'source' and 'destination' must name equally many axes");
  std::vector<std::size_t> order;
  for (std::size_t axis = 0, staying = 0; axis < whole.rank(); ++axis) {
    while (std::ranges::count(from, staying) > 0) ++staying;
    const auto moved = std::ranges::find(to, axis);
    order.push_back(moved == to.end() ? staying++ : from[moved - to.begin()]);
  }
  return value_of(whole.transposed(order), call.context());
}

View swapped(const View& view, std::size_t first, std::size_t second) {
  std::vector<std::size_t> order(view.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[first], order[second]);
  return view.transposed(order);
}

Value lower_swapaxes(const Call& call) {
  const View whole = call.view("a");
  const auto axis = [&](std::string_view name) {
    return resolve_axis(to_integer(call[name], "an axis", call.context()), whole.rank());
  };
  return value_of(swapped(whole, axis("axis1"), axis("axis2")), call.context());
}

Value lower_rot90(const Call& call) {
  View view = call.view("m");
  const std::vector<std::size_t> axes = call.axes("axes", view.rank());
  if (axes.size() != 2) throw invalid("'axes' must name two axes");
  for (std::int64_t turns = to_integer(call["k"], "'k'", call.context()) & 3; turns > 0; --turns)
    view = swapped(view.flipped(axes[1]), axes[0], axes[1]);
  return value_of(view, call.context());
}

Value lower_tile(const Call& call) {
  Context& context = call.context();
  View view = call.view("A");
  Shape copies = to_shape(call["reps"], "'reps'", context);
  while (view.rank() < copies.size()) view = view.with_axis(0);
  copies.insert(copies.begin(), view.rank() - copies.size(), 1);
  Shape shape = view.shape;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (copies[axis] == 1) continue;
    view = view.with_axis(axis);
    view.shape[axis] = copies[axis];
    require_valid(view.shape);
    shape[axis] *= copies[axis];
  }
  return value_of(view_of(materialize(view, context), context).reshaped(shape), context);
}

Value lower_windows(const Call& call) {
  Context& context = call.context();
  View view = call.view("x");
  const std::size_t rank = view.rank();
  const Shape window = to_shape(call["window_shape"], "'window_shape'", context);
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (call.has("axis")) axes = to_integers(call["axis"], "'axis'", context);
  if (window.size() != axes.size())
    throw invalid("'window_shape' has {} sizes for {} axes; name those with 'axis'", window.size(),
                  axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::size_t axis = resolve_axis(axes[i], rank);
    if (window[i] > view.shape[axis])
      throw invalid("a window of {} is longer than its axis of {}", window[i], view.shape[axis]);
    view.shape[axis] -= window[i] - 1;
    view.shape.push_back(window[i]);
    view.strides.push_back(view.strides[axis]);
  }
  return value_of(view, context);
}

/// A shift from 0 to length - 1.
Value reduced_shift(const Value& shift, std::int64_t length, Context& context) {
  Value whole = operand_from(shift, context);
  const ArrayType type = type_of(whole, context);
  if (whole.is<Number>()) {
    whole = integer_value(to_integer(whole, "'shift'", context));
  } else if (is_float(type.dtype) || !type.shape.empty()) {
    throw invalid("'shift' must be an integer or a tuple of them, not {}", to_text(type));
  } else if (whole.is<Array>()) {
    whole = {Array{cast_array(whole, DType::int64, context)}};
  }
  return apply_operator("%", whole, integer_value(length), context);
}

View rolled(const View& view, std::size_t axis, const Value& shift, Context& context) {
  const std::int64_t length = view.shape[axis];
  const Value steps = reduced_shift(shift, std::max<std::int64_t>(length, 1), context);
  Body body(context, view.shape);
  const Term index = body.index(axis, length);
  const Term back = body.assume(body.operand(steps, index.dtype()), {0, length - 1});
  if (view.count() == 0 || back.range().high == 0) return view;
  return view_of(body.store(body.gather(view, axis, wrapped(index - back, length))), context);
}

Value lower_roll(const Call& call) {
  Context& context = call.context();
  const View whole = call.view("a");
  const std::vector<Value> shifts = items_of(call["shift"], "'shift'", context);
  const Shape axes = call.has("axis") ? to_integers(call["axis"], "'axis'", context) : Shape{0};
  const std::int64_t moves = broadcast_shapes({std::ssize(shifts)}, {std::ssize(axes)})[0];
  View view = call.has("axis") ? whole : whole.flattened();
  for (std::int64_t move = 0; move < moves; ++move) {
    const std::size_t axis = resolve_axis(axes[move % std::ssize(axes)], view.rank());
    view = rolled(view, axis, shifts[move % std::ssize(shifts)], context);
  }
  return value_of(view.reshaped(whole.shape), context);
}

Value lower_take(const Call& call) {
  Context& context = call.context();
  const auto [view, axis] = call.along_axis("a");
  const std::int64_t length = view.shape[axis];
  const std::string mode = call.choice("mode", {"raise", "wrap", "clip"});
  Value indices = call["indices"];
  if (mode != "raise" && length > 0 && !is_float(call.view("indices").dtype)) {
    indices = map_operands({call.operand("indices")}, DType::int64, context, [&](Terms given) {
      return mode == "wrap" ? wrapped(given[0], length) : clamped(given[0], {0, length - 1});
    });
  }
  if (indices.is<None>()) throw invalid("'indices' must be integers, not None");
  std::vector<Index> subscript(axis, Slice{});
  subscript.emplace_back(std::move(indices));
  return apply_indices(value_of(view, context), subscript, context);
}

Value lower_diff(const Call& call) {
  constexpr std::int64_t highest_order = 100;
  Context& context = call.context();
  View view = call.view("a");
  const std::size_t axis = call.axis(view.rank());
  const std::int64_t order = call.count("n");
  if (order > highest_order) throw invalid("'n' is at most {}, not {}", highest_order, order);
  if (order == 0) return value_of(view, context);
  const auto end_piece = [&](std::string_view name) {
    const View piece = call.view(name);
    return piece.rank() == 0 ? piece.broadcast(view.sliced(axis, 0, 1).shape) : piece;
  };
  std::vector pieces{view};
  if (call.has("prepend")) pieces.insert(pieces.begin(), end_piece("prepend"));
  if (call.has("append")) pieces.push_back(end_piece("append"));
  view = view_of(concatenate_views(pieces, axis, context), context);
  for (std::int64_t pass = 0; pass < order && view.shape[axis] > 0; ++pass) {
    const Value later = value_of(view.sliced(axis, 1, view.shape[axis] - 1), context);
    const Value earlier = value_of(view.sliced(axis, 0, view.shape[axis] - 1), context);
    const char* symbol = view.dtype == DType::boolean ? "!=" : "-";
    view = view_of(apply_operator(symbol, later, earlier, context), context);
  }
  return value_of(view, context);
}

}  // namespace

Family shape_family() {
  return {
      "Shape",
      "Arrays are row-major, and a negative axis counts from the last. "
      "`shape` and `size` give plain numbers.",
      {
          {"shape(a)", "The sizes of the axes, as a tuple.",
           [](const Call& call) { return shape_value(shape_argument(call)); }},
          {"size(a, axis=None)", "The number of elements, or the size of that axis.", lower_size},
          {"spacing(input, unit=None)",
           "The pixel size along each axis of a file input, in the file's unit or in one such as "
           "\"um\". It is 1 for channels and files, the interval in seconds for T, and NaN for a "
           "Z or T whose step the file leaves out.",
           lower_spacing},
          {"reshape(a, shape, order='C')",
           "The same elements in another shape; one size may be -1, to be worked out. With the "
           "order 'F' the first axis varies fastest.",
           lower_reshape},
          {"broadcast_to(array, shape)", "Repeated along new first axes and those of size 1.",
           lower_broadcast},
          {"transpose(a, axes=None)", "The axes in the order given, or else reversed.",
           lower_transpose},
          {"ravel(a, order='C')", "The elements along one axis.",
           [](const Call& call) { return call.expand("reshape(a, size(a), order)"); }},
          {"squeeze(a, axis=None)", "Without those axes of size 1, or without all such.",
           lower_squeeze},
          {"expand_dims(a, axis)", "With new axes of size 1 at those places.", lower_expand_dims},
          {"moveaxis(a, source, destination)",
           "With those axes in new places, and the others in their order.", lower_moveaxis},
          {"swapaxes(a, axis1, axis2)", "With two axes exchanged.", lower_swapaxes},
          {"rot90(m, k=1, axes=(0, 1))",
           "Turned `k` times by 90 degrees, from the first of the axes towards the second.",
           lower_rot90},
          {"tile(A, reps)", "So many copies side by side along each axis.", lower_tile},
          {"sliding_window_view(x, window_shape, axis=None)",
           "Every window of that shape, along new last axes. A reduction over them stores no copy.",
           lower_windows},
          {"flip(m, axis=None)", "Reversed along those axes, or along all.", lower_flip},
          {"roll(a, shift, axis=None)",
           "Moved by `shift` places, with what leaves at one end coming in at the other. Both "
           "may be tuples; without an axis the array rolls as if flat.",
           lower_roll},
          {"take(a, indices, axis=None, *, mode='raise')",
           "The elements at those indices of the axis, or of the flat array. An index out of "
           "range stops the run, unless `mode` is 'wrap' or 'clip'.",
           lower_take},
          {"diff(a, n=1, axis=-1, prepend=None, append=None)",
           "Each element less the one before it, `n` times over. Cast an unsigned array first "
           "where it can fall.",
           lower_diff},
      }};
}

}  // namespace flowrun::ops
