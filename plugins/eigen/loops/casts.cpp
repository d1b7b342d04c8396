// Loops that convert between dtypes, and that find the values which a conversion cannot keep.
#include <cmath>

#include "loops/elementwise.hpp"

namespace flowrun::eigen::LEVEL {
namespace {

template <class From, class To>
To converted(From value) {
  return static_cast<To>(value);
}

template <class From>
Bool is_nonzero(From value) {
  return value != 0;
}

template <Float From, class To>
To clamped_and_wrapped(From value) {
  constexpr auto limit = static_cast<From>(0x1p63);
  if (is_nan(value)) return 0;
  if (value < -limit) return static_cast<To>(lowest<std::int64_t>);
  if (value < limit) return static_cast<To>(static_cast<std::int64_t>(value));
  if (std::is_same_v<To, std::uint64_t> && value < 2 * limit) return static_cast<To>(value);
  return static_cast<To>(highest<std::int64_t>);
}

template <Float From, class To>
To through_int32(From value) {
  return static_cast<To>(static_cast<std::int32_t>(value));
}

/// Vector instructions convert only to int32, which is enough for nearly every block.
template <Float From, class To>
void truncate_floats(void* out, const void* a, const void* b, const void* c, Count count) {
  const auto* values = static_cast<const From*>(a);
  Bits<From> large = 0;
  for (Count i = 0; i < count; ++i)
    large |= std::abs(values[i]) < From{0x1p31} ? 0 : ~Bits<From>{0};
  if (large == 0) return unary<From, through_int32<From, To>>(out, a, b, c, count);
  unary<From, clamped_and_wrapped<From, To>>(out, a, b, c, count);
}

/// The same holds from 64-bit integers to floats.
template <Integer From, Float To>
void round_wide_integers(void* out, const void* a, const void* b, const void* c, Count count) {
  const auto* values = static_cast<const std::uint64_t*>(a);
  constexpr std::uint64_t bias = std::is_signed_v<From> ? std::uint64_t{1} << 31 : 0;
  std::uint64_t bits = 0;
  for (Count i = 0; i < count; ++i) bits |= values[i] + bias;
  if (bits >> (std::is_signed_v<From> ? 32 : 31) != 0) {
    return unary<From, converted<From, To>>(out, a, b, c, count);
  }
  auto* to = static_cast<To*>(out);
  INDEPENDENT
  for (Count i = 0; i < count; ++i) to[i] = static_cast<To>(static_cast<std::int32_t>(values[i]));
}

template <class From, class To>
Bool does_not_fit(From value) {
  if constexpr (Float<From>) {
    // Both bounds are exact: zero or a power of two.
    constexpr auto low = static_cast<From>(lowest<To>);
    constexpr To half = highest<To> / 2 + 1;
    constexpr From beyond = static_cast<From>(half) * 2;
    return !((value - low > -1) & (value < beyond));
  } else {
    constexpr From low = std::in_range<From>(lowest<To>) ? lowest<To> : lowest<From>;
    constexpr From high = std::in_range<From>(highest<To>) ? highest<To> : highest<From>;
    return (value < low) | (value > high);
  }
}

template <class From, class To>
Elementwise conversion() {
  if constexpr (Float<From> && Integer<To>) {
    return truncate_floats<From, std::conditional_t<sizeof(To) == 8, To, Bits<To>>>;
  } else if constexpr (Integer<From> && Float<To> && sizeof(From) == 8) {
    return round_wide_integers<From, To>;
  } else if constexpr (Integer<From> && Integer<To> && sizeof(To) <= sizeof(From)) {
    return unary<Bits<From>, converted<Bits<From>, Bits<To>>>;
  } else {
    return unary<From, converted<From, Wrapping<To>>>;
  }
}

}  // namespace

Elementwise cast_loop(Operation operation) {
  return with_element(operation.operand, [&]<class From>(From) -> Elementwise {
    if (operation.dtype == FLOWRUN_BOOL) return unary<Wrapping<From>, is_nonzero<Wrapping<From>>>;
    return with_element(operation.dtype, [&]<class To>(To) -> Elementwise {
      if (!operation.fault) return conversion<From, To>();
      if constexpr (Integer<To>) return unary<From, does_not_fit<From, To>>;
      return nullptr;
    });
  });
}

}  // namespace flowrun::eigen::LEVEL
