#include "source/signature.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <flowrun/status.hpp>
#include <iomanip>
#include <sstream>

#include "runtime/disk_cache.hpp"
#include "source/item_types.hpp"
#include "source/messages.hpp"

namespace flowrun::opencl {
namespace {

/// PoCL puts a prefix on every name that a built-in function has too, such as `step` or `length`.
std::string as_typed(const std::string& name) {
  return name.starts_with("_cl_") ? name.substr(4) : name;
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

Build build_unit(Context& context, const Unit& unit) {
  const TallyFilter filter;
  Build build = context.device().build(unit.text, unit.options, context.cache_folder());
  if (!build.program) reject_build(build.log, unit.text, context.device().id());
  return build;
}

OwnedKernel kernel_named(const Build& build, const std::string& symbol) {
  cl_int code = CL_SUCCESS;
  OwnedKernel kernel(clCreateKernel(build.program.get(), symbol.c_str(), &code));
  check(code, "create the kernel " + symbol);
  return kernel;
}

Signature signature_of(Context& context, const Unit& unit, const std::string& entry) {
  const std::string key = digest(
      fmt::format("signature\n{}\n{}\n{}\n{}\n{}\n{}", FLOWRUN_VERSION, context.device().identity(),
                  context.traits().largest_group, entry, unit.options, unit.text));
  Signature signature;
  if (const auto kept = read_cached(context.cache_folder(), key)) {
    std::istringstream text(*kept);
    transfer_fields(signature, [&](auto&&... fields) { (text >> ... >> fields); });
    if (text) return signature;
  }
  signature = ask_compiler(context, unit, entry);
  std::ostringstream text;
  transfer_fields(signature, [&](auto&&... fields) { ((text << fields << ' '), ...); });
  write_cached(context.cache_folder(), key, text.str());
  return signature;
}

}  // namespace flowrun::opencl
