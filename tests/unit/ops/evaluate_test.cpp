// Weak scalars, refusals, and what expressions lower to. tests/jobs compares the values with NumPy.
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "ops/bench.hpp"
#include "ops/help.hpp"
#include "support/catch.hpp"

using namespace flowrun;
using namespace flowrun::ops;
using Cases = std::vector<std::pair<const char*, const char*>>;

TEST_CASE("weak scalars compute as Python's numbers do") {
  const Cases cases{{"-7 // 2", "-4"},
                    {"-7 % 2", "1"},
                    {"7 % -2", "-1"},
                    {"7 / 2", "3.5"},
                    {"1 // 0.1", "9.0"},
                    {"-1.5 % 1", "0.5"},
                    {"2 ** -1", "0.5"},
                    {"-2 ** 2", "-4"},
                    {"2 ** 3 ** 2", "512"},
                    {"(-1) ** (2 ** 62 + 1)", "-1"},
                    {"2 ** 64 - 1", "18446744073709551615"},
                    {"1 << 63", "9223372036854775808"},
                    {"-5 >> 200", "-1"},
                    {"True + True", "2"},
                    {"~5", "-6"},
                    {"~(1 > 2)", "True"},
                    {"1 < 2 <= 2 != 3", "True"},
                    {"2 ** 53 + 1 > 2.0 ** 53", "True"},
                    {"minimum(1, 2.5)", "1.0"},
                    {"maximum(1, nan)", "nan"},
                    {"clip(7, 0, 5)", "5"},
                    {"rint(2.5) + floor(-0.5)", "1.0"},
                    {"where('a' == 'b', 1, 2)", "2"},
                    {"prod(shape(f32))", "24"},
                    {"max(shape(f32)[::-1] + (5,))", "6"},
                    {"shape(f32) == [4, 6]", "True"},
                    {"size(f32, -1)", "6"}};
  Bench bench;
  for (const auto& [text, expected] : cases) {
    INFO(text);
    CHECK(describe(bench.value(text)) == expected);
  }
}

TEST_CASE("types and shapes follow NumPy 2") {
  const Cases cases{{"f32 * sqrt(2) / prod(shape(f32))", "float32[4, 6]"},
                    {"f32 * float64(2)", "float64[4, 6]"},
                    {"f32 * index * 2 ** -index", "float32[4, 6]"},
                    {"u8 + index", "uint8[4, 6]"},
                    {"u8 * 0.5", "float64[4, 6]"},
                    {"b + 1", "int64[4, 6]"},
                    {"hypot(i16, u16)", "float32[4, 6]"},
                    {"u64 + i8", "float64[4, 6]"},
                    {"f32[index]", "float32[6]"},
                    {"f32[:, index:index + 3]", "float32[4, 3]"},
                    {"arange(index * 5, (index + 1) * 5)", "int64[5]"},
                    {"reshape(f32, (int32(24 / 8), 4.0, -1))", "float32[3, 4, 2]"},
                    {"reshape(f32, shape(f32)[:1] + (1,) * 2 + [-1])", "float32[4, 1, 1, 6]"},
                    {"f32[None, [0, 1], None, 2]", "float32[2, 1, 1]"}};
  Bench bench;
  for (const auto& [text, expected] : cases) {
    INFO(text);
    CHECK(bench.type(text) == expected);
  }
}

TEST_CASE("a mistake is refused with its remedy") {
  const Cases cases{{"9 ** 9 ** 9", "beyond 64 bits"},
                    {"f32 * 2 ** 64", "beyond 64 bits"},
                    {"1 // 0", "division by zero"},
                    {"u8 + 300", "300 does not fit in uint8"},
                    {"uint8(-1)", "-1 does not fit in uint8"},
                    {"i32 ** -1", "negative power"},
                    {"f32 ^ 2", "a ** b"},
                    {"f32 > 0 & f32 < 1", "parentheses"},
                    {"0 < f32 < 1", "(a < x) & (x < b)"},
                    {"b - b", "use ^"},
                    {"[1, 2] * 2", "ambiguous"},
                    {"f32 + f32[:, 0]", "[4, 6] and [4] do not broadcast"},
                    {"f32.shape", "write shape(f32)"},
                    {"np.pi", "without a prefix"},
                    {"sqr(f32)", "did you mean 'sqrt'"},

                    {"pad(f32, 1, mode=edge)", "needs quotes"},
                    {"f32 * '2**20'", "a param is a plain value"},
                    {"(1,) * 400 + (2,) * 400 + (3,) * 400", "joins tuples"},
                    {"sum(f32, axes=0)", "did you mean 'axis'"},
                    {"sum(f32, 0, axis=0)", "given twice"},
                    {"sum(f32, 2)", "no axis 2"},
                    {"sum(f32, (0, -2))", "twice"},
                    {"hypot(f32)", "'x2' is missing"},
                    {"max(f32, f64)", "maximum(a, b)"},
                    {"min(3, 4)", "minimum(a, b)"},
                    {"max(f32[:0])", "empty"},
                    {"f32[4]", "index 4 is out of range"},
                    {"f32[b]", "where(mask, x, 0)"},
                    {"f32[0, 0, 0]", "too many indices"},
                    {"f32[::0]", "step cannot be 0"},
                    {"f32[:index]", "shapes cannot change"},
                    {"f32[:sum(i32)]", "known before the run"},
                    {"reshape(f32, (5, -1))", "24 elements"},
                    {"arange(2 ** 60)", "too large"},
                    {"arange(300, dtype=uint8)", "does not fit in uint8"},
                    {"concatenate(f32, f32)", "one tuple"},
                    {"stack((f32, f32[0]))", "must be equal"},
                    {"int32([[1, 2], [3]])", "equally long"},
                    {"pad(f32, 1, mode='reflekt')", "did you mean 'reflect'"},
                    {"percentile(f32, 101)", "from 0 to 100"},
                    {"histogram(f32, 4, (1, 0))", "rising"},
                    {"histogram(f32, 1000, (1e6, 1e6 + 1))", "cannot be split"},
                    {"bincount(f32, 4)", "must be integers"},
                    {"gaussian_filter(f32, (1, 2, 3))", "3 values for 2 axes"},
                    {"gaussian_filter(f32, 1e12)", "too large"},
                    {"median_filter(f32, 3, origin=2)", "from -1 to 1"},
                    {"minimum_filter(u8, 3, mode='constant', cval=-1)", "does not fit in uint8"},
                    {"convolve(f32, [1, 2, 1])", "'axes' chooses them"},
                    {"f32 @ f32", "no matrix product"}};
  Bench bench;
  for (const auto& [text, remedy] : cases) {
    INFO(text);
    CHECK_THROWS_WITH(bench.value(text), mentions(remedy));
  }
}

TEST_CASE("a check is made only where it can fire") {
  Bench bench;
  const auto is_checked = [&](const char* text) {
    return std::ranges::any_of(bench.instructions(text),
                               [](const ir::Instruction& each) { return each.site != ir::none; });
  };
  for (const char* text : {"int32(u16) - u16", "int64(i32) * 100 + 12", "i32 // 7", "i32 % -7",
                           "sum(i32)", "uint8(clip(i32, 0, 255))", "take(arange(256), u8)",
                           "bincount(i64 & 15, 16)", "arange(100) * 3"}) {
    INFO(text);
    CHECK_FALSE(is_checked(text));
  }
  for (const char* text : {"u16 - u16", "i32 // -1", "i32 // i32", "-i8", "abs(i8)", "sum(i64)",
                           "uint8(clip(i32, 0, 256))", "take(arange(255), u8)", "int32(f32)"}) {
    INFO(text);
    CHECK(is_checked(text));
  }
}

TEST_CASE("float32 and integer work needs no float64") {
  Bench bench;
  for (const char* text :
       {"f32 * 0.1 + index / 3", "u16 > 0.5", "mean(f32)", "nanstd(f32, ddof=1)", "prod(i64)",
        "median(f32)", "histogram(f32, 7, (0.1, 0.9))", "histogram(i32, 7, (0, 100))",
        "gaussian_filter(u8, 2)", "colormap(f32)"}) {
    INFO(text);
    CHECK(std::ranges::count(bench.instructions(text), DType::float64, &ir::Instruction::dtype) ==
          0);
  }
}

TEST_CASE("common cases get their cheap form") {
  Bench bench;
  const auto uses = [&](const char* text, flowrun_opcode opcode) {
    return std::ranges::count(bench.instructions(text), opcode, &ir::Instruction::opcode);
  };
  CHECK(uses("f32 ** 2 + f32 ** 0.5 + f32 ** -1", FLOWRUN_OP_POW) == 0);
  CHECK(uses("histogram(f32, 256, (0, 1))", FLOWRUN_OP_GATHER) == 0);
  CHECK(uses("histogram(f32, 1000, (0.1, 0.7))", FLOWRUN_OP_GATHER) == 1);
  CHECK(uses("stack((f32[::-1], transpose(transpose(f32))))[:, index]", FLOWRUN_OP_GATHER) == 0);
  CHECK(uses("roll(f32, 1, axis=0) + pad(f32, 2, 'reflect')[2:-2, 2:-2]", FLOWRUN_OP_MOD) == 0);

  bench.value("convolve(f32, float32([[1, 2, 5]]) / sum(float32([4, 4])))");
  const auto& filter = std::get<ir::Primitive>(bench.block().back().operation);
  CHECK(std::get<ir::Stencil>(filter).box == std::vector{0.625, 0.25, 0.125});
}

TEST_CASE("an integer total overflows only where its true value does") {
  Bench bench;
  CHECK(bench.elements("sum(int64([2 ** 63 - 1, 2 ** 63 - 1, -2 ** 63, -5]))") ==
        "9223372036854775801");
  CHECK(bench.elements("sum(uint64([2 ** 63, 2 ** 63 - 1]))") == "18446744073709551615");
  CHECK(bench.elements("sum(int8([100, 100, -100]), dtype=int8)") == "100");
  CHECK(bench.elements("prod(int64([2 ** 62, 2 ** 62, 2 ** 62, 0]))") == "0");
  CHECK(bench.elements("prod(int64([2 ** 62, 2, -1]))") == "-9223372036854775808");
  for (const char* text : {"sum(int64([2 ** 63 - 1, 1]))", "sum(int64([-2 ** 63, -1]))",
                           "sum(uint64([2 ** 63, 2 ** 63]))", "sum(int8([100, 28]), dtype=int8)",
                           "prod(int64([2 ** 62, 2]))", "prod(uint64([2 ** 32, 2 ** 32]))",
                           "prod(int64([2 ** 62, 2 ** 62, 2 ** 62]))"}) {
    INFO(text);
    CHECK_FALSE(known_numbers(bench.value(text), bench.context()));
  }
}

TEST_CASE("a sum of over 2^31 large integers takes narrower limbs") {
  Bench bench;
  bench.declare("huge", {DType::int64, {std::int64_t{1} << 40}});
  bench.value("sum(huge)");
  const auto& sum = std::get<ir::Primitive>(bench.block().front().operation);
  CHECK(std::get<ir::Reduce>(sum).accumulators.size() == 4);
}

TEST_CASE("every function has help") {
  for (const std::string& name : function_names()) {
    CHECK(function_help(name).starts_with(name + "("));
    CHECK_THAT(function_overview(), mentions(name));
  }
  CHECK_THROWS_WITH(function_help("gausian_filter"), mentions("'gaussian_filter'"));
}

TEST_CASE("docs/functions.md is current") {
  const auto page = std::filesystem::path(FLOWRUN_SOURCE_DIR) / "docs/functions.md";
  if (std::getenv("FLOWRUN_RENEW_DOCS") != nullptr) std::ofstream(page) << function_reference();
  std::ostringstream text;
  text << std::ifstream(page).rdbuf();
  INFO("renew it with: FLOWRUN_RENEW_DOCS=1 build/bin/test-ops");
  CHECK((text.str() == function_reference()));
}
