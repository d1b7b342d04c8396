// Opens a plugin's shared library.
#pragma once

#include <flowrun/plugin.h>

#include <filesystem>

#include "core/error.hpp"

namespace flowrun::backend {

/// The library stays loaded for good. Throws `unusable_plugin`.
const flowrun_plugin& load_table(const std::filesystem::path& library);

/// Loads the library in a child process, and throws `unusable_plugin` if that kills or stalls it.
void require_harmless_to_load(const std::filesystem::path& library);

Error unusable_plugin(const std::filesystem::path& library, std::string_view cause);

}  // namespace flowrun::backend
