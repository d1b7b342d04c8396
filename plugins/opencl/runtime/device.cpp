#include "runtime/device.hpp"

#include <CL/cl_ext.h>
#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "discovery/drivers.hpp"
#include "runtime/disk_cache.hpp"

namespace flowrun::opencl {
namespace {

// OpenCL lets a driver keep a copy of a buffer's host memory, which is brought up to date only by
// mapping it. The engine uses that memory directly, so such a driver is treated like a GPU's.
bool works_in_place(cl_context context, cl_device_id id) {
  constexpr std::size_t alignment = 128;  // all that the engine promises
  alignas(2 * alignment) std::array<std::byte, 3 * alignment> block{};
  std::byte* const host = block.data() + alignment;
  const OwnedQueue queue(clCreateCommandQueue(context, id, 0, nullptr));
  const OwnedMemory memory(
      clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 2 * alignment, host, nullptr));
  const auto is_seen = [&](std::byte value) {
    host[0] = value;
    return clEnqueueCopyBuffer(queue.get(), memory.get(), memory.get(), 0, alignment, alignment, 0,
                               nullptr, nullptr) == CL_SUCCESS &&
           clFinish(queue.get()) == CL_SUCCESS && host[alignment] == value;
  };
  return queue && memory && is_seen(std::byte{1}) && is_seen(std::byte{2});
}

Traits traits_of(cl_context context, cl_device_id id) {
  const std::string extensions = device_text(id, CL_DEVICE_EXTENSIONS);
  const auto has = [&](const char* name) { return extensions.find(name) != std::string::npos; };
  std::vector<std::size_t> item_sizes(
      device_value<cl_uint>(id, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS));
  check(clGetDeviceInfo(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, item_sizes.size() * sizeof(std::size_t),
                        item_sizes.data(), nullptr),
        "query a device");
  const std::string device_name = device_text(id, CL_DEVICE_NAME);
  const auto timer_nanoseconds =
      device_value<std::size_t>(id, CL_DEVICE_PROFILING_TIMER_RESOLUTION);
  const auto float_config = device_value<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG);
  return {
      .is_cpu = is_cpu(id) && !device_name.starts_with("llvmpipe"),
      .is_oclgrind = device_name.starts_with("Oclgrind"),
      .cuts_loops_short = device_name.starts_with("llvmpipe"),
      .shares_host_memory = is_cpu(id) && works_in_place(context, id),
      .has_timer = timer_nanoseconds > 0 && timer_nanoseconds <= 10'000,
      .has_float64 = has("cl_khr_fp64"),
      .has_int64_atomics = has("cl_khr_int64_base_atomics") && has("cl_khr_int64_extended_atomics"),
      .rounds_divide_and_sqrt = (float_config & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0,
      .has_denormals = (float_config & CL_FP_DENORM) != 0,
      .nvidia_generation = has("cl_nv_device_attribute_query")
                               ? device_value<int>(id, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV)
                               : 0,
      .compute_units = device_value<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS),
      .largest_group =
          std::min(device_value<std::size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE), item_sizes.at(0)),
      .local_bytes = device_value<cl_ulong>(id, CL_DEVICE_LOCAL_MEM_SIZE),
      .vector_bytes =
          sizeof(float) *
          std::clamp(device_value<cl_uint>(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT), 4U, 16U)};
}

cl_context context_on(cl_device_id id) {
  // Without its platform named, the choice would be the loader's.
  const auto platform = device_value<cl_platform_id>(id, CL_DEVICE_PLATFORM);
  const std::array<cl_context_properties, 3> properties{
      CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(platform), 0};
  cl_int code = CL_SUCCESS;
  cl_context context = clCreateContext(properties.data(), 1, &id, nullptr, nullptr, &code);
  // ocl-icd refuses the name of a platform that it has not loaded itself, such as Oclgrind.
  if (code == CL_INVALID_PLATFORM) {
    context = clCreateContext(nullptr, 1, &id, nullptr, nullptr, &code);
  }
  check(code, "open the device");
  return context;
}

// Empty where the driver gives none.
std::string binary_of(cl_program program) {
  std::size_t size = 0;
  if (clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr) != CL_SUCCESS)
    return "";
  std::string binary(size, '\0');
  char* into = binary.data();
  const cl_int code = clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof into, &into, nullptr);
  return code == CL_SUCCESS ? binary : "";
}

// Null where the driver rejects the binary.
OwnedProgram load_binary(cl_context context, cl_device_id id, std::string_view binary,
                         const std::string& options) {
  const std::size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  OwnedProgram program(clCreateProgramWithBinary(context, 1, &id, &size, &bytes, nullptr, nullptr));
  if (program &&
      clBuildProgram(program.get(), 1, &id, options.c_str(), nullptr, nullptr) != CL_SUCCESS) {
    program.reset();
  }
  return program;
}

}  // namespace

bool is_cpu(cl_device_id id) {
  const auto type = device_value<cl_device_type>(id, CL_DEVICE_TYPE);
  return (type & ~cl_device_type{CL_DEVICE_TYPE_DEFAULT}) == CL_DEVICE_TYPE_CPU;
}

Device& Device::of(cl_device_id id) {
  // Never destroyed: at exit, a driver may be gone before its objects are.
  static auto& devices = *new std::map<cl_device_id, std::unique_ptr<Device>>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Device>& device = devices[id];
  if (!device) device = std::make_unique<Device>(id);
  return *device;
}

Device::Device(cl_device_id id)
    : id_(id),
      context_(context_on(id)),
      traits_(traits_of(context_, id)),
      identity_(fmt::format("{}, {}, {}, {}", device_text(id, CL_DEVICE_NAME),
                            device_text(id, CL_DEVICE_VERSION), device_text(id, CL_DRIVER_VERSION),
                            compiler_environment())) {}

Build Device::build(const std::string& source, const std::string& options,
                    const std::filesystem::path& cache_folder) {
  const std::string key = fmt::format("{}\n{}\n{}", identity_, options, digest(source));
  std::packaged_task<Build()> task(
      [&] { return load_or_compile(key, source, options, cache_folder); });
  std::unique_lock lock(mutex_);
  const auto [entry, is_new] = builds_.try_emplace(key, task.get_future());
  const std::shared_future<Build> build = entry->second;
  lock.unlock();
  if (is_new) task();
  return build.get();
}

// An entry is the compiler's log, a zero byte and the binary.
Build Device::load_or_compile(const std::string& key, const std::string& source,
                              const std::string& options,
                              const std::filesystem::path& cache_folder) const {
  if (const auto entry = read_cached(cache_folder, key)) {
    const std::size_t split = entry->find('\0');
    OwnedProgram program =
        load_binary(context_, id_, std::string_view(*entry).substr(split + 1), options);
    if (program) return {std::move(program), entry->substr(0, split)};
  }
  Build build = compile(source, options);
  if (build.program && !cache_folder.empty()) {
    const std::string binary = binary_of(build.program.get());
    if (!binary.empty()) write_cached(cache_folder, key, build.log + '\0' + binary);
  }
  return build;
}

Build Device::compile(const std::string& source, const std::string& options) const {
  prepare_thread();
  const char* text = source.c_str();
  cl_int code = CL_SUCCESS;
  OwnedProgram program(clCreateProgramWithSource(context_, 1, &text, nullptr, &code));
  check(code, "create a program");
  code = clBuildProgram(program.get(), 1, &id_, options.c_str(), nullptr, nullptr);
  const bool is_rejected = code == CL_BUILD_PROGRAM_FAILURE || code == CL_INVALID_BUILD_OPTIONS ||
                           code == CL_INVALID_BINARY;  // NVIDIA's word for its assembler's errors
  if (!is_rejected) check(code, "compile a program");
  std::string log = query_text([&](std::size_t size, void* into, std::size_t* wanted) {
    return clGetProgramBuildInfo(program.get(), id_, CL_PROGRAM_BUILD_LOG, size, into, wanted);
  });
  std::erase(log, '\0');
  if (is_rejected) return {nullptr, log.empty() ? error_name(code) : log};
  return {std::move(program), log};
}

}  // namespace flowrun::opencl
