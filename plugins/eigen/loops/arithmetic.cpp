// Loops for comparisons and bits, for integer arithmetic, and for finding where that overflows.
#include "loops/elementwise.hpp"
#include "loops/integers.hpp"

namespace flowrun::eigen::LEVEL {
namespace {

template <class T>
T least_of(T a, T b) {
  return lesser(a, b);
}
template <class T>
T greatest_of(T a, T b) {
  return greater(a, b);
}
template <class T>
Bool is_less(T a, T b) {
  return a < b;
}
template <class T>
Bool is_less_or_equal(T a, T b) {
  return a <= b;
}
template <class T>
Bool is_equal(T a, T b) {
  return a == b;
}
template <class T>
Bool is_unequal(T a, T b) {
  return a != b;
}

template <class T>
T bit_and(T a, T b) {
  return a & b;
}
template <class T>
T bit_or(T a, T b) {
  return a | b;
}
template <class T>
T bit_xor(T a, T b) {
  return a ^ b;
}
template <class T>
T bit_not(T a) {
  return static_cast<T>(~a);
}
Bool logical_not(Bool a) { return a ^ 1; }

template <class T>
T shift_left(T a, T b) {
  const auto shifted = static_cast<T>(static_cast<Promoted<T>>(a) << (b & (bit_count<T> - 1)));
  return b < bit_count<T> ? shifted : T{0};
}

template <class T>
T shift_right(T a, T b) {
  const bool inside = static_cast<Bits<T>>(b) < bit_count<T>;
  const auto shifted = static_cast<T>(a >> (inside ? static_cast<int>(b) : bit_count<T> - 1));
  return inside || std::is_signed_v<T> ? shifted : T{0};
}

template <class T>
T magnitude(T a) {
  return std::cmp_less(a, 0) ? wrapping_negate(a) : a;
}

template <class T>
T multiply_high(T a, T b) {
  using Wide = std::conditional_t<sizeof(T) == 8, __uint128_t, std::uint64_t>;
  return static_cast<T>(static_cast<Wide>(a) * b >> bit_count<T>);
}

template <class T>
T power_of(T a, T b) {
  return integer_power(a, b).value;
}

template <int Width, class T>
bool all_fit(const void* data, Count count) {
  constexpr std::uint64_t bias = std::is_signed_v<T> ? std::uint64_t{1} << Width : 0;
  const auto* values = static_cast<const std::uint64_t*>(data);
  std::uint64_t bits = 0;
  for (Count i = 0; i < count; ++i) bits |= values[i] + bias;
  return bits >> (std::is_signed_v<T> ? Width + 1 : Width) == 0;
}

/// Vector instructions neither divide 64-bit integers nor tell when their product overflows. But
/// most blocks hold no magnitude above 2^Width, and for those `Small` gives the same.
template <class T, auto Function, int Width, auto Small>
void small_or_any(void* out, const void* a, const void* b, const void* c, Count count) {
  if constexpr (sizeof(T) == 8) {
    if (all_fit<Width, T>(a, count) && all_fit<Width, T>(b, count)) {
      return binary<T, Small>(out, a, b, c, count);
    }
  }
  binary<T, Function>(out, a, b, c, count);
}

/// For magnitudes up to 2^50, which lie in the low bits of a float64 once `shift` is added.
template <class T>
T small_floor_divide(T a, T b) {
  constexpr double shift = 0x1.8p52;
  constexpr auto shift_bits = std::bit_cast<std::uint64_t>(shift);
  const auto real = [](std::uint64_t x) { return std::bit_cast<double>(x + shift_bits) - shift; };
  const double quotient = std::floor(real(a) / real(b));
  return b == 0 ? 0 : static_cast<T>(std::bit_cast<std::uint64_t>(quotient + shift) - shift_bits);
}

template <class T>
Bool never(T /*a*/, T /*b*/) {
  return 0;
}

template <class T>
Elementwise division_loop(flowrun_opcode opcode) {
  return opcode == FLOWRUN_OP_FLOORDIV ? small_or_any<T, floor_divide<T>, 50, small_floor_divide<T>>
                                       : small_or_any<T, floor_modulo<T, floor_divide<T>>, 50,
                                                      floor_modulo<T, small_floor_divide<T>>>;
}

template <class T>
Elementwise integer_loop(flowrun_opcode opcode, Form form) {
  using U = Bits<T>;
  switch (opcode) {
    case FLOWRUN_OP_ADD: return arrays_or_scalar_b<U, wrapping_add<U>>(form);
    case FLOWRUN_OP_SUB: return any_form<U, wrapping_subtract<U>>(form);
    case FLOWRUN_OP_MUL: return arrays_or_scalar_b<U, wrapping_multiply<U>>(form);
    case FLOWRUN_OP_FLOORDIV:
    case FLOWRUN_OP_MOD: return form == Form::arrays ? division_loop<T>(opcode) : nullptr;
    case FLOWRUN_OP_POW: return arrays_only<T, power_of<T>>(form);
    case FLOWRUN_OP_NEG: return unary<U, wrapping_negate<U>>;
    case FLOWRUN_OP_ABS: return unary<T, magnitude<T>>;
    case FLOWRUN_OP_MULHI: return arrays_only<U, multiply_high<U>>(form);
    case FLOWRUN_OP_AND: return arrays_or_scalar_b<U, bit_and<U>>(form);
    case FLOWRUN_OP_OR: return arrays_only<U, bit_or<U>>(form);
    case FLOWRUN_OP_XOR: return arrays_only<U, bit_xor<U>>(form);
    case FLOWRUN_OP_NOT: return unary<U, bit_not<U>>;
    case FLOWRUN_OP_SHL: return arrays_or_scalar_b<U, shift_left<U>>(form);
    case FLOWRUN_OP_SHR: return arrays_or_scalar_b<T, shift_right<T>>(form);
    default: return nullptr;
  }
}

template <class T>
Bool division_faults(T a, T b) {
  return (b == 0) | (std::is_signed_v<T> & (a == lowest<T>)&(b == static_cast<T>(-1)));
}
template <class T>
Bool divisor_is_zero(T /*a*/, T b) {
  return b == 0;
}
template <class T>
Bool power_faults(T a, T b) {
  return integer_power(a, b).overflows;
}
template <class T>
Bool negation_overflows(T a) {
  return std::is_signed_v<T> ? a == lowest<T> : a != 0;
}
template <class T>
Bool magnitude_overflows(T a) {
  return std::is_signed_v<T> && a == lowest<T>;
}

}  // namespace

Elementwise arithmetic_loop(Operation operation, Form form) {
  if (operation.opcode == FLOWRUN_OP_NOT && operation.dtype == FLOWRUN_BOOL) {
    return unary<Bool, logical_not>;
  }
  return with_element(operation.operand, [&]<class T>(T) -> Elementwise {
    using W = Wrapping<T>;
    switch (operation.opcode) {
      case FLOWRUN_OP_MIN: return arrays_or_scalar_b<T, least_of<T>>(form);
      case FLOWRUN_OP_MAX: return arrays_or_scalar_b<T, greatest_of<T>>(form);
      case FLOWRUN_OP_LT: return any_form<T, is_less<T>>(form);
      case FLOWRUN_OP_LE: return any_form<T, is_less_or_equal<T>>(form);
      case FLOWRUN_OP_EQ: return arrays_or_scalar_b<W, is_equal<W>>(form);
      case FLOWRUN_OP_NE: return arrays_or_scalar_b<W, is_unequal<W>>(form);
      default: break;
    }
    if constexpr (Integer<T>) return integer_loop<T>(operation.opcode, form);
    return nullptr;
  });
}

Elementwise fault_loop(Operation operation, Form form) {
  return with_element(operation.operand, [&]<class T>(T) -> Elementwise {
    if constexpr (Integer<T>) {
      switch (operation.opcode) {
        case FLOWRUN_OP_ADD: return arrays_only<T, add_overflows<T>>(form);
        case FLOWRUN_OP_SUB: return arrays_only<T, subtract_overflows<T>>(form);
        case FLOWRUN_OP_MUL:
          return form == Form::arrays ? small_or_any<T, multiply_overflows<T>, 31, never<T>>
                                      : nullptr;
        case FLOWRUN_OP_FLOORDIV: return arrays_only<T, division_faults<T>>(form);
        case FLOWRUN_OP_MOD: return arrays_only<Bits<T>, divisor_is_zero<Bits<T>>>(form);
        case FLOWRUN_OP_POW: return arrays_only<T, power_faults<T>>(form);
        case FLOWRUN_OP_NEG: return unary<T, negation_overflows<T>>;
        case FLOWRUN_OP_ABS: return unary<T, magnitude_overflows<T>>;
        default: break;
      }
    }
    return nullptr;
  });
}

}  // namespace flowrun::eigen::LEVEL
