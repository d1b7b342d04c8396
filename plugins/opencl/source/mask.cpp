#include "source/mask.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace flowrun::opencl {
namespace {

std::string truthful_sizes(const flowrun_range& range) {
  return fmt::format(
      "size_t flowrun_global_size(uint d) {{\n"
      "  return d == 0 ? {0}UL : d == 1 ? {1}UL : d == 2 ? {2}UL : 1;\n"
      "}}\n"
      "size_t flowrun_global_linear_id(void) {{\n"
      "  return ((get_global_id(2) - get_global_offset(2)) * {1}UL + get_global_id(1) -\n"
      "          get_global_offset(1)) * {0}UL + get_global_id(0) - get_global_offset(0);\n"
      "}}\n"
      "#undef get_global_size\n#define get_global_size flowrun_global_size\n"
      "#undef get_global_linear_id\n#define get_global_linear_id flowrun_global_linear_id\n",
      range.global[0], range.global[1], range.global[2]);
}

/// With the same qualifiers, since the compiler's choice of loads rests on them.
std::string declaration_of(const Parameter& parameter, std::string_view name) {
  if (!parameter.is_pointer()) return fmt::format("{} {}", parameter.type_name, name);
  const auto has = [&](cl_kernel_arg_type_qualifier qualifier, const char* word) {
    return (parameter.qualifiers & qualifier) != 0 ? word : "";
  };
  const bool is_plain = parameter.type_name.find_first_of("[(") == std::string::npos;
  return fmt::format(
      "{} {} {} {}* {} {}", parameter.is_constant() ? "__constant" : "__global",
      has(CL_KERNEL_ARG_TYPE_CONST, "const"), has(CL_KERNEL_ARG_TYPE_VOLATILE, "volatile"),
      is_plain ? parameter.type_name : "void", has(CL_KERNEL_ARG_TYPE_RESTRICT, "restrict"), name);
}

}  // namespace

bool is_padded(const flowrun_range& range) {
  return !std::ranges::equal(range.global, range.launched);
}

Unit masked_unit(const Unit& unit, const Signature& signature, const flowrun_range& range,
                 bool asks_for_size) {
  std::vector<std::string> names;
  std::vector<std::string> declarations;
  for (const Parameter& parameter : signature.parameters) {
    names.push_back(fmt::format("flowrun_{}", names.size()));
    declarations.push_back(declaration_of(parameter, names.back()));
  }
  std::vector<std::string> conditions;
  for (std::uint32_t axis = 0; axis < range.rank; ++axis) {
    declarations.push_back(fmt::format("ulong flowrun_end{}", axis));
    conditions.push_back(fmt::format("(get_global_id({0}) < flowrun_end{0})", axis));
  }
  return {fmt::format("{}{}\n\n__kernel void {}({}) {{\n  if ({}) {}({});\n}}\n",
                      asks_for_size ? truthful_sizes(range) : "", unit.text, masked_symbol,
                      fmt::join(declarations, ", "), fmt::join(conditions, " & "), signature.entry,
                      fmt::join(names, ", ")),
          unit.options};
}

}  // namespace flowrun::opencl
