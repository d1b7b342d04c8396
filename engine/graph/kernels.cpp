#include "graph/kernels.hpp"

#include <algorithm>
#include <map>

#include "core/text.hpp"
#include "graph/kernel_arguments.hpp"
#include "graph/path_template.hpp"
#include "graph/tuning_space.hpp"
#include "graph/validations.hpp"
#include "job/source_text.hpp"
#include "ops/functions/complex.hpp"

namespace flowrun::graph {
namespace {

void note_file(const std::filesystem::path& path, const Frame& frame) {
  auto& files = frame.draft.blueprint.kernel_files;
  if (std::ranges::find(files, path) == files.end()) files.push_back(path);
}

void load_code(const job::Kernel& kernel, const Frame& frame, ir::KernelCall& call) try {
  const std::filesystem::path folder = std::filesystem::path(kernel.code.where.file).parent_path();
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

ir::KernelDefine define_of(const job::Text& name, const ops::Value& value, const Frame& frame) try {
  if (const auto* text = value.as<std::string>()) return {name.text, *text};
  const std::string what = fmt::format("the define '{}'", name.text);
  ops::Context context = frame.context();
  if (const auto* array = value.as<ops::Array>()) {
    return {name.text, ops::to_number(value, what, context), context.type_of(array->id).dtype};
  }
  const auto* list = value.as<ops::List>();
  if (list == nullptr) return {name.text, ops::to_number(value, what, context)};
  std::vector<Number> numbers;
  for (const auto& item : list->items) numbers.push_back(ops::to_number(item, what, context));
  return {name.text, std::move(numbers)};
} catch (const Error& error) {
  throw error.at(name.where);
}

void require_rank(std::size_t rank, std::string_view key, const ir::KernelRange& range) {
  if (rank == range.global.size() || range.global.empty()) return;
  throw invalid("'{}' needs one entry for each size of the global range {}, and has {}", key,
                to_text(range.global), rank);
}

/// The sizes with every `index` at 0. `varying` gets them too, where any depends on one.
Shape sizes_of(const ops::Value& value, std::string_view what, std::vector<ir::Varying>& varying,
               ops::Context& context) {
  std::vector<ops::Value> items = ops::items_of(value, what, context);
  if (std::ranges::none_of(items, &ops::Value::is<ir::Varying>)) {
    return ops::to_shape(value, what, context);
  }
  varying = varyings_of(value, what, context);
  const std::vector<std::int64_t> first(context.graph.counter_count);
  for (std::size_t axis = 0; axis < items.size(); ++axis) items[axis] = {varying[axis].at(first)};
  return ops::to_shape({ops::List{items}}, what, context);
}

ir::KernelRange range_of(const job::Range& own, const Shape& default_global, const Location& stage,
                         const Frame& frame) {
  ir::KernelRange range{.policy = static_cast<ir::RangePolicy>(own.policy),
                        .global = default_global,
                        .where = own.where.value_or(stage),
                        .is_default = !own.global};
  if (own.global) {
    frame.read(*own.global, [&](const ops::Value& value, ops::Context& context) {
      range.global = sizes_of(value, "'global'", range.varying_global, context);
      if (range.global.empty() || range.global.size() > 3) {
        throw invalid("'global' has one to three sizes, not {}", range.global.size());
      }
    });
  }
  if (own.local) {
    frame.read(*own.local, [&](const ops::Value& value, ops::Context& context) {
      range.local = sizes_of(value, "'local'", range.varying_local, context);
      require_rank(range.local.size(), "local", range);
      if (element_count(range.local) == 0) throw invalid("each size of 'local' is at least 1");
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
void make_result(const job::Named& entry, const ops::Value& wanted, const Frame& frame) {
  frame.read(entry.formula, [&](const ops::Value& given, ops::Context& context) {
    const ir::ArrayId result = ops::arrays_of(wanted).front();
    const ArrayType type = ops::visible_type(wanted, context);
    ops::Value value = ops::numeric_from(given, context);
    const Shape shape = ops::visible_type(value, context).shape;
    if (!shape.empty() && shape != type.shape) {
      throw invalid("the equivalent of '{}' has the shape {}, but the argument has {}",
                    entry.name.text, to_text(shape), to_text(type.shape));
    }
    if (!is_computed(type.dtype)) {
      value = ops::cast_value(value, type.dtype, context);
      value = {ops::Array{is_complex(type.dtype) ? ops::packed(value, context).array
                                                 : ops::arrays_of(value).front()}};
    }
    ops::copy_array(ops::fit_array(value, context.type_of(result), context), context);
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

/// Evaluates a stage for each of its candidates. One without `tune` has a single candidate.
class KernelLowering {
 public:
  KernelLowering(const job::Kernel& kernel, const Location& where, const Frame& frame)
      : kernel_(kernel),
        frame_(frame),
        space_(kernel, frame),
        call_{.language = kernel.language,
              .entry = kernel.entry,
              .options = kernel.options,
              .where = where} {
    load_code(kernel, frame, call_);
    for (const TuningSpace::Point& point : space_.points()) {
      Candidate& candidate = candidates_.emplace_back(Candidate{&point});
      for (std::size_t axis = 0; axis < point.size(); ++axis) {
        candidate.lowered.values.push_back(
            define_of(space_.names()[axis], space_.value_at(axis, point), frame));
      }
    }
  }

  Lowered lower() && {
    for_each_candidate(
        [&](Candidate& candidate, const Frame& frame) { add_defines(candidate, frame); });
    const std::size_t first_node = frame_.block.size();
    for (const job::Argument& given : kernel_.arguments) add_argument(given);
    if (kernel_.language != "opencl-c") set_arguments_apart(first_node, frame_);
    for_each_candidate([&](Candidate& candidate, const Frame& frame) {
      candidate.lowered.range = range_of(kernel_.range, default_global_, call_.where, frame);
    });
    const Candidate& first = *std::ranges::find_if(candidates_, &Candidate::is_sound);
    call_.defines = first.lowered.defines;
    call_.range = first.lowered.range;
    ir::Node node{ir::Kernel{std::make_shared<const ir::KernelCall>(), lower_equivalent(first)},
                  lowered_.arrays, frame_.stage};
    if (kernel_.tuning) add_tuning(*kernel_.tuning, ir::operands_of(node));
    if (const auto& headers_of = frame_.draft.options.kernel_headers) {
      for (const auto& path : headers_of(call_, stage())) note_file(path, frame_);
    }
    std::get<ir::Kernel>(node.operation).call =
        std::make_shared<const ir::KernelCall>(std::move(call_));
    frame_.block.push_back(std::move(node));
    return std::move(lowered_);
  }

 private:
  struct Candidate {
    const TuningSpace::Point* point;
    ir::KernelCandidate lowered;
    std::vector<std::size_t> bindings;  ///< one per entry of `args`

    [[nodiscard]] bool is_sound() const { return !lowered.fault; }
  };

  [[nodiscard]] const ir::Stage& stage() const { return frame_.graph().stages[frame_.stage]; }

  /// A fault costs only its candidate, unless it leaves none.
  template <class Action>
  void for_each_candidate(const Action& action) {
    std::optional<Error> fault;
    for (Candidate& candidate : candidates_) {
      if (!candidate.is_sound()) continue;
      try {
        const Scope scope = space_.scope_at(*candidate.point);
        action(candidate, frame_.within(scope, frame_.block));
      } catch (const Error& error) {
        candidate.lowered.fault = error;
        if (!fault) fault = error;
      }
    }
    if (fault && std::ranges::none_of(candidates_, &Candidate::is_sound)) throw Error(*fault);
  }

  void add_defines(Candidate& candidate, const Frame& frame) const {
    for (const ir::KernelDefine& value : candidate.lowered.values) {
      // As a macro, the name of a parameter would not compile.
      const auto is_meant = [&](const auto& entry) { return entry.name.text == value.name; };
      if (std::ranges::none_of(kernel_.arguments, is_meant) &&
          std::ranges::none_of(kernel_.defines, is_meant)) {
        candidate.lowered.defines.push_back(value);
      }
    }
    for (const job::Named& define : kernel_.defines) {
      candidate.lowered.defines.push_back(define_of({define.name.text, define.formula.where},
                                                    define_value(define.formula, frame), frame));
    }
  }

  /// Candidates that agree in the names that an argument reads share it.
  void add_argument(const job::Argument& given) {
    const std::vector<std::size_t> axes = space_.axes_read_by(given);
    if (given.is_result() && !axes.empty()) {
      throw invalid(
          "the result '{}' cannot depend on '{}', since every candidate must give the same results",
          given.name.text, space_.names()[axes.front()].text)
          .at(given.name.where);
    }
    std::map<std::vector<std::size_t>, std::size_t> known;
    for_each_candidate([&](Candidate& candidate, const Frame& frame) {
      std::vector<std::size_t> key;
      for (const std::size_t axis : axes) key.push_back((*candidate.point)[axis]);
      if (!known.contains(key)) {
        ArgumentBinding binding = bind_argument(given, frame);
        if (given.is_result()) add_results(given, candidate, binding);
        known.emplace(key, bindings_.size());
        starts_.push_back(call_.arguments.size());
        std::ranges::copy(binding.arguments, std::back_inserter(call_.arguments));
        bindings_.push_back(std::move(binding));
      }
      const std::size_t binding = candidate.bindings.emplace_back(known.at(key));
      for (std::size_t at = 0; at < bindings_[binding].arguments.size(); ++at) {
        candidate.lowered.arguments.push_back(static_cast<std::uint32_t>(starts_[binding] + at));
      }
    });
  }

  std::vector<ir::KernelField> fields_of(const Candidate& candidate,
                                         const std::vector<ir::KernelArgument>& arguments) {
    constexpr std::size_t most_compiled = 32;  // by then the fault is hardly the candidates'
    if (struct_faults_.size() == most_compiled) throw Error(struct_faults_.front());
    ir::KernelCall call = call_;
    call.defines = candidate.lowered.defines;
    call.arguments = arguments;
    call.arguments.back().field = "*";
    try {
      return frame_.draft.options.kernel_fields(call, stage());
    } catch (const Error& error) {
      struct_faults_.push_back(error);
      throw;
    }
  }

  /// A struct has a result per field, of a type that only the kernel's compiler knows.
  void add_results(const job::Argument& given, const Candidate& candidate,
                   ArgumentBinding& binding) {
    std::vector<ir::KernelArgument>& arguments = binding.arguments;
    const ir::KernelArgument whole = arguments.back();
    const bool is_struct = given.dtype.text == "struct" || !arguments.front().field.empty();
    std::vector<ir::KernelField> fields{{"", whole.type, whole.packed}};
    if (is_struct) fields = fields_of(candidate, arguments);
    Shape shape = whole.type.shape;
    if (whole.packed && is_complex(*whole.packed)) shape.pop_back();
    if (lowered_.arrays.empty() && !is_struct && shape.size() <= 2) {
      default_global_ = shape.empty() ? Shape{1} : Shape(shape.rbegin(), shape.rend());
    }
    ops::Value result;
    for (const ir::KernelField& field : fields) {
      const ir::ArrayId array = frame_.graph().add_array(field.type);
      set_field(
          result, field.name,
          field.packed ? ops::packed_value(*field.packed, array) : ops::Value{ops::Array{array}});
    }
    lowered_.add(whole.name, result);
    arguments.pop_back();
    for (const Result& part : fields_in(result)) {
      const ir::KernelField& field = *std::ranges::find(fields, part.name, &ir::KernelField::name);
      ir::KernelArgument& argument = arguments.emplace_back(whole);
      argument.field = field.name;
      argument.type = field.type;
      argument.packed = field.packed;
    }
  }

  [[nodiscard]] std::optional<ir::Block> lower_equivalent(const Candidate& candidate) const {
    if (kernel_.equivalent.empty()) return {};
    const Scope tuned = space_.scope_at(*candidate.point);
    Scope arguments(&tuned);
    for (std::size_t at = 0; at < kernel_.arguments.size(); ++at) {
      const job::Text& name = kernel_.arguments[at].name;
      const ops::Value& seen = bindings_[candidate.bindings[at]].seen;
      if (seen.is<ops::None>()) {
        arguments.declare(name, "an argument that the kernel writes, or that has no value");
      } else {
        arguments.define(name, "an argument", seen);
      }
    }
    ir::Block block;
    std::vector<Result> wanted;
    for (const Result& result : lowered_.results)
      std::ranges::copy(fields_in(result.value, result.name), std::back_inserter(wanted));
    std::vector<std::string> missing(wanted.size());
    std::ranges::transform(wanted, missing.begin(), &Result::name);
    for (const job::Named& entry : kernel_.equivalent) {
      if (std::erase(missing, entry.name.text) == 0) {
        throw invalid("'equivalent' names '{}', which is not among the results left: {}",
                      entry.name.text, joined(missing))
            .at(entry.name.where);
      }
      const auto result = std::ranges::find(wanted, entry.name.text, &Result::name);
      make_result(entry, result->value, frame_.within(arguments, block));
    }
    if (missing.empty()) return block;
    throw invalid("'equivalent' needs an expression for every result, and has none for '{}'",
                  missing[0])
        .at(kernel_.equivalent.front().name.where);
  }

  /// The arrays that the equivalent reads become arguments of no candidate, to be there when it
  /// runs.
  void add_tuning(const job::Tuning& given, const std::vector<ir::ArrayId>& equivalent_operands) {
    ir::KernelTuning tuning{.rtol = tolerance_of(given.tolerances.rtol, "'rtol'", frame_),
                            .atol = tolerance_of(given.tolerances.atol, "'atol'", frame_)};
    if (given.trials) {
      tuning.trials = frame_.read(*given.trials, "'trials'", ops::to_count);
      if (tuning.trials == 0) throw invalid("'trials' is at least 1").at(given.trials->where);
    }
    for (Candidate& candidate : candidates_)
      tuning.candidates.push_back(std::move(candidate.lowered));
    for (const job::Named& entry : kernel_.equivalent) tuning.formulas += entry.formula.text + '\n';
    for (const job::Argument& argument : kernel_.arguments) {
      if (space_.axes_read_by(argument).empty()) continue;
      if (argument.formula) tuning.formulas += argument.formula->text + '\n';
      for (const job::Named& field : argument.fields) tuning.formulas += field.formula.text + '\n';
    }
    for (const ir::ArrayId array : equivalent_operands) {
      if (std::ranges::count(call_.arguments, array, &ir::KernelArgument::array) > 0) continue;
      call_.arguments.push_back({.array = array, .type = frame_.type_of(array)});
    }
    call_.tuning = std::make_shared<const ir::KernelTuning>(std::move(tuning));
  }

  const job::Kernel& kernel_;
  const Frame& frame_;
  TuningSpace space_;
  ir::KernelCall call_;
  std::vector<Candidate> candidates_;
  std::vector<ArgumentBinding> bindings_;
  std::vector<std::size_t> starts_;  ///< of each binding, in the call's arguments
  Shape default_global_;
  std::vector<Error> struct_faults_;
  Lowered lowered_;
};

}  // namespace

Lowered lower_kernel(const job::Kernel& kernel, const Location& where, const Frame& frame) {
  return KernelLowering(kernel, where, frame).lower();
}

}  // namespace flowrun::graph
