// The commands and flags that flowrun takes.
#pragma once

#include <string>
#include <vector>

namespace flowrun::cli {

/// Carries out the command in the words after the program's name. Returns the exit code, or throws.
int dispatch(std::vector<std::string> words);

}  // namespace flowrun::cli
