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
  if (suffers("no-timer") && name == CL_DEVICE_PROFILING_TIMER_RESOLUTION)
    std::memset(into, 0, size);
  if (suffers("no-images") && name == CL_DEVICE_IMAGE_SUPPORT && into != nullptr) {
    *static_cast<cl_bool*>(into) = CL_FALSE;
  }
  return code;
}

extern "C" cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info name, size_t size,
                                          void* into, size_t* wanted) {
  const cl_int code = real<decltype(clGetEventProfilingInfo)>("clGetEventProfilingInfo")(
      event, name, size, into, wanted);
  if (suffers("no-timer")) *static_cast<cl_ulong*>(into) = name;
  return code;
}

extern "C" cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                                 cl_int* code) {
  if (suffers("copies-host-memory") && (flags & CL_MEM_USE_HOST_PTR) != 0)
    flags ^= CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR;
  return real<decltype(clCreateBuffer)>("clCreateBuffer")(context, flags, size, host, code);
}

constexpr size_t small_group = 16;

extern "C" cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                           cl_kernel_work_group_info name, size_t size, void* into,
                                           size_t* wanted) {
  const cl_int code = real<decltype(clGetKernelWorkGroupInfo)>("clGetKernelWorkGroupInfo")(
      kernel, device, name, size, into, wanted);
  if (suffers("small-groups") && name == CL_KERNEL_WORK_GROUP_SIZE)
    *static_cast<size_t*>(into) = small_group;
  return code;
}

extern "C" cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                                         const size_t* offset, const size_t* global,
                                         const size_t* local, cl_uint count,
                                         const cl_event* awaited, cl_event* event) {
  if (suffers("small-groups") && local[0] > small_group) return CL_INVALID_WORK_GROUP_SIZE;
  return real<decltype(clEnqueueNDRangeKernel)>("clEnqueueNDRangeKernel")(
      queue, kernel, rank, offset, global, local, count, awaited, event);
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
