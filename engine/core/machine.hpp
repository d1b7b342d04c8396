// What this process may use of the machine, and where its own files are.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

namespace flowrun {

std::string_view version();

/// The cores left by the affinity mask, the cgroup's quota and a Slurm allocation.
unsigned usable_cores();

/// The bytes left by the host, the cgroup's limit, the address-space limit and a Slurm allocation.
std::int64_t usable_memory();

/// The folder that holds bin/, lib/flowrun/ (plugins, modules) and share/flowrun/ (examples,
/// templates). A build tree has the same layout.
std::filesystem::path installation_root();

/// A writable folder of this name in the user's cache, or nothing where there can be none.
std::optional<std::filesystem::path> cache_folder(std::string_view name);

}  // namespace flowrun
