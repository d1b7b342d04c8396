// The buffers of one context that no array uses any more. Any thread may give one back.
#pragma once

#include <deque>
#include <mutex>

#include "backend/context.hpp"

namespace flowrun::backend {

class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  /// Hands a buffer out. It comes back for reuse, or to be freed where it only wraps a host array.
  std::shared_ptr<Buffer> lend(Buffer buffer, bool reusable);

  /// A waiting buffer of about this size, or null.
  std::shared_ptr<Buffer> reuse(std::int64_t bytes);

  /// Gives up the longest-waiting buffers, until they and the lent ones fit in `bytes`.
  std::vector<Buffer> shrink_to(std::int64_t bytes);

  /// Gives up the wrappers of host arrays.
  std::vector<Buffer> take_retired();

 private:
  std::mutex mutex_;
  std::deque<Buffer> waiting_;
  std::vector<Buffer> retired_;
  std::int64_t bytes_ = 0;  ///< of reusable buffers, lent or waiting
};

}  // namespace flowrun::backend
