// Stands between flowrun and the OpenCL loader, with the weakness that DRIVER_WEAKNESS names.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <string_view>

namespace {

bool suffers(std::string_view weakness) {
  const char* chosen = std::getenv("DRIVER_WEAKNESS");
  return chosen != nullptr && chosen == weakness;
}

template <class Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void* into,
                                  size_t* wanted) {
  if (suffers("failing-query") &&
      (name == CL_DEVICE_MAX_CLOCK_FREQUENCY || name == CL_DEVICE_VENDOR)) {
    return CL_INVALID_VALUE;
  }
  const cl_int code =
      real<decltype(clGetDeviceInfo)>("clGetDeviceInfo")(device, name, size, into, wanted);
  if (suffers("no-fp64") && name == CL_DEVICE_EXTENSIONS && into != nullptr) {
    constexpr std::string_view extension = "cl_khr_fp64";
    char* found = std::strstr(static_cast<char*>(into), extension.data());
    if (found != nullptr) std::memset(found, ' ', extension.size());
  }
  return code;
}

extern "C" cl_int clWaitForEvents(cl_uint count, const cl_event* events) {
  const cl_int code = real<decltype(clWaitForEvents)>("clWaitForEvents")(count, events);
  if (suffers("abort")) std::abort();
  return suffers("lost-device") ? CL_OUT_OF_RESOURCES : code;
}

extern "C" void* dlopen(const char* file, int flags) noexcept {
  if (suffers("no-oclgrind") && file != nullptr && std::strstr(file, "liboclgrind") != nullptr) {
    file = "/nonexistent/library.so";
  }
  return real<void*(const char*, int)>("dlopen")(file, flags);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
