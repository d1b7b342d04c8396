// Memory that is slow to get, and so is used again: a context's buffers, and its pinned host
// arrays.
#pragma once

#include <flowrun/pinned.h>

#include <deque>
#include <mutex>

#include "backend/context.hpp"

namespace flowrun::backend {

/// Buffers that no array uses any more. Any thread may give one back.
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

class PinnedArrays {
 public:
  PinnedArrays(const Plugin& plugin, flowrun_context* context);

  /// How many more bytes may be pinned. With 0, it frees what no array uses.
  void allow(std::int64_t bytes);

  /// Pinned where that is allowed and pays, and ordinary otherwise.
  HostArray allocate(const ArrayType& type);

 private:
  const flowrun_pinned_extension* calls_;
  flowrun_context* context_;
  std::shared_ptr<BufferPool> pool_ = std::make_shared<BufferPool>();
  std::int64_t allowed_ = 0;
};

}  // namespace flowrun::backend
