#include "backend/memory.hpp"
#include "support/catch.hpp"

namespace flowrun::backend {
namespace {

TEST_CASE("a buffer serves again only after its last user, and only at about its size") {
  const auto pool = std::make_shared<BufferPool>();
  auto lent = pool->lend({.bytes = 1024}, true);
  CHECK(pool->reuse(1024) == nullptr);
  lent.reset();
  CHECK(pool->reuse(1025) == nullptr);
  CHECK(pool->reuse(512) == nullptr);
  CHECK(pool->reuse(1000) != nullptr);
}

TEST_CASE("the wrapper of a host array is never handed out as scratch") {
  const auto pool = std::make_shared<BufferPool>();
  pool->lend({.bytes = 1024}, false);
  CHECK(pool->reuse(1024) == nullptr);
  CHECK(pool->take_retired().size() == 1);
}

TEST_CASE("shrinking gives up the oldest buffers, and counts those in use") {
  const auto pool = std::make_shared<BufferPool>();
  const auto in_use = pool->lend({.bytes = 100}, true);
  pool->lend({.bytes = 20}, true);
  pool->lend({.bytes = 30}, true);
  const std::vector<Buffer> freed = pool->shrink_to(130);
  REQUIRE(freed.size() == 1);
  CHECK(freed[0].bytes == 20);
}

}  // namespace
}  // namespace flowrun::backend
