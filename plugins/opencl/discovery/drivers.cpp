#include "discovery/drivers.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <flowrun/status.hpp>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>
#include <thread>

#include "discovery/environment.hpp"

namespace flowrun::opencl {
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

}  // namespace flowrun::opencl
