#include "source/launch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <flowrun/dtype.hpp>
#include <flowrun/source_lines.hpp>
#include <flowrun/status.hpp>

#include "source/analysis.hpp"

namespace flowrun::opencl {
namespace {

constexpr unsigned padding_bits = 15;  // the padding is less than a work-group

std::string replacing(std::string_view built_in) {
  return fmt::format("#undef get_{0}\n#define get_{0} flowrun_{0}\n", built_in);
}

std::string truthful_sizes(const flowrun_range& range, SizeSource sizes) {
  if (sizes == SizeSource::none) return "";
  std::string text =
      sizes == SizeSource::constants
          ? fmt::format(
                "size_t flowrun_global_size(uint d) {{\n"
                "  return d == 0 ? {}UL : d == 1 ? {}UL : d == 2 ? {}UL : 1;\n"
                "}}\n",
                range.global[0], range.global[1], range.global[2])
          : fmt::format(
                "size_t flowrun_global_size(uint d) {{\n"
                "  if (d > 1) return 1;\n"
                "  return get_global_size(d) - (get_global_offset(2) >> {} * d & {});\n"
                "}}\n"
                "size_t flowrun_global_id(uint d) {{ return d > 1 ? 0 : get_global_id(d); }}\n"
                "size_t flowrun_global_offset(uint d) {{ return d > 1 ? 0 : get_global_offset(d); "
                "}}\n"
                "uint flowrun_work_dim(void) {{ return {}; }}\n{}{}{}",
                padding_bits, (1U << padding_bits) - 1, range.rank, replacing("global_id"),
                replacing("global_offset"), replacing("work_dim"));
  return text + replacing("global_size") +
         "size_t flowrun_global_linear_id(void) {\n"
         "  return ((get_global_id(2) - get_global_offset(2)) * get_global_size(1) + "
         "get_global_id(1) -\n"
         "          get_global_offset(1)) * get_global_size(0) + get_global_id(0) - "
         "get_global_offset(0);\n"
         "}\n" +
         replacing("global_linear_id");
}

bool has_plain_type(const Parameter& parameter) {
  return parameter.type_name.find_first_of("[(") == std::string::npos;
}

/// With the same qualifiers, since the compiler's choice of loads rests on them.
std::string declaration_of(const Parameter& parameter, std::string_view name) {
  if (parameter.image != 0 && parameter.type_name.starts_with("image")) {
    const bool reads = parameter.access != CL_KERNEL_ARG_ACCESS_WRITE_ONLY;
    return fmt::format("{} {} {}",
                       parameter.is_const() ? "__read_only"
                       : reads              ? "__read_write"
                                            : "__write_only",
                       parameter.type_name, name);
  }
  if (!parameter.is_pointer()) return fmt::format("{} {}", parameter.type_name, name);
  const auto has = [&](cl_kernel_arg_type_qualifier qualifier, const char* word) {
    return (parameter.qualifiers & qualifier) != 0 ? word : "";
  };
  return fmt::format("{} {} {} {}* {} {}",
                     parameter.is_constant() ? "__constant"
                     : parameter.is_array()  ? "__global"
                                             : "__local",
                     has(CL_KERNEL_ARG_TYPE_CONST, "const"),
                     has(CL_KERNEL_ARG_TYPE_VOLATILE, "volatile"),
                     has_plain_type(parameter) ? parameter.type_name : "void",
                     has(CL_KERNEL_ARG_TYPE_RESTRICT, "restrict"), name);
}

/// Hides the third dimension, along which the items lie.
std::string one_item_view(const flowrun_range& range) {
  std::string text = fmt::format("uint flowrun_work_dim(void) {{ return {}; }}\n", range.rank) +
                     replacing("work_dim");
  for (const auto& [built_in, alone] :
       {std::pair("global_id", 0), {"group_id", 0}, {"num_groups", 1}}) {
    text += fmt::format("size_t flowrun_{0}(uint d) {{ return d > 1 ? {1} : get_{0}(d); }}\n",
                        built_in, alone) +
            replacing(built_in);
  }
  return "size_t flowrun_item(void) { return get_global_id(2); }\n" + text;
}

/// The test that turns away extra work-items. Adds the parameters that it reads.
std::string mask_of(const flowrun_range& range, std::vector<std::string>& declarations) {
  if (!is_padded(range)) return "";
  std::vector<std::string> conditions;
  for (std::uint32_t axis = 0; axis < range.rank; ++axis) {
    declarations.push_back(fmt::format("ulong flowrun_end{}", axis));
    conditions.push_back(fmt::format("(get_global_id({0}) < flowrun_end{0})", axis));
  }
  return fmt::format("if ({}) ", fmt::join(conditions, " & "));
}

/// What a kernel for many items, or for a padded range, takes and passes on.
struct Passing {
  std::vector<std::string> declarations;
  std::vector<std::string> places;     ///< the further parameters of those that are per item
  std::vector<std::string> arguments;  ///< what one item gets for each parameter
};

/// With `keeps_names`, the parameters that all items share are called as the user calls them.
Passing passing_of(const Signature& signature, std::span<const std::uint32_t> per_item,
                   bool keeps_names) {
  Passing passing;
  auto& [declarations, places, arguments] = passing;
  for (const Parameter& parameter : signature.parameters) {
    const std::size_t index = arguments.size();
    const std::string name = fmt::format("flowrun_{}", index);
    if (per_item.empty() || per_item[index] == 0) {
      arguments.push_back(keeps_names ? parameter.name : name);
      declarations.push_back(declaration_of(parameter, arguments.back()));
      continue;
    }
    places.push_back(fmt::format("ulong {0}_start, ulong {0}_pitch", name));
    const std::string place =
        fmt::format("((__global char*){0} + {0}_start + flowrun_item() * {0}_pitch)", name);
    if (parameter.is_pointer()) {
      declarations.push_back(declaration_of(parameter, name));
      arguments.push_back("(__global void*)" + place);
    } else {
      declarations.push_back("__global const char* " + name);
      arguments.push_back(fmt::format("*(__global const {}*){}", parameter.type_name, place));
    }
  }
  return passing;
}

/// The end of the "(...) {" that `text` begins with, where it holds no directive; or else 0.
std::size_t head_length(std::string_view text) {
  const std::string_view head = text.substr(0, text.find_first_of("{;#") + 1);
  const Tokens tokens = tokenize(head);
  int depth = 0;
  const auto close = std::ranges::find_if(tokens, [&](const Token& token) {
    depth += static_cast<int>(token == "(") - static_cast<int>(token == ")");
    return depth == 0;
  });
  return tokens.end() - close == 2 && *close == ")" && tokens.back() == "{" ? head.size() : 0;
}

}  // namespace

std::size_t largest_group_of(cl_kernel kernel, const Context& context) {
  std::size_t most = 1;
  check(clGetKernelWorkGroupInfo(kernel, context.device().id(), CL_KERNEL_WORK_GROUP_SIZE,
                                 sizeof most, &most, nullptr),
        "read a kernel's limits");
  return most;
}

bool is_padded(const flowrun_range& range) {
  return !std::ranges::equal(range.global, range.launched);
}

Unit wrapped_unit(const Unit& unit, const Signature& signature, const flowrun_range& range,
                  SizeSource sizes, std::span<const std::uint32_t> per_item) {
  auto [declarations, places, arguments] = passing_of(signature, per_item, false);
  const std::string mask = mask_of(range, declarations);
  declarations.insert(declarations.end(), places.begin(), places.end());
  const std::string attribute = signature.required_sizes[0] == 0
                                    ? ""
                                    : fmt::format("__attribute__((reqd_work_group_size({}))) ",
                                                  fmt::join(signature.required_sizes, ", "));
  return {fmt::format("{}{}{}\n\n__kernel {}void {}({}) {{\n  {}{}({});\n}}\n",
                      per_item.empty() ? "" : one_item_view(range), truthful_sizes(range, sizes),
                      unit.text, attribute, wrapper_symbol, fmt::join(declarations, ", "), mask,
                      signature.entry, fmt::join(arguments, ", ")),
          unit.options};
}

Unit edited_unit(const Unit& unit, const Signature& signature, const flowrun_range& range,
                 SizeSource sizes, std::span<const std::uint32_t> per_item) {
  const Passing passing = passing_of(signature, per_item, true);
  std::string head = fmt::format("({}, {}) {{\n", fmt::join(passing.declarations, ", "),
                                 fmt::join(passing.places, ", "));
  for (std::size_t index = 0; index < per_item.size(); ++index) {
    const Parameter& parameter = signature.parameters[index];
    if (!has_plain_type(parameter)) throw sdk::Refused("it takes a pointer to arrays");
    if (per_item[index] == 0) continue;
    head += fmt::format("{} = {};\n", declaration_of(parameter, parameter.name),
                        passing.arguments[index]);
  }
  std::string text;
  for (const sdk::LogicalLine& line : sdk::logical_lines(unit.text)) {
    text += line.directive.empty() ? line.text + '\n' : std::string(line.raw);
  }
  // Each branch of an #if may have a definition of its own.
  const std::string& entry = signature.entry;
  for (auto at = text.find(entry); at != text.npos; at = text.find(entry, at + 1)) {
    const std::size_t length = head_length(std::string_view(text).substr(at + entry.size()));
    if (length == 0 || std::isspace(static_cast<unsigned char>(text[at - 1])) == 0) continue;
    text.replace(at + entry.size(), length, head);
  }
  return {one_item_view(range) + truthful_sizes(range, sizes) + text, unit.options};
}

void set_source_arguments(cl_kernel kernel, const Signature& signature,
                          const flowrun_source_launch& launch, std::span<const cl_mem> arrays,
                          std::span<const cl_ulong> places) {
  cl_uint index = 0;
  const auto set_next = [&](std::size_t bytes, const void* value) {
    check(clSetKernelArg(kernel, index++, bytes, value), "set a kernel's argument");
  };
  for (const Parameter& parameter : signature.parameters) {
    const flowrun_argument& argument = launch.arguments[index];
    if (parameter.image != 0 || parameter.is_sampler) {
      ++index;
    } else if (parameter.is_array() || arrays[index] != nullptr) {
      set_next(sizeof(cl_mem), &arrays[index]);
    } else {
      set_next(std::max<std::size_t>(argument.bytes, 1), argument.value);
    }
  }
  const flowrun_range& range = *launch.range;
  for (std::uint32_t axis = 0; is_padded(range) && axis < range.rank; ++axis) {
    const cl_ulong end = range.offset[axis] + range.global[axis];
    set_next(sizeof end, &end);
  }
  for (const cl_ulong& place : places) set_next(sizeof place, &place);
}

std::uint64_t start_of(const Parameter& parameter, const flowrun_binding& binding,
                       const flowrun_argument& argument) {
  return binding.offset *
         sdk::size_of(parameter.image != 0
                          ? static_cast<const flowrun_image*>(argument.value)->dtype
                          : parameter.dtype);
}

Range launched_range(const flowrun_range& range, SizeSource sizes) {
  Range launched{.rank = range.rank};
  std::ranges::copy(range.launched, launched.global.begin());
  std::ranges::copy(range.local, launched.local.begin());
  std::ranges::copy(range.offset, launched.offset.begin());
  if (sizes == SizeSource::z_offset) {
    launched.rank = 3;
    launched.offset[2] = (range.launched[0] - range.global[0]) |
                         (range.launched[1] - range.global[1]) << padding_bits;
  }
  return launched;
}

}  // namespace flowrun::opencl
