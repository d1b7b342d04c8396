#include "graph/frame.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "formats/registry.hpp"
#include "graph/path_template.hpp"
#include "graph/stages.hpp"
#include "ops/functions/complex.hpp"
#include "ops/generators.hpp"
#include "ops/masked.hpp"

namespace flowrun::graph {
namespace {

template <class Setting>
void take_over(std::optional<Setting>& setting, const std::optional<Setting>& own) {
  if (own) setting = own;
}

double seconds_of(const ops::Value& value, ops::Context& context) {
  const double seconds = to_double(ops::to_number(value, "'timeout'", context));
  if (seconds > 0 && std::isfinite(seconds)) return seconds;
  throw invalid("'timeout' is a positive number of seconds, not {}", seconds);
}

/// A replica's pin goes before the flags, and the flags before the job.
void place(ir::Stage& stage, const Inheritance& keys, const Options& options) {
  stage.fuse = keys.settings.fuse.value_or(true);
  stage.timeout = options.timeout ? options.timeout : keys.timeout;
  if (stage.role == ir::Role::replica || stage.role == ir::Role::reference) {
    stage.backends = {stage.role == ir::Role::replica ? keys.pinned : "eigen"};
    return;
  }
  stage.backends = options.backends;
  if (stage.backends.empty() && keys.settings.backends) stage.backends = *keys.settings.backends;
  std::erase(stage.backends, "auto");
  stage.device = options.device.value_or(keys.settings.device.value_or(""));
}

std::optional<ops::Value> look_up(const Frame& frame, const std::string& name) {
  const Binding* binding = frame.find(head_of(name));
  if (binding == nullptr) {
    // NaN and Infinity, as JSON writers spell them.
    const auto number = job::number_in(name);
    return number ? std::optional(ops::Value{*number}) : std::nullopt;
  }
  return select_result(*binding, name);
}

std::shared_ptr<const ops::Callable> function_for(const Frame& frame, const std::string& name,
                                                  const Location& where) {
  const Binding* binding = frame.scope.find(name);
  if (binding != nullptr && binding->results.size() == 1) {
    if (const auto* given = binding->results[0].value.as<std::shared_ptr<const ops::Callable>>())
      return *given;
  }
  const auto found = frame.draft.job.functions.find(name);
  return found == frame.draft.job.functions.end() ? nullptr
                                                  : callable_of(found->second, frame, where);
}

/// docs/expressions.md promises these keys and positions for every later release.
ops::Draw next_draw(const Frame& frame, std::int64_t count) {
  const Inheritance& around = frame.inheritance;
  std::string name = frame.graph().stages[frame.stage].name;
  if (!around.pinned.empty()) name.resize(name.rfind(" on "));
  name += fmt::format("#{}", frame.counts().draws++);
  ir::Varying item = Integer{0};
  for (std::size_t depth = 0; depth < around.items.size(); ++depth) {
    const auto& [index, items] = around.items[depth];
    name += fmt::format(" {}", depth == 0 ? count : items);
    item = item * Integer{items} + index;
  }
  ir::Varying key = Integer{ops::key_from_name(name) ^ frame.seed_bits()};
  ir::Varying outer = Integer{0};
  for (std::size_t depth = 0; depth + 1 < around.passes.size(); ++depth) {
    outer = (outer * Integer{2654435761} + around.passes[depth]) & Integer{UINT32_MAX};
  }
  key = ir::compute(FLOWRUN_OP_XOR, key, outer * (Integer{1} << 32));
  if (!around.passes.empty()) key = ir::compute(FLOWRUN_OP_XOR, key, around.passes.back());
  return {key, item * Integer{count}};
}

/// For the things in a job that look like names in scope, and are none.
std::string hint_for_stranger(const Frame& frame, const std::string& name) {
  const job::Job& job = frame.draft.job;
  if (name.ends_with("()")) {
    std::vector<std::string> known;
    known.reserve(job.functions.size());
    for (const auto& function : job.functions) known.push_back(function.first);
    return did_you_mean(name.substr(0, name.size() - 2), known);
  }
  if (frame.inheritance.call_depth > 0 && frame.draft.top->scope.find(head_of(name)) != nullptr) {
    return "; a function sees only its parameters, so pass it as an argument";
  }
  if (formats::find_format(name, std::nullopt) != nullptr) {
    return "; a file is read under 'inputs' as 'name: FILE', and written under 'outputs' as "
           "'FILE: expression'";
  }
  const auto is_meant = [&](const auto& entry) { return entry.name.text == name; };
  if (std::ranges::any_of(job.metrics, is_meant)) return "; a metric cannot be read, a stage can";
  for (const job::Stage& stage : job.stages) {
    const auto* group = std::get_if<job::Group>(&stage.body);
    if (group != nullptr && std::ranges::any_of(group->stages, is_meant)) {
      return fmt::format("; it exists only in the group '{}', whose results are what it returns",
                         stage.name.text);
    }
    const auto* loop = std::get_if<job::Loop>(&stage.body);
    if (loop == nullptr) continue;
    if (std::ranges::any_of(loop->records, is_meant)) {
      return fmt::format("; after the loop, its record is '{}.{}'", stage.name.text, name);
    }
    if (std::ranges::any_of(loop->states, is_meant)) {
      return fmt::format("; after the loop, its state is '{}.{}'", stage.name.text, name);
    }
    if (std::ranges::any_of(loop->stages, is_meant)) {
      return fmt::format("; it exists only in the loop '{}', whose results are its states",
                         stage.name.text);
    }
  }
  return {};
}

void add_visible_types(const ops::Value& value, const ops::Context& context,
                       std::vector<ArrayType>& types) {
  if (const auto* record = value.as<ops::Record>()) {
    for (const ops::Value& item : record->items) add_visible_types(item, context, types);
  } else if (const auto* masked = value.as<ops::Masked>()) {
    const std::ptrdiff_t mask_rank = std::ssize(context.type_of(masked->mask).shape);
    for (const ir::ArrayId array : ops::arrays_of(masked->whole())) {
      Shape& shape = types.emplace_back(context.type_of(array)).shape;
      shape.erase(shape.begin() + 1, shape.begin() + mask_rank);
      shape.front() = open_size;
    }
  } else if (value.is<ops::Complex>() || value.is<ops::Packed>()) {
    types.push_back(ops::visible_type(value, context));
  } else {
    for (const ir::ArrayId array : ops::arrays_of(value)) types.push_back(context.type_of(array));
  }
}

}  // namespace

Frame Frame::begin_stage(const job::Text& name, ir::Role role,
                         const job::Settings& settings) const {
  Frame inner{draft, scope, block, static_cast<ir::StageId>(graph().stages.size()), inheritance};
  Inheritance& keys = inner.inheritance;
  ir::Stage added{.name = keys.prefix + name.text, .role = role, .where = name.where};
  added.parent = keys.parent;
  if (role == ir::Role::replica) added.original = inner.stage - keys.replica_distance;
  keys.parent = inner.stage;
  keys.prefix = added.name + '.';
  if (role == ir::Role::replica) added.name += " on " + keys.pinned;
  graph().stages.push_back(std::move(added));
  inner.counts() = {};

  take_over(keys.settings.backends, settings.backends);
  take_over(keys.settings.device, settings.device);
  take_over(keys.settings.wraps, settings.wraps);
  take_over(keys.settings.fuse, settings.fuse);
  if (settings.timeout) keys.timeout = inner.read(*settings.timeout, seconds_of);
  place(graph().stages[inner.stage], keys, draft.options);
  return inner;
}

bool Draft::attempt(std::string entry, const std::function<void()>& lower) {
  try {
    lower();
    outcomes.emplace_back(std::move(entry), std::nullopt);
    return true;
  } catch (const Error& error) {
    if (!cutter.stand_in || cutter.questions == 0) throw;
    outcomes.emplace_back(std::move(entry), error);
  } catch (const Deferred&) {
    return false;
  }
  return false;
}

void Frame::set_results(ir::StageId id, std::vector<ir::ArrayId> arrays,
                        const std::vector<Result>& named) const {
  std::vector<ArrayType> types;
  for (const Result& result : named) add_visible_types(result.value, context(), types);
  if (std::ranges::all_of(types, is_computed, &ArrayType::dtype) &&
      std::ranges::none_of(named, ops::holds_masked, &Result::value)) {
    types.clear();
    for (const ir::ArrayId array : arrays) types.push_back(type_of(array));
  }
  draft.blueprint.descriptions[graph().stages[id].name].note(types);
  graph().stages[id].results = std::move(arrays);
}

std::uint64_t Frame::seed_bits() const {
  if (!draft.job.seed) return 0;
  // SplitMix64's finaliser, which leaves 0 as it is.
  auto bits = static_cast<std::uint64_t>(draft.top->read(*draft.job.seed, "'seed'", ops::to_count));
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

const Binding* Frame::find(const std::string& name) const {
  const Binding* binding = scope.find(name);
  if (binding != nullptr && binding->is_deferred) throw Deferred();
  if (binding != nullptr) binding->is_read = true;
  if (binding != nullptr && binding->swept) draft.reads_swept = true;
  if (binding != nullptr && draft.reads_scaled.empty()) draft.reads_scaled = binding->scaled_input;
  return binding;
}

ops::Context Frame::context(const Location& where) const {
  const bool wraps = inheritance.settings.wraps.value_or(false);
  return {.graph = graph(),
          .block = block,
          .known = draft.known,
          .stage = stage,
          .overflow = wraps ? ops::Overflow::wrap : ops::Overflow::error,
          .lookup = [this](const std::string& name) { return look_up(*this, name); },
          .names = [this] { return scope.names(); },
          .hint = [this](const std::string& name) { return hint_for_stranger(*this, name); },
          .function = [this,
                       where](const std::string& name) { return function_for(*this, name, where); },
          .draw = [this](std::int64_t count) { return next_draw(*this, count); },
          .sizes = &draft.cutter};
}

ops::Value Frame::value(const job::Formula& formula) const {
  return read(formula, [](ops::Value result, ops::Context&) { return result; });
}

ops::Value Frame::inner_value(const job::Formula& formula) const try {
  const Reading reading(*this);
  ops::Context here = context(formula.where);
  if (!draft.cutter.is_in_body(here)) return ops::evaluate(*formula.tree, here);
  return ops::guarded(ops::evaluate_masked(*formula.tree, here), here);
} catch (const Error& error) {
  throw error.at(formula.where);
}

ir::ArrayId Frame::array(const job::Formula& formula) const { return read(formula, ops::to_array); }

DType Frame::dtype(const job::Text& name) const {
  std::string typed = with_params(name, *this);
  const Binding* binding = dtype_named(typed) ? nullptr : find(typed);
  if (binding != nullptr && binding->param != nullptr) typed = binding->param->value.written;
  if (const auto type = dtype_named(typed)) return *type;
  std::vector<std::string> known;
  for (const DType type : all_dtypes) known.emplace_back(name_of(type));
  for (const DType type : packed_dtypes) known.emplace_back(name_of(type));
  const std::string hint =
      lowercase(typed) == "double" ? "; did you mean 'float64'?" : did_you_mean(typed, known);
  throw invalid("unknown dtype '{}'; the dtypes are {}{}", typed, joined(known), hint)
      .at(name.where);
}

bool is_weak_list(const ops::Value& value) {
  const auto* list = value.as<ops::List>();
  return list != nullptr && std::ranges::all_of(list->items, ops::is_weak);
}

Error about(const Error& error, std::string_view noun, const job::Text& name) {
  return Error(error.status(), fmt::format("{} '{}': {}", noun, name.text, error.what()))
      .at(error.where())
      .at(name.where)
      .in_stage(error.stage());
}

}  // namespace flowrun::graph
