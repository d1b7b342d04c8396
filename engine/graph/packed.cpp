#include "graph/packed.hpp"

#include "ops/functions/complex.hpp"

namespace flowrun::graph {
namespace {

HostArray with_type(const HostArray& array, ArrayType type) {
  return {std::move(type), HostBlock(array.block(), array.data())};
}

HostArray as_unpacked(const HostArray& array, DType dtype) {
  Shape shape = array.shape();
  if (is_complex(dtype)) shape.pop_back();
  return is_computed(dtype) ? array : with_type(array, {dtype, std::move(shape)});
}

class PackedSource final : public ArraySource {
 public:
  explicit PackedSource(std::shared_ptr<const ArraySource> source)
      : source_(std::move(source)), type_(ops::packed_type(source_->type())) {}

  [[nodiscard]] const ArrayType& type() const override { return type_; }
  [[nodiscard]] bool is_file_stack() const override { return source_->is_file_stack(); }

  void read(const Slab& slab, const HostArray& into) const override {
    const ArrayType& whole = source_->type();
    if (!is_complex(whole.dtype) || slab.axis < whole.shape.size()) {
      return source_->read(slab, as_unpacked(into, whole.dtype));
    }
    // The slab is one of the parts, or both, of every element.
    constexpr std::int64_t piece_elements = 1 << 18;
    const std::int64_t rows = whole_slab(whole.shape).count;
    const std::int64_t row = whole.count() / std::max<std::int64_t>(rows, 1);
    for (std::int64_t first = 0, count = 0; first < rows && row > 0; first += count) {
      count = std::min(rows - first, piece_elements / row + 1);
      const HostArray piece({whole.dtype, slab_shape(whole.shape, {0, first, count})});
      source_->read({0, first, count}, piece);
      const HostArray part = as_packed(piece).slab(slab);
      std::copy_n(part.data(), part.type().bytes(),
                  into.data() + first * part.type().bytes() / count);
    }
  }

 private:
  std::shared_ptr<const ArraySource> source_;
  ArrayType type_;
};

}  // namespace

HostArray as_packed(const HostArray& array) {
  return is_computed(array.dtype()) ? array : with_type(array, ops::packed_type(array.type()));
}

std::shared_ptr<const ArraySource> as_packed(std::shared_ptr<const ArraySource> source) {
  if (is_computed(source->type().dtype)) return source;
  return std::make_shared<const PackedSource>(std::move(source));
}

void UnpackingSink::take(std::int64_t first_row, std::span<const HostArray> rows) {
  std::vector<HostArray> arrays;
  for (const HostArray& array : rows) arrays.push_back(as_unpacked(array, dtypes_[arrays.size()]));
  next_.take(first_row, arrays);
}

}  // namespace flowrun::graph
