// Complex and float16 values: their casts, their operators, and what other functions make of them.
#include "ops/functions/complex.hpp"

#include <algorithm>
#include <cmath>

#include "ops/functions/families.hpp"
#include "ops/functions/operators.hpp"
#include "ops/lowering/body.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

bool is_half(const Value& value) {
  return value.is<Packed>() && value.as<Packed>()->dtype == DType::float16;
}

bool holds_complex(const Value& value) {
  const auto* list = value.as<List>();
  return list != nullptr ? std::ranges::any_of(list->items, holds_complex) : value.is<Complex>();
}

/// With each item of its lists replaced.
Value with_items(const Value& value, const std::function<Value(const Value&)>& replace) {
  if (!value.is<List>()) return replace(value);
  List list = *value.as<List>();
  for (Value& item : list.items) item = with_items(item, replace);
  return {std::move(list)};
}

Value without_halves(const Value& value, Context& context) {
  return with_items(value, [&](const Value& item) {
    return is_half(item) ? Value{Array{widened(*item.as<Packed>(), context)}} : item;
  });
}

/// The real or imaginary part of each item. That of a real one is zeros of its own type.
Value part_of(const Value& value, std::size_t part, Context& context) {
  return with_items(value, [&](const Value& item) -> Value {
    if (const auto* complex = item.as<Complex>()) return complex->parts[part];
    if (part == 0) return item;
    if (item.is<Array>()) return {Array{filled(type_of(item, context), Integer{0}, context)}};
    return is_weak(item) ? Value{Number{0.0}} : item;
  });
}

// ---- float16 ----

Term bits_as(Term value, DType dtype) {
  return value.body->add({.opcode = FLOWRUN_OP_BITCAST, .dtype = dtype, .a = value.id});
}

/// Rounds once, to the nearest and then the even one.
Term half_bits_of(Term x) {
  const bool is_wide = x.dtype() == DType::float64;
  const DType word = is_wide ? DType::uint64 : DType::uint32;
  const Integer dropped = is_wide ? 42 : 13;
  const Term size = magnitude(x);
  const Term bits =
      bits_as(size, word) - (Integer{is_wide ? 1023 - 15 : 127 - 15} << (dropped + 10));
  const Term odd = (bits >> dropped) & Integer{1};
  const Term normal =
      least((bits + odd + ((Integer{1} << (dropped - 1)) - 1)) >> dropped, Integer{0x7c00});
  const Term tiny = apply(FLOWRUN_OP_RINT, least(size, 1.0) * 0x1p24).as(word);
  const Term sign = (bits_as(x, word) >> Integer{is_wide ? 48 : 16}) & Integer{0x8000};
  const Term number = select(size < 0x1p-14, tiny, normal);
  return (select(equal(x, x), number, Integer{0x7e00}) | sign).as(DType::uint16);
}

// ---- Operators ----

/// A part that is known to be 0 is left out of the arithmetic.
using Part = std::optional<Value>;

struct Parts {
  explicit Parts(const Value& value) : re(real_of(value)) {
    if (const auto* complex = value.as<Complex>()) im = complex->parts[1];
    if (im && re->is<Number>() && !is_true(*re->as<Number>())) re.reset();
  }
  Part re, im;
};

Value from_parts(const Part& re, const Part& im, Context& context) {
  const Value zero{Number{0.0}};
  return make_complex(re.value_or(zero), im.value_or(zero), context);
}

Part sum_of_parts(std::string_view sign, const Part& a, const Part& b, Context& context) {
  if (!b) return a;
  if (!a && sign == "+") return b;
  return apply_operator(sign, a.value_or(Value{Number{0.0}}), *b, context);
}

/// For any product that is linear in each factor.
Value product_of_parts(const Parts& a, const Parts& b,
                       const std::function<Value(const Value&, const Value&)>& multiply,
                       Context& context) {
  const auto times = [&](const Part& x, const Part& y) {
    return x && y ? Part(multiply(*x, *y)) : Part();
  };
  const Part straight = times(a.re, b.re);
  const Part re = sum_of_parts("-", straight, times(a.im, b.im), context);
  const Part crossed = times(a.re, b.im);
  return from_parts(re, sum_of_parts("+", crossed, times(a.im, b.re), context), context);
}

Value complex_power(const Value& base, const Value& exponent, Context& context) {
  constexpr double most_by_products = 100;
  const double fixed = exponent.is<Number>() ? to_double(*exponent.as<Number>()) : NAN;
  if (fixed == 0.5) return expand("sqrt(z)", {{"z", base}}, context);
  if (fixed == 0 || fixed != std::floor(fixed) || std::abs(fixed) > most_by_products) {
    return expand("where(z == 0, (w == 0) + 0 * w, exp(w * log(where(z == 0, 1, z) + 0j)))",
                  {{"z", base}, {"w", exponent}}, context);
  }
  Part power;
  Value square = base;
  for (auto rest = static_cast<int>(std::abs(fixed)); rest > 0; rest /= 2) {
    if (rest % 2 != 0) power = power ? apply_operator("*", *power, square, context) : square;
    if (rest > 1) square = apply_operator("*", square, square, context);
  }
  return fixed > 0 ? *power : apply_operator("/", integer_value(1), *power, context);
}

Value complex_operation(std::string_view symbol, const Value& left, const Value& right,
                        Context& context) {
  const Parts a(left);
  const Parts b(right);
  const auto on_reals = [&](const Value& x, const Value& y) {
    return apply_operator(symbol, x, y, context);
  };
  const std::map<std::string, Value> names{{"z", left}, {"w", right}};
  if (symbol == "+" || symbol == "-") {
    const Part re = sum_of_parts(symbol, a.re, b.re, context);
    return from_parts(re, sum_of_parts(symbol, a.im, b.im, context), context);
  }
  if (symbol == "*" || symbol == "@") return product_of_parts(a, b, on_reals, context);
  if (symbol == "/" && !b.im) {
    return on_parts(
        left, [&](const Value& part) { return on_reals(part, right); }, context);
  }
  if (symbol == "/") {
    // Scaled, since the divisor's squares may leave the range that it lies in.
    const Value unit = expand("conj(w) / maximum(abs(real(w)), abs(imag(w)))", names, context);
    return expand("z * u / real(w * u)", {{"z", left}, {"w", right}, {"u", unit}}, context);
  }
  if (symbol == "**") return complex_power(left, right, context);
  if (symbol == "==") return expand("(real(z) == real(w)) & (imag(z) == imag(w))", names, context);
  if (symbol == "!=") return expand("(real(z) != real(w)) | (imag(z) != imag(w))", names, context);
  throw invalid("'{}' does not take complex numbers; take abs(z), real(z) or imag(z) first",
                symbol);
}

// ---- Rules for functions ----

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
    rules["sosfilt"] = rules["sosfiltfilt"] = {linear, {"x"}};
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
    return product_of_parts(Parts(z), Parts(weights), multiply, context);
  }
  const auto plane = [&](std::size_t part) {
    Call::Arguments own;
    for (const std::string& name : names) {
      if (call.has(name)) own[name] = part_of(call[name], part, context);
    }
    return function.lower(call.with(std::move(own)));
  };
  const Value re = plane(0);
  return make_complex(re, plane(1), context);
}

Value spread_of_parts(const Function& function, const Call& call) {
  const Value z = numeric_from(call["a"], call.context());
  const Value a = function.lower(call.with({{"a", real_of(z)}}));
  const Value b = function.lower(call.with({{"a", part_of(z, 1, call.context())}}));
  return expand(function.name() == "var" ? "a + b" : "hypot(a, b)", {{"a", a}, {"b", b}},
                call.context());
}

}  // namespace

Value make_complex(const Value& real, const Value& imaginary, Context& context) {
  std::vector parts{operand_from(real, context), operand_from(imaginary, context)};
  const bool stays_weak = all_weak(parts);
  const ArrayType type{float_for(common_dtype(parts, context)), common_shape(parts, context)};
  for (Value& part : parts) {
    part = stays_weak ? weak_value(ir::converted(as_varying(part), NumberKind::real))
                      : Value{Array{fit_array(part, type, context)}};
  }
  return {Complex{std::move(parts)}};
}

const Value& real_of(const Value& value) {
  return value.is<Complex>() ? value.as<Complex>()->parts[0] : value;
}

Value numeric_from(const Value& value, Context& context) {
  if (value.is<Complex>()) return value;
  const Value wide = without_halves(value, context);
  if (!holds_complex(wide)) return operand_from(wide, context);
  const Value re = part_of(wide, 0, context);
  return make_complex(re, part_of(wide, 1, context), context);
}

Value on_parts(const Value& value, const std::function<Value(const Value&)>& apply,
               Context& context) {
  const Value re = apply(real_of(value));
  return value.is<Complex>() ? make_complex(re, apply(value.as<Complex>()->parts[1]), context) : re;
}

Value cast_value(const Value& value, DType dtype, Context& context) {
  if (dtype == DType::float16 && is_half(value)) return value;
  if (is_complex(dtype)) {
    const Value z = holds_complex(value) ? numeric_from(value, context) : value;
    const Value re{Array{cast_array(real_of(z), part_dtype(dtype), context)}};
    if (!z.is<Complex>()) return make_complex(re, {Number{0.0}}, context);
    return make_complex(
        re, {Array{cast_array(z.as<Complex>()->parts[1], part_dtype(dtype), context)}}, context);
  }
  if (dtype == DType::boolean && value.is<Complex>()) {
    return cast_value(expand("z != 0", {{"z", value}}, context), dtype, context);
  }
  if (dtype != DType::float16) return {Array{cast_array(value, dtype, context)}};
  const Value operand = operand_from(value, context);
  const Value bits = map_operands({operand}, float_for(type_of(operand, context).dtype), context,
                                  [](Terms x) { return half_bits_of(x[0]); });
  return {Packed{dtype, to_array(bits, context)}};
}

ArrayType visible_type(const Value& numeric, const Context& context) {
  if (const auto* whole = numeric.as<Packed>()) {
    ArrayType type{whole->dtype, context.type_of(whole->array).shape};
    if (is_complex(type.dtype)) type.shape.pop_back();
    return type;
  }
  ArrayType type = type_of(real_of(numeric), context);
  if (numeric.is<Complex>()) type.dtype = complex_dtype(type.dtype);
  return type;
}

ArrayType packed_type(ArrayType type) {
  if (type.dtype == DType::float16) return {DType::uint16, type.shape};
  if (is_complex(type.dtype)) type.shape.push_back(2);
  return {part_dtype(type.dtype), type.shape};
}

Packed packed(const Value& complex, Context& context) {
  const Value pairs = expand("stack((real(z), imag(z)), -1)", {{"z", complex}}, context);
  return {visible_type(complex, context).dtype, to_array(pairs, context)};
}

Value packed_value(DType dtype, ir::ArrayId array) {
  return is_computed(dtype) ? Value{Array{array}} : Value{Packed{dtype, array}};
}

Value unpacked(Value value, Context& context) {
  if (!value.is<Packed>() || is_half(value)) return value;
  const View pairs = view_of(value.as<Packed>()->array, context);
  Complex planes;
  for (const std::int64_t part : {0, 1}) {
    const View plane = pairs.sliced(pairs.rank() - 1, part, 1).without_axis(pairs.rank() - 1);
    planes.parts.push_back({Array{materialize(plane, context)}});
  }
  return {std::move(planes)};
}

ir::ArrayId widened(const Packed& half, Context& context) {
  Body body(context, context.type_of(half.array).shape);
  const Term bits = body.load(half.array).as(DType::uint32);
  const Term size = bits & Integer{0x7fff};
  const Term normal =
      (size << Integer{13}) +
      select(size < Integer{0x7c00}, size.like(Integer{112} << 23), Integer{224} << 23);
  const Term tiny = bits_as(size.as(DType::float32) * 0x1p-24, DType::uint32);
  const Term sign = (bits & Integer{0x8000}) << Integer{16};
  return body.store(bits_as(select(size < Integer{0x400}, tiny, normal) | sign, DType::float32));
}

bool needs_planes(const Value& value) {
  const auto* list = value.as<List>();
  return list != nullptr ? std::ranges::any_of(list->items, needs_planes)
                         : value.is<Complex>() || value.is<Packed>();
}

Value operate_on_planes(std::string_view symbol, const Value& left, const Value* right,
                        Context& context) {
  const Value a = numeric_from(left, context);
  if (right == nullptr) {
    return on_parts(
        a, [&](const Value& part) { return apply_operator(symbol, part, context); }, context);
  }
  const Value b = numeric_from(*right, context);
  if (!a.is<Complex>() && !b.is<Complex>()) return apply_operator(symbol, a, b, context);
  return complex_operation(symbol, a, b, context);
}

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
  if (has_rule && rule->second.kind == ComplexRule::Kind::moves && is_half(given[first])) {
    const Value bits =
        function.lower(given.with({{first, Value{Array{given[first].as<Packed>()->array}}}}));
    return {Packed{DType::float16, to_array(bits, context)}};
  }
  Call::Arguments wide;
  bool is_complex_call = false;
  for (const auto& [name, value] : given.arguments()) {
    wide[name] = without_halves(value, context);
    is_complex_call |= holds_complex(value);
  }
  const Call call = given.with(std::move(wide));
  if (!is_complex_call) return function.lower(call);
  if (function.name() == "var" || function.name() == "std") return spread_of_parts(function, call);
  if (function.name() == "pad" && call["mode"].is<std::string>() &&
      (call["mode"].as<std::string>()->ends_with("imum") ||
       *call["mode"].as<std::string>() == "median")) {
    throw invalid("complex numbers have no order, so this mode does not take them");
  }
  return has_rule ? lower_by_rule(function, rule->second, call) : function.lower(call);
}

Family complex_family() {
  const auto casting = [](DType dtype, std::string help) {
    return Function{
        fmt::format("{}(x)", name_of(dtype)), std::move(help),
        [dtype](const Call& call) { return cast_value(call["x"], dtype, call.context()); }};
  };
  const auto conjugate = [](const Call& call) {
    Context& context = call.context();
    Value z = numeric_from(call["x"], context);
    if (!z.is<Complex>()) return z;
    return make_complex(real_of(z), apply_operator("-", part_of(z, 1, context), context), context);
  };
  const auto part = [](std::size_t which) {
    return [which](const Call& call) {
      return part_of(numeric_from(call["val"], call.context()), which, call.context());
    };
  };
  return {
      "Complex numbers and float16",
      "`2j` is an imaginary number, and `z.real` and `z.imag` are the parts of `z`. Complex "
      "numbers "
      "take `+ - * / ** @ == !=`, indices, the functions that move elements, sums, means and "
      "variances, the weighted filters, and `abs sign square sqrt exp log sin cos tan sinh cosh "
      "tanh`. What needs an order, such as `max`, refuses them.",
      {
          casting(DType::float16,
                  "About 3 digits, up to 65504. It stays float16 through indices and the functions "
                  "that move elements; all else computes with it as float32."),
          casting(DType::complex64, "Two float32 parts."),
          casting(DType::complex128, "Two float64 parts."),
          {"real(val)", "The real part.", part(0)},
          {"imag(val)", "The imaginary part; 0 for a real number.", part(1)},
          {"conj(x)", "With the imaginary part negated.", conjugate},
          {"angle(z, deg=False)", "The phase, from -pi to pi, or in degrees.",
           [](const Call& call) {
             return expand(call.flag("deg") ? "arctan2(imag(z), real(z)) * (180 / pi)"
                                            : "arctan2(imag(z), real(z))",
                           {{"z", call["z"]}}, call.context());
           }},
      }};
}

}  // namespace flowrun::ops
