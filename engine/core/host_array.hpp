// Dense row-major arrays in host memory. Copies share their elements.
#pragma once

#include <span>

#include "core/host_memory.hpp"
#include "core/number.hpp"
#include "core/shape.hpp"

namespace flowrun {

class HostArray {
 public:
  HostArray() = default;
  /// With uninitialised elements.
  explicit HostArray(ArrayType type);
  /// Over part of a block; `offset` counts elements.
  HostArray(ArrayType type, HostBlock block, std::int64_t offset = 0);

  [[nodiscard]] const ArrayType& type() const { return type_; }
  [[nodiscard]] DType dtype() const { return type_.dtype; }
  [[nodiscard]] const Shape& shape() const { return type_.shape; }
  [[nodiscard]] const HostBlock& block() const { return block_; }
  [[nodiscard]] std::int64_t offset() const { return offset_; }
  [[nodiscard]] std::byte* data() const { return block_.get() + offset_ * size_of(dtype()); }

  template <class Element>
  [[nodiscard]] std::span<Element> elements() const {
    return {reinterpret_cast<Element*>(data()), static_cast<std::size_t>(type_.count())};
  }

  /// One element by its row-major position; too slow for whole arrays.
  [[nodiscard]] Number at(std::int64_t position) const;
  void set(std::int64_t position, const Number& value) const;

  /// Shares the elements where the slab is contiguous, and copies them otherwise.
  [[nodiscard]] HostArray slab(const Slab& slab) const;
  /// Overwrites a slab with a dense array of the slab's shape.
  void paste(const Slab& slab, const HostArray& part) const;

 private:
  ArrayType type_;
  HostBlock block_;
  std::int64_t offset_ = 0;
};

}  // namespace flowrun
