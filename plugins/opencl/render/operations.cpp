#include "render/operations.hpp"

#include <array>

#include "render/types.hpp"

namespace flowrun::opencl {
namespace {

std::string call_of(std::string_view function, const flowrun_instruction& instruction) {
  return fmt::format("{}({})", function, instruction.b == FLOWRUN_NONE ? "{0}" : "{0}, {1}");
}

// A function of integer.cl or float.cl.
std::string typed_call(std::string_view name, const flowrun_instruction& instruction) {
  return call_of(fmt::format("{}_{}", name, type_name(instruction.dtype)), instruction);
}

Operation cast_between(flowrun_dtype from, flowrun_dtype to) {
  if (to == FLOWRUN_BOOL) return {"{0} != 0"};
  const std::string plain = fmt::format("({}){{0}}", type_name(to));
  if (sdk::is_float(to) || from == FLOWRUN_BOOL) return {plain};
  if (!sdk::is_float(from)) {
    return {plain, fmt::format("(({0}){1} != {{0}}) | (({1} < 0) != ({{0}} < 0))", type_name(from),
                               plain)};
  }
  return {fmt::format("({})to_{}_{}({{0}})", type_name(to),
                      bytes_of(to) == 8 ? type_name(to) : "int", type_name(from)),
          fmt::format("!fits_{}({{0}}, {}, {})", type_name(from), lowest_literal(to),
                      highest_literal(to))};
}

Operation on_floats(const flowrun_instruction& instruction) {
  if (const char* function = library_function(instruction)) return {call_of(function, instruction)};
  switch (instruction.opcode) {
    case FLOWRUN_OP_ADD: return {"{0} + {1}"};
    case FLOWRUN_OP_SUB: return {"{0} - {1}"};
    case FLOWRUN_OP_MUL: return {"{0} * {1}"};
    case FLOWRUN_OP_NEG: return {"-{0}"};
    case FLOWRUN_OP_ABS: return {"fabs({0})"};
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

const char* library_function(const flowrun_instruction& instruction) {
  const bool is_function = instruction.opcode == FLOWRUN_OP_POW ||
                           sdk::is_a(instruction.opcode, sdk::OpcodeKind::function);
  if (!is_function || !sdk::is_float(instruction.dtype)) return nullptr;
  return sdk::opcode_traits(instruction.opcode).name.data();
}

Operation operation_of(const sdk::Program& program, const flowrun_instruction& instruction) {
  switch (instruction.opcode) {
    case FLOWRUN_OP_CAST: return cast_between(program.dtype_of(instruction.a), instruction.dtype);
    case FLOWRUN_OP_BITCAST: return {fmt::format("as_{}({{0}})", type_name(instruction.dtype))};
    case FLOWRUN_OP_SELECT: return {"{0} != 0 ? {1} : {2}"};
    case FLOWRUN_OP_CHECK: return {"{0}", "{1} == 0"};
    case FLOWRUN_OP_COMMIT: return {"{0}"};
    case FLOWRUN_OP_MIN: return {typed_call("min", instruction)};
    case FLOWRUN_OP_MAX: return {typed_call("max", instruction)};
    case FLOWRUN_OP_LT: return {"{0} < {1}"};
    case FLOWRUN_OP_LE: return {"{0} <= {1}"};
    case FLOWRUN_OP_EQ: return {"{0} == {1}"};
    case FLOWRUN_OP_NE: return {"{0} != {1}"};
    default:
      return sdk::is_float(instruction.dtype) ? on_floats(instruction) : on_integers(instruction);
  }
}

}  // namespace flowrun::opencl
