#include "backend/memory.hpp"

#include <algorithm>
#include <utility>

namespace flowrun::backend {

std::shared_ptr<Buffer> BufferPool::lend(Buffer buffer, bool reusable) {
  if (reusable) {
    const std::lock_guard lock(mutex_);
    bytes_ += buffer.bytes;
  }
  return {new Buffer(std::move(buffer)), [pool = shared_from_this(), reusable](Buffer* lent) {
            const std::unique_ptr<Buffer> returned(lent);
            const std::lock_guard lock(pool->mutex_);
            if (reusable) {
              pool->waiting_.push_back(std::move(*returned));
            } else {
              pool->retired_.push_back(std::move(*returned));
            }
          }};
}

std::shared_ptr<Buffer> BufferPool::reuse(std::int64_t bytes) {
  std::unique_lock lock(mutex_);
  // The one given back last is the likeliest to be in a cache still.
  const auto found = std::find_if(waiting_.rbegin(), waiting_.rend(), [&](const Buffer& buffer) {
    return buffer.bytes >= bytes && buffer.bytes <= bytes + bytes / 8;
  });
  if (found == waiting_.rend()) return nullptr;
  Buffer buffer = std::move(*found);
  waiting_.erase(std::next(found).base());
  bytes_ -= buffer.bytes;
  lock.unlock();
  return lend(std::move(buffer), true);
}

std::vector<Buffer> BufferPool::shrink_to(std::int64_t bytes) {
  constexpr std::size_t most_waiting = 256;  // keeps `reuse` quick
  const std::lock_guard lock(mutex_);
  std::vector<Buffer> freed;
  while (!waiting_.empty() && (bytes_ > bytes || waiting_.size() > most_waiting)) {
    bytes_ -= waiting_.front().bytes;
    freed.push_back(std::move(waiting_.front()));
    waiting_.pop_front();
  }
  return freed;
}

std::vector<Buffer> BufferPool::take_retired() {
  const std::lock_guard lock(mutex_);
  return std::exchange(retired_, {});
}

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
