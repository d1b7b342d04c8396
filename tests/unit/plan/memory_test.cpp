#include "plan/memory.hpp"

#include "support/catch.hpp"

namespace flowrun::plan {
namespace {

TEST_CASE("an array is released after its last use, and one from outside never") {
  const std::vector<Event> events{{{1}, {0}}, {{2}, {1}}, {{3}, {1, 0}}, {{}, {3}}};
  CHECK(last_uses(events) == std::vector<std::vector<ir::ArrayId>>{{}, {2}, {1}, {3}});
}

}  // namespace
}  // namespace flowrun::plan
