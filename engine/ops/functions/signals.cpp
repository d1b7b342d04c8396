// scipy.signal: smoothing by polynomials, peaks and spectra.
#include "ops/functions/signals.hpp"

#include <algorithm>
#include <cmath>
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
    const double exact = to_double(call.number(name));
    const double count = std::ceil(exact);
    if (!(exact >= 1 && count >= least))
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

/// The same for a name and the number that shapes it.
Value shaped_window(const List& pair, std::int64_t length, Context& context) {
  const std::string name =
      to_choice(pair.items[0], "a 'window' with a number", {"gaussian", "kaiser", "tukey"});
  if (pair.items.size() != 2)
    throw invalid("'window' is a name and one number, as in ('{}', 1)", name);
  const double shape = to_double(to_number(pair.items[1], "the window's number", context));
  if (name == "kaiser" && !(std::abs(shape) <= 700))
    throw invalid("the window's number is at most 700");
  std::vector<double> window(length, 1);
  for (std::int64_t k = 0; length > 1 && k < length; ++k) {
    const double offset = std::abs(static_cast<double>(k) - static_cast<double>(length) / 2);
    const double phase = 2 * offset / static_cast<double>(length);
    if (name == "gaussian") {
      window[k] = std::exp(-offset * offset / (2 * shape * shape));
    } else if (name == "kaiser") {
      window[k] = std::cyl_bessel_i(0.0, std::abs(shape) * std::sqrt(1 - phase * phase)) /
                  std::cyl_bessel_i(0.0, std::abs(shape));
    } else if (const double taper = std::min(shape, 1.0); 1 - phase < taper) {
      window[k] = 0.5 - 0.5 * std::cos(std::numbers::pi * (1 - phase) / taper);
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
  const auto* pair = call["window"].as<List>();
  const bool is_shaped =
      pair != nullptr && !pair->items.empty() && pair->items[0].is<std::string>();
  const bool is_named = is_shaped || call["window"].is<std::string>();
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
  Bound names{{"x", x},
              {"axis", integer_value(axis)},
              {"m", integer_value(length)},
              {"step", integer_value(length - overlap)},
              {"n", integer_value(points)},
              {"fs", required(call.operand("fs"), "x > 0",
                              {"'fs' is not above 0", "give the sampling rate"}, context)},
              {"w", is_shaped  ? shaped_window(*pair, length, context)
                    : is_named ? window_named(call["window"], length, context)
                               : call.operand("window")},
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

Value table_of_floats(const std::vector<double>& numbers, const ArrayType& type, Context& context) {
  const HostArray elements(type);
  for (std::int64_t k = 0; k < type.count(); ++k) elements.set(k, numbers[k]);
  return {Array{add_literal(elements, context)}};
}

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
           "else in parts of the Nyquist frequency. `analog` and `output` keep their defaults.",
           lower_butter},
          {"sosfilt(sos, x, axis=-1, zi=None)",
           "`x` filtered by those sections, from rest. A NaN spreads to all that follows it. With "
           "the states `zi`, it starts from those and has the results `y` and `zf`, the float64 "
           "states at the end.",
           lower_sosfilt},
          {"sosfilt_zi(sos)", "The states after an input that has always been 1.",
           lower_sosfilt_zi},
          {"sosfiltfilt(sos, x, axis=-1, padtype='odd', padlen=None)",
           "Filtered forward and then backward, so that nothing is delayed. The ends are extended "
           "as 'odd', 'even', 'constant' or None.",
           lower_sosfiltfilt},
          {"savgol_filter(x, window_length, polyorder, deriv=0, delta=1.0, axis=-1, mode='interp', "
           "cval=0.0)",
           "The value or derivative of the polynomial that fits each window. 'interp' takes the "
           "ends from the first and last window's; the other modes are those of the filters.",
           lower_savgol},
          {"find_peaks(x, height=None, threshold=None, distance=None, prominence=None, width=None, "
           "wlen=None, rel_height=0.5, plateau_size=None)",
           "The int64 indices of the local maxima that meet the conditions, each a least value or "
           "a pair of least and greatest. Of peaks nearer than `distance` the highest stays, or of "
           "equal ones the last.",
           lower_find_peaks, "indices"},
          {"welch(x, fs=1.0, window='hann', nperseg=None, noverlap=None, nfft=None, "
           "detrend='constant', return_onesided=True, scaling='density', axis=-1, average='mean')",
           "The frequencies `f` and the power spectral density `Pxx`, averaged over segments of "
           "`nperseg` (256, and at most the whole signal). `window` is an array or 'hann', "
           "'hamming', 'blackman', 'blackmanharris', 'nuttall', 'flattop', 'bartlett', 'boxcar', "
           "`('tukey', alpha)`, `('kaiser', beta)` or `('gaussian', std)`.",
           lower_welch},
      }};
}

}  // namespace flowrun::ops
