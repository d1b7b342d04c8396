// The transforms of scipy.fft at any length.
#include "ops/functions/fourier.hpp"

#include <algorithm>
#include <cmath>
#include <flowrun/reference/fft.hpp>
#include <numeric>

#include "ops/functions/complex.hpp"
#include "ops/functions/families.hpp"
#include "ops/lowering/body.hpp"
#include "ops/lowering/known.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

constexpr std::int64_t longest_transform = std::int64_t{1} << 30;

bool has_small_factors(std::int64_t n) {
  return n == 1 || sdk::prime_factors(n).back() <= FLOWRUN_FFT_LARGEST_FACTOR;
}

/// An array of one float dtype, with an imaginary part or none.
struct Signal {
  Signal(const Value& value, Context& context) : parts{view_of(real_of(value), context)} {
    if (value.is<Complex>()) parts.push_back(view_of(value.as<Complex>()->parts[1], context));
  }

  [[nodiscard]] DType dtype() const { return float_for(parts[0].dtype); }
  [[nodiscard]] const Shape& shape() const { return parts[0].shape; }

  [[nodiscard]] Signal sliced(std::size_t axis, std::int64_t start, std::int64_t length,
                              std::int64_t step = 1) const {
    Signal result = *this;
    for (View& part : result.parts) part = part.sliced(axis, start, length, step);
    return result;
  }
  [[nodiscard]] Signal cut_to(std::size_t axis, std::int64_t length) const {
    return sliced(axis, 0, std::min(length, shape()[axis]));
  }

  [[nodiscard]] Value value(Context& context) const {
    const auto part = [&](const View& view) { return value_of(view, context); };
    const Value re = part(parts[0]);
    return parts.size() == 1 ? re : make_complex(re, part(parts[1]), context);
  }

  std::vector<View> parts;
};

/// A transform along one axis.
struct Step {
  std::size_t axis = 0;
  std::int64_t length = 0;
  std::int64_t outputs = 0;  ///< only so many are wanted
  bool is_inverse = false;
  double scale = 1;
};

/// A shape that has `length` along the step's axis, and broadcasts along the later ones.
Shape table_shape(const Signal& x, const Step& step, std::int64_t length) {
  Shape shape(x.shape().size() - step.axis, 1);
  shape[0] = length;
  return shape;
}

/// exp(-2 pi i m / n) for the int64 m that `power` makes of each position. The angle is reduced in
/// integers, so that it keeps all its digits.
Value roots_of_unity(const ArrayType& type, std::int64_t n, const std::function<Term(Term)>& power,
                     Context& context) {
  const auto part = [&](Integer lead) {
    Body body(context, type.shape);
    const Term m = power(body.position().as(DType::int64)) % Integer{n};
    const Term quarters = apply(FLOWRUN_OP_FLOORDIV, m * Integer{8} + Integer{n}, 2 * Integer{n});
    const Term angle = (m * Integer{4} - quarters * Integer{n}).as(type.dtype) *
                       (std::numbers::pi / 2 / static_cast<double>(n));
    const Term turn = (quarters + lead) & Integer{3};
    const Term size = select(equal(turn & Integer{1}, Integer{0}), apply(FLOWRUN_OP_COS, angle),
                             apply(FLOWRUN_OP_SIN, angle));
    const Term is_negative = equal(turn, Integer{1}) | equal(turn, Integer{2});
    return body.result(select(is_negative, apply(FLOWRUN_OP_NEG, size), size));
  };
  const Value re = part(0);
  return make_complex(re, part(1), context);
}

/// A small table is worked out before the run, which spares a device its kernels.
Value as_table(const Value& value, Context& context) {
  constexpr std::int64_t most_settled = 1 << 14;
  if (visible_type(value, context).count() > most_settled) return value;
  return map_arrays(value, [&](ir::ArrayId array) { return settled(array, context); });
}

/// One Fft, whose outputs are multiplied by `factor`, if any. Swapping the parts before and after a
/// complex transform makes it the inverse one.
Value emit_transform(flowrun_fft_kind kind, const Signal& x, const Step& step, Context& context,
                     const Value* factor = nullptr) {
  const DType dtype = x.dtype();
  const bool swaps = step.is_inverse && kind == FLOWRUN_FFT_COMPLEX;
  ir::Fft fft{.kind = kind, .length = step.length, .axis = step.axis};
  Body source(context, x.shape());
  for (const View& part : x.parts) fft.parts.push_back(source.load(part).as(dtype).id);
  if (kind != FLOWRUN_FFT_FROM_REAL && fft.parts.size() == 1)
    fft.parts.push_back(source.constant(dtype, 0.0).id);
  if (swaps) std::ranges::reverse(fft.parts);
  fft.source = source.program();

  const Shape shape = slab_shape(x.shape(), {step.axis, 0, step.outputs});
  Body after(context, shape);
  std::vector<Term> y;
  for (std::uint64_t part = 0; part < (kind == FLOWRUN_FFT_TO_REAL ? 1 : 2); ++part) {
    y.push_back(after.add({.opcode = FLOWRUN_OP_FILTERED, .dtype = dtype, .immediate = part}) *
                step.scale);
  }
  if (swaps) std::ranges::reverse(y);
  if (factor != nullptr) {
    const Signal by(*factor, context);
    const Term re = after.load(by.parts[0]);
    const Term im = after.load(by.parts[1]);
    y = {y[0] * re - y[1] * im, y[0] * im + y[1] * re};
  }
  fft.result = after.program();
  std::vector<ir::ArrayId> planes;
  for (const Term& part : y) {
    fft.stores.push_back(part.id);
    planes.push_back(context.graph.add_array({dtype, shape}));
  }
  emit(std::move(fft), planes, context);
  const Value re{Array{planes[0]}};
  return planes.size() == 1 ? re : make_complex(re, {Array{planes[1]}}, context);
}

/// Bluestein's way: j k = (j j + k k - (k - j) (k - j)) / 2 makes a transform a convolution, which
/// may have any length that is long enough.
Value transform_by_chirps(const Signal& x, const Step& step, Context& context) {
  const std::int64_t inputs = x.shape()[step.axis];
  const std::int64_t length = quick_length(inputs + step.outputs - 1);
  const auto chirp = [&](std::int64_t count, bool is_filter) {
    const auto power = [&](Term k) {
      if (is_filter) k = select(k < Integer{step.outputs}, k, k - Integer{length});
      return is_filter == step.is_inverse ? k * k : apply(FLOWRUN_OP_NEG, k * k);
    };
    return as_table(
        roots_of_unity({x.dtype(), table_shape(x, step, count)}, 2 * step.length, power, context),
        context);
  };
  const Step of_filter{0, length, length, false, step.scale / static_cast<double>(length)};
  const Value filter = as_table(
      emit_transform(FLOWRUN_FFT_COMPLEX, Signal(chirp(length, true), context), of_filter, context),
      context);
  const Value chirped =
      expand("x * c", {{"x", x.value(context)}, {"c", chirp(inputs, false)}}, context);
  const Value spectrum = emit_transform(FLOWRUN_FFT_COMPLEX, Signal(chirped, context),
                                        {step.axis, length, length}, context, &filter);
  const Value last = chirp(step.outputs, false);
  return emit_transform(FLOWRUN_FFT_COMPLEX, Signal(spectrum, context),
                        {step.axis, length, step.outputs, true}, context, &last);
}

Value transform_complex(const Signal& x, const Step& step, Context& context) {
  if (step.length == 1) return cast_value(x.value(context), complex_dtype(x.dtype()), context);
  if (!has_small_factors(step.length)) return transform_by_chirps(x, step, context);
  return emit_transform(FLOWRUN_FFT_COMPLEX, x, step, context);
}

Value half_turn(const Signal& x, const Step& step, std::int64_t count, Context& context) {
  return roots_of_unity(
      {x.dtype(), table_shape(x, step, count)}, step.length, [](Term k) { return k; }, context);
}

/// A long real line is a complex one of half its length, whose transform one more map takes apart.
Value transform_from_real(const Signal& x, const Step& step, Context& context) {
  const std::int64_t half = step.length / 2;
  if (step.length % 2 != 0 || !has_small_factors(half)) return transform_complex(x, step, context);
  if (step.length <= FLOWRUN_FFT_LONGEST_REAL)
    return emit_transform(FLOWRUN_FFT_FROM_REAL, x, step, context);
  const std::int64_t pairs = (x.shape()[step.axis] + 1) / 2;
  const Signal even(lengthened(x.value(context), step.axis, 2 * pairs, context), context);
  Signal joined = even.sliced(step.axis, 0, pairs, 2);
  joined.parts.push_back(even.sliced(step.axis, 1, pairs, 2).parts[0]);
  const Signal z(emit_transform(FLOWRUN_FFT_COMPLEX, joined,
                                {step.axis, half, half, false, step.scale / 2}, context),
                 context);
  const Value axis = integer_value(step.axis);
  const Value around = expand(
      "concatenate((z, first), axis)",
      {{"z", z.value(context)}, {"first", z.cut_to(step.axis, 1).value(context)}, {"axis", axis}},
      context);
  return expand(
      "z + mirrored - 1j * (w * (z - mirrored))",
      {{"z", around},
       {"mirrored", expand("conj(flip(z, axis))", {{"z", around}, {"axis", axis}}, context)},
       {"w", half_turn(x, step, half + 1, context)}},
      context);
}

Value transform_to_real(const Signal& x, const Step& step, Context& context) {
  const std::int64_t half = step.length / 2;
  const bool halves = step.length % 2 == 0 && has_small_factors(half);
  if (halves && step.length <= FLOWRUN_FFT_LONGEST_REAL)
    return emit_transform(FLOWRUN_FFT_TO_REAL, x, step, context);
  const std::int64_t count = halves ? half + 1 : x.shape()[step.axis];
  std::map<std::string, Value> names{
      {"x", lengthened(cast_value(x.value(context), complex_dtype(x.dtype()), context), step.axis,
                       count, context)},
      {"paired", expand("reshape(2 * arange(count) % n != 0, shape)",
                        {{"count", integer_value(count)},
                         {"n", integer_value(step.length)},
                         {"shape", shape_value(table_shape(x, step, count))}},
                        context)}};
  if (!halves) {
    // Each frequency that has a negative twin stands for both.
    const Signal doubled(expand("where(paired, 2 * x, real(x))", names, context), context);
    return real_of(transform_complex(doubled, step, context));
  }
  const Signal clean(expand("where(paired, x, real(x))", names, context), context);
  const Value joined = expand("z + conj(mirrored) + 1j * (conj(w) * (z - conj(mirrored)))",
                              {{"z", clean.sliced(step.axis, 0, half).value(context)},
                               {"mirrored", clean.sliced(step.axis, half, half, -1).value(context)},
                               {"w", half_turn(x, step, half, context)}},
                              context);
  const Value z = emit_transform(FLOWRUN_FFT_COMPLEX, Signal(joined, context),
                                 {step.axis, half, half, true, step.scale}, context);
  return expand("reshape(stack((real(z), imag(z)), axis + 1), shape)",
                {{"z", z},
                 {"axis", integer_value(step.axis)},
                 {"shape", shape_value(slab_shape(x.shape(), {step.axis, 0, step.length}))}},
                context);
}

// ---- The functions ----

struct Direction {
  bool is_inverse;
  bool is_real;  ///< along the last of the axes
};

/// Each axis with its length, in the order given.
std::vector<Step> steps_of(const Call& call, const Shape& shape, Direction direction,
                           std::size_t usual_axes) {
  const bool is_single = usual_axes == 1;
  const char* sizes_name = is_single ? "n" : "s";
  Shape sizes;
  if (call.has(sizes_name))
    sizes = to_integers(call[sizes_name], fmt::format("'{}'", sizes_name), call.context());
  std::vector<std::size_t> axes;
  if (is_single) {
    axes = {call.axis(shape.size())};
  } else if (call.has("axes")) {
    axes = call.axes("axes", shape.size());
  } else {
    const std::size_t count = usual_axes != 0 ? usual_axes
                              : call.has("s") ? sizes.size()
                                              : shape.size();
    for (auto axis = -static_cast<std::int64_t>(count); axis < 0; ++axis)
      axes.push_back(resolve_axis(axis, shape.size()));
  }
  if (axes.empty()) throw invalid("there is no axis to transform");
  if (call.has(sizes_name) && sizes.size() != axes.size()) {
    throw invalid("'{}' has {} sizes for {} axes", sizes_name, sizes.size(), axes.size());
  }
  std::vector<Step> steps;
  for (const std::size_t axis : axes) {
    const bool is_halved = direction.is_real && axis == axes.back();
    std::int64_t length = is_halved && direction.is_inverse ? 2 * (shape[axis] - 1) : shape[axis];
    if (!sizes.empty())
      length = sizes[steps.size()] == -1 && !is_single ? shape[axis] : sizes[steps.size()];
    if (length < 1 || length > longest_transform) {
      throw invalid("a transform has 1 to {} points, but that of axis {} has {}", longest_transform,
                    axis, length);
    }
    steps.push_back({axis, length, is_halved && !direction.is_inverse ? length / 2 + 1 : length,
                     direction.is_inverse});
  }
  return steps;
}

Value lower_transform(const Call& call, Direction direction, std::size_t usual_axes) {
  Context& context = call.context();
  Signal x(numeric_from(call["x"], context), context);
  const bool to_real = direction.is_real && direction.is_inverse;
  if (direction.is_real && !to_real && x.parts.size() > 1)
    throw invalid("'x' must be real; fft takes complex numbers");
  std::vector<Step> steps = steps_of(call, x.shape(), direction, usual_axes);
  const std::size_t real_axis = direction.is_real ? steps.back().axis : x.shape().size();
  Shape shape = x.shape();
  double points = 1;
  for (const Step& step : steps) {
    x = x.cut_to(step.axis, to_real && step.axis == real_axis ? step.length / 2 + 1 : step.length);
    shape[step.axis] = step.outputs;
    points *= static_cast<double>(step.length);
  }
  if (x.parts[0].count() == 0) {
    return cast_value({Array{filled({x.dtype(), shape}, 0.0, context)}},
                      to_real ? x.dtype() : complex_dtype(x.dtype()), context);
  }
  // The innermost axis takes the scale, as that costs least there, and a real one stands at its
  // end.
  std::ranges::sort(steps, {},
                    [&](const Step& step) { return std::pair(step.axis == real_axis, step.axis); });
  const std::string norm =
      call.has("norm") ? call.choice("norm", {"backward", "ortho", "forward"}) : "backward";
  if (norm == "ortho") steps.back().scale = 1 / std::sqrt(points);
  if (norm == (direction.is_inverse ? "backward" : "forward")) steps.back().scale = 1 / points;
  if (!direction.is_inverse) std::ranges::reverse(steps);
  for (Step& step : steps) {
    if (step.length == 1 && step.scale != 1) {
      x = Signal(expand("x * scale",
                        {{"x", cast_value(x.value(context),
                                          x.parts.size() > 1 ? complex_dtype(x.dtype()) : x.dtype(),
                                          context)},
                         {"scale", {Number{step.scale}}}},
                        context),
                 context);
    }
    const auto transform = step.axis != real_axis ? transform_complex
                           : to_real              ? transform_to_real
                                                  : transform_from_real;
    x = Signal(transform(x, step, context), context);
  }
  return x.value(context);
}

Value lower_fftshift(const Call& call, bool is_inverse) {
  const Shape shape = call.view("x").shape;
  Shape axes;
  Shape shifts;
  for (const std::size_t axis : call.axes("axes", shape.size())) {
    axes.push_back(static_cast<std::int64_t>(axis));
    shifts.push_back(shape[axis] / (is_inverse ? -2 : 2));
  }
  if (axes.empty()) return call["x"];
  return expand("roll(x, shifts, axes)",
                {{"x", call["x"]}, {"shifts", shape_value(shifts)}, {"axes", shape_value(axes)}},
                call.context());
}

Value lower_frequencies(const Call& call, std::string_view counts) {
  const std::int64_t n = call.count("n");
  if (n == 0) throw invalid("'n' must be at least 1");
  return expand(fmt::format("float64({}) * (1.0 / (n * d))", counts),
                {{"n", integer_value(n)}, {"d", call.operand("d")}}, call.context());
}

}  // namespace

std::int64_t quick_length(std::int64_t n) {
  std::int64_t best = 4 * longest_transform;
  for (const std::int64_t odd : {1, 3, 5, 9, 15, 25, 27, 45, 75, 135}) {
    std::int64_t length = odd * (odd > 5 ? 16 : 4);
    while (length < n) length *= 2;
    best = std::min(best, length);
  }
  return best;
}

Value lengthened(const Value& x, std::size_t axis, std::int64_t length, Context& context) {
  const Shape shape = visible_type(x, context).shape;
  if (shape[axis] == length) return x;
  List widths{std::vector(shape.size(), shape_value({0, 0}))};
  widths.items[axis] = shape_value({0, length - shape[axis]});
  return expand("pad(x, widths)", {{"x", x}, {"widths", {std::move(widths)}}}, context);
}

Family fourier_family() {
  Family family{
      "Fourier transforms",
      "As in scipy.fft, at any length. `n` and `s` cut the axes or pad them with zeros; `norm` is "
      "'backward', 'ortho' or 'forward'. float32 and integers of up to 16 bits give complex64, and "
      "wider types complex128. Lengths with no prime factor above 31 are fastest."};
  const auto add = [&](std::string_view name, Direction direction, const std::string& help) {
    const auto lower = [direction](std::size_t usual_axes) {
      return [=](const Call& call) { return lower_transform(call, direction, usual_axes); };
    };
    family.functions.push_back(
        {fmt::format("{}(x, n=None, axis=-1, norm=None)", name), help, lower(1)});
    family.functions.push_back({fmt::format("{}2(x, s=None, axes=None, norm=None)", name),
                                fmt::format("`{}` over two axes, by default the last.", name),
                                lower(2)});
    family.functions.push_back({fmt::format("{}n(x, s=None, axes=None, norm=None)", name),
                                fmt::format("`{}` over any axes, by default all.", name),
                                lower(0)});
  };
  add("fft", {false, false}, "The discrete Fourier transform.");
  add("ifft", {true, false}, "Its inverse.");
  add("rfft", {false, true},
      "The transform of real numbers, up to the frequency `n // 2` of the last axis given.");
  add("irfft", {true, true},
      "Its inverse. Give `n` for an odd length; the default is `2 * (len - 1)`.");
  family.functions.insert(
      family.functions.end(),
      {{"fftshift(x, axes=None)", "With frequency 0 moved to the middle.",
        [](const Call& call) { return lower_fftshift(call, false); }},
       {"ifftshift(x, axes=None)", "Its inverse.",
        [](const Call& call) { return lower_fftshift(call, true); }},
       {"fftfreq(n, d=1.0)", "The float64 frequencies of `fft`, for samples that are `d` apart.",
        [](const Call& call) {
          return lower_frequencies(call, "(arange(n) + n // 2) % n - n // 2");
        }},
       {"rfftfreq(n, d=1.0)", "Those of `rfft`.",
        [](const Call& call) { return lower_frequencies(call, "arange(n // 2 + 1)"); }},
       {"fftconvolve(in1, in2, mode='full', axes=None)",
        "The convolution, with zeros beyond the ends: 'full', of the 'same' shape as `in1`, or "
        "only where 'valid'. Other axes broadcast. Unlike in `convolve`, one NaN spreads "
        "everywhere.",
        lower_fftconvolve}});
  return family;
}

}  // namespace flowrun::ops
