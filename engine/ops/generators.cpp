// Generated inputs. The bits of the random ones are promised for every later release, so the
// formulas here are those of docs/jobs.md and must not change.
#include "ops/generators.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/text.hpp"
#include "ops/function.hpp"
#include "ops/functions/families.hpp"
#include "ops/functions/ranges.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

/// As 2**64 may be a bound, this admits one more than to_integer.
Integer whole_setting(const Call& settings, std::string_view name) {
  const auto* weak = settings[name].as<Number>();
  const Number number = weak != nullptr ? *weak : settings.number(name);
  const double real = to_double(number);
  if (real != std::floor(real) || std::abs(real) > 0x1p64) {
    throw invalid("'{}' must be a whole number within 64 bits, not {}", name, to_text(number));
  }
  return whole_of(number);
}

Draw seeded(const Call& settings) {
  const Integer seed = whole_setting(settings, "seed");
  if (!fits(seed, DType::uint64)) throw invalid("'seed' must be from 0 to 2**64 - 1, not {}", seed);
  return {seed, Integer{0}};
}

double real_setting(const Call& settings, std::string_view name, DType dtype) {
  if (!is_float(dtype)) {
    throw invalid("this generator makes floats, not {}; 'generate: integers' makes integers",
                  name_of(dtype));
  }
  const double value = to_double(number_from(cast_to(settings.number(name), dtype), dtype));
  if (!std::isfinite(value)) throw invalid("'{}' must be finite in {}", name, name_of(dtype));
  return value;
}

/// From 0 up to 1, in as many steps as the dtype has digits.
Term unit_random(Body& body, const Draw& draw, DType dtype, std::uint32_t stream) {
  if (dtype == DType::float32) {
    return (body.random(DType::uint32, draw, stream) >> 8).as(DType::int32).as(dtype) * 0x1p-24;
  }
  return (body.random(DType::uint64, draw, stream) >> 11).as(DType::int64).as(dtype) * 0x1p-53;
}

Term draw_uniform(const Call& settings, Body& body, const Draw& draw, DType dtype) {
  const double low = real_setting(settings, "low", dtype);
  const double high = real_setting(settings, "high", dtype);
  const Term width = body.constant(dtype, high - low);
  if (low >= high || std::isinf(to_double(*width.fixed()))) {
    throw invalid("'low' must be below 'high', by a width that {} holds; they are {} and {}",
                  name_of(dtype), low, high);
  }
  const Term scaled = unit_random(body, draw, dtype, 0) * width;
  // Rounding reaches `high` only in the sum, or where the width is a denormal.
  if (low == 0 && high > 1e-30) return scaled;
  const double below = dtype == DType::float32
                           ? std::nextafter(static_cast<float>(high), -HUGE_VALF)
                           : std::nextafter(high, -HUGE_VAL);
  return least(scaled + low, below);
}

/// Box and Muller's transform.
Term standard_normal(Body& body, const Draw& draw, DType dtype) {
  const bool narrow = dtype == DType::float32;
  const Term bits = body.random(narrow ? DType::uint32 : DType::uint64, draw, 0);
  const Term tail = (bits.as(dtype) + 1) * (narrow ? 0x1p-32 : 0x1p-64);
  const Term radius = apply(FLOWRUN_OP_SQRT, apply(FLOWRUN_OP_LOG, tail) * -2);
  return radius * apply(FLOWRUN_OP_COS, unit_random(body, draw, dtype, 1) * std::numbers::pi);
}

Term generate_normal(const Call& settings, Body& body, DType dtype) {
  const double mean = real_setting(settings, "mean", dtype);
  const double deviation = real_setting(settings, "std", dtype);
  if (deviation < 0) throw invalid("'std' must not be negative, but is {}", deviation);
  return standard_normal(body, seeded(settings), dtype) * deviation + mean;
}

/// The whole part of width * U, where U has at least 32 bits more than the width.
Term random_below(Body& body, const Draw& draw, Integer width) {
  const Term upper = body.random(DType::uint64, draw, 0);
  if (width == Integer{1} << 64) return upper;
  const Term whole = apply(FLOWRUN_OP_MULHI, upper, width);
  if (width <= Integer{1} << 32) return whole;
  const Term fraction = upper * width;
  const Term more = apply(FLOWRUN_OP_MULHI, body.random(DType::uint64, draw, 1), width);
  return whole + (fraction + more < fraction).as(DType::uint64);
}

Term draw_integers(const Call& settings, Body& body, const Draw& draw, DType dtype) {
  const Interval range{whole_setting(settings, "low"), whole_setting(settings, "high") - 1};
  if (range.low > range.high) {
    throw invalid("'low' must be below 'high', but they are {} and {}", range.low, range.high + 1);
  }
  const DType whole = is_float(dtype) ? DType::int64 : dtype;
  if (!range.within(interval_of(whole))) {
    throw invalid("{} to {} does not fit in {}; choose a wider 'dtype'", range.low, range.high,
                  name_of(whole));
  }
  const Term drawn = random_below(body, draw, range.high - range.low + 1);
  return body.assume((drawn + range.low).as(whole), range).as(dtype);
}

Term generate_uniform(const Call& settings, Body& body, DType dtype) {
  return draw_uniform(settings, body, seeded(settings), dtype);
}

Term generate_integers(const Call& settings, Body& body, DType dtype) {
  return draw_integers(settings, body, seeded(settings), dtype);
}

Term generate_constant(const Call& settings, Body& body, DType dtype) {
  return body.load(cast_array(settings["value"], dtype, body.context()));
}

Term in_shape(Body& body, ir::ArrayId flat) {
  return body.load(view_of(flat, body.context()).reshaped(body.extents()));
}

Term generate_arange(const Call& settings, Body& body, DType dtype) {
  const double start = to_double(settings.number("start"));
  const double step = to_double(settings.number("step"));
  const std::int64_t count = element_count(body.extents());
  const bool whole = start == std::floor(start) && step == std::floor(step);
  if (!is_float(dtype) && !whole) {
    throw invalid("'start' and 'step' must be whole numbers for {}; add 'dtype: float32'",
                  name_of(dtype));
  }
  const double reach = std::abs(start) + std::abs(step) * static_cast<double>(count + 1);
  if (!is_float(dtype) || (whole && reach < 0x1p53)) {
    const DType counted = is_float(dtype) ? index_dtype(static_cast<Integer>(reach)) : dtype;
    const Value first = integer_value(whole_setting(settings, "start"));
    return integer_ramp(body, first, whole_setting(settings, "step"), counted).as(dtype);
  }
  Body wide(body.context(), {count});
  const ir::ArrayId values = wide.store(wide.position().as(DType::float64) * step + start);
  return in_shape(body, narrowed(values, dtype, body.context()));
}

Term generate_linspace(const Call& settings, Body& body, DType dtype) {
  Context& context = body.context();
  const Value start{settings.number("start")};
  const ir::ArrayId values = spaced_evenly(start, Value{settings.number("stop")},
                                           element_count(body.extents()), true, context);
  return in_shape(body, narrowed(values, dtype, context));
}

struct Generator {
  std::string kind;
  DType dtype;
  std::vector<std::pair<std::string, Value>> settings;  ///< with their defaults; None has none
  Term (*formula)(const Call& settings, Body& body, DType dtype);
};

const std::vector<Generator>& generators() {
  static const Value zero = integer_value(0);
  static const Value one = integer_value(1);
  static const std::vector<Generator> all{
      {"uniform", DType::float32, {{"low", zero}, {"high", one}, {"seed", {}}}, generate_uniform},
      {"normal", DType::float32, {{"mean", zero}, {"std", one}, {"seed", {}}}, generate_normal},
      {"integers", DType::int64, {{"low", zero}, {"high", {}}, {"seed", {}}}, generate_integers},
      {"constant", DType::float32, {{"value", {}}}, generate_constant},
      {"arange", DType::int64, {{"start", zero}, {"step", one}}, generate_arange},
      {"linspace", DType::float32, {{"start", {}}, {"stop", {}}}, generate_linspace}};
  return all;
}

const Generator& generator_named(std::string_view kind) {
  to_choice(Value{std::string(kind)}, "'generate'", generator_kinds());
  return *std::ranges::find(generators(), kind, &Generator::kind);
}

// ---- The functions

using RandomFormula = std::function<Term(Body&, const Draw&)>;

/// One Map of the shape `size`, or else of that of the parameters.
Value drawn(const Call& call, const std::vector<Value>& parameters, const RandomFormula& formula) {
  Context& context = call.context();
  if (!context.draw) throw invalid("no random numbers can be drawn here");
  Body body(context, call.has("size") ? to_shape(call["size"], "'size'", context)
                                      : common_shape(parameters, context));
  return {Array{body.store_anew(formula(body, context.draw(element_count(body.extents()))))}};
}

DType real_dtype(const Call& call) {
  const DType dtype = call.dtype().value_or(DType::float32);
  if (is_float(dtype)) return dtype;
  throw invalid("it makes floats, not {}; integers() makes integers", name_of(dtype));
}

/// The operand, which stops the run where it fails the test. The check is a node of its own, since
/// a program with RANDOM cannot go wherever its faults have to.
Value checked_parameter(const Value& operand, DType dtype, const std::function<Term(Term)>& holds,
                        const Complaint& complaint, Context& context) {
  Body body(context, type_of(operand, context).shape);
  const Term value = body.operand(operand, dtype);
  return body.result(body.commit(body.require(value, holds(value), complaint)));
}

Value lower_uniform_draw(const Call& call) {
  const std::vector ends{call.operand("low"), call.operand("high")};
  const DType dtype = real_dtype(call);
  return drawn(call, ends, [&](Body& body, const Draw& draw) {
    if (ends[0].is<Number>() && ends[1].is<Number>() &&
        to_double(call.number("low")) != to_double(call.number("high")))
      return draw_uniform(call, body, draw, dtype);
    const Term low = body.operand(ends[0], dtype);
    return unit_random(body, draw, dtype, 0) * (body.operand(ends[1], dtype) - low) + low;
  });
}

Value lower_normal(const Call& call) {
  std::vector given{call.operand("loc"), call.operand("scale")};
  const DType dtype = real_dtype(call);
  if (!given[1].is<Number>()) {
    given[1] = checked_parameter(
        given[1], dtype, [](Term scale) { return ~(scale < 0); },
        {"a normal distribution's 'scale' is negative", "take its abs()"}, call.context());
  } else if (to_double(call.number("scale")) < 0) {
    throw invalid("'scale' must not be negative, but is {}", describe(given[1]));
  }
  return drawn(call, given, [&](Body& body, const Draw& draw) {
    return standard_normal(body, draw, dtype) * body.operand(given[1], dtype) +
           body.operand(given[0], dtype);
  });
}

Value lower_integers(const Call& call) {
  Context& context = call.context();
  const DType dtype = call.dtype().value_or(DType::int64);
  std::vector ends{call.has("high") ? call.operand("low") : integer_value(0),
                   call.operand(call.has("high") ? "high" : "low")};
  if (call.flag("endpoint"))
    ends[1] =
        expand(is_weak(ends[1]) ? "high + 1" : "int64(high) + 1", {{"high", ends[1]}}, context);
  if (ends[0].is<Number>() && ends[1].is<Number>()) {
    const Call bounds({{"low", ends[0]}, {"high", ends[1]}}, context);
    return drawn(call, ends, [&](Body& body, const Draw& draw) {
      return draw_integers(bounds, body, draw, dtype);
    });
  }
  if (is_float(common_dtype(ends, context))) throw invalid("'low' and 'high' must be integers");
  const Value width = checked_parameter(
      expand("int64(high) - int64(low)", {{"low", ends[0]}, {"high", ends[1]}}, context),
      DType::int64, [](Term each) { return each > 0; },
      {"integers() has a 'low' that is not below its 'high'", "'high' is never reached"}, context);
  const ir::ArrayId low = cast_array(ends[0], DType::int64, context);
  const Value wide = drawn(call, ends, [&](Body& body, const Draw& draw) {
    const Term offset = apply(FLOWRUN_OP_MULHI, body.random(DType::uint64, draw, 0),
                              body.operand(width, DType::uint64));
    return offset.as(DType::int64) + body.load(low);
  });
  return {Array{cast_array(wide, dtype, context)}};
}

constexpr double least_large_rate = 16;

/// Counts the steps of the distribution function that a uniform number has passed.
Term small_poisson(Term rate, const Draw& draw) {
  constexpr int most_events = 54;  // more have a chance below 1e-13
  const Term limit = unit_random(*rate.body, draw, DType::float64, 2) * apply(FLOWRUN_OP_EXP, rate);
  Term term = rate.like(1.0);
  Term total = term;
  Term count = (total <= limit).as(DType::int32);
  for (int events = 1; events < most_events; ++events) {
    term = term * rate * (1.0 / events);
    total = total + term;
    count = count + (total <= limit).as(DType::int32);
  }
  return count.as(DType::int64);
}

/// The asymptotic inverse of the distribution function in terms of a normal quantile, from Giles,
/// "Approximation of the inverse Poisson cumulative distribution function" (2016).
Term large_poisson(Term rate, const Draw& draw) {
  const Term w = standard_normal(*rate.body, draw, DType::float64);
  const Term square = w * w;
  const Term root = apply(FLOWRUN_OP_SQRT, rate);
  const Term small = ((square * (1.0 / 270) + 7.0 / 810) * square - 8.0 / 405) / rate -
                     w * (square * (1.0 / 72) + 1.0 / 36) / root;
  return greatest(apply(FLOWRUN_OP_FLOOR, rate + root * w + (square * (1.0 / 6) + 1.0 / 3) + small),
                  0)
      .as(DType::int64);
}

Value lower_poisson(const Call& call) {
  constexpr double largest_rate = 1e15;
  Context& context = call.context();
  Value rate = call.operand("lam");
  const auto* fixed = call["lam"].as<Number>();
  if (fixed == nullptr) {
    rate = checked_parameter(
        rate, DType::float64, [&](Term lam) { return (lam >= 0) & (lam <= largest_rate); },
        {"poisson() has a 'lam' that is negative, NaN or over 1e15", "clip it first"}, context);
  } else if (!(to_double(*fixed) >= 0 && to_double(*fixed) <= largest_rate)) {
    throw invalid("'lam' must be from 0 to 1e15, not {}", to_text(*fixed));
  }
  const Value counts = drawn(call, {rate}, [&](Body& body, const Draw& draw) {
    const Term lam = body.operand(rate, DType::float64);
    if (fixed != nullptr)
      return to_double(*fixed) < least_large_rate ? small_poisson(lam, draw)
                                                  : large_poisson(lam, draw);
    return select(lam < least_large_rate, small_poisson(least(lam, least_large_rate), draw),
                  large_poisson(greatest(lam, least_large_rate), draw));
  });
  return {Array{cast_array(counts, call.dtype().value_or(DType::int64), context)}};
}

}  // namespace

std::uint64_t key_from_name(std::string_view name) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : name) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  return hash;
}

Family random_family() {
  return {"Random numbers",
          "Those of NumPy's Generator, but float32 or int64 unless `dtype` says otherwise. "
          "Parameters may be arrays, whose shape is the default `size`. "
          "Every call, pass and item draws its own numbers. They repeat from run to run, and "
          "change with the job's `seed`.",
          {
              {"uniform(low=0.0, high=1.0, size=None, *, dtype=None)",
               "Evenly from `low` up to `high`.", lower_uniform_draw},
              {"normal(loc=0.0, scale=1.0, size=None, *, dtype=None)",
               "Normal, with the mean `loc` and the deviation `scale`.", lower_normal},
              {"integers(low, high=None, size=None, dtype=None, endpoint=False)",
               "Whole numbers from `low` up to `high`, which is left out unless `endpoint` is "
               "True; `integers(n)` starts at 0.",
               lower_integers},
              {"poisson(lam=1.0, size=None, *, dtype=None)",
               "Counts of events whose mean is `lam`.", lower_poisson},
          }};
}

std::vector<std::string> generator_kinds() {
  std::vector<std::string> kinds;
  for (const Generator& generator : generators()) kinds.push_back(generator.kind);
  return kinds;
}

std::vector<std::string> generator_settings(std::string_view kind) {
  std::vector<std::string> names;
  for (const auto& setting : generator_named(kind).settings) names.push_back(setting.first);
  return names;
}

ir::ArrayId generate(const GeneratorRequest& request, Context& context) {
  const Generator& generator = generator_named(request.kind);
  Call::Arguments settings(request.settings.begin(), request.settings.end());

  for (const auto& [name, otherwise] : generator.settings) {
    if (settings.emplace(name, otherwise).first->second.is<None>()) {
      throw invalid("'generate: {}' needs '{}'", request.kind, name);
    }
  }
  Body body(context, request.shape);
  const DType dtype = request.dtype.value_or(generator.dtype);
  return body.store_anew(generator.formula(Call(std::move(settings), context), body, dtype));
}

}  // namespace flowrun::ops
