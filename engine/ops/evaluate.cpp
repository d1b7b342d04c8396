// Walks an expression's tree.
#include "ops/evaluate.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <numbers>

#include "core/text.hpp"
#include "job/source_text.hpp"
#include "ops/function.hpp"
#include "ops/functions/complex.hpp"
#include "ops/functions/indexing.hpp"
#include "ops/functions/operators.hpp"
#include "ops/help.hpp"
#include "ops/lowering/promotion.hpp"
#include "ops/masked.hpp"

namespace flowrun::ops {
namespace {

using job::Expression;
using Syntax = Expression::Kind;

const std::map<std::string, Value, std::less<>>& builtin_values() {
  static const auto values = [] {
    std::map<std::string, Value, std::less<>> all{
        {"pi", {Number{std::numbers::pi}}},
        {"inf", {Number{std::numeric_limits<double>::infinity()}}},
        {"nan", {Number{std::numeric_limits<double>::quiet_NaN()}}},
        {"true", {Number{true}}},
        {"false", {Number{false}}},
        {"int", {DType::int64}},
        {"float", {DType::float64}}};
    for (const DType dtype : all_dtypes) all.emplace(name_of(dtype), Value{dtype});
    for (const DType dtype : packed_dtypes) all.emplace(name_of(dtype), Value{dtype});
    all.emplace("complex", Value{DType::complex128});
    return all;
  }();
  return values;
}

/// So are the words that an argument such as `mode` takes.
bool is_quoted_in_help(const std::string& word) {
  return function_reference().find('\'' + word + '\'') != std::string::npos;
}

std::string hint_for_name(const std::string& name, const Context& context) {
  const std::size_t dot = name.rfind('.');
  if (dot != std::string::npos) {
    const std::string owner = name.substr(0, dot);
    const std::string attribute = name.substr(dot + 1);
    if (is_builtin_name(attribute)) return fmt::format("; write {} without a prefix", attribute);
    if (attribute == "newaxis") return "; write None";
    if (attribute == "T") return fmt::format("; write transpose({})", owner);
    if (attribute == "shape" || attribute == "size") {
      return fmt::format("; write {}({})", attribute, owner);
    }
  }
  if (std::string hint = context.hint ? context.hint(name) : ""; !hint.empty()) return hint;
  if (name == "index") return "; it exists inside 'each' and 'repeat', unless 'counter' renames it";
  if (name == "e") return "; Euler's number is exp(1)";
  if (name == "j" || name == "i") return "; the imaginary unit is 1j";
  if (find_function(name) != nullptr)
    return fmt::format("; the function is called as {}(...)", name);
  if (is_quoted_in_help(name)) return fmt::format("; a text needs quotes, as in \"{}\"", name);
  std::vector<std::string> known = context.names ? context.names() : std::vector<std::string>{};
  for (const auto& builtin : builtin_values()) known.push_back(builtin.first);
  return did_you_mean(name, known);
}

/// z.real and z.imag, or nothing for any other value or attribute.
std::optional<Value> complex_attribute(const Value& owner, const std::string& name,
                                       Context& context) {
  if (!needs_planes(owner) || (name != "real" && name != "imag")) return std::nullopt;
  return expand(name + "(z)", {{"z", owner}}, context);
}

Value evaluate_name(const std::string& name, Context& context) {
  if (context.lookup && (name.ends_with(".real") || name.ends_with(".imag"))) {
    const std::size_t dot = name.rfind('.');
    const Value owner = context.lookup(name.substr(0, dot)).value_or(Value{});
    if (auto part = complex_attribute(owner, name.substr(dot + 1), context))
      return std::move(*part);
  }
  if (context.lookup) {
    if (std::optional<Value> value = context.lookup(name))
      return unpacked(std::move(*value), context);
  }
  const auto builtin = builtin_values().find(name);
  if (builtin != builtin_values().end()) return builtin->second;
  if (auto function = context.function ? context.function(name) : nullptr)
    return {std::move(function)};
  throw invalid("unknown name '{}'{}", name, hint_for_name(name, context));
}

std::vector<Value> evaluate_operands(const Expression& expression, Context& context,
                                     decltype(evaluate)* evaluate_one = evaluate) {
  std::vector<Value> values;
  values.reserve(expression.operands.size());
  std::size_t weight = 0;
  for (const Expression& operand : expression.operands) {
    weight += weight_of(values.emplace_back(evaluate_one(operand, context)));
    if (weight > job::max_values) {
      throw invalid("the lists hold over {} items; make arrays of them first, as in float64(list)",
                    job::max_values);
    }
  }
  return values;
}

/// Python would repeat or join the list where NumPy would compute with it, so neither is guessed.
void refuse_list_arithmetic(const Expression& expression, const std::vector<Value>& values) {
  for (std::size_t side = 0; side < 2; ++side) {
    if (expression.operands[side].kind != Syntax::list) continue;
    const auto* count = values[1 - side].as<Number>();
    const auto* list = values[1 - side].as<List>();
    const bool repeats =
        expression.text == "*" && count != nullptr && kind_of(*count) == NumberKind::integer;
    if (repeats || (expression.text == "+" && list != nullptr && !list->is_tuple)) {
      throw invalid(
          "'{}' on a list is ambiguous; write int64([...]) or float64([...]) to compute with it, "
          "or a tuple (...) to repeat or join it",
          expression.text);
    }
  }
}

Value evaluate_operator(const Expression& expression, Context& context) {
  std::vector<Value> values = evaluate_operands(expression, context, evaluate_masked);
  if (values.size() == 2) refuse_list_arithmetic(expression, values);
  return operate_on_masked(expression.text, std::move(values), context);
}

/// As in Python, only single values can be chained.
Value evaluate_chain(const Expression& chain, Context& context) {
  const std::vector<Value> values = evaluate_operands(chain, context);
  Value all{Number{true}};
  for (std::size_t link = 0; link < chain.labels.size(); ++link) {
    const Value holds = apply_operator(chain.labels[link], values[link], values[link + 1], context);
    if (!type_of(holds, context).shape.empty()) {
      throw invalid(
          "comparisons of arrays cannot be chained, and & and | bind before them; write "
          "(a < x) & (x < b), with the parentheses");
    }
    all = apply_operator("&", all, holds, context);
  }
  return all;
}

/// histogram(x)[0] is all the counts in NumPy, and would be the first count here.
void refuse_choice_of_result(const Expression& indexed, const std::vector<Index>& indices,
                             const Context& context) {
  if (indexed.kind != Syntax::call || (context.function && context.function(indexed.text))) return;
  const Function* function = find_function(indexed.text);
  const auto* single = indices.size() == 1 ? std::get_if<Value>(indices.data()) : nullptr;
  if (function == nullptr || function->only_result.empty() || single == nullptr) return;
  if (is_weak(*single) || (single->is<Array>() && type_of(*single, context).shape.empty())) {
    throw invalid(
        "{0}() gives only the {1}, so an index on the call would not choose a result as in NumPy; "
        "leave it out for all the {1}, or make the call a stage and index that for one of them",
        indexed.text, function->only_result);
  }
}

std::vector<Index> evaluate_indices(const Expression& subscript, Context& context,
                                    decltype(evaluate)* evaluate_one = evaluate) {
  std::vector<Index> indices;
  for (const Expression& index : std::span(subscript.operands).subspan(1)) {
    if (index.kind == Syntax::ellipsis) {
      indices.emplace_back(Ellipsis{});
    } else if (index.kind == Syntax::slice) {
      const std::vector<Value> parts = evaluate_operands(index, context);
      indices.emplace_back(Slice{parts[0], parts[1], parts[2]});
    } else if (index.kind == Syntax::tuple && subscript.operands.size() == 2) {
      for (Value& item : evaluate_operands(index, context)) indices.emplace_back(std::move(item));
    } else {
      indices.emplace_back(evaluate_one(index, context));
    }
  }
  return indices;
}

Value evaluate_subscript(const Expression& subscript, Context& context) {
  const Value indexed = evaluate_masked(subscript.operands[0], context);
  std::vector<Index> indices = evaluate_indices(subscript, context, evaluate_masked);
  refuse_choice_of_result(subscript.operands[0], indices, context);
  return unpacked(index_masked(indexed, std::move(indices), context), context);
}

/// The targets of assign() are places, so they are not evaluated as arguments are.
Value evaluate_assign(const Expression& call, Context& context) {
  const std::vector<Expression>& parts = call.operands;
  if (parts.empty() || parts.size() % 2 != 0 || !call.labels.empty()) {
    throw invalid("assign() takes pairs of a target and its value, as in assign(u[0], 1.0)");
  }
  Value whole;
  std::vector<Assignment> assignments;
  for (std::size_t place = 0; place < parts.size(); place += 2) {
    const Expression& target = parts[place];
    if (target.kind != Syntax::subscript || target.operands[0].kind != Syntax::name ||
        target.operands[0].text != parts[0].operands[0].text) {
      throw invalid(
          "each target of assign() is the same name with one index, as in "
          "assign(u[0, :], 1.0, u[-1, :], 0.0)");
    }
    if (place == 0) whole = evaluate(target.operands[0], context);
    assignments.push_back({evaluate_indices(target, context), evaluate(parts[place + 1], context)});
  }
  return assigned(whole, assignments, context);
}

Value evaluate_call(const Expression& call, Context& context) {
  if (const auto own = context.function ? context.function(call.text) : nullptr) {
    // A parameter may be read many times, and each would make its selection anew.
    const bool is_in_body = context.sizes != nullptr && context.sizes->is_in_body(context);
    return own->call(evaluate_operands(call, context, is_in_body ? evaluate_masked : evaluate),
                     call.labels, context);
  }
  if (call.text == "assign") return evaluate_assign(call, context);
  const Function* function = find_function(call.text);
  if (function == nullptr) {
    const std::string hint = context.hint ? context.hint(call.text + "()") : "";
    if (!hint.empty()) throw invalid("unknown function '{}'{}", call.text, hint);
    function = &function_named(call.text);
  }
  return call_function(*function, evaluate_operands(call, context, evaluate_masked), call.labels,
                       context);
}

}  // namespace

Value expand(std::string_view formula, const std::map<std::string, Value>& names,
             Context& context) {
  Context inner = context;
  inner.lookup = [&](const std::string& name) {
    const std::size_t dot = std::min(name.find('.'), name.size());
    const auto found = names.find(name.substr(0, dot));
    if (found == names.end()) return std::optional<Value>();
    return std::optional(attribute_of(found->second, name.substr(std::min(dot + 1, name.size()))));
  };
  inner.function = nullptr;
  return evaluate(job::parse_expression(formula), inner);
}

bool is_builtin_name(std::string_view name) { return builtin_values().contains(name); }

Value evaluate(const job::Expression& expression, Context& context) {
  return selected(evaluate_masked(expression, context), context);
}

Value evaluate_masked(const job::Expression& expression, Context& context) {
  switch (expression.kind) {
    case Syntax::none: return {};
    case Syntax::number: return {Number{expression.number}};
    case Syntax::imaginary: return {Complex{{Value{Number{0.0}}, Value{expression.number}}}};
    case Syntax::text: return {expression.text};
    case Syntax::name: return evaluate_name(expression.text, context);
    case Syntax::tuple:
    case Syntax::list:
      return {List{evaluate_operands(expression, context), expression.kind == Syntax::tuple}};
    case Syntax::unary:
    case Syntax::binary: return evaluate_operator(expression, context);
    case Syntax::chain: return evaluate_chain(expression, context);
    case Syntax::call: return evaluate_call(expression, context);
    case Syntax::attribute: {
      const Value owner = evaluate_masked(expression.operands[0], context);
      if (auto part = complex_attribute(owner, expression.text, context)) return std::move(*part);
      return unpacked(attribute_of(owner, expression.text), context);
    }
    case Syntax::subscript: return evaluate_subscript(expression, context);
    case Syntax::ellipsis:
    case Syntax::slice: break;
  }
  throw invalid("'...' has a meaning only inside an index, as in x[..., 0]");
}

}  // namespace flowrun::ops
