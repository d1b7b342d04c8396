#include "render/operations.hpp"

#include <array>
#include <bit>

#include "render/module.hpp"

namespace flowrun::opencl {
namespace {

std::string call_of(std::string_view function, const flowrun_instruction& instruction) {
  return fmt::format("{}({})", function, instruction.b == FLOWRUN_NONE ? "{0}" : "{0}, {1}");
}

// A function of opcodes.cl#integer or opcodes.cl#float.
std::string typed_call(std::string_view name, const flowrun_instruction& instruction) {
  return call_of(fmt::format("{}_{}", name, type_name(instruction.dtype)), instruction);
}

// Whether the integer {0} lies outside another integer dtype. It compares in the operand's own
// type, since Mesa 22 gets the sign of a widened integer wrong.
std::string out_of_range(flowrun_dtype from, flowrun_dtype to) {
  const auto value_bits = [](flowrun_dtype dtype) {
    return 8 * bytes_of(dtype) - (sdk::is_signed_integer(dtype) ? 1 : 0);
  };
  const bool is_narrower = value_bits(to) < value_bits(from);
  std::string test;
  if (sdk::is_signed_integer(from) && (is_narrower || !sdk::is_signed_integer(to))) {
    test = fmt::format("({{0}} < ({}){})", type_name(from), lowest_literal(to));
  }
  if (!is_narrower) return test;
  return fmt::format("{}{}({{0}} > ({}){})", test, test.empty() ? "" : " | ", type_name(from),
                     highest_literal(to));
}

Operation cast_between(flowrun_dtype from, flowrun_dtype to) {
  if (to == FLOWRUN_BOOL)
    return {sdk::is_float(from) ? fmt::format("!eq_{}({{0}}, 0)", type_name(from)) : "{0} != 0"};
  if (from == FLOWRUN_FLOAT32 && to == FLOWRUN_FLOAT64) return {"widen({0})"};
  const std::string plain = fmt::format("({}){{0}}", type_name(to));
  if (sdk::is_float(to) || from == FLOWRUN_BOOL) return {plain};
  if (!sdk::is_float(from)) return {plain, out_of_range(from, to)};
  return {fmt::format("({})to_{}_{}({{0}})", type_name(to),
                      bytes_of(to) == 8 ? type_name(to) : "int", type_name(from)),
          fmt::format("!fits_{}({{0}}, {}, {})", type_name(from), lowest_literal(to),
                      highest_literal(to))};
}

// For a power that a root and a few products give: twice its exponent. Otherwise 0.
int halves_of(const sdk::Program& program, const flowrun_instruction& instruction) {
  if (instruction.opcode != FLOWRUN_OP_POW) return 0;
  const flowrun_instruction& exponent = program.instructions[instruction.b];
  const double value = exponent.dtype == FLOWRUN_FLOAT32
                           ? std::bit_cast<float>(static_cast<std::uint32_t>(exponent.immediate))
                           : std::bit_cast<double>(exponent.immediate);
  for (const int halves : {-5, -3, -1, 3, 5}) {
    if (exponent.opcode == FLOWRUN_OP_CONST && 2 * value == halves) return halves;
  }
  return 0;
}

Operation on_floats(const sdk::Program& program, const flowrun_instruction& instruction) {
  if (const int halves = halves_of(program, instruction)) {
    return {fmt::format("half_power_{}({{0}}, {})", type_name(instruction.dtype), halves)};
  }
  if (instruction.opcode == FLOWRUN_OP_HYPOT) return {typed_call("hypot", instruction)};
  if (const char* function = library_function(program, instruction))
    return {call_of(function, instruction)};
  switch (instruction.opcode) {
    case FLOWRUN_OP_ADD: return {"{0} + {1}"};
    case FLOWRUN_OP_SUB: return {"{0} - {1}"};
    case FLOWRUN_OP_MUL: return {"{0} * {1}"};
    case FLOWRUN_OP_NEG: return {typed_call("neg", instruction)};
    case FLOWRUN_OP_ABS: return {typed_call("abs", instruction)};
    case FLOWRUN_OP_FLOOR: return {"floor({0})"};
    case FLOWRUN_OP_CEIL: return {"ceil({0})"};
    case FLOWRUN_OP_TRUNC: return {"trunc({0})"};
    case FLOWRUN_OP_RINT: return {"rint({0})"};
    case FLOWRUN_OP_DIV: return {typed_call("div", instruction)};
    case FLOWRUN_OP_SQRT: return {typed_call("sqrt", instruction)};
    case FLOWRUN_OP_FLOORDIV: return {typed_call("floordiv", instruction)};
    case FLOWRUN_OP_MOD: return {typed_call("mod", instruction)};
    default: throw sdk::Refused(fmt::format("opcode {} is not for floats", instruction.opcode));
  }
}

Operation on_integers(const flowrun_instruction& instruction) {
  const auto checked = [&](const std::string& name) {
    return Operation{typed_call(name, instruction), typed_call(name + "_fails", instruction)};
  };
  switch (instruction.opcode) {
    case FLOWRUN_OP_ADD: return checked("add");
    case FLOWRUN_OP_SUB: return checked("sub");
    case FLOWRUN_OP_MUL: return checked("mul");
    case FLOWRUN_OP_FLOORDIV: return checked("floordiv");
    case FLOWRUN_OP_MOD: return checked("mod");
    case FLOWRUN_OP_POW: return checked("pow");
    case FLOWRUN_OP_NEG: return checked("neg");
    case FLOWRUN_OP_ABS: return checked("abs");
    case FLOWRUN_OP_MULHI:
      return {instruction.dtype == FLOWRUN_UINT32 ? "(ulong){0} * {1} >> 32" : "mul_hi({0}, {1})"};
    case FLOWRUN_OP_AND: return {"{0} & {1}"};
    case FLOWRUN_OP_OR: return {"{0} | {1}"};
    case FLOWRUN_OP_XOR: return {"{0} ^ {1}"};
    case FLOWRUN_OP_NOT: return {instruction.dtype == FLOWRUN_BOOL ? "{0} ^ 1" : "~{0}"};
    case FLOWRUN_OP_SHL: return {typed_call("shl", instruction)};
    case FLOWRUN_OP_SHR: return {typed_call("shr", instruction)};
    default: throw sdk::Refused(fmt::format("opcode {} is not for integers", instruction.opcode));
  }
}

}  // namespace

const char* library_function(const sdk::Program& program, const flowrun_instruction& instruction) {
  const bool is_function = instruction.opcode == FLOWRUN_OP_POW ||
                           sdk::is_a(instruction.opcode, sdk::OpcodeKind::function);
  if (!is_function || !sdk::is_float(instruction.dtype) || halves_of(program, instruction) != 0)
    return nullptr;
  return sdk::opcode_traits(instruction.opcode).name.data();
}

Operation operation_of(const sdk::Program& program, const flowrun_instruction& instruction) {
  const auto comparison = [&](const char* on_floats, const char* symbol) {
    const flowrun_dtype dtype = program.dtype_of(instruction.a);
    return Operation{sdk::is_float(dtype)
                         ? fmt::format("{}_{}({{0}}, {{1}})", on_floats, type_name(dtype))
                         : fmt::format("{{0}} {} {{1}}", symbol)};
  };
  switch (instruction.opcode) {
    case FLOWRUN_OP_CAST: return cast_between(program.dtype_of(instruction.a), instruction.dtype);
    case FLOWRUN_OP_BITCAST: return {fmt::format("as_{}({{0}})", type_name(instruction.dtype))};
    case FLOWRUN_OP_SELECT:
      return {fmt::format("select_{}({{0}} != 0, {{1}}, {{2}})", type_name(instruction.dtype))};
    case FLOWRUN_OP_CHECK: return {"{0}", "{1} == 0"};
    case FLOWRUN_OP_COMMIT: return {"{0}"};
    case FLOWRUN_OP_MIN: return {typed_call("min", instruction)};
    case FLOWRUN_OP_MAX: return {typed_call("max", instruction)};
    case FLOWRUN_OP_LT: return comparison("lt", "<");
    case FLOWRUN_OP_LE: return comparison("le", "<=");
    case FLOWRUN_OP_EQ: return comparison("eq", "==");
    case FLOWRUN_OP_NE: return comparison("!eq", "!=");
    default:
      return sdk::is_float(instruction.dtype) ? on_floats(program, instruction)
                                              : on_integers(instruction);
  }
}

}  // namespace flowrun::opencl
