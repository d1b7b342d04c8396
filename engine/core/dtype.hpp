// The eleven element types.
#pragma once

#include <flowrun/plugin.h>

#include <array>
#include <cstdint>
#include <flowrun/traits.hpp>
#include <optional>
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
};

inline constexpr std::array all_dtypes{DType::boolean, DType::int8,    DType::int16,  DType::int32,
                                       DType::int64,   DType::uint8,   DType::uint16, DType::uint32,
                                       DType::uint64,  DType::float32, DType::float64};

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
  }
  return action(double{});
}

/// Bytes per element.
constexpr std::int64_t size_of(DType type) { return traits_of(type).bytes; }

/// NumPy's name: "bool", "uint16", "float32".
constexpr std::string_view name_of(DType type) { return traits_of(type).name; }

/// The type of that name, in any letter case.
std::optional<DType> dtype_named(std::string_view name);

}  // namespace flowrun
