#include "discovery/devices.hpp"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "discovery/drivers.hpp"
#include "runtime/device.hpp"

namespace flowrun::opencl {
namespace {

constexpr const char* unanswered = "unknown";

template <typename Query>
std::optional<std::string> answer_to(const Query& query) {
  try {
    return query_text(query);
  } catch (const sdk::Error&) {
    return {};
  }
}

template <typename Value>
std::string number_property(cl_device_id device, cl_device_info name) {
  const auto value = value_if_known<Value>(device, name);
  return value ? std::to_string(*value) : unanswered;
}

std::string item_sizes_property(cl_device_id device) {
  const auto sizes =
      value_if_known<std::array<std::size_t, 3>>(device, CL_DEVICE_MAX_WORK_ITEM_SIZES);
  return sizes ? fmt::format("{} x {} x {}", (*sizes)[0], (*sizes)[1], (*sizes)[2]) : unanswered;
}

}  // namespace

std::optional<std::string> text_if_known(cl_device_id device, cl_device_info name) {
  return answer_to([&](std::size_t size, void* into, std::size_t* wanted) {
    return clGetDeviceInfo(device, name, size, into, wanted);
  });
}

std::string platform_name(cl_platform_id platform) {
  return answer_to([&](std::size_t size, void* into, std::size_t* wanted) {
           return clGetPlatformInfo(platform, CL_PLATFORM_NAME, size, into, wanted);
         })
      .value_or("unnamed platform");
}

bool has_extension(cl_device_id device, std::string_view extension) {
  const std::string all = " " + text_if_known(device, CL_DEVICE_EXTENSIONS).value_or("") + " ";
  return all.find(fmt::format(" {} ", extension)) != std::string::npos;
}

sdk::Device describe_device(cl_platform_id platform, cl_device_id device, flowrun_mode mode) {
  const auto text = [&](cl_device_info name) {
    return text_if_known(device, name).value_or(unanswered);
  };
  const auto offers = [&](const char* extension) {
    return has_extension(device, extension) ? "yes" : "no";
  };
  const auto bytes = [&](cl_device_info name) {
    return value_if_known<cl_ulong>(device, name).value_or(0);
  };
  const auto float_config =
      value_if_known<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG).value_or(0);
  // Where there is float64, kernels divide and take roots in it.
  const bool rounds_correctly = (float_config & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0 ||
                                has_extension(device, "cl_khr_fp64");
  const bool shares_host_memory = is_cpu(device) && Device::of(device).traits().shares_host_memory;
  return {
      .mode = mode,
      .name = text_if_known(device, CL_DEVICE_NAME).value_or("unnamed OpenCL device"),
      .driver = platform_name(platform) + " " + text(CL_DRIVER_VERSION),
      .memory_bytes = shares_host_memory ? 0 : bytes(CL_DEVICE_GLOBAL_MEM_SIZE),
      .largest_allocation = bytes(CL_DEVICE_MAX_MEM_ALLOC_SIZE),
      .shares_host_memory = shares_host_memory,
      .properties = {
          {"vendor", text(CL_DEVICE_VENDOR)},
          {"opencl_version", text(CL_DEVICE_VERSION)},
          {"opencl_c_version", text(CL_DEVICE_OPENCL_C_VERSION)},
          {"compute_units", number_property<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS)},
          {"clock_mhz", number_property<cl_uint>(device, CL_DEVICE_MAX_CLOCK_FREQUENCY)},
          {"max_work_group_size", number_property<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE)},
          {"max_work_item_sizes", item_sizes_property(device)},
          {"local_memory_bytes", number_property<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE)},
          {"constant_memory_bytes",
           number_property<cl_ulong>(device, CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE)},
          {"fp64", offers("cl_khr_fp64")},
          {"fp16", offers("cl_khr_fp16")},
          {"float32_denormals", (float_config & CL_FP_DENORM) != 0 ? "yes" : "no"},
          {"exact_divide_sqrt", rounds_correctly ? "yes" : "no"},
          {"int64_atomics", offers("cl_khr_int64_base_atomics")},
          {"extensions", text(CL_DEVICE_EXTENSIONS)},
      }};
}

namespace {

struct FoundDevice {
  cl_device_id id;
  sdk::Device description;
};

struct Discovery {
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
std::vector<cl_platform_id> all_platforms(Discovery& discovery, DeviceKind kind,
                                          Registration& registration) {
  std::vector<cl_platform_id> platforms = loaded_platforms();
  const bool is_listed = variable("OCL_ICD_FILENAMES").has_value();
  if (is_listed || platforms.size() < registration.drivers.size()) {
    for (const Driver& driver : registration.drivers) {
      try {
        add_new(platforms, driver.library);
      } catch (const sdk::Error& error) {
        discovery.add_fault(explain_broken(driver, error.what()));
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

void add_devices(Discovery& discovery, cl_platform_id platform, cl_device_type type,
                 flowrun_mode mode) {
  cl_uint count = 0;
  const cl_int code = clGetDeviceIDs(platform, type, 0, nullptr, &count);
  if (code == CL_DEVICE_NOT_FOUND || (code == CL_SUCCESS && count == 0)) return;
  check(code, "list its devices");
  std::vector<cl_device_id> ids(count);
  check(clGetDeviceIDs(platform, type, count, ids.data(), nullptr), "list its devices");
  if (mode != FLOWRUN_MODE_CPU && count > gpus_granted().value_or(count)) {
    discovery.remarks.push_back(fmt::format(
        "{} shows {} GPUs where Slurm gave this job {}, so they may be another job's; use the "
        "maker's own driver, or have Slurm set ConstrainDevices",
        platform_name(platform), count, *gpus_granted()));
    return;
  }
  for (cl_device_id id : ids) {
    // Such as those of Clover, which mesa-opencl-icd registers beside rusticl.
    if (const std::string version = text_if_known(id, CL_DEVICE_VERSION).value_or("");
        version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1")) {
      discovery.hints.push_back(fmt::format("{} has only {}, and flowrun needs OpenCL 1.2",
                                            platform_name(platform), version));
      continue;
    }
    FoundDevice found{id, describe_device(platform, id, mode)};
    if (value_if_known<cl_bool>(id, CL_DEVICE_AVAILABLE) == cl_bool{CL_FALSE}) {
      discovery.add_fault(found.description.name + " is not available, says its driver");
    } else {
      discovery.devices.push_back(std::move(found));
    }
  }
}

void add_platform(Discovery& discovery, cl_platform_id platform, DeviceKind kind) {
  const std::string name = platform_name(platform);
  // The simulator claims every type. As a CPU, it serves whoever has registered it on purpose.
  if (kind == DeviceKind::gpu && name == "Oclgrind") return;
  if (kind == DeviceKind::gpu && name == "rusticl" && !variable("RUSTICL_ENABLE")) {
    discovery.hints.emplace_back(
        "Mesa's rusticl offers a GPU only with RUSTICL_ENABLE set to its driver: radeonsi for "
        "AMD (from Mesa 23.1), iris for Intel");
  }
  try {
    if (kind == DeviceKind::cpu) {
      add_devices(discovery, platform, CL_DEVICE_TYPE_CPU, FLOWRUN_MODE_CPU);
    } else {
      add_devices(discovery, platform, CL_DEVICE_TYPE_GPU, FLOWRUN_MODE_GPU);
      add_devices(discovery, platform, CL_DEVICE_TYPE_ACCELERATOR, FLOWRUN_MODE_ACCELERATOR);
    }
  } catch (const sdk::Error& error) {
    discovery.add_fault(fmt::format("the OpenCL platform {} fails: {}", name, error.what()));
  }
}

/// The first device is the default, so a card goes before a GPU that is built into the processor.
int rank_of(const FoundDevice& device) {
  if (device.description.driver.starts_with("Oclgrind")) return 4;
  if (device.description.name.starts_with("llvmpipe")) return 3;
  if (device.description.mode == FLOWRUN_MODE_ACCELERATOR) return 2;
  return value_if_known<cl_bool>(device.id, CL_DEVICE_HOST_UNIFIED_MEMORY) == cl_bool{CL_TRUE};
}

Discovery discover(DeviceKind kind) {
  Discovery discovery;
  if (kind == DeviceKind::gpu && gpus_granted() == 0U) {
    discovery.remarks.emplace_back(
        "this Slurm job was given no GPU; ask for one with --gres=gpu:1, or set "
        "CUDA_VISIBLE_DEVICES where Slurm does not manage GPUs");
    return discovery;
  }
  set_driver_variables();
  Registration registration = registered_drivers();
  for (cl_platform_id platform : all_platforms(discovery, kind, registration)) {
    add_platform(discovery, platform, kind);
  }
  std::ranges::stable_sort(discovery.devices, {}, rank_of);
  if (discovery.devices.empty()) {
    Diagnosis diagnosis = diagnose(kind, registration);
    discovery.remarks.push_back(std::move(diagnosis.reason));
    std::ranges::move(discovery.hints, std::back_inserter(discovery.remarks));
    discovery.driver_failed |= diagnosis.driver_failed;
  }
  return discovery;
}

const Discovery& discovery_of(DeviceKind kind) {
  if (kind == DeviceKind::gpu) {
    static const Discovery gpus = discover(kind);
    return gpus;
  }
  static const Discovery cpus = discover(kind);
  return cpus;
}

}  // namespace

flowrun_status list_devices(DeviceKind kind, const flowrun_device_list* list,
                            const flowrun_text* why) {
  return sdk::guard(why, [&] {
    prepare_thread();
    const Discovery& discovery = discovery_of(kind);
    const std::string remarks = fmt::format("{}", fmt::join(discovery.remarks, ". Also, "));
    if (discovery.devices.empty()) {
      throw sdk::Error(discovery.driver_failed ? FLOWRUN_FAILED : FLOWRUN_REFUSED, remarks);
    }
    for (const FoundDevice& found : discovery.devices)
      sdk::detail::add_device(*list, found.description);
    if (!remarks.empty()) sdk::warn(remarks);
  });
}

cl_device_id device_at(DeviceKind kind, std::uint32_t index) {
  const auto& devices = discovery_of(kind).devices;
  if (index >= devices.size()) throw sdk::Refused(fmt::format("there is no device {}", index));
  return devices[index].id;
}

}  // namespace flowrun::opencl
