// Why a device is missing, and what to install.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "discovery/discovery.hpp"
#include "discovery/drivers.hpp"

namespace flowrun::opencl {

/// A sentence for each registered driver that cannot be loaded.
std::vector<std::string> broken_drivers(const Registration& registration);

struct Absence {
  std::string reason;
  bool driver_failed = false;  ///< as opposed to none being installed
};

/// For a machine whose drivers offer no device of that kind.
Absence explain_absence(DeviceKind kind, const Registration& registration,
                        const std::filesystem::path& pci_devices = "/sys/bus/pci/devices");

}  // namespace flowrun::opencl
