// The OpenCL 1.2 C API, with owned handles and errors that say what failed.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

namespace flowrun::opencl {

template <typename Object, cl_int (*release)(Object)>
struct Releaser {
  void operator()(Object object) const { release(object); }
};
template <typename Object, cl_int (*release)(Object)>
using Owned = std::unique_ptr<std::remove_pointer_t<Object>, Releaser<Object, release>>;

using OwnedEvent = Owned<cl_event, clReleaseEvent>;
using OwnedKernel = Owned<cl_kernel, clReleaseKernel>;
using OwnedMemory = Owned<cl_mem, clReleaseMemObject>;
using OwnedProgram = Owned<cl_program, clReleaseProgram>;
using OwnedQueue = Owned<cl_command_queue, clReleaseCommandQueue>;

/// Such as "CL_INVALID_WORK_GROUP_SIZE (-54)".
std::string error_name(cl_int code);

/// Unless `code` is CL_SUCCESS, throws the SDK's exception for FLOWRUN_OUT_OF_MEMORY or
/// FLOWRUN_FAILED. `action` completes "could not ...".
void check(cl_int code, std::string_view action);

template <typename Value>
Value device_value(cl_device_id device, cl_device_info name) {
  Value value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some values are handles
  check(clGetDeviceInfo(device, name, sizeof(Value), &value, nullptr), "query a device");
  return value;
}

/// The text that `query(size, into, size_wanted)` gives, which is a clGet...Info call.
template <typename Query>
std::string query_text(const Query& query) {
  std::size_t size = 0;
  check(query(0, nullptr, &size), "query the driver");
  std::string text(size, '\0');
  check(query(size, text.data(), nullptr), "query the driver");
  text.erase(text.find_last_not_of(std::string_view("\0 \n", 3)) + 1);
  return text;
}

std::string device_text(cl_device_id device, cl_device_info name);

}  // namespace flowrun::opencl
