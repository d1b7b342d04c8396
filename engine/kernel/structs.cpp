#include "kernel/structs.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/text.hpp"

namespace flowrun::kernel {
namespace {

using PartKind = ir::KernelArgument::Kind;

Error field_fault(const Argument& argument, const Field& field, const std::string& rest) {
  return invalid("field '{}' of '{}' is {}, {}", field.name, argument.stated.name,
                 field.type.shape.empty() ? std::string(name_of(field.type.dtype))
                                          : to_text(field.type),
                 rest)
      .at(field.input ? field.input->where : argument.stated.where);
}

/// As the members of a union do.
bool overlap(const Field& one, const Field& other) {
  const std::int64_t size = size_of(one.type.dtype);
  return std::ranges::any_of(other.offsets, [&](std::int64_t start) {
    const auto after =
        std::ranges::lower_bound(one.offsets, start - size + 1, std::less<std::int64_t>());
    return after != one.offsets.end() && *after < start + size_of(other.type.dtype);
  });
}

/// Whether the field is or lies in a member of a union, of which another member is given.
bool is_displaced(const Argument& argument, const Field& field) {
  const std::string path = field.name + '.';
  for (auto dot = path.find('.'); dot != path.npos; dot = path.find('.', dot + 1)) {
    const auto is_inside = [&](const Field& one) {
      return (one.name + '.').starts_with(std::string_view(path).substr(0, dot + 1));
    };
    for (const Field& given : argument.fields) {
      if (!given.input || is_inside(given)) continue;
      const auto is_hit = [&](const Field& one) { return is_inside(one) && overlap(one, given); };
      if (std::ranges::any_of(argument.fields, is_hit)) return true;
    }
  }
  return false;
}

Field& field_named(Argument& argument, const ir::KernelArgument& part) {
  const auto field = std::ranges::find(argument.fields, part.field, &Field::name);
  if (field != argument.fields.end()) return *field;
  std::vector<std::string> names;
  for (const Field& known : argument.fields) names.push_back(known.name);
  const std::string hint = did_you_mean(part.field, names);
  throw invalid("the {} of '{}' has no field '{}'{}", argument.parameter.type_name, part.name,
                part.field, hint.empty() ? "; it has " + joined_first(names, 30) : hint)
      .at(part.where);
}

/// The axes that an input has before the field's own. None for one value that all structs share.
Shape leading_axes(const Argument& argument, const Field& field, const ir::KernelArgument& input) {
  const Shape& given = input.type.shape;
  const Shape& own = field.type.shape;
  if (given.empty()) return {};
  if (given.size() < own.size() || !std::equal(own.rbegin(), own.rend(), given.rbegin())) {
    throw field_fault(
        argument, field,
        fmt::format("but its value has the shape {}; give one number, or a value whose "
                    "last axes are the field's",
                    to_text(given)));
  }
  return {given.begin(), given.end() - std::ssize(own)};
}

/// Integers are converted, and checked. Converting floats would lose digits or cost a download.
void require_dtype(const Argument& argument, const Field& field, const ir::KernelArgument& input) {
  const DType given = given_dtype(input);
  if (input.kind != PartKind::array || given == field.type.dtype) return;
  const auto is_whole = [](DType dtype) { return is_integer(dtype) || dtype == DType::boolean; };
  if (is_whole(given) && is_whole(field.type.dtype)) return;
  throw field_fault(argument, field,
                    fmt::format("but the array is {}; convert it with {}(...)", name_of(given),
                                name_of(field.type.dtype)));
}

/// The first axes that the inputs have in common.
Shape items_of(const Argument& argument) {
  Shape items;
  const Field* first = nullptr;
  for (const Field& field : argument.fields) {
    if (!field.input) continue;
    const Shape axes = leading_axes(argument, field, *field.input);
    if (axes.empty()) continue;
    if (argument.parameter.kind == FLOWRUN_PARAMETER_VALUE) {
      throw field_fault(
          argument, field,
          fmt::format("but its value has the shape {}; an array of structs needs a pointer",
                      to_text(field.input->type.shape)));
    }
    require_dtype(argument, field, *field.input);
    if (first != nullptr && axes != items) {
      throw field_fault(argument, field,
                        fmt::format("and is given for {} structs, but '{}' for {}", to_text(axes),
                                    first->name, to_text(items)));
    }
    items = axes;
    first = &field;
  }
  return items;
}

void require_complete(const Argument& argument) {
  std::vector<std::string> missing;
  for (const Field& field : argument.fields) {
    if (!field.input) {
      if (!is_displaced(argument, field)) missing.push_back("'" + field.name + "'");
      continue;
    }
    for (const Field& other : argument.fields) {
      if (&other == &field || !other.input || !overlap(field, other)) continue;
      throw field_fault(
          argument, field,
          fmt::format("and shares its bytes with '{}'; give one member of a union", other.name));
    }
  }
  if (missing.empty()) return;
  throw invalid("the {} of '{}' lacks a value for its field{} {}", argument.parameter.type_name,
                argument.stated.name, missing.size() == 1 ? "" : "s", joined_first(missing, 30))
      .at(argument.stated.where);
}

/// An input in the field's dtype, with one number repeated over the field's elements.
template <class Source>
HostArray converted(const Argument& argument, const Field& field, const Shape& given,
                    const Source& number_at) {
  HostArray elements({field.type.dtype, given.empty() ? field.type.shape : given});
  for (std::int64_t at = 0; at < elements.type().count(); ++at) {
    const Number number = number_at(given.empty() ? 0 : at);
    if (!converts_faithfully(number, field.type.dtype)) {
      throw field_fault(argument, field,
                        fmt::format("and {} does not fit {}; change the value or the type",
                                    to_text(number), name_of(field.type.dtype)));
    }
    elements.set(at, number);
  }
  return elements;
}

HostArray numbers_of(const Argument& argument, const Field& field, const ir::KernelArgument& input,
                     ir::Counters counters) {
  return converted(argument, field, input.type.shape,
                   [&](std::int64_t at) { return input.numbers[at].at(counters); });
}

HostArray on_host(const Argument& argument, const Field& field, const ir::KernelArgument& input,
                  std::span<const backend::DeviceArray> arrays, ir::Counters counters,
                  backend::Context& context) {
  if (input.kind == PartKind::numbers) return numbers_of(argument, field, input, counters);
  unpack_if_deferred(arrays[field.operand]);
  const HostArray given = as_given(context.to_host(arrays[field.operand]), input);
  return converted(argument, field, input.type.shape,
                   [&](std::int64_t at) { return given.at(at); });
}

enum class Direction : std::uint8_t { into_structs, out_of_structs };

// One launch for each run of the field's elements that has no gap.
void move_field(Copier& copier, const Argument& argument, const Field& field,
                const backend::DeviceArray& structs, const backend::DeviceArray& dense,
                Direction direction, double* seconds) {
  if (structs.type.count() == 0) return;
  const std::int64_t size = size_of(field.type.dtype);
  const bool is_shared = dense.type.shape == field.type.shape;
  for (std::int64_t first = 0, end = 1; first < field.type.count(); first = end++) {
    while (end < field.type.count() && field.offsets[end] == field.offsets[end - 1] + size) ++end;
    Rows to{structs, field.offsets[first], argument.parameter.width};
    Rows from{dense, first * size, is_shared ? 0 : field.type.bytes()};
    if (direction == Direction::out_of_structs) std::swap(to, from);
    copier.copy_rows(to, from, element_count(argument.item_shape()), (end - first) * size, seconds);
  }
}

}  // namespace

/// A field's result, and the structs that it still lies in.
struct StructPacker::Deferred {
  const Argument& argument;
  const Field& field;
  Copier& copier;
  backend::DeviceArray dense;
  backend::DeviceArray structs;  ///< until the kernel settles
  double* seconds;
  bool is_unpacked = false;

  void unpack() {
    if (std::exchange(is_unpacked, true)) return;
    move_field(copier, argument, field, structs, dense, Direction::out_of_structs, seconds);
  }
};

namespace {

/// The deleter of a field's result, by which it is known again.
struct FieldLease {
  std::shared_ptr<StructPacker::Deferred> deferred;
  void operator()(backend::Buffer* /*unused*/) { deferred.reset(); }
};

/// The structs that hold exactly the argument's fields already, in its layout; else null.
const backend::DeviceArray* packed_already(const Argument& argument,
                                           std::span<const backend::DeviceArray> arrays) {
  const backend::DeviceArray* structs = nullptr;
  for (const Field& field : argument.fields) {
    if (!field.input || field.input->kind != PartKind::array) return nullptr;
    const backend::DeviceArray& given = arrays[field.operand];
    const FieldLease* lease = std::get_deleter<FieldLease>(given.buffer);
    if (lease == nullptr) return nullptr;
    const StructPacker::Deferred& origin = *lease->deferred;
    if (!origin.structs.buffer || origin.structs.type != argument.stated.type ||
        (structs != nullptr && structs->buffer != origin.structs.buffer) ||
        given.type != origin.dense.type || field.type != origin.field.type ||
        !std::ranges::equal(field.offsets, origin.field.offsets)) {
      return nullptr;
    }
    structs = &origin.structs;
  }
  return structs;
}

}  // namespace

void unpack_if_deferred(const backend::DeviceArray& array) {
  if (const FieldLease* lease = std::get_deleter<FieldLease>(array.buffer))
    lease->deferred->unpack();
}

std::vector<Field> fields_of(std::span<const flowrun_field> layout) {
  std::vector<Field> fields;
  for (const flowrun_field& field : layout) {
    const ArrayType type{field.is_half != 0 ? DType::float16 : static_cast<DType>(field.dtype),
                         {field.shape, field.shape + field.rank}};
    fields.push_back({field.name, type, {field.offsets, static_cast<std::size_t>(type.count())}});
  }
  return fields;
}

Argument match_struct(std::span<const Argument> parts, std::vector<Field> fields) {
  Argument argument{
      .parameter = parts.front().parameter,
      .stated = {.name = parts.front().stated.name, .where = parts.front().stated.where},
      .result = parts.front().result,
      .fields = std::move(fields)};
  if (argument.fields.empty() || argument.fields.front().name.empty()) {
    throw argument.mismatch("which has no fields; give it an array");
  }
  for (const Argument& part : parts) {
    if (part.is_result()) continue;
    Field& field = field_named(argument, part.stated);
    if (field.input) throw field_fault(argument, field, "and is given twice");
    field.input = part.stated;
    field.operand = part.operand;
  }
  const bool has_inputs = !parts.front().is_result();
  const ir::KernelArgument& last = parts.back().stated;
  Shape items = last.type.shape;
  if (has_inputs) {
    require_complete(argument);
    items = items_of(argument);
  } else if (last.field != "*") {
    items.resize(items.size() -
                 std::min(items.size(), field_named(argument, last).type.shape.size()));
  }
  argument.stated.type = {DType::uint8, items};
  argument.stated.type.shape.push_back(argument.parameter.width);
  require_valid(argument.stated.type.shape);
  if (!parts.back().is_result()) return argument;

  argument.stated.kind = has_inputs || last.fill ? PartKind::inout : PartKind::out;
  argument.stated.fill = last.fill;
  const std::vector<ir::KernelField> written = argument.written_fields();
  for (std::size_t at = 0; at < written.size(); ++at) {
    Field& field = argument.fields[at];
    if (last.fill) {
      field.input = {.where = last.where, .kind = PartKind::numbers, .numbers = {last.fill}};
    }
    if (last.field == "*") continue;
    const auto part = std::ranges::find_if(parts, [&](const Argument& one) {
      return one.is_result() && one.stated.field == field.name &&
             one.stated.type == written[at].type;
    });
    if (part == parts.end() ||
        std::ranges::count_if(parts, &Argument::is_result) != std::ssize(written)) {
      throw backend::Refusal(fmt::format(
          "the fields of '{}' are not the same here as for the first compiler that was asked",
          argument.stated.name));
    }
    field.result = part->result;
  }
  return argument;
}

std::vector<flowrun_span> spans_of(std::span<const Field> fields) {
  std::vector<flowrun_span> elements;
  for (const Field& field : fields) {
    const auto size = static_cast<std::uint32_t>(size_of(field.type.dtype));
    for (const std::uint32_t offset : field.offsets) elements.push_back({offset, size});
  }
  std::ranges::sort(elements, {}, &flowrun_span::first);
  std::vector<flowrun_span> spans;
  for (const flowrun_span& next : elements) {
    if (spans.empty() || next.first >= spans.back().first + spans.back().count) {
      spans.push_back(next);
    } else {
      spans.back().count =
          std::max(spans.back().count, next.first + next.count - spans.back().first);
    }
  }
  return spans;
}

void check_numbers(const Argument& argument, ir::Counters counters) {
  for (const Field& field : argument.fields) {
    if (field.input && field.input->kind == PartKind::numbers)
      numbers_of(argument, field, *field.input, counters);
  }
}

HostArray StructPacker::pack_one(const Argument& argument,
                                 std::span<const backend::DeviceArray> arrays,
                                 ir::Counters counters) {
  HostArray bytes(argument.stated.type);
  std::memset(bytes.data(), 0, argument.parameter.width);
  for (const Field& field : argument.fields) {
    if (!field.input) continue;
    const HostArray elements = on_host(argument, field, *field.input, arrays, counters, context_);
    const std::int64_t size = size_of(field.type.dtype);
    for (std::int64_t at = 0; at < field.type.count(); ++at) {
      std::memcpy(bytes.data() + field.offsets[at], elements.data() + at * size, size);
    }
  }
  return bytes;
}

backend::DeviceArray StructPacker::pack_many(const Argument& argument,
                                             std::span<const backend::DeviceArray> arrays,
                                             ir::Counters counters, double* seconds) {
  if (const backend::DeviceArray* packed = packed_already(argument, arrays)) return *packed;
  backend::DeviceArray structs = context_.allocate(argument.stated.type);
  context_.fill(structs, 0);
  for (const Field& field : argument.fields) {
    if (!field.input) continue;
    const ir::KernelArgument& input = *field.input;
    const bool is_ready = input.kind == PartKind::array && given_dtype(input) == field.type.dtype &&
                          input.type.shape.size() >= field.type.shape.size();
    if (is_ready) unpack_if_deferred(arrays[field.operand]);
    move_field(
        copier_, argument, field, structs,
        is_ready ? arrays[field.operand]
                 : context_.from_host(on_host(argument, field, input, arrays, counters, context_)),
        Direction::into_structs, seconds);
  }
  return structs;
}

void StructPacker::unpack(const Argument& argument, const backend::DeviceArray& structs,
                          std::span<backend::DeviceArray> results, double* seconds) {
  std::erase_if(deferred_, [](const auto& one) { return one.expired(); });
  const std::vector<ir::KernelField> written = argument.written_fields();
  for (std::size_t at = 0; at < written.size(); ++at) {
    const Field& field = argument.fields[at];
    const backend::DeviceArray dense = context_.allocate(written[at].type);
    const auto deferred =
        std::make_shared<Deferred>(Deferred{argument, field, copier_, dense, structs, seconds});
    deferred_.push_back(deferred);
    results[field.result] = {dense.type, {dense.buffer.get(), FieldLease{deferred}}};
  }
}

void StructPacker::settle() {
  if (deferred_.empty()) return;
  for (const std::weak_ptr<Deferred>& one : std::exchange(deferred_, {})) {
    if (const std::shared_ptr<Deferred> held = one.lock()) {
      held->unpack();
      held->structs = {};
    }
  }
  context_.finish();
}

}  // namespace flowrun::kernel
