// The filters of scipy.ndimage, as stencils.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/functions/families.hpp"
#include "ops/functions/fourier.hpp"
#include "ops/functions/images.hpp"
#include "ops/lowering/body.hpp"
#include "ops/lowering/known.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

constexpr std::int64_t max_window_taps = 1 << 24;

flowrun_border border_named(const Value& mode) {
  const std::string name = to_choice(mode, "'mode'",
                                     {"reflect", "constant", "nearest", "mirror", "wrap",
                                      "grid-mirror", "grid-constant", "grid-wrap"});
  if (name == "nearest") return FLOWRUN_BORDER_NEAREST;
  if (name == "mirror") return FLOWRUN_BORDER_MIRROR;
  if (name.ends_with("constant")) return FLOWRUN_BORDER_CONSTANT;
  return name.ends_with("wrap") ? FLOWRUN_BORDER_WRAP : FLOWRUN_BORDER_REFLECT;
}

/// The arguments that all filters share, and the Stencil that they fill in.
class Filter {
 public:
  Filter(const Call& call, flowrun_filter kind)
      : call_(call), input_(call.view("input")), axes_(call.axes("axes", input_.rank())) {
    stencil_.filter = kind;
    stencil_.windows.resize(input_.rank());
    const std::vector<Value> modes = per_axis("mode");
    for (std::size_t place = 0; place < axes_.size(); ++place) {
      window(place).border = border_named(modes[place]);
    }
  }

  [[nodiscard]] std::size_t axis_count() const { return axes_.size(); }
  [[nodiscard]] ir::Stencil& stencil() { return stencil_; }
  /// Of the axis at that place in `axes`.
  ir::Window& window(std::size_t place) { return stencil_.windows[axes_[place]]; }

  [[nodiscard]] std::vector<Value> per_axis(std::string_view name) const {
    return call_.per_axis(name, axes_.size());
  }

  /// The type that the filter computes in.
  [[nodiscard]] DType dtype() const {
    if (stencil_.is_weighted()) return float_for(input_.dtype);
    return input_.dtype == DType::boolean ? DType::uint8 : input_.dtype;
  }

  void take_sizes() {
    const std::vector<Value> sizes = per_axis("size");
    for (std::size_t place = 0; place < sizes.size(); ++place) {
      const std::int64_t size = to_count(sizes[place], "'size'", call_.context());
      if (size == 0 && stencil_.filter == FLOWRUN_FILTER_RANK) throw invalid("'size' cannot be 0");
      window(place).taps = std::max<std::int64_t>(size, 1);
      require_taps(static_cast<double>(size));
    }
    centre();
  }

  /// As in SciPy, the box's axes go with the filtered axes in the array's own order.
  void take_box(const View& box, std::string_view name) {
    if (box.rank() != axes_.size() || box.count() == 0) {
      throw invalid(
          "'{}' has the shape {}, but needs an axis, not empty, for each of the {} filtered axes; "
          "'axes' chooses them",
          name, to_text(box.shape), axes_.size());
    }
    require_taps(static_cast<double>(box.count()));
    std::vector<std::size_t> ascending = axes_;
    std::ranges::sort(ascending);
    for (std::size_t place = 0; place < ascending.size(); ++place) {
      stencil_.windows[ascending[place]].taps = box.shape[place];
    }
    centre();
  }

  void mirror() {
    for (ir::Window& each : stencil_.windows) each.first = 1 - each.taps - each.first;
    std::ranges::reverse(stencil_.box);
  }

  static void require_taps(double taps) {
    if (!(taps <= max_window_taps)) {
      throw invalid("the window is too large: it has over {} elements", max_window_taps);
    }
  }

  Value finish() {
    Context& context = call_.context();
    const DType computed = dtype();
    const DType result = is_float(computed) ? computed : input_.dtype;
    const Value whole{Array{input_.array}};
    const auto alone = [](const ir::Window& each) {
      return each.taps == 1 && each.weights.empty();
    };
    if (input_.count() == 0 || (stencil_.filter != FLOWRUN_FILTER_WEIGHTED &&
                                std::ranges::all_of(stencil_.windows, alone))) {
      return {Array{cast_array(whole, result, context)}};
    }
    const bool spans_items =
        !call_.has("axes") && input_.rank() > 1 && stencil_.windows[0].taps > 1;
    const ir::ArrayId filtered = is_quicker_by_fft() ? by_fft() : by_stencil(result);
    if (spans_items) context.known.filtered_without_axes.push_back(filtered);
    return {Array{filtered}};
  }

 private:
  [[nodiscard]] bool is_quicker_by_fft() const {
    const std::int64_t products =
        element_count(stencil_.box_shape()) - std::ranges::count(stencil_.box, 0);
    return stencil_.filter == FLOWRUN_FILTER_WEIGHTED && favours_fft(input_.shape, products);
  }

  [[nodiscard]] ir::ArrayId by_fft() const {
    Context& context = call_.context();
    ir::ArrayId box = stencil_.box_array;
    if (box == ir::none) {
      const HostArray weights({dtype(), stencil_.box_shape()});
      for (std::int64_t tap = 0; tap < std::ssize(stencil_.box); ++tap)
        weights.set(tap, stencil_.box[tap]);
      box = add_literal(weights, context);
    }
    const View input = view_of(cast_array({Array{input_.array}}, dtype(), context), context);
    const Value sums = correlate_by_fft(input, view_of(box, context).reshaped(stencil_.box_shape()),
                                        stencil_.windows, number_from(outside(), dtype()), context);
    Body after(context, input_.shape);
    return after.store(keeping_flat_areas(after.operand(sums, dtype())));
  }

  ir::ArrayId by_stencil(DType result) {
    Context& context = call_.context();
    const DType computed = dtype();
    Body source(context, input_.shape);
    stencil_.source_value = source.load(input_).as(computed).id;
    stencil_.source = source.program();
    Body after(context, input_.shape);
    const Term filtered_value = after.add({.opcode = FLOWRUN_OP_FILTERED, .dtype = computed});
    stencil_.store = keeping_flat_areas(filtered_value).as(result).id;
    stencil_.result = after.program();
    stencil_.outside = outside();
    return emit(std::move(stencil_), ArrayType{result, input_.shape}, context);
  }

  /// Whether the weights add up to 1, as far as they are known.
  [[nodiscard]] bool smooths() const {
    const auto is_unit = [](const std::vector<double>& weights) {
      return weights.empty() || std::abs(std::reduce(weights.begin(), weights.end()) - 1) < 2e-7;
    };
    return stencil_.is_weighted() && is_unit(stencil_.box) &&
           std::ranges::all_of(stencil_.windows, is_unit, &ir::Window::weights);
  }

  /// Rounding would take a flat 255 to 254.99998, which a cast makes 254. So in an image of whole
  /// numbers, a result that is whole but for the rounding of the sums is made whole.
  [[nodiscard]] Term keeping_flat_areas(Term filtered) const {
    const bool is_whole =
        !is_float(input_.dtype) || call_.context().known.cast_from_integers.contains(input_.array);
    if (!is_whole || !smooths()) return filtered;
    const double roundoff = filtered.dtype() == DType::float32 ? 0x1p-24 : 0x1p-53;
    const Term whole = apply(FLOWRUN_OP_RINT, filtered);
    const Term size =
        !is_float(input_.dtype) && interval_of(input_.dtype).low == 0 ? whole : magnitude(whole);
    return select(magnitude(filtered - whole) <= size * (roundoff * (stencil_.taps() / 2 + 6)),
                  whole, filtered);
  }

  void centre() {
    const std::vector<Value> origins = per_axis("origin");
    for (std::size_t place = 0; place < origins.size(); ++place) {
      const std::int64_t origin = to_integer(origins[place], "'origin'", call_.context());
      const std::int64_t taps = window(place).taps;
      if (origin < -(taps / 2) || origin > (taps - 1) / 2) {
        throw invalid("'origin' must be from {} to {} for a window of {}, not {}", -(taps / 2),
                      (taps - 1) / 2, taps, origin);
      }
      window(place).first = -(taps / 2) - origin;
    }
  }

  [[nodiscard]] flowrun_scalar outside() const {
    const Number cval = call_.number("cval");
    if (std::ranges::count(stencil_.windows, FLOWRUN_BORDER_CONSTANT, &ir::Window::border) == 0) {
      return 0;
    }
    if (!fits(cval, dtype())) {
      throw invalid("'cval' is {}, which does not fit in {}; cast the input first", to_text(cval),
                    name_of(dtype()));
    }
    return cast_to(cval, dtype());
  }

  const Call& call_;
  View input_;
  std::vector<std::size_t> axes_;
  ir::Stencil stencil_;
};

/// The Gaussian's derivative of that order, mirrored so that correlating with it convolves.
std::vector<double> gaussian_weights(double sigma, std::int64_t order, std::int64_t radius) {
  std::vector<double> weights;
  double total = 0;
  for (std::int64_t offset = radius; offset >= -radius; --offset) {
    const auto x = static_cast<double>(offset);
    const double rate = -1 / (sigma * sigma);
    const double bell = std::exp(0.5 * rate * x * x);
    // Hermite's recurrence gives each derivative from the two before it.
    double earlier = 0;
    double derivative = bell;
    for (std::int64_t done = 0; done < order; ++done) {
      earlier =
          std::exchange(derivative, rate * (x * derivative + static_cast<double>(done) * earlier));
    }
    total += bell;
    weights.push_back(derivative);
  }
  for (double& weight : weights) weight /= total;
  return weights;
}

Value lower_gaussian(const Call& call) {
  constexpr std::int64_t highest_derivative = 16;
  Context& context = call.context();
  Filter filter(call, FLOWRUN_FILTER_SEPARABLE);
  const std::vector<Value> sigmas = filter.per_axis("sigma");
  const std::vector<Value> orders = filter.per_axis("order");
  const std::vector<Value> radii = filter.per_axis("radius");
  const double truncate = to_double(call.number("truncate"));
  for (std::size_t place = 0; place < filter.axis_count(); ++place) {
    const double sigma = to_double(to_number(sigmas[place], "'sigma'", context));
    if (!(sigma >= 0 && truncate >= 0)) throw invalid("'sigma' and 'truncate' must be 0 or more");
    const std::int64_t order = to_count(orders[place], "'order'", context);
    if (order > highest_derivative) throw invalid("'order' is at most {}", highest_derivative);
    if (sigma <= 1e-15) continue;
    const double reach = radii[place].is<None>()
                             ? truncate * sigma + 0.5
                             : static_cast<double>(to_count(radii[place], "'radius'", context));
    Filter::require_taps(2 * reach);
    const auto radius = static_cast<std::int64_t>(reach);
    ir::Window& window = filter.window(place);
    window = {2 * radius + 1, -radius, window.border, gaussian_weights(sigma, order, radius)};
  }
  return filter.finish();
}

Value lower_uniform(const Call& call) {
  Filter filter(call, FLOWRUN_FILTER_SEPARABLE);
  filter.take_sizes();
  for (ir::Window& window : filter.stencil().windows) {
    if (window.taps > 1) window.weights.assign(window.taps, 1 / static_cast<double>(window.taps));
  }
  return filter.finish();
}

/// Sets the window from `size` or the footprint of that name, and gives its number of elements.
std::int64_t take_members(Filter& filter, const Call& call, std::string_view name) {
  ir::Stencil& stencil = filter.stencil();
  double members = 1;
  if (call.has(name)) {
    const View footprint = call.view(name);
    filter.take_box(footprint, name);
    const std::vector<bool> flags = members_of(footprint, name, call.context());
    stencil.box.assign(flags.begin(), flags.end());
    members = std::reduce(stencil.box.begin(), stencil.box.end());
    if (members == 0) throw invalid("'{}' is false everywhere", name);
    if (std::ranges::count(stencil.box, 0) == 0) stencil.box.clear();
  } else {
    if (!call.has("size")) throw invalid("give 'size' or 'footprint'");
    filter.take_sizes();
    for (const ir::Window& window : stencil.windows) members *= static_cast<double>(window.taps);
    Filter::require_taps(members);
  }
  return static_cast<std::int64_t>(members);
}

/// The place in each sorted window that `percentile` or `rank` asks for, or else the middle.
std::int64_t wanted_rank(const Call& call, std::int64_t members) {
  if (call.has("percentile")) {
    const double given = to_double(call.number("percentile"));
    if (!(std::abs(given) <= 100))
      throw invalid("'percentile' must be from -100 to 100, not {}", given);
    const double place = static_cast<double>(members) * (given < 0 ? given + 100 : given) / 100;
    return std::min(static_cast<std::int64_t>(place), members - 1);
  }
  if (!call.has("rank")) return members / 2;
  const std::int64_t rank = to_integer(call["rank"], "'rank'", call.context());
  if (rank < -members || rank >= members) {
    throw invalid("'rank' is {}, but the window has {} elements", rank, members);
  }
  return rank < 0 ? rank + members : rank;
}

Value lower_ranking(const Call& call, flowrun_filter kind) {
  Filter filter(call, kind);
  ir::Stencil& stencil = filter.stencil();
  const std::int64_t members = take_members(filter, call, "footprint");
  if (kind != FLOWRUN_FILTER_RANK) return filter.finish();
  const std::int64_t rank = wanted_rank(call, members);
  if (rank == 0 || rank == members - 1) {
    stencil.filter = rank == 0 ? FLOWRUN_FILTER_MIN : FLOWRUN_FILTER_MAX;
  } else {
    stencil.order = rank;
  }
  return filter.finish();
}

Value lower_weighted(const Call& call, bool mirrored) {
  Context& context = call.context();
  Filter filter(call, FLOWRUN_FILTER_WEIGHTED);
  ir::Stencil& stencil = filter.stencil();
  const View weights = call.view("weights");
  filter.take_box(weights, "weights");
  const Value whole{Array{weights.array}};

  if (const auto known = known_numbers(whole, context)) {
    for (const Number& weight : *known) stencil.box.push_back(to_double(weight));

    if (std::ranges::none_of(*known, is_true)) {
      return {Array{filled({filter.dtype(), call.view("input").shape}, 0.0, context)}};
    }
  } else {
    const View flat = view_of(cast_array(whole, filter.dtype(), context), context).flattened();
    stencil.box_array = mirrored ? materialize(flat.flipped(0), context) : flat.array;
  }
  if (mirrored) filter.mirror();
  return filter.finish();
}

/// The difference along `axis`, smoothed along the other axes with the weights 1, `middle` and 1.
Value lower_edge_filter(const Call& call, double middle) {
  const std::size_t rank = call.view("input").rank();
  const std::size_t axis = call.axis(rank);
  const std::vector<std::size_t> axes = call.axes("axes", rank);
  if (std::ranges::count(axes, axis) == 0) throw invalid("'axis' must be one of 'axes'");
  const auto filtered = [&](const Call& each, bool differs, bool smooths) {
    Filter filter(each, FLOWRUN_FILTER_SEPARABLE);
    for (std::size_t place = 0; place < axes.size(); ++place) {
      ir::Window& window = filter.window(place);
      if (axes[place] == axis && differs) window = {3, -1, window.border, {-1, 0, 1}};
      if (axes[place] != axis && smooths) window = {3, -1, window.border, {1, middle, 1}};
    }
    return filter.finish();
  };
  if (!is_true(call.number("cval"))) return filtered(call, true, true);
  // Each pass sees `cval` outside, so their order matters, and SciPy's difference comes first.
  return filtered(call.with({{"input", filtered(call, true, false)}}), false, true);
}

Value lower_laplace(const Call& call) {
  const auto rank = static_cast<std::int64_t>(call.axes("axes", call.view("input").rank()).size());
  const HostArray weights(ArrayType{DType::float64, Shape(rank, 3)});
  const std::int64_t middle = weights.type().count() / 2;
  for (std::int64_t place = 0; place <= 2 * middle; ++place) weights.set(place, 0.0);
  weights.set(middle, Integer{-2} * rank);
  for (const std::int64_t stride : dense_strides(weights.type().shape)) {
    for (const std::int64_t place : {middle - stride, middle + stride}) weights.set(place, 1.0);
  }
  const Value box{Array{add_literal(weights, call.context())}};
  return lower_weighted(call.with({{"weights", box}, {"origin", integer_value(0)}}), false);
}

/// The sum over the axes of `term`, a formula in the Gaussian's derivative `d` along that axis.
Value sum_of_derivatives(const Call& call, std::int64_t order, std::string_view term) {
  Context& context = call.context();
  const std::size_t count = call.axes("axes", call.view("input").rank()).size();
  if (count == 0) throw invalid("there is no axis to filter");
  Value total;
  for (std::size_t place = 0; place < count; ++place) {
    Shape orders(count);
    orders[place] = order;
    // As in SciPy, each derivative has its own axis's mode along all of them.
    const Value derivative = lower_gaussian(
        call.with({{"order", shape_value(orders)}, {"mode", call.per_axis("mode", count)[place]}}));
    const Value part = expand(term, {{"d", derivative}}, context);
    total = place == 0 ? part : expand("a + b", {{"a", total}, {"b", part}}, context);
  }
  return total;
}

}  // namespace

Value erode_or_dilate(const Call& call, bool dilates, std::string_view footprint) {
  Filter filter(call, dilates ? FLOWRUN_FILTER_MAX : FLOWRUN_FILTER_MIN);
  take_members(filter, call, footprint);
  if (dilates) filter.mirror();
  return filter.finish();
}

Family filter_family() {
  const auto signature = [](std::string_view name, std::string_view own) {
    return fmt::format("{}(input, {}, *, mode='reflect', cval=0.0, origin=0, axes=None)", name,
                       own);
  };
  const auto of_gaussian = [](std::string_view name) {
    return fmt::format(
        "{}(input, sigma, *, mode='reflect', cval=0.0, truncate=4.0, radius=None, axes=None)",
        name);
  };
  const auto ranking = [&](std::string_view name, flowrun_filter kind, std::string help) {
    return Function{signature(name, "size=None, footprint=None"), std::move(help),
                    [kind](const Call& call) { return lower_ranking(call, kind); }};
  };
  return {
      "Filters",
      "`axes` chooses the axes to filter, by default all. `size`, `sigma`, `order`, `radius`, "
      "`origin` and `mode` are one value, or one for each of those axes. Before `a b c d`, the "
      "mode 'reflect' puts `b a`, 'mirror' `c b`, 'nearest' `a a`, 'wrap' `c d` and 'constant' "
      "`cval`. A NaN in the window gives NaN. Unlike SciPy's, the weighted filters turn integers "
      "into floats, as `sqrt` does; smoothing leaves a flat area of them at exactly its level.",
      {
          {"gaussian_filter(input, sigma, order=0, *, mode='reflect', cval=0.0, truncate=4.0, "
           "radius=None, axes=None)",
           "Blurred by a Gaussian that ends at `truncate` sigmas or at `radius`; `order` takes its "
           "derivative. A sigma of 0 leaves an axis alone.",
           lower_gaussian},
          {signature("uniform_filter", "size=3"), "The mean of each window.", lower_uniform},
          ranking("median_filter", FLOWRUN_FILTER_RANK,
                  "The middle element of each window, or the upper of two. `footprint` "
                  "marks the window's elements."),
          {signature("percentile_filter", "percentile, size=None, footprint=None"),
           "The element that `percentile` percent of each window lie below.",
           [](const Call& call) { return lower_ranking(call, FLOWRUN_FILTER_RANK); }},
          {signature("rank_filter", "rank, size=None, footprint=None"),
           "The element at that place of each sorted window; -1 is the greatest.",
           [](const Call& call) { return lower_ranking(call, FLOWRUN_FILTER_RANK); }},
          ranking("minimum_filter", FLOWRUN_FILTER_MIN, "The least element of each window."),
          ranking("maximum_filter", FLOWRUN_FILTER_MAX, "The greatest element of each window."),
          {signature("convolve", "weights"),
           "The sum of each window times the mirrored weights, which have one axis for each that "
           "is filtered. It is fastest with literal weights. Large weights go by FFT, and a NaN "
           "still reaches only its own windows.",
           [](const Call& call) { return lower_weighted(call, true); }},
          {signature("correlate", "weights"), "As `convolve`, with the weights as they are.",
           [](const Call& call) { return lower_weighted(call, false); }},
          {"sobel(input, axis=-1, *, mode='reflect', cval=0.0, axes=None)",
           "The next element less the one before along `axis`, summed along the other axes with "
           "the weights 1, 2 and 1.",
           [](const Call& call) { return lower_edge_filter(call, 2); }},
          {"prewitt(input, axis=-1, *, mode='reflect', cval=0.0, axes=None)",
           "As `sobel`, with the weights 1, 1 and 1.",
           [](const Call& call) { return lower_edge_filter(call, 1); }},
          {"laplace(input, *, mode='reflect', cval=0.0, axes=None)",
           "The sum of the second differences along each axis.", lower_laplace},
          {of_gaussian("gaussian_laplace"),
           "The sum of the Gaussian's second derivatives along each axis.",
           [](const Call& call) { return sum_of_derivatives(call, 2, "d"); }},
          {of_gaussian("gaussian_gradient_magnitude"), "The length of the Gaussian's gradient.",
           [](const Call& call) {
             return expand("sqrt(x)", {{"x", sum_of_derivatives(call, 1, "d * d")}},
                           call.context());
           }},
      }};
}

}  // namespace flowrun::ops
