// What the functions of real arrays make of complex and float16 arguments.
#include <algorithm>

#include "ops/functions/complex.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

/// What a function does with complex numbers. `names` are the parameters that take them.
struct ComplexRule {
  enum class Kind : std::uint8_t {
    moves,     ///< only rearranges elements, so it works on each plane, and on float16's bits
    linear,    ///< works on each plane
    bilinear,  ///< is linear in each of two parameters
    looks,     ///< reads only a shape
    tests,     ///< asks only which elements are 0
    formula,
  };
  Kind kind;
  std::vector<std::string> names;
  std::string_view formula;  ///< of `z`, with the parts `a` and `b`
};

const std::map<std::string_view, ComplexRule>& complex_rules() {
  static const auto all = [] {
    using enum ComplexRule::Kind;
    std::map<std::string_view, ComplexRule> rules;
    const auto add = [&](ComplexRule::Kind kind, std::vector<std::string> more,
                         std::initializer_list<std::string_view> functions) {
      more.insert(more.begin(), "");  // the first parameter
      for (const std::string_view name : functions) rules[name] = {kind, more};
    };
    add(moves, {},
        {"reshape", "broadcast_to", "transpose", "flip", "roll", "take", "take_along_axis",
         "squeeze", "expand_dims", "moveaxis", "swapaxes", "ravel", "tile", "repeat", "rot90",
         "sliding_window_view", "fftshift", "ifftshift", "diag"});
    add(linear, {"initial", "prepend", "append", "constant_values", "cval"},
        {"concatenate",
         "stack",
         "sum",
         "mean",
         "nansum",
         "nanmean",
         "cumsum",
         "diff",
         "gradient",
         "trapezoid",
         "average",
         "trace",
         "pad",
         "round",
         "rint",
         "nan_to_num",
         "zeros_like",
         "gaussian_filter",
         "uniform_filter",
         "laplace",
         "sobel",
         "gaussian_laplace",
         "map_coordinates",
         "affine_transform",
         "shift",
         "zoom",
         "rotate",
         "savgol_filter"});
    add(looks, {}, {"shape", "size", "len"});
    add(tests, {}, {"any", "all", "count_nonzero", "nonzero", "argwhere"});
    rules["where"] = {linear, {"x", "y"}};
    rules["full"] = {linear, {"fill_value"}};
    rules["linspace"] = {linear, {"start", "stop"}};
    rules["interp"] = {linear, {"fp", "left", "right"}};
    rules["sosfilt"] = rules["sosfiltfilt"] = {linear, {"x", "zi"}};
    rules["matmul"] = {bilinear, {"x1", "x2"}};
    rules["convolve"] = rules["correlate"] = {bilinear, {"input", "weights"}};
    for (const auto& [name, text] :
         std::initializer_list<std::pair<std::string_view, std::string_view>>{
             {"abs", "hypot(a, b)"},
             {"sign", "z / where(z == 0, 1, abs(z))"},
             {"square", "z * z"},
             {"sqrt", ""},
             {"exp", "exp(a) * (cos(b) + 1j * sin(b))"},
             {"exp2", "exp(z * log(2))"},
             {"log", "log(abs(z)) + 1j * angle(z)"},
             {"log2", "log(z) / log(2)"},
             {"log10", "log(z) / log(10)"},
             {"sin", "sin(a) * cosh(b) + 1j * (cos(a) * sinh(b))"},
             {"cos", "cos(a) * cosh(b) - 1j * (sin(a) * sinh(b))"},
             {"tan", "tanh(1j * z) * -1j"},
             {"sinh", "sinh(a) * cos(b) + 1j * (cosh(a) * sin(b))"},
             {"cosh", "cosh(a) * cos(b) + 1j * (sinh(a) * sin(b))"},
             {"tanh", "(tanh(a) + 1j * tan(b)) / (1 + 1j * (tanh(a) * tan(b)))"},
             {"isnan", "isnan(a) | isnan(b)"},
             {"isinf", "isinf(a) | isinf(b)"},
             {"isfinite", "isfinite(a) & isfinite(b)"},
             {"ones_like", "ones_like(a) + 0j"}}) {
      rules[name] = {formula, {""}, text};
    }
    return rules;
  }();
  return all;
}

Value complex_root(const std::map<std::string, Value>& parts, Context& context) {
  std::map<std::string, Value> names = parts;
  names["t"] = expand("sqrt(abs(z) / 2 + abs(a) / 2)", names, context);
  names["u"] = expand("b / where(t == 0, 1, 2 * t)", names, context);
  // The angle tells -0.0 from 0.0, which lie on either side of the cut.
  return expand(
      "where(a >= 0, t, abs(u)) + 1j * where(a >= 0, u, where(arctan2(b, -1) < 0, -t, t))", names,
      context);
}

std::string first_parameter(const Function& function) {
  const std::size_t start = function.name().size() + 1;
  return function.signature.substr(start, function.signature.find_first_of(",=)", start) - start);
}

Value lower_by_rule(const Function& function, const ComplexRule& rule, const Call& call) {
  using enum ComplexRule::Kind;
  Context& context = call.context();
  std::vector<std::string> names = rule.names;
  if (names[0].empty()) names[0] = first_parameter(function);
  const Value z = rule.kind == linear ? call[names[0]] : numeric_from(call[names[0]], context);
  const auto is_unexpected = [&](const auto& argument) {
    return holds_complex(argument.second) && std::ranges::count(names, argument.first) == 0;
  };
  if (std::ranges::any_of(call.arguments(), is_unexpected)) return function.lower(call);
  if (rule.kind == looks) return function.lower(call.with({{names[0], real_of(z)}}));
  if (rule.kind == tests)
    return function.lower(call.with({{names[0], expand("z != 0", {{"z", z}}, context)}}));
  if (rule.kind == formula) {
    const std::map<std::string, Value> parts{
        {"z", z}, {"a", real_of(z)}, {"b", part_of(z, 1, context)}};
    return rule.formula.empty() ? complex_root(parts, context)
                                : expand(rule.formula, parts, context);
  }
  if (rule.kind == bilinear) {
    if (call.has("cval") && is_true(call.number("cval")))
      throw invalid("'cval' must be 0 for complex numbers");
    Value weights = numeric_from(call[names[1]], context);
    if (function.name() == "correlate") weights = expand("conj(w)", {{"w", weights}}, context);
    const auto multiply = [&](const Value& a, const Value& b) {
      return function.lower(call.with({{names[0], a}, {names[1], b}}));
    };
    return complex_product(z, weights, multiply, context);
  }
  const auto plane = [&](std::size_t part) {
    Call::Arguments own;
    for (const std::string& name : names) {
      if (call.has(name)) own[name] = part_of(call[name], part, context);
    }
    return function.lower(call.with(std::move(own)));
  };
  Value re = plane(0);
  const Value im = plane(1);
  if (!re.is<Record>()) return make_complex(re, im, context);
  Record results = *re.as<Record>();
  for (std::size_t k = 0; k < results.items.size(); ++k)
    results.items[k] = make_complex(results.items[k], im.as<Record>()->items[k], context);
  return {std::move(results)};
}

Value spread_of_parts(const Function& function, const Call& call) {
  const Value z = numeric_from(call["a"], call.context());
  const Value a = function.lower(call.with({{"a", real_of(z)}}));
  const Value b = function.lower(call.with({{"a", part_of(z, 1, call.context())}}));
  return expand(function.name().ends_with("var") ? "a + b" : "hypot(a, b)", {{"a", a}, {"b", b}},
                call.context());
}

/// The product of the magnitudes, turned by the sum of the angles.
Value product_in_polar_form(const Function& function, const Call& call) {
  Context& context = call.context();
  const std::map<std::string, Value> names{{"z", numeric_from(call["a"], context)}};
  const Value size = function.lower(call.with({{"a", expand("abs(z)", names, context)}}));
  const Value turn =
      function_named(function.name() == "prod" ? "sum" : "cumsum")
          .lower(call.with({{"a", expand("angle(z)", names, context)}, {"initial", {}}}));
  return expand("size * exp(1j * turn)", {{"size", size}, {"turn", turn}}, context);
}

/// The bits of a float16 array, or of a list of nothing else.
std::optional<Value> bits_of_halves(const Value& value) {
  if (is_half(value)) return Value{Array{value.as<Packed>()->array}};
  if (!value.is<List>() || !std::ranges::all_of(value.as<List>()->items, is_half)) return {};
  List bits = *value.as<List>();
  for (Value& item : bits.items) item = {Array{item.as<Packed>()->array}};
  return bits.items.empty() ? std::nullopt : std::optional(Value{std::move(bits)});
}

}  // namespace

Value lower_on_planes(const Function& function, const Call& given) {
  Context& context = given.context();
  const std::optional<DType> dtype = given.dtype();
  if (dtype && !is_computed(*dtype)) {
    const DType computed = *dtype == DType::float16 ? DType::float32 : part_dtype(*dtype);
    return cast_value(lower_on_planes(function, given.with({{"dtype", Value{computed}}})), *dtype,
                      context);
  }
  if (dtype_named(function.name())) return function.lower(given);
  const auto has_planes = [](const auto& argument) { return needs_planes(argument.second); };
  if (std::ranges::none_of(given.arguments(), has_planes)) return function.lower(given);

  const std::string first = first_parameter(function);
  const auto rule = complex_rules().find(function.name());
  const bool has_rule = rule != complex_rules().end();
  const std::string_view called = function.name();
  const bool joins = (called == "concatenate" || called == "stack") && !dtype;
  if (joins || (has_rule && rule->second.kind == ComplexRule::Kind::moves)) {
    if (const auto bits = bits_of_halves(given[first]))
      return {
          Packed{DType::float16, to_array(function.lower(given.with({{first, *bits}})), context)}};
  }
  Call::Arguments wide;
  bool is_complex_call = false;
  for (const auto& [name, value] : given.arguments()) {
    wide[name] = without_halves(value, context);
    is_complex_call |= holds_complex(value);
  }
  if (called == "nan_to_num" && is_half(given[first])) {
    constexpr double largest_half = 65504;
    if (!given.has("posinf")) wide["posinf"] = {Number{largest_half}};
    if (!given.has("neginf")) wide["neginf"] = {Number{-largest_half}};
  }
  if (!is_complex_call) return function.lower(given.with(std::move(wide)));
  const bool spreads =
      called == "var" || called == "std" || called == "nanvar" || called == "nanstd";
  if (called.starts_with("nan") && called != "nan_to_num") {
    // A NaN in one part leaves out the other too.
    wide[first] = expand("where(isnan(z), nan * (1 + 1j), z)", {{"z", wide[first]}}, context);
  }
  const Call call = given.with(std::move(wide));
  if (called.ends_with("_like") && dtype)
    return function.lower(call.with({{first, part_of(call[first], 0, context)}}));
  if (spreads) return spread_of_parts(function, call);
  if (called == "prod" || called == "cumprod") return product_in_polar_form(function, call);
  if (called == "pad" && call["mode"].is<std::string>() &&
      (call["mode"].as<std::string>()->ends_with("imum") ||
       *call["mode"].as<std::string>() == "median")) {
    throw invalid("complex numbers have no order, so this mode does not take them");
  }
  return has_rule ? lower_by_rule(function, rule->second, call) : function.lower(call);
}

}  // namespace flowrun::ops
