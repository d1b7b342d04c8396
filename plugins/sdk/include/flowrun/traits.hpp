// What each dtype, opcode and way of combining is. Their numbers carry no meaning: ask here.
#pragma once

#include <flowrun/plugin.h>

#include <array>
#include <cstddef>
#include <string_view>

namespace flowrun::sdk {

enum class DTypeKind : uint8_t { boolean, signed_integer, unsigned_integer, real };

struct DTypeTraits {
  flowrun_dtype number = 0;
  std::string_view name;  // NumPy's; empty where the number is unknown to this header
  DTypeKind kind = DTypeKind::boolean;
  uint32_t bytes = 0;
};

enum class OpcodeKind : uint8_t {
  leaf,        // has no operand and no access
  access,      // its immediate names an access
  control,     // converts, selects or checks
  arithmetic,  // the result has the operands' dtype, as in all below but comparisons
  division,    // arithmetic that takes many steps: quotients, remainders and powers
  bitwise,
  comparison,
  function,  // of <math.h>, under its name there
};

// The dtypes that the operands may have.
enum class Takes : uint8_t { anything, numbers, floats, integers, integers_or_bool, words };

struct OpcodeTraits {
  flowrun_opcode number = 0;
  std::string_view name;  // empty where the number is unknown to this header
  OpcodeKind kind = OpcodeKind::leaf;
  int operands = 0;
  Takes takes = Takes::anything;
  int cost = 0;  // roughly, in additions
};

struct CombineTraits {
  flowrun_combine number = 0;
  std::string_view name;  // empty where the number is unknown to this header
  bool seeks_extreme = false;
  bool gives_position = false;
  bool gives_spread = false;

  constexpr bool has_second() const { return gives_position || gives_spread; }
};

namespace detail {

// Puts each row at its number. The last row, which is empty, stands for all unknown numbers.
template <size_t size, class Row, size_t count>
constexpr std::array<Row, size> by_number(const Row (&rows)[count]) {
  std::array<Row, size> table{};
  table.fill({});
  for (const Row& row : rows) table.at(row.number) = row;
  return table;
}

template <class Row, size_t size>
constexpr const Row& row_of(const std::array<Row, size>& table, uint32_t number) {
  return table[number < size ? number : size - 1];
}

inline constexpr auto dtypes = by_number<12, DTypeTraits>({
    {FLOWRUN_BOOL, "bool", DTypeKind::boolean, 1},
    {FLOWRUN_INT8, "int8", DTypeKind::signed_integer, 1},
    {FLOWRUN_INT16, "int16", DTypeKind::signed_integer, 2},
    {FLOWRUN_INT32, "int32", DTypeKind::signed_integer, 4},
    {FLOWRUN_INT64, "int64", DTypeKind::signed_integer, 8},
    {FLOWRUN_UINT8, "uint8", DTypeKind::unsigned_integer, 1},
    {FLOWRUN_UINT16, "uint16", DTypeKind::unsigned_integer, 2},
    {FLOWRUN_UINT32, "uint32", DTypeKind::unsigned_integer, 4},
    {FLOWRUN_UINT64, "uint64", DTypeKind::unsigned_integer, 8},
    {FLOWRUN_FLOAT32, "float32", DTypeKind::real, 4},
    {FLOWRUN_FLOAT64, "float64", DTypeKind::real, 8},
});

inline constexpr auto opcodes = [] {
  using enum OpcodeKind;
  using enum Takes;
  return by_number<86, OpcodeTraits>({
      {FLOWRUN_OP_CONST, "const", leaf, 0, anything, 0},
      {FLOWRUN_OP_PARAM, "param", leaf, 0, anything, 0},
      {FLOWRUN_OP_INDEX, "index", access, 0, anything, 0},
      {FLOWRUN_OP_LOAD, "load", access, 0, anything, 0},
      {FLOWRUN_OP_GATHER, "gather", access, 1, anything, 4},
      {FLOWRUN_OP_RANDOM, "random", access, 2, anything, 20},
      {FLOWRUN_OP_FILTERED, "filtered", leaf, 0, anything, 0},
      {FLOWRUN_OP_GIVEN, "given", leaf, 0, anything, 0},
      {FLOWRUN_OP_CAST, "cast", control, 1, anything, 1},
      {FLOWRUN_OP_BITCAST, "bitcast", control, 1, numbers, 0},
      {FLOWRUN_OP_SELECT, "select", control, 3, anything, 1},
      {FLOWRUN_OP_CHECK, "check", control, 2, anything, 1},
      {FLOWRUN_OP_COMMIT, "commit", control, 1, anything, 0},
      {FLOWRUN_OP_ADD, "add", arithmetic, 2, numbers, 1},
      {FLOWRUN_OP_SUB, "sub", arithmetic, 2, numbers, 1},
      {FLOWRUN_OP_MUL, "mul", arithmetic, 2, numbers, 1},
      {FLOWRUN_OP_DIV, "div", division, 2, floats, 4},
      {FLOWRUN_OP_FLOORDIV, "floordiv", division, 2, numbers, 20},
      {FLOWRUN_OP_MOD, "mod", division, 2, numbers, 20},
      {FLOWRUN_OP_POW, "pow", division, 2, numbers, 20},
      {FLOWRUN_OP_NEG, "neg", arithmetic, 1, numbers, 1},
      {FLOWRUN_OP_ABS, "abs", arithmetic, 1, numbers, 1},
      {FLOWRUN_OP_MIN, "min", arithmetic, 2, numbers, 1},
      {FLOWRUN_OP_MAX, "max", arithmetic, 2, numbers, 1},
      {FLOWRUN_OP_MULHI, "mulhi", arithmetic, 2, words, 1},
      {FLOWRUN_OP_AND, "and", bitwise, 2, integers_or_bool, 1},
      {FLOWRUN_OP_OR, "or", bitwise, 2, integers_or_bool, 1},
      {FLOWRUN_OP_XOR, "xor", bitwise, 2, integers_or_bool, 1},
      {FLOWRUN_OP_NOT, "not", bitwise, 1, integers_or_bool, 1},
      {FLOWRUN_OP_SHL, "shl", bitwise, 2, integers, 1},
      {FLOWRUN_OP_SHR, "shr", bitwise, 2, integers, 1},
      {FLOWRUN_OP_LT, "lt", comparison, 2, anything, 1},
      {FLOWRUN_OP_LE, "le", comparison, 2, anything, 1},
      {FLOWRUN_OP_EQ, "eq", comparison, 2, anything, 1},
      {FLOWRUN_OP_NE, "ne", comparison, 2, anything, 1},
      {FLOWRUN_OP_SQRT, "sqrt", arithmetic, 1, floats, 4},
      {FLOWRUN_OP_CBRT, "cbrt", function, 1, floats, 10},
      {FLOWRUN_OP_EXP, "exp", function, 1, floats, 10},
      {FLOWRUN_OP_EXP2, "exp2", function, 1, floats, 10},
      {FLOWRUN_OP_EXPM1, "expm1", function, 1, floats, 10},
      {FLOWRUN_OP_LOG, "log", function, 1, floats, 10},
      {FLOWRUN_OP_LOG2, "log2", function, 1, floats, 10},
      {FLOWRUN_OP_LOG10, "log10", function, 1, floats, 10},
      {FLOWRUN_OP_LOG1P, "log1p", function, 1, floats, 10},
      {FLOWRUN_OP_SIN, "sin", function, 1, floats, 10},
      {FLOWRUN_OP_COS, "cos", function, 1, floats, 10},
      {FLOWRUN_OP_TAN, "tan", function, 1, floats, 10},
      {FLOWRUN_OP_ASIN, "asin", function, 1, floats, 10},
      {FLOWRUN_OP_ACOS, "acos", function, 1, floats, 10},
      {FLOWRUN_OP_ATAN, "atan", function, 1, floats, 10},
      {FLOWRUN_OP_ATAN2, "atan2", function, 2, floats, 10},
      {FLOWRUN_OP_SINH, "sinh", function, 1, floats, 10},
      {FLOWRUN_OP_COSH, "cosh", function, 1, floats, 10},
      {FLOWRUN_OP_TANH, "tanh", function, 1, floats, 10},
      {FLOWRUN_OP_HYPOT, "hypot", function, 2, floats, 10},
      {FLOWRUN_OP_ERF, "erf", function, 1, floats, 10},
      {FLOWRUN_OP_FLOOR, "floor", arithmetic, 1, floats, 1},
      {FLOWRUN_OP_CEIL, "ceil", arithmetic, 1, floats, 1},
      {FLOWRUN_OP_TRUNC, "trunc", arithmetic, 1, floats, 1},
      {FLOWRUN_OP_RINT, "rint", arithmetic, 1, floats, 1},
  });
}();

inline constexpr auto combines = by_number<9, CombineTraits>({
    {FLOWRUN_SUM, "sum", false, false, false},
    {FLOWRUN_PROD, "prod", false, false, false},
    {FLOWRUN_MIN, "min", true, false, false},
    {FLOWRUN_MAX, "max", true, false, false},
    {FLOWRUN_ARGMIN, "argmin", true, true, false},
    {FLOWRUN_ARGMAX, "argmax", true, true, false},
    {FLOWRUN_MOMENTS, "moments", false, false, true},
    {FLOWRUN_SCALED_MOMENTS, "scaled_moments", false, false, true},
});

}  // namespace detail

constexpr const DTypeTraits& dtype_traits(flowrun_dtype dtype) {
  return detail::row_of(detail::dtypes, dtype);
}
constexpr const OpcodeTraits& opcode_traits(flowrun_opcode opcode) {
  return detail::row_of(detail::opcodes, opcode);
}
constexpr const CombineTraits& combine_traits(flowrun_combine combine) {
  return detail::row_of(detail::combines, combine);
}

constexpr bool is_a(flowrun_opcode opcode, OpcodeKind kind) {
  return opcode_traits(opcode).kind == kind;
}

// The second result of SCALED_MOMENTS for this sum of squared deviations.
constexpr double scale_for_squares(double squares) {
  if (squares > 0x1p120) return 0x1p-90;
  return squares < 0x1p-60 ? 0x1p90 : 1;
}

}  // namespace flowrun::sdk
