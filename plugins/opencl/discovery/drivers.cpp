#include "discovery/drivers.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <flowrun/status.hpp>
#include <fstream>
#include <sstream>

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

}  // namespace

std::vector<Driver> listed_drivers() {
  std::vector<Driver> drivers;
  std::istringstream libraries(variable("OCL_ICD_FILENAMES").value_or(""));
  for (std::string library; std::getline(libraries, library, ':');) {
    if (!library.empty()) drivers.push_back({"OCL_ICD_FILENAMES", library});
  }
  return drivers;
}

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
  void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
  if (handle == nullptr) throw sdk::Failed(dlerror());
  using Lookup = void* (*)(const char*);
  using List = cl_int (*)(cl_uint, cl_platform_id*, cl_uint*);
  const auto lookup = reinterpret_cast<Lookup>(dlsym(handle, "clGetExtensionFunctionAddress"));
  const auto list = reinterpret_cast<List>(lookup ? lookup("clIcdGetPlatformIDsKHR") : nullptr);
  if (list == nullptr) throw sdk::Failed(library + " is no OpenCL driver");
  cl_uint count = 0;
  if (list(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<cl_platform_id> platforms(count);
  check(list(count, platforms.data(), nullptr), "list a driver's platforms");
  return platforms;
}

}  // namespace flowrun::opencl
