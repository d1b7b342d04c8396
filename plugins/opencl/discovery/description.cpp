#include "discovery/description.hpp"

#include <fmt/core.h>

#include <array>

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

}  // namespace flowrun::opencl
