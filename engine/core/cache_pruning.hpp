// Keeps the user's cache within its size, and touches nothing that flowrun did not put there.
#pragma once

#include <cstdint>
#include <filesystem>

namespace flowrun {

/// Marks a folder that flowrun has just made as one whose files it, and backup tools, may drop.
void mark_as_cache(const std::filesystem::path& folder);

/// Removes the files that were used least recently from the marked folders in `root`, until the
/// rest fit. Safe beside other runs, to which a vanished entry is a miss. Ignores every failure.
void prune_cache(const std::filesystem::path& root, std::uintmax_t most_bytes);

/// Prunes the user's cache to 512 MiB, unless that was done in the last ten minutes.
void prune_cache_if_due() noexcept;

}  // namespace flowrun
