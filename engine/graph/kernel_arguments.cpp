#include "graph/kernel_arguments.hpp"

#include <algorithm>

#include "graph/kernels.hpp"
#include "ops/functions/complex.hpp"

namespace flowrun::graph {
namespace {

using ArgumentKind = ir::KernelArgument::Kind;

/// `local_size` is evaluated as one more counter, whose value comes with the choice of the group.
ir::Varying local_elements(const job::Formula& formula, const Frame& frame) {
  constexpr std::int64_t largest_group = 1 << 20;
  const ir::Counter group{frame.graph().counter_count, largest_group + 1};
  Scope scope(&frame.scope);
  scope.define({std::string(local_size_name)}, "the group's size", {ir::Varying(group)});
  const auto convert = [&](const ops::Value& value, ops::Context& context) {
    const ir::Varying count = ops::to_varying(value, "'local'", context);
    if (std::ranges::count(count.counters(), group) != std::ssize(count.counters())) {
      throw invalid("'local' cannot depend on the index of a loop or an 'each'");
    }
    const ir::Varying whole = ir::converted(count, ir::NumberKind::integer);
    return ir::required(
        whole, ir::within(count, 1, max_elements) & ir::compute(FLOWRUN_OP_EQ, whole, count),
        "'local' is a positive number of elements, not {}", {count});
  };
  return frame.within(scope, frame.block).read(formula, convert);
}

/// Adds the numbers of nested lists of equal lengths, and returns their shape. Nothing for any
/// other value.
std::optional<Shape> flatten(const ops::Value& value, std::vector<ir::Varying>& numbers,
                             ops::Context& context) {
  if (ops::is_weak(value)) {
    numbers.push_back(varyings_of(value, "a field", context).front());
    return Shape();
  }
  const auto* list = value.as<ops::List>();
  if (list == nullptr) return {};
  std::optional<Shape> shape;
  for (const ops::Value& item : list->items) {
    const std::optional<Shape> inner = flatten(item, numbers, context);
    if (!inner || (shape && shape != inner)) return {};
    shape = inner;
  }
  Shape whole = shape.value_or(Shape());
  whole.insert(whole.begin(), std::ssize(list->items));
  return whole;
}

/// A complex number becomes a list of its parts, and a complex array is packed.
ops::Value as_kernels_take(const ops::Value& given, ops::Context& context) {
  if (!ops::needs_planes(given) || given.is<ops::Packed>()) return given;
  ops::Value numeric = ops::numeric_from(given, context);
  const auto* complex = numeric.as<ops::Complex>();
  if (complex == nullptr) return numeric;
  if (ops::is_weak(complex->parts[0])) return {ops::List{complex->parts}};
  return {ops::packed(numeric, context)};
}

/// Gives the argument its array or its numbers, and returns what the equivalent sees of it.
ops::Value set_input(ir::KernelArgument& argument, const ops::Value& given, ops::Context& context) {
  ops::Value value = as_kernels_take(given, context);
  if (const auto* packed = value.as<ops::Packed>()) {
    argument.array = packed->array;
    argument.type = context.type_of(argument.array);
    argument.packed = packed->dtype;
    return value;
  }
  const bool is_plain = argument.field.empty() && argument.kind != ArgumentKind::inout &&
                        (ops::is_weak(value) || is_weak_list(value));
  const auto shape =
      argument.field.empty() ? std::nullopt : flatten(value, argument.numbers, context);
  if (is_plain || shape) {
    argument.kind = ArgumentKind::numbers;
    argument.is_list = !ops::is_weak(value);
    if (shape) argument.type.shape = *shape;
    if (is_plain) {
      argument.numbers =
          varyings_of(value, fmt::format("the argument '{}'", argument.name), context);
    }
    return given;
  }
  argument.numbers.clear();
  argument.array = ops::to_array(value, context);
  argument.type = context.type_of(argument.array);
  return {ops::Array{argument.array}};
}

/// A value that is a record or a table gives an argument for each of its fields.
void add_inputs(const ir::KernelArgument& whole, const job::Formula& formula, const Frame& frame,
                ArgumentBinding& binding) {
  frame.read(formula, [&](const ops::Value& given, ops::Context& context) {
    for (const Result& field : fields_in(given, whole.field)) {
      ir::KernelArgument& argument = binding.arguments.emplace_back(whole);
      argument.field = field.name;
      if (!field.name.empty()) argument.kind = ArgumentKind::array;
      set_field(binding.seen, field.name, set_input(argument, field.value, context));
    }
  });
}

void set_output(ir::KernelArgument& argument, const job::Argument& given, const Frame& frame) {
  if (given.dtype.text != "struct") argument.type.dtype = frame.dtype(given.dtype);
  argument.type.shape = frame.read(given.formula.value(), "'shape'", ops::to_shape);
  if (given.fill) argument.fill = frame.read(*given.fill, "'fill'", ops::to_varying);
  if (is_computed(argument.type.dtype)) return;
  argument.packed = argument.type.dtype;
  if (const ir::Varying fill = argument.fill; fill && is_complex(argument.type.dtype)) {
    argument.fill = ir::required(fill, ir::within(fill, 0, 0),
                                 "'fill' is 0 for a complex result, not {}", {fill});
  }
  argument.type = ops::packed_type(argument.type);
}

}  // namespace

ArgumentBinding bind_argument(const job::Argument& given, const Frame& frame) {
  using Kind = job::Argument::Kind;
  ArgumentBinding binding;
  ir::KernelArgument argument{.name = given.name.text, .where = given.name.where};
  if (given.kind == Kind::value || given.kind == Kind::inout) {
    if (given.kind == Kind::inout) argument.kind = ArgumentKind::inout;
    if (given.formula) add_inputs(argument, *given.formula, frame, binding);
    for (const job::Named& field : given.fields) {
      add_inputs({.name = argument.name, .field = field.name.text, .where = field.name.where},
                 field.formula, frame, binding);
    }
    if (given.kind == Kind::value || binding.arguments.at(0).field.empty()) return binding;
    argument.kind = ArgumentKind::out;
  } else if (given.kind == Kind::out) {
    argument.kind = ArgumentKind::out;
    set_output(argument, given, frame);
  } else if (given.kind == Kind::local) {
    argument.kind = ArgumentKind::local;
    argument.local = local_elements(given.formula.value(), frame);
  } else if (given.kind == Kind::sampler) {
    argument.kind = ArgumentKind::sampler;
    argument.sampler = {sizeof argument.sampler, given.sampler.is_linear,
                        static_cast<std::uint32_t>(given.sampler.address),
                        given.sampler.is_normalized};
  } else {
    argument.kind = ArgumentKind::null;
  }
  binding.arguments.push_back(std::move(argument));
  return binding;
}

std::vector<ir::Varying> varyings_of(const ops::Value& value, std::string_view what,
                                     ops::Context& context) {
  const auto* list = value.as<ops::List>();
  std::vector<ir::Varying> numbers;
  for (const ops::Value& item : list != nullptr ? list->items : std::vector{value}) {
    numbers.push_back(ops::to_varying(item, what, context));
  }
  return numbers;
}

void set_field(ops::Value& whole, std::string_view name, ops::Value field) {
  if (name.empty()) {
    whole = std::move(field);
    return;
  }
  if (!whole.is<ops::Record>()) whole = {ops::Record()};
  auto& record = std::get<ops::Record>(whole.content);
  const std::string member = head_of(name);
  ops::Value inner = record.find(member) != nullptr ? record.at(member) : ops::Value();
  set_field(inner, name.substr(std::min(member.size() + 1, name.size())), std::move(field));
  record.set(member, std::move(inner));
}

std::vector<Result> fields_in(const ops::Value& value, const std::string& name) {
  const auto* record = value.as<ops::Record>();
  if (record == nullptr || record->items.empty()) return {{name, value}};
  std::vector<Result> fields;
  for (std::size_t at = 0; at < record->items.size(); ++at) {
    const std::string inner = name + (name.empty() ? "" : ".") + record->names[at];
    std::ranges::copy(fields_in(record->items[at], inner), std::back_inserter(fields));
  }
  return fields;
}

}  // namespace flowrun::graph
