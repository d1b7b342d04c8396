#include "discovery/discovery.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "discovery/description.hpp"
#include "discovery/diagnosis.hpp"
#include "discovery/environment.hpp"

namespace flowrun::opencl {
namespace {

struct FoundDevice {
  cl_device_id id;
  sdk::Device description;
};

struct Survey {
  std::vector<FoundDevice> devices;
  std::vector<std::string> remarks;
  std::vector<std::string> hints;  ///< remarks that matter only where there is no device
  bool driver_failed = false;

  void add_fault(std::string fault) {
    remarks.push_back(std::move(fault));
    driver_failed = true;
  }
};

std::vector<cl_platform_id> loaded_platforms() {
  cl_uint count = 0;
  // With no platform the loader gives an error of its own; the diagnosis finds the cause.
  if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<cl_platform_id> platforms(count);
  check(clGetPlatformIDs(count, platforms.data(), nullptr), "list the OpenCL platforms");
  return platforms;
}

void add_new(std::vector<cl_platform_id>& platforms, const std::string& library) {
  for (cl_platform_id platform : platforms_of(library)) {
    if (std::ranges::count(platforms, platform) == 0) platforms.push_back(platform);
  }
}

/// The loader's platforms, and those that it has missed: ocl-icd ignores OCL_ICD_FILENAMES, and any
/// loader drops a driver that does not link.
std::vector<cl_platform_id> all_platforms(Survey& survey, DeviceKind kind,
                                          Registration& registration) {
  std::vector<cl_platform_id> platforms = loaded_platforms();
  const bool is_listed = variable("OCL_ICD_FILENAMES").has_value();
  if (is_listed || platforms.size() < registration.drivers.size()) {
    for (const Driver& driver : registration.drivers) {
      try {
        add_new(platforms, driver.library);
      } catch (const sdk::Error& error) {
        survey.add_fault(explain_broken(driver, error.what()));
      }
    }
  }
  // Containers often lack the .icd file, and Khronos's loader cuts OCL_ICD_FILENAMES short in every
  // process that uses it, and so in its children. OCL_ICD_VENDORS alone is a deliberate choice.
  if (!is_listed && variable("OCL_ICD_VENDORS")) return platforms;
  for (const std::string& library : unregistered_libraries(kind, registration)) {
    try {
      add_new(platforms, library);
      registration.drivers.push_back({library, library});
    } catch (const sdk::Error&) {
      continue;  // it is not installed
    }
  }
  return platforms;
}

void add_devices(Survey& survey, cl_platform_id platform, cl_device_type type, flowrun_mode mode) {
  cl_uint count = 0;
  const cl_int code = clGetDeviceIDs(platform, type, 0, nullptr, &count);
  if (code == CL_DEVICE_NOT_FOUND || (code == CL_SUCCESS && count == 0)) return;
  check(code, "list its devices");
  std::vector<cl_device_id> ids(count);
  check(clGetDeviceIDs(platform, type, count, ids.data(), nullptr), "list its devices");
  if (mode != FLOWRUN_MODE_CPU && count > gpus_granted().value_or(count)) {
    survey.remarks.push_back(fmt::format(
        "{} shows {} GPUs where Slurm gave this job {}, so they may be another job's; use the "
        "maker's own driver, or have Slurm set ConstrainDevices",
        platform_name(platform), count, *gpus_granted()));
    return;
  }
  for (cl_device_id id : ids) {
    // Such as those of Clover, which mesa-opencl-icd registers beside rusticl.
    if (const std::string version = text_if_known(id, CL_DEVICE_VERSION).value_or("");
        version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1")) {
      survey.hints.push_back(fmt::format("{} has only {}, and flowrun needs OpenCL 1.2",
                                         platform_name(platform), version));
      continue;
    }
    FoundDevice found{id, describe_device(platform, id, mode)};
    if (value_if_known<cl_bool>(id, CL_DEVICE_AVAILABLE) == cl_bool{CL_FALSE}) {
      survey.add_fault(found.description.name + " is not available, says its driver");
    } else {
      survey.devices.push_back(std::move(found));
    }
  }
}

void add_platform(Survey& survey, cl_platform_id platform, DeviceKind kind) {
  const std::string name = platform_name(platform);
  // The simulator claims every type. As a CPU, it serves whoever has registered it on purpose.
  if (kind == DeviceKind::gpu && name == "Oclgrind") return;
  if (kind == DeviceKind::gpu && name == "rusticl" && !variable("RUSTICL_ENABLE")) {
    survey.hints.emplace_back(
        "Mesa's rusticl offers a GPU only with RUSTICL_ENABLE set to its driver: radeonsi for "
        "AMD (from Mesa 23.1), iris for Intel");
  }
  try {
    if (kind == DeviceKind::cpu) {
      add_devices(survey, platform, CL_DEVICE_TYPE_CPU, FLOWRUN_MODE_CPU);
    } else {
      add_devices(survey, platform, CL_DEVICE_TYPE_GPU, FLOWRUN_MODE_GPU);
      add_devices(survey, platform, CL_DEVICE_TYPE_ACCELERATOR, FLOWRUN_MODE_ACCELERATOR);
    }
  } catch (const sdk::Error& error) {
    survey.add_fault(fmt::format("the OpenCL platform {} fails: {}", name, error.what()));
  }
}

/// The first device is the default, so a card goes before a GPU that is built into the processor.
int rank_of(const FoundDevice& device) {
  if (device.description.driver.starts_with("Oclgrind")) return 4;
  if (device.description.name.starts_with("llvmpipe")) return 3;
  if (device.description.mode == FLOWRUN_MODE_ACCELERATOR) return 2;
  return value_if_known<cl_bool>(device.id, CL_DEVICE_HOST_UNIFIED_MEMORY) == cl_bool{CL_TRUE};
}

Survey take_survey(DeviceKind kind) {
  Survey survey;
  if (kind == DeviceKind::gpu && gpus_granted() == 0U) {
    survey.remarks.emplace_back(
        "this Slurm job was given no GPU; ask for one with --gres=gpu:1, or set "
        "CUDA_VISIBLE_DEVICES where Slurm does not manage GPUs");
    return survey;
  }
  settle_driver_variables();
  Registration registration = registered_drivers();
  for (cl_platform_id platform : all_platforms(survey, kind, registration)) {
    add_platform(survey, platform, kind);
  }
  std::ranges::stable_sort(survey.devices, {}, rank_of);
  if (survey.devices.empty()) {
    Absence absence = explain_absence(kind, registration);
    survey.remarks.push_back(std::move(absence.reason));
    std::ranges::move(survey.hints, std::back_inserter(survey.remarks));
    survey.driver_failed |= absence.driver_failed;
  }
  return survey;
}

const Survey& survey_of(DeviceKind kind) {
  if (kind == DeviceKind::gpu) {
    static const Survey gpus = take_survey(kind);
    return gpus;
  }
  static const Survey cpus = take_survey(kind);
  return cpus;
}

}  // namespace

flowrun_status list_devices(DeviceKind kind, const flowrun_device_list* list,
                            const flowrun_text* why) {
  return sdk::guard(why, [&] {
    prepare_thread();
    const Survey& survey = survey_of(kind);
    const std::string remarks = fmt::format("{}", fmt::join(survey.remarks, ". Also, "));
    if (survey.devices.empty()) {
      throw sdk::Error(survey.driver_failed ? FLOWRUN_FAILED : FLOWRUN_REFUSED, remarks);
    }
    for (const FoundDevice& found : survey.devices)
      sdk::detail::add_device(*list, found.description);
    if (!remarks.empty()) sdk::warn(remarks);
  });
}

cl_device_id device_at(DeviceKind kind, std::uint32_t index) {
  const auto& devices = survey_of(kind).devices;
  if (index >= devices.size()) throw sdk::Refused(fmt::format("there is no device {}", index));
  return devices[index].id;
}

}  // namespace flowrun::opencl
