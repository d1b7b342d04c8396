#include "kernel/arguments.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "backend/plugin.hpp"
#include "core/text.hpp"
#include "kernel/structs.hpp"

namespace flowrun::kernel {
namespace {

using Kind = ir::KernelArgument::Kind;

DType dtype_of(const flowrun_parameter& parameter) { return static_cast<DType>(parameter.dtype); }

std::string declaration_of(const flowrun_parameter& parameter) {
  const bool is_pointer =
      parameter.kind == FLOWRUN_PARAMETER_ARRAY || parameter.kind == FLOWRUN_PARAMETER_LOCAL;
  const char* qualifier = parameter.is_const != 0 ? "const " : "";
  if (parameter.kind == FLOWRUN_PARAMETER_IMAGE && parameter.is_const != 0)
    qualifier = "read_only ";
  return fmt::format("{}{}{}{} {}", parameter.kind == FLOWRUN_PARAMETER_LOCAL ? "local " : "",
                     qualifier, parameter.type_name, is_pointer ? "*" : "", parameter.name);
}

const Number& checked(const Number& number, DType dtype, const Argument& argument) {
  if (converts_faithfully(number, dtype)) return number;
  throw argument.mismatch(fmt::format("and {} does not fit {}; change the value or the type",
                                      to_text(number), name_of(dtype)));
}

/// One number serves all lanes.
template <class Source>
std::vector<std::byte> value_bytes(const Argument& argument, std::int64_t count,
                                   const Source& number_at) {
  const DType dtype = argument.dtype();
  const std::int64_t lanes = argument.parameter.lanes;
  std::vector<std::byte> value(argument.item_bytes());
  for (std::int64_t at = 0; at < (lanes == 0 ? count : lanes); ++at) {
    const flowrun_scalar bits =
        cast_to(checked(number_at(count == 1 ? 0 : at), dtype, argument), dtype);
    std::memcpy(&value[at * size_of(dtype)], &bits, size_of(dtype));
  }
  return value;
}

void check_value(const Argument& argument) {
  if (!argument.is(Kind::numbers) && !argument.is(Kind::array)) {
    throw argument.mismatch("which is no pointer; give it a number, or declare a pointer");
  }
  const flowrun_parameter& parameter = argument.parameter;
  const ir::KernelArgument& stated = argument.stated;
  const bool is_array = argument.is(Kind::array);
  const std::int64_t count = is_array ? stated.type.count() : std::ssize(stated.numbers);
  if (parameter.lanes == 0) {
    if (count == parameter.width && (!is_array || stated.type.dtype == DType::uint8)) return;
    throw argument.mismatch(
        fmt::format("a struct; give it as {{struct: {{FIELD: ...}}}}, or its {} bytes as uint8",
                    parameter.width));
  }
  const bool is_scalar = is_array ? stated.type.shape.empty() : !stated.is_list;
  if (is_scalar || count == parameter.lanes || count == parameter.width) return;
  throw argument.mismatch(
      fmt::format("which takes {} number{}, not {}; an array needs a global pointer",
                  parameter.lanes, parameter.lanes == 1 ? "" : "s", count));
}

void check_dtype(const Argument& argument) {
  if (argument.is(Kind::numbers)) return;
  const DType wanted = argument.dtype();
  const DType given = given_dtype(argument.stated);
  // A mask may be read as bytes. Written, it could come to hold more than 0 and 1.
  const bool is_mask = given == DType::boolean && size_of(wanted) == 1 && !argument.is_result();
  const bool is_bits = argument.is_half && given == DType::uint16;
  if (given == wanted || is_mask || is_bits) return;
  const std::string remedy =
      argument.is(Kind::out)          ? fmt::format("write `out: {}`", name_of(wanted))
      : argument.parameter.lanes == 0 ? "give a struct as {struct: {FIELD: ...}}, or as its bytes"
                                      : fmt::format("convert it with {}(...)", name_of(wanted));
  throw argument.mismatch(fmt::format("which takes {}, but the array is {}; {}", name_of(wanted),
                                      name_of(given), remedy));
}

void check_whole_items(const Argument& argument) {
  const flowrun_parameter& parameter = argument.parameter;
  const ArrayType type = argument.array_type();
  const bool has_rows_of_three = type.shape.size() > 1 && type.shape.back() == 3;
  if (parameter.lanes == 3 && parameter.width == 4 &&
      (has_rows_of_three || type.count() % parameter.width != 0)) {
    throw argument.mismatch(
        fmt::format("and a 3-vector occupies four elements, but the array is {}; give it "
                    "a last axis of 4, or use a scalar pointer with vload3 and vstore3",
                    to_text(type)));
  }
  if (type.count() % parameter.width != 0) {
    throw argument.mismatch(
        fmt::format("whose items have {} elements, but {} has {} in all, which "
                    "is no multiple of that",
                    parameter.width, to_text(type), type.count()));
  }
}

/// A `void*` takes an array of any dtype. A pointer to rows, or to structs that are one dtype
/// without padding, takes an array of that dtype as well as their bytes.
void give_dtype(Argument& argument, std::size_t position, const CompiledKernel& kernel) {
  flowrun_parameter& parameter = argument.parameter;
  DType dtype = given_dtype(argument.stated);
  if (argument.is(Kind::numbers) || dtype == DType::uint8 || dtype == DType::boolean) return;
  std::int64_t count = 1;
  if (parameter.lanes == 0 && kernel.usage() != nullptr) {
    const std::vector<Field> fields = fields_of(kernel.layout_of(position));
    if (fields.empty()) return;
    dtype = fields.front().type.dtype;
    count = 0;
    for (const Field& field : fields) {
      if (field.type.dtype != dtype) return;
      count += field.type.count();
    }
    if (count * size_of(dtype) != parameter.width) return;
  } else if (std::string_view(parameter.type_name) != "void") {
    return;
  }
  argument.is_untyped = true;
  argument.is_half = dtype == DType::float16;
  parameter.dtype = static_cast<flowrun_dtype>(argument.is_half ? DType::uint16 : dtype);
  parameter.lanes = parameter.width = static_cast<std::uint32_t>(count);
}

void check_array(Argument& argument, std::size_t position, const CompiledKernel& kernel) {
  if (argument.is(Kind::local)) {
    throw argument.mismatch("which is no local pointer; declare it `local`, or give it an array");
  }
  if (argument.is(Kind::numbers) && !argument.stated.is_list) {
    throw argument.mismatch("a pointer, but is given one number; give it an array or a list");
  }
  give_dtype(argument, position, kernel);
  check_dtype(argument);
  check_whole_items(argument);
}

/// Also gives the parameter the array's dtype, since an image has none of its own.
void match_image(Argument& argument, bool is_read) {
  const std::size_t rank = argument.parameter.lanes;
  const ArrayType& type = argument.stated.type;
  const bool is_array = argument.is(Kind::array) || argument.is_result();
  const std::int64_t channels = type.shape.size() == rank + 1 ? type.shape.back() : 1;
  if (!is_array || type.shape.size() < rank || type.shape.size() > rank + 1 ||
      (channels != 1 && channels != 2 && channels != 4) || type.count() == 0) {
    throw argument.mismatch(fmt::format(
        "which takes an array of [{}width], with or without a last axis of 2 or 4 channels{}{}",
        rank == 3   ? "depth, height, "
        : rank == 2 ? "height, "
                    : "",
        is_array ? ", not " + to_text(type) : "",
        channels == 3 ? "; add a fourth channel with `pad`" : ""));
  }
  if (!argument.is_result() && argument.parameter.is_const == 0 && !is_read) {
    throw argument.mismatch(
        "which the kernel can only write; give it as {out: DTYPE, shape: [...]}");
  }
  argument.is_half = given_dtype(argument.stated) == DType::float16;
  flowrun_image& image =
      argument.image.emplace(flowrun_image{.size = sizeof image,
                                           .dtype = static_cast<flowrun_dtype>(type.dtype),
                                           .is_half = argument.is_half,
                                           .channels = static_cast<std::uint32_t>(channels),
                                           .sizes = {1, 1, 1}});
  std::reverse_copy(type.shape.begin(), type.shape.begin() + static_cast<std::ptrdiff_t>(rank),
                    image.sizes);
  argument.image_rank = rank;
  argument.parameter.dtype = image.dtype;
  argument.parameter.lanes = argument.parameter.width = 1;
}

void require_accepted(const Argument& argument, std::size_t position, const void* value,
                      const CompiledKernel& kernel) try {
  kernel.accept(position, value);
} catch (const Error& error) {
  if (error.status() != Status::invalid) throw;
  throw argument.mismatch(fmt::format("and {}", error.what()));
}

void check_argument(Argument& argument, std::size_t position, const CompiledKernel& kernel) {
  const flowrun_parameter_kind kind = argument.parameter.kind;
  if (argument.is(Kind::sampler) != (kind == FLOWRUN_PARAMETER_SAMPLER)) {
    throw argument.mismatch(
        argument.is(Kind::sampler)
            ? "which is no sampler_t"
            : "so give it as {sampler: {filter: linear, address: clamp_to_edge}}");
  }
  if (argument.is_result() && argument.is_array() && argument.parameter.is_const != 0) {
    throw argument.mismatch("which the kernel cannot write, so it cannot be `out` or `inout`");
  }
  if (argument.is(Kind::sampler)) {
    require_accepted(argument, position, &argument.stated.sampler, kernel);
  } else if (argument.is(Kind::null)) {
    if (kind != FLOWRUN_PARAMETER_ARRAY && kind != FLOWRUN_PARAMETER_LOCAL) {
      throw argument.mismatch("which is no pointer, so it cannot be `null`");
    }
    kernel.require_details("null pointers");
  } else if (kind == FLOWRUN_PARAMETER_IMAGE) {
    kernel.require_details("images");
    match_image(argument, (kernel.usage()->arrays[position] & FLOWRUN_USE_READ) != 0);
    require_accepted(argument, position, &*argument.image, kernel);
  } else if (kind == FLOWRUN_PARAMETER_VALUE) {
    check_value(argument);
  } else if (kind == FLOWRUN_PARAMETER_ARRAY) {
    check_array(argument, position, kernel);
  } else if (!argument.is(Kind::local)) {
    throw argument.mismatch("so give its size in elements, as in {local: local_size}");
  }
}

void require_room(const Argument& argument) {
  const auto most = static_cast<std::int64_t>(argument.parameter.most_bytes);
  if (most == 0 || !argument.is_array() || argument.array_type().bytes() <= most) return;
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

std::int64_t item_count(const Argument& argument) {
  return argument.array_type().count() /
         (argument.image ? argument.image->channels : argument.parameter.width);
}

/// Whether every work-item stores the same values, so that their number cannot matter.
bool ignores_range(std::span<const Argument> arguments, const flowrun_usage& usage) {
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    const flowrun_parameter& parameter = arguments[at].parameter;
    if ((arguments[at].is_array() || parameter.kind == FLOWRUN_PARAMETER_LOCAL) &&
        parameter.only_read == 0 && usage.arrays[at] != 0) {
      return false;
    }
  }
  return usage.dimensions == 0;
}

void require_every_dimension(const Shape& global, const Argument& result,
                             const flowrun_usage& usage) {
  const std::uint32_t all = (1U << global.size()) - 1;
  const std::int64_t count = element_count(global);
  if ((usage.dimensions & all) == all || count <= 1) return;
  const Shape shape = result.item_shape();
  if (usage.dimensions == 0) {
    throw invalid(
        "no call of get_global_id shows in the kernel, so its range does not follow from '{}', "
        "which is {}; add `range: {{global: [1]}}` to run it once, or `[{}]` for each element",
        result.stated.name, to_text(shape), count);
  }
  throw invalid(
      "'{}' is {}, but the kernel asks for its position in fewer dimensions; add `range: "
      "{{global: [{}]}}` for a work-item per element, or `[{}]` for one per row",
      result.stated.name, to_text(shape), count, shape.front());
}

}  // namespace

DType Argument::dtype() const { return is_half ? DType::float16 : dtype_of(parameter); }

bool Argument::is_array() const {
  return (parameter.kind == FLOWRUN_PARAMETER_ARRAY || parameter.kind == FLOWRUN_PARAMETER_IMAGE) &&
         !is(Kind::null);
}

bool Argument::is_result() const { return is(Kind::out) || is(Kind::inout); }

bool Argument::must_be_written() const { return is(Kind::out) && !stated.fill; }

ArrayType Argument::array_type() const {
  return is(Kind::numbers) ? ArrayType{dtype_of(parameter), {std::ssize(stated.numbers)}}
                           : stated.type;
}

std::int64_t Argument::item_bytes() const { return parameter.width * size_of(dtype_of(parameter)); }

Shape Argument::item_shape() const {
  Shape shape = array_type().shape;
  if (!fields.empty() || (stated.packed && is_complex(*stated.packed))) shape.pop_back();
  if (image) shape.resize(image_rank);
  return shape;
}

std::vector<flowrun_span> Argument::spans() const {
  if (!fields.empty()) return spans_of(fields);
  if (parameter.lanes == 0)
    return {{0, parameter.width}};  // any of a struct's bytes may be padding
  std::vector<flowrun_span> lanes;
  for (std::uint32_t lane = 0; lane < parameter.lanes; ++lane) lanes.push_back({lane, 1});
  return lanes;
}

std::vector<ir::KernelField> Argument::written_fields() const {
  std::vector<ir::KernelField> written;
  for (const Field& field : fields) {
    Shape shape = item_shape();
    shape.insert(shape.end(), field.type.shape.begin(), field.type.shape.end());
    ir::KernelField& one =
        written.emplace_back(ir::KernelField{field.name, {field.type.dtype, shape}});
    if (one.type.dtype == DType::float16) one.packed = std::exchange(one.type.dtype, DType::uint16);
  }
  return written;
}

Error Argument::mismatch(const std::string& rest) const {
  return invalid("argument '{}' is declared as `{}`, {}", stated.name, declaration_of(parameter),
                 rest)
      .at(stated.where);
}

HostArray Argument::numbers_at(ir::Counters counters) const {
  HostArray elements({dtype(), array_type().shape});
  for (std::int64_t at = 0; at < std::ssize(stated.numbers); ++at) {
    elements.set(at, checked(stated.numbers[at].at(counters), dtype(), *this));
  }
  return elements;
}

std::vector<std::byte> Argument::value_from(const HostArray& elements) const {
  return value_bytes(*this, elements.type().count(),
                     [&](std::int64_t at) { return elements.at(at); });
}

std::vector<std::byte> Argument::value_at(ir::Counters counters) const {
  return value_bytes(*this, std::ssize(stated.numbers),
                     [&](std::int64_t at) { return stated.numbers[at].at(counters); });
}

flowrun_scalar Argument::fill_at(ir::Counters counters) const {
  const DType given = given_dtype(stated);
  return cast_to(checked(stated.fill.at(counters), given, *this), given);
}

std::int64_t Argument::local_bytes(std::int64_t group_size) const {
  if (is(Kind::null)) return item_bytes();  // OpenCL has no null for a local pointer
  const std::int64_t items = stated.local_elements(group_size);
  if (items < 0) throw mismatch(fmt::format("and cannot have {} elements", items));
  return std::min(items, max_elements / item_bytes()) * item_bytes();
}

DType given_dtype(const ir::KernelArgument& stated) {
  return stated.packed == DType::float16 ? DType::float16 : stated.type.dtype;
}

HostArray as_given(const HostArray& elements, const ir::KernelArgument& stated) {
  return {{given_dtype(stated), elements.shape()}, elements.block(), elements.offset()};
}

bool converts_faithfully(const Number& number, DType dtype) {
  const double real = to_double(number);
  if (dtype == DType::boolean) return real == 0 || real == 1;
  if (is_integer(dtype)) return fits(number, dtype) && std::trunc(real) == real;
  return std::isinf(real) == std::isinf(to_double(number_from(cast_to(number, dtype), dtype)));
}

Argument match_argument(const ir::KernelCall& call, const std::string& name,
                        const CompiledKernel& kernel) {
  const std::span<const flowrun_parameter> parameters = kernel.parameters();
  require_known_names(call, parameters, kernel.description().entry);
  const auto parameter = std::ranges::find(parameters, name, &flowrun_parameter::name);
  const auto position = static_cast<std::size_t>(parameter - parameters.begin());
  std::vector<Argument> parts;
  std::size_t operands = 0;
  std::size_t results = 0;
  for (const ir::KernelArgument& stated : call.arguments) {
    if (stated.name == name) parts.push_back({*parameter, stated, operands, results});
    operands += stated.kind == Kind::array || stated.kind == Kind::inout ? 1 : 0;
    results += stated.kind == Kind::out || stated.kind == Kind::inout ? 1 : 0;
  }
  if (parts.empty()) {
    throw invalid(
        "the kernel's parameter `{}` has no argument; add '{}' under `args`{}",
        declaration_of(*parameter), name,
        parameter->kind == FLOWRUN_PARAMETER_ARRAY ? ", as `null` if it is not used" : "");
  }
  Argument argument = parts.front();
  if (!argument.stated.field.empty()) {
    const bool is_held =
        parameter->kind == FLOWRUN_PARAMETER_VALUE || parameter->kind == FLOWRUN_PARAMETER_ARRAY;
    if (!is_held || parameter->lanes != 0) throw argument.mismatch("which takes no struct");
    argument = match_struct(parts, fields_of(kernel.layout_of(position)));
  }
  const flowrun_usage* usage = kernel.usage();
  argument.is_half = usage != nullptr && (usage->arrays[position] & FLOWRUN_USE_HALF) != 0;
  check_argument(argument, position, kernel);
  return argument;
}

std::vector<Argument> match_arguments(const ir::KernelCall& call, const CompiledKernel& kernel) {
  require_known_names(call, kernel.parameters(), kernel.description().entry);
  std::vector<Argument> arguments;
  for (const flowrun_parameter& parameter : kernel.parameters()) {
    arguments.push_back(match_argument(call, parameter.name, kernel));
  }
  std::ranges::for_each(arguments, require_room);
  return arguments;
}

Shape default_global(std::span<const Argument> arguments, const flowrun_usage* usage) {
  const auto first = std::ranges::find_if(
      arguments, [](const Argument& one) { return one.is_result() && one.result == 0; });
  const Shape shape = first->item_shape();
  if (shape.size() > 2 && !first->image) {
    throw invalid(
        "the first result is {}, and with more than two axes the range must be given: add "
        "'range: {{global: [...]}}', x first",
        to_text(shape));
  }
  Shape global = shape.empty() ? Shape{1} : Shape(shape.rbegin(), shape.rend());
  const bool is_atomic =
      usage != nullptr && (usage->arrays[first - arguments.begin()] & FLOWRUN_USE_ATOMIC) != 0;
  for (const Argument& input : arguments) {
    if (!(is_atomic || first->stated.fill) || !input.is_array() || input.is(Kind::out) ||
        item_count(input) <= item_count(*first)) {
      continue;
    }
    throw invalid(
        "'{0}' {1} and '{2}' is larger, so the kernel may be a histogram of it; add `range: "
        "{{global: [{3}]}}` for a work-item per item of '{2}', or `{4}` for one per element of "
        "'{0}'",
        first->stated.name, is_atomic ? "is updated by atomics" : "has `fill`", input.stated.name,
        item_count(input), to_text(global));
  }
  if (usage != nullptr && !ignores_range(arguments, *usage)) {
    require_every_dimension(global, *first, *usage);
  }
  return global;
}

}  // namespace flowrun::kernel
