// The memory of host arrays.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace flowrun {

using HostBlock = std::shared_ptr<std::byte>;

/// Uninitialised memory at a multiple of 128. Throws std::bad_alloc.
HostBlock allocate_host(std::int64_t bytes);

/// While it lives, large blocks that are let go serve again, which spares the cost of fresh pages.
/// They are kept only while they and those allocated meanwhile stay within `bytes`. One at a time.
class BlockReuse {
 public:
  explicit BlockReuse(std::int64_t bytes);
  ~BlockReuse();
  BlockReuse(const BlockReuse&) = delete;
  BlockReuse& operator=(const BlockReuse&) = delete;
};

}  // namespace flowrun
