// The ABI's table for one kind of device.
#pragma once

#include "discovery/devices.hpp"

namespace flowrun::opencl {

/// All but the name and the two calls that depend on the kind.
flowrun_plugin common_table();

flowrun_status open_device(DeviceKind kind, std::uint32_t index, const flowrun_settings* settings,
                           flowrun_context** context, const flowrun_text* why);

template <DeviceKind kind>
flowrun_plugin table_for(const char* name) {
  flowrun_plugin table = common_table();
  table.name = name;
  table.list_devices = [](auto... arguments) { return list_devices(kind, arguments...); };
  table.open = [](auto... arguments) { return open_device(kind, arguments...); };
  return table;
}

}  // namespace flowrun::opencl
