// Finds the OpenCL devices of one kind on all platforms, or the reason why there are none.
#pragma once

#include <flowrun/plugin.h>

#include <cstdint>

#include "runtime/api.hpp"

namespace flowrun::opencl {

enum class DeviceKind {
  gpu,  ///< accelerators too, after the GPUs
  cpu,
};

/// The plugin's `list_devices`. The first call in a process wakes the drivers.
flowrun_status list_devices(DeviceKind kind, const flowrun_device_list* list,
                            const flowrun_text* why);

/// The device at that place in the list. Throws where there is none.
cl_device_id device_at(DeviceKind kind, std::uint32_t index);

}  // namespace flowrun::opencl
