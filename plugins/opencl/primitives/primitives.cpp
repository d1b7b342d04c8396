#include "primitives/primitives.hpp"

#include <algorithm>
#include <flowrun/status.hpp>
#include <mutex>
#include <set>
#include <unordered_map>
#include <utility>

namespace flowrun::opencl {
namespace {

std::string options_for(const Traits& traits) {
  std::string options = "-cl-std=CL1.2 -w";
  if (traits.rounds_divide_and_sqrt) options += " -cl-fp32-correctly-rounded-divide-sqrt";
  // Oclgrind does not know all that its own optimiser emits.
  if (traits.is_oclgrind) options += " -cl-opt-disable";
  return options;
}

void set_bytes(cl_kernel kernel, cl_uint position, std::size_t size, const void* value) {
  check(clSetKernelArg(kernel, position, size, value), "pass an argument to a built-in kernel");
}

void set_memory(cl_kernel kernel, cl_uint position, cl_mem memory) {
  set_bytes(kernel, position, sizeof(cl_mem), &memory);
}

}  // namespace

Kernels::Kernels(Context& context, const Module& module)
    : arguments_(module.arguments()),
      target_(module.target()),
      index_bytes_(module.index_bytes()),
      poisons_(module.poisons()) {
  const Build build =
      context.device().build(module.text(), options_for(target_.traits), context.cache_folder());
  if (!build.program)
    throw sdk::Refused("the driver cannot compile a built-in kernel: " + build.log);
  cl_uint count = 0;
  check(clCreateKernelsInProgram(build.program.get(), 0, nullptr, &count), "list kernels");
  std::vector<cl_kernel> handles(count);
  check(clCreateKernelsInProgram(build.program.get(), count, handles.data(), nullptr),
        "create kernels");
  for (OwnedKernel& kernel : std::vector<OwnedKernel>(handles.begin(), handles.end())) {
    const std::string name = query_text([&](std::size_t size, void* into, std::size_t* wanted) {
      return clGetKernelInfo(kernel.get(), CL_KERNEL_FUNCTION_NAME, size, into, wanted);
    });
    std::size_t limit = 0;
    check(clGetKernelWorkGroupInfo(kernel.get(), context.device().id(), CL_KERNEL_WORK_GROUP_SIZE,
                                   sizeof limit, &limit, nullptr),
          "query a kernel");
    if (std::cmp_less(limit, target_.group))
      throw GroupTooLarge(power_of_two_below(static_cast<std::int64_t>(limit)));
    by_name_.emplace(name, std::move(kernel));
  }
}

Call::Call(Context& context, const Kernels& kernels, const flowrun_launch& launch)
    : context_(context), kernels_(kernels), launch_(launch) {
  if (kernels.poisons_ != 0) trap_slot_ = context.traps().claim(launch.tag, kernels.poisons_);
}

cl_mem Call::scratch(std::int64_t bytes) {
  return bytes == 0 ? nullptr : context_.scratch(pieces_++, bytes).memory.get();
}

void Call::clear(cl_mem memory, std::int64_t bytes, std::uint32_t word) {
  context_.clear(memory, bytes, word, launch_.seconds);
}

// Narrow values are the first bytes of wide ones, as in flowrun_scalar.
void Call::set(cl_kernel kernel, cl_uint position, const Argument& argument,
               std::int64_t items) const {
  const std::size_t bytes = bytes_of(argument.dtype);
  switch (argument.kind) {
    case Argument::Kind::input:
    case Argument::Kind::output:
      return set_memory(kernel, position, memory_of(launch_.bindings[argument.value]));
    case Argument::Kind::start: {
      const cl_ulong start = launch_.bindings[argument.value].offset * bytes;
      return set_bytes(kernel, position, sizeof start, &start);
    }
    case Argument::Kind::offset:
      return set_bytes(kernel, position, bytes, &launch_.bindings[argument.value].offset);
    case Argument::Kind::param:
      return set_bytes(kernel, position, bytes, &launch_.params[argument.value]);
    case Argument::Kind::constant: return set_bytes(kernel, position, bytes, &argument.value);
    case Argument::Kind::index:
      return set_bytes(kernel, position, kernels_.index_bytes_, &argument.value);
    case Argument::Kind::items: return set_bytes(kernel, position, kernels_.index_bytes_, &items);
    case Argument::Kind::traps: return set_memory(kernel, position, trap_slot_.words);
    case Argument::Kind::trap_slot: return set_bytes(kernel, position, bytes, &trap_slot_.number);
  }
}

void Call::run(std::string_view kernel, std::int64_t items, const std::vector<Extra>& extras) {
  cl_kernel handle = kernels_.by_name_.find(kernel)->second.get();
  cl_uint position = 0;
  for (const Argument& argument : kernels_.arguments_) set(handle, position++, argument, items);
  for (const Extra& extra : extras) {
    if (const auto* index = std::get_if<std::int64_t>(&extra)) {
      set_bytes(handle, position++, kernels_.index_bytes_, index);
    } else {
      set_memory(handle, position++, std::get<cl_mem>(extra));
    }
  }
  const Target& target = kernels_.target_;
  Range range;
  range.local[0] = target.group;
  range.global[0] =
      target.is_cpu ? std::min(items, cpu_work_items(target)) : round_up(items, target.group);
  context_.enqueue(handle, range, launch_.seconds);
}

std::int64_t cpu_work_items(const Target& target) { return 8 * target.busy_items(); }

namespace {

Macro name_macro(const std::string& suffix) {
  return {"NAME(name)", suffix.empty() ? "name" : "name##" + suffix};
}

}  // namespace

void add_combiner(Module& module, flowrun_combine combine, flowrun_dtype dtype,
                  const std::string& suffix) {
  module.require("combine.cl");
  const sdk::CombineTraits& traits = sdk::combine_traits(combine);
  const char* file = traits.seeks_extreme  ? "combine.cl#extreme"
                     : traits.gives_spread ? "combine.cl#moments"
                                           : "combine.cl#total";
  module.include(file, type_macros(dtype, {{"COMBINE", combine}, name_macro(suffix)}));
}

std::int64_t state_bytes(flowrun_combine combine, flowrun_dtype dtype) {
  if (combine == FLOWRUN_SCALED_MOMENTS) return 32;
  return combine == FLOWRUN_MOMENTS ? 4 * bytes_of(dtype) + 8 : 16;
}

void add_exchange(Module& module, const std::string& type, const std::string& suffix) {
  module.include("prelude.cl#exchange", {{"Exchanged", type}, name_macro(suffix)});
}

namespace {

template <typename Action>
auto with_detail(const flowrun_primitive& primitive, const Action& action) {
  const std::string_view name = primitive.name;
  if (name == "map") return action(sdk::detail_of<flowrun_map>(primitive));
  if (name == "reduce") return action(sdk::detail_of<flowrun_reduce>(primitive));
  if (name == "rowwise") return action(sdk::detail_of<flowrun_rowwise>(primitive));
  if (name == "iterate") return action(sdk::detail_of<flowrun_iterate>(primitive));
  if (name == "scan") return action(sdk::detail_of<flowrun_scan>(primitive));
  if (name == "scatter") {
    return action(flowrun_batched_scatter{.scatter = &sdk::detail_of<flowrun_scatter>(primitive)});
  }
  if (name == "batched_scatter") return action(sdk::detail_of<flowrun_batched_scatter>(primitive));
  if (name == "stencil") return action(sdk::detail_of<flowrun_stencil>(primitive));
  if (name == "sort") return action(sdk::detail_of<flowrun_sort>(primitive));
  if (name == "matmul" || name == "product") return action(sdk::product_of(primitive));
  if (name == "label") return action(sdk::detail_of<flowrun_label>(primitive));
  if (name == "distance") return action(sdk::detail_of<flowrun_distance>(primitive));
  if (name == "watershed") return action(sdk::detail_of<flowrun_watershed>(primitive));
  if (name == "fft") return action(sdk::detail_of<flowrun_fft>(primitive));
  if (name == "linalg") return action(sdk::detail_of<flowrun_linalg>(primitive));
  if (name == "fit") return action(sdk::detail_of<flowrun_fit>(primitive));
  if (name == "sosfilt") return action(sdk::detail_of<flowrun_sosfilt>(primitive));
  if (name == "peaks") return action(sdk::detail_of<flowrun_peaks>(primitive));
  if (name == "mend") return action(sdk::detail_of<flowrun_mend>(primitive));
  if (name == "backproject") return action(sdk::detail_of<flowrun_backproject>(primitive));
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

  void operator()(const sdk::Program& program) const {
    for (const flowrun_instruction& instruction : program.instructions) (*this)(instruction.dtype);
  }

  void operator()(const flowrun_program& program) const { (*this)(sdk::Program(program)); }

  void operator()(const flowrun_map& map) const { (*this)(*map.program); }

  void operator()(const flowrun_reduce& reduce) const {
    (*this)(*reduce.program);
    for (const auto& rule : sdk::copy_of(reduce.accumulators, reduce.accumulator_count)) {
      require(!sdk::combine_traits(rule.combine).name.empty(), "this accumulator");
    }
  }

  void operator()(const flowrun_rowwise& rowwise) const {
    for (const flowrun_row_step& step : sdk::copy_of(rowwise.steps, rowwise.step_count)) {
      (*this)(*step.program);
      for (const auto& rule : sdk::copy_of(step.results, step.result_count)) {
        require(rule.combine == FLOWRUN_NONE || !sdk::combine_traits(rule.combine).name.empty(),
                "this accumulator");
      }
    }
  }

  void operator()(const flowrun_iterate& iterate) const {
    (*this)(*iterate.fixed);
    (*this)(*iterate.step);
  }

  void operator()(const flowrun_scan& scan) const {
    (*this)(*scan.program);
    require((scan.combine == FLOWRUN_SUM || scan.combine == FLOWRUN_PROD) &&
                (scan.flags & ~FLOWRUN_CHECKED) == 0,
            "this scan");
  }

  void operator()(const flowrun_batched_scatter& batched) const {
    const flowrun_scatter& scatter = *batched.scatter;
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

  void operator()(const flowrun_fft& fft) const {
    (*this)(*fft.source);
    (*this)(*fft.result);
    require(fft.kind <= FLOWRUN_FFT_TO_REAL, "this kind of transform");
  }

  void operator()(const flowrun_linalg& linalg) const {
    require(linalg.kind <= FLOWRUN_LINALG_SVD, "this decomposition");
    // One group takes each matrix, so a few large ones would leave a GPU idle for seconds.
    const bool rotates = linalg.kind == FLOWRUN_LINALG_EIGH || linalg.kind == FLOWRUN_LINALG_SVD;
    const double steps =
        static_cast<double>(linalg.rows * linalg.columns) *
        static_cast<double>(rotates ? 40 * linalg.columns : linalg.columns + linalg.width);
    if (!traits_.is_cpu && steps > 0x1p33) {
      throw sdk::Refused(fmt::format("a GPU decomposes small matrices, and {} by {} is for eigen",
                                     linalg.rows, linalg.columns));
    }
  }

  void operator()(const flowrun_fit& fit) const { (*this)(*fit.program); }
  void operator()(const flowrun_sosfilt& /*filter*/) const {}
  void operator()(const flowrun_mend& /*mend*/) const {}

  void operator()(const flowrun_backproject& /*back*/) const {
    if (!target_for(traits_).is_cpu) throw sdk::Refused("a GPU back-projects by a reduction");
  }

  void operator()(const flowrun_peaks& peaks) const {
    require(peaks.kind <= FLOWRUN_PEAKS_WIDTHS, "this measure of peaks");
  }

  void operator()(const sdk::Product& product) const {
    (*this)(product.left.program);
    (*this)(product.right.program);
  }
  void operator()(const flowrun_label& /*label*/) const {}
  void operator()(const flowrun_distance& /*distance*/) const {}
  void operator()(const flowrun_watershed& /*watershed*/) const {}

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

/// Asks for the same primitive again, with open sizes.
struct TooManySizes {};

/// Whether several programs have been built that differ from this one only in their numbers, as
/// happens where each item of a job has its own size.
bool has_many_like_it(std::string text) {
  constexpr std::size_t most_alike = 3;
  static std::mutex mutex;
  static std::unordered_map<std::size_t, std::set<std::size_t>> families;
  const std::size_t own = std::hash<std::string>()(text);
  std::erase_if(text, [](char letter) { return letter >= '0' && letter <= '9'; });
  const std::lock_guard lock(mutex);
  std::set<std::size_t>& family = families[std::hash<std::string>()(text)];
  if (family.size() < most_alike) family.insert(own);
  return !family.contains(own);
}

/// Those whose CPU skeletons read every size where the module's arguments are in scope.
bool takes_open_sizes(const flowrun_primitive& primitive) {
  static const std::set<std::string_view> names{
      "map",  "reduce", "scan",    "scatter", "batched_scatter",
      "sort", "matmul", "product", "stencil", "rowwise"};
  return names.contains(primitive.name);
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
  if (setting.target.is_cpu && takes_open_sizes(primitive))
    setting.target.sizes = Target::Sizes::may_open;
  for (;;) {
    try {
      return with_detail(primitive, [&](const auto& detail) { return prepare(setting, detail); });
    } catch (const GroupTooLarge& error) {
      setting.target.group = error.limit;
    } catch (const TooManySizes&) {
      setting.target.sizes = Target::Sizes::open;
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
  if (module.target().sizes == Target::Sizes::may_open && module.has_literal_sizes() &&
      has_many_like_it(module.text()))
    throw TooManySizes();
  setting.context.expect_arrays(module.magnitude());
  return std::make_unique<Compiled>(setting.context, module, std::move(steps));
}

}  // namespace flowrun::opencl
