// Python's spelling of numbers, texts, names and operators.
#include "job/expression_tokens.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/text.hpp"

namespace flowrun::job {
namespace {

bool is_decimal_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_ascii(char letter) { return static_cast<unsigned char>(letter) < 0x80; }
bool continues_character(char letter) { return (static_cast<unsigned char>(letter) >> 6) == 2; }

bool is_ascii_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || letter == '_';
}

std::string_view first_character(std::string_view text) {
  std::size_t length = 1;
  while (length < text.size() && continues_character(text[length])) ++length;
  return text.substr(0, length);
}

/// The blocks of Unicode whose signs arrive with pasted text: dashes, curly quotes, odd spaces.
bool is_typographic(std::string_view character) {
  const auto within = [&](std::string_view first, std::string_view last) {
    return character >= first && character <= last;
  };
  if (character == "\u00b5" || within("\u2100", "\u214f")) return false;
  return within("\u00a0", "\u00bf") || within("\u2000", "\u3003") || character == "\u00d7" ||
         character == "\u00f7" || character == "\ufeff";
}

std::string_view without_blanks(std::string_view rest) {
  while (true) {
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
    const bool is_no_break_space = rest.starts_with("\u00a0");
    if (!is_no_break_space && !rest.starts_with('#')) return rest;
    rest.remove_prefix(is_no_break_space ? 2 : std::min(rest.find('\n'), rest.size()));
  }
}

class Tokenizer {
 public:
  explicit Tokenizer(std::string_view source) : source_(source), rest_(source) {}

  Token next() {
    rest_ = without_blanks(rest_);
    const Token token = read();
    rest_.remove_prefix(token.spelling.size());
    return token;
  }

 private:
  [[nodiscard]] Token read() const {
    if (rest_.empty()) return {.spelling = rest_};
    const bool fraction = rest_.size() > 1 && rest_[0] == '.' && is_decimal_digit(rest_[1]);
    if (fraction || is_decimal_digit(rest_[0])) return read_number();
    if (rest_[0] == '"' || rest_[0] == '\'') return read_text();
    if (name_length(rest_) > 0) return read_name();
    return read_symbol();
  }

  [[nodiscard]] Token read_name() const {
    std::size_t length = name_length(rest_);
    while (length < rest_.size() && rest_[length] == '.') {
      const std::size_t part = name_length(rest_.substr(length + 1));
      if (part == 0) break;
      length += 1 + part;
    }
    return {.kind = Token::Kind::name, .spelling = rest_.substr(0, length)};
  }

  [[nodiscard]] Token read_text() const {
    for (std::size_t place = 1; place < rest_.size(); ++place) {
      if (rest_[place] == rest_[0]) {
        return {.kind = Token::Kind::text, .spelling = rest_.substr(0, place + 1)};
      }
      if (rest_[place] == '\\') ++place;
    }
    throw syntax_error(source_, rest_, "this quote is never closed");
  }

  [[nodiscard]] Token read_symbol() const {
    static constexpr std::array<std::string_view, 11> long_symbols{
        "...", "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"};
    for (const std::string_view symbol : long_symbols) {
      if (rest_.starts_with(symbol)) {
        return {.kind = Token::Kind::symbol, .spelling = rest_.substr(0, symbol.size())};
      }
    }
    return {.kind = Token::Kind::symbol, .spelling = first_character(rest_)};
  }

  [[nodiscard]] Token read_number() const {
    const std::string prefix = lowercase(rest_.substr(0, 2));
    const int base = prefix == "0x" ? 16 : prefix == "0o" ? 8 : prefix == "0b" ? 2 : 10;
    std::size_t length = 1;
    for (; length < rest_.size(); ++length) {
      const char letter = rest_[length];
      const bool after_e = base == 10 && (rest_[length - 1] == 'e' || rest_[length - 1] == 'E');
      const bool signs_exponent = after_e && (letter == '+' || letter == '-');
      const bool in_word = is_decimal_digit(letter) || is_ascii_letter(letter) || letter == '.';
      if (!in_word && !signs_exponent) break;
    }
    Token token{.kind = Token::Kind::number, .spelling = rest_.substr(0, length)};
    if (token.spelling.ends_with('_') || token.spelling.find("__") != std::string_view::npos) {
      throw not_a_number(token);
    }
    std::string digits(token.spelling.substr(base == 10 ? 0 : 2));
    std::erase(digits, '_');
    const bool is_imaginary = base == 10 && lowercase(digits).ends_with('j');
    if (is_imaginary) digits.pop_back();
    const bool is_real =
        is_imaginary || (base == 10 && digits.find_first_of(".eE") != std::string::npos);
    token.number = is_real ? Number{real(token, digits)} : Number{whole(token, digits, base)};
    return token;
  }

  [[nodiscard]] double real(const Token& token, const std::string& digits) const {
    double value = 0;
    const char* last = digits.data() + digits.size();
    const auto [end, problem] = std::from_chars(digits.data(), last, value);
    if (end != last) throw not_a_number(token);
    if (problem != std::errc{}) {
      throw syntax_error(source_, token.spelling, "this number is beyond the range of float64");
    }
    return value;
  }

  [[nodiscard]] Integer whole(const Token& token, const std::string& digits, int base) const {
    if (digits.empty()) throw not_a_number(token);
    Integer value = 0;
    for (const char& letter : digits) {
      int digit = 0;
      if (std::from_chars(&letter, &letter + 1, digit, base).ec != std::errc{}) {
        throw not_a_number(token);
      }
      value = value * base + digit;
      if (value > Integer{1} << 64) {
        throw syntax_error(source_, token.spelling,
                           "this integer is beyond 64 bits; add .0 to make it a float");
      }
    }
    return value;
  }

  [[nodiscard]] Error not_a_number(const Token& token) const {
    return syntax_error(source_, token.spelling,
                        fmt::format("'{:.40}' is not a number; numbers look like 12, 1_000, 0xff "
                                    "or 2.5e-3, and a product needs its *",
                                    token.spelling));
  }

  std::string_view source_;
  std::string_view rest_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  Tokenizer tokenizer(source);
  std::vector<Token> tokens{tokenizer.next()};
  while (tokens.back().kind != Token::Kind::end) tokens.push_back(tokenizer.next());
  return tokens;
}

std::string unquoted(const Token& token) {
  std::string text;
  for (std::size_t place = 1; place + 1 < token.spelling.size(); ++place) {
    const bool escapes = token.spelling[place] == '\\' &&
                         std::string_view("\\'\"").find(token.spelling[place + 1]) < 3;
    text += token.spelling[escapes ? ++place : place];
  }
  return text;
}

std::size_t name_length(std::string_view text) {
  std::size_t length = 0;
  while (length < text.size()) {
    const char letter = text[length];
    if (is_ascii(letter)) {
      if (!is_ascii_letter(letter) && (length == 0 || !is_decimal_digit(letter))) break;
      ++length;
    } else {
      const std::string_view character = first_character(text.substr(length));
      if (is_typographic(character)) break;
      length += character.size();
    }
  }
  return length;
}

Error syntax_error(std::string_view source, std::string_view place, std::string_view cause) {
  constexpr std::size_t margin = 50;
  const auto at = static_cast<std::size_t>(place.data() - source.data());
  std::size_t first = at - std::min(at, margin);
  std::size_t last = std::min(at + margin, source.size());
  while (first < at && continues_character(source[first])) ++first;
  while (last < source.size() && continues_character(source[last])) ++last;
  std::string excerpt(source.substr(first, last - first));
  std::ranges::replace_if(
      excerpt, [](char letter) { return is_ascii(letter) && letter < ' '; }, ' ');
  const auto column = std::ranges::count_if(
      source.substr(first, at - first), [](char letter) { return !continues_character(letter); });
  return invalid("{}\n    {}\n    {:{}}^", cause, excerpt, "", column);
}

}  // namespace flowrun::job
