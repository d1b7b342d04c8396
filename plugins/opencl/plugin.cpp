// The one exported function. It is compiled once for each kind of device.
#include "entry/table.hpp"

const flowrun_plugin* flowrun_get_plugin() {
  using flowrun::opencl::DeviceKind;
  static const flowrun_plugin table =
      flowrun::opencl::table_for<DeviceKind::FLOWRUN_DEVICE_KIND>(FLOWRUN_PLUGIN_NAME);
  return &table;
}
