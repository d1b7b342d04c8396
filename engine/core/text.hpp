// Small pieces of messages.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace flowrun {

/// Lowers ASCII letters only, so it is the same in every locale.
std::string lowercase(std::string_view text);

std::string joined(const std::vector<std::string>& parts, std::string_view separator = ", ");

/// "; did you mean 'seed'?" for the nearest spelling, or nothing where none is near.
std::string did_you_mean(std::string_view typed, const std::vector<std::string>& known);

/// "512 MiB"
std::string bytes_text(std::int64_t bytes);

}  // namespace flowrun
