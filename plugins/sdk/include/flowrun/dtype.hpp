// The ABI's element types, and the C++ types that stand for them.
#pragma once

#include <flowrun/plugin.h>

#include <cstring>
#include <flowrun/status.hpp>
#include <flowrun/traits.hpp>
#include <string>
#include <type_traits>

namespace flowrun::sdk {

constexpr bool is_float(flowrun_dtype dtype) { return dtype_traits(dtype).kind == DTypeKind::real; }
constexpr bool is_signed_integer(flowrun_dtype dtype) {
  return dtype_traits(dtype).kind == DTypeKind::signed_integer;
}
constexpr bool is_unsigned_integer(flowrun_dtype dtype) {
  return dtype_traits(dtype).kind == DTypeKind::unsigned_integer;
}
constexpr bool is_integer(flowrun_dtype dtype) {
  return is_signed_integer(dtype) || is_unsigned_integer(dtype);
}

// Refuses a dtype that is newer than this header.
inline void require_known(flowrun_dtype dtype) {
  if (dtype_traits(dtype).name.empty())
    throw Refused("dtype " + std::to_string(dtype) + " is unknown here");
}

// Calls `action` with a zero of the dtype's C++ type: with_type(dtype, []<class T>(T) { ... }).
template <class Action>
decltype(auto) with_type(flowrun_dtype dtype, const Action& action) {
  require_known(dtype);
  switch (dtype) {
    case FLOWRUN_BOOL: return action(bool{});
    case FLOWRUN_INT8: return action(int8_t{});
    case FLOWRUN_INT16: return action(int16_t{});
    case FLOWRUN_INT32: return action(int32_t{});
    case FLOWRUN_INT64: return action(int64_t{});
    case FLOWRUN_UINT8: return action(uint8_t{});
    case FLOWRUN_UINT16: return action(uint16_t{});
    case FLOWRUN_UINT32: return action(uint32_t{});
    case FLOWRUN_UINT64: return action(uint64_t{});
    case FLOWRUN_FLOAT32: return action(float{});
    default: return action(double{});
  }
}

// In bytes.
inline size_t size_of(flowrun_dtype dtype) {
  require_known(dtype);
  return dtype_traits(dtype).bytes;
}

// NumPy's name, such as "float32".
inline std::string name_of(flowrun_dtype dtype) {
  require_known(dtype);
  return std::string(dtype_traits(dtype).name);
}

template <class T>
flowrun_scalar to_scalar(T value) {
  flowrun_scalar scalar = 0;
  std::memcpy(&scalar, &value, sizeof value);
  return scalar;
}

template <class T>
T from_scalar(flowrun_scalar scalar) {
  T value;
  std::memcpy(&value, &scalar, sizeof value);
  return value;
}

}  // namespace flowrun::sdk
