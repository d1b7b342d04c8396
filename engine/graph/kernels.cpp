#include "graph/kernels.hpp"

#include <algorithm>
#include <cmath>

#include "graph/path_template.hpp"
#include "job/source_text.hpp"

namespace flowrun::graph {
namespace {

using ArgumentKind = ir::KernelArgument::Kind;

void note_file(const std::filesystem::path& path, const Frame& frame) {
  auto& files = frame.draft.blueprint.kernel_files;
  if (std::ranges::find(files, path) == files.end()) files.push_back(path);
}

void load_code(const job::Kernel& kernel, const Frame& frame, ir::KernelCall& call) try {
  const std::filesystem::path folder = frame.draft.job.path.parent_path();
  if (kernel.is_inline) {
    call.text = kernel.code.text;
    call.origin = kernel.code.where;
    call.folder = folder;
    return;
  }
  const std::filesystem::path path = folder / with_params(kernel.code, frame);
  call.text = job::read_source(path, "kernel file");
  call.origin = {path.string(), 1};
  call.folder = path.parent_path();
  note_file(path, frame);
} catch (const Error& error) {
  throw error.at(kernel.code.where);
}

/// `float` and `uint4`, which a define may name without quotes.
bool is_c_type(std::string_view name) {
  static constexpr std::array<std::string_view, 7> types{"char",  "short",  "int", "long",
                                                         "float", "double", "half"};
  if (name.starts_with('u')) name.remove_prefix(1);
  name = name.substr(0, name.find_last_not_of("123468") + 1);
  return std::ranges::find(types, name) != types.end();
}

ir::KernelDefine define_of(const job::Named& define, const Frame& frame) {
  const std::string& name = define.name.text;
  const std::string& typed = define.formula.text;
  if (is_c_type(typed) && frame.find(typed) == nullptr) return {name, typed};
  const std::string what = fmt::format("the define '{}'", name);
  return frame.read(define.formula, [&](const ops::Value& value, ops::Context& context) {
    if (const auto* text = value.as<std::string>()) return ir::KernelDefine{name, *text};
    if (const auto* array = value.as<ops::Array>()) {
      return ir::KernelDefine{name, ops::to_number(value, what, context),
                              context.type_of(array->id).dtype};
    }
    const auto* list = value.as<ops::List>();
    if (list == nullptr) return ir::KernelDefine{name, ops::to_number(value, what, context)};
    std::vector<Number> numbers;
    for (const auto& item : list->items) numbers.push_back(ops::to_number(item, what, context));
    return ir::KernelDefine{name, std::move(numbers)};
  });
}

/// One number, or a list of them.
std::vector<ir::Varying> varyings_of(const ops::Value& value, std::string_view what,
                                     ops::Context& context) {
  const auto* list = value.as<ops::List>();
  std::vector<ir::Varying> numbers;
  for (const ops::Value& item : list != nullptr ? list->items : std::vector{value}) {
    numbers.push_back(ops::to_varying(item, what, context));
  }
  return numbers;
}

/// `local_size` is evaluated as one more counter, whose value comes with the choice of the group.
ir::Varying local_elements(const job::Argument& argument, const Frame& frame) {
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
  return frame.within(scope, frame.block).read(argument.formula, convert);
}

/// Also returns the value that the kernel's equivalent sees under the argument's name.
std::optional<ops::Value> read_argument(const job::Argument& given, const Frame& frame,
                                        ir::KernelArgument& argument) {
  using Kind = job::Argument::Kind;
  const std::string what = fmt::format("the argument '{}'", given.name.text);
  if (given.kind == Kind::local) {
    argument.kind = ArgumentKind::local;
    argument.local = local_elements(given, frame);
    return std::nullopt;
  }
  if (given.kind == Kind::out) {
    argument.kind = ArgumentKind::out;
    argument.type = {frame.dtype(given.dtype), frame.read(given.formula, "'shape'", ops::to_shape)};
    if (given.fill) argument.fill = frame.read(*given.fill, "'fill'", ops::to_varying);
    return std::nullopt;
  }
  return frame.read(given.formula, [&](const ops::Value& value, ops::Context& context) {
    if (given.kind == Kind::value && (ops::is_weak(value) || is_weak_list(value))) {
      argument.kind = ArgumentKind::numbers;
      argument.numbers = varyings_of(value, what, context);
      argument.is_list = !ops::is_weak(value);
      return value;
    }
    argument.kind = given.kind == Kind::inout ? ArgumentKind::inout : ArgumentKind::array;
    argument.array = ops::to_array(value, context);
    argument.type = context.type_of(argument.array);
    return ops::Value{ops::Array{argument.array}};
  });
}

Shape default_global(const ArrayType& first_result) {
  const Shape& shape = first_result.shape;
  if (shape.size() <= 2) return shape.empty() ? Shape{1} : Shape(shape.rbegin(), shape.rend());
  throw invalid(
      "the first result is {}, and with more than two axes the range must be given: add "
      "'range: {{global: [...]}}', x first",
      to_text(first_result));
}

void require_rank(std::size_t rank, std::string_view key, const ir::KernelRange& range) {
  if (rank == range.global.size()) return;
  throw invalid("'{}' needs one entry for each size of the global range {}, and has {}", key,
                to_text(range.global), rank);
}

ir::KernelRange range_of(const job::Range& own, const ArrayType& first_result,
                         const Location& stage, const Frame& frame) {
  const auto& global = own.global;
  ir::KernelRange range{.policy = static_cast<ir::RangePolicy>(own.policy),
                        .global = global ? frame.read(*global, "'global'", ops::to_shape)
                                         : default_global(first_result),
                        .where = own.where.value_or(stage),
                        .is_default = !global};
  if (global && (range.global.empty() || range.global.size() > 3)) {
    throw invalid("'global' has one to three sizes, not {}", range.global.size()).at(global->where);
  }
  if (own.local) {
    range.local = frame.read(*own.local, [&](const ops::Value& value, ops::Context& context) {
      Shape sizes = ops::to_shape(value, "'local'", context);
      require_rank(sizes.size(), "local", range);
      if (element_count(sizes) == 0) throw invalid("each size of 'local' is at least 1");
      return sizes;
    });
  }
  if (own.offset) {
    range.offset = frame.read(*own.offset, [&](const ops::Value& value, ops::Context& context) {
      auto numbers = varyings_of(value, "'offset'", context);
      require_rank(numbers.size(), "offset", range);
      return numbers;
    });
  }
  return range;
}

/// Ends the frame's block with a node that makes `result` from the formula.
void make_result(const job::Named& entry, ir::ArrayId result, const Frame& frame) {
  frame.read(entry.formula, [&](const ops::Value& given, ops::Context& context) {
    const ArrayType type = context.type_of(result);
    const ops::Value value =
        ops::is_weak(given) ? given : ops::Value{ops::Array{ops::to_array(given, context)}};
    const auto* array = value.as<ops::Array>();
    const Shape shape = array == nullptr ? Shape() : context.type_of(array->id).shape;
    if (!shape.empty() && shape != type.shape) {
      throw invalid("the equivalent of '{}' has the shape {}, but the argument has {}",
                    entry.name.text, to_text(shape), to_text(type.shape));
    }
    ops::copy_array(ops::fit_array(value, type, context), context);
    context.block.back().results = {result};
  });
}

/// A backend with a language of its own may run no expressions. So those of the arguments, which
/// begin at `first_node`, get a stage that can be placed elsewhere.
void set_arguments_apart(std::size_t first_node, const Frame& frame) {
  std::vector<ir::Stage>& stages = frame.graph().stages;
  if (first_node == frame.block.size() || stages[frame.stage].role != ir::Role::stage) return;
  for (ir::Node& node : std::span(frame.block).subspan(first_node)) {
    node.stage = static_cast<ir::StageId>(stages.size());
  }
  ir::Stage apart = stages[frame.stage];
  apart.name += ".args";
  apart.role = ir::Role::derived;
  stages.push_back(std::move(apart));
}

}  // namespace

Lowered lower_kernel(const job::Kernel& kernel, const Location& where, const Frame& frame) {
  ir::KernelCall call{.language = kernel.language,
                      .entry = kernel.entry,
                      .options = kernel.options,
                      .where = where};
  load_code(kernel, frame, call);
  for (const job::Named& define : kernel.defines) call.defines.push_back(define_of(define, frame));
  if (const auto& headers_of = frame.draft.options.kernel_headers) {
    for (const auto& path : headers_of(call, frame.graph().stages[frame.stage]))
      note_file(path, frame);
  }

  Lowered lowered;
  Scope arguments(&frame.scope);
  const std::size_t first_node = frame.block.size();
  for (const job::Argument& given : kernel.arguments) {
    ir::KernelArgument argument{.name = given.name.text, .where = given.name.where};
    if (auto value = read_argument(given, frame, argument)) {
      arguments.define(given.name, "an argument", std::move(*value));
    } else {
      arguments.declare(given.name, "an argument that the kernel writes");
    }
    if (given.is_result()) lowered.add(argument.name, frame.graph().add_array(argument.type));
    call.arguments.push_back(std::move(argument));
  }
  if (kernel.language != "opencl-c") set_arguments_apart(first_node, frame);
  call.range = range_of(kernel.range, frame.type_of(lowered.arrays.front()), where, frame);

  ir::Kernel node{std::make_shared<const ir::KernelCall>(std::move(call))};
  if (!kernel.equivalent.empty()) node.equivalent.emplace();
  for (const job::Named& entry : kernel.equivalent) {
    const auto result = std::ranges::find(lowered.results, entry.name.text, &Result::name);
    make_result(entry, result->value.as<ops::Array>()->id,
                frame.within(arguments, *node.equivalent));
  }
  frame.block.push_back({std::move(node), lowered.arrays, frame.stage});
  return lowered;
}

}  // namespace flowrun::graph
