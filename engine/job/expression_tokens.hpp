// Splits an expression's text into tokens.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"
#include "core/number.hpp"

namespace flowrun::job {

struct Token {
  enum class Kind { end, number, text, name, symbol };

  Kind kind = Kind::end;
  std::string_view spelling;  ///< within the source; a text's includes its quotes
  Number number;
};

/// The last token is an `end`.
std::vector<Token> tokenize(std::string_view source);

/// What a text token stands for.
std::string unquoted(const Token& token);

/// The bytes of the undotted name that `text` starts with; 0 where it starts with none.
std::size_t name_length(std::string_view text);

/// An Error that quotes the source around `place`, which lies within it.
Error syntax_error(std::string_view source, std::string_view place, std::string_view cause);

}  // namespace flowrun::job
