// Puts a kernel's headers into its text, so that the text alone decides what is compiled.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "ir/kernel_call.hpp"

namespace flowrun::kernel {

struct WholeSource {
  std::string text;
  std::string options;  ///< without the -I folders, which have done their work
  std::vector<std::filesystem::path> headers;  ///< each once, in order of first use
};

/// A header that is missing becomes an #error, which counts only where the compiler reaches it.
/// Throws an Error where the text grows beyond all reason.
WholeSource resolve_includes(const ir::KernelCall& call);

}  // namespace flowrun::kernel
