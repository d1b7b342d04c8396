#include "conformance/trial.hpp"

#include <algorithm>
#include <numeric>

#include "conformance/compare.hpp"

namespace flowrun::conformance {
namespace {

constexpr std::int64_t guard_elements = 128;
constexpr std::uint64_t first_tag = (std::uint64_t{1} << 40) + 7;

/// The inputs, and then the results.
std::vector<ArrayType> array_types(const Problem& problem) {
  std::vector<ArrayType> types;
  for (const HostArray& input : problem.trials.at(0).inputs) types.push_back(input.type());
  for (const Result& result : problem.results) types.push_back(result.type);
  return types;
}

std::vector<ir::ArrayId> result_ids(const Problem& problem) {
  std::vector<ir::ArrayId> ids(problem.results.size());
  std::iota(ids.begin(), ids.end(), problem.trials.at(0).inputs.size());
  return ids;
}

/// An array on a device, between guards.
class Guarded {
 public:
  Guarded(backend::Context& context, ArrayType type, std::int64_t margin,
          const HostArray* contents = nullptr)
      : context_(context), type_(std::move(type)), margin_(margin) {
    const HostArray whole(ArrayType{type_.dtype, {type_.count() + 2 * margin}});
    std::fill_n(whole.data(), whole.type().bytes(), guard_byte);
    if (contents != nullptr) std::copy_n(contents->data(), type_.bytes(), inner(whole).data());
    whole_ = context.from_host(whole);
  }

  [[nodiscard]] void* handle() const { return whole_.buffer->handle; }

  /// The array, or nothing if a guard has changed.
  [[nodiscard]] std::optional<HostArray> fetch() const {
    const HostArray whole = context_.to_host(whole_);
    const std::int64_t guard = margin_ * size_of(type_.dtype);
    if (std::count(whole.data(), whole.data() + guard, guard_byte) != guard) return std::nullopt;
    const std::byte* after = inner(whole).data() + type_.bytes();
    if (std::count(after, after + guard, guard_byte) != guard) return std::nullopt;
    return inner(whole);
  }

 private:
  [[nodiscard]] HostArray inner(const HostArray& whole) const {
    return {type_, whole.block(), whole.offset() + margin_};
  }

  backend::Context& context_;
  ArrayType type_;
  std::int64_t margin_;
  backend::DeviceArray whole_;
};

/// Only a scatter's float sum may depend on the order in which work-items happen to run.
bool must_repeat(const ir::Primitive& primitive) {
  const auto* scatter = std::get_if<ir::Scatter>(&primitive);
  return scatter == nullptr || scatter->combine != FLOWRUN_SUM;
}

/// `arrays` holds the inputs and then the results of each launch.
std::string collect(const Problem& problem, const Trial& trial, const std::vector<Guarded>& arrays,
                    Observation& seen) {
  if (seen.trap && seen.trap->tag != first_tag) return "the trap has not the first launch's tag";
  for (std::size_t id = 0; id < arrays.size(); ++id) {
    const std::optional<HostArray> array = arrays[id].fetch();
    if (id < trial.inputs.size()) {
      if (!array || !same_bytes(*array, trial.inputs[id])) return "it wrote into an input";
      continue;
    }
    const std::size_t result = (id - trial.inputs.size()) % problem.results.size();
    const std::string& label = problem.results[result].label;
    if (!array) return fmt::format("it wrote outside the output of {}", label);
    if (result == seen.results.size()) {
      seen.results.push_back(*array);
    } else if (!seen.trap && must_repeat(problem.primitive) &&
               !disagreements(*array, seen.results[result], {}).empty()) {
      return fmt::format("{} differs between two equal launches", label);
    }
  }
  return "";
}

}  // namespace

Launcher::Launcher(const Problem& problem, backend::Context& context)
    : problem_(problem),
      context_(context),
      margin_(guard_elements + problem.misalignment),
      arrays_(array_types(problem)),
      descriptor_(problem.primitive, result_ids(problem), arrays_) {
  const flowrun_primitive& primitive = descriptor_.aligned_like(
      bind(std::vector<void*>(arrays_.size()), problem.trials.at(0).counters));
  context.require_support(primitive);
  prepared_ = context.prepare(primitive);
}

std::vector<flowrun_binding> Launcher::bind(const std::vector<void*>& buffers,
                                            ir::Counters counters) const {
  std::vector<flowrun_binding> bindings;
  for (const ir::Descriptor::Argument& argument : descriptor_.arguments()) {
    flowrun_binding binding{nullptr, argument.offset};
    if (argument.array != ir::none) binding = {buffers[argument.array], argument.offset + margin_};
    if (argument.shift) {
      binding.offset += static_cast<std::int64_t>(std::get<Integer>((*argument.shift)(counters)));
    }
    bindings.push_back(binding);
  }
  return bindings;
}

Observation Launcher::observe(const Trial& trial, int launches) {
  std::vector<Guarded> arrays;
  std::vector<void*> buffers;
  for (const HostArray& input : trial.inputs) {
    buffers.push_back(arrays.emplace_back(context_, input.type(), margin_, &input).handle());
  }
  const std::vector<flowrun_scalar> params = descriptor_.params(trial.counters);
  static double seconds = 0;  // a launch that fails may leave the backend holding its address
  for (int launch = 0; launch < launches; ++launch) {
    buffers.resize(trial.inputs.size());
    for (const Result& result : problem_.results) {
      buffers.push_back(arrays.emplace_back(context_, result.type, margin_).handle());
    }
    const std::vector<flowrun_binding> bindings = bind(buffers, trial.counters);
    context_.launch(prepared_, {.tag = first_tag + launch,
                                .bindings = bindings.data(),
                                .params = params.data(),
                                .seconds = &seconds});
  }
  context_.finish();
  Observation seen{.trap = context_.take_trap()};
  seen.misconduct = collect(problem_, trial, arrays, seen);
  return seen;
}

}  // namespace flowrun::conformance
