#include "core/dtype.hpp"

#include "core/text.hpp"

namespace flowrun {

std::string_view name_of(DType type) {
  static constexpr std::array<std::string_view, all_dtypes.size()> names{
      "bool",   "int8",   "int16",  "int32",   "int64",  "uint8",
      "uint16", "uint32", "uint64", "float32", "float64"};
  return names.at(static_cast<std::size_t>(type));
}

std::optional<DType> dtype_named(std::string_view name) {
  const std::string wanted = lowercase(name);
  for (const DType type : all_dtypes) {
    if (name_of(type) == wanted) return type;
  }
  return std::nullopt;
}

}  // namespace flowrun
