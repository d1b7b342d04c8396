#include "core/host_array.hpp"

namespace flowrun {
namespace {

/// Calls `move(byte offset in the whole, byte offset in the slab, bytes)` for each contiguous run.
template <class Move>
void for_each_run(const ArrayType& type, const Slab& slab, Move move) {
  const Shape parts = around_axis(type.shape, slab.axis);
  const std::int64_t step = parts[2] * size_of(type.dtype);
  for (std::int64_t outer = 0; outer < parts[0]; ++outer) {
    move((outer * parts[1] + slab.start) * step, outer * slab.count * step,
         static_cast<std::size_t>(slab.count * step));
  }
}

}  // namespace

HostArray::HostArray(ArrayType type)
    : type_(std::move(type)), block_(allocate_host(type_.bytes())) {}

HostArray::HostArray(ArrayType type, HostBlock block, std::int64_t offset)
    : type_(std::move(type)), block_(std::move(block)), offset_(offset) {}

Number HostArray::at(std::int64_t position) const {
  flowrun_scalar bits = 0;
  const std::int64_t width = size_of(dtype());
  std::memcpy(&bits, data() + position * width, static_cast<std::size_t>(width));
  return number_from(bits, dtype());
}

void HostArray::set(std::int64_t position, const Number& value) const {
  const flowrun_scalar bits = cast_to(value, dtype());
  const std::int64_t width = size_of(dtype());
  std::memcpy(data() + position * width, &bits, static_cast<std::size_t>(width));
}

HostArray HostArray::slab(const Slab& slab) const {
  ArrayType part_type{dtype(), slab_shape(shape(), slab)};
  const Shape parts = around_axis(shape(), slab.axis);
  if (parts[0] == 1 || slab.count == parts[1]) {
    return {std::move(part_type), block_, offset_ + slab.start * parts[2]};
  }
  HostArray part(std::move(part_type));
  for_each_run(type_, slab, [&](std::int64_t in_whole, std::int64_t in_part, std::size_t bytes) {
    std::memcpy(part.data() + in_part, data() + in_whole, bytes);
  });
  return part;
}

void HostArray::paste(const Slab& slab, const HostArray& part) const {
  for_each_run(type_, slab, [&](std::int64_t in_whole, std::int64_t in_part, std::size_t bytes) {
    std::memcpy(data() + in_whole, part.data() + in_part, bytes);
  });
}

}  // namespace flowrun
