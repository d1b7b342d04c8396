// `flowrun plugin new` and `flowrun plugin test`. Each returns the exit code, or throws Error.
#pragma once

#include <filesystem>

namespace flowrun::cli {

// Writes a working backend into `folder`, and names it after the folder.
int plugin_new_command(const std::filesystem::path& folder);

// Runs the conformance suite on each device of a plugin. It forks, so that it outlives a plugin
// that crashes: call it before any plugin has been loaded or any thread started.
int plugin_test_command(const std::filesystem::path& library, bool json);

}  // namespace flowrun::cli
