#include <cmath>
#include <numeric>

#include "core/error.hpp"
#include "core/host_array.hpp"
#include "core/text.hpp"
#include "support/catch.hpp"

using namespace flowrun;

TEST_CASE("a number fits the integer types that hold its whole part") {
  CHECK(fits(Integer{255}, DType::uint8));
  CHECK_FALSE(fits(Integer{256}, DType::uint8));
  CHECK(fits(-0.9, DType::uint8));
  CHECK(fits(-128.9, DType::int8));
  CHECK_FALSE(fits(0x1p63, DType::int64));
  CHECK(fits(0x1p63, DType::uint64));
  CHECK_FALSE(fits(std::nan(""), DType::int32));
}

TEST_CASE("a cast wraps, and leaves the unused bytes zero") {
  CHECK(cast_to(Integer{-1}, DType::int16) == 0xffffU);
  CHECK(cast_to(Integer{300}, DType::uint8) == 44U);
  CHECK(cast_to(std::nan(""), DType::int32) == 0U);
  CHECK(cast_to(1.0, DType::float32) == 0x3f800000U);
  CHECK(cast_to(0.5, DType::boolean) == 1U);
}

TEST_CASE("a float stays a float in text") {
  CHECK(to_text(Number{2.0}) == "2.0");
  CHECK(to_text(Number{Integer{2}}) == "2");
  CHECK(to_text(Number{HUGE_VAL}) == "inf");
}

TEST_CASE("shapes beyond the limits are refused") {
  CHECK_THROWS_WITH(require_valid({1LL << 40, 1LL << 40}), mentions("too large"));
  CHECK_THROWS_WITH(require_valid({0, 1LL << 40, 1LL << 40}), mentions("too large"));
  CHECK_THROWS_WITH(require_valid({-1}), mentions("negative"));
  CHECK_THROWS_WITH(require_valid(Shape(13, 1)), mentions("axes"));
}

TEST_CASE("a slab along an inner axis is copied out and pasted back") {
  const HostArray whole({DType::int32, {2, 3}});
  const auto elements = whole.elements<int>();
  std::iota(elements.begin(), elements.end(), 0);
  const HostArray part = whole.slab({1, 1, 2});
  whole.paste({1, 0, 2}, part);
  CHECK(std::vector(elements.begin(), elements.end()) == std::vector{1, 2, 2, 4, 5, 5});
}

TEST_CASE("the nearest spelling is offered only where it is near") {
  CHECK(did_you_mean("sead", {"shape", "seed"}) == "; did you mean 'seed'?");
  CHECK(did_you_mean("banana", {"shape", "seed"}).empty());
}

TEST_CASE("an error keeps the first place that it is given") {
  const Error error = invalid("bad").at({"k.cl", 3}).at({"job.yaml", 9}).in_stage("y");
  CHECK(error.describe() == "k.cl:3: stage 'y': bad");
}
