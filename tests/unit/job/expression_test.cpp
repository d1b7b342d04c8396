// The expression parser: grouping, literals, limits, and its remedies.
#include "job/expression.hpp"

#include "core/text.hpp"
#include "support/catch.hpp"

namespace {

using flowrun::job::Expression;
using flowrun::job::parse_expression;
using ExpressionCases = std::vector<std::pair<const char*, const char*>>;

/// In prefix form: "(+ a 1)".
std::string prefix_form(const Expression& expression) {
  using Kind = Expression::Kind;
  switch (expression.kind) {
    case Kind::none: return "None";
    case Kind::ellipsis: return "...";
    case Kind::number: return flowrun::to_text(expression.number);
    case Kind::text: return "'" + expression.text + "'";
    case Kind::name: return expression.text;
    default: break;
  }
  std::vector<std::string> parts{expression.text};
  if (expression.kind == Kind::tuple) parts = {"tuple"};
  if (expression.kind == Kind::list) parts = {"list"};
  if (expression.kind == Kind::chain) parts = {"chain"};
  if (expression.kind == Kind::slice) parts = {"slice"};
  if (expression.kind == Kind::subscript) parts = {"at"};
  for (const Expression& operand : expression.operands) parts.push_back(prefix_form(operand));
  parts.insert(parts.end(), expression.labels.begin(), expression.labels.end());
  return "(" + flowrun::joined(parts, " ") + ")";
}

}  // namespace

TEST_CASE("expressions group as in Python") {
  const ExpressionCases cases{
      {"a - b - c * d", "(- (- a b) (* c d))"},
      {"-a ** -b ** c", "(- (** a (- (** b c))))"},
      {"a | b ^ c & d << 1 + e @ f", "(| a (^ b (& c (<< d (+ 1 (@ e f))))))"},
      {"a < b & c", "(< a (& b c))"},
      {"a < b <= c", "(chain a b c < <=)"},
      {"(a), (b,), (), [c], [d, e,]", "(tuple a (tuple b) (tuple) (list c) (list d e))"},
      {"f(a, axis=b == 1,)", "(f a (== b 1) axis)"},
      {"x[..., None, 1:, ::-1][0]",
       "(at (at x ... None (slice 1 None None) (slice None None (- 1))) 0)"},
      {"heat.u + größe_2 # note\n + µ", "(+ (+ heat.u größe_2) µ)"},
      {"1_000, 0xfF, 0b11, 0o17, 010, 1., .5e1, 1e-2, True",
       "(tuple 1000 255 3 15 10 1.0 5.0 0.01 True)"},
      {R"("a'b", 'c\'d')", "(tuple 'a'b' 'c'd')"}};
  for (const auto& [text, expected] : cases) CHECK(prefix_form(parse_expression(text)) == expected);
}

TEST_CASE("a syntax error says what to write") {
  const ExpressionCases cases{{" ", "empty"},
                              {"a and b", "(a) & (b)"},
                              {"a || b", "(a) | (b)"},
                              {"not a", "~(a)"},
                              {"a if c else b", "where(condition, a, b)"},
                              {"a = b", "=="},
                              {"$sigma * 2", "plain name"},
                              {"np.sqrt(x)", "without 'np.'"},
                              {"x.sum()", "sum(x)"},
                              {"x.astype(int32)", "float32(x)"},

                              {"a − b", "typographic"},
                              {"f(“wrap”)", "typographic"},
                              {"2x", "a product needs its *"},
                              {"1__0", "not a number"},
                              {"1e999", "beyond the range"},
                              {"99999999999999999999", "beyond 64 bits"},
                              {"'open", "never closed"},
                              {"f(a", "ends where"},
                              {"f(axis=0, a)", "cannot follow"},
                              {"a +* b", "a +* b\n       ^"}};
  for (const auto& [text, remedy] : cases) {
    INFO(text);
    CHECK_THROWS_WITH(parse_expression(text), mentions(remedy));
  }
}

TEST_CASE("an expression's size is limited") {
  const auto sum_of = [](std::size_t terms) {
    return flowrun::joined(std::vector<std::string>(terms, "a"), "+");
  };
  CHECK_NOTHROW(parse_expression(sum_of(1000)));
  CHECK_THROWS_WITH(parse_expression(sum_of(1001)), mentions("operations deep"));
  CHECK_THROWS_WITH(parse_expression(std::string(100'000, '(')), mentions("nested"));
  CHECK_THROWS_WITH(parse_expression(std::string(100'000, '-')), mentions("nested"));
  CHECK_THROWS_WITH(parse_expression(std::string(2 << 20, '1')), mentions("bytes long"));
}

TEST_CASE("free names leave out functions and keywords") {
  CHECK(flowrun::job::free_names(parse_expression("sum(b.u[i:], axis=n) + pi * b.u")) ==
        std::vector<std::string>{"b.u", "i", "n", "pi"});
  CHECK(flowrun::job::is_name("größe_2"));
  for (const char* text : {"", "2a", "a-b", "a.b", "None", "and"}) {
    CHECK_FALSE(flowrun::job::is_name(text));
  }
}
