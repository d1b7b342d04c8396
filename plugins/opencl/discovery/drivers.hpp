// The drivers that the ICD loader is told of, each tried on its own: the loader drops a broken one
// without a word.
#pragma once

#include <string>
#include <vector>

#include "runtime/api.hpp"

namespace flowrun::opencl {

struct Driver {
  std::string origin;   ///< its .icd file, or the variable that names it
  std::string library;  ///< empty where the file names none
};

struct Registration {
  std::string place;  ///< where .icd files are looked for
  std::vector<Driver> drivers;
};

/// Follows OCL_ICD_VENDORS, OPENCL_VENDOR_PATH and OCL_ICD_FILENAMES as the loaders do.
Registration registered_drivers();

/// Loads a driver for good. Throws sdk::Failed with the cause where it is none.
std::vector<cl_platform_id> platforms_of(const std::string& library);

/// Must precede a thread's first call into a driver.
void prepare_thread();

}  // namespace flowrun::opencl
