// Butterworth's filters as second-order sections, and filtering by such sections.
#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <numbers>

#include "ops/functions/complex.hpp"
#include "ops/functions/signals.hpp"
#include "ops/lowering/body.hpp"
#include "ops/lowering/known.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

using Root = std::complex<double>;

constexpr std::int64_t most_sections = 32;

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

// ---- Recursive filters ----

/// The float64 rows of `sos`. With `must_decay`, a pole on the unit circle is refused as one
/// outside it is.
Value stable_sections(const Call& call, bool must_decay) {
  Context& context = call.context();
  const View given = call.view("sos");
  if (given.rank() == 0 || given.rank() > 2 || given.shape.back() != 6 || given.count() == 0 ||
      given.count() > 6 * most_sections) {
    throw invalid(
        "'sos' has 1 to {} rows of 6 coefficients, as butter gives them, not the shape {}",
        most_sections, to_text(given.shape));
  }
  const Value rows = required(
      call.expand("reshape(float64(sos), (-1, 6))"),
      fmt::format(
          "((x[:, 3] == 1) & (abs(x[:, 5]) {0} 1) & (abs(x[:, 4]) {0} 1 + x[:, 5]))[:, None]",
          must_decay ? "<" : "<="),
      {"the filter is unstable, or a section's fourth coefficient is not 1",
       "design it with butter, and keep all digits of its coefficients"},
      context);
  return {Array{settled(to_array(rows, context), context)}};
}

/// The two states of each section after an input that has always been 1.
Value unit_states(const Value& sections, Context& context) {
  const Value gain = expand("sum(s[:, :3], 1) / sum(s[:, 3:], 1)", {{"s", sections}}, context);
  const Value states = expand(
      "concatenate(([1.0], cumprod(gain)[:-1]))[:, None] * "
      "stack((gain - s[:, 0], s[:, 2] - s[:, 5] * gain), 1)",
      {{"s", sections}, {"gain", gain}}, context);
  return {Array{settled(to_array(states, context), context)}};
}

/// A cascade of sections along one axis of `x`.
class Cascade {
 public:
  Cascade(const Call& call, bool must_decay)
      : context_(call.context()),
        x_(view_of(cast_value(call["x"], float_for(call.view("x").dtype), context_), context_)),
        axis_(call.axis(x_.rank())),
        coefficients_(to_array(stable_sections(call, must_decay), context_)),
        sections_(context_.type_of(coefficients_).shape[0]) {}

  [[nodiscard]] std::int64_t sections() const { return sections_; }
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
    Shape shape(x_.rank() - axis_, 1);
    shape[0] = 2 * sections_;
    return to_array(expand("reshape(unit, shape) * float64(level)",
                           {{"unit", unit_states(coefficients(), context_)},
                            {"shape", shape_value(shape)},
                            {"level", value_of(level.sliced(axis_, 0, 1), context_)}},
                           context_),
                    context_);
  }

 private:
  Context& context_;
  View x_;
  std::size_t axis_;
  ir::ArrayId coefficients_;
  std::int64_t sections_;
};

}  // namespace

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

Value lower_sosfilt(const Call& call) {
  Context& context = call.context();
  const Cascade cascade(call, false);
  const Value x{Array{cascade.x().array}};
  ir::ArrayId states = ir::none;
  if (!call.has("zi")) {
    states = filled({DType::float64, cascade.state_shape()}, 0.0, context);
    return {Array{cascade.run(x, states, false).array}};
  }
  // SciPy's states have the sections first, and the primitive's have them at the filtered axis.
  Shape apart = slab_shape(cascade.x().shape, {cascade.axis(), 0, 2});
  Shape wanted = apart;
  wanted.insert(wanted.begin(), cascade.sections());
  apart.insert(apart.begin() + static_cast<std::ptrdiff_t>(cascade.axis()), cascade.sections());
  if (call.view("zi").shape != wanted) {
    throw invalid(
        "'zi' has a row for each section, and then the shape of 'x' with 2 along the axis: {}, not "
        "{}",
        to_text(wanted), to_text(call.view("zi").shape));
  }
  const Value axis = integer_value(cascade.axis());
  states = to_array(call.expand("reshape(moveaxis(float64(zi), 0, axis), shape)",
                                {{"axis", axis}, {"shape", shape_value(cascade.state_shape())}}),
                    context);
  const Value y{Array{cascade.run(x, states, false).array}};
  return {Record{
      {"y", "zf"},
      {y, expand("moveaxis(reshape(states, shape), axis, 0)",
                 {{"states", {Array{states}}}, {"shape", shape_value(apart)}, {"axis", axis}},
                 context)}}};
}

Value lower_sosfilt_zi(const Call& call) {
  return unit_states(stable_sections(call, true), call.context());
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
    const std::map<std::string, Value> names{
        {"end", value_of(inward.sliced(axis, 0, 1), context)},
        {"inner", value_of(inward.sliced(axis, 1, edge), context)}};
    return expand(kind == "odd"    ? "2 * end - inner"
                  : kind == "even" ? "inner"
                                   : "broadcast_to(end, shape(inner))",
                  names, context);
  };
  const Value before = value_of(view_of(extension(x), context).flipped(axis), context);
  ir::ArrayId states = cascade.steady_states(edge == 0 ? x : view_of(before, context));
  cascade.run(before, states, false);
  const View forward = cascade.run({Array{x.array}}, states, false);
  const View after = cascade.run(extension(x.flipped(axis)), states, false);
  states = cascade.steady_states((edge == 0 ? forward : after).flipped(axis));
  cascade.run({Array{after.array}}, states, true);
  return {Array{cascade.run({Array{forward.array}}, states, true).array}};
}

}  // namespace flowrun::ops
