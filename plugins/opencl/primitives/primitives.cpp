#include "primitives/primitives.hpp"

#include <algorithm>

#include "primitives/builtins.hpp"

namespace flowrun::opencl {
namespace {

template <typename Action>
auto with_detail(const flowrun_primitive& primitive, const Action& action) {
  const std::string_view name = primitive.name;
  if (name == "map") return action(sdk::detail_of<flowrun_map>(primitive));
  if (name == "reduce") return action(sdk::detail_of<flowrun_reduce>(primitive));
  if (name == "scan") return action(sdk::detail_of<flowrun_scan>(primitive));
  if (name == "scatter") return action(sdk::detail_of<flowrun_scatter>(primitive));
  if (name == "stencil") return action(sdk::detail_of<flowrun_stencil>(primitive));
  if (name == "sort") return action(sdk::detail_of<flowrun_sort>(primitive));
  if (name == "matmul") return action(sdk::detail_of<flowrun_matmul>(primitive));
  throw sdk::Refused(fmt::format("the primitive '{}' is unknown here", name));
}

// Each call throws sdk::Refused unless the device can run that.
class Support {
 public:
  explicit Support(const Traits& traits) : traits_(traits) {}

  void operator()(flowrun_dtype dtype) const {
    sdk::require_known(dtype);
    if (dtype == FLOWRUN_FLOAT64 && !traits_.has_float64) {
      throw sdk::Refused("this device has no float64 (cl_khr_fp64); float32 would run on it");
    }
  }

  void operator()(const flowrun_program& program) const {
    for (const flowrun_instruction& instruction : sdk::Program(program).instructions) {
      (*this)(instruction.dtype);
    }
  }

  void operator()(const flowrun_map& map) const { (*this)(*map.program); }

  void operator()(const flowrun_reduce& reduce) const {
    (*this)(*reduce.program);
    for (const auto& rule : sdk::copy_of(reduce.accumulators, reduce.accumulator_count)) {
      require(!sdk::combine_traits(rule.combine).name.empty(), "this accumulator");
    }
  }

  void operator()(const flowrun_scan& scan) const {
    (*this)(*scan.program);
    require((scan.combine == FLOWRUN_SUM || scan.combine == FLOWRUN_PROD) &&
                (scan.flags & ~FLOWRUN_CHECKED) == 0,
            "this scan");
  }

  void operator()(const flowrun_scatter& scatter) const {
    (*this)(*scatter.program);
    require(scatter.combine == FLOWRUN_SUM || scatter.combine == FLOWRUN_MIN ||
                scatter.combine == FLOWRUN_MAX,
            "this scatter");
  }

  void operator()(const flowrun_stencil& stencil) const {
    (*this)(*stencil.source);
    (*this)(*stencil.result);
    require(stencil.filter <= FLOWRUN_FILTER_RANK, "this filter");
    for (const flowrun_window& window : sdk::copy_of(stencil.windows, stencil.source->rank)) {
      require(window.border <= FLOWRUN_BORDER_WRAP, "this border");
    }
  }

  void operator()(const flowrun_sort& /*sort*/) const {}
  void operator()(const flowrun_matmul& /*matmul*/) const {}

 private:
  static void require(bool is_known, const char* what) {
    if (!is_known) throw sdk::Refused(fmt::format("{} is unknown here", what));
  }

  const Traits& traits_;
};

class Compiled : public Prepared {
 public:
  Compiled(Context& context, const Module& module, Steps steps)
      : kernels_(context, module), steps_(std::move(steps)) {}

  void launch(Context& context, const flowrun_launch& launch) override {
    Call call(context, kernels_, launch);
    steps_(call);
  }

 private:
  Kernels kernels_;
  Steps steps_;
};

// Some drivers give every kernel less than the device's limit. Asking once with an empty kernel
// spares compiling each program twice. NVIDIA's figure is never below our groups.
std::int64_t largest_usable_group(Context& context, const Target& target) {
  if (target.traits.is_cpu || target.traits.nvidia_generation != 0 || target.is_cpu)
    return target.group;
  Module module(target, {});
  module.add("kernel void nothing(void) {}\n");
  try {
    const Kernels kernels(context, module);
    return target.group;
  } catch (const GroupTooLarge& error) {
    return error.limit;
  }
}

Setting setting_for(Context& context, const flowrun_primitive& primitive) {
  Target target = target_for(context.traits());
  target.group = largest_usable_group(context, target);
  return {context, target, sdk::copy_of(primitive.slots, primitive.slot_count)};
}

}  // namespace

void require_builtin_support(Context& context, const flowrun_primitive& primitive) {
  const Support support(context.traits());
  with_detail(primitive, support);
  for (const flowrun_slot& slot : sdk::copy_of(primitive.slots, primitive.slot_count)) {
    support(slot.dtype);
  }
}

std::unique_ptr<Prepared> prepare_builtin(Context& context, const flowrun_primitive& primitive) {
  Setting setting = setting_for(context, primitive);
  for (;;) {
    try {
      return with_detail(primitive, [&](const auto& detail) { return prepare(setting, detail); });
    } catch (const GroupTooLarge& error) {
      setting.target.group = error.limit;
    }
  }
}

std::string builtin_source(Context& context, const flowrun_primitive& primitive) {
  std::string listing;
  Setting setting = setting_for(context, primitive);
  setting.listing = &listing;
  with_detail(primitive, [&](const auto& detail) { return prepare(setting, detail); });
  return listing;
}

std::unique_ptr<Prepared> compile(const Setting& setting, const Module& module, Steps steps) {
  if (setting.listing != nullptr) {
    *setting.listing += module.text();
    return nullptr;
  }
  setting.context.expect_arrays(module.magnitude());
  return std::make_unique<Compiled>(setting.context, module, std::move(steps));
}

}  // namespace flowrun::opencl
