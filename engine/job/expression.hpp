// The syntax of expressions: a subset of Python's.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/number.hpp"

namespace flowrun::job {

inline constexpr std::size_t max_expression_bytes = std::size_t{1} << 20;
inline constexpr int max_expression_nesting = 100;  ///< of brackets, signs and powers
inline constexpr int max_expression_depth = 1000;   ///< of operations, as in a + b + c + ...

struct Expression {
  enum class Kind {
    none,  ///< None, or a part of a slice that was left out
    ellipsis,
    number,  ///< also True and False
    imaginary,
    text,
    name,  ///< may be dotted
    tuple,
    list,
    unary,
    binary,
    chain,      ///< a < b <= c: the operands, with the operators between them in `labels`
    call,       ///< the last arguments are named by `labels`
    slice,      ///< start, stop and step
    subscript,  ///< what is indexed, then each index
    attribute,  ///< `.text` after a call or an index; may be dotted
  };

  Kind kind = Kind::none;
  Number number;
  std::string text;  ///< the text, the name, the operator's symbol or the function's name
  std::vector<Expression> operands;
  std::vector<std::string> labels;
};

/// Throws an Error that quotes the place in the text, but has no file or line.
Expression parse_expression(std::string_view text);

/// The names that it reads, each once and in order, dotted as written: `heat.u`. Functions are not
/// among them; `pi` and `int32` are, since a job may define such names for itself.
std::vector<std::string> free_names(const Expression& expression);

/// Whether an expression can refer to this text as an undotted name.
bool is_name(std::string_view text);

}  // namespace flowrun::job
