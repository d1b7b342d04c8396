// The function reference, written from the functions' own definitions.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace flowrun::ops {

std::vector<std::string> function_names();

/// For `flowrun help`: the functions by family. Like the others, it ends with a newline.
std::string function_overview();

/// For `flowrun help FUNCTION`. Throws an Error that suggests the nearest name.
std::string function_help(std::string_view name);

/// docs/functions.md
std::string function_reference();

}  // namespace flowrun::ops
