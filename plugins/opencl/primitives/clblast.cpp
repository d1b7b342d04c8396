#include "primitives/clblast.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <flowrun/status.hpp>

namespace flowrun::opencl {

const ClBlast& ClBlast::loaded() {
  static const ClBlast library = [] {
    void* handle = dlopen("libclblast.so.1", RTLD_NOW | RTLD_LOCAL);
    const auto symbol = [&](const char* name) {
      void* address = handle != nullptr ? dlsym(handle, name) : nullptr;
      if (address != nullptr) return address;
      throw sdk::Refused(fmt::format(
          "matmul on OpenCL needs CLBlast: install the package libclblast1 ({})", dlerror()));
    };
    return ClBlast{reinterpret_cast<Gemm<float>>(symbol("CLBlastSgemmStridedBatched")),
                   reinterpret_cast<Gemm<double>>(symbol("CLBlastDgemmStridedBatched"))};
  }();
  return library;
}

}  // namespace flowrun::opencl
