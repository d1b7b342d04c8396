// What a device says of itself. A query that fails costs its own answer and no more.
#pragma once

#include <flowrun/plugin.hpp>
#include <optional>

#include "runtime/api.hpp"

namespace flowrun::opencl {

template <typename Value>
std::optional<Value> value_if_known(cl_device_id device, cl_device_info name) {
  Value value{};
  if (clGetDeviceInfo(device, name, sizeof value, &value, nullptr) != CL_SUCCESS) return {};
  return value;
}

std::optional<std::string> text_if_known(cl_device_id device, cl_device_info name);

std::string platform_name(cl_platform_id platform);

bool has_extension(cl_device_id device, std::string_view extension);

sdk::Device describe_device(cl_platform_id platform, cl_device_id device, flowrun_mode mode);

}  // namespace flowrun::opencl
