// Complex and float16 values: their casts and their operators.
#include "ops/functions/complex.hpp"

#include <algorithm>
#include <cmath>

#include "ops/functions/families.hpp"
#include "ops/functions/operators.hpp"
#include "ops/lowering/body.hpp"
#include "ops/lowering/promotion.hpp"

namespace flowrun::ops {
namespace {

/// With each item of its lists replaced.
Value with_items(const Value& value, const std::function<Value(const Value&)>& replace) {
  if (!value.is<List>()) return replace(value);
  List list = *value.as<List>();
  for (Value& item : list.items) item = with_items(item, replace);
  return {std::move(list)};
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

Value product_of_parts(const Parts& a, const Parts& b, const Bilinear& multiply, Context& context) {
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

}  // namespace

bool is_half(const Value& value) {
  return value.is<Packed>() && value.as<Packed>()->dtype == DType::float16;
}

bool holds_complex(const Value& value) {
  const auto* list = value.as<List>();
  return list != nullptr ? std::ranges::any_of(list->items, holds_complex) : value.is<Complex>();
}

Value without_halves(const Value& value, Context& context) {
  return with_items(value, [&](const Value& item) {
    return is_half(item) ? Value{Array{widened(*item.as<Packed>(), context)}} : item;
  });
}

Value part_of(const Value& value, std::size_t part, Context& context) {
  return with_items(value, [&](const Value& item) -> Value {
    if (const auto* complex = item.as<Complex>()) return complex->parts[part];
    if (part == 0) return item;
    if (item.is<Array>()) return {Array{filled(type_of(item, context), Integer{0}, context)}};
    return is_weak(item) ? Value{Number{0.0}} : item;
  });
}

Value complex_product(const Value& a, const Value& b, const Bilinear& multiply, Context& context) {
  return product_of_parts(Parts(a), Parts(b), multiply, context);
}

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
    planes.parts.push_back(value_of(plane, context));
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
      "numbers take `+ - * / ** @ == !=`, indices, the functions that move elements, sums, "
      "products, means and variances, the weighted filters, and `abs sign square sqrt exp log sin "
      "cos tan sinh cosh tanh`. What needs an order, such as `max`, refuses them.",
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
