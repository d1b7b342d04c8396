// Finds functions, and binds arguments to their signatures.
#include "ops/function.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "ops/functions/families.hpp"
#include "ops/functions/tables.hpp"
#include "ops/help.hpp"
#include "ops/lowering/known.hpp"
#include "ops/masked.hpp"

namespace flowrun::ops {
namespace {

Signature parse_signature(std::string_view text) {
  Signature signature{.text = text};
  bool by_name_only = false;
  std::string_view rest = text.substr(text.find('(') + 1);
  while (!rest.empty()) {
    std::size_t end = rest.find_first_of("(,)");
    if (rest[end] == '(') end = rest.find(')') + 1;  // a default such as (0, 1)
    const std::string_view parameter = rest.substr(0, end);
    rest.remove_prefix(std::min(parameter.size() + 2, rest.size()));
    if (parameter == "/") {
      signature.positional_only = signature.names.size();
    } else if (parameter.starts_with("**")) {
      signature.other_named = parameter.substr(2);
    } else if (parameter.starts_with('*')) {
      signature.other_unnamed = parameter.substr(1);
      by_name_only = true;
    } else {
      const std::size_t equals = parameter.find('=');
      signature.names.emplace_back(parameter.substr(0, equals));
      signature.defaults.push_back(equals == std::string_view::npos
                                       ? nullptr
                                       : std::make_shared<const job::Expression>(
                                             job::parse_expression(parameter.substr(equals + 1))));
      if (!by_name_only) ++signature.positional;
    }
  }
  return signature;
}

bool names_no_dtype(const Value& value) {
  if (const auto* list = value.as<List>()) return std::ranges::all_of(list->items, names_no_dtype);
  return arrays_of(value).empty() && !value.is<DType>();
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

      {"vstack", "stack((a, b)) or concatenate((a, b))"},
      {"hstack", "concatenate((a, b), axis=-1)"},
      {"column_stack", "stack((a, b), axis=1)"},
      {"append", "concatenate((a, b))"},
      {"delete", "a mask, as in x[arange(len(x)) != i]"},
      {"allclose", "all(isclose(a, b))"},
      {"array_equal", "all(a == b)"},
      {"logical_and", "a & b"},
      {"logical_or", "a | b"},
      {"logical_not", "~a"},
      {"full_like", "full(shape(a), value)"},
      {"logspace", "10 ** linspace(start, stop, num)"},
      {"radians", "deg2rad(x)"},
      {"degrees", "rad2deg(x)"},
      {"around", "round(x)"},
      {"pow", "a ** b"},
      {"power", "a ** b"},

      {"mod", "a % b"},
      {"conjugate", "conj(z)"},
      {"eigvalsh", "eigh(a).eigenvalues"},
      {"pinv", "lstsq(a, eye(len(a)))"},
      {"filtfilt", "sosfiltfilt(butter(...), x)"},
      {"lfilter", "sosfilt(butter(...), x)"},
      {"absolute", "abs(x)"},
      {"atan", "arctan(x)"},
      {"atan2", "arctan2(y, x)"},
      {"asin", "arcsin(x)"},
      {"acos", "arccos(x)"},
      {"ln", "log(x)"},

      {"int", "int64(x), or a // b for a count"},
      {"float", "float32(x) or float64(x)"},
      {"array", "a cast, as in float32([1, 2, 3])"},

      {"range", "arange(n)"}};
  const auto spelling = spellings.find(name);
  if (spelling != spellings.end()) return fmt::format("; write {}", spelling->second);
  const std::string nearest = did_you_mean(name, function_names());
  return nearest.empty() ? "; 'flowrun help' lists them all" : nearest;
}

}  // namespace

const std::vector<Family>& families() {
  static const std::vector<Family> all{
      cast_family(),       elementwise_family(),  shape_family(),        joining_family(),
      padding_family(),    range_family(),        reduction_family(),    quantile_family(),
      order_family(),      counting_family(),     numerics_family(),     selection_family(),
      table_family(),      random_family(),       filter_family(),       morphology_family(),
      resampling_family(), segmentation_family(), region_family(),       complex_family(),
      fourier_family(),    signal_family(),       matrix_family(),       linalg_family(),
      fit_family(),        tomography_family(),   registration_family(), picture_family()};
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

Call::Arguments bind_arguments(const Signature& signature, std::vector<Value> values,
                               const std::vector<std::string>& keywords, Context& context) {
  const auto misuse = [&](const std::string& cause) {
    return invalid("{}; it is called as {}", cause, signature.text);
  };
  const std::size_t unnamed = values.size() - keywords.size();
  if (unnamed > signature.positional && signature.other_unnamed.empty()) {
    throw misuse(fmt::format("too many arguments without a name: {}", unnamed));
  }
  Call::Arguments arguments;
  List other_unnamed{.is_tuple = true};
  for (std::size_t place = 0; place < unnamed; ++place) {
    Value& slot = place < signature.positional ? arguments[signature.names[place]]
                                               : other_unnamed.items.emplace_back();
    slot = std::move(values[place]);
  }
  Record other_named;
  for (std::size_t place = unnamed; place < values.size(); ++place) {
    const std::string& name = keywords[place - unnamed];
    const bool is_known =
        std::ranges::count(std::span(signature.names).subspan(signature.positional_only), name) > 0;
    if (!is_known && signature.other_named.empty()) {
      const std::string nearest = did_you_mean(name, signature.names);
      const std::string cause = fmt::format("there is no argument '{}'", name);
      throw nearest.empty() ? misuse(cause) : invalid("{}{}", cause, nearest);
    }
    if (is_known ? arguments.contains(name) : other_named.find(name) != nullptr) {
      throw misuse(fmt::format("the argument '{}' is given twice", name));
    }
    if (is_known) {
      arguments[name] = std::move(values[place]);
    } else {
      other_named.set(name, std::move(values[place]));
    }
  }
  for (std::size_t place = 0; place < signature.names.size(); ++place) {
    const std::string& name = signature.names[place];
    if (arguments.contains(name)) continue;
    if (!signature.defaults[place]) throw misuse(fmt::format("the argument '{}' is missing", name));
    arguments.emplace(name, evaluate(*signature.defaults[place], context));
  }
  if (!signature.other_unnamed.empty())
    arguments[signature.other_unnamed] = {std::move(other_unnamed)};
  if (!signature.other_named.empty()) arguments[signature.other_named] = {std::move(other_named)};
  return arguments;
}

Value call_function(const Function& function, std::vector<Value> arguments,
                    const std::vector<std::string>& keywords, Context& context) {
  const bool weak = !dtype_named(function.name()) && std::ranges::all_of(arguments, names_no_dtype);
  const bool has_dates = std::ranges::any_of(arguments, holds_dates);
  try {
    Context defaults{context.graph, context.block, context.known};
    const Call call(bind_arguments(parse_signature(function.signature), std::move(arguments),
                                   keywords, defaults),
                    context);
    const Value result = lower_masked(function, call);
    if (has_dates) return with_dates_kept(result, function.name(), context);
    return weak && !call.has("dtype") ? weakened(result, context) : result;
  } catch (const Error& error) {
    // What went wrong in a run that found a size, or in one of the job's functions, has its place.
    if (!error.where().file.empty()) throw;
    throw Error(error.status(), fmt::format("{}(): {}", function.name(), error.what()));
  }
}

}  // namespace flowrun::ops
