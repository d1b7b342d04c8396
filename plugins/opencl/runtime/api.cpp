#include "runtime/api.hpp"

#include <fmt/core.h>

#include <flowrun/status.hpp>

namespace flowrun::opencl {

std::string error_name(cl_int code) {
#define NAMED(error) \
  case error: return fmt::format(#error " ({})", code)
  switch (code) {
    NAMED(CL_DEVICE_NOT_FOUND);
    NAMED(CL_DEVICE_NOT_AVAILABLE);
    NAMED(CL_COMPILER_NOT_AVAILABLE);
    NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE);
    NAMED(CL_OUT_OF_RESOURCES);
    NAMED(CL_OUT_OF_HOST_MEMORY);
    NAMED(CL_PROFILING_INFO_NOT_AVAILABLE);
    NAMED(CL_MEM_COPY_OVERLAP);
    NAMED(CL_BUILD_PROGRAM_FAILURE);
    NAMED(CL_MAP_FAILURE);
    NAMED(CL_MISALIGNED_SUB_BUFFER_OFFSET);
    NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    NAMED(CL_KERNEL_ARG_INFO_NOT_AVAILABLE);
    NAMED(CL_INVALID_VALUE);
    NAMED(CL_INVALID_PLATFORM);
    NAMED(CL_INVALID_DEVICE);
    NAMED(CL_INVALID_CONTEXT);
    NAMED(CL_INVALID_COMMAND_QUEUE);
    NAMED(CL_INVALID_MEM_OBJECT);
    NAMED(CL_INVALID_BINARY);
    NAMED(CL_INVALID_BUILD_OPTIONS);
    NAMED(CL_INVALID_PROGRAM);
    NAMED(CL_INVALID_PROGRAM_EXECUTABLE);
    NAMED(CL_INVALID_KERNEL_NAME);
    NAMED(CL_INVALID_KERNEL);
    NAMED(CL_INVALID_ARG_INDEX);
    NAMED(CL_INVALID_ARG_VALUE);
    NAMED(CL_INVALID_ARG_SIZE);
    NAMED(CL_INVALID_KERNEL_ARGS);
    NAMED(CL_INVALID_WORK_DIMENSION);
    NAMED(CL_INVALID_WORK_GROUP_SIZE);
    NAMED(CL_INVALID_WORK_ITEM_SIZE);
    NAMED(CL_INVALID_GLOBAL_OFFSET);
    NAMED(CL_INVALID_EVENT);
    NAMED(CL_INVALID_OPERATION);
    NAMED(CL_INVALID_BUFFER_SIZE);
    NAMED(CL_INVALID_GLOBAL_WORK_SIZE);
    default: return fmt::format("OpenCL error {}", code);
  }
#undef NAMED
}

void check(cl_int code, std::string_view action) {
  if (code == CL_SUCCESS) return;
  const std::string why = fmt::format("could not {}: {}", action, error_name(code));
  if (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
      code == CL_INVALID_BUFFER_SIZE) {
    throw sdk::OutOfMemory(why);
  }
  constexpr cl_int nvidia_illegal_address = -9999;
  if (code == nvidia_illegal_address || code == CL_OUT_OF_RESOURCES ||
      code == CL_INVALID_COMMAND_QUEUE || code == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) {
    throw sdk::Failed(fmt::format(
        "the device crashed or was lost ({}); in a kernel of your own, an access out of bounds is "
        "the usual cause, and --sanitize finds it",
        why));
  }
  throw sdk::Failed(why);
}

std::string device_text(cl_device_id device, cl_device_info name) {
  return query_text([&](std::size_t size, void* into, std::size_t* wanted) {
    return clGetDeviceInfo(device, name, size, into, wanted);
  });
}

}  // namespace flowrun::opencl
