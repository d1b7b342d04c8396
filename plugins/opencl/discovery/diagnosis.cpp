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
  std::string_view library_mark;
  std::string_view library;
  std::string_view packages;
};

constexpr std::array gpu_makers{
    Maker{"0x10de", "NVIDIA", "nvidia", "libnvidia-opencl.so.1",
          "nvidia-driver and nvidia-opencl-icd (Ubuntu: nvidia-driver-VERSION)"},
    Maker{"0x1002", "AMD", "amdocl", "libamdocl64.so",
          "rocm-opencl-runtime from AMD's ROCm repository, or mesa-opencl-icd 23.1 or later (not "
          "Debian 12's) with RUSTICL_ENABLE=radeonsi set"},
    Maker{"0x8086", "Intel", "igdrcl", "/usr/$LIB/intel-opencl/libigdrcl.so", "intel-opencl-icd"},
};

bool is_made_by(const Driver& driver, const Maker& maker) {
  return driver.library.find(maker.library_mark) != std::string::npos;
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

std::string explain_broken(const Driver& driver, std::string_view cause) {
  return fmt::format("{} is broken: {}; {}, or remove the entry", driver.origin, cause,
                     repair_of(driver));
}

std::vector<std::string> unregistered_libraries(DeviceKind kind, const Registration& registration) {
  std::vector<std::string> libraries;
  const auto add = [&](std::string_view mark, std::string_view library) {
    const auto has_mark = [&](const Driver& driver) {
      return driver.library.find(mark) != std::string::npos;
    };
    if (std::ranges::none_of(registration.drivers, has_mark)) libraries.emplace_back(library);
  };
  if (kind == DeviceKind::cpu) {
    add("pocl", "libpocl.so.2");
  } else {
    for (const Maker& maker : gpu_makers) add(maker.library_mark, maker.library);
  }
  return libraries;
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
