// OpenCL drivers: the variables that steer them, which are registered, loading each by itself, and
// what to install where none offers a device.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runtime/api.hpp"

namespace flowrun::opencl {

/// Nothing where it is unset or empty.
std::optional<std::string> variable(const char* name);

/// Sets what PoCL reads as it wakes, except where the user has set it.
void set_driver_variables();

/// How many GPUs Slurm gave this job, where that is known. It confines a job to them by variables
/// that not every driver obeys, and sets none for a job without a GPU, which would see them all.
std::optional<unsigned> gpus_granted();

/// The variable, if any, by which a driver shows only some of the machine's GPUs.
std::optional<std::string> gpu_hiding_variable();

struct Driver {
  std::string origin;   ///< its .icd file, or the variable that names it
  std::string library;  ///< empty where the file names none
};

struct Registration {
  std::string place;  ///< where .icd files are looked for
  std::vector<Driver> drivers;
};

/// Follows OCL_ICD_VENDORS, OPENCL_VENDOR_PATH and OCL_ICD_FILENAMES as the loaders do.
Registration registered_drivers();

/// Loads a driver for good. Throws sdk::Failed with the cause where it is none.
std::vector<cl_platform_id> platforms_of(const std::string& library);

/// Must precede a thread's first call into a driver.
void prepare_thread();

enum class DeviceKind {
  gpu,  ///< accelerators too, after the GPUs
  cpu,
};

/// A sentence on a registered driver that cannot be loaded, for that cause.
std::string explain_broken(const Driver& driver, std::string_view cause);

/// The usual names of the drivers for that kind of device whose makers have none registered.
std::vector<std::string> unregistered_libraries(DeviceKind kind, const Registration& registration);

struct Diagnosis {
  std::string reason;
  bool driver_failed = false;  ///< as opposed to none being installed
};

/// For a machine whose drivers offer no device of that kind.
Diagnosis diagnose(DeviceKind kind, const Registration& registration,
                   const std::filesystem::path& pci_devices = "/sys/bus/pci/devices");

}  // namespace flowrun::opencl
