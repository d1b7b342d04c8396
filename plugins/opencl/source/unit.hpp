// The text that the compiler gets for a user's source.
#pragma once

#include <flowrun/source.h>

#include <string>

#include "runtime/api.hpp"

namespace flowrun::opencl {

struct Unit {
  std::string text;
  std::string options;
};

/// The defines, then the user's text. Whatever needs an extension that the device lacks is made an
/// error that names it, so the preprocessor decides whether the need is real.
Unit unit_of(const flowrun_source& source, cl_device_id device);

}  // namespace flowrun::opencl
