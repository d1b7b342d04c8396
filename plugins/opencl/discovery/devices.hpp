// Lists the OpenCL devices of one kind on all platforms, or the reason why there are none. A query
// that fails costs its own answer and no more.
#pragma once

#include <flowrun/plugin.h>

#include <cstdint>
#include <flowrun/plugin.hpp>
#include <optional>

#include "discovery/drivers.hpp"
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

/// The plugin's `list_devices`. The first call in a process wakes the drivers.
flowrun_status list_devices(DeviceKind kind, const flowrun_device_list* list,
                            const flowrun_text* why);

/// The device at that place in the list. Throws where there is none.
cl_device_id device_at(DeviceKind kind, std::uint32_t index);

}  // namespace flowrun::opencl
