// Finds functions, and binds arguments to their signatures.
#include "ops/function.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "ops/functions/families.hpp"
#include "ops/help.hpp"
#include "ops/lowering/known.hpp"

namespace flowrun::ops {
namespace {

struct Signature {
  std::vector<std::string> names;
  std::vector<std::string_view> defaults;  ///< empty where the argument is required
  std::size_t positional = 0;              ///< how many stand before the `*`
};

Signature parse_signature(std::string_view text) {
  Signature signature;
  bool by_name_only = false;
  std::string_view rest = text.substr(text.find('(') + 1);
  while (!rest.empty()) {
    const std::string_view parameter = rest.substr(0, rest.find_first_of(",)"));
    rest.remove_prefix(std::min(parameter.size() + 2, rest.size()));
    if (parameter == "*") {
      by_name_only = true;
      continue;
    }
    const std::size_t equals = parameter.find('=');
    signature.names.emplace_back(parameter.substr(0, equals));
    signature.defaults.push_back(equals == std::string_view::npos ? ""
                                                                  : parameter.substr(equals + 1));
    if (!by_name_only) ++signature.positional;
  }
  return signature;
}

Call::Arguments bind_arguments(const Function& function, std::vector<Value> values,
                               const std::vector<std::string>& keywords, Context& context) {
  const Signature signature = parse_signature(function.signature);
  const auto misuse = [&](const std::string& cause) {
    return invalid("{}; it is called as {}", cause, function.signature);
  };
  const std::size_t unnamed = values.size() - keywords.size();
  if (unnamed > signature.positional) {
    throw misuse(fmt::format("too many arguments without a name: {}", unnamed));
  }
  Call::Arguments arguments;
  for (std::size_t place = 0; place < values.size(); ++place) {
    const std::string& name = place < unnamed ? signature.names[place] : keywords[place - unnamed];
    if (std::ranges::count(signature.names, name) == 0) {
      const std::string nearest = did_you_mean(name, signature.names);
      const std::string cause = fmt::format("there is no argument '{}'", name);
      throw nearest.empty() ? misuse(cause) : invalid("{}{}", cause, nearest);
    }
    if (!arguments.emplace(name, std::move(values[place])).second) {
      throw misuse(fmt::format("the argument '{}' is given twice", name));
    }
  }
  for (std::size_t place = 0; place < signature.names.size(); ++place) {
    const std::string& name = signature.names[place];
    if (arguments.contains(name)) continue;
    if (signature.defaults[place].empty()) {
      throw misuse(fmt::format("the argument '{}' is missing", name));
    }
    arguments.emplace(name, evaluate(job::parse_expression(signature.defaults[place]), context));
  }
  return arguments;
}

bool names_no_dtype(const Value& value) {
  if (const auto* list = value.as<List>()) return std::ranges::all_of(list->items, names_no_dtype);
  return !value.is<Array>() && !value.is<DType>();
}

/// prod(shape(x)) is as weak as the product written out.
Value weakened(const Value& result, Context& context) {
  const auto* array = result.as<Array>();
  if (array == nullptr || !context.type_of(array->id).shape.empty()) return result;
  const std::optional<HostArray> elements = known_elements(array->id, context);
  return elements ? Value{elements->at(0)} : result;
}

/// What to write for the functions that people reach for and that go by another name here.
std::string hint_for_function(std::string_view name) {
  static const std::map<std::string_view, std::string_view> spellings{
      {"round", "rint(x)"},
      {"around", "rint(x)"},
      {"pow", "a ** b"},
      {"power", "a ** b"},
      {"square", "x ** 2"},
      {"mod", "a % b"},
      {"dot", "a @ b"},
      {"absolute", "abs(x)"},
      {"atan", "arctan(x)"},
      {"atan2", "arctan2(y, x)"},
      {"asin", "arcsin(x)"},
      {"acos", "arccos(x)"},
      {"ln", "log(x)"},
      {"len", "shape(x)[0]"},
      {"int", "int64(x), or a // b for a count"},
      {"float", "float32(x) or float64(x)"},
      {"array", "a cast, as in float32([1, 2, 3])"},
      {"ravel", "reshape(x, -1)"},
      {"quantile", "percentile(x, 100 * q)"},
      {"range", "arange(n)"},
      {"zeros_like", "zeros(shape(x), float32), or another dtype"},
      {"meshgrid", "x and y[:, None], which broadcast"}};
  const auto spelling = spellings.find(name);
  if (spelling != spellings.end()) return fmt::format("; write {}", spelling->second);
  const std::string nearest = did_you_mean(name, function_names());
  return nearest.empty() ? "; 'flowrun help' lists them all" : nearest;
}

}  // namespace

const std::vector<Family>& families() {
  static const std::vector<Family> all{
      cast_family(),       elementwise_family(),  shape_family(),     joining_family(),
      padding_family(),    range_family(),        reduction_family(), quantile_family(),
      order_family(),      counting_family(),     filter_family(),    morphology_family(),
      resampling_family(), segmentation_family(), matrix_family(),    picture_family()};
  return all;
}

const Function* find_function(std::string_view name) {
  for (const Family& family : families()) {
    const auto found = std::ranges::find(family.functions, name, &Function::name);
    if (found != family.functions.end()) return &*found;
  }
  return nullptr;
}

const Function& function_named(std::string_view name) {
  if (const Function* function = find_function(name)) return *function;
  throw invalid("unknown function '{}'{}", name, hint_for_function(name));
}

Value call_function(const Function& function, std::vector<Value> arguments,
                    const std::vector<std::string>& keywords, Context& context) {
  const bool weak = !dtype_named(function.name()) && std::ranges::all_of(arguments, names_no_dtype);
  try {
    const Call call(bind_arguments(function, std::move(arguments), keywords, context), context);
    const Value result = function.lower(call);
    return weak && !call.has("dtype") ? weakened(result, context) : result;
  } catch (const Error& error) {
    throw invalid("{}(): {}", function.name(), error.what());
  }
}

}  // namespace flowrun::ops
