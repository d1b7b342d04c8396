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

/// ocl-icd ignores OCL_ICD_FILENAMES, which is how some containers register their GPU's driver.
void add_listed_platforms(std::vector<cl_platform_id>& platforms) {
  for (const Driver& driver : listed_drivers()) {
    try {
      for (cl_platform_id platform : platforms_of(driver.library)) {
        if (std::ranges::count(platforms, platform) == 0) platforms.push_back(platform);
      }
    } catch (const sdk::Error&) {
      continue;  // broken_drivers names it
    }
  }
}

void add_devices(Survey& survey, cl_platform_id platform, cl_device_type type, flowrun_mode mode) {
  cl_uint count = 0;
  const cl_int code = clGetDeviceIDs(platform, type, 0, nullptr, &count);
  if (code == CL_DEVICE_NOT_FOUND || (code == CL_SUCCESS && count == 0)) return;
  check(code, "list its devices");
  std::vector<cl_device_id> ids(count);
  check(clGetDeviceIDs(platform, type, count, ids.data(), nullptr), "list its devices");
  for (cl_device_id id : ids) {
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
  if (device.description.driver.starts_with("Oclgrind")) return 3;
  if (device.description.mode == FLOWRUN_MODE_ACCELERATOR) return 2;
  return value_if_known<cl_bool>(device.id, CL_DEVICE_HOST_UNIFIED_MEMORY) == cl_bool{CL_TRUE};
}

Survey take_survey(DeviceKind kind) {
  Survey survey;
  if (kind == DeviceKind::gpu && is_slurm_job_without_gpu()) {
    survey.remarks.emplace_back(
        "this Slurm job was given no GPU; ask for one with --gres=gpu:1, or set "
        "CUDA_VISIBLE_DEVICES where Slurm does not manage GPUs");
    return survey;
  }
  settle_driver_variables();
  std::vector<cl_platform_id> platforms = loaded_platforms();
  add_listed_platforms(platforms);
  for (cl_platform_id platform : platforms) add_platform(survey, platform, kind);
  std::ranges::stable_sort(survey.devices, {}, rank_of);

  const Registration registration = registered_drivers();
  if (platforms.size() < registration.drivers.size()) {
    for (std::string& fault : broken_drivers(registration)) survey.add_fault(std::move(fault));
  }
  if (survey.devices.empty()) {
    Absence absence = explain_absence(kind, registration);
    survey.remarks.push_back(std::move(absence.reason));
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
