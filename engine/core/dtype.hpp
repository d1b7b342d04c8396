// The element types.
#pragma once

#include <flowrun/plugin.h>

#include <array>
#include <cstdint>
#include <flowrun/traits.hpp>
#include <optional>
#include <stdexcept>
#include <string_view>

namespace flowrun {

enum class DType : std::uint8_t {
  boolean = FLOWRUN_BOOL,
  int8 = FLOWRUN_INT8,
  int16 = FLOWRUN_INT16,
  int32 = FLOWRUN_INT32,
  int64 = FLOWRUN_INT64,
  uint8 = FLOWRUN_UINT8,
  uint16 = FLOWRUN_UINT16,
  uint32 = FLOWRUN_UINT32,
  uint64 = FLOWRUN_UINT64,
  float32 = FLOWRUN_FLOAT32,
  float64 = FLOWRUN_FLOAT64,
  // Jobs and files have these, but no array of a graph does: see ops/functions/complex.hpp.
  float16 = 0x80,
  complex64,
  complex128,
};

/// Those that backends compute with.
inline constexpr std::array all_dtypes{DType::boolean, DType::int8,    DType::int16,  DType::int32,
                                       DType::int64,   DType::uint8,   DType::uint16, DType::uint32,
                                       DType::uint64,  DType::float32, DType::float64};

inline constexpr std::array packed_dtypes{DType::float16, DType::complex64, DType::complex128};

constexpr bool is_complex(DType type) {
  return type == DType::complex64 || type == DType::complex128;
}
constexpr bool is_computed(DType type) { return type != DType::float16 && !is_complex(type); }
/// Of a complex number's parts. Any other dtype is its own.
constexpr DType part_dtype(DType type) {
  return !is_complex(type) ? type : type == DType::complex64 ? DType::float32 : DType::float64;
}
constexpr DType complex_dtype(DType part) {
  return part == DType::float32 ? DType::complex64 : DType::complex128;
}

/// Empty for a dtype that is not computed with, so that none of the tests below holds of it.
constexpr const sdk::DTypeTraits& traits_of(DType type) {
  return sdk::dtype_traits(static_cast<flowrun_dtype>(type));
}
constexpr bool is_float(DType type) { return traits_of(type).kind == sdk::DTypeKind::real; }
constexpr bool is_signed(DType type) {
  return traits_of(type).kind == sdk::DTypeKind::signed_integer;
}
constexpr bool is_unsigned(DType type) {
  return traits_of(type).kind == sdk::DTypeKind::unsigned_integer;
}
constexpr bool is_integer(DType type) { return is_signed(type) || is_unsigned(type); }

/// Calls `action` with a zero of the C++ type that holds `type`.
template <class Action>
constexpr decltype(auto) visit_dtype(DType type, Action&& action) {
  switch (type) {
    case DType::boolean: return action(bool{});
    case DType::int8: return action(std::int8_t{});
    case DType::int16: return action(std::int16_t{});
    case DType::int32: return action(std::int32_t{});
    case DType::int64: return action(std::int64_t{});
    case DType::uint8: return action(std::uint8_t{});
    case DType::uint16: return action(std::uint16_t{});
    case DType::uint32: return action(std::uint32_t{});
    case DType::uint64: return action(std::uint64_t{});
    case DType::float32: return action(float{});
    case DType::float64: break;
    default: throw std::logic_error("a dtype has no C++ type");
  }
  return action(double{});
}

/// Bytes per element.
constexpr std::int64_t size_of(DType type) {
  if (type == DType::float16) return 2;
  return std::int64_t{is_complex(type) ? 2 : 1} * traits_of(part_dtype(type)).bytes;
}

/// NumPy's name: "bool", "uint16", "float32".
constexpr std::string_view name_of(DType type) {
  if (is_computed(type)) return traits_of(type).name;
  return type == DType::float16 ? "float16" : type == DType::complex64 ? "complex64" : "complex128";
}

/// The type of that name, in any letter case.
std::optional<DType> dtype_named(std::string_view name);

}  // namespace flowrun
