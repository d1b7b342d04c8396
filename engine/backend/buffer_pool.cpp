#include "backend/buffer_pool.hpp"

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

}  // namespace flowrun::backend
