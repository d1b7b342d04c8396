// A function's one definition, and a call's arguments.
#pragma once

#include <map>

#include "ops/evaluate.hpp"
#include "ops/lowering/view.hpp"

namespace flowrun::ops {

/// Arguments by their parameters' names, with the defaults filled in. Readers throw an Error that
/// names the parameter.
class Call {
 public:
  using Arguments = std::map<std::string, Value, std::less<>>;

  Call(Arguments arguments, Context& context)
      : arguments_(std::move(arguments)), context_(context) {}

  [[nodiscard]] Context& context() const { return context_; }
  const Value& operator[](std::string_view name) const;
  /// The same call with these arguments added or replaced.
  [[nodiscard]] Call with(Arguments changed) const {
    changed.insert(arguments_.begin(), arguments_.end());
    return {std::move(changed), context_};
  }
  [[nodiscard]] const Arguments& arguments() const { return arguments_; }
  /// Whether there is such a parameter, and it is not None.
  [[nodiscard]] bool has(std::string_view name) const;

  /// A weak scalar or an array.
  [[nodiscard]] Value operand(std::string_view name) const;
  [[nodiscard]] View view(std::string_view name) const;
  [[nodiscard]] Number number(std::string_view name) const;
  [[nodiscard]] std::int64_t count(std::string_view name) const;
  [[nodiscard]] bool flag(std::string_view name) const;
  [[nodiscard]] std::string choice(std::string_view name,
                                   const std::vector<std::string>& options) const;
  /// The parameter `dtype`, where it is given.
  [[nodiscard]] std::optional<DType> dtype() const;
  /// The parameter `axis`, as one axis.
  [[nodiscard]] std::size_t axis(std::size_t rank) const;
  /// Distinct axes in the order given; None is all of them.
  [[nodiscard]] std::vector<std::size_t> axes(std::string_view name, std::size_t rank) const;
  /// A value for each of `count` axes, where one alone serves them all.
  [[nodiscard]] std::vector<Value> per_axis(std::string_view name, std::size_t count) const;

  /// The array and the axis of a function that flattens where `axis` is None.
  [[nodiscard]] std::pair<View, std::size_t> along_axis(std::string_view name) const;

  /// Evaluates a formula over the arguments and these further names, which may hide them.
  [[nodiscard]] Value expand(std::string_view formula,
                             std::map<std::string, Value> names = {}) const;

 private:
  Arguments arguments_;
  Context& context_;
};

/// The text, which must be one of the options.
std::string to_choice(const Value& value, std::string_view what,
                      const std::vector<std::string>& options);

struct Function {
  /// As Python writes it: "sum(a, axis=None, *, keepdims=False)". Calls are bound by this text.
  std::string signature;
  std::string help;
  std::function<Value(const Call&)> lower;
  /// Where its namesake has several results and it gives only the first: what that one is.
  std::string_view only_result = {};

  [[nodiscard]] std::string_view name() const {
    return std::string_view(signature).substr(0, signature.find('('));
  }
};

struct Family {
  std::string_view title;
  std::string_view notes;  ///< what holds for all of its functions
  std::vector<Function> functions;
};

const std::vector<Family>& families();

/// Null where there is none.
const Function* find_function(std::string_view name);
/// Throws an Error that suggests what was meant.
const Function& function_named(std::string_view name);

/// The parameters of a built-in function, or of one of the job's.
struct Signature {
  std::string_view text;
  std::vector<std::string> names;
  std::vector<std::shared_ptr<const job::Expression>> defaults;  ///< null where there is none
  std::size_t positional = 0;                                    ///< how many stand before a `*`
  std::size_t positional_only = 0;                               ///< how many stand before a `/`
  std::string other_unnamed;                                     ///< `*name`, which gets a List
  std::string other_named;                                       ///< `**name`, which gets a Record
};

/// The last values are named by `keywords`. Defaults are evaluated in the context.
Call::Arguments bind_arguments(const Signature& signature, std::vector<Value> values,
                               const std::vector<std::string>& keywords, Context& context);

/// The last arguments are named by `keywords`. They and the result may be Masked.
Value call_function(const Function& function, std::vector<Value> arguments,
                    const std::vector<std::string>& keywords, Context& context);

}  // namespace flowrun::ops
