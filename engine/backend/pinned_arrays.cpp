#include "backend/pinned_arrays.hpp"

namespace flowrun::backend {

PinnedArrays::PinnedArrays(const Plugin& plugin, flowrun_context* context)
    : calls_(
          static_cast<const flowrun_pinned_extension*>(plugin.extension(FLOWRUN_PINNED_EXTENSION))),
      context_(context) {}

void PinnedArrays::allow(std::int64_t bytes) {
  allowed_ = calls_ == nullptr ? 0 : bytes;
  if (bytes != 0) return;
  for (const Buffer& block : pool_->shrink_to(0)) calls_->free(context_, block.handle);
}

HostArray PinnedArrays::allocate(const ArrayType& type) {
  constexpr std::int64_t smallest = 64 << 10;
  const std::int64_t bytes = type.bytes();
  std::shared_ptr<Buffer> block = pool_->reuse(bytes);
  if (!block && bytes >= smallest && bytes <= allowed_) {
    allowed_ -= bytes;
    if (void* host = calls_->allocate(context_, static_cast<std::uint64_t>(bytes))) {
      block = pool_->lend({.handle = host, .bytes = bytes}, true);
    }
  }
  if (!block) return HostArray(type);
  return {type, HostBlock(block, static_cast<std::byte*>(block->handle))};
}

}  // namespace flowrun::backend
