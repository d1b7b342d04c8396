#include "discovery/diagnosis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <flowrun/status.hpp>
#include <fstream>

#include "discovery/environment.hpp"

namespace flowrun::opencl {
namespace {

struct Maker {
  std::string_view pci_vendor;
  std::string_view name;
  std::array<std::string_view, 2> library_marks;
  std::string_view packages;
};

constexpr std::array gpu_makers{
    Maker{"0x10de",
          "NVIDIA",
          {"nvidia", "libcuda"},
          "nvidia-driver and nvidia-opencl-icd (Ubuntu: nvidia-driver-VERSION)"},
    Maker{"0x1002", "AMD", {"amdocl", "MesaOpenCL"}, "rocm-opencl-icd or mesa-opencl-icd"},
    Maker{"0x8086", "Intel", {"igdrcl", "intel-opencl"}, "intel-opencl-icd"},
};

bool is_made_by(const Driver& driver, const Maker& maker) {
  return std::ranges::any_of(maker.library_marks, [&](std::string_view mark) {
    return driver.library.find(mark) != std::string::npos;
  });
}

std::string repair_of(const Driver& driver) {
  for (const Maker& maker : gpu_makers) {
    if (is_made_by(driver, maker)) return fmt::format("reinstall {}", maker.packages);
  }
  if (driver.library.find("pocl") != std::string::npos) return "reinstall pocl-opencl-icd";
  return "reinstall the package that brought it";
}

std::string first_word_of(const std::filesystem::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

/// The address of that maker's first display controller.
std::optional<std::string> gpu_on_bus(const Maker& maker, const std::filesystem::path& devices) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(devices, ignored)) {
    if (first_word_of(entry.path() / "class").starts_with("0x03") &&
        first_word_of(entry.path() / "vendor") == maker.pci_vendor) {
      return entry.path().filename();
    }
  }
  return {};
}

Absence explain_missing_gpu(const Registration& registration,
                            const std::filesystem::path& pci_devices) {
  for (const Maker& maker : gpu_makers) {
    const auto address = gpu_on_bus(maker, pci_devices);
    if (!address) continue;
    const std::string seen = fmt::format("an {} GPU is on the PCI bus at {}", maker.name, *address);
    const auto driver = std::ranges::find_if(
        registration.drivers, [&](const Driver& known) { return is_made_by(known, maker); });
    if (driver == registration.drivers.end()) {
      return {fmt::format("{} without its OpenCL driver; install {}", seen, maker.packages)};
    }
    if (const auto hiding = gpu_hiding_variable()) {
      return {fmt::format("{}, but {} hides it", seen, *hiding)};
    }
    return {fmt::format("{}, but the driver of {} does not find it; check that its kernel module "
                        "is loaded (reboot after an upgrade) and that you may open the device's "
                        "files under /dev (groups video and render)",
                        seen, driver->origin),
            true};
  }
  return {"there is no NVIDIA, AMD or Intel GPU on the PCI bus"};
}

}  // namespace

std::vector<std::string> broken_drivers(const Registration& registration) {
  std::vector<std::string> faults;
  for (const Driver& driver : registration.drivers) {
    try {
      platforms_of(driver.library);
    } catch (const sdk::Error& error) {
      faults.push_back(fmt::format("{} is broken: {}; {}, or remove the entry", driver.origin,
                                   error.what(), repair_of(driver)));
    }
  }
  return faults;
}

Absence explain_absence(DeviceKind kind, const Registration& registration,
                        const std::filesystem::path& pci_devices) {
  Absence absence = kind == DeviceKind::gpu ? explain_missing_gpu(registration, pci_devices)
                                            : Absence{"install pocl-opencl-icd"};
  const std::string unregistered =
      registration.drivers.empty() ? "there is no .icd file in " + registration.place + "; " : "";
  absence.reason =
      fmt::format("no OpenCL platform offers a {}: {}{}", kind == DeviceKind::gpu ? "GPU" : "CPU",
                  unregistered, absence.reason);
  return absence;
}

}  // namespace flowrun::opencl
