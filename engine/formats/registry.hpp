// The formats by name and extension.
#pragma once

#include "formats/format.hpp"

namespace flowrun::formats {

/// What a mapping of names to arrays makes in a file.
enum class Mapping { nothing, columns, datasets };

struct KnownFormat {
  std::string_view title;               ///< for messages
  std::vector<std::string> extensions;  ///< in lower case and without the dot; also its names
  std::vector<std::string> keys;        ///< those of an input that only this format takes
  Mapping mapping;
  /// May load a module, and throws where that fails.
  const Format& (*load)();
};

const std::vector<KnownFormat>& known_formats();

/// By the name where one is given, and otherwise by the path's extension. Null for an unknown
/// extension; an unknown name is an Error.
const KnownFormat* find_format(const std::string& path, const std::optional<std::string>& name);

/// The same, but a store is known by its content, since one within another has no extension.
const KnownFormat* format_of_input(const std::string& path, const std::optional<std::string>& name);

/// ".npy, .csv, ..."
std::string known_extensions();

}  // namespace flowrun::formats
