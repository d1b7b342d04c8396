// OpenCL C as tokens, before any preprocessing.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace flowrun::opencl {

using Token = std::string;
using Tokens = std::vector<Token>;

struct TokenizedSource {
  Tokens code;
  std::vector<Tokens> directives;  ///< each without its '#'
};

/// Also joins each continued line to the next.
std::string without_comments(std::string_view text);

/// Comments are dropped, and a string or a character is the one token `"`.
TokenizedSource tokenize(std::string_view text);

/// An identifier or a keyword.
bool is_word(std::string_view token);

}  // namespace flowrun::opencl
