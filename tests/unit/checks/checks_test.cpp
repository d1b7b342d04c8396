#include <cmath>
#include <functional>
#include <limits>

#include "checks/check.hpp"
#include "support/catch.hpp"

using namespace flowrun;
using checks::Verdict;

namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

HostArray filled(DType dtype, Shape shape, const std::function<Number(std::int64_t)>& element) {
  HostArray array({dtype, std::move(shape)});
  for (std::int64_t i = 0; i < array.type().count(); ++i) array.set(i, element(i));
  return array;
}

HostArray floats(const std::vector<double>& values, DType dtype = DType::float32) {
  return filled(dtype, {std::ssize(values)}, [&](std::int64_t i) { return values[i]; });
}

HostArray integers(const std::vector<Integer>& values, DType dtype = DType::int64) {
  return filled(dtype, {std::ssize(values)}, [&](std::int64_t i) { return values[i]; });
}

/// Distinct values without a pattern.
Number jumbled(std::int64_t i) { return Integer{(i + 5) * (i + 5) * 7919 % 1'000'003 + 1}; }

/// Hands the arrays over as a run does: backwards, where the sink takes any order.
void feed(Sink& sink, const std::vector<HostArray>& arrays, std::int64_t rows_per_slab) {
  const std::int64_t rows = whole_slab(arrays.front().shape()).count;
  const std::int64_t slabs = std::max<std::int64_t>((rows + rows_per_slab - 1) / rows_per_slab, 1);
  do {
    for (std::int64_t k = 0; k < slabs; ++k) {
      const std::int64_t start = (sink.takes_any_order() ? slabs - 1 - k : k) * rows_per_slab;
      const Slab slab{0, start, std::min(rows_per_slab, rows - start)};
      std::vector<HostArray> parts;
      for (const HostArray& array : arrays) {
        parts.push_back(array.shape().empty() ? array : array.slab(slab));
      }
      sink.take(start, parts);
    }
  } while (sink.end_pass());
}

/// The verdict on whole arrays, once it is known that slabs give the same count.
Verdict judged(const std::function<std::unique_ptr<checks::Check>()>& make,
               const std::vector<std::vector<HostArray>>& deliveries) {
  std::vector<Verdict> verdicts;
  const std::int64_t rows = whole_slab(deliveries[0][0].shape()).count;
  for (const std::int64_t rows_per_slab : {max_elements, rows / 3 + 1}) {
    const auto check = make();
    for (std::size_t i = 0; i < deliveries.size(); ++i) {
      REQUIRE_FALSE(check->verdict());
      feed(*check->sinks().at(i), deliveries[i], rows_per_slab);
    }
    verdicts.push_back(check->verdict().value());
  }
  CHECK(verdicts[0].mismatches == verdicts[1].mismatches);
  const auto facts = [](const Verdict& verdict) {
    return verdict.message.substr(0, verdict.message.find("\n  likely"));
  };
  CHECK(facts(verdicts[0]) == facts(verdicts[1]));
  return verdicts[0];
}

Verdict compared(const HostArray& actual, const HostArray& expected,
                 checks::Tolerances tolerances = {}) {
  const auto make = [&] { return checks::compare({actual.type(), expected.type(), tolerances}); };
  return judged(make, {{actual, expected}});
}

Verdict ordered(const HostArray& sorted) {
  return judged([&] { return checks::in_order({sorted.type()}); }, {{sorted}});
}

Verdict permuted(const HostArray& sorted, const HostArray& source) {
  const auto make = [&] { return checks::in_order({sorted.type(), source.type()}); };
  return judged(make, {{sorted}, {source}});
}

}  // namespace

TEST_CASE("NaN matches only NaN, and an infinity only itself") {
  const std::vector<double> values{0, 1, inf, -inf, not_a_number};
  for (std::size_t i = 0; i < values.size(); ++i) {
    for (std::size_t j = 0; j < values.size(); ++j) {
      const Verdict verdict = compared(floats({values[i]}), floats({values[j]}, DType::float64));
      CHECK(verdict.mismatches == (i == j ? 0 : 1));
    }
  }
  CHECK(compared(floats({1}), floats({inf}), {1e9, 1e300}).mismatches == 1);
  CHECK(compared(floats({-0.0}), floats({0.0}), {0, 0}).mismatches == 0);
}

TEST_CASE("the default tolerances follow the dtypes and the median") {
  const DType wide = DType::float64;
  CHECK(compared(floats({1 + 1.5e-5}), floats({1}, wide)).mismatches == 0);
  CHECK(compared(floats({1 + 2.5e-5}), floats({1}, wide)).mismatches == 1);
  CHECK(compared(floats({1 + 1.5e-10}, wide), floats({1}, wide)).mismatches == 0);
  CHECK(compared(floats({1 + 2.5e-10}, wide), floats({1}, wide)).mismatches == 1);
  const HostArray expected = floats({0, 0, 0, 0, 100, 100, 1e30, inf});
  CHECK(compared(floats({9e-4, 0, 0, 0, 100, 100, 1e30, inf}), expected).mismatches == 0);
  CHECK(compared(floats({2e-3, 0, 0, 0, 100, 101, 1e30, inf}), expected).mismatches == 2);
  CHECK(compared(floats({1e-30}), floats({0})).mismatches == 1);
  CHECK(compared(floats({1.5, 3}), floats({1, 2}), {0, 0.5}).mismatches == 1);
  CHECK(compared(floats({1.5, 3}), floats({1, 2}), {0.5, 0}).mismatches == 0);
}

TEST_CASE("the median of a large sparse array is found, and one wrong element among millions") {
  constexpr std::int64_t count = 2'200'001;
  const HostArray expected({DType::float32, {count}});
  const HostArray actual(expected.type());
  std::ranges::fill(expected.elements<float>(), 0.0F);
  std::ranges::fill(actual.elements<float>(), 1e-4F);
  for (const std::int64_t i : {7, 900'001, 2'000'003}) {
    expected.set(i, 50.0);
    actual.set(i, 50.0);
  }
  CHECK(compared(actual, expected).mismatches == 0);
  actual.set(1'500'000, 0.25);
  CHECK_THAT(compared(actual, expected).message,
             mentions("at [1500000]: actual 0.25, expected 0.0"));
}

TEST_CASE("integers are equal as numbers whatever their types") {
  const Integer big = Integer{1} << 60;
  CHECK(compared(integers({1, 200}, DType::uint8), integers({1, 200})).mismatches == 0);
  CHECK(compared(integers({big + 1}), integers({big}, DType::uint64)).mismatches == 1);
  CHECK(compared(integers({-1}), integers({(big << 4) - 1}, DType::uint64)).mismatches == 1);
  CHECK(compared(integers({-1}, DType::int8), integers({255}, DType::uint8)).mismatches == 1);
  CHECK_THAT(compared(integers({2, 3}), integers({1, 3}), {0, 5}).message,
             mentions("must be equal"));
  const HostArray three = filled(DType::int64, {}, [](auto) { return Integer{3}; });
  CHECK(compared(floats({3, 3, 4, 3}), three).mismatches == 1);
  CHECK(compared(floats({}), three).mismatches == 0);
}

TEST_CASE("each pattern of mismatches gets its own cause and no other") {
  const auto cause_of = [](const Shape& shape, const std::function<Number(std::int64_t)>& element) {
    const std::string message =
        compared(filled(DType::int64, shape, element), filled(DType::int64, shape, jumbled))
            .message;
    const std::size_t cause = message.find("likely cause: ");
    CHECK(cause == message.rfind("likely cause: "));
    return cause == std::string::npos ? "none" : message.substr(cause);
  };
  const auto plus = [](Integer step) {
    return [step](std::int64_t i) { return std::get<Integer>(jumbled(i)) + step; };
  };
  const Number zero = Integer{0};
  CHECK_THAT(cause_of({1000}, [&](auto) { return zero; }), mentions("all zeros"));
  CHECK_THAT(cause_of({1000}, plus(Integer{3} << 32)), mentions("modulo 2^32"));
  CHECK_THAT(cause_of({1000}, [&](auto i) { return i < 896 ? jumbled(i) : zero; }),
             mentions("only the tail is wrong, from [896] on"));
  CHECK_THAT(cause_of({30, 50}, [&](auto i) { return i % 50 < 48 ? jumbled(i) : zero; }),
             mentions("tail of each row is wrong, from column 48"));
  CHECK_THAT(cause_of({1000}, [](auto i) { return jumbled((i + 999) % 1000); }),
             mentions("shifted by +1 along axis 0"));
  CHECK_THAT(cause_of({30, 50}, [](auto i) { return jumbled(i + 100); }),
             mentions("shifted by -2 along axis 0"));
  CHECK_THAT(cause_of({40, 40}, [](auto i) { return jumbled(i % 40 * 40 + i / 40); }),
             mentions("transposed"));
  CHECK_THAT(cause_of({30, 50}, [](auto i) { return jumbled(i % 30 * 50 + i / 30); }),
             mentions("transposed"));
  CHECK(cause_of({30, 50}, plus(1)) == "none");
  CHECK(cause_of({1000}, [&](auto i) { return i == 500 ? zero : jumbled(i); }) == "none");

  CHECK_THAT(compared(floats({1.0000001, 2}), floats({1, 2}), {0, 0}).message,
             mentions("rounding only"));
  CHECK_THAT(compared(floats({1.01, 2}), floats({1, 2})).message, !mentions("rounding"));
  CHECK_THAT(compared(floats({not_a_number, 2}), floats({1, 2})).message, !mentions("rounding"));
}

TEST_CASE("a condition lists where it is false") {
  const HostArray truths = filled(DType::boolean, {10, 10}, [](auto i) { return i % 13 != 12; });
  const Verdict verdict = judged(
      [&] {
        return checks::everywhere({"x > 0", truths.shape()});
      },
      {{truths}});
  CHECK(verdict.mismatches == 7);
  CHECK(verdict.message ==
        "'x > 0' is false for 7 of 100 elements\n  at [1, 2]\n  at [2, 5]\n  at [3, 8]\n  at [5, 1]"
        "\n  at [6, 4]");
}

TEST_CASE("order runs along the last axis, with NaN last, and across slabs") {
  CHECK(ordered(floats({-inf, 0, -0.0, 1, 1, inf, not_a_number, not_a_number})).mismatches == 0);
  CHECK_THAT(ordered(floats({1, not_a_number, 2})).message, mentions("at [2]: 2.0 follows nan"));
  CHECK(ordered(floats({})).mismatches == 0);
  CHECK(ordered(filled(DType::uint8, {5, 70}, [](auto i) { return Integer{i % 70}; })).mismatches ==
        0);
  for (std::int64_t wrong = 1; wrong < 200; ++wrong) {
    const auto dips = [&](std::int64_t i) { return Integer{i == wrong ? -1 : i}; };
    CHECK(ordered(filled(DType::int16, {200}, dips)).mismatches == 1);
  }
}

TEST_CASE("a permutation holds each value equally often") {
  CHECK(permuted(floats({0, 2, not_a_number}), floats({-not_a_number, 2, -0.0})).mismatches == 0);
  CHECK(permuted(floats({1, 2, 3}), integers({3, 1, 2}, DType::uint8)).mismatches == 0);
  CHECK(permuted(integers({-1}), integers({(Integer{1} << 64) - 1}, DType::uint64)).mismatches ==
        1);
  CHECK(permuted(integers({2, 2, 2}), integers({1, 2, 3})).mismatches == 2);  // the same sum
  const Verdict doubled = permuted(integers({-4, 3, 3, 8}), integers({8, 3, -4, -5}));
  CHECK_THAT(doubled.message, mentions("missing: -5\n  in excess: 3"));
  CHECK_THAT(permuted(integers({0, 0, 0}), integers({8, 3, 5})).message, mentions("all zeros"));
}
