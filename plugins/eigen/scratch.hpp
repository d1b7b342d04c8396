// Working memory, and the arrays that a launch binds.
#pragma once

#include <sys/mman.h>

#include <bit>
#include <cstdlib>
#include <flowrun/dtype.hpp>
#include <memory>
#include <new>

#include "loops.hpp"

namespace flowrun::eigen {

inline Count width_of(flowrun_dtype dtype) { return static_cast<Count>(sdk::size_of(dtype)); }

/// The unsigned dtype that is `width` bytes wide.
inline flowrun_dtype unsigned_of(Count width) {
  return FLOWRUN_UINT8 + std::countr_zero(static_cast<std::uint64_t>(width));
}

inline std::byte* bound(const flowrun_launch& launch, std::uint32_t slot, Count width) {
  const flowrun_binding& binding = launch.bindings[slot];
  return static_cast<std::byte*>(binding.buffer) + binding.offset * width;
}

template <class Element>
Element* elements_of(const flowrun_launch& launch, std::uint32_t slot) {
  return reinterpret_cast<Element*>(bound(launch, slot, sizeof(Element)));
}

/// Uninitialised bytes that begin a cache line, with room for loops that overrun.
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(Count bytes) { reserve(bytes); }

  /// Growing forgets the contents.
  std::byte* reserve(Count bytes) {
    if (data_ && bytes <= size_) return data();
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    const auto size = static_cast<std::size_t>(bytes + overrun_bytes);
    const bool huge = size >= 2 * huge_page;
    void* block = nullptr;
    data_.reset();
    if (posix_memalign(&block, huge ? huge_page : 64, size) != 0) throw std::bad_alloc();
    if (huge) madvise(block, size, MADV_HUGEPAGE);
    data_.reset(static_cast<std::byte*>(block));
    size_ = bytes;
    return data();
  }

  [[nodiscard]] std::byte* data() const { return data_.get(); }

 private:
  struct Free {
    void operator()(std::byte* block) const { std::free(block); }
  };
  std::unique_ptr<std::byte, Free> data_;
  Count size_ = 0;
};

}  // namespace flowrun::eigen
