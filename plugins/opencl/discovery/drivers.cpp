#include "discovery/drivers.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <flowrun/machine.hpp>
#include <flowrun/status.hpp>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>
#include <thread>

namespace flowrun::opencl {
namespace {

constexpr std::array gpu_variables{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                                   "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"};

void set_unless_given(const char* name, const std::string& value) {
  setenv(name, value.c_str(), /*replace=*/0);
}

/// PoCL starts a thread per core of the machine, whatever this process may use of them.
void limit_pocl_threads() {
  const long cores = sdk::count_usable_cores();
  if (cores < sysconf(_SC_NPROCESSORS_ONLN)) {
    set_unless_given("POCL_MAX_PTHREAD_COUNT", std::to_string(cores));
  }
}

bool is_writable_folder(const std::filesystem::path& folder) {
  std::error_code ignored;
  create_directories(folder, ignored);
  return access(folder.c_str(), W_OK | X_OK) == 0;
}

/// PoCL offers no device without a writable cache. It loads code from there, so a stand-in under
/// the temporary folder must be this user's alone.
void provide_pocl_cache() {
  if (variable("POCL_CACHE_DIR")) return;
  const std::string home = variable("HOME").value_or("/nonexistent");
  const std::filesystem::path usual = variable("XDG_CACHE_HOME").value_or(home + "/.cache");
  if ((variable("XDG_CACHE_HOME") || access(home.c_str(), F_OK) == 0) &&
      is_writable_folder(usual / "pocl" / "kcache")) {
    return;
  }
  const std::string stand_in =
      variable("TMPDIR").value_or("/tmp") + "/flowrun-pocl-" + std::to_string(geteuid());
  mkdir(stand_in.c_str(), S_IRWXU);
  struct stat found {};
  if (lstat(stand_in.c_str(), &found) == 0 && S_ISDIR(found.st_mode) && found.st_uid == geteuid() &&
      (found.st_mode & (S_IRWXG | S_IRWXO)) == 0) {
    set_unless_given("POCL_CACHE_DIR", stand_in);
  }
}

}  // namespace

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return {};
  return value;
}

void set_driver_variables() {
  // Its handler would also swallow the host's own divisions by zero.
  set_unless_given("POCL_SIGFPE_HANDLER", "0");
  limit_pocl_threads();
  provide_pocl_cache();
}

std::optional<unsigned> gpus_granted() {
  if (!variable("SLURM_JOB_ID")) return {};
  if (const auto count = variable("SLURM_GPUS_ON_NODE")) return std::atoi(count->c_str());
  if (variable("SLURM_JOB_GPUS") || variable("SLURM_STEP_GPUS")) return {};
  // Where Slurm does not manage GPUs, the user names them.
  const auto names_a_gpu = [](const char* name) {
    const std::string value = variable(name).value_or("-1");
    return !value.starts_with('-') && value != "NoDevFiles";
  };
  if (std::ranges::any_of(gpu_variables, names_a_gpu)) return {};
  return 0;
}

std::optional<std::string> gpu_hiding_variable() {
  for (const char* name : gpu_variables) {
    if (const char* value = std::getenv(name)) return std::string(name) + "=" + value;
  }
  return {};
}

namespace {

Driver read_icd_file(const std::filesystem::path& file) {
  Driver driver{.origin = file};
  std::ifstream stream(file);
  std::getline(stream, driver.library);
  return driver;
}

std::vector<Driver> read_icd_folder(const std::filesystem::path& folder) {
  std::vector<Driver> drivers;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (entry.path().extension() == ".icd") drivers.push_back(read_icd_file(entry.path()));
  }
  std::ranges::sort(drivers, {}, &Driver::origin);
  return drivers;
}

std::vector<Driver> listed_drivers() {
  std::vector<Driver> drivers;
  std::istringstream libraries(variable("OCL_ICD_FILENAMES").value_or(""));
  for (std::string library; std::getline(libraries, library, ':');) {
    if (!library.empty()) drivers.push_back({"OCL_ICD_FILENAMES", library});
  }
  return drivers;
}

template <typename Function>
Function* symbol_in(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

std::atomic<void (*)()> enter_isolation = nullptr;

/// Makes a second namespace of the dynamic linker, with isolation.c in it.
Lmid_t make_isolated_namespace() {
  Dl_info plugin{};
  dladdr(&enter_isolation, &plugin);
  const auto path = std::filesystem::path(plugin.dli_fname).replace_filename("opencl-isolation.so");
  void* isolation = dlmopen(LM_ID_NEWLM, path.c_str(), RTLD_NOW);
  if (isolation == nullptr) throw sdk::Failed(dlerror());
  // Our allocator takes no locks until it has seen a second thread, and it never sees the driver's.
  std::thread([] {}).join();
  // The rest of the first block of thread-specific keys is the driver's, so we use up ours.
  constexpr pthread_key_t block = 32;
  pthread_key_t last_used = 0;
  pthread_key_create(&last_used, nullptr);
  for (pthread_key_t key = last_used; key + 1 < block;) pthread_key_create(&key, nullptr);
  symbol_in<void(void*, pthread_key_t)>(isolation, "flowrun_isolation_start")(isolation, last_used);
  enter_isolation = symbol_in<void()>(isolation, "flowrun_isolation_enter");
  Lmid_t made = 0;
  dlinfo(isolation, RTLD_DI_LMID, &made);
  return made;
}

/// A process has one library of each name, so a driver that brings a newer oneTBB or C++ runtime
/// than ours, as Intel's for CPUs does, fails to link. In a namespace apart it gets its own.
void* load_driver(const std::string& library) {
  constexpr int flags = RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE;
  static std::mutex mutex;
  static std::map<std::string, void*> loaded;
  const std::scoped_lock lock(mutex);
  void*& handle = loaded[library];
  if (handle == nullptr) handle = dlopen(library.c_str(), flags);
  if (handle != nullptr) return handle;
  const std::string fault = dlerror();
  if (fault.find("undefined symbol") != fault.npos || fault.find("version `") != fault.npos) {
    static const Lmid_t isolated = make_isolated_namespace();
    handle = dlmopen(isolated, library.c_str(), flags);
  }
  if (handle == nullptr) throw sdk::Failed(fault);
  return handle;
}

}  // namespace

Registration registered_drivers() {
  const std::filesystem::path usual =
      variable("OPENCL_VENDOR_PATH").value_or("/etc/OpenCL/vendors");
  const auto chosen = variable("OCL_ICD_VENDORS");
  const std::filesystem::path place = chosen.value_or(usual);
  Registration found{.place = chosen ? *chosen + " (from OCL_ICD_VENDORS)" : usual.string()};
  std::error_code ignored;
  if (place.extension() == ".icd") {
    const bool is_usual = !place.has_parent_path() && exists(usual / place, ignored);
    found.drivers.push_back(read_icd_file(is_usual ? usual / place : place));
  } else if (place.filename().string().find(".so") != std::string::npos &&
             !is_directory(place, ignored)) {
    found.drivers.push_back({"OCL_ICD_VENDORS", place});
  } else {
    found.drivers = read_icd_folder(place);
  }
  std::ranges::copy(listed_drivers(), std::back_inserter(found.drivers));
  return found;
}

std::vector<cl_platform_id> platforms_of(const std::string& library) {
  if (library.empty()) throw sdk::Failed("it is empty or unreadable");
  using List = cl_int (*)(cl_uint, cl_platform_id*, cl_uint*);
  const auto lookup =
      symbol_in<void*(const char*)>(load_driver(library), "clGetExtensionFunctionAddress");
  const auto list = reinterpret_cast<List>(lookup ? lookup("clIcdGetPlatformIDsKHR") : nullptr);
  if (list == nullptr) throw sdk::Failed(library + " is no OpenCL driver");
  cl_uint count = 0;
  if (list(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<cl_platform_id> platforms(count);
  check(list(count, platforms.data(), nullptr), "list a driver's platforms");
  return platforms;
}

void prepare_thread() {
  if (auto* enter = enter_isolation.load()) enter();
}

namespace {

struct Vendor {
  std::string_view pci_vendor;
  std::string_view name;
  std::string_view library_mark;
  std::string_view library;
  std::string_view packages;
};

constexpr std::array gpu_vendors{
    Vendor{"0x10de", "NVIDIA", "nvidia", "libnvidia-opencl.so.1",
           "nvidia-driver and nvidia-opencl-icd (Ubuntu: nvidia-driver-VERSION)"},
    Vendor{"0x1002", "AMD", "amdocl", "libamdocl64.so",
           "rocm-opencl-runtime from AMD's ROCm repository, or mesa-opencl-icd 23.1 or later (not "
           "Debian 12's) with RUSTICL_ENABLE=radeonsi set"},
    Vendor{"0x8086", "Intel", "igdrcl", "/usr/$LIB/intel-opencl/libigdrcl.so", "intel-opencl-icd"},
};

bool is_made_by(const Driver& driver, const Vendor& vendor) {
  return driver.library.find(vendor.library_mark) != std::string::npos;
}

std::string repair_of(const Driver& driver) {
  for (const Vendor& vendor : gpu_vendors) {
    if (is_made_by(driver, vendor)) return fmt::format("reinstall {}", vendor.packages);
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
std::optional<std::string> gpu_on_bus(const Vendor& vendor, const std::filesystem::path& devices) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(devices, ignored)) {
    if (first_word_of(entry.path() / "class").starts_with("0x03") &&
        first_word_of(entry.path() / "vendor") == vendor.pci_vendor) {
      return entry.path().filename();
    }
  }
  return {};
}

Diagnosis explain_missing_gpu(const Registration& registration,
                              const std::filesystem::path& pci_devices) {
  for (const Vendor& vendor : gpu_vendors) {
    const auto address = gpu_on_bus(vendor, pci_devices);
    if (!address) continue;
    const std::string seen =
        fmt::format("an {} GPU is on the PCI bus at {}", vendor.name, *address);
    const auto driver = std::ranges::find_if(
        registration.drivers, [&](const Driver& known) { return is_made_by(known, vendor); });
    if (driver == registration.drivers.end()) {
      return {fmt::format("{} without its OpenCL driver; install {}", seen, vendor.packages)};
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
    for (const Vendor& vendor : gpu_vendors) add(vendor.library_mark, vendor.library);
  }
  return libraries;
}

Diagnosis diagnose(DeviceKind kind, const Registration& registration,
                   const std::filesystem::path& pci_devices) {
  Diagnosis diagnosis = kind == DeviceKind::gpu ? explain_missing_gpu(registration, pci_devices)
                                                : Diagnosis{"install pocl-opencl-icd"};
  const std::string unregistered =
      registration.drivers.empty() ? "there is no .icd file in " + registration.place + "; " : "";
  diagnosis.reason =
      fmt::format("no OpenCL platform offers a {}: {}{}", kind == DeviceKind::gpu ? "GPU" : "CPU",
                  unregistered, diagnosis.reason);
  return diagnosis;
}

}  // namespace flowrun::opencl
