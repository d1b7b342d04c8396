// A precedence-climbing parser, with a remedy for each piece of Python that has no meaning here.
#include "job/expression.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "job/expression_tokens.hpp"

namespace flowrun::job {
namespace {

constexpr int comparison_precedence = 1;

/// 0 for anything but a binary operator that groups to the left.
int precedence_of(const Token& token) {
  static const std::map<std::string_view, int> levels{
      {"<", 1}, {"<=", 1}, {"==", 1}, {"!=", 1}, {">=", 1}, {">", 1},
      {"|", 2}, {"^", 3},  {"&", 4},  {"<<", 5}, {">>", 5}, {"+", 6},
      {"-", 6}, {"*", 7},  {"/", 7},  {"//", 7}, {"%", 7},  {"@", 7}};
  const auto found = levels.find(token.spelling);
  return found == levels.end() ? 0 : found->second;
}

/// Words and signs that people bring from Python, C and the shell.
std::string_view remedy_for_python_or_c(std::string_view spelling) {
  static const std::map<std::string_view, std::string_view> remedies{
      {"and", "write (a) & (b), with the parentheses"},
      {"&&", "write (a) & (b), with the parentheses"},
      {"or", "write (a) | (b), with the parentheses"},
      {"||", "write (a) | (b), with the parentheses"},
      {"not", "write ~(a)"},
      {"!", "write ~(a)"},
      {"if", "write where(condition, a, b)"},
      {"else", "write where(condition, a, b)"},
      {"?", "write where(condition, a, b)"},
      {"for", "a stage with 'each' or 'repeat' makes a loop"},
      {"=", "write == to compare"},
      {"$", "a param goes by its plain name here; $name is for paths"},
      {".", "write a function, as in sum(x) for x.sum() and shape(x) for x.shape"}};
  const auto found = remedies.find(spelling);
  return found == remedies.end() ? std::string_view{} : found->second;
}

/// An expression with the length of its longest branch.
struct Subtree {
  Expression expression;
  int depth = 1;
};

class ExpressionParser {
 public:
  explicit ExpressionParser(std::string_view source) : source_(source), tokens_(tokenize(source)) {}

  Expression parse() {
    if (peek().kind == Token::Kind::end) throw invalid("the expression is empty");
    Subtree whole = sequence(Kind::tuple, "");
    if (peek().kind != Token::Kind::end) throw unexpected("an operator");
    return std::move(whole.expression);
  }

 private:
  using Kind = Expression::Kind;

  [[nodiscard]] const Token& peek() const { return tokens_[next_]; }
  [[nodiscard]] bool sees(std::string_view symbol) const { return peek().spelling == symbol; }

  bool accept(std::string_view symbol) {
    const bool found = sees(symbol);
    if (found) ++next_;
    return found;
  }

  void close(std::string_view bracket) {
    if (!accept(bracket)) throw unexpected(fmt::format("an operator, ',' or '{}'", bracket));
  }

  [[nodiscard]] Error error_here(std::string_view cause) const {
    return syntax_error(source_, peek().spelling, cause);
  }

  [[nodiscard]] Error unexpected(std::string_view wanted) const {
    const Token& token = peek();
    if (token.kind == Token::Kind::end) {
      return error_here(fmt::format("the expression ends where {} should follow", wanted));
    }
    if (const std::string_view remedy = remedy_for_python_or_c(token.spelling); !remedy.empty()) {
      return error_here(
          fmt::format("'{}' has no meaning in an expression; {}", token.spelling, remedy));
    }
    if (token.kind == Token::Kind::symbol && static_cast<unsigned char>(token.spelling[0]) > 127) {
      return error_here(
          fmt::format("'{}' is a typographic character; retype it as plain ASCII", token.spelling));
    }
    return error_here(fmt::format("expected {}, but found '{:.40}'", wanted, token.spelling));
  }

  static Subtree start(Kind kind, std::string_view text = {}) {
    return {{.kind = kind, .text = std::string(text)}};
  }

  void attach(Subtree& parent, Subtree child) const {
    parent.depth = std::max(parent.depth, child.depth + 1);
    if (parent.depth > max_expression_depth) {
      throw error_here(fmt::format(
          "the expression is over {} operations deep; split it into stages", max_expression_depth));
    }
    parent.expression.operands.push_back(std::move(child.expression));
  }

  /// Items up to the closing bracket. As in Python, it is the comma that makes a tuple.
  Subtree sequence(Kind kind, std::string_view bracket) {
    Subtree all = start(kind);
    while (!sees(bracket)) {
      Subtree item = operation();
      if (kind == Kind::tuple && all.expression.operands.empty() && !sees(",")) return item;
      attach(all, std::move(item));
      if (!accept(",")) break;
    }
    return all;
  }

  Subtree operation() {
    Subtree first = binary(comparison_precedence + 1);
    if (precedence_of(peek()) != comparison_precedence) return first;
    Subtree chain = start(Kind::chain);
    attach(chain, std::move(first));
    while (precedence_of(peek()) == comparison_precedence) {
      chain.expression.labels.emplace_back(tokens_[next_++].spelling);
      attach(chain, binary(comparison_precedence + 1));
    }
    if (chain.expression.labels.size() == 1) {
      chain.expression.kind = Kind::binary;
      chain.expression.text = chain.expression.labels.front();
      chain.expression.labels.clear();
    }
    return chain;
  }

  Subtree binary(int lowest) {
    Subtree left = unary();
    while (precedence_of(peek()) >= lowest) {
      const Token& symbol = tokens_[next_++];
      Subtree combined = start(Kind::binary, symbol.spelling);
      attach(combined, std::move(left));
      attach(combined, binary(precedence_of(symbol) + 1));
      left = std::move(combined);
    }
    return left;
  }

  /// Every recursion of the parser passes through here.
  Subtree unary() {
    if (++nesting_ > max_expression_nesting) {
      throw error_here(fmt::format("the expression is nested over {} deep; split it into stages",
                                   max_expression_nesting));
    }
    Subtree result;
    if (sees("-") || sees("+") || sees("~")) {
      result = start(Kind::unary, tokens_[next_++].spelling);
      attach(result, unary());
    } else {
      result = power();
    }
    --nesting_;
    return result;
  }

  Subtree power() {
    Subtree base = atom();
    while (sees("[") || (sees(".") && tokens_[next_ + 1].kind == Token::Kind::name)) {
      base = accept("[") ? subscript(std::move(base)) : attribute(std::move(base));
    }
    if (!accept("**")) return base;
    Subtree raised = start(Kind::binary, "**");
    attach(raised, std::move(base));
    attach(raised, unary());
    return raised;
  }

  Subtree atom() {
    if (accept("(")) return bracketed(Kind::tuple, ")");
    if (accept("[")) return bracketed(Kind::list, "]");
    if (accept("...")) return start(Kind::ellipsis);
    if (accept("None")) return start(Kind::none);
    if (accept("True")) return {{.kind = Kind::number, .number = true}};
    if (accept("False")) return {{.kind = Kind::number, .number = false}};
    const Token& token = peek();
    if (token.kind == Token::Kind::end || token.kind == Token::Kind::symbol ||
        !remedy_for_python_or_c(token.spelling).empty()) {
      throw unexpected("a value");
    }
    ++next_;
    if (token.kind == Token::Kind::number) {
      const bool is_imaginary = token.spelling.ends_with('j') || token.spelling.ends_with('J');
      return {{.kind = is_imaginary ? Kind::imaginary : Kind::number, .number = token.number}};
    }
    if (token.kind == Token::Kind::text) return start(Kind::text, unquoted(token));
    return accept("(") ? call(token.spelling) : start(Kind::name, token.spelling);
  }

  Subtree bracketed(Kind kind, std::string_view bracket) {
    Subtree inside = sequence(kind, bracket);
    close(bracket);
    return inside;
  }

  void refuse_method(std::string_view name) const {
    const std::size_t dot = name.rfind('.');
    if (dot == std::string_view::npos) return;
    static const std::set<std::string_view> modules{"np",      "numpy", "math", "nd",     "ndi",
                                                    "ndimage", "scipy", "cp",   "special"};
    const std::string_view function = name.substr(dot + 1);
    const std::string_view owner = name.substr(0, dot);
    std::string remedy = fmt::format("arrays have no methods; write {}({})", function, owner);
    if (function == "astype") remedy = fmt::format("a cast is written float32({})", owner);
    if (modules.contains(name.substr(0, name.find('.')))) {
      remedy =
          fmt::format("functions take no prefix; write {}(...) without '{}.'", function, owner);
    }
    throw syntax_error(source_, name, remedy);
  }

  Subtree call(std::string_view name) {
    refuse_method(name);
    Subtree called = start(Kind::call, name);
    std::vector<std::string>& keywords = called.expression.labels;
    while (!sees(")")) {
      if (peek().kind == Token::Kind::name && tokens_[next_ + 1].spelling == "=") {
        keywords.emplace_back(peek().spelling);
        next_ += 2;
      } else if (!keywords.empty() && peek().kind != Token::Kind::end) {
        throw error_here("an argument without a name cannot follow one with a name");
      }
      attach(called, operation());
      if (!accept(",")) break;
    }
    close(")");
    return called;
  }

  Subtree subscript(Subtree indexed) {
    Subtree result = start(Kind::subscript);
    attach(result, std::move(indexed));
    attach(result, index_or_slice());
    while (accept(",") && !sees("]")) attach(result, index_or_slice());
    close("]");
    return result;
  }

  Subtree attribute(Subtree owner) {
    if (tokens_[next_ + 2].spelling == "(") throw unexpected("an operator");
    Subtree result = start(Kind::attribute, tokens_[next_ + 1].spelling);
    next_ += 2;
    attach(result, std::move(owner));
    return result;
  }

  Subtree index_or_slice() {
    Subtree first = sees(":") ? Subtree{} : operation();
    if (!sees(":")) return first;
    Subtree slice = start(Kind::slice);
    attach(slice, std::move(first));
    for (int part = 0; part < 2; ++part) {
      const bool given = accept(":") && !sees(":") && !sees(",") && !sees("]");
      attach(slice, given ? operation() : Subtree{});
    }
    return slice;
  }

  std::string_view source_;
  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  int nesting_ = 0;
};

void collect_free_names(const Expression& expression, std::set<std::string_view>& seen,
                        std::vector<std::string>& names) {
  if (expression.kind == Expression::Kind::name && seen.insert(expression.text).second) {
    names.push_back(expression.text);
  }
  for (const Expression& operand : expression.operands) collect_free_names(operand, seen, names);
}

}  // namespace

Expression parse_expression(std::string_view text) {
  if (text.size() > max_expression_bytes) {
    throw invalid("the expression is over {} bytes long; put large data in a file",
                  max_expression_bytes);
  }
  return ExpressionParser(text).parse();
}

std::vector<std::string> free_names(const Expression& expression) {
  std::set<std::string_view> seen;
  std::vector<std::string> names;
  collect_free_names(expression, seen, names);
  return names;
}

bool is_name(std::string_view text) {
  const bool reserved =
      text == "None" || text == "True" || text == "False" || !remedy_for_python_or_c(text).empty();
  return !text.empty() && name_length(text) == text.size() && !reserved;
}

}  // namespace flowrun::job
