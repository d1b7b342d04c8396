// Why a device is missing, and what to install.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "discovery/discovery.hpp"
#include "discovery/drivers.hpp"

namespace flowrun::opencl {

/// A sentence on a registered driver that cannot be loaded, for that cause.
std::string explain_broken(const Driver& driver, std::string_view cause);

/// The usual names of the drivers for that kind of device whose makers have none registered.
std::vector<std::string> unregistered_libraries(DeviceKind kind, const Registration& registration);

struct Absence {
  std::string reason;
  bool driver_failed = false;  ///< as opposed to none being installed
};

/// For a machine whose drivers offer no device of that kind.
Absence explain_absence(DeviceKind kind, const Registration& registration,
                        const std::filesystem::path& pci_devices = "/sys/bus/pci/devices");

}  // namespace flowrun::opencl
