// Generated inputs. The bits of the random ones are promised for every later release, so the
// formulas here are those of docs/jobs.md and must not change.
#include "ops/generators.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/text.hpp"
#include "ops/function.hpp"
#include "ops/functions/ranges.hpp"

namespace flowrun::ops {
namespace {

/// 64-bit FNV-1a.
std::uint64_t seed_from_name(std::string_view name) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : name) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  return hash;
}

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

/// A param, so that another seed needs no other program.
Term random_key(const Call& settings, Body& body) {
  const Integer seed = whole_setting(settings, "seed");
  if (!fits(seed, DType::uint64)) throw invalid("'seed' must be from 0 to 2**64 - 1, not {}", seed);
  return body.param(DType::uint64, seed);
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
Term unit_random(Term key, DType dtype, std::uint32_t stream) {
  if (dtype == DType::float32) {
    return (key.body->random(DType::uint32, key, stream) >> 8).as(DType::int32).as(dtype) * 0x1p-24;
  }
  return (key.body->random(DType::uint64, key, stream) >> 11).as(DType::int64).as(dtype) * 0x1p-53;
}

Term generate_uniform(const Call& settings, Body& body, DType dtype) {
  const double low = real_setting(settings, "low", dtype);
  const double high = real_setting(settings, "high", dtype);
  const Term width = body.constant(dtype, high - low);
  if (low >= high || std::isinf(to_double(*width.fixed()))) {
    throw invalid("'low' must be below 'high', by a width that {} holds; they are {} and {}",
                  name_of(dtype), low, high);
  }
  const Term scaled = unit_random(random_key(settings, body), dtype, 0) * width;
  // Rounding reaches `high` only in the sum, or where the width is a denormal.
  if (low == 0 && high > 1e-30) return scaled;
  const double below = dtype == DType::float32
                           ? std::nextafter(static_cast<float>(high), -HUGE_VALF)
                           : std::nextafter(high, -HUGE_VAL);
  return least(scaled + low, below);
}

/// Box and Muller's transform.
Term generate_normal(const Call& settings, Body& body, DType dtype) {
  const double mean = real_setting(settings, "mean", dtype);
  const double deviation = real_setting(settings, "std", dtype);
  if (deviation < 0) throw invalid("'std' must not be negative, but is {}", deviation);
  const Term key = random_key(settings, body);
  const bool narrow = dtype == DType::float32;
  const Term bits = body.random(narrow ? DType::uint32 : DType::uint64, key, 0);
  const Term tail = (bits.as(dtype) + 1) * (narrow ? 0x1p-32 : 0x1p-64);
  const Term radius = apply(FLOWRUN_OP_SQRT, apply(FLOWRUN_OP_LOG, tail) * -2);
  const Term turn = apply(FLOWRUN_OP_COS, unit_random(key, dtype, 1) * std::numbers::pi);
  return radius * turn * deviation + mean;
}

/// The whole part of width * U, where U has at least 32 bits more than the width.
Term random_below(Term key, Integer width) {
  const Term upper = key.body->random(DType::uint64, key, 0);
  if (width == Integer{1} << 64) return upper;
  const Term whole = apply(FLOWRUN_OP_MULHI, upper, width);
  if (width <= Integer{1} << 32) return whole;
  const Term fraction = upper * width;
  const Term more = apply(FLOWRUN_OP_MULHI, key.body->random(DType::uint64, key, 1), width);
  return whole + (fraction + more < fraction).as(DType::uint64);
}

Term generate_integers(const Call& settings, Body& body, DType dtype) {
  const Interval range{whole_setting(settings, "low"), whole_setting(settings, "high") - 1};
  if (range.low > range.high) {
    throw invalid("'low' must be below 'high', but they are {} and {}", range.low, range.high + 1);
  }
  const DType whole = is_float(dtype) ? DType::int64 : dtype;
  if (!range.within(interval_of(whole))) {
    throw invalid("{} to {} does not fit in {}; choose a wider 'dtype'", range.low, range.high,
                  name_of(whole));
  }
  const Term drawn = random_below(random_key(settings, body), range.high - range.low + 1);
  return body.assume((drawn + range.low).as(whole), range).as(dtype);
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

}  // namespace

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
  settings.emplace("seed", integer_value(seed_from_name(request.input)));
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
