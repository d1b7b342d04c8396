#include "signature.hpp"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <flowrun/dtype.hpp>
#include <flowrun/status.hpp>
#include <iomanip>
#include <sstream>

#include "discovery/devices.hpp"
#include "source/analysis.hpp"
#include "source/probe.hpp"
#include "source/signature.hpp"
#include "source/unit.hpp"

namespace flowrun::opencl {
namespace {

struct BuiltInType {
  std::string name;
  flowrun_dtype dtype;
  std::uint32_t lanes;
};

/// Arrays of `half` hold its bits, since no dtype is 16-bit floating point.
std::vector<BuiltInType> built_in_types(cl_device_id device) {
  std::vector<BuiltInType> types{
      {"bool", FLOWRUN_BOOL, 1},           {"signed char", FLOWRUN_INT8, 1},
      {"unsigned char", FLOWRUN_UINT8, 1}, {"unsigned short", FLOWRUN_UINT16, 1},
      {"unsigned int", FLOWRUN_UINT32, 1}, {"unsigned long", FLOWRUN_UINT64, 1},
      {"half", FLOWRUN_UINT16, 1}};
  const auto add_with_vectors = [&](const std::string& name, flowrun_dtype dtype) {
    types.push_back({name, dtype, 1});
    for (const unsigned lanes : {2, 3, 4, 8, 16}) {
      types.push_back({name + std::to_string(lanes), dtype, lanes});
    }
  };
  flowrun_dtype integer = FLOWRUN_INT8;
  for (const char* name : {"char", "short", "int", "long", "uchar", "ushort", "uint", "ulong"}) {
    add_with_vectors(name, integer++);
  }
  add_with_vectors("float", FLOWRUN_FLOAT32);
  if (has_extension(device, "cl_khr_fp64")) add_with_vectors("double", FLOWRUN_FLOAT64);
  if (has_extension(device, "cl_khr_fp16")) add_with_vectors("half", FLOWRUN_UINT16);
  return types;
}

void set_item(Parameter& parameter, const BuiltInType& type) {
  parameter.dtype = type.dtype;
  parameter.lanes = type.lanes;
  parameter.width = type.lanes == 3 ? 4 : type.lanes;
}

/// "atomic_int" holds an int, and a row of `float (*rows)[4]` floats.
std::string element_name(std::string name) {
  if (name.starts_with("__typeof__")) return name;
  if (name.starts_with("__")) name.erase(0, name.find(' ') + 1);  // an address space
  name.erase(std::min(name.find_first_of("[("), name.size()));
  name.erase(name.find_last_not_of(' ') + 1);
  return name.starts_with("atomic_") ? name.substr(7) : name;
}

/// An expression for the type's place among `types`, from 1, or else 0.
std::string place_among(const std::vector<BuiltInType>& types, std::string_view type) {
  std::string place;
  for (std::size_t at = 0; at < types.size(); ++at) {
    place +=
        fmt::format("__builtin_types_compatible_p({}, {}) ? {} : ", type, types[at].name, at + 1);
  }
  return place + "0";
}

/// Sets each parameter's dtype, lanes and width. Drivers leave typedefs unresolved, so for any name
/// but a built-in type's the compiler is asked.
void resolve_item_types(Context& context, const Unit& unit, std::vector<Parameter>& parameters) {
  const std::vector<BuiltInType> types = built_in_types(context.device().id());
  std::vector<Parameter*> unknown;
  std::vector<std::string> questions;
  for (Parameter& parameter : parameters) {
    const std::string name = element_name(parameter.type_name);
    const auto type = std::ranges::find(types, name == "void" ? "uchar" : name, &BuiltInType::name);
    if (type != types.end()) {
      set_item(parameter, *type);
      continue;
    }
    unknown.push_back(&parameter);
    questions.push_back(fmt::format("sizeof({})", name));
    questions.push_back(place_among(types, name));
  }
  const auto answers = evaluate_after(context, unit, questions);
  for (std::size_t at = 0; at < unknown.size(); ++at) {
    if (const cl_uint place = answers[2 * at + 1].value_or(0); place > 0) {
      set_item(*unknown[at], types.at(place - 1));
    } else {
      unknown[at]->width = std::max<cl_uint>(answers[2 * at].value_or(1), 1);
    }
  }
}

std::string choose_symbol(const Build& build, const std::string& entry) {
  std::istringstream list(query_text([&](std::size_t size, void* into, std::size_t* wanted) {
    return clGetProgramInfo(build.program.get(), CL_PROGRAM_KERNEL_NAMES, size, into, wanted);
  }));
  std::vector<std::string> symbols;
  std::vector<std::string> names;
  for (std::string symbol; std::getline(list, symbol, ';');) {
    if (as_typed(symbol) == entry) return symbol;
    names.push_back(as_typed(symbol));
    symbols.push_back(symbol);
  }
  if (symbols.empty()) throw sdk::Invalid("the source has no kernel; declare one as `kernel void`");
  if (entry.empty() && symbols.size() == 1) return symbols[0];
  std::ranges::sort(names);
  throw sdk::Invalid(fmt::format(
      "{}; set `entry` to one of: {}",
      entry.empty() ? "the source has several kernels" : "the source has no kernel '" + entry + "'",
      fmt::join(names, ", ")));
}

Parameter read_parameter(cl_kernel kernel, cl_uint index) {
  const auto text = [&](cl_kernel_arg_info name) {
    return query_text([&](std::size_t size, void* into, std::size_t* wanted) {
      return clGetKernelArgInfo(kernel, index, name, size, into, wanted);
    });
  };
  const auto read = [&](cl_kernel_arg_info name, auto& value) {
    check(clGetKernelArgInfo(kernel, index, name, sizeof value, &value, nullptr),
          "read a kernel's signature");
  };
  Parameter parameter{as_typed(text(CL_KERNEL_ARG_NAME)), text(CL_KERNEL_ARG_TYPE_NAME)};
  read(CL_KERNEL_ARG_ADDRESS_QUALIFIER, parameter.space);
  read(CL_KERNEL_ARG_TYPE_QUALIFIER, parameter.qualifiers);
  cl_kernel_arg_access_qualifier access = 0;
  read(CL_KERNEL_ARG_ACCESS_QUALIFIER, access);
  if (access != CL_KERNEL_ARG_ACCESS_NONE || parameter.type_name == "sampler_t") {
    throw sdk::Invalid(fmt::format(
        "parameter '{}' is of type {}, and images and samplers are not supported; pass the pixels "
        "as a global pointer, with the width and height as scalars",
        parameter.name, parameter.type_name));
  }
  // Older compilers do not look into a typedef that holds the pointer too.
  if (parameter.is_pointer() && parameter.type_name.find('*') == std::string::npos) {
    parameter.type_name = fmt::format("__typeof__(*({})0)", parameter.type_name);
  }
  parameter.type_name.erase(parameter.type_name.find_last_not_of("* ") + 1);
  return parameter;
}

void read_limits(cl_kernel kernel, cl_device_id device, Signature& signature) {
  const auto read = [&](cl_kernel_work_group_info name, auto& value) {
    check(clGetKernelWorkGroupInfo(kernel, device, name, sizeof value, &value, nullptr),
          "read a kernel's limits");
  };
  read(CL_KERNEL_WORK_GROUP_SIZE, signature.largest_group);
  read(CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, signature.group_multiple);
  read(CL_KERNEL_COMPILE_WORK_GROUP_SIZE, signature.required_sizes);
  read(CL_KERNEL_LOCAL_MEM_SIZE, signature.own_local_bytes);
}

bool was_built_from_source(const Build& build) {
  std::size_t size = 0;
  return clGetProgramInfo(build.program.get(), CL_PROGRAM_SOURCE, 0, nullptr, &size) ==
             CL_SUCCESS &&
         size > 1;
}

Signature ask_compiler(Context& context, const Unit& unit, const std::string& entry) {
  Build build = build_unit(context, unit);
  // Only then is there argument info.
  if (!was_built_from_source(build)) build = context.device().compile(unit.text, unit.options);
  Signature signature{.symbol = choose_symbol(build, entry), .log = build.log};
  signature.entry = as_typed(signature.symbol);
  const OwnedKernel kernel = kernel_named(build, signature.symbol);
  cl_uint count = 0;
  check(clGetKernelInfo(kernel.get(), CL_KERNEL_NUM_ARGS, sizeof count, &count, nullptr),
        "read a kernel's signature");
  for (cl_uint index = 0; index < count; ++index) {
    signature.parameters.push_back(read_parameter(kernel.get(), index));
  }
  read_limits(kernel.get(), context.device().id(), signature);
  resolve_item_types(context, unit, signature.parameters);
  return signature;
}

/// One list of fields serves for writing and for reading.
template <typename Transfer>
void transfer_fields(Signature& signature, const Transfer& transfer) {
  std::size_t count = signature.parameters.size();
  transfer(std::quoted(signature.entry), std::quoted(signature.symbol), std::quoted(signature.log),
           signature.largest_group, signature.group_multiple, signature.required_sizes[0],
           signature.required_sizes[1], signature.required_sizes[2], signature.own_local_bytes,
           count);
  signature.parameters.resize(count);
  for (Parameter& parameter : signature.parameters) {
    transfer(std::quoted(parameter.name), std::quoted(parameter.type_name), parameter.space,
             parameter.qualifiers, parameter.dtype, parameter.lanes, parameter.width);
  }
}

}  // namespace

Signature signature_of(Context& context, const Unit& unit, const std::string& entry) {
  std::istringstream kept(remembered(context, "signature of " + entry, unit, [&] {
    Signature asked = ask_compiler(context, unit, entry);
    std::ostringstream text;
    transfer_fields(asked, [&](auto&&... fields) { ((text << fields << ' '), ...); });
    return text.str();
  }));
  Signature signature;
  transfer_fields(signature, [&](auto&&... fields) { (kept >> ... >> fields); });
  return signature;
}

}  // namespace flowrun::opencl
