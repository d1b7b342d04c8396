#include "kernel/fenced_arrays.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "kernel/bits.hpp"

namespace flowrun::kernel {
namespace {

/// Wider than a padded work-group of float4 or a row of a large image; a multiple of any alignment.
constexpr std::int64_t fence_bytes = 32 << 10;
/// A loop's state needs two, or three where it keeps the pass before.
constexpr std::size_t most_kept = 4;
constexpr flowrun_scalar low_nibbles = 0x0F0F0F0F0F0F0F0F;

/// Every byte is 0xA_: no common integer, and a float so small that adding anything changes it.
/// Each array has its own, or copying from one fence to another would leave no trace.
flowrun_scalar fresh_paint() {
  static std::atomic<flowrun_scalar> count;
  return 0xA0A0A0A0A0A0A0A0 | (++count * 0x9779B97F4B7D1735 & low_nibbles);
}

}  // namespace

backend::DeviceArray FencedArrays::take() {
  auto free = std::ranges::find_if(
      arrays_, [](const Fenced& fenced) { return fenced.array.buffer.use_count() == 1; });
  if (free == arrays_.end()) {
    if (arrays_.size() == most_kept) {
      inspect(arrays_.front());
      arrays_.erase(arrays_.begin());
    }
    const std::int64_t fence = fence_bytes / size_of(type_.dtype);
    const auto whole = context_.allocate({type_.dtype, {type_.count() + 2 * fence}});
    free = arrays_.insert(arrays_.end(), {{type_, whole.buffer, fence}, fresh_paint()});
    paint(*free);
  }
  free->is_exposed = true;
  return free->array;
}

std::array<backend::DeviceArray, 2> FencedArrays::fences_of(const Fenced& fenced) const {
  const std::int64_t length = fenced.array.offset;
  return {bits_in(fenced.array, type_.count(), length), bits_in(fenced.array, -length, length)};
}

void FencedArrays::paint(const Fenced& fenced) {
  for (const auto& fence : fences_of(fenced)) {
    context_.fill(fence, cut_to(fenced.paint, type_.dtype));
  }
}

void FencedArrays::repaint() {
  for (Fenced& fenced : arrays_) {
    fenced.paint ^= low_nibbles;
    paint(fenced);
  }
}

void FencedArrays::inspect() {
  for (Fenced& fenced : arrays_) inspect(fenced);
}

void FencedArrays::inspect(Fenced& fenced) {
  if (!std::exchange(fenced.is_exposed, false)) return;
  for (const auto& fence : fences_of(fenced)) {
    visit_bits(context_.to_host(fence), [&](auto elements) {
      const auto is_broken = [paint = cut_to(fenced.paint, type_.dtype)](auto element) {
        return element != paint;
      };
      // Equal to itself one element on means all equal, and memcmp is the fastest way to ask.
      if (!is_broken(elements[0]) &&
          std::ranges::equal(elements.subspan(1), elements.first(elements.size() - 1))) {
        return;
      }
      const std::int64_t start = fence.offset - fenced.array.offset;
      const std::int64_t first = std::ranges::find_if(elements, is_broken) - elements.begin();
      const auto count = std::ranges::count_if(elements, is_broken);
      throw wrong(
          "the kernel writes out of bounds, {} of '{}' ({}, {} elements): at element {}{}; guard "
          "the "
          "index or check the range and the shape, and run with --sanitize to see the line",
          start < 0 ? "before the start" : "past the end", name_, to_text(type_), type_.count(),
          start + first, count > 1 ? fmt::format(" and {} more", count - 1) : "");
    });
  }
}

}  // namespace flowrun::kernel
