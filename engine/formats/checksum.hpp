// The checksums by which reports know files again.
#pragma once

#include <string>
#include <string_view>

namespace flowrun::formats {

/// "xxh3:9a1f03c2d4e5b677"
std::string checksum_of_bytes(std::string_view bytes);

/// The same for a file's content. Throws an Error where it cannot be read.
std::string checksum_of_file(const std::string& path);

}  // namespace flowrun::formats
