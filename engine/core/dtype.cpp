#include "core/dtype.hpp"

#include "core/text.hpp"

namespace flowrun {

std::optional<DType> dtype_named(std::string_view name) {
  const std::string wanted = lowercase(name);
  for (const DType type : all_dtypes) {
    if (name_of(type) == wanted) return type;
  }
  for (const DType type : packed_dtypes) {
    if (name_of(type) == wanted) return type;
  }
  return std::nullopt;
}

}  // namespace flowrun
