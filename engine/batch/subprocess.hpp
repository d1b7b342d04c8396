// Other programs, run without a shell. Each function throws an Error where one cannot be started.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace flowrun::batch {

/// Its standard output goes to the file descriptor `output`. Returns its exit code, or 128 plus the
/// signal that ended it.
int run_program(std::vector<std::string> command, std::string_view input, int output);

std::string output_of(const std::vector<std::string>& command);

}  // namespace flowrun::batch
