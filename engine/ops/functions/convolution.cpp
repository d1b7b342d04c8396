// Convolutions by way of the Fourier transform: fftconvolve, and the filters with large windows.
#include <algorithm>
#include <array>
#include <cmath>

#include "ops/functions/complex.hpp"
#include "ops/functions/fourier.hpp"
#include "ops/lowering/body.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

/// What lies within all of those slabs.
Value cropped_to(const Value& value, const std::vector<Slab>& slabs, Context& context) {
  const auto crop = [&](const Value& part) {
    View view = view_of(part, context);
    for (const Slab& slab : slabs) view = view.sliced(slab.axis, slab.start, slab.count);
    return value_of(view, context);
  };
  return on_parts(value, crop, context);
}

/// Of those lengths along those axes, where what lies past the end comes in at the start.
Value circular_convolution(const Value& a, const Value& b, const Shape& lengths, const Shape& axes,
                           Context& context) {
  const std::map<std::string, Value> names{
      {"a", a}, {"b", b}, {"s", shape_value(lengths)}, {"axes", shape_value(axes)}};
  if (axes.empty()) return expand("a * b", names, context);
  return expand(a.is<Complex>() || b.is<Complex>()
                    ? "ifftn(fftn(a, s, axes) * fftn(b, s, axes), s, axes)"
                    : "irfftn(rfftn(a, s, axes) * rfftn(b, s, axes), s, axes)",
                names, context);
}

/// The input with what its windows see beyond its ends.
Value with_borders(const View& input, const std::vector<ir::Window>& windows, const Number& outside,
                   Context& context) {
  constexpr std::array modes{"symmetric", "constant", "edge", "reflect", "wrap"};
  Value padded = value_of(input, context);
  for (std::size_t border = 0; border < modes.size(); ++border) {
    List widths;
    for (const ir::Window& window : windows) {
      const bool applies = window.border == border;
      widths.items.push_back(
          shape_value({applies ? -window.first : 0, applies ? window.taps - 1 + window.first : 0}));
    }
    if (std::ranges::count(windows, border, &ir::Window::border) == 0) continue;
    padded = expand(border == FLOWRUN_BORDER_CONSTANT ? "pad(x, widths, constant_values=outside)"
                                                      : "pad(x, widths, mode)",
                    {{"x", padded},
                     {"widths", {widths}},
                     {"mode", {std::string(modes.at(border))}},
                     {"outside", {outside}}},
                    context);
  }
  return padded;
}

/// The transform's error is the same all over a block, so it may swamp a small result, and one NaN
/// takes the whole block. Those results become NaN, to be mended. One that is a whole number but
/// for that error becomes that number, as a sum of whole numbers would be.
Value without_doubtful(const Value& sums, const Value& blocks, const Value& weights,
                       const Shape& axes, Context& context) {
  const bool is_narrow = type_of(sums, context).dtype == DType::float32;
  std::map<std::string, Value> names{{"y", sums},
                                     {"x", blocks},
                                     {"w", weights},
                                     {"axes", shape_value(axes)},
                                     {"epsilon", {Number{is_narrow ? 0x1p-23 : 0x1p-52}}},
                                     {"margin", {Number{is_narrow ? 0x1p11 : 0x1p26}}}};
  names["level"] = expand(
      "sqrt(mean(y * y, axes, keepdims=True)) + sqrt(mean(x * x, axes, keepdims=True) * sum(w * "
      "w))",
      names, context);
  names["peak"] = expand("max(abs(y), axes, keepdims=True)", names, context);
  names["least"] = expand("(level + peak / 32) * (epsilon * margin)", names, context);
  names["slack"] = expand("(level + peak) * (4 * epsilon)", names, context);
  return expand(
      "where(abs(y - rint(y)) <= slack, where(abs(y) > maximum(least, slack * margin), rint(y), "
      "nan), where(abs(y) > least, y, nan))",
      names, context);
}

}  // namespace

Value lower_fftconvolve(const Call& call) {
  Context& context = call.context();
  std::vector operands{numeric_from(call["in1"], context), numeric_from(call["in2"], context)};
  const Shape a = visible_type(operands[0], context).shape;
  const Shape b = visible_type(operands[1], context).shape;
  if (a.size() != b.size() || element_count(a) == 0 || element_count(b) == 0) {
    throw invalid("the shapes {} and {} must have equally many axes, and none that is empty",
                  to_text(a), to_text(b));
  }
  const DType dtype =
      float_for(common_float(std::vector{real_of(operands[0]), real_of(operands[1])}, context));
  for (Value& each : operands)
    each = cast_value(each, each.is<Complex>() ? complex_dtype(dtype) : dtype, context);
  const std::string mode = call.choice("mode", {"full", "same", "valid"});
  Shape axes;
  Shape lengths;
  std::vector<Slab> kept;
  std::array<bool, 2> is_shorter{};
  for (const std::size_t axis : call.axes("axes", a.size())) {
    const std::int64_t full = a[axis] + b[axis] - 1;
    const bool convolves = a[axis] > 1 && b[axis] > 1;
    const std::int64_t count = mode == "same"                 ? a[axis]
                               : mode == "valid" && convolves ? std::abs(a[axis] - b[axis]) + 1
                                                              : full;
    kept.push_back({axis, (full - count) / 2, count});
    if (!convolves) continue;
    if (a[axis] != b[axis]) is_shorter.at(a[axis] < b[axis] ? 0 : 1) = true;
    axes.push_back(static_cast<std::int64_t>(axis));
    // What wraps around may land on what is cut off anyway.
    lengths.push_back(quick_length(full - kept.back().start));
  }
  // As in SciPy, 'same' also crops an axis along which `in1` was only broadcast.
  for (std::size_t axis = 0; mode == "same" && axis < a.size(); ++axis) {
    if (a[axis] == 1 && std::ranges::count(kept, axis, &Slab::axis) == 0)
      kept.push_back({axis, (b[axis] - 1) / 2, 1});
  }
  if (mode == "valid" && is_shorter[0] && is_shorter[1]) {
    throw invalid(
        "for 'valid', one of {} and {} must be at least as large as the other along every axis",
        to_text(a), to_text(b));
  }
  return cropped_to(circular_convolution(operands[0], operands[1], lengths, axes, context), kept,
                    context);
}

bool favours_fft(const Shape& shape, std::int64_t products) {
  return products >= 700 &&
         static_cast<double>(element_count(shape)) * static_cast<double>(products) >= 0x1p25;
}

// The first filtered axis is cut into overlapping blocks, so that the filter still streams.
Value correlate_by_fft(const View& input, const View& weights,
                       const std::vector<ir::Window>& windows, const Number& outside,
                       Context& context) {
  const Value padded = with_borders(input, windows, outside, context);
  const auto first = static_cast<std::size_t>(
      std::ranges::find_if(weights.shape, [](std::int64_t taps) { return taps > 1; }) -
      weights.shape.begin());
  const std::int64_t halo = weights.shape[first] - 1;
  const std::int64_t count =
      (input.shape[first] - 1) / (quick_length(std::max<std::int64_t>(6 * halo, 256)) - halo) + 1;
  const std::int64_t step = (input.shape[first] - 1) / count + 1;
  View blocks = view_of(lengthened(padded, first, count * step + halo, context), context);
  blocks = blocks.sliced(first, 0, step + halo).with_axis(first);
  blocks.shape[first] = count;
  blocks.strides[first] = step * blocks.strides[first + 1];

  View kernel = weights.with_axis(first);
  Shape axes;
  Shape lengths;
  std::vector<Slab> valid;
  for (std::size_t axis = 0; axis < kernel.rank(); ++axis) {
    if (kernel.shape[axis] == 1) continue;
    kernel = kernel.flipped(axis);
    axes.push_back(static_cast<std::int64_t>(axis));
    lengths.push_back(quick_length(blocks.shape[axis]));
    valid.push_back({axis, kernel.shape[axis] - 1, blocks.shape[axis] - kernel.shape[axis] + 1});
  }
  const Value x = value_of(blocks, context);
  const Value w = value_of(kernel, context);
  const Value sums = cropped_to(circular_convolution(x, w, lengths, axes, context), valid, context);
  const View sure = view_of(without_doubtful(sums, x, w, axes, context), context);
  const View rows = sure.reshaped(slab_shape(input.shape, {first, 0, count * step}))
                        .sliced(first, 0, input.shape[first]);
  const ir::Mend mend{materialize(rows, context), to_array(padded, context),
                      materialize(weights, context), input.shape, weights.shape};
  return {Array{emit(mend, ArrayType{input.dtype, input.shape}, context)}};
}

}  // namespace flowrun::ops
