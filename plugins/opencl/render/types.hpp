// The ABI's dtypes in OpenCL C.
#pragma once

#include <flowrun/plugin.h>
#include <fmt/core.h>

#include <string>
#include <vector>

namespace flowrun::opencl {

struct Macro {
  Macro(std::string its_name, std::string its_text)
      : name(std::move(its_name)), text(std::move(its_text)) {}
  Macro(std::string its_name, std::int64_t number)
      : Macro(std::move(its_name), std::to_string(number)) {}

  std::string name;
  std::string text;
};
using Macros = std::vector<Macro>;

/// A bool is a uchar.
const char* type_name(flowrun_dtype dtype);
std::int64_t bytes_of(flowrun_dtype dtype);
std::string literal(flowrun_dtype dtype, flowrun_scalar value);
std::string lowest_literal(flowrun_dtype dtype);
std::string highest_literal(flowrun_dtype dtype);

/// `more`, and T, U, W, BITS, IS_SIGNED, IS_FLOAT, LOWEST and HIGHEST. See integer.cl.
Macros type_macros(flowrun_dtype dtype, Macros more = {});

}  // namespace flowrun::opencl
