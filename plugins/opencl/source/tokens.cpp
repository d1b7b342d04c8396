#include "source/tokens.hpp"

#include <algorithm>
#include <array>

namespace flowrun::opencl {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_word_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || letter == '_' ||
         is_digit(letter) || static_cast<unsigned char>(letter) > 127;
}

std::string with_lines_spliced(std::string_view text) {
  std::string spliced;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::size_t next = text[at] == '\\' ? text.find_first_not_of(" \t\r", at + 1) : at;
    if (next != at && next < text.size() && text[next] == '\n') {
      at = next;
    } else {
      spliced += text[at];
    }
  }
  return spliced;
}

std::size_t quoted_length(std::string_view text) {
  std::size_t at = 1;
  while (at < text.size() && text[at] != text[0] && text[at] != '\n')
    at += text[at] == '\\' ? 2 : 1;
  return at < text.size() && text[at] == text[0] ? at + 1 : at;
}

/// 0 where `text` begins with no comment.
std::size_t comment_length(std::string_view text) {
  if (text.starts_with("//")) return std::min(text.find('\n'), text.size());
  if (text.starts_with("/*")) return std::min(text.find("*/", 2), text.size()) + 2;
  return 0;
}

std::size_t token_length(std::string_view text) {
  if (text[0] == '"' || text[0] == '\'') return quoted_length(text);
  if (is_word_letter(text[0])) return std::ranges::find_if_not(text, is_word_letter) - text.begin();
  static constexpr std::array<std::string_view, 22> operators{
      "<<=", ">>=", "<<", ">>", "++", "--", "->", "&&", "||", "##", "==",
      "!=",  "<=",  ">=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^="};
  for (const std::string_view sign : operators) {
    if (text.starts_with(sign)) return sign.size();
  }
  return 1;
}

}  // namespace

bool is_word(std::string_view token) {
  return !token.empty() && is_word_letter(token[0]) && !is_digit(token[0]);
}

std::string without_comments(std::string_view text) {
  const std::string spliced = with_lines_spliced(text);
  std::string plain;
  for (std::string_view rest = spliced; !rest.empty();) {
    const std::size_t comment = comment_length(rest);
    const std::size_t length = comment > 0 ? comment : token_length(rest);
    plain += comment > 0 ? " " : rest.substr(0, length);
    rest.remove_prefix(std::min(length, rest.size()));
  }
  return plain;
}

TokenizedSource tokenize(std::string_view text) {
  const std::string plain = without_comments(text);
  TokenizedSource source;
  Tokens* into = &source.code;
  std::size_t length = 0;
  for (std::string_view rest = plain; !rest.empty();
       rest.remove_prefix(std::min(length, rest.size()))) {
    length = token_length(rest);
    if (rest[0] == '\n') {
      into = &source.code;
    } else if (rest[0] == '#' && into == &source.code) {
      into = &source.directives.emplace_back();
    } else if (rest[0] == '"' || rest[0] == '\'') {
      into->emplace_back("\"");
    } else if (rest[0] > ' ' || is_word_letter(rest[0])) {
      into->emplace_back(rest.substr(0, length));
    }
  }
  return source;
}

}  // namespace flowrun::opencl
