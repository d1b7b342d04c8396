// Raw binary files, which the job describes because they have no header.
#include <algorithm>

#include "core/text.hpp"
#include "formats/io/dense.hpp"

namespace flowrun::formats {
namespace {

bool is_big_endian(const InputSpec& spec) {
  const std::string order = lowercase(spec.endian.value_or("little"));
  if (order != "little" && order != "big") {
    throw invalid("`endian` is little or big, not '{}'", order);
  }
  return order == "big";
}

/// The shape with its -1 filled in. It must account for every byte, since nothing else would show
/// a wrong dtype or size.
Shape fitted_shape(const Shape& given, DType dtype, std::int64_t bytes, const std::string& path) {
  if (std::ranges::count(given, -1) > 1) {
    throw invalid("the shape {} has more than one -1", to_text(given));
  }
  Shape shape = given;
  const auto open_axis = std::ranges::find(shape, -1);
  if (open_axis != shape.end()) *open_axis = 1;
  require_valid(shape);
  const std::int64_t unit = element_count(shape) * size_of(dtype);
  const bool repeats = open_axis != shape.end();
  if (repeats ? unit == 0 || bytes % unit != 0 : bytes != unit) {
    throw unreadable(path,
                     "it has {} bytes after the offset, and {} takes {}{}; it is truncated, or "
                     "`dtype`, `shape` or `offset` is wrong",
                     bytes, to_text(ArrayType{dtype, given}), repeats ? "a multiple of " : "",
                     unit);
  }
  if (repeats) *open_axis = bytes / unit;
  return shape;
}

std::unique_ptr<Reader> open_raw(const std::string& path, const InputSpec& spec) {
  const InFile file(path);
  if (!spec.dtype) {
    throw invalid(
        "a raw file does not say what it holds; write {{file: {}, dtype: uint16, "
        "shape: [-1, 512, 512]}} with its dtype and shape",
        spec.path);
  }
  const std::int64_t offset = spec.offset.value_or(0);
  if (offset < 0 || offset > file.size()) {
    throw unreadable(path, "`offset` {} is outside its {} bytes", offset, file.size());
  }
  const Shape shape =
      fitted_shape(spec.shape.value_or(Shape{-1}), *spec.dtype, file.size() - offset, path);
  return dense_reader(path, {{*spec.dtype, is_big_endian(spec)}, shape, offset});
}

std::unique_ptr<Writer> create_raw(OutFile& file, const Parts& /*parts*/) {
  return dense_writer(file, {0});
}

}  // namespace

const Format& raw_format() {
  static constexpr Format format{.open = open_raw,
                                 .objection = no_objection,
                                 .create = create_raw,
                                 .writes_in_any_order = true};
  return format;
}

}  // namespace flowrun::formats
