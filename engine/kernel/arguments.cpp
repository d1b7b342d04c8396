#include "kernel/arguments.hpp"

#include <algorithm>
#include <cmath>

#include "backend/plugin.hpp"
#include "core/text.hpp"

namespace flowrun::kernel {
namespace {

using Kind = ir::KernelArgument::Kind;

DType dtype_of(const flowrun_parameter& parameter) { return static_cast<DType>(parameter.dtype); }

std::string declaration_of(const flowrun_parameter& parameter) {
  return fmt::format("{}{}{}{} {}", parameter.kind == FLOWRUN_PARAMETER_LOCAL ? "local " : "",
                     parameter.is_const != 0 ? "const " : "", parameter.type_name,
                     parameter.kind == FLOWRUN_PARAMETER_VALUE ? "" : "*", parameter.name);
}

Error mismatch(const Argument& argument, const std::string& rest) {
  return invalid("argument '{}' is declared as `{}`, {}", argument.stated.name,
                 declaration_of(argument.parameter), rest)
      .at(argument.stated.where);
}

/// Unlike a cast, it drops no fraction, and makes no finite number infinite.
bool converts_faithfully(const Number& number, DType dtype) {
  const double real = to_double(number);
  if (dtype == DType::boolean) return real == 0 || real == 1;
  if (is_integer(dtype)) return fits(number, dtype) && std::trunc(real) == real;
  return std::isinf(real) == std::isinf(to_double(number_from(cast_to(number, dtype), dtype)));
}

const Number& checked(const Number& number, const Argument& argument) {
  const DType dtype = dtype_of(argument.parameter);
  if (converts_faithfully(number, dtype)) return number;
  throw mismatch(argument, fmt::format("and {} does not fit {}; change the value or the type",
                                       to_text(number), name_of(dtype)));
}

void check_value(const Argument& argument) {
  if (!argument.is(Kind::numbers) && !argument.is(Kind::array)) {
    throw mismatch(argument, "which is no pointer; give it a number, or declare a pointer");
  }
  const flowrun_parameter& parameter = argument.parameter;
  const ir::KernelArgument& stated = argument.stated;
  const bool is_array = argument.is(Kind::array);
  const std::int64_t count = is_array ? stated.type.count() : std::ssize(stated.numbers);
  if (parameter.lanes == 0) {
    if (count == parameter.width && (!is_array || stated.type.dtype == DType::uint8)) return;
    throw mismatch(argument, fmt::format("a struct; give its {} bytes as uint8", parameter.width));
  }
  const bool is_scalar = is_array ? stated.type.shape.empty() : !stated.is_list;
  if (is_scalar || count == parameter.lanes || count == parameter.width) return;
  throw mismatch(argument,
                 fmt::format("which takes {} number{}, not {}; an array needs a global pointer",
                             parameter.lanes, parameter.lanes == 1 ? "" : "s", count));
}

void check_dtype(const Argument& argument) {
  const DType wanted = dtype_of(argument.parameter);
  const DType given = argument.array_type().dtype;
  // A mask may be read as bytes. Written, it could come to hold more than 0 and 1.
  const bool is_mask = given == DType::boolean && size_of(wanted) == 1 && !argument.is_result();
  if (given == wanted || is_mask) return;
  const std::string remedy =
      argument.is(Kind::out)          ? fmt::format("write `out: {}`", name_of(wanted))
      : argument.parameter.lanes == 0 ? "a struct is passed as its bytes"
                                      : fmt::format("convert it with {}(...)", name_of(wanted));
  throw mismatch(argument, fmt::format("which takes {}, but the array is {}; {}", name_of(wanted),
                                       name_of(given), remedy));
}

void check_whole_items(const Argument& argument) {
  const flowrun_parameter& parameter = argument.parameter;
  const ArrayType type = argument.array_type();
  const bool has_rows_of_three = type.shape.size() > 1 && type.shape.back() == 3;
  if (parameter.lanes == 3 && (has_rows_of_three || type.count() % parameter.width != 0)) {
    throw mismatch(
        argument, fmt::format("and a 3-vector occupies four elements, but the array is {}; give it "
                              "a last axis of 4, or use a scalar pointer with vload3 and vstore3",
                              to_text(type)));
  }
  if (type.count() % parameter.width != 0) {
    throw mismatch(argument,
                   fmt::format("whose items have {} elements, but {} has {} in all, which "
                               "is no multiple of that",
                               parameter.width, to_text(type), type.count()));
  }
}

void check_array(const Argument& argument) {
  const flowrun_parameter& parameter = argument.parameter;
  if (argument.is(Kind::local)) {
    throw mismatch(argument, "which is no local pointer; declare it `local`, or give it an array");
  }
  if (argument.is(Kind::numbers) && !argument.stated.is_list) {
    throw mismatch(argument, "a pointer, but is given one number; give it an array or a list");
  }
  if (argument.is_result() && parameter.is_const != 0) {
    throw mismatch(argument, "which the kernel cannot write, so it cannot be `out` or `inout`");
  }
  check_dtype(argument);
  check_whole_items(argument);
}

void check_argument(const Argument& argument) {
  if (argument.parameter.kind == FLOWRUN_PARAMETER_VALUE) {
    check_value(argument);
  } else if (argument.parameter.kind == FLOWRUN_PARAMETER_ARRAY) {
    check_array(argument);
  } else if (!argument.is(Kind::local)) {
    throw mismatch(argument, "so give its size in elements, as in {local: local_size}");
  }
}

void require_room(const Argument& argument) {
  const auto most = static_cast<std::int64_t>(argument.parameter.most_bytes);
  if (most == 0 || argument.array_type().bytes() <= most) return;
  throw backend::Refusal(
      fmt::format("argument '{}' has {} bytes, and the device has {} for a constant pointer; "
                  "declare it `global "
                  "const`",
                  argument.stated.name, argument.array_type().bytes(), most));
}

void require_known_names(const ir::KernelCall& call, std::span<const flowrun_parameter> parameters,
                         const char* entry) {
  std::vector<std::string> names;
  for (const flowrun_parameter& parameter : parameters) names.emplace_back(parameter.name);
  for (const ir::KernelArgument& stated : call.arguments) {
    if (std::ranges::count(names, stated.name) > 0) continue;
    throw invalid("kernel {}({}) has no parameter '{}'{}", entry, joined(names), stated.name,
                  did_you_mean(stated.name, names))
        .at(stated.where);
  }
}

Argument argument_for(const flowrun_parameter& parameter, const ir::KernelCall& call) {
  std::size_t operands = 0;
  std::size_t results = 0;
  for (const ir::KernelArgument& stated : call.arguments) {
    const Argument argument{parameter, stated, operands, results};
    if (stated.name == parameter.name) return argument;
    operands += argument.is(Kind::array) || argument.is(Kind::inout) ? 1 : 0;
    results += argument.is_result() ? 1 : 0;
  }
  throw invalid("the kernel's parameter `{}` has no argument; add '{}' under `args`",
                declaration_of(parameter), parameter.name);
}

std::int64_t item_count(const Argument& argument) {
  return argument.array_type().count() / argument.parameter.width;
}

/// Whether every work-item stores the same values, so that their number cannot matter.
bool ignores_range(std::span<const Argument> arguments, const flowrun_usage& usage) {
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    const flowrun_parameter& parameter = arguments[at].parameter;
    if (parameter.kind != FLOWRUN_PARAMETER_VALUE && parameter.only_read == 0 &&
        usage.arrays[at] != 0) {
      return false;
    }
  }
  return usage.dimensions == 0;
}

void require_every_dimension(const ir::KernelRange& range, const Argument& result,
                             const flowrun_usage& usage) {
  const std::uint32_t all = (1U << range.global.size()) - 1;
  const std::int64_t count = element_count(range.global);
  if ((usage.dimensions & all) == all || count <= 1) return;
  const ArrayType type = result.array_type();
  if (usage.dimensions == 0) {
    throw invalid(
        "no call of get_global_id shows in the kernel, so its range does not follow from '{}', "
        "which is {}; add `range: {{global: [1]}}` to run it once, or `[{}]` for each element",
        result.stated.name, to_text(type), count);
  }
  throw invalid(
      "'{}' is {}, but the kernel asks for its position in fewer dimensions; add `range: "
      "{{global: [{}]}}` for a work-item per element, or `[{}]` for one per row",
      result.stated.name, to_text(type), count, type.shape.front());
}

}  // namespace

bool Argument::is_result() const { return is(Kind::out) || is(Kind::inout); }

bool Argument::must_be_written() const { return is(Kind::out) && !stated.fill; }

ArrayType Argument::array_type() const {
  return is(Kind::numbers) ? ArrayType{dtype_of(parameter), {std::ssize(stated.numbers)}}
                           : stated.type;
}

std::int64_t Argument::item_bytes() const { return parameter.width * size_of(dtype_of(parameter)); }

std::vector<flowrun_span> Argument::spans() const {
  if (parameter.lanes == 0)
    return {{0, parameter.width}};  // any of a struct's bytes may be padding
  std::vector<flowrun_span> lanes;
  for (std::uint32_t lane = 0; lane < parameter.lanes; ++lane) lanes.push_back({lane, 1});
  return lanes;
}

HostArray Argument::numbers_at(ir::Counters counters) const {
  HostArray elements(array_type());
  for (std::int64_t at = 0; at < std::ssize(stated.numbers); ++at) {
    elements.set(at, checked(stated.numbers[at].at(counters), *this));
  }
  return elements;
}

std::vector<std::byte> Argument::value_from(const HostArray& elements) const {
  const DType dtype = dtype_of(parameter);
  const std::int64_t count = elements.type().count();
  std::vector<std::byte> value(item_bytes());
  for (std::int64_t at = 0; at < (parameter.lanes == 0 ? count : parameter.lanes); ++at) {
    const flowrun_scalar bits = cast_to(checked(elements.at(count == 1 ? 0 : at), *this), dtype);
    std::memcpy(&value[at * size_of(dtype)], &bits, size_of(dtype));
  }
  return value;
}

flowrun_scalar Argument::fill_at(ir::Counters counters) const {
  return cast_to(checked(stated.fill.at(counters), *this), stated.type.dtype);
}

std::int64_t Argument::local_bytes(std::int64_t group_size) const {
  const std::int64_t items = stated.local_elements(group_size);
  if (items < 0) throw mismatch(*this, fmt::format("and cannot have {} elements", items));
  return std::min(items, max_elements / item_bytes()) * item_bytes();
}

std::vector<Argument> match_arguments(const ir::KernelCall& call, const flowrun_kernel& kernel) {
  const std::span parameters(kernel.parameters, kernel.parameter_count);
  require_known_names(call, parameters, kernel.entry);
  std::vector<Argument> arguments;
  for (const flowrun_parameter& parameter : parameters) {
    check_argument(arguments.emplace_back(argument_for(parameter, call)));
  }
  std::ranges::for_each(arguments, require_room);
  return arguments;
}

void require_unambiguous_range(const ir::KernelRange& range, std::span<const Argument> arguments,
                               const flowrun_usage* usage) {
  if (!range.is_default) return;
  const auto first = std::ranges::find_if(
      arguments, [](const Argument& one) { return one.is_result() && one.result == 0; });
  const bool is_atomic =
      usage != nullptr && (usage->arrays[first - arguments.begin()] & FLOWRUN_USE_ATOMIC) != 0;
  for (const Argument& input : arguments) {
    if (!(is_atomic || first->stated.fill) || input.parameter.kind != FLOWRUN_PARAMETER_ARRAY ||
        input.is(Kind::out) || item_count(input) <= item_count(*first)) {
      continue;
    }
    throw invalid(
        "'{0}' {1} and '{2}' is larger, so the kernel may be a histogram of it; add `range: "
        "{{global: [{3}]}}` for a work-item per item of '{2}', or `{4}` for one per element of "
        "'{0}'",
        first->stated.name, is_atomic ? "is updated by atomics" : "has `fill`", input.stated.name,
        item_count(input), to_text(range.global));
  }
  if (usage != nullptr && !ignores_range(arguments, *usage)) {
    require_every_dimension(range, *first, *usage);
  }
}

}  // namespace flowrun::kernel
