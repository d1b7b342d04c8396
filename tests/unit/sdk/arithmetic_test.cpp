// The reference is the oracle of the conformance suite, so it answers to values from elsewhere.
// tests/jobs/test_plugins.py also compares whole jobs on it with NumPy and SciPy.
#include <flowrun/philox.hpp>
#include <flowrun/reference.hpp>

#include "support/catch.hpp"

using namespace flowrun::sdk;

namespace {

template <class T>
std::pair<T, bool> checked(flowrun_opcode opcode, flowrun_dtype dtype, T a, T b = 0) {
  const Computed result = compute(opcode, dtype, to_scalar(a), to_scalar(b));
  return {from_scalar<T>(result.bits), result.faulty};
}

template <class T>
std::pair<T, bool> fits(T value) {
  return {value, false};
}

template <class T>
std::pair<T, bool> poisoned(T value) {
  return {value, true};
}

}  // namespace

TEST_CASE("Philox4x32-10 gives the known answers that its authors publish") {
  CHECK(philox({0, 0, 0, 0}, 0) == PhiloxBlock{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(philox({~0U, ~0U, ~0U, ~0U}, UINT64_MAX) ==
        PhiloxBlock{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822) ==
        PhiloxBlock{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
  CHECK(random_bits(0, 0, 2, false) == 0xbc57ac4c);
  CHECK(random_bits(0, 0, 1, true) == 0x9b00dbd8bc57ac4c);
}

TEST_CASE("integers wrap, and say when they did") {
  const auto small = [](flowrun_opcode opcode, int a, int b = 0) {
    const auto result = checked<int8_t>(opcode, FLOWRUN_INT8, a, b);
    return std::pair<int, bool>(result);
  };
  CHECK(small(FLOWRUN_OP_ADD, 100, 28) == poisoned(-128));
  CHECK(small(FLOWRUN_OP_FLOORDIV, -7, 2) == fits(-4));
  CHECK(small(FLOWRUN_OP_FLOORDIV, -128, -1) == poisoned(-128));
  CHECK(small(FLOWRUN_OP_FLOORDIV, 5, 0) == poisoned(0));
  CHECK(small(FLOWRUN_OP_MOD, 7, -3) == fits(-2));
  CHECK(small(FLOWRUN_OP_MOD, -128, -1) == fits(0));
  CHECK(small(FLOWRUN_OP_POW, -2, 7) == fits(-128));
  CHECK(small(FLOWRUN_OP_POW, 2, 7) == poisoned(-128));
  CHECK(small(FLOWRUN_OP_POW, 1, -1) == poisoned(0));
  CHECK(small(FLOWRUN_OP_ABS, -128) == poisoned(-128));
  CHECK(small(FLOWRUN_OP_SHL, 3, 7) == fits(-128));
  CHECK(small(FLOWRUN_OP_SHR, -5, -1) == fits(-1));
  CHECK(checked(FLOWRUN_OP_MUL, FLOWRUN_UINT64, UINT64_MAX, UINT64_MAX) == poisoned(uint64_t{1}));
  CHECK(checked(FLOWRUN_OP_MULHI, FLOWRUN_UINT64, UINT64_MAX, UINT64_MAX) == fits(UINT64_MAX - 1));
  CHECK(checked(FLOWRUN_OP_NEG, FLOWRUN_UINT32, 1U) == poisoned(UINT32_MAX));
  CHECK(checked(FLOWRUN_OP_NOT, FLOWRUN_BOOL, true) == fits(false));
}

TEST_CASE("a float is truncated, and clamped where it does not fit") {
  const auto to = [](flowrun_dtype dtype, double value) {
    const Computed result = cast(to_scalar(value), FLOWRUN_FLOAT64, dtype);
    return std::pair(result.bits, result.faulty);
  };
  CHECK(to(FLOWRUN_UINT8, -0.9) == fits<uint64_t>(0));
  CHECK(to(FLOWRUN_UINT8, 257.5) == poisoned<uint64_t>(1));
  CHECK(to(FLOWRUN_UINT64, 0x1p63) == fits(uint64_t{1} << 63));
  CHECK(to(FLOWRUN_UINT64, 0x1p64) == poisoned<uint64_t>(INT64_MAX));
  CHECK(to(FLOWRUN_INT32, NAN) == poisoned<uint64_t>(0));
  CHECK(to(FLOWRUN_BOOL, NAN) == fits<uint64_t>(1));
}

TEST_CASE("borders continue a b c d as the header draws them") {
  const auto drawing = [](flowrun_border border) {
    std::string text;
    for (int index = -5; index < 9; ++index)
      text += ".abcd"[reference::inside(index, 4, border) + 1];
    return text;
  };
  CHECK(drawing(FLOWRUN_BORDER_REFLECT) == "ddcbaabcddcbaa");
  CHECK(drawing(FLOWRUN_BORDER_MIRROR) == "bcdcbabcdcbabc");
  CHECK(drawing(FLOWRUN_BORDER_WRAP) == "dabcdabcdabcda");
  CHECK(drawing(FLOWRUN_BORDER_NEAREST) == "aaaaaabcdddddd");
  CHECK(drawing(FLOWRUN_BORDER_CONSTANT) == ".....abcd.....");
}

TEST_CASE("the guard turns exceptions into statuses with their reasons") {
  std::string said;
  const flowrun_text why{
      &said, [](void* self, const char* text) { *static_cast<std::string*>(self) = text; }};
  CHECK(guard(&why, [] { throw Refused("no"); }) == FLOWRUN_REFUSED);
  CHECK(said == "no");
  CHECK(guard(&why, [] { throw std::bad_alloc(); }) == FLOWRUN_OUT_OF_MEMORY);
  CHECK(guard(&why, [] { throw 1; }) == FLOWRUN_FAILED);
  CHECK(guard(&why, [] { warn("careful"); }) == FLOWRUN_OK);
  CHECK(said == "careful");
}
