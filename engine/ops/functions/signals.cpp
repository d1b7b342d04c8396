// scipy.signal: recursive filters and their design, smoothing by polynomials, peaks and spectra.
#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>

#include "ops/functions/complex.hpp"
#include "ops/functions/families.hpp"
#include "ops/lowering/body.hpp"
#include "ops/lowering/known.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

using Bound = std::map<std::string, Value>;
using Root = std::complex<double>;

constexpr std::int64_t most_sections = 32;

Value table_of_floats(const std::vector<double>& numbers, const ArrayType& type, Context& context) {
  const HostArray elements(type);
  for (std::int64_t k = 0; k < type.count(); ++k) elements.set(k, numbers[k]);
  return {Array{add_literal(elements, context)}};
}

// ---- Design ----

/// A filter by its zeros, poles and gain. Conjugates stand in their lists too.
struct Design {
  std::vector<Root> zeros, poles;
  double gain = 1;
};

/// Butterworth's analogue filter, with its edges at these angular frequencies.
Design analogue_design(std::int64_t order, const std::string& band,
                       const std::vector<double>& edges) {
  const double width = edges.size() == 1 ? edges[0] : edges[1] - edges[0];
  const bool passes_zero = band == "lowpass" || band == "bandstop";
  const bool inverts = band == "highpass" || band == "bandstop";
  Design design{.gain = inverts ? 1 : std::pow(width, order)};
  for (std::int64_t m = 1 - order; m < order; m += 2) {
    const Root unit = -std::polar(
        1.0, std::numbers::pi * static_cast<double>(m) / static_cast<double>(2 * order));
    const Root pole = inverts ? width / unit : width * unit;
    if (!passes_zero) design.zeros.emplace_back(0);
    if (edges.size() == 1) {
      design.poles.push_back(pole);
      continue;
    }
    const double centre = std::sqrt(edges[0] * edges[1]);
    const Root spread = std::sqrt(pole * pole / 4.0 - centre * centre);
    design.poles.insert(design.poles.end(), {pole / 2.0 + spread, pole / 2.0 - spread});
    if (passes_zero) design.zeros.insert(design.zeros.end(), {Root(0, centre), Root(0, -centre)});
  }
  return design;
}

/// By z = (1 + s) / (1 - s), with roots at 0 added to fill the last section.
Design digital_design(Design design) {
  Root gain = design.gain;
  for (Root& zero : design.zeros) gain *= 1.0 - std::exchange(zero, (1.0 + zero) / (1.0 - zero));
  for (Root& pole : design.poles) gain /= 1.0 - std::exchange(pole, (1.0 + pole) / (1.0 - pole));
  design.gain = gain.real();
  design.zeros.resize(design.poles.size(), -1);
  design.poles.resize(design.poles.size() + design.poles.size() % 2);
  design.zeros.resize(design.poles.size());
  return design;
}

/// Takes the root that `cost` is least for, and then its conjugate or the next such real one.
std::array<Root, 2> take_pair(std::vector<Root>& roots, const std::function<double(Root)>& cost) {
  const auto is_real = [](Root root) { return std::abs(root.imag()) <= 1e-14 * std::abs(root); };
  const auto take = [&](const auto& by) {
    const auto best = std::ranges::min_element(roots, {}, by);
    const Root root = *best;
    roots.erase(best);
    return root;
  };
  const Root first = take(cost);
  if (is_real(first))
    return {first, take([&](Root root) { return is_real(root) ? cost(root) : HUGE_VAL; })};
  take([&](Root root) { return std::abs(root - std::conj(first)); });
  return {first, std::conj(first)};
}

/// The poles that ring longest go last, each with the zeros nearest to it, which keeps the values
/// between the sections moderate.
std::vector<double> sections_of(Design design) {
  std::vector<double> rows;
  while (!design.poles.empty()) {
    const auto poles =
        take_pair(design.poles, [](Root pole) { return std::abs(1 - std::abs(pole)); });
    const Root near(poles[0].real(), std::abs(poles[0].imag()));
    const auto zeros = take_pair(design.zeros, [&](Root zero) { return std::abs(zero - near); });
    const double gain = design.poles.empty() ? design.gain : 1;
    rows.insert(rows.begin(),
                {gain, -gain * (zeros[0] + zeros[1]).real(), gain * (zeros[0] * zeros[1]).real(), 1,
                 -(poles[0] + poles[1]).real(), (poles[0] * poles[1]).real()});
  }
  return rows;
}

Value lower_butter(const Call& call) {
  Context& context = call.context();
  const std::int64_t order = call.count("N");
  if (order < 1 || order > most_sections)
    throw invalid("the order 'N' is from 1 to {}, not {}", most_sections, order);
  if (call.flag("analog")) throw invalid("it designs only digital filters");
  if (call.choice("output", {"sos", "ba", "zpk"}) != "sos")
    throw invalid("'output' can only be 'sos', for sosfilt and sosfiltfilt");
  std::string band = call.choice(
      "btype", {"lowpass", "highpass", "bandpass", "bandstop", "low", "high", "band", "stop"});
  if (band.size() <= 4) band = band == "stop" ? "bandstop" : band + "pass";
  const double nyquist = call.has("fs") ? to_double(call.number("fs")) / 2 : 1;
  std::vector<double> edges;
  for (const Value& item : items_of(call["Wn"], "'Wn'", context)) {
    const double frequency = to_double(to_number(item, "'Wn'", context));
    if (!(frequency > 0 && frequency < nyquist)) {
      throw invalid(
          "the cut-off {} must lie above 0 and below the Nyquist frequency, which is {}{}",
          frequency, nyquist,
          call.has("fs") ? ", half of 'fs'" : " unless 'fs' gives the sampling rate");
    }
    edges.push_back(std::tan(std::numbers::pi / 2 * frequency / nyquist));
  }
  const std::size_t wanted = band.starts_with("band") ? 2 : 1;
  if (edges.size() != wanted || (wanted == 2 && edges[0] >= edges[1])) {
    throw invalid(
        "'Wn' of a {} filter is {}", band,
        wanted == 1 ? "one frequency; 'btype' chooses a band" : "two frequencies, the lower first");
  }
  const std::vector<double> rows = sections_of(digital_design(analogue_design(order, band, edges)));
  return table_of_floats(rows, {DType::float64, {std::ssize(rows) / 6, 6}}, context);
}

// ---- Recursive filters ----

/// A cascade of sections along one axis of `x`.
class Cascade {
 public:
  /// With `must_decay`, a pole on the unit circle is refused as one outside it is.
  Cascade(const Call& call, bool must_decay)
      : context_(call.context()),
        x_(view_of(cast_value(call["x"], float_for(call.view("x").dtype), context_), context_)),
        axis_(call.axis(x_.rank())) {
    const View given = call.view("sos");
    sections_ = given.count() / 6;
    if (given.rank() == 0 || given.rank() > 2 || given.shape.back() != 6 || sections_ < 1 ||
        sections_ > most_sections) {
      throw invalid(
          "'sos' has 1 to {} rows of 6 coefficients, as butter gives them, not the shape {}",
          most_sections, to_text(given.shape));
    }
    const Value rows = expand("reshape(float64(sos), (-1, 6))", {{"sos", call["sos"]}}, context_);
    const Value is_stable =
        expand(fmt::format("(s[:, 3] == 1) & (abs(s[:, 5]) {0} 1) & (abs(s[:, 4]) {0} 1 + s[:, 5])",
                           must_decay ? "<" : "<="),
               {{"s", rows}}, context_);
    const Complaint complaint{"the filter is unstable, or a section's fourth coefficient is not 1",
                              "design it with butter, and keep all digits of its coefficients"};
    if (const auto known = known_numbers(is_stable, context_)) {
      if (!std::ranges::all_of(*known, [](const Number& each) { return is_true(each); }))
        throw invalid("{}; {}", complaint.cause, complaint.remedy);
      coefficients_ = settled(to_array(rows, context_), context_);
      return;
    }
    Body body(context_, {sections_, 6});
    coefficients_ =
        body.store(body.require(body.load(to_array(rows, context_)),
                                body.load(view_of(is_stable, context_).with_axis(1)), complaint));
  }

  [[nodiscard]] const View& x() const { return x_; }
  [[nodiscard]] std::size_t axis() const { return axis_; }
  [[nodiscard]] Value coefficients() const { return {Array{coefficients_}}; }
  [[nodiscard]] Shape state_shape() const {
    return slab_shape(x_.shape, {axis_, 0, 2 * sections_});
  }

  /// Filters from these states on, which become those at the end.
  View run(const Value& input, ir::ArrayId& states, bool backward) const {
    View signal = view_of(input, context_);
    if (signal.count() == 0) return signal;
    const ir::Sosfilt filter{signal.array, coefficients_, states,  signal.shape,
                             axis_,        sections_,     backward};
    const ir::ArrayId output = context_.graph.add_array({signal.dtype, signal.shape});
    states = context_.graph.add_array({DType::float64, state_shape()});
    emit(filter, {output, states}, context_);
    return view_of(output, context_);
  }

  /// The states that the first element of `level` would lead to if it had always been so.
  [[nodiscard]] ir::ArrayId steady_states(const View& level) const {
    Bound names{{"s", coefficients()},
                {"level", {Array{materialize(level.sliced(axis_, 0, 1), context_)}}}};
    Shape shape(x_.rank() - axis_, 1);
    shape[0] = 2 * sections_;
    names["shape"] = shape_value(shape);
    names["gain"] = expand("sum(s[:, :3], 1) / sum(s[:, 3:], 1)", names, context_);
    const Value unit = expand(
        "reshape(concatenate(([1.0], cumprod(gain)[:-1]))[:, None] * stack((gain - s[:, 0], s[:, "
        "2] - s[:, 5] * gain), 1), shape)",
        names, context_);
    names["unit"] = {Array{settled(to_array(unit, context_), context_)}};
    return to_array(expand("unit * float64(level)", names, context_), context_);
  }

 private:
  Context& context_;
  View x_;
  std::size_t axis_;
  std::int64_t sections_ = 0;
  ir::ArrayId coefficients_ = ir::none;
};

Value lower_sosfilt(const Call& call) {
  const Cascade cascade(call, false);
  ir::ArrayId states = filled({DType::float64, cascade.state_shape()}, 0.0, call.context());
  return {Array{cascade.run({Array{cascade.x().array}}, states, false).array}};
}

/// The extensions are filtered on their own and pass their states on, so `x` is never copied.
Value lower_sosfiltfilt(const Call& call) {
  Context& context = call.context();
  const Cascade cascade(call, true);
  const View& x = cascade.x();
  const std::size_t axis = cascade.axis();
  const std::string kind =
      call.has("padtype") ? call.choice("padtype", {"odd", "even", "constant"}) : "";
  const Value usual = expand("3 * (2 * len(s) + 1 - minimum(sum(s[:, 2] == 0), sum(s[:, 5] == 0)))",
                             {{"s", cascade.coefficients()}}, context);
  const std::int64_t edge =
      kind.empty() ? 0 : to_count(call.has("padlen") ? call["padlen"] : usual, "'padlen'", context);
  if (x.shape[axis] <= edge) {
    throw invalid("axis {} has {} elements, and needs more than the {} of 'padlen'", axis,
                  x.shape[axis], edge);
  }
  const auto extension = [&](const View& inward) {
    const Bound names{{"end", {Array{materialize(inward.sliced(axis, 0, 1), context)}}},
                      {"inner", {Array{materialize(inward.sliced(axis, 1, edge), context)}}}};
    return expand(kind == "odd"    ? "2 * end - inner"
                  : kind == "even" ? "inner"
                                   : "broadcast_to(end, shape(inner))",
                  names, context);
  };
  const Value before{Array{materialize(view_of(extension(x), context).flipped(axis), context)}};
  ir::ArrayId states = cascade.steady_states(edge == 0 ? x : view_of(before, context));
  cascade.run(before, states, false);
  const View forward = cascade.run({Array{x.array}}, states, false);
  const View after = cascade.run(extension(x.flipped(axis)), states, false);
  states = cascade.steady_states((edge == 0 ? forward : after).flipped(axis));
  cascade.run({Array{after.array}}, states, true);
  return {Array{cascade.run({Array{forward.array}}, states, true).array}};
}

// ---- Savitzky and Golay ----

/// The polynomials that are orthonormal over a window's samples.
class WindowPolynomials {
 public:
  WindowPolynomials(std::int64_t length, std::int64_t degree) : length_(length), degree_(degree) {
    for (std::int64_t k = 0; k < length; ++k)
      samples_.push_back(derivatives(static_cast<double>(k), 0));
  }

  /// Appends the weight of each sample in that derivative of their fit, at that position.
  void add_weights(double position, std::int64_t order, double scale,
                   std::vector<double>& weights) const {
    const std::vector<double> there = derivatives(position, order);
    for (const std::vector<double>& sample : samples_) {
      weights.push_back(scale *
                        std::inner_product(there.begin(), there.end(), sample.begin(), 0.0));
    }
  }

 private:
  /// By Gram's three-term recurrence, differentiated.
  [[nodiscard]] std::vector<double> derivatives(double position, std::int64_t order) const {
    const auto n = static_cast<double>(length_);
    const auto link = [&](std::int64_t degree) {
      const auto k = static_cast<double>(degree);
      return k / 2 * std::sqrt(std::abs((n * n - k * k) / (4 * k * k - 1)));
    };
    std::vector<double> lower(degree_ + 1);
    std::vector<double> values(degree_ + 1);
    for (std::int64_t d = 0; d <= std::min(order, degree_ + 1); ++d) {
      std::swap(lower, values);
      values[0] = d == 0 ? 1 / std::sqrt(n) : 0;
      for (std::int64_t k = 0; k < degree_; ++k) {
        const double raised =
            (position - (n - 1) / 2) * values[k] + static_cast<double>(d) * lower[k];
        values[k + 1] = (raised - (k == 0 ? 0 : link(k) * values[k - 1])) / link(k + 1);
      }
    }
    return values;
  }

  std::int64_t length_;
  std::int64_t degree_;
  std::vector<std::vector<double>> samples_;
};

Value lower_savgol(const Call& call) {
  constexpr std::int64_t longest_window = 4095;
  constexpr std::int64_t highest_degree = 30;
  Context& context = call.context();
  const View x = call.view("x");
  const std::size_t axis = call.axis(x.rank());
  const std::int64_t length = call.count("window_length");
  const std::int64_t degree = call.count("polyorder");
  const std::int64_t order = call.count("deriv");
  if (degree >= length)
    throw invalid("'polyorder' must be less than 'window_length', but they are {} and {}", degree,
                  length);
  if (length > longest_window || degree > highest_degree) {
    throw invalid("'window_length' is at most {}, and 'polyorder' at most {}", longest_window,
                  highest_degree);
  }
  const std::string mode = call.choice("mode", {"interp", "mirror", "constant", "nearest", "wrap"});
  if (mode == "interp" && length > x.shape[axis]) {
    throw invalid(
        "the window of {} is longer than the axis of {}; shorten it, or choose another 'mode'",
        length, x.shape[axis]);
  }
  const WindowPolynomials polynomials(length, degree);
  const double scale = std::pow(to_double(call.number("delta")), -static_cast<double>(order));
  const auto weights_at = [&](double first, std::int64_t count) {
    std::vector<double> weights;
    for (std::int64_t k = 0; k < count; ++k)
      polynomials.add_weights(first + static_cast<double>(k), order, scale, weights);
    return table_of_floats(weights, {float_for(x.dtype), {count, length}}, context);
  };
  Bound names{{"x", {Array{x.array}}},
              {"axis", integer_value(axis)},
              {"n", integer_value(length)},
              {"cval", call["cval"]},
              {"mode", {mode == "interp" ? std::string("nearest") : mode}},
              {"w", weights_at(static_cast<double>(length - 1) / 2, 1)}};
  Value smooth =
      expand("convolve(x, w[0, ::-1], mode=mode, cval=cval, axes=(axis,))", names, context);
  const std::int64_t half = length / 2;
  if (mode != "interp" || half == 0) return smooth;
  names["middle"] = {Array{
      materialize(view_of(smooth, context).sliced(axis, half, x.shape[axis] - 2 * half), context)}};
  names["first"] = weights_at(0, half);
  names["last"] = weights_at(static_cast<double>(length - half), half);
  return expand(
      "concatenate((moveaxis(moveaxis(x, axis, -1)[..., :n] @ transpose(first), -1, axis), middle, "
      "moveaxis(moveaxis(x, axis, -1)[..., -n:] @ transpose(last), -1, axis)), axis)",
      names, context);
}

// ---- Peaks ----

Value lower_find_peaks(const Call& call) {
  Context& context = call.context();
  const View given = call.view("x");
  if (given.rank() != 1)
    throw invalid("'x' must have one axis, not the shape {}; `each` takes rows one by one",
                  to_text(given.shape));
  const Value x = cast_value(call["x"], float_for(given.dtype), context);
  Value peaks;
  const auto measure = [&](flowrun_peaks_kind kind, std::int64_t reach, double depth = 0) {
    const ir::Peaks primitive{kind,
                              to_array(x, context),
                              peaks.is<None>() ? ir::none : to_array(peaks, context),
                              given.count(),
                              reach,
                              depth};
    return Value{Array{emit(
        primitive, ArrayType{primitive.result_types(context.graph.arrays)[0].dtype, given.shape},
        context)}};
  };
  // A limit is a least value, or a pair of which either may be None.
  const auto keep_within = [&](std::string_view name, const Value& lower, const Value& upper) {
    const auto* pair = call[name].as<List>();
    if (pair != nullptr && pair->items.size() != 2)
      throw invalid("'{}' is a least value, or a pair of least and greatest", name);
    const Value low = pair != nullptr ? pair->items[0] : call[name];
    const Value high = pair != nullptr ? pair->items[1] : Value{};
    if (!low.is<None>())
      peaks = expand("p & (x >= low)", {{"p", peaks}, {"x", lower}, {"low", low}}, context);
    if (!high.is<None>())
      peaks = expand("p & (x <= high)", {{"p", peaks}, {"x", upper}, {"high", high}}, context);
    if (type_of(peaks, context).shape != given.shape)
      throw invalid("an array for '{}' must have the shape of 'x'", name);
  };
  const Value plateaus = measure(FLOWRUN_PEAKS_PLATEAUS, 0);
  peaks = expand("sizes > 0", {{"sizes", plateaus}}, context);
  keep_within("plateau_size", plateaus, plateaus);
  keep_within("height", x, x);
  if (call.has("threshold")) {
    keep_within("threshold", expand("x - maximum(roll(x, 1), roll(x, -1))", {{"x", x}}, context),
                expand("x - minimum(roll(x, 1), roll(x, -1))", {{"x", x}}, context));
  }
  const auto samples = [&](std::string_view name, double least) {
    const double count = std::ceil(to_double(call.number(name)));
    if (!(count >= least))
      throw invalid("'{}' counts samples, and must be at least {}", name, least);
    return static_cast<std::int64_t>(std::min(count, 2 * static_cast<double>(given.count()) + 2));
  };
  if (call.has("distance")) peaks = measure(FLOWRUN_PEAKS_SPACED, samples("distance", 1));
  const std::int64_t reach = call.has("wlen") ? samples("wlen", 2) / 2 : given.count();
  if (call.has("prominence")) {
    const Value prominences = measure(FLOWRUN_PEAKS_PROMINENCES, reach);
    keep_within("prominence", prominences, prominences);
  }
  if (call.has("width")) {
    const double depth = to_double(call.number("rel_height"));
    if (!(depth >= 0)) throw invalid("'rel_height' must be 0 or more");
    const Value widths = measure(FLOWRUN_PEAKS_WIDTHS, reach, depth);
    keep_within("width", widths, widths);
  }
  return expand("nonzero(p)[0]", {{"p", peaks}}, context);
}

// ---- Spectra ----

/// The periodic window of that name, in float64.
Value window_named(const Value& name, std::int64_t length, Context& context) {
  static const std::map<std::string, std::vector<double>> cosines{
      {"hann", {0.5, 0.5}},
      {"hamming", {0.54, 0.46}},
      {"blackman", {0.42, 0.5, 0.08}},
      {"blackmanharris", {0.35875, 0.48829, 0.14128, 0.01168}},
      {"nuttall", {0.3635819, 0.4891775, 0.1365995, 0.0106411}},
      {"flattop", {0.21557895, 0.41663158, 0.277263158, 0.083578947, 0.006947368}},
      {"boxcar", {1}}};
  std::vector<std::string> known{"bartlett"};
  for (const auto& entry : cosines) known.push_back(entry.first);
  const std::string chosen = to_choice(name, "'window', unless it is an array,", known);
  std::vector<double> window(length, length == 1 ? 1 : 0);
  for (std::int64_t k = 0; length > 1 && k < length; ++k) {
    const double phase = 2 * static_cast<double>(k) / static_cast<double>(length) - 1;
    if (chosen == "bartlett") window[k] = 1 - std::abs(phase);
    for (std::size_t term = 0; chosen != "bartlett" && term < cosines.at(chosen).size(); ++term) {
      window[k] +=
          cosines.at(chosen)[term] * std::cos(std::numbers::pi * static_cast<double>(term) * phase);
    }
  }
  return table_of_floats(window, {DType::float64, {length}}, context);
}

/// The median of this many chi-squared values with two degrees of freedom, over their mean.
double median_bias(std::int64_t count) {
  double bias = 1;
  for (std::int64_t k = 2; k < count; k += 2)
    bias += 1 / static_cast<double>(k + 1) - 1 / static_cast<double>(k);
  return bias;
}

Value lower_welch(const Call& call) {
  Context& context = call.context();
  Value x = numeric_from(call["x"], context);
  const ArrayType type = type_of(real_of(x), context);
  const DType dtype = float_for(type.dtype);
  if (!x.is<Complex>()) x = cast_value(x, dtype, context);
  const std::size_t axis = call.axis(type.shape.size());
  const bool is_named = call["window"].is<std::string>();
  std::int64_t length =
      std::min(call.has("nperseg") ? call.count("nperseg") : 256, type.shape[axis]);
  if (!is_named) {
    const Shape shape = call.view("window").shape;
    if (shape.size() != 1 || shape[0] > type.shape[axis] ||
        (call.has("nperseg") && shape[0] != length)) {
      throw invalid(
          "'window' has one axis, as long as 'nperseg' and no longer than the signal, not the "
          "shape {}",
          to_text(shape));
    }
    length = shape[0];
  }
  const std::int64_t overlap = call.has("noverlap") ? call.count("noverlap") : length / 2;
  const std::int64_t points = call.has("nfft") ? call.count("nfft") : length;
  if (overlap >= length || points < length) {
    throw invalid(
        "segments of {} need a 'noverlap' below that and an 'nfft' of at least that, not {} and {}",
        length, overlap, points);
  }
  Bound names{
      {"x", x},
      {"axis", integer_value(axis)},
      {"m", integer_value(length)},
      {"step", integer_value(length - overlap)},
      {"n", integer_value(points)},
      {"fs", call.operand("fs")},
      {"w", is_named ? window_named(call["window"], length, context) : call.operand("window")},
      {"bias", {Number{median_bias((type.shape[axis] - overlap) / (length - overlap))}}}};
  const auto define = [&](const std::string& name, std::string_view formula) {
    names[name] = cast_value(expand(formula, names, context), dtype, context);
  };
  define("w", "w");
  define("t", "(arange(m) - (m - 1) / 2) / sqrt(maximum(m * (m * m - 1.0) / 12, 0.5))");
  names["s"] = expand("sliding_window_view(moveaxis(x, axis, -1), m, axis=-1)[..., ::step, :]",
                      names, context);
  const bool detrends =
      call["detrend"].is<std::string>() || (call.has("detrend") && call.flag("detrend"));
  if (detrends) names["s"] = expand("s - mean(s, -1, keepdims=True)", names, context);
  if (detrends && call.choice("detrend", {"constant", "linear"}) == "linear") {
    names["s"] = expand("s - t * sum(s * t, -1, keepdims=True)", names, context);
  }
  const bool is_halved = call.flag("return_onesided") && !x.is<Complex>();
  define("scale", call.choice("scaling", {"density", "spectrum"}) == "density"
                      ? "1 / (fs * sum(w * w))"
                      : "1 / sum(w) ** 2");
  if (is_halved) define("scale", "where(2 * arange(n // 2 + 1) % n == 0, scale, 2 * scale)");
  names["z"] = expand(is_halved ? "rfft(s * w, n)" : "fft(s * w, n)", names, context);
  names["power"] = expand("real(z) ** 2 + imag(z) ** 2", names, context);
  define("power", call.choice("average", {"mean", "median"}) == "mean"
                      ? "mean(power, -2)"
                      : "median(power, -2) / bias");
  return {Record{{"f", "Pxx"},
                 {expand(is_halved ? "rfftfreq(n, 1 / fs)" : "fftfreq(n, 1 / fs)", names, context),
                  expand("moveaxis(power * scale, -1, axis)", names, context)}}};
}

}  // namespace

Family signal_family() {
  return {
      "Signals",
      "As in scipy.signal. float32 stays float32, and integers become floats as for `sqrt`. The "
      "recursive filters compute in float64 whatever the signal's type, so low cut-offs keep their "
      "accuracy, and they refuse unstable sections.",
      {
          {"butter(N, Wn, btype='low', analog=False, output='sos', fs=None)",
           "Butterworth's 'lowpass', 'highpass', 'bandpass' or 'bandstop' filter of order `N`, as "
           "second-order sections. The cut-offs `Wn` are in the unit of the sampling rate `fs`, or "
           "else "
           "in parts of the Nyquist frequency.",
           lower_butter},
          {"sosfilt(sos, x, axis=-1)",
           "`x` filtered by those sections, from rest. A NaN spreads to all that follows it.",
           lower_sosfilt},
          {"sosfiltfilt(sos, x, axis=-1, padtype='odd', padlen=None)",
           "Filtered forward and then backward, so that nothing is delayed. The ends are extended "
           "as "
           "'odd', 'even', 'constant' or None.",
           lower_sosfiltfilt},
          {"savgol_filter(x, window_length, polyorder, deriv=0, delta=1.0, axis=-1, mode='interp', "
           "cval=0.0)",
           "The value or derivative of the polynomial that fits each window. 'interp' takes the "
           "ends from "
           "the first and last window's; the other modes are those of the filters.",
           lower_savgol},
          {"find_peaks(x, height=None, threshold=None, distance=None, prominence=None, width=None, "
           "wlen=None, rel_height=0.5, plateau_size=None)",
           "The int64 indices of the local maxima that meet the conditions, each a least value or "
           "a pair "
           "of least and greatest. Of peaks nearer than `distance` the highest stays, or of equal "
           "ones the last.",
           lower_find_peaks, "indices"},
          {"welch(x, fs=1.0, window='hann', nperseg=None, noverlap=None, nfft=None, "
           "detrend='constant', "
           "return_onesided=True, scaling='density', axis=-1, average='mean')",
           "The frequencies `f` and the power spectral density `Pxx`, averaged over segments of "
           "`nperseg` "
           "(256, and at most the whole signal). `window` is an array or 'hann', 'hamming', "
           "'blackman', "
           "'blackmanharris', 'nuttall', 'flattop', 'bartlett' or 'boxcar'.",
           lower_welch},
      }};
}

}  // namespace flowrun::ops
