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

/// The first `count` parts, as in "a, b, c and 7 more".
std::string joined_first(const std::vector<std::string>& parts, std::size_t count);

/// At most `count` bytes, ending between two UTF-8 characters.
std::string_view first_bytes(std::string_view text, std::size_t count);

/// "; did you mean 'seed'?" for the nearest spelling, or nothing where none is near.
std::string did_you_mean(std::string_view typed, const std::vector<std::string>& known);

/// "512 MiB"
std::string bytes_text(std::int64_t bytes);

}  // namespace flowrun
