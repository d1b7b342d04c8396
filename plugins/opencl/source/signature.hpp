// A kernel's parameters, their structs and its limits, as the compiler sees them.
#pragma once

#include <flowrun/source.h>

#include <array>
#include <vector>

#include "runtime/context.hpp"
#include "source/unit.hpp"

namespace flowrun::opencl {

struct Parameter {
  std::string name;
  std::string type_name;  ///< without the '*'
  cl_kernel_arg_address_qualifier space = CL_KERNEL_ARG_ADDRESS_PRIVATE;
  cl_kernel_arg_type_qualifier qualifiers = 0;
  flowrun_dtype dtype = FLOWRUN_UINT8;
  std::uint32_t lanes = 0;
  std::uint32_t width = 0;
  cl_kernel_arg_access_qualifier access = CL_KERNEL_ARG_ACCESS_NONE;
  cl_mem_object_type image = 0;  ///< for an image, whose dimensions are then in `lanes`
  bool is_sampler = false;
  bool is_half = false;

  [[nodiscard]] bool is_pointer() const {
    return space != CL_KERNEL_ARG_ADDRESS_PRIVATE && image == 0 && !is_sampler;
  }
  [[nodiscard]] bool is_constant() const { return space == CL_KERNEL_ARG_ADDRESS_CONSTANT; }
  [[nodiscard]] bool is_const() const {
    if (image != 0) return access == CL_KERNEL_ARG_ACCESS_READ_ONLY;
    return is_constant() || (qualifiers & CL_KERNEL_ARG_TYPE_CONST) != 0;
  }
  /// Whether a launch binds a buffer to it.
  [[nodiscard]] bool is_array() const {
    return image != 0 || (is_pointer() && space != CL_KERNEL_ARG_ADDRESS_LOCAL);
  }
};

struct Signature {
  std::string entry;
  std::string symbol;  ///< what the driver calls the entry
  std::vector<Parameter> parameters;
  std::size_t largest_group = 1;
  std::size_t group_multiple = 1;
  std::array<std::size_t, 3> required_sizes{};
  cl_ulong own_local_bytes = 0;
  std::string log;
};

cl_uint parameter_count_of(cl_kernel kernel);

/// From the disk where it can, so that a warm run builds nothing for it. An empty `entry` means the
/// only kernel. Throws for a text that does not compile and for parameters that no job can give.
Signature signature_of(Context& context, const Unit& unit, const std::string& entry);

/// See flowrun_field.
struct Field {
  std::string name;
  flowrun_dtype dtype = FLOWRUN_UINT8;
  bool is_half = false;
  std::vector<std::uint32_t> shape;
  std::vector<std::uint32_t> offsets;
};

/// Of a parameter whose item is a struct, in the order of their offsets. Remembered on the disk
/// too.
std::vector<Field> fields_of(Context& context, const Unit& unit, const Parameter& parameter);

}  // namespace flowrun::opencl
