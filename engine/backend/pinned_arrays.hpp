// Host arrays in a backend's pinned memory, which is slow to get and so is used again and again.
#pragma once

#include <flowrun/pinned.h>

#include "backend/buffer_pool.hpp"

namespace flowrun::backend {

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
