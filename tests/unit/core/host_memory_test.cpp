#include "core/host_memory.hpp"

#include <utility>

#include "support/catch.hpp"

namespace flowrun {
namespace {

constexpr std::int64_t large_block = std::int64_t{4} << 20;

/// Fresh pages are zero, so a mark shows that a block has served before.
bool has_served(const HostBlock& block) {
  return std::exchange(*block, std::byte{1}) == std::byte{1};
}

TEST_CASE("large blocks serve again while that is asked for, and there is room") {
  {
    const BlockReuse reuse(2 * large_block);
    CHECK_FALSE(has_served(allocate_host(large_block)));
    const HostBlock held = allocate_host(large_block);
    CHECK(has_served(held));
    CHECK_FALSE(has_served(allocate_host(large_block)));
    allocate_host(2 * large_block);
    CHECK_FALSE(has_served(allocate_host(large_block)));
  }
  CHECK_FALSE(has_served(allocate_host(large_block)));
}

}  // namespace
}  // namespace flowrun
