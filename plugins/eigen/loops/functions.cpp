// Loops for float arithmetic and the functions of <math.h>.
//
// Eigen does what IEEE 754 rounds correctly, where its vectors and tails agree. Its other functions
// get special values wrong, so those come from glibc's vector library, tails included.
#include <cmath>
#include <functional>

#include "loops/eigen.hpp"
#include "loops/elementwise.hpp"

#if defined(__AVX512F__)
#define VECTOR_FLOATS "_ZGVeN16"
#define VECTOR_DOUBLES "_ZGVeN8"
#elif defined(__AVX2__)
#define VECTOR_FLOATS "_ZGVdN8"
#define VECTOR_DOUBLES "_ZGVdN4"
#elif defined(__x86_64__)
#define VECTOR_FLOATS "_ZGVbN4"
#define VECTOR_DOUBLES "_ZGVbN2"
#endif

// clang-format off
#define UNARY_FUNCTIONS(X)                                                                      \
  X(CBRT, cbrt) X(EXP, exp) X(EXP2, exp2) X(EXPM1, expm1) X(LOG, log) X(LOG2, log2)             \
  X(LOG10, log10) X(LOG1P, log1p) X(SIN, sin) X(COS, cos) X(TAN, tan) X(ASIN, asin)             \
  X(ACOS, acos) X(ATAN, atan) X(SINH, sinh) X(COSH, cosh) X(TANH, tanh) X(ERF, erf)
// clang-format on
#define BINARY_FUNCTIONS(X) X(POW, pow) X(ATAN2, atan2) X(HYPOT, hypot)

namespace flowrun::eigen::LEVEL {

#ifdef VECTOR_FLOATS
#define DECLARE_UNARY(OPCODE, name)                                           \
  Vector<float> libm_##name(Vector<float>) asm(VECTOR_FLOATS "v_" #name "f"); \
  Vector<double> libm_##name(Vector<double>) asm(VECTOR_DOUBLES "v_" #name);
#define DECLARE_BINARY(OPCODE, name)                                                          \
  Vector<float> libm_##name(Vector<float>, Vector<float>) asm(VECTOR_FLOATS "vv_" #name "f"); \
  Vector<double> libm_##name(Vector<double>, Vector<double>) asm(VECTOR_DOUBLES "vv_" #name);
UNARY_FUNCTIONS(DECLARE_UNARY)
BINARY_FUNCTIONS(DECLARE_BINARY)
#else
#define DEFINE_BY_LANE(OPCODE, name)                                                             \
  template <class V, class... More>                                                              \
  V libm_##name(V a, More... more) {                                                             \
    for (std::size_t i = 0; i < sizeof a / sizeof a[0]; ++i) a[i] = std::name(a[i], more[i]...); \
    return a;                                                                                    \
  }
UNARY_FUNCTIONS(DEFINE_BY_LANE)
BINARY_FUNCTIONS(DEFINE_BY_LANE)
#endif

namespace {

template <class T>
using Column = Eigen::Array<T, Eigen::Dynamic, 1>;

template <class T, bool IsScalar = false>
auto eigen_operand(const void* data, Count count) {
  const auto* values = static_cast<const T*>(data);
  if constexpr (IsScalar) {
    return *values;
  } else {
    return Eigen::Map<const Column<T>>(values, count);
  }
}

template <class T, class Operator, Form F>
void eigen_binary(void* out, const void* a, const void* b, const void* /*c*/, Count count) {
  Eigen::Map<Column<T>>(static_cast<T*>(out), count) =
      Operator{}(eigen_operand<T, F == Form::scalar_a>(a, count),
                 eigen_operand<T, F == Form::scalar_b>(b, count));
}

template <class T, class Operator>
Elementwise eigen_operator(Form form) {
  if (form == Form::scalar_a) return eigen_binary<T, Operator, Form::scalar_a>;
  if (form == Form::scalar_b) return eigen_binary<T, Operator, Form::scalar_b>;
  return eigen_binary<T, Operator, Form::arrays>;
}

template <class T>
void eigen_sqrt(void* out, const void* a, const void* /*b*/, const void* /*c*/, Count count) {
  Eigen::Map<Column<T>>(static_cast<T*>(out), count) = eigen_operand<T>(a, count).sqrt();
}

/// The last few values of an operand, in a vector whose other lanes are harmless.
template <class T>
Vector<T> padded(const T* values, Count count) {
  Vector<T> vector = splat<T>(0.5);
  std::memcpy(&vector, values, count * sizeof(T));
  return vector;
}

template <class T, class Function, class... Operand>
[[gnu::noinline]] void by_vector(T* out, Count count, Function function, const Operand*... from) {
  Count i = 0;
  for (; i + lanes_of<T> <= count; i += lanes_of<T>) store(out + i, function(load<T>(from + i)...));
  if (i == count) return;
  const Vector<T> tail = function(padded(from + i, count - i)...);
  std::memcpy(out + i, &tail, (count - i) * sizeof(T));
}

template <class T, Vector<T> (*Function)(Vector<T>)>
void libm_unary(void* out, const void* a, const void* /*b*/, const void* /*c*/, Count count) {
  by_vector(static_cast<T*>(out), count, Function, static_cast<const T*>(a));
}

template <class T, Vector<T> (*Function)(Vector<T>, Vector<T>)>
void libm_binary(void* out, const void* a, const void* b, const void* /*c*/, Count count) {
  by_vector(static_cast<T*>(out), count, Function, static_cast<const T*>(a),
            static_cast<const T*>(b));
}

/// To the power Halves / 2, by one root and a few products. As for C's pow, -0 counts as 0, and
/// -inf as inf.
template <class T, int Halves>
T half_power(T a) {
  const T base = a == lowest<T> ? highest<T> : a + 0;
  const T factor = Halves < 0 ? 1 / std::sqrt(base) : base;
  T power = Halves < 0 ? factor : std::sqrt(base);
  for (int k = 0; k < (Halves < 0 ? -Halves - 1 : Halves / 2); ++k) power *= factor;
  return power;
}

template <class T>
void power_by_scalar(void* out, const void* a, const void* b, const void* c, Count count) {
  const T exponent = *static_cast<const T*>(b);
  if (exponent == -2.5) return unary<T, half_power<T, -5>>(out, a, b, c, count);
  if (exponent == -1.5) return unary<T, half_power<T, -3>>(out, a, b, c, count);
  if (exponent == -0.5) return unary<T, half_power<T, -1>>(out, a, b, c, count);
  if (exponent == 1.5) return unary<T, half_power<T, 3>>(out, a, b, c, count);
  if (exponent == 2.5) return unary<T, half_power<T, 5>>(out, a, b, c, count);
  const auto power = [&](Vector<T> base) { return libm_pow(base, splat(exponent)); };
  by_vector(static_cast<T*>(out), count, power, static_cast<const T*>(a));
}

/// C's fmod, which takes a step per bit of the quotient. One fused step is as exact, if that fits.
template <class T>
T truncated_remainder(T a, T b) {
  const T quotient = std::trunc(a / b);
  if (!(std::abs(quotient) < T{0x1p22}) || std::isinf(b)) return std::fmod(a, b);
  const T rest = std::fma(-quotient, b, a);
  const bool rounded_up = rest != 0 && (rest < 0) != (a < 0);
  return rounded_up ? rest + std::copysign(b, a) : rest;
}

template <class T>
T float_modulo(T a, T b) {
  const T rest = truncated_remainder(a, b);
  if (rest == 0) return std::copysign(T{0}, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T>
T float_floor_divide(T a, T b) {
  if (b == 0) return a / b;
  const T rest = truncated_remainder(a, b);
  const T quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  if (quotient == 0) return std::copysign(T{0}, a / b);
  const T floored = std::floor(quotient);
  return quotient - floored > T{0.5} ? floored + 1 : floored;
}

// Not Eigen's, whose negation of 0.0 is 0.0.
template <class T>
T negated(T a) {
  return -a;
}
template <class T>
T absolute(T a) {
  return std::abs(a);
}
template <class T>
T rounded_down(T a) {
  return std::floor(a);
}
template <class T>
T rounded_up(T a) {
  return std::ceil(a);
}
template <class T>
T rounded_to_zero(T a) {
  return std::trunc(a);
}
template <class T>
T rounded_to_even(T a) {
  return std::nearbyint(a);
}

// clang-format off
#define UNARY_CASE(OPCODE, name) \
  case FLOWRUN_OP_##OPCODE: return libm_unary<T, libm_##name>;
#define BINARY_CASE(OPCODE, name) \
  case FLOWRUN_OP_##OPCODE: return form == Form::arrays ? libm_binary<T, libm_##name> : nullptr;
// clang-format on

template <class T>
Elementwise float_loop(flowrun_opcode opcode, Form form) {
  if (opcode == FLOWRUN_OP_POW && form == Form::scalar_b) return power_by_scalar<T>;
  switch (opcode) {
    case FLOWRUN_OP_ADD: return eigen_operator<T, std::plus<>>(form);
    case FLOWRUN_OP_SUB: return eigen_operator<T, std::minus<>>(form);
    case FLOWRUN_OP_MUL: return eigen_operator<T, std::multiplies<>>(form);
    case FLOWRUN_OP_DIV: return eigen_operator<T, std::divides<>>(form);
    case FLOWRUN_OP_SQRT: return eigen_sqrt<T>;
    case FLOWRUN_OP_FLOORDIV: return arrays_only<T, float_floor_divide<T>>(form);
    case FLOWRUN_OP_MOD: return arrays_only<T, float_modulo<T>>(form);
    case FLOWRUN_OP_NEG: return unary<T, negated<T>>;
    case FLOWRUN_OP_ABS: return unary<T, absolute<T>>;
    case FLOWRUN_OP_FLOOR: return unary<T, rounded_down<T>>;
    case FLOWRUN_OP_CEIL: return unary<T, rounded_up<T>>;
    case FLOWRUN_OP_TRUNC: return unary<T, rounded_to_zero<T>>;
    case FLOWRUN_OP_RINT:
      return unary<T, rounded_to_even<T>>;
      UNARY_FUNCTIONS(UNARY_CASE)
      BINARY_FUNCTIONS(BINARY_CASE)
    default: return nullptr;
  }
}

}  // namespace

Elementwise function_loop(Operation operation, Form form) {
  if (operation.operand == FLOWRUN_FLOAT32) return float_loop<float>(operation.opcode, form);
  if (operation.operand == FLOWRUN_FLOAT64) return float_loop<double>(operation.opcode, form);
  return nullptr;
}

}  // namespace flowrun::eigen::LEVEL
